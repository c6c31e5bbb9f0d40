"""The journeys through the tabs beside the tree."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from engine.dataset import DatasetWriter
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.browser.accessibility import assert_accessible
from tests.browser.awkward import MARKUP, write_awkward
from tests.browser.layout import misfits
from tests.browser.planting import plant


def write_homes(folder, **size):
    """Not marked as simulated, or the demo would take them for its own."""
    homes = simulate_households(folder.with_suffix(".simulated"), **size)
    with DatasetWriter(folder) as writer:
        for shard in homes.shards:
            writer.add(shard.load())
        writer.publish(replace(homes.schema, simulated=False, personal=True))
    return folder


@pytest.fixture(scope="module")
def trees(server, signed_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("insights")
    homes = write_homes(folder / "Seventy homes", n_homes=70, n_days=90)
    neighbours = write_homes(folder / "Neighbours", seed=1, n_homes=60, n_days=30)
    write_awkward(folder / "Odd names")
    wanted = {
        "days": (homes, TreeSettings(leaves=4)),
        "customers": (neighbours, TreeSettings(leaves=2, question="customers")),
        "awkward": (folder / "Odd names", TreeSettings(leaves=16, folds=0)),
    }
    return plant(server, wanted)


def follow(page, name, within="main"):
    with page.expect_navigation():
        page.locator(within).get_by_role("link", name=name, exact=True).click()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def drawn(page, number=0):
    """A chart's traces and layout, once Plotly has drawn it."""
    chart = page.locator(".chart").nth(number)
    chart.scroll_into_view_if_needed()
    expect(chart).to_have_attribute("data-drawn", "")
    return chart.evaluate("({ data, layout }) => ({ data, layout })")


def assert_tidy(page):
    drawn(page)
    assert misfits(page) == []
    assert_accessible(page)


def numbers(page, table, column):
    cells = page.get_by_role("region", name=table, exact=True).locator(
        f"tbody td:nth-child({column})"
    )
    return [float(cell.get_attribute("data-key")) for cell in cells.all()]


def test_segments_in_shape_and_kw_down_to_one_meter(page, trees):
    page.goto(trees["days"] + "segments/")
    shapes = drawn(page)
    assert (len(shapes["data"]), page.locator(".multiple").count()) == (4, 4)
    assert_tidy(page)
    follow(page, "kW")
    in_kw = drawn(page)
    assert in_kw["layout"]["yaxis"]["title"]["text"] == "Load (kW)"
    assert in_kw["data"][0]["y"] != shapes["data"][0]["y"]
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.querySelector('.chart').layout.font.color == '#9da8bc'")

    follow(page, in_kw["data"][0]["name"], ".series")
    assert_tidy(page)
    strangest = page.locator("tbody a").first.inner_text()
    assert drawn(page)["data"][2]["name"] == strangest
    page.get_by_label("Meter id").fill(strangest.upper())
    press(page, "Show")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, strangest, "tbody")
    expect(page.get_by_role("heading", name=f"Meter {strangest}")).to_be_visible()
    assert drawn(page, 1)["data"][-1]["name"] == "This meter’s mean"
    assert_tidy(page)


def test_metrics_sort_and_follow_the_users_tariff_windows(page, trees):
    page.goto(trees["days"] + "segments/metrics/")
    energy = numbers(page, "Load metrics", 4)
    for descending in (True, False):
        page.get_by_role("button", name="Energy").first.click()
        assert numbers(page, "Load metrics", 4) == sorted(energy, reverse=descending)

    follow(page, "Set the windows")
    page.get_by_role("group", name="Window 1").get_by_label("Delete").check()
    for label, value in {"Name": "Off-peak", "From": "20:00", "To": "16:00"}.items():
        page.get_by_role("group", name="Window 3").get_by_label(label, exact=True).fill(value)
    assert_accessible(page)
    press(page, "Save windows")
    assert_tidy(page)
    expect(page.locator("header", has_text="by tariff window")).to_contain_text(
        "Off-peak: 20:00-16:00"
    )
    peak, off_peak = (numbers(page, "Energy by tariff window", column) for column in (2, 4))
    assert list(map(sum, zip(peak, off_peak, strict=True))) == pytest.approx(energy)


def test_kinds_of_customer_by_season_and_day_type(page, trees):
    page.goto(trees["customers"] + "segments/")
    expect(page.locator(".wide > .multiple").first).to_contain_text("Winter")
    assert [trace["name"] for trace in drawn(page, 3)["data"]] == ["Mon–Fri", "Sat–Sun"]


def test_calendar_and_drivers(page, trees):
    page.goto(trees["days"] + "calendar/")
    squares = drawn(page)["data"][0]["z"]
    assert sum(day is not None for weekday in squares for day in weekday) == 90
    name = page.locator(".series a").last.inner_text()
    follow(page, name, ".series >> nth=0")
    expect(page.get_by_role("heading", name=f"where “{name}” falls")).to_be_visible()
    assert_tidy(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="SVG").first.click()
    assert f"where “{name}” falls" in download.value.path().read_text("utf-8").replace("&gt;", ">")
    follow(page, "Drivers")
    shares = [int(text.rstrip("%")) for text in page.locator(".share-bar").all_inner_texts()]
    assert sum(shares) == pytest.approx(100, abs=2)
    assert_tidy(page)


def test_validation_resamples_a_large_tree_as_a_job(page, demo_tree):
    page.goto(demo_tree + "validation/?rev=0&size=8")
    assert [trace["name"] for trace in drawn(page)["data"]] == ["Fitted curves", "Held out"]
    page.get_by_role("button", name="Test the splits").click()
    splits = page.get_by_role("region", name="How stable each split is").locator("tbody tr")
    expect(splits).to_have_count(7, timeout=120_000)
    expect(page.locator("main")).to_contain_text("resamples of the meters")
    page.wait_for_load_state()
    assert_tidy(page)


def test_compare_groups_and_datasets(page, trees):
    page.goto(trees["days"] + "compare/")
    expect(page.locator(".facts")).to_contain_text("tariff is night rate")
    band, difference = drawn(page, 1)["data"]
    assert band["y"][-1] < difference["y"][0] < band["y"][0]
    assert_tidy(page)
    with page.expect_navigation():
        page.get_by_label("Group the meters by").select_option("occupants")
    page.get_by_label("Threshold").fill("99")
    press(page, "Show")
    expect(page.get_by_role("alert")).to_contain_text("fewer than 5 meters")

    follow(page, "Another dataset")
    page.get_by_label("Apply this tree to").select_option(label="Odd names")
    press(page, "Show")
    expect(page.get_by_role("alert")).to_contain_text("48 points a day")
    page.get_by_label("Apply this tree to").select_option(label="Neighbours")
    press(page, "Show")
    expect(page.get_by_role("region", name="How the segments moved")).to_be_visible()
    assert_tidy(page)


def test_long_names_fit_and_markup_stays_text(page, trees):
    page.set_viewport_size({"width": 1280, "height": 1000})
    for tab in ("segments/", "drivers/", "compare/"):
        page.goto(trees["awkward"] + tab)
        drawn(page)
        assert misfits(page) == []
    expect(page.locator(".facts")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_a_profile_follows_its_slider_without_asking_the_server(page, trees):
    page.goto(f"{trees['days']}profiles/")
    chart, slider = page.locator(".chart").first, page.get_by_label("Mean temperature")
    asked, loads = [], []
    expect(slider).to_be_visible()
    page.on("request", lambda sent: asked.append(sent.url))
    for key in ("Home", "End"):
        slider.press(key)
        loads.append(sum(chart.evaluate("chart => chart.data[0].y")))
    assert loads[0] > 1.1 * loads[1]
    assert not asked
    assert_accessible(page)
    with page.expect_navigation():
        page.locator(".series").get_by_role("link").last.click()
    expect(page.get_by_role("heading", name="by day type")).to_contain_text("4. ")
