"""A report as an Excel workbook: a sheet a section, with real numbers and native charts."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from html import unescape
from typing import Any

import xlsxwriter

from engine.reports.document import (
    BlockRow,
    Cell,
    CellKind,
    Chart,
    Column,
    DrawnNode,
    Facts,
    Report,
    Section,
    Table,
    Text,
    Value,
    filled,
    printable,
)
from engine.reports.figures import FAINT, GRID, MUTED, Figure, Trace
from engine.reports.writers.worksheet import Sheet

MOST_SERIES, LONGEST_LEGEND = 255, 16
# In rows of the sheet.
CHART_HEIGHT, LOW_CHART_HEIGHT = 18, 13
DASHES = {"dash": "dash", "dot": "round_dot"}
CAUTION = {"font_color": "#6b4400", "bg_color": "#fdf3dc"}
SMALL_FONT = {"size": 9, "bold": False}


@dataclass(frozen=True)
class _ChartData:
    """The charts' numbers. Most share their times and the mean of all curves, written once."""

    sheet: Sheet
    # By a column's heading and values, the row and the column of that heading.
    places: dict[tuple[Value, ...], tuple[int, int]] = field(default_factory=dict)

    def series(self, table: Table) -> list[dict[str, list[str | int]]]:
        """For each column, the references to its name and to its values."""
        keys = [(column.heading, *column.values) for column in table.columns]
        pairs = zip(keys, table.columns, strict=True)
        if new := {key: column for key, column in pairs if key not in self.places}:
            top = self.sheet.table(replace(table, columns=list(new.values())))
            self.places.update({key: (top, at) for at, key in enumerate(new)})
        name, n_rows = self.sheet.cells.name, len(table.columns[0].entries)
        return [
            {"name": [name, top, at], "values": [name, top + 1, at, top + n_rows, at]}
            for top, at in (self.places[key] for key in keys)
        ]


def report_workbook(report: Report) -> bytes:
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        book.set_properties({"title": printable(report.title)})
        names = [each.title if each.segment is None else "Segments" for each in report.sections]
        sheets = {name: Sheet(book, name) for name in dict.fromkeys(names)}
        for table in (report.profiles, *report.handover()):
            Sheet(book, table.title).as_list(table, on_paper=table is report.profiles)
        numbers = _ChartData(Sheet(book, "Chart data"))
        _write_opening(sheets[names[0]], report)
        for name, section in zip(names, report.sections, strict=True):
            sheet, in_segment = sheets[name], section.segment is not None
            if name != names[0]:
                sheet.allow_break()
                sheet.line(section.title, bold=True, font_size=12 if in_segment else 15)
            for row in section.rows:
                if not in_segment and not isinstance(row, Text):
                    sheet.allow_break()
                if isinstance(row, list):
                    charts = [chart for chart in row if _has_lines(chart.figure)]
                    drawn = [_native(book, numbers, section, chart) for chart in charts]
                    sheet.charts(drawn, LOW_CHART_HEIGHT if in_segment else CHART_HEIGHT)
                else:
                    _write(sheet, row)
        for sheet in sheets.values():
            sheet.finish()
        numbers.sheet.hide()
    return output.getvalue()


def _write_opening(sheet: Sheet, report: Report) -> None:
    sheet.line(report.title, bold=True, font_size=15)
    for line in report.byline:
        sheet.line(line, font_color=MUTED.light)
    sheet.skip()
    sheet.line("Findings", bold=True)
    for line in report.findings:
        sheet.line(line)
    for line in report.cautions:
        sheet.line(line, **CAUTION)
    sheet.skip()


def _write(sheet: Sheet, row: BlockRow) -> None:
    if isinstance(row, Text):
        sheet.line(row.text)
    elif isinstance(row, Facts) and row.large:
        sheet.figures(row.cells)
    elif isinstance(row, Facts):
        sheet.pairs(row.cells)
    elif isinstance(row, Table):
        sheet.table(replace(row, columns=[c for each in row.columns for c in _with_notes(each)]))
    elif not isinstance(row, list):
        sheet.table(_outline(row.root))


def _with_notes(column: Column) -> list[Column]:
    """Notes go in a column of their own, so that the values stay numbers."""
    return [column, *filled([Column("", [cell.note or None for cell in column.cells])])]


def _outline(root: DrawnNode) -> Table:
    def below(node: DrawnNode, depth: int) -> Iterator[tuple[DrawnNode, int]]:
        yield node, depth
        for child in node.children:
            yield from below(child, depth + 1)

    rows = list(below(root, 0))
    columns = [
        Column("Branch", ["·  " * depth + node.label for node, depth in rows]),
        Column("Segment", [Cell(None if node.children else node.name) for node, _ in rows]),
        Column(f"Share of {root.share_of}", [node.share for node, _ in rows], "share"),
        Column("Meters", [node.meters for node, _ in rows], "count"),
    ]
    return Table("", filled(columns))


def _native(book: Any, numbers: _ChartData, section: Section, chart: Chart) -> Any:
    """An Excel chart, whose numbers are added to `numbers`."""
    x_axis, y_axis = (chart.figure["layout"][name] for name in ("xaxis", "yaxis"))
    xs, lines = _lines(chart.figure)
    kind: CellKind = "share" if y_axis.get("tickformat", "").endswith("%") else "number"
    columns = [Column(x_axis["title"]["text"], xs, "id")]
    columns += [Column(unescape(line["name"]), line["y"], kind) for line in lines]
    labels, *series = numbers.series(Table(f"{section.title}: {chart.title}", columns))
    # The axis is labelled by the first series, and each further one would store the labels again.
    series[0]["categories"] = labels["values"]
    is_stack = "stackgroup" in lines[0]
    drawn = book.add_chart({"type": "area", "subtype": "stacked"} if is_stack else {"type": "line"})
    for references, line in zip(series, lines, strict=True):
        style = line["line"]
        stroke = {
            "color": style["color"],
            "width": 0.8 * style["width"],
            "dash_type": DASHES.get(style.get("dash"), "solid"),
        }
        look = {"fill": {"color": style["color"]}} if is_stack else {"line": stroke}
        drawn.add_series({**references, **look})
    step, fonts = max(1, round(len(xs) / 8)), {"name_font": SMALL_FONT, "num_font": SMALL_FONT}
    spacing = {"interval_unit": step, "interval_tick": step, "label_position": "low"}
    # LibreOffice ignores the interval, and runs level labels together where they only just fit.
    slant = {"num_font": {**SMALL_FONT, "rotation": -45}}
    drawn.set_x_axis({"name": x_axis["title"]["text"], **spacing, **fonts, **slant})
    drawn.set_y_axis(
        {
            "name": y_axis["title"]["text"],
            "major_gridlines": {"visible": True, "line": {"color": GRID.light}},
            "num_format": "0%" if kind == "share" else "General",
            **fonts,
        }
    )
    drawn.set_title({"name": chart.title, "name_font": {"size": 10}})
    # A segment's charts stand side by side, and have no width to spare.
    side = "right" if section.segment is None else "top"
    drawn.set_legend({"position": side, "none": len(lines) > LONGEST_LEGEND, "font": SMALL_FONT})
    drawn.set_chartarea({"border": {"none": True}})
    return drawn


def _has_lines(figure: Figure) -> bool:
    """Only charts of lines, stacked or not, are drawn in a workbook."""
    return all(trace["type"] == "scatter" and "x" in trace for trace in figure["data"])


def _lines(figure: Figure) -> tuple[list[Value], list[Trace]]:
    """The x values, and the named traces. A band becomes its two edges."""
    lines = [trace for trace in figure["data"] if "name" in trace][:MOST_SERIES]
    xs, low, high = lines[0]["x"], dict[Value, Value](), dict[Value, Value]()
    for band in (trace for trace in figure["data"] if trace.get("fill") == "toself"):
        points = list(zip(band["x"], band["y"], strict=True))
        high |= dict(points[: len(points) // 2])
        low |= dict(points[len(points) // 2 :])
    style = {"color": FAINT.light, "width": 1.5}
    for name, edge in (("10%", low), ("90%", high)):
        if edge:
            lines.append({"name": name, "y": list(map(edge.get, xs)), "line": style})
    return xs, lines
