"""The pieces that the drawings are made of."""

import re
from collections.abc import Iterable
from html import escape
from math import isfinite
from unicodedata import east_asian_width

from engine.reports.document import printable

FONTS = ("Inter", "Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans")
INK, MUTED, GRID, EDGE = "#1a2233", "#5a657b", "#e1e5eb", "#c6ccd8"
# The units of a drawing that fit across a printed page.
PAGE_WIDTH = 720


def element(tag: str, content: str = "", **attributes: object) -> str:
    """`content` is markup. `stroke_width` stands for `stroke-width`."""
    written = "".join(
        f' {name.replace("_", "-")}="{_attribute(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{written}>{content}</{tag}>"


def _attribute(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else escape(str(value))


def canvas(width: float, height: float, parts: Iterable[str]) -> str:
    return element(
        "svg",
        "".join(parts),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        height=round(height),
        font_family=", ".join([*FONTS, "sans-serif"]),
    )


def label(
    text: str, x: float, y: float, size: float = 10, fill: str = MUTED, **more: object
) -> str:
    """Centred on `y`."""
    safe = escape(printable(text))
    return element("text", safe, x=x, y=y + 0.35 * size, font_size=size, fill=fill, **more)


def path(xs: Iterable[float], ys: Iterable[float]) -> str:
    """A line through the points, broken where one is unknown."""
    steps, is_broken = [], True
    for x, y in zip(xs, ys, strict=False):
        if known := isfinite(x) and isfinite(y):
            steps.append(f"{'M' if is_broken else 'L'}{x:.1f} {y:.1f}")
        is_broken = not known
    return "".join(steps)


def text_width(text: str, size: float) -> float:
    """An estimate on the wide side, since the reader's font is not known."""

    def ems(letter: str) -> float:
        if letter in "MWmw…%@≤<>+" or east_asian_width(letter) in "WF":
            return 0.98
        return 0.35 if letter in " iljtfr.,:;'|()-" else 0.72 if letter.isupper() else 0.62

    return size * sum(map(ems, text))


def wrapped(text: str, width: float, size: float, most_lines: int) -> list[str]:
    """Lines that fit the width. The last ends in an ellipsis if text is left over.

    Only a word that is wider than a whole line is broken.
    """
    lines, rest = list[str](), re.sub("([≤>]) ", "\\1\xa0", " ".join(text.split()))
    while rest and len(lines) < most_lines:
        end = 1
        while end < len(rest) and text_width(rest[: end + 1], size) <= width:
            end += 1
        is_cut = end < len(rest) and len(lines) + 1 == most_lines
        end = max(1, end - 2 * is_cut)
        if end < len(rest) and (space := rest.rfind(" ", 0, end + 1)) > 0:
            end = space
        lines.append(rest[:end] + "…" * is_cut)
        rest = rest[end:].lstrip()
    return lines


def tooltip(text: str) -> str:
    return element("title", escape(printable(text)))
