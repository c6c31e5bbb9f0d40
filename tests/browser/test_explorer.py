"""The Tree page. Every page here also fails on a console error or a foreign request."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from engine.formatting import Unit
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.browser.accessibility import assert_accessible
from tests.browser.awkward import LONG, MARKUP, write_awkward
from tests.browser.layout import misfits
from tests.browser.planting import plant


@pytest.fixture(scope="module")
def trees(server, signed_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    homes, awkward = folder / "homes", folder / "awkward"
    simulate_households(homes, n_homes=80, n_days=84)
    write_awkward(awkward)
    write_awkward(folder / "minutes", n_meters=60, points=720)
    eight = TreeSettings(leaves=8)
    return plant(
        server,
        {
            "large": (homes, TreeSettings(leaves=128)),
            "customers": (homes, TreeSettings(leaves=3, question="customers")),
            "to edit": (homes, eight),
            "shared": (homes, eight),
            "awkward": (awkward, TreeSettings(leaves=16, scale="none")),
            "minutes": (folder / "minutes", TreeSettings(leaves=6, scale="none")),
        },
    )


def nodes(page):
    drawing = json.loads(page.locator("#drawing").text_content())
    return {node["id"]: node for node in drawing["nodes"]}


def plotted(page, chart="chart"):
    page.locator(f"#{chart} .js-line").first.wait_for(state="attached")
    return page.locator(f"#{chart}").evaluate("chart => chart.data.map(trace => trace.y)")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_segments(page, count):
    expect(page.locator(".segment")).to_have_count(count)
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def test_a_node_shows_its_rule_figures_band_interval_and_children(page, trees):
    page.goto(f"{trees['large']}?size=8")
    known = nodes(page)
    fork = next(known[child] for child in known[0]["children"] if known[child]["curves"] > 3000)
    page.locator(f"[data-node='{fork['id']}']").click()
    expect(page.locator("#node-rule")).to_have_text(fork["rule"])
    facts = rf"{fork['meters']} meters · {fork['curves']:,} days \(.*%\) · [\d.]+ MWh"
    expect(page.locator("#node-facts")).to_have_text(re.compile(facts))
    expect(page.locator("#hours span")).to_have_count(48)
    children = [known[child]["shape"] for child in fork["children"]]
    bands = [child[edge] for child in children for edge in ("p10", "p90")]
    assert plotted(page) == [*bands, *(child["mean"] for child in children), fork["shape"]["mean"]]

    press(page, "kW")
    press(page, "95% interval by meter")
    page.reload()
    first = known[fork["children"][0]]["kw"]
    low = [mean - margin for mean, margin in zip(first["mean"], first["margin"], strict=True)]
    assert plotted(page)[0] == pytest.approx(low)
    expect(page.locator(".segment .range").first).to_contain_text("kW")
    expect(page.locator(".others li").first).to_be_visible()
    assert_accessible(page)


def test_the_slider_changes_size_and_score_in_place_and_keeps_colours(page, trees):
    page.goto(f"{trees['large']}?size=4")
    colours = "cards => cards.map(card => card.firstChild.dataset.node + card.style.cssText)"
    before = set(page.locator(".segment").evaluate_all(colours))
    scores = json.loads(page.locator("#sizes").text_content())
    loads = []
    page.on("load", loads.append)
    page.get_by_role("slider").press("ArrowRight")
    expect_segments(page, 5)
    assert len(before & set(page.locator(".segment").evaluate_all(colours))) == 3
    page.get_by_role("slider").fill("128")
    expect_segments(page, 128)
    expect(page.locator("#score")).to_have_text(f"{scores[127]['score']:.0%}")
    page.get_by_label("Number of segments").fill("2")
    page.keyboard.press("Enter")
    expect_segments(page, 2)
    page.wait_for_url(re.compile("size=2"))
    assert not loads
    score = page.locator(".score").inner_text()
    page.reload()
    expect(page.locator(".score")).to_have_text(score, use_inner_text=True)
    expect(page.locator(".score")).to_contain_text("it has not seen")


def test_keys_folding_dragging_and_zooming(page, trees):
    page.goto(f"{trees['large']}?size=32")
    first, second = (nodes(page)[child] for child in nodes(page)[0]["children"])
    for key, node in (("Right", first), ("Down", second), ("Up", first), ("Left", nodes(page)[0])):
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("#node-name")).to_have_text(node["name"])
        expect(page.locator(f"[data-node='{node['id']}']")).to_be_in_viewport()
    press(page, "Fold")
    page.reload()
    expect(page.locator(".segment")).to_contain_text("32 segments folded")
    page.keyboard.press("f")
    expect_segments(page, 32)

    viewport = page.locator("#viewport")
    viewport.evaluate("viewport => viewport.scrollTo(0, 100)")
    page.mouse.move(40, 700)
    page.mouse.down()
    page.mouse.move(40, 500, steps=4)
    page.mouse.up()
    assert viewport.evaluate("viewport => viewport.scrollTop") == 300
    press(page, "Fit")
    for card in (page.locator(".segment").first, page.locator(".segment").last):
        expect(card).to_be_in_viewport(ratio=0.99)
    small = card.bounding_box()["width"]
    press(page, "Zoom in")
    assert card.bounding_box()["width"] == pytest.approx(1.25 * small, rel=0.01)


def test_kinds_of_customer_are_shown_by_season_and_day_type(page, trees):
    page.goto(trees["customers"])
    assert misfits(page) == []
    page.locator(".segment button").first.click()
    expect(page.locator("#seasons .legendtext")).to_have_text(
        ["Winter Mon–Fri", "Winter Sat–Sun", "Spring Mon–Fri", "Spring Sat–Sun"]
    )
    leaf = nodes(page)[int(page.locator(".segment button").first.get_attribute("data-node"))]
    assert plotted(page, "seasons") == [curve["mean"] for curve in leaf["shape"]["seasons"]]


def test_editing_undoing_and_the_way_back_to_the_fitted_tree(page, trees):
    page.goto(trees["to edit"])
    score = page.locator(".score")
    fitted_score, fitted_split = score.inner_text(), page.locator("#chart-title").inner_text()

    page.locator(".segment button").first.click()
    press(page, "Name and note")
    page.get_by_label("Name", exact=True).fill("<b>Mine</b>")
    page.get_by_label("Note", exact=True).fill("Ask about these")
    press(page, "Save")
    expect(page.locator(".segment .name").first).to_have_text("1. <b>Mine</b>")
    expect(page.locator("#node-note")).to_have_text("Ask about these")
    expect(score).to_have_text(fitted_score, use_inner_text=True)

    press(page, "+ Grow")
    expect_segments(page, 9)
    expect(score).to_contain_text("Edited: held out, but flattered")
    expect(score).not_to_contain_text("has not seen")
    press(page, "− Collapse")
    expect_segments(page, 8)
    press(page, "Undo")
    expect_segments(page, 9)
    page.keyboard.press("Control+z")
    expect_segments(page, 8)
    expect(score).to_have_text(fitted_score, use_inner_text=True)
    press(page, "Redo")
    expect_segments(page, 9)

    page.locator("[data-node='0']").click()
    offer = page.locator(".others li").first
    promised = offer.locator(".gain").inner_text().strip()
    expect(offer.locator(".sparkline .line")).to_have_count(2)
    offer.get_by_role("button").click()
    expect(page.locator("#chart-title")).not_to_have_text(fitted_split)
    expect(page.locator("#chart-gain b")).to_have_text(promised)
    expect_segments(page, 9)

    press(page, "Split by hand")
    page.get_by_label("Attribute", exact=True).select_option("temperature (°C)")
    page.get_by_label("Threshold").fill("4.25")
    press(page, "Apply")
    expect(page.locator("#figures th")).to_have_text(["≤ 4.25", "> 4.25", "This node"])

    page.goto(trees["to edit"])
    expect(page.locator("#chart-title")).to_have_text("Split by temperature (°C)")
    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="See the fitted tree").click()
    expect(page.locator("#chart-title")).to_have_text(fitted_split)
    expect(score).to_have_text(fitted_score, use_inner_text=True)


def test_a_second_tab_gets_a_conflict_and_loses_nothing(page, open_page, signed_in, trees):
    page.goto(trees["shared"])
    with open_page(storage_state=signed_in) as other:
        other.goto(trees["shared"])
        press(other, "+ Grow")
        expect_segments(other, 9)
    press(page, "− Collapse")
    expect(page.get_by_role("alert")).to_contain_text("changed in another tab")
    expect_segments(page, 8)
    page.get_by_role("link", name="Open the latest version").click()
    expect_segments(page, 9)


def test_500_levels_are_shortened_listed_on_demand_and_moved_by_hand(page, trees):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{trees['awkward']}?size=2&node=1")
    expect(page.locator("#node-rule")).to_contain_text("or 247 others")
    press(page, "Show in full")
    expect(page.locator("#node-rule")).to_contain_text("PC498")
    assert page.locator("#node-rule").inner_text().count("PC") == 250

    page.locator("[data-node='0']").click()
    press(page, "Split by hand")
    page.get_by_label("Find levels").fill("pc00")
    press(page, "PC002")
    assert_accessible(page)
    press(page, "Apply")
    expect(page.locator("#figures td:nth-child(2)")).to_have_text(["1,494", "1,506", "3,000"])

    press(page, "Split by hand")
    page.get_by_label("Attribute", exact=True).select_option("floor area")
    page.get_by_label("Threshold").fill("300.5")
    page.get_by_label("Unknown values go with").select_option(index=0)
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("only 2 meters, and every segment needs")
    press(page, "Cancel")
    press(page, "Undo")
    expect(page.locator("#figures td:nth-child(2)")).to_have_text(["1,500", "1,500", "3,000"])


def test_users_text_stays_text_in_the_chart(page, trees):
    page.goto(f"{trees['awkward']}?rev=0&size=8&node=1")
    expect(page.locator("#chart-title")).to_contain_text(LONG)
    plotted(page)
    page.locator("#chart").hover()
    expect(page.locator("#chart .hoverlayer")).to_contain_text(MARKUP[:10])
    expect(page.locator("main img")).to_have_count(0)
    assert_accessible(page)


@pytest.mark.parametrize(("tree", "sizes"), [("large", (2, 16, 128)), ("awkward", (2, 16))])
def test_nothing_overlaps_or_is_clipped(page, trees, tree, sizes):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{trees[tree]}?rev=0&unit=kw")
    for size in sizes:
        page.get_by_role("slider").fill(str(size))
        expect_segments(page, size)
        assert misfits(page) == []


def test_the_layout_check_sees_overlapping_and_clipped_text(page):
    page.set_content(
        '<p style="margin: 0">one</p><p style="margin: -18px 0 0">two</p>'
        '<p style="width: 20px; overflow: hidden">overlong</p>'
    )
    assert misfits(page) == ["clipped: overlong", "overlap: one | two"]


def test_curves_show_before_plotly_and_slow_requests_say_what_they_do(page, trees):
    held = []
    page.route(re.compile("plotly.min.js|/splits/|/edit/"), lambda route: held.append(route))
    page.goto(trees["customers"], wait_until="domcontentloaded")
    expect(page.locator("#chart .sparkline .line")).to_have_count(2)
    expect(page.get_by_role("progressbar", name="Trying every attribute")).to_be_visible()
    press(page, "+ Grow")
    expect(page.get_by_role("progressbar", name="Growing the tree")).to_be_visible()
    expect(page.locator("#notices")).to_have_css("opacity", "1")

    sizes = [0, 0.5, 2_000, 9_999, 10_000, -10_000, 9.9e6, 1e7, 1e15]
    in_browser = """async (sizes) => {
      const { powerUnit } = await import("/static/trees/format.js");
      return sizes.map((kw) => powerUnit(kw)[1]);
    }"""
    assert page.evaluate(in_browser, sizes) == [Unit.fitting(kw).label for kw in sizes]


def test_long_curves_come_as_sketches_and_in_full_for_the_panel(page, trees):
    page.goto(trees["minutes"])
    deep = next(node for node in nodes(page).values() if node["parent"] and not node["children"])
    assert "kw" not in deep
    overall = np.reshape(nodes(page)[0]["kw"]["mean"], (144, 5)).mean(axis=1)
    page.locator(f"[data-node='{deep['id']}']").click()
    expect(page.locator("#chart-title")).to_have_text("This segment’s load")
    page.wait_for_function("() => document.getElementById('chart').data?.length === 3")
    in_runs_of_five = np.reshape(plotted(page)[-1], (144, 5)).mean(axis=1)
    np.testing.assert_allclose(in_runs_of_five, deep["sketch"]["kw"]["mean"], atol=1e-4)
    expect(page.locator("#figures")).to_be_visible()

    page.goto(f"{trees['minutes']}segments/")
    page.locator(".multiple .chart").first.scroll_into_view_if_needed()
    page.locator(".multiple [data-drawn]").first.wait_for()
    lines = page.locator("[data-drawn]").evaluate_all("all => all.map(one => one.data.at(-1))")
    assert [(line["x"][1], len(line["y"])) for line in lines[:2]] == [
        ("00:02", 720),
        ("00:10", 144),
    ]
    np.testing.assert_allclose(lines[1]["y"], overall, atol=1e-3)
