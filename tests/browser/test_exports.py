"""Exporting, sharing and the API, on a real server and worker."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.server import PASSWORD

MANUAL = Path(__file__).parents[2] / "docs" / "api.md"
PEAKS = {"gas": 19, "storage": 2}
HOMES = {f"M{number}": list(PEAKS)[number % 2] for number in range(20)}


def write_inputs(folder):
    def write(name, head, rows):
        (folder / name).write_text("\n".join([head, *rows]))

    readings = (
        f"{meter},2024-{month:02}-{day} {hour:02}:00,"
        f"{0.2 + 2 * (hour == PEAKS[heating]) + day / 100:.2f}"
        for meter, heating in HOMES.items()
        for month in range(1, 13)
        for day in (13, 14)
        for hour in range(24)
    )
    write("readings.csv", "meter,time,kWh", readings)
    write("homes.csv", "meter,heating", map(",".join, HOMES.items()))
    write("new.csv", "meter,heating,annual kWh", (f"N{n},storage,3000" for n in range(6)))


@pytest.fixture(scope="module")
def example(open_page, signed_in, server, tmp_path_factory):
    """The folder in which the manual's example has run, with a token from the page."""
    with open_page(storage_state=signed_in) as page:
        page.goto("/accounts/tokens/")
        page.get_by_label("What is it for?").fill("The manual")
        page.get_by_role("button", name="Make a token").click()
        token = page.get_by_label("Your new token").input_value()
        assert_accessible(page)
    folder = tmp_path_factory.mktemp("example")
    write_inputs(folder)
    script = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    variables = {"LOADTREE_API": f"{server.url}/api/v1", "LOADTREE_TOKEN": token, "no_proxy": "*"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return folder


def test_the_manuals_example_runs(example):
    assert (example / "report.pdf").read_bytes().startswith(b"%PDF")
    assert '"heating"' in (example / "rules.sql").read_text()
    year = pl.read_csv(example / "portfolio.csv")
    assert year["kwh"].sum() == pytest.approx(18_000)
    assert "02:00" in year.sort("kw")["start"][-1]


def test_the_reference_works_under_the_content_security_policy(page):
    page.goto("/api/v1/docs")
    page.get_by_text("List Trees").click()
    page.get_by_role("button", name="Try it out").wait_for()


def test_export_then_publish_for_a_reader(example, page, open_page):
    page.goto("/admin/auth/group/add/")
    page.locator("[name=name]").fill("Pricing")
    page.locator("[name=_save]").click()
    page.goto("/admin/accounts/user/add/")
    for name, value in (("username", "viewer"), ("password1", PASSWORD), ("password2", PASSWORD)):
        page.locator(f"[name={name}]").fill(value)
    page.locator("[name=_save]").click()
    page.locator("#id_groups_from").get_by_text("Pricing").dblclick()
    page.locator("[name=_save]").click()

    page.goto("/trees/")
    page.get_by_role("link", name="Homes by script").click()
    page.get_by_role("link", name="Export").click()
    expect(page.get_by_text("no group of fewer than 5 meters")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="To new customers").click()
    page.get_by_label("Table of customers").set_input_files(example / "new.csv")
    page.get_by_role("radio", name="Each customer’s load").check()
    assert_accessible(page)
    page.get_by_role("button", name="Apply the tree").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename.startswith("CUSTOMER-DATA-Homes-by-script")
    assert pl.read_csv(download.value.path())["customer"].n_unique() == 6
    assert_accessible(page)

    page.get_by_role("link", name="Back to the tree").click()
    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Share").click()
    page.get_by_label("Group").select_option(label="Pricing")
    page.get_by_role("button", name="Share", exact=True).click()
    expect(page.get_by_role("button", name="Stop sharing with Pricing")).to_be_visible()
    expect(page.get_by_text("lacking the permission for customer data: viewer")).to_be_visible()
    assert_accessible(page)

    page.get_by_role("link", name="publish a copy").click()
    assert_accessible(page)
    page.get_by_role("button", name="Make a draft").click()
    expect(page.get_by_text("exactly what readers will see")).to_be_visible(timeout=120_000)
    page.get_by_role("link", name="Review and publish").click()
    page.get_by_label("Pricing").check()
    assert_accessible(page)
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_role("link", name="Readers")).to_be_visible()

    with open_page(color_scheme="dark") as viewer:
        viewer.goto("/")
        viewer.locator("[name=username]").fill("viewer")
        viewer.locator("[name=password]").fill(PASSWORD)
        viewer.get_by_role("button", name="Sign in").click()
        viewer.get_by_role("link", name="Homes by script").click()
        expect(viewer.locator(".segment")).to_have_count(2)
        for name in ("Undo", "Grow", "Collapse", "Name and note", "Split by hand"):
            expect(viewer.get_by_role("button", name=name)).to_have_count(0)
        viewer.locator(".segment").first.click()
        viewer.get_by_role("button", name="Show in full").click()
        expect(viewer.locator("#chart .js-line").first).to_be_attached()
        assert_accessible(viewer)
        viewer.get_by_role("link", name="Segments").click()
        expect(viewer.locator(".multiple").first).to_be_visible()
        viewer.get_by_role("link", name="Download").click()
        assert_accessible(viewer)
        with viewer.expect_download() as download:
            viewer.get_by_role("link", name="Excel").click()
        assert download.value.suggested_filename.endswith("-report.xlsx")
