"""The tree from left to right: branch width is the share of curves, and segments are cards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from engine.formatting import count_of
from engine.reports.document import Cell, DrawnNode
from engine.reports.writers import svg
from engine.reports.writers.svg import element, label

ROW, CARD, CURVE, BEND, THICKEST = 48, 250, 76, 22, 22
LABEL_SIZE = 9
BRANCH = "#c5ccda"
# What fits a printed page.
PAGE_WIDTH, PAGE_DEPTH, PAGE_ROWS = 720, 5, 18


def tree_svg(root: DrawnNode, linked: bool = False) -> str:
    """The whole tree. With `linked`, each card leads to `#segment-<id>`."""
    forks = {branch.id for branch in _walk(root) if branch.children}
    width = max(1000, CARD + 110 * _depth(root, forks))
    return _Drawing(root, root, forks, width, linked=linked).svg()


def tree_parts(root: DrawnNode) -> list[tuple[str, str]]:
    """Captions and drawings of pieces that each fit a page."""
    tops, opened = [root], list[set[int]]()
    for top in tops:
        opened.append(_forks_that_fit(top))
        tops += [tip for tip in _tips(top, opened[-1]) if tip.children]
    numbers = {top.id: number for number, top in enumerate(tops, start=1)}
    return [
        (
            f"Part {numbers[top.id]}: {top.name}" if len(tops) > 1 else "",
            _Drawing(root, top, forks, PAGE_WIDTH, numbers).svg(),
        )
        for top, forks in zip(tops, opened, strict=True)
    ]


def _forks_that_fit(top: DrawnNode) -> set[int]:
    """The first split, then whole subtrees and the largest other splits while there is room."""
    forks, rows, waiting = set[int](), 1, [(top, 0)]
    while waiting:
        waiting.sort(key=lambda item: -item[1])
        branch, depth = waiting.pop()
        more = len(branch.children) - 1
        if branch.children and (not forks or (depth < PAGE_DEPTH and rows + more <= PAGE_ROWS)):
            below = {fork.id for fork in _walk(branch) if fork.children}
            fits_here = depth + _depth(branch, below) <= PAGE_DEPTH
            fits_alone = _depth(branch, below) <= PAGE_DEPTH and len(below) < PAGE_ROWS
            n_tips = len(list(_tips(branch, below)))
            if fits_here and rows + n_tips - 1 <= PAGE_ROWS:
                forks, rows = forks | below, rows + n_tips - 1
            elif not (forks and fits_alone):
                forks, rows = forks | {branch.id}, rows + more
                waiting += [(child, depth + 1) for child in branch.children]
    return forks


def _walk(top: DrawnNode) -> Iterator[DrawnNode]:
    waiting = [top]
    while waiting:
        yield (branch := waiting.pop())
        waiting += branch.children


def _tips(branch: DrawnNode, forks: set[int]) -> Iterator[DrawnNode]:
    if branch.id not in forks:
        yield branch
        return
    for child in branch.children:
        yield from _tips(child, forks)


def _depth(branch: DrawnNode, forks: set[int]) -> int:
    return 1 + max(_depth(child, forks) for child in branch.children) if branch.id in forks else 0


@dataclass
class _Drawing:
    root: DrawnNode
    top: DrawnNode
    # Those that are drawn open. Others are continued in the part with that number.
    forks: set[int]
    width: float
    parts: dict[int, int] = field(default_factory=dict)
    linked: bool = False

    def svg(self) -> str:
        curves = np.array([branch.curve for branch in _walk(self.root) if not branch.children])
        self._low, self._high = np.nanmin(curves, initial=0), np.nanmax(curves, initial=1e-12)
        self._cards = self.width - CARD - 1
        self._column = (self._cards - 6) / max(1, _depth(self.top, self.forks))
        self._rows, self._lines, self._labels = 0, list[str](), list[str]()
        self._place(self.top, 0)
        return svg.canvas(self.width, self._rows * ROW, self._lines + self._labels)

    def _place(self, branch: DrawnNode, depth: int) -> float:
        """Draw a subtree, and give the height of its top."""
        if branch.id not in self.forks:
            self._rows += 1
            y = (self._rows - 0.5) * ROW
            self._labels.append(self._card(branch, y))
            return y
        x = 6 + depth * self._column
        ends = [self._place(child, depth + 1) for child in branch.children]
        y, thickness = (ends[0] + ends[-1]) / 2, self._thickness(branch)
        start = y - thickness / 2
        for child, end in zip(branch.children, ends, strict=True):
            own = thickness * child.share / (branch.share or 1)
            self._branch(child, x, start + own / 2, end)
            start += own
        half = thickness / 2 + 4
        self._labels.append(
            element("rect", x=x - 2.5, y=y - half, width=5, height=2 * half, rx=2.5, fill="#2e3a52")
        )
        return y

    def _thickness(self, branch: DrawnNode) -> float:
        return max(1.5, THICKEST * branch.share / (self.top.share or 1))

    def _branch(self, branch: DrawnNode, x: float, start: float, y: float) -> None:
        end = x + self._column if branch.id in self.forks else self._cards
        bend = max(BEND, 0.3 * self._column)
        self._lines.append(
            element(
                "path",
                d=f"M{x:.1f} {start:.1f}C{x + bend / 2:.1f} {start:.1f} {x + bend / 2:.1f} {y:.1f} "
                f"{x + bend:.1f} {y:.1f}H{end:.1f}",
                fill="none",
                stroke=BRANCH if branch.children else branch.colour,
                stroke_opacity=1 if branch.children else 0.5,
                stroke_width=self._thickness(branch),
            )
        )
        lines = svg.wrapped(branch.label, min(190, end - x - 24), LABEL_SIZE, 4)
        width = 8 + max((svg.text_width(line, LABEL_SIZE) for line in lines), default=0)
        height, left = 5 + 10 * len(lines), end - 6 - width
        box = [_box(left, y - height / 2, width, height, svg.EDGE, 4)]
        box += _lines(lines, left + width / 2, y, LABEL_SIZE, text_anchor="middle")
        self._labels.append(element("g", "".join([svg.tooltip(branch.label), *box])))

    def _card(self, branch: DrawnNode, y: float) -> str:
        x, left = self._cards, self._cards + CARD - CURVE - 8
        rows = "curves" if len(branch.curve) else "rows"
        facts = f"{Cell(branch.share, 'share').text} of {rows}"
        if branch.meters is not None:
            facts += f" · {count_of(branch.meters, 'meter')}"
        name = f"Continued in part {self.parts[branch.id]}" if branch.children else branch.name
        lines = svg.wrapped(name, (left - x - 26) / 1.05, 10, 2)
        parts = [
            _box(x, y - ROW / 2 + 2, CARD, ROW - 4, svg.EDGE if branch.children else svg.GRID, 6),
            *_lines(lines, x + 21, y - 6, 10, font_weight="normal" if branch.children else "bold"),
            label(facts, x + 21, y + 3 + 4.5 * len(lines), 8.5),
        ]
        if branch.children:
            return "".join(parts)
        xs = np.linspace(left, left + CURVE, len(branch.curve))
        bottom, scale = y + ROW / 2 - 7, (ROW - 14) / (self._high - self._low)
        zero, ys = bottom + self._low * scale, bottom - (branch.curve - self._low) * scale
        parts += [
            element("rect", x=x + 8, y=y - 10, width=8, height=8, rx=2, fill=branch.colour),
            element("path", d=svg.path([*xs[:1], *xs[-1:]], (zero, zero)), stroke=svg.GRID),
            element(
                "path", d=svg.path(xs, ys), fill="none", stroke=branch.colour, stroke_width=1.5
            ),
        ]
        card = "".join(parts)
        return element("a", card, href=f"#segment-{branch.id}") if self.linked else card


def _box(x: float, y: float, width: float, height: float, edge: str, radius: int) -> str:
    return element(
        "rect", x=x, y=y, width=width, height=height, rx=radius, fill="#fff", stroke=edge
    )


def _lines(lines: list[str], x: float, y: float, size: float, **style: object) -> list[str]:
    first = y - (size + 1) * (len(lines) - 1) / 2
    return [
        label(line, x, first + (size + 1) * n, size, svg.INK, **style)
        for n, line in enumerate(lines)
    ]
