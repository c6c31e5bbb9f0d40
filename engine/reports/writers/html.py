"""A report as one HTML file that needs no network."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files

from engine.reports.document import BlockRow, Cell, Chart, Facts, Report, Section, Table, Text
from engine.reports.figures import Figure
from engine.reports.writers.svg import element
from engine.reports.writers.svg_chart import legend_of, printed_charts
from engine.reports.writers.svg_tree import tree_pages

TEMPLATES = files("engine.reports.writers") / "templates"


def report_html(report: Report) -> str:
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    scripts = [plotly, (TEMPLATES / "report.js").read_text("utf-8")]
    hashes = (b64encode(sha256(script.encode()).digest()).decode() for script in scripts)
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src "
    policy += " ".join(f"'sha256-{digest}'" for digest in hashes)
    links = {
        "Each segment" if section.segment is not None else section.title: section.anchor
        for section in reversed(report.sections)
    }
    menu = [_text("a", title, href=f"#{anchor}") for title, anchor in reversed(links.items())]
    top = [
        _text("h1", report.title),
        *(_text("p", line, "muted") for line in report.byline),
        element("ul", "".join(_text("li", each) for each in report.findings), id="findings"),
        *(_text("p", caution, "caution") for caution in report.cautions),
    ]
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _text("title", report.title),
            element("style", (TEMPLATES / "report.css").read_text("utf-8")),
            "</head><body>",
            element("nav", "<b>LoadTree</b>" + "".join(menu)),
            element(
                "main",
                "\n".join([element("header", "".join(top)), *map(_section, report.sections)]),
            ),
            *(element("script", script) for script in scripts),
            "</body></html>\n",
        ]
    )


def _text(tag: str, text: str, style: str | None = None, **attributes: object) -> str:
    return element(tag, escape(Cell(text).text), **{"class": style}, **attributes)


def _swatch(colour: str | None) -> str:
    return element("i", style=f"background:{colour}") if colour else ""


def _section(section: Section) -> str:
    title = element("h2", _swatch(section.colour) + _text("span", section.title))
    rows = (_row(row, section.segment is not None) for row in section.rows)
    return element("section", title + "".join(rows), id=section.anchor)


def _row(row: BlockRow, in_segment: bool) -> str:
    if isinstance(row, Text):
        return _text("p", row.text, row.tone)
    if isinstance(row, Facts):
        pairs = (element("div", _text("dt", name) + _fact(c)) for name, c in row.cells.items())
        return element("dl", "".join(pairs), **{"class": "large" if row.large else "list"})
    if isinstance(row, Table):
        return _scrolling(_table(row))
    if isinstance(row, list):
        figures = map(_figure, row, printed_charts(row, in_segment))
        return element("div", "".join(figures), **{"class": "charts"})
    pages = element("div", "".join(tree_pages(row.root, linked=True)), **{"class": "tree"})
    return _text("p", row.key, "small") + _scrolling(pages)


def _fact(cell: Cell) -> str:
    return element("dd", escape(cell.text) + (_text("small", f" {cell.note}") if cell.note else ""))


def _figure(chart: Chart, drawing: str) -> str:
    """Plotly keeps the size that it had on screen, so paper gets a drawing that scales."""
    plot = element("div", data_figure=json.dumps(_with_legend(chart.figure)))
    return element("figure", _text("figcaption", chart.title) + plot + drawing)


def _with_legend(figure: Figure) -> Figure:
    named = legend_of(figure["data"])
    traces = [trace | {"showlegend": trace in named} for trace in figure["data"]]
    legend = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    layout = {"showlegend": True, "legend": legend, "height": 320 + 5 * len(named)}
    return {"data": traces, "layout": figure["layout"] | layout}


def _scrolling(content: str) -> str:
    return element("div", content, **{"class": "scrolls"}, tabindex=0)


def _table(table: Table) -> str:
    def written(cell: Cell) -> str:
        content = _swatch(cell.colour.light if cell.colour else None) + escape(cell.with_note)
        value = cell.number and repr(float(cell.number))
        return element("td", content, **{"class": cell.kind}, data_value=value)

    header = (
        element("th", _text("button", column.heading), **{"class": column.kind}, scope="col")
        for column in table.columns
    )
    head = element("thead", element("tr", "".join(header)))
    body = element(
        "tbody", "".join(element("tr", "".join(map(written, row))) for row in table.rows)
    )
    return element("table", _text("caption", table.title) + head + body)
