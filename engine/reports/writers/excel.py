"""A report as an Excel workbook: a sheet a section, with real numbers and native charts."""

import io
from collections.abc import Iterable
from functools import cache
from html import unescape
from math import isfinite
from typing import Any

import xlsxwriter

from engine.formatting import decimals
from engine.reports.document import (
    CellKind,
    Chart,
    Column,
    Facts,
    Report,
    Table,
    Text,
    Value,
    printable,
)
from engine.reports.figures import FAINT, GRID, MUTED, Figure, Trace

MOST_ROWS, MOST_SERIES = 1_048_000, 255
CHART_ROWS, CHART_PIXELS = 19, {"width": 760, "height": 360}
NUMBER_FORMATS = {"id": "0", "count": "#,##0", "share": "0.0%", "bar": "0%"}
DASHES = {"dash": "dash", "dot": "round_dot"}


def report_workbook(report: Report) -> bytes:
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        book.set_properties({"title": printable(report.title)})
        styles = cache(lambda **style: book.add_format({"valign": "top", **style}))
        for index, section in enumerate(report.sections):
            name = section.title if section.segment is None else f"Segment {section.segment}"
            sheet = _Sheet(book, styles, name, section.colour)
            sheet.line(section.title if index else report.title, bold=True, font_size=15)
            for text in () if index else (report.subtitle, report.headline, *report.cautions):
                sheet.line(text)
            for block in section.blocks:
                sheet.add(block)
            sheet.finish()
            if not index:
                profiles = _Sheet(book, styles, report.profiles.title)
                profiles.rows(report.profiles)
                profiles.cells.freeze_panes(1, 0)
                profiles.cells.autofilter(0, 0, profiles.row - 1, len(report.profiles.columns) - 1)
                profiles.finish()
    return output.getvalue()


class _Sheet:
    """Filled from the top down. Text is always written as text, so none becomes a formula."""

    def __init__(self, book: Any, styles: Any, name: str, colour: str | None = None) -> None:
        self._book, self._styles, self._widths = book, styles, dict[int, int]()
        # Their numbers go below everything else, so that the charts are seen first.
        self._charts: list[tuple[int, Chart]] = []
        self.cells, self.row = book.add_worksheet(name), 0
        self.cells.hide_gridlines(2)
        if colour:
            self.cells.set_tab_color(colour)

    def line(self, text: str, **style: Any) -> None:
        self.cells.write_string(self.row, 0, printable(text), self._styles(**style))
        self.row += 1

    def add(self, block: object) -> None:
        if isinstance(block, Text):
            self.line(block.text)
        elif isinstance(block, Facts):
            self.row += 1
            for name, cell in block.cells.items():
                self._write(0, [name], font_color=MUTED.light)
                self._write(1, [cell.value], cell.kind, align="left")
                self.row += 1
        elif isinstance(block, Table):
            self.row += 1
            self.line(block.title, bold=True)
            self.rows(block)
        elif isinstance(block, Chart) and _has_lines(block.figure):
            self._charts.append((self.row + 1, block))
            self.row += CHART_ROWS + 1

    def rows(self, table: Table) -> None:
        for at, column in enumerate(table.columns):
            side = "left" if column.kind in ("text", "id") else "right"
            self._write(at, [column.heading], bold=True, bottom=1, align=side)
        self.row += 1
        for at, column in enumerate(table.columns):
            style = {"align": "left"} if column.kind == "id" else {}
            self._write(at, column.values[:MOST_ROWS], column.kind, **style)
        n_rows = len(table.columns[0].entries)
        self.row += min(n_rows, MOST_ROWS)
        if n_rows > MOST_ROWS:
            self.line("A sheet holds no more rows. Export a CSV file for all of them.")

    def finish(self) -> None:
        for row, chart in self._charts:
            self._draw(row, chart)
        for column, width in self._widths.items():
            self.cells.set_column(column, column, min(46, max(10, width + 2)))

    def _write(
        self, column: int, values: Iterable[Value], kind: CellKind = "text", **style: Any
    ) -> None:
        """Write downwards from the present row, without moving on from it."""

        @cache
        def with_decimals(count: int) -> Any:
            form = NUMBER_FORMATS.get(kind) or f"#,##0.{'0' * count}".rstrip(".")
            return self._styles(num_format=form, **style)

        for_text, width = self._styles(**style), self._widths.get(column, 0)
        for row, value in enumerate(values, self.row):
            if isinstance(value, str):
                self.cells.write_string(row, column, printable(value), for_text)
                width = max(width, len(value))
            elif value is not None and isfinite(value):
                self.cells.write_number(row, column, value, with_decimals(decimals(value)))
                if abs(value) > 1e6:
                    width = max(width, 16)
        self._widths[column] = width

    def _draw(self, row: int, chart: Chart) -> None:
        x_axis, y_axis = (chart.figure["layout"][name] for name in ("xaxis", "yaxis"))
        xs, lines = _lines(chart.figure)
        kind: CellKind = "share" if y_axis.get("tickformat", "").endswith("%") else "number"
        columns = [Column(x_axis["title"]["text"], xs, "id")]
        columns += [Column(unescape(line["name"]), line["y"], kind) for line in lines]
        self.add(Table(f"{chart.title}: the chart's numbers", columns))
        top, name = self.row - len(xs) - 1, self.cells.name
        drawn = self._book.add_chart({"type": "line"})
        for column, line in enumerate(lines, start=1):
            style = line["line"]
            drawn.add_series(
                {
                    "name": [name, top, column],
                    "categories": [name, top + 1, 0, top + len(xs), 0],
                    "values": [name, top + 1, column, top + len(xs), column],
                    "line": {
                        "color": style["color"],
                        "width": 0.8 * style["width"],
                        "dash_type": DASHES.get(style.get("dash"), "solid"),
                    },
                }
            )
        step = max(1, round(len(xs) / 8))
        spacing = {"interval_unit": step, "interval_tick": step, "label_position": "low"}
        drawn.set_x_axis({"name": x_axis["title"]["text"], **spacing})
        grid = {"visible": True, "line": {"color": GRID.light}}
        form = "0%" if kind == "share" else "General"
        drawn.set_y_axis(
            {"name": y_axis["title"]["text"], "major_gridlines": grid, "num_format": form}
        )
        drawn.set_title({"name": chart.title, "name_font": {"size": 11}})
        drawn.set_legend({"position": "bottom", "none": len(lines) > 16})
        drawn.set_size(CHART_PIXELS)
        self.cells.insert_chart(row, 0, drawn, {"object_position": 3, "description": chart.title})


def _has_lines(figure: Figure) -> bool:
    """Only charts of lines are drawn in a workbook."""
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
    for name, edge in (("Band, lower edge", low), ("Band, upper edge", high)):
        if edge:
            lines.append({"name": name, "y": list(map(edge.get, xs)), "line": style})
    return xs, lines
