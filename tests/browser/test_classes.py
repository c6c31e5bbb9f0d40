"""Class trees, plain tables and uncertain attributes, from the form to the Tree page."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.steps import choose, upload, wait_for_result
from tests.webapp.helpers import READINGS


def grow(page):
    page.get_by_role("button", name="Grow the tree").click()
    wait_for_result(page, "trees")


def import_files(page, files):
    upload(page, files)
    page.get_by_role("button", name="Import", exact=True).click()
    wait_for_result(page, "datasets")


def test_a_plain_table_is_imported_made_uncertain_and_classified(page, tmp_path):
    areas = np.random.default_rng(0).uniform(30, 200, 120).round()
    rows = (f"{a},{at % 3},{'<b>heavy' if a > 100 else 'light'}\n" for at, a in enumerate(areas))
    (tmp_path / "homes.csv").write_text("area,rooms,class\n" + "".join(rows))
    import_files(page, tmp_path / "homes.csv")
    expect(page.get_by_text("A plain table of 120 rows")).to_be_visible()

    page.get_by_role("link", name="Change the uncertainty of area").click()
    page.get_by_role("radio", name="Gaussian").check()
    page.get_by_label("Spread, the same for all").fill("5")
    assert_accessible(page)
    page.get_by_role("button", name="Save the uncertainty").click()
    wait_for_result(page, "datasets")
    expect(page.locator("#attributes")).to_contain_text("Gaussian, deviation 5")

    page.get_by_role("link", name="New tree").click()
    grow(page)
    guessing = f"{(areas > 100).mean():.0%}"
    expect(page.locator(".score")).to_contain_text(f"guessing one class: {guessing}")
    expect(page.locator(".segment .likeliest").first).to_contain_text("light")
    expect(page.locator("#legend")).to_contain_text("<b>heavy")
    expect(page.get_by_text("go by mean values")).to_be_visible()
    expect(page.locator(".sparkline")).to_have_count(0)
    assert_accessible(page)

    page.get_by_role("button", name="Collapse").click()
    expect(page.locator("#score")).to_have_text(guessing)
    page.get_by_role("button", name=re.compile("^Use: area")).click()
    expect(page.locator(".segment")).to_have_count(2)


def test_a_band_of_energy_with_a_multiway_fork(page, tmp_path):
    (tmp_path / "readings.csv").write_text(READINGS)
    sizes = "".join(f"M{meter},{10 * meter}\n" for meter in range(1, 7))
    (tmp_path / "homes.csv").write_text(f"meter,area\n{sizes}")
    upload(page, [tmp_path / "readings.csv", tmp_path / "homes.csv"])
    page.get_by_text("More options", exact=True).click()
    choose(page, "personal", "no")
    page.get_by_role("button", name="Import", exact=True).click()
    wait_for_result(page, "datasets")

    page.get_by_role("link", name="New tree").click()
    expect(page.get_by_label("Class to predict")).to_be_hidden()
    page.get_by_role("radio", name="Find equipment").check()
    page.get_by_label("Its bands").fill("low=..90, mid=90..135, high=135..")
    page.get_by_text("More options").click()
    page.get_by_label("Segments").fill("3")
    page.get_by_label("A branch for each level").check()
    page.get_by_text("Your own bands").click()
    page.locator(".fields").get_by_label("area").fill("0, 25, 45, 100")
    assert_accessible(page)
    grow(page)

    expect(page.locator(".segment .likeliest")).to_have_text(["low:100%", "mid:100%", "high:100%"])
    expect(page.locator(".segment .sparkline")).to_have_count(3)
    expect(page.locator("#chart .scatterlayer")).to_be_attached()
    assert_accessible(page)
    page.get_by_label("Number of segments").press("ArrowDown")
    expect(page.locator(".segment")).to_have_count(1)
    page.get_by_label("Number of segments").press("ArrowUp")
    expect(page.locator(".segment")).to_have_count(3)
    page.get_by_role("button", name="Collapse").click()
    # The classes are equally common, so whichever is held out is rarer in the rest.
    expect(page.locator("#score")).to_have_text("0%")
    page.get_by_role("button", name="Grow").click()
    expect(page.locator("#score")).to_have_text("100%")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".segment")).to_have_count(1)
