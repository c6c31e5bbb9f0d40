"""A report as a PDF, and a drawing as a PNG, set by typst. Text reaches it only as JSON data."""

import json
from functools import cache
from importlib.resources import files
from tempfile import TemporaryDirectory
from typing import Any, Literal

import typst

from engine.reports.document import BlockRow, Facts, Report, Table, Text, printable
from engine.reports.writers.svg import FONTS
from engine.reports.writers.svg_chart import printed_charts
from engine.reports.writers.svg_tree import tree_pages

PICTURE = b"""#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(json(bytes(sys.inputs.data))), format: "svg")"""


def report_pdf(report: Report) -> bytes:
    data = {
        "fonts": FONTS,
        "title": printable(report.title),
        "byline": list(map(printable, report.byline)),
        "findings": list(map(printable, report.findings)),
        "cautions": list(map(printable, report.cautions)),
        "sections": [
            {
                "title": printable(section.title),
                "colour": section.colour,
                "rows": [_row(row, section.segment is not None) for row in section.rows],
            }
            for section in report.sections
        ],
    }
    template = files("engine.reports.writers").joinpath("templates", "report.typ").read_bytes()
    return _compile(template, data, "pdf")


def svg_to_png(drawing: str) -> bytes:
    return _compile(PICTURE, drawing, "png")


@cache
def _fonts() -> typst.Fonts:
    """Include the system's fonts, since those that come with typst have no Chinese or Japanese."""
    return typst.Fonts()


def _compile(template: bytes, data: Any, format: Literal["pdf", "png"]) -> bytes:
    with TemporaryDirectory() as root:
        compiler = typst.Compiler(template, root, _fonts(), sys_inputs={"data": json.dumps(data)})
        output = compiler.compile(format=format)
    assert isinstance(output, bytes)
    return output


def _row(row: BlockRow, in_segment: bool) -> dict[str, Any]:
    if isinstance(row, Text):
        return {"kind": "text", "text": printable(row.text), "tone": row.tone}
    if isinstance(row, Facts):
        cells = [(printable(name), c.text, printable(c.note)) for name, c in row.cells.items()]
        return {"kind": "figures" if row.large else "facts", "cells": cells}
    if isinstance(row, Table):
        return {
            "kind": "table",
            "title": printable(row.title),
            "columns": [(printable(column.heading), column.kind) for column in row.columns],
            "rows": [[cell.with_note for cell in cells] for cells in row.rows],
            "colours": [cell.colour and cell.colour.light for cell in row.columns[0].cells],
        }
    if isinstance(row, list):
        titles = [printable(chart.title) for chart in row]
        charts = zip(titles, printed_charts(row, in_segment), strict=True)
        return {"kind": "charts", "charts": list(charts)}
    return {"kind": "tree", "key": row.key, "pages": tree_pages(row.root)}
