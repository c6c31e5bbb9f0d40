"""A report as a PDF, and a drawing as a PNG, set by typst. Text reaches it only as JSON data."""

import json
from functools import cache
from importlib.resources import files
from tempfile import TemporaryDirectory
from typing import Any, Literal

import typst

from engine.reports.document import (
    Chart,
    Facts,
    PrintedBlock,
    Report,
    Section,
    Table,
    Text,
    printable,
)
from engine.reports.writers.svg import FONTS
from engine.reports.writers.svg_chart import LONGEST_LEGEND, figure_svg
from engine.reports.writers.svg_tree import PAGE_WIDTH, tree_parts

PICTURE = b"""#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(json(bytes(sys.inputs.data))), format: "svg")"""
# A plot's height in points, by the number of charts that share its page.
PLOT_HEIGHTS = (0, 260, 210, 120)


def report_pdf(report: Report) -> bytes:
    data = {
        "fonts": FONTS,
        "title": printable(report.title),
        "subtitle": printable(report.subtitle),
        "headline": report.headline,
        "cautions": list(map(printable, report.cautions)),
        "sections": [
            {
                "title": printable(section.title),
                "colour": section.colour,
                "blocks": _blocks(section),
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


def _blocks(section: Section) -> list[dict[str, Any]]:
    n_charts = sum(isinstance(block, Chart) for block in section.blocks)
    return [_block(block, PLOT_HEIGHTS[min(n_charts, 3)]) for block in section.blocks]


def _block(block: PrintedBlock, plot_height: int) -> dict[str, Any]:
    if isinstance(block, Text):
        return {"kind": "text", "text": printable(block.text)}
    if isinstance(block, Facts):
        pairs = [(printable(name), cell.with_note) for name, cell in block.cells.items()]
        return {"kind": "figures" if block.large else "facts", "pairs": pairs}
    if isinstance(block, Table):
        return {
            "kind": "table",
            "title": printable(block.title),
            "columns": [(printable(column.heading), column.kind) for column in block.columns],
            "rows": [[cell.with_note for cell in row] for row in block.rows],
            "colours": [cell.colour and cell.colour.light for cell in block.columns[0].cells],
        }
    if isinstance(block, Chart):
        drawing = figure_svg(block.figure, PAGE_WIDTH, plot_height, longest_legend=LONGEST_LEGEND)
        pictures = [(block.title, drawing)]
    else:
        pictures = tree_parts(block.root)
    return {"kind": "pictures", "pictures": [(printable(title), svg) for title, svg in pictures]}
