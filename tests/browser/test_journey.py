import os
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.browser.server import PASSWORD
from tests.browser.steps import choose, grow, read_segments, upload, wait_for_result

UK_BUILDINGS = Path(os.environ.get("LOADTREE_REAL_DATA", ""), "uk-buildings")


def simulated_buildings(folder):
    """Offices and shops, busy at different hours and on different days, with their totals."""
    n_meters, n_days = 100, 280
    hour = np.tile(np.arange(24 * n_days), n_meters)
    meter = np.repeat(np.arange(n_meters), 24 * n_days)
    office_hours = (hour % 24 >= 8) & (hour % 24 < 17) & (hour // 24 % 7 < 5)
    busy = np.where(meter % 2, office_hours, hour % 24 >= 12)
    kwh = 1 + 2 * busy + np.random.default_rng(0).integers(0, 4, len(hour)) / 4
    start = datetime(2024, 1, 1)
    times = np.datetime64(start) + hour.astype("timedelta64[h]")
    names = np.array([f"B{number}" for number in range(n_meters)])
    readings = pl.DataFrame({"meter": names[meter], "time": times, "kwh": kwh})
    readings.write_parquet(folder / "readings.parquet")
    uses = ["shop", "office"] * (n_meters // 2)
    pl.DataFrame({"meter": names, "use": uses}).write_csv(folder / "buildings.csv")
    dates = [start.date() + timedelta(day) for day in range(n_days)]
    pl.DataFrame({"date": dates, "wind": np.arange(n_days) % 11}).write_csv(folder / "days.csv")
    return folder, "UTC", [n_meters, n_meters * n_days, 24, kwh.sum()]


@pytest.fixture(params=["uk-buildings" if UK_BUILDINGS.is_dir() else "simulated"])
def buildings(request, tmp_path):
    if request.param == "simulated":
        return simulated_buildings(tmp_path)
    return UK_BUILDINGS, "Europe/London", [142, 51_830, 24, 91_015_777.46]


def test_uploaded_readings_give_the_same_tree_on_threads_and_on_spark(
    open_page, signed_in, buildings
):
    folder, zone, totals = buildings
    with open_page() as page:
        page.goto("/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(re.compile(r":\d+/$"))

        upload(page, [folder / name for name in ("buildings.csv", "days.csv", "readings.parquet")])
        choose(page, "timezone", zone)
        expect(page.get_by_text("Ready to import")).to_be_visible()
        expect(page.locator("#preview-chart .js-line").first).to_be_attached()
        page.get_by_role("button", name="Import").click()
        wait_for_result(page, "datasets")
        shown = page.locator(".stats dd").all_inner_texts()[:4]
        assert [float(text.replace(",", "")) for text in shown] == pytest.approx(totals, abs=0.011)

        dataset_url = page.url
        segments = {}
        for where in ("This machine", "Spark"):
            grow(page, dataset_url, where)
            expect(page.locator(".page-head")).to_contain_text(where, ignore_case=True)
            segments[where] = read_segments(page)
            page.goto("/jobs/")
            page.locator(".list .title").first.click()
            shards = re.search(rf"{where}: reading (\d+) shards", page.text_content("#log"))
            assert int(shards[1]) >= 8

    (words, curves), (spark_words, spark_curves) = segments.values()
    assert len(words) >= 3
    assert np.shape(curves) == (len(words), 24)
    assert spark_words == words
    np.testing.assert_allclose(spark_curves, curves, atol=2e-6)


def test_one_click_on_the_demo_gives_a_tree_labelled_as_simulated(page, demo_tree):
    page.goto(demo_tree)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Simulated")
    words, curves = read_segments(page)
    assert np.shape(curves) == (8, 48)
    assert len({rule for rule, _ in words}) == 8
    expect(page.locator(".condition")).to_have_count(14)


def test_pages_fit_a_phone(open_page, signed_in, demo_tree):
    phone = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
    with open_page(storage_state=signed_in, **phone) as page:
        page.goto(demo_tree)
        links = page.locator(".page-head a").evaluate_all("links => links.map(a => a.href)")
        for url in (demo_tree, *links, "/", "/datasets/", "/trees/", "/jobs/"):
            page.goto(url)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, url


def test_an_open_question_is_asked_and_markup_in_a_file_stays_text(page, tmp_path):
    rows = [f"<b>m</b>,2024-03-01 {hour:02}:00,2" for hour in range(24)]
    (tmp_path / "no unit.csv").write_text("\n".join(["meter,time,value", *rows]))
    upload(page, [tmp_path / "no unit.csv"])
    expect(page.get_by_text("The files leave this open")).to_be_visible()
    expect(page.get_by_role("cell", name="<b>m</b>").first).to_be_visible()
    page.set_viewport_size({"width": 375, "height": 700})
    choose(page, "unit", "kW")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_role("button", name="Import").click()
    wait_for_result(page, "datasets")
    expect(page.locator(".stats")).to_contain_text("48.00")
