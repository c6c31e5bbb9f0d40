"""A file that is put into a followed folder, from its arrival to its changes."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.steps import grow, reload_until, wait_for_result


def write_readings(path, first, n_days, stopped=None):
    """Thirty homes, of which the odd ones peak in the evening."""
    times = pd.date_range(first, periods=24 * n_days, freq="h")
    homes, noise = [], np.random.default_rng(n_days)
    for number in range(30):
        usual = 0.3 + np.exp(-((times.hour - 7 - 12 * (number % 2)) ** 2) / 4)
        kwh = usual * noise.lognormal(0, 0.15, len(times)) * (number != stopped)
        home = {"meter": f"H{number:02}", "kind": ("early", "late")[number % 2]}
        homes.append(pd.DataFrame(home | {"time": times, "kWh": kwh}))
    pd.concat(homes).to_csv(path, index=False)


def let_an_hour_pass(server):
    with closing(sqlite3.connect(server.home / "loadtree.sqlite3", timeout=30)) as rows, rows:
        rows.execute("UPDATE following_following SET next_check = datetime(next_check, '-1 hour')")


def test_a_new_file_becomes_a_version_with_its_changes(page, server, tmp_path):
    write_readings(tmp_path / "weeks 1-5.csv", "2024-01-01", 35)
    page.goto("/admin/places/dataroot/add/")
    page.get_by_label("Name").fill("Head-end")
    page.get_by_label("Location").fill(str(tmp_path))
    page.get_by_role("button", name="Save", exact=True).click()
    page.goto("/datasets/")
    page.get_by_role("link", name="Head-end").click()
    page.get_by_role("button", name="Use this whole folder").click()
    page.get_by_role("button", name="Import").click()
    wait_for_result(page, "datasets")
    dataset = page.url
    page.get_by_role("button", name="Follow", exact=True).click()
    expect(page.get_by_text("Following its data folder")).to_be_visible()
    grow(page, dataset, "This machine")
    tree = page.url
    page.get_by_text("More", exact=True).click()
    page.get_by_role("button", name="Follow the latest data").click()
    expect(page.get_by_text("figures of version 1")).to_be_visible()
    page.goto(dataset)
    reload_until(page, "nothing was new")
    assert_accessible(page)

    write_readings(tmp_path / "week 6.csv", "2024-02-05", 7, stopped=4)
    let_an_hour_pass(server)
    page.goto("/")
    reload_until(page, "1 meter changed")
    expect(page.locator("#news")).to_contain_text("Added week 6.csv.")
    assert_accessible(page)
    page.get_by_role("link", name="1 meter changed").click()
    expect(page.locator("main")).to_contain_text("H04")
    expect(page.locator("main")).to_contain_text("Stopped")

    page.goto(tree)
    reload_until(page, "figures of version 2")
    expect(page.locator(".extent")).to_contain_text("11 Feb 2024")
    page.get_by_role("link", name="Drift since version 1").click()
    expect(page.get_by_text("How the segments moved")).to_be_visible()
