"""From one file of readings to kinds of customer, with no option changed."""

import re

import numpy as np
import polars as pl
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.steps import upload, wait_for_result


def test_readings_alone_lead_to_named_segments_and_their_meters(page, tmp_path):
    kw = np.random.default_rng(0).uniform(0.5, 1.5, (40, 28, 24))
    kw[:15, :, 3:6] += 3
    times = np.datetime64("2024-01-01T00:00", "ms") + np.arange(28 * 24).astype("timedelta64[h]")
    meters = np.repeat([f"M{meter:02}" for meter in range(40)], len(times))
    readings = pl.DataFrame({"meter": meters, "time": np.tile(times, 40), "kW": kw.ravel()})
    readings.write_csv(tmp_path / "readings.csv", float_precision=3)
    upload(page, [tmp_path / "readings.csv"])
    page.get_by_role("button", name="Import", exact=True).click()
    wait_for_result(page, "datasets")

    page.get_by_role("link", name="New tree").click()
    expect(page.get_by_role("radio", name="by their habits")).to_be_checked()
    expect(page.get_by_role("radio", name="by what you know")).to_be_disabled()
    expect(page.get_by_text("Needs a table of what you know")).to_have_count(2)
    assert_accessible(page)
    page.get_by_role("button", name="Grow the tree").click()
    wait_for_result(page, "trees")

    expect(page.locator(".segment")).to_have_count(2)
    night = page.locator(".segment", has_text="15 meters")
    expect(night).to_contain_text("% of energy at")
    number = night.inner_text().strip()[0]
    page.get_by_role("link", name="Segments", exact=True).click()
    page.get_by_role("link", name=re.compile(f"^{number}. .* of energy at")).first.click()
    expect(page.locator("tbody tr")).to_have_count(15)
    page.locator("tbody").get_by_role("link", name="M03").click()
    expect(page.get_by_role("heading", name="Meter M03")).to_be_visible()
