"""The tabs of a class tree, and the models that a tree is compared with."""

import pytest
from playwright.sync_api import expect

from engine.tree import TreeSettings
from tests.browser.accessibility import assert_accessible
from tests.browser.layout import misfits
from tests.browser.planting import plant
from tests.browser.test_insights import assert_tidy, drawn, follow
from tests.engine.plain_tables import CLASSES, write_survey


@pytest.fixture(scope="module")
def tree(server, signed_in, tmp_path_factory):
    survey = write_survey(tmp_path_factory.mktemp("classes") / "Heating survey")
    settings = TreeSettings(target="heating", leaves=4, folds=2, min_meters=20)
    return plant(server, {"heating": (survey.location, settings)})["heating"]


def rows_of(page, table):
    return page.get_by_role("region", name=table).locator("tbody tr")


def test_a_plain_tables_classes_and_chains(page, tree):
    page.goto(tree + "segments/")
    expect(rows_of(page, "6 chains")).to_have_count(6)
    expect(page.locator("tfoot")).to_contain_text(CLASSES[2])
    assert misfits(page) == []
    assert_accessible(page)
    follow(page, "Drivers")
    assert [bars["name"] for bars in drawn(page)["data"]][:2] == ["region", "area"]
    expect(page.locator(".chart")).to_contain_text(CLASSES[2])


def test_both_approaches_and_ensembles_run_as_jobs(page, tree):
    page.emulate_media(color_scheme="dark")
    page.goto(tree + "validation/")
    cells = rows_of(page, "What each class is taken for").locator("td [title]").all()
    assert sum(int(cell.get_attribute("title").split()[0]) for cell in cells) == 400
    for button, rows, count in (
        ("Fit both ways", "Averaging or distributions?", 2),
        ("Grow the ensembles", "leave unexplained?", 3),
    ):
        page.get_by_role("button", name=button).click()
        expect(rows_of(page, rows)).to_have_count(count, timeout=120_000)
        page.wait_for_load_state()
    assert [line["name"] for line in drawn(page, 1)["data"]] == ["Averaging", "Distribution-based"]
    expect(rows_of(page, "What ensembles use")).to_have_count(3)
    assert_tidy(page)
