"""From a dataset to its changes, and through them."""

from playwright.sync_api import expect

from benchmarks._planted_changes import write_meters
from engine.tree import TreeSettings
from tests.browser.planting import plant
from tests.browser.test_insights import assert_tidy, drawn, follow, press
from tests.engine.analysis.test_changes import BEFORE, MONDAY, homes


def test_an_analyst_works_through_the_changes(page, server, tmp_path):
    kw = homes()
    kw[0, BEFORE + 7 :] = 0
    kw[1, BEFORE:] *= 0.5
    folder = write_meters(tmp_path / "Changed homes", kw, MONDAY).location
    settings = TreeSettings(question="habits", leaves=2, folds=0)
    page.goto(plant(server, {"changed": (folder, settings)})["changed"] + "compare/changes/")
    assert_tidy(page)
    follow(page, "All curves, to work through")
    rows = page.locator(".change")
    expect(rows).to_contain_text(["Stopped, since 12 February 2024", "Reads low, since 5 February"])
    assert [line["name"] for line in drawn(page)["data"]] == ["Before", "Expected", "Since"]
    assert_tidy(page)

    with page.expect_navigation():
        rows.first.get_by_role("button", name="Mark as seen").click()
    expect(rows).to_contain_text(["Reads low"])
    follow(page, "Seen (1)")
    expect(rows).to_contain_text(["Stopped"])
    page.get_by_label("Since", exact=True).fill("2024-01-02")
    press(page, "Show")
    expect(page.get_by_role("alert")).to_contain_text("Choose a date from 2024-01-15")
