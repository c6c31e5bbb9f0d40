from playwright.sync_api import expect

from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.browser.planting import plant


def test_jobs_find_other_splits_make_edits_and_fill_tabs(page, server, tmp_path):
    data = simulate_households(tmp_path / "Many homes", n_homes=1600)
    page.goto(plant(server, {"large": (data.location, TreeSettings(leaves=3, folds=0))})["large"])
    page.get_by_role("button", name="Read the dataset to find them").click()
    page.locator(".others button").first.click()
    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    expect(page.locator(".segment")).to_have_count(3)

    page.get_by_role("link", name="Segments", exact=True).click()
    with page.expect_response(lambda response: "/progress/" in response.url):
        page.get_by_role("link", name="Calendar").click()
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    page.goto("/jobs/")
    expect(page.get_by_role("listitem").filter(has_text="Edit large")).to_contain_text("Done")
