"""The tree as an outline: a row for each node, so that conditions have room at any depth.

A branch's width is its share of the curves, and each segment ends in a card.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.formatting import count_of
from engine.reports.document import Cell, DrawnNode
from engine.reports.writers import svg
from engine.reports.writers.svg import PAGE_WIDTH, element, label

FORK_ROW, CARD_ROW, PAGE_HEIGHT = 18, 40, 940
CARD, CURVE, THICKEST, LABEL_SIZE = 340, 70, 12, 10
CARDS_AT = PAGE_WIDTH - CARD - 1
# In a deep tree the indents shrink, so that together they take no more than this.
INDENT, ALL_INDENTS = 28, 150
BRANCH, FORK = "#c5ccda", "#2e3a52"


@dataclass(frozen=True)
class _Row:
    node: DrawnNode
    # Where its branch ends.
    x: float
    y: float
    height: float
    lines: list[str]


def tree_svg(root: DrawnNode) -> str:
    rows = _rows(root)
    return _drawing(rows, rows, linked=False)


def tree_pages(root: DrawnNode, linked: bool = False) -> list[str]:
    """The drawing, cut into equal pieces that each fit a page.

    With `linked`, each card leads to `#segment-<id>`.
    """
    rows = _rows(root)
    height = sum(row.height for row in rows)
    n_pages = -(-height // (PAGE_HEIGHT - CARD_ROW))
    pages: dict[int, list[_Row]] = {}
    for row in rows:
        pages.setdefault(int(row.y * n_pages / height), []).append(row)
    return [_drawing(rows, shown, linked) for shown in pages.values()]


def _walk(root: DrawnNode) -> Iterator[tuple[DrawnNode, int]]:
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        waiting += [(child, depth + 1) for child in reversed(node.children)]


def _rows(root: DrawnNode) -> list[_Row]:
    nodes, rows, top = list(_walk(root)), [], 0.0
    indent = min(INDENT, ALL_INDENTS / max(1, *(depth for _, depth in nodes)))
    for node, depth in nodes:
        x = THICKEST + depth * indent
        lines = svg.wrapped(node.label, CARDS_AT - x - 26, LABEL_SIZE, 3)
        height = FORK_ROW + (LABEL_SIZE + 1) * (len(lines) - 1) if node.children else CARD_ROW
        rows.append(_Row(node, x, top + height / 2, height, lines))
        top += height
    return rows


def _drawing(rows: list[_Row], shown: list[_Row], linked: bool) -> str:
    """The rows that are shown, with the branches that pass them on the way to others."""
    top, bottom = shown[0].y - shown[0].height / 2, shown[-1].y + shown[-1].height / 2
    by_id = {row.node.id: row for row in rows}
    parts = [
        branch
        for row in rows
        if row.node.children and row.y < bottom and by_id[row.node.children[-1].id].y > top
        for branch in _branches(row, [by_id[child.id] for child in row.node.children])
    ]
    curves = np.array([row.node.curve for row in rows if not row.node.children])
    scale = np.nanmin(curves, initial=0), np.nanmax(curves, initial=1e-12)
    for row in shown:
        parts.append(_fork(row) if row.node.children else _segment(row, scale, linked))
    moved = element("g", "".join(parts), transform=f"translate(0 {-top:.1f})")
    return svg.canvas(PAGE_WIDTH, bottom - top, [moved])


def _branches(fork: _Row, children: list[_Row]) -> Iterator[str]:
    """They run down side by side, and the rightmost turns off first."""
    right = fork.x + THICKEST * fork.node.share / 2
    for child in children:
        node, thickness = child.node, THICKEST * child.node.share
        x, right = right - thickness / 2, right - thickness
        bend, end = min(12, child.x - x), child.x if node.children else CARDS_AT
        yield element(
            "path",
            d=f"M{x:.1f} {fork.y:.1f}V{child.y - bend:.1f}q0 {bend:.1f} {bend:.1f} {bend:.1f}"
            f"H{end:.1f}",
            fill="none",
            stroke=BRANCH if node.children else node.colour,
            stroke_opacity=1 if node.children else 0.55,
            stroke_width=max(1.2, thickness),
        )


def _fork(row: _Row) -> str:
    radius = 2.5 + THICKEST * row.node.share / 2
    dot = element("circle", cx=row.x, cy=row.y, r=radius, fill=FORK)
    return _titled(row, [dot, *_lines(row.lines, row.x + radius + 5, row.y)])


def _segment(row: _Row, scale: tuple[float, float], linked: bool) -> str:
    width = 10 + max((svg.text_width(line, LABEL_SIZE) for line in row.lines), default=0)
    height = 6 + (LABEL_SIZE + 1) * len(row.lines)
    box = _box(row.x, row.y - height / 2, width, height, svg.EDGE)
    text = _lines(row.lines, row.x + width / 2, row.y, text_anchor="middle")
    card = _card(row.node, row.y, *scale)
    card = element("a", card, href=f"#segment-{row.node.id}") if linked else card
    return _titled(row, [box, *text]) + card


def _card(node: DrawnNode, y: float, low: float, high: float) -> str:
    x, left = CARDS_AT, CARDS_AT + CARD - 8 - CURVE * bool(len(node.curve))
    facts = f"{Cell(node.share, 'share').text} of {node.share_of}"
    if node.meters is not None:
        facts += f" · {count_of(node.meters, 'meter')}"
    # Bold letters are wider than the estimate.
    lines = svg.wrapped(node.name, (left - x - 26) / 1.08, LABEL_SIZE, 2)
    xs = np.linspace(left, left + CURVE, len(node.curve))
    bottom, scale = y + CARD_ROW / 2 - 6, (CARD_ROW - 12) / (high - low)
    zero, ys = bottom + low * scale, bottom - (node.curve - low) * scale
    parts = [
        _box(x, y - CARD_ROW / 2 + 1.5, CARD, CARD_ROW - 3, svg.GRID),
        element("rect", x=x + 8, y=y - 9, width=8, height=8, rx=2, fill=node.colour),
        *_lines(lines, x + 21, y - 5, font_weight="bold"),
        label(facts, x + 21, y + 3 + 4.2 * len(lines), 9),
        element("path", d=svg.path([*xs[:1], *xs[-1:]], (zero, zero)), stroke=svg.GRID),
        element("path", d=svg.path(xs, ys), fill="none", stroke=node.colour, stroke_width=1.5),
    ]
    return "".join(parts)


def _titled(row: _Row, parts: list[str]) -> str:
    return element("g", "".join([svg.tooltip(row.node.label), *parts]))


def _box(x: float, y: float, width: float, height: float, edge: str) -> str:
    return element("rect", x=x, y=y, width=width, height=height, rx=5, fill="#fff", stroke=edge)


def _lines(lines: list[str], x: float, y: float, **style: object) -> list[str]:
    first = y - (LABEL_SIZE + 1) * (len(lines) - 1) / 2
    return [
        label(line, x, first + (LABEL_SIZE + 1) * n, LABEL_SIZE, svg.INK, **style)
        for n, line in enumerate(lines)
    ]
