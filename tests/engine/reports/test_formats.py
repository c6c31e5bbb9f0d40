"""Every format read back as its reader would, with the same figures in all."""

import csv
import re
import shutil
from dataclasses import replace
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
from engine.reports import export_figure, export_tree, file_name
from engine.reports.document import Cell, DrawnNode
from engine.reports.figures import ChartStyle
from engine.reports.figures_calendar import shares_by_date, year_grids
from engine.reports.figures_quality import drivers_grid, drivers_stacked
from engine.reports.writers.svg_tree import PAGE_ROWS, ROW, tree_parts
from engine.tree.edits import annotate, collapse
from engine.tree.storage import load_tree, tree_to_dict
from tests.engine.reports.homes import MARKUP, fit, text_of


@pytest.fixture
def export(tree, homes, tmp_path):
    named = annotate(tree, tree.leaves[0].id, MARKUP, MARKUP)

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


def printed(tree):
    forms = ("{}", "{:,}", "{:.1%}", "{:.1%}", "{:.2f}", "{:#.3g}")
    return [list(map(str.format, forms, row)) for row in figures(tree)]


@pytest.mark.slow
def test_the_page_works_from_disk_with_no_network(export, tree):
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
        assert shortened == f"{MARKUP[:24]}…{MARKUP[-23:]}"
        rows = page.locator("#summary tbody tr")
        assert [row.locator("td").all_inner_texts()[2:8] for row in rows.all()] == printed(tree)

        page.locator("#summary th", has_text="Share of energy").click()
        largest = max(tree.leaves, key=lambda leaf: leaf.energy_kwh)
        expect(rows.first.locator("td").first).to_have_text(str(largest.id))
        last = f"#segment-{tree.leaves[-1].id}"
        page.locator(f'#tree a[href="{last}"]').click()
        expect(page.locator(f"{last} .js-plotly-plot")).to_have_count(2, timeout=30_000)
        assert page.locator("img, [data-title*=loud], [data-title*=Share]").count() == 0
    assert not faults


def test_the_pdf_has_a_page_a_segment_and_the_same_figures(export, tree, poppler):
    first, drawing, *segments, validation, last, _ = text_of(export("pdf")).split("\f")
    for row in printed(tree):
        assert re.search(r" +".join(map(re.escape, row)), first)
    assert f"{tree.explained_heldout:.1%}" in first
    assert '#panic("x") %{x} $a$' in first
    assert "weekday is Sat-Sun" in drawing
    for leaf, page in zip(tree.leaves, segments, strict=True):
        assert f"Segment {leaf.id}:" in page
    assert "Explained, held out" in validation
    assert {"Data", "Settings"} <= set(last.split())


def test_the_workbook_has_real_numbers_native_charts_and_no_formula(export, tree):
    book = openpyxl.load_workbook(export("xlsx"))
    summary = list(book["Summary"].values)
    assert summary[0][0] == MARKUP
    assert dict(row[:2] for row in summary)["Explained, held out"] == pytest.approx(
        tree.explained_heldout
    )
    top = [row[0] for row in summary].index("Segment") + 1
    np.testing.assert_allclose([row[2:8] for row in summary[top : top + 6]], figures(tree))
    kw = [row[3] for row in list(book["Profiles"].values)[1:]]
    np.testing.assert_allclose(kw, np.ravel([leaf.mean_kw for leaf in tree.leaves]))
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f"]

    for leaf in tree.leaves:
        sheet = book[f"Segment {leaf.id}"]
        cells = sheet[sheet._charts[1].series[0].val.numRef.f.partition("!")[2].replace("$", "")]
        np.testing.assert_allclose([cell.value for (cell,) in cells], leaf.mean_kw, rtol=1e-4)


def test_the_csv_and_the_tree_file_hold_exact_numbers(export, tree):
    rows = list(csv.DictReader(export("csv", dataset=None).read_text().splitlines()))
    assert [float(row["mean_kw"]) for row in rows[:24]] == tree.leaves[0].mean_kw.tolist()
    assert (len(rows), rows[0]["name"], rows[1]["time"]) == (6 * 24, f"'{MARKUP}", "01:00")
    assert tree_to_dict(load_tree(export("json", tree))) == tree_to_dict(tree)


def test_a_tree_without_a_held_out_score_says_why(export, tree, homes):
    assert "not validated" not in text_of(export("html"))
    assert "not validated: it was edited" in text_of(export("html", collapse(tree, tree.order[-1])))
    stump = fit(homes, leaves=1, folds=0)
    assert "without holding any curves out" in text_of(export("html", stump))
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
    summary = dict(row[:2] for row in book["Summary"].values)
    assert summary["Accuracy, held out"] == pytest.approx(tree.accuracy_heldout)
    monday = dict(row[:2] for row in book[f"Segment {tree.leaves[0].id}"].values)
    assert (monday["Jan"], monday["Feb"]) == pytest.approx((5 / 6, 1 / 6))
    for format in ("html", "pdf", "csv", "png"):
        assert export(format, tree, data).stat().st_size


def test_pictures_need_no_browser(export, tree, homes, tmp_path):
    texts = list(ElementTree.parse(export("svg", chart="segments")).getroot().itertext())
    assert "12:00" in texts
    assert any(text.startswith(MARKUP[:20]) for text in texts)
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

    parts = [ElementTree.fromstring(drawing) for _, drawing in tree_parts(branch(ways))]
    texts = [text for part in parts for text in part.itertext() if text.startswith("<")]
    assert sorted(texts) == sorted(filter(None, names))
    assert max(int(part.get("height")) for part in parts) <= max(PAGE_ROWS, *ways) * ROW


def test_numbers_and_file_names():
    values = [0.0, 0.012345, -0.00000001, 12.345, 1234567.8, float("nan")]
    texts = ["0", "0.0123", "0", "12.3", "1,234,568", "–"]
    assert [Cell(value, "number").text for value in values] == texts
    assert file_name('../Zürich: "homes"\r\n', "pdf") == "Zürich-homes.pdf"
    assert file_name("..", "csv") == file_name("NUL", "csv") == "loadtree.csv"
