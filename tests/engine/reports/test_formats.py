"""Every format read back as its reader would, with the same figures in all."""

import csv
import re
import shutil
from dataclasses import replace
from html import escape
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect, sync_playwright

from engine.analysis.calendar import segment_calendar
from engine.analysis.drivers import find_drivers
from engine.analysis.segmented import TreeData
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.profiles.regression import add_profiles
from engine.reports import export_figure, export_tree, file_name
from engine.reports.document import Cell, DrawnNode
from engine.reports.figures import ChartStyle
from engine.reports.figures_calendar import shares_by_date, year_grids
from engine.reports.figures_quality import drivers_grid, drivers_stacked
from engine.reports.writers.svg import wrapped
from engine.reports.writers.svg_tree import PAGE_HEIGHT, tree_pages, tree_svg
from engine.tree.edits import annotate
from engine.tree.storage import load_tree, tree_to_dict
from tests.engine.reports.homes import MARKUP, figure_in, fit, text_of


@pytest.fixture
def export(tree, homes, tmp_path):
    named = annotate(tree, tree.leaves[0].id, MARKUP, MARKUP)
    named = annotate(named, tree.order[-1], "Forked", "Ask about this fork")

    def export(format, tree=named, dataset=homes, **options):
        return export_tree(tree, tmp_path / f"out.{format}", dataset, title=MARKUP, **options).path

    return export


def figures(tree):
    """Each segment's row of the summary, from the tree itself."""
    root = tree.root
    return [
        (
            leaf.meters,
            leaf.curves,
            leaf.curves / root.curves,
            leaf.energy_kwh / root.energy_kwh,
            leaf.mean_kw.mean(),
            leaf.mean_kw.max(),
        )
        for leaf in tree.leaves
    ]


def without_share_of_peak(row):
    """`test_findings.py` checks that one against the readings."""
    return [*row[2:6], *row[7:9]]


def printed(tree):
    forms = ("{}", "{:,}", "{:.1%}", "{:.1%}", "{:.2f}", "{:#.3g}")
    return [list(map(str.format, forms, row)) for row in figures(tree)]


@pytest.mark.slow
def test_the_page_works_from_disk_with_no_network_and_prints(export, tree, tmp_path, poppler):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    address, faults = export("html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url == address or faults.append(sent.url))
        page.goto(address)
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("#summary dd").first).to_have_text(f"{tree.explained_heldout:.1%}")
        expect(page.locator("#summary .scatterlayer .trace")).to_have_count(6, timeout=30_000)
        shortened = page.locator("#summary .legendtext").first.text_content()
        assert shortened == f"1. {MARKUP[:21]}…{MARKUP[-23:]}"
        rows = page.locator("#summary tbody tr")
        texts = [row.locator("td").all_inner_texts() for row in rows.all()]
        assert list(map(without_share_of_peak, texts)) == printed(tree)

        page.locator("#summary th", has_text="Share of energy").click()
        largest = max(tree.leaves, key=lambda leaf: leaf.energy_kwh)
        expect(rows.first.locator("td").first).to_have_text(str(tree.numbers[largest.id]))
        last = f"#segment-{tree.leaves[-1].id}"
        page.locator(f'#tree a[href="{last}"]').click()
        expect(page.locator(f"{last} .js-plotly-plot")).to_have_count(2, timeout=30_000)
        assert page.locator("img, [data-title*=loud], [data-title*=Share]").count() == 0
        page.pdf(path=tmp_path / "printed.pdf", prefer_css_page_size=True)
    assert not faults

    # Each chart has one axis of time, which is printed on the page of its heading.
    pages = text_of(tmp_path / "printed.pdf").split("\f")
    headings = r"Mean shapes\n|Mean (?:shape|load)(?: and|  |\n)|at each hour|gain, by hour"
    charts = [(len(re.findall(headings, text)), text.count("Time of day")) for text in pages]
    assert [n_headings for n_headings, _ in charts] == [n_axes for _, n_axes in charts]
    assert sum(n_axes for _, n_axes in charts) == 1 + 2 * 6 + 2


def test_the_pdf_leads_with_findings_and_ends_with_the_method(export, tree, poppler):
    first, *pages, _ = text_of(export("pdf")).split("\f")
    for meters, curves, share, energy, *loads in printed(tree):
        assert re.search(" +".join([meters, curves, share, energy, r"\S+", *loads]), first)
    assert f"{tree.explained_heldout:.1%}" in first
    assert "Findings" in first
    assert '#panic("x") %{x} $a$' in first
    assert "weekday is Sat-Sun" in pages[0]
    assert "Ask about this fork" in pages[0]
    rest = "".join(pages)
    assert re.findall(r"(?m)^\s*(\d)\. .*\n\s*Rule:", rest) == list("123456")
    assert max(page.count("Rule:") for page in pages) >= 3
    method = ["Drivers", "Validation", "Rules", "Data and settings"]
    assert [line.strip() for line in rest.splitlines() if line.strip() in method] == method
    for leaf, number in tree.numbers.items():
        assert re.search(rf"(?m)^ *{number} +{leaf} ", rest.partition("Rules")[2])


def test_the_workbook_has_real_numbers_native_charts_and_no_formula(export, tree):
    book = openpyxl.load_workbook(export("xlsx"))
    summary = list(book["Summary"].values)
    assert summary[0][0] == MARKUP
    assert figure_in(book["Summary"], "Explained, held out") == pytest.approx(
        tree.explained_heldout
    )
    top = [row[0] for row in summary].index("Segment") + 1
    rows = summary[top : top + 6]
    assert [row[0] for row in rows] == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(list(map(without_share_of_peak, rows)), figures(tree))
    kw = [row[3] for row in list(book["Profiles"].values)[1:]]
    np.testing.assert_allclose(kw, np.ravel([leaf.mean_kw for leaf in tree.leaves]))
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f"]

    for leaf, chart in zip(tree.leaves, book["Segments"]._charts[1::2], strict=True):
        sheet, _, place = chart.series[0].val.numRef.f.replace("$", "").partition("!")
        assert sheet == "'Chart data'"
        cells = book["Chart data"][place]
        np.testing.assert_allclose([cell.value for (cell,) in cells], leaf.mean_kw, rtol=1e-4)


def test_a_workbook_fits_the_profiles_once(export, monkeypatch):
    fits = Mock(wraps=add_profiles)
    monkeypatch.setattr("engine.analysis.segmented.add_profiles", fits)
    assert {"Coefficients", "By month"} < set(openpyxl.load_workbook(export("xlsx")).sheetnames)
    assert fits.call_count == 1


def test_charts_share_their_times_and_the_mean_of_all_curves(export, tree):
    book = openpyxl.load_workbook(export("xlsx"))
    charts = book["Segments"]._charts[1::2]

    def values(references):
        [place] = {each.f.replace("$", "").partition("!")[2] for each in references}
        return [cell.value for (cell,) in book["Chart data"][place]]

    times = values(chart.series[0].cat.strRef for chart in charts)
    assert times == [f"{hour:02}:00" for hour in range(24)]
    overall = values(chart.series[1].val.numRef for chart in charts)
    np.testing.assert_allclose(overall, tree.root.mean_kw, rtol=1e-4)


def test_each_sheet_prints_one_page_wide_and_no_segment_is_cut(export):
    book = openpyxl.load_workbook(export("xlsx"))
    assert [sheet.title for sheet in book if sheet.sheet_state != "visible"] == ["Chart data"]
    for sheet in book.worksheets[:-1]:
        assert sheet.sheet_properties.pageSetUpPr.fitToPage
        assert (sheet.page_setup.fitToWidth or 1, sheet.page_setup.fitToHeight) == (1, 0)
        assert sheet.print_area
    [end_of_page] = book["Segments"].row_breaks.brk
    assert re.match(r"4\. ", book["Segments"].cell(end_of_page.id + 1, 1).value)


def test_the_csv_and_the_tree_file_hold_exact_numbers(export, tree):
    rows = list(csv.DictReader(export("csv", dataset=None).read_text().splitlines()))
    assert [float(row["mean_kw"]) for row in rows[:24]] == tree.leaves[0].mean_kw.tolist()
    assert (len(rows), rows[0]["name"], rows[1]["time"]) == (6 * 24, f"'{MARKUP}", "01:00")
    assert {int(row["segment"]): int(row["number"]) for row in rows} == tree.numbers
    assert tree_to_dict(load_tree(export("json", tree))) == tree_to_dict(tree)


def test_a_tree_without_a_held_out_score_says_so_and_guesses_at_no_cause(export, tree, homes):
    assert "not validated" not in text_of(export("html"))
    assert "not validated. Expect" in text_of(
        export("html", replace(tree, validation=None, grown=None))
    )
    assert "without holding any curves out" in text_of(
        export("html", fit(homes, leaves=2, folds=0))
    )
    stump = fit(homes, leaves=1, folds=0)
    for format in ("pdf", "xlsx", "svg"):
        assert export(format, stump, None).stat().st_size


def test_other_data_shows_its_drift_and_lends_no_bands(export, tree, homes):
    def shares_among(n_homes):
        other = replace(homes, shards=(homes.shards[0].load().select(slice(0, n_homes * 42)),))
        book = openpyxl.load_workbook(export("xlsx", dataset=other))
        assert "p90_kw" not in next(book["Profiles"].values)
        rows = list(book["On other data"].values)
        top = [row[0] for row in rows].index("Segment")
        by_segment = [dict(zip(rows[top], row, strict=True)) for row in rows[top + 1 :]]
        return sorted(filter(None, (row.get("Share, other data") for row in by_segment)))

    expected = [n_homes / 30 * days / 7 for n_homes in (6, 24) for days in (2, 5)]
    assert shares_among(30) == pytest.approx(sorted(expected))
    # Two homes with other heating are too few, and the others' curves would give theirs away.
    assert shares_among(26) == []


@pytest.mark.parametrize("has_curves", [True, False])
def test_a_class_tree_shows_its_classes_and_its_accuracy(export, homes, has_curves):
    shards = [source.load() for source in homes.shards]
    shards = [replace(shard, curves=shard.curves if has_curves else None) for shard in shards]
    data = replace(homes, schema=replace(homes.schema, points=24 * has_curves), shards=shards)
    tree = fit(
        data, target="month", use=("heating", "weekday"), multiway=True, depth=1, min_dates=1
    )
    assert len(tree.leaves) == 7
    book = openpyxl.load_workbook(export("xlsx", tree, data))
    assert figure_in(book["Summary"], "Accuracy, held out") == pytest.approx(tree.accuracy_heldout)
    monday = dict(reversed([row[:2] for row in book["Segments"].values]))
    assert (monday["Jan"], monday["Feb"]) == pytest.approx((5 / 6, 1 / 6))
    for format in ("html", "pdf", "csv", "png"):
        assert export(format, tree, data).stat().st_size


def test_pictures_need_no_browser(export, tree, homes, tmp_path):
    texts = list(ElementTree.parse(export("svg", chart="segments")).getroot().itertext())
    assert "12:00" in texts
    assert any(text.startswith(f"1. {MARKUP[:14]}") for text in texts)
    last = export("svg", chart=f"segment-{tree.leaves[-1].id}").read_text()
    assert f">6. {escape(ChartStyle(tree).bare_names[tree.leaves[-1].id][:5])}" in last
    assert export("png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="Choose from: segments, tree, segment-"):
        export("svg", chart="pie")

    data, style = TreeData(tree, homes.schema, homes.shards), ChartStyle(tree)
    drivers, calendar = find_drivers(data, Runner()), segment_calendar(data, Runner())
    for figure, tag, count in [
        (drivers_grid(style, drivers), "<rect", 1 + 2 * 24),
        (year_grids(style, calendar)[2024], "<rect", 1 + 42),
        (drivers_stacked(style, drivers), 'Z" fill', 2),
        (shares_by_date(style, calendar), 'Z" fill', 6),
    ]:
        export_figure(figure, tmp_path / "figure.svg")
        assert (tmp_path / "figure.svg").read_text().count(tag) == count


@pytest.mark.parametrize("ways", [(2,) * 6, (3, 3, 3), (1,) * 30, (40,)])
def test_a_large_tree_is_printed_in_parts_that_fit_and_hold_each_segment_once(ways):
    names = []

    def branch(ways):
        below = [branch(ways[1:]) for _ in range(ways[0])] if ways else []
        below += [branch(())] if len(below) == 1 else []
        names.append(name := f"<{len(names)}>" if not below else "")
        return DrawnNode(len(names), "x", name, "#000", 0.1, 5, np.ones(2), tuple(below))

    parts = [ElementTree.fromstring(drawing) for drawing in tree_pages(branch(ways))]
    texts = [text for part in parts for text in part.itertext() if text.startswith("<")]
    assert sorted(texts) == sorted(filter(None, names))
    assert max(int(part.get("height")) for part in parts) <= PAGE_HEIGHT


def test_no_word_is_broken_in_a_deep_tree():
    condition = "primary_space_usage_of_building is Accommodation or College/University"
    node = DrawnNode(0, condition, "x", "#000", 0.1, 5, np.ones(2), ())
    for number in range(1, 12):
        node = replace(node, id=number, children=(node,))
    texts = ElementTree.fromstring(tree_svg(node)).iterfind(".//{*}text")
    words = " ".join(text.text for text in texts).split()
    assert [words.count(word) for word in condition.split()] == [12] * 5
    assert wrapped("one two threefold", 70, 10, 1) == ["one two…"]


def test_numbers_and_file_names():
    values = [0.0, 0.012345, -0.00000001, 12.345, 1234567.8, float("nan")]
    texts = ["0", "0.0123", "0", "12.3", "1,234,568", "–"]
    assert [Cell(value, "number").text for value in values] == texts
    assert file_name('../Zürich: "homes"\r\n', "pdf") == "Zürich-homes.pdf"
    assert file_name("..", "csv") == file_name("NUL", "csv") == "loadtree.csv"
