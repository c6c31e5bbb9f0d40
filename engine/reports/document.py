"""A report as plain data, from which every format is written. All of its text is plain text."""

import re
from dataclasses import dataclass
from math import isfinite
from typing import Any, Literal

from engine.formatting import decimals
from engine.jit import Array

Kind = Literal["text", "id", "count", "share", "number"]
Value = str | float | None

UNKNOWN = "–"


@dataclass(frozen=True)
class Cell:
    value: Value
    kind: Kind = "text"

    @property
    def number(self) -> float | None:
        value = self.value
        return None if value is None or isinstance(value, str) or not isfinite(value) else value

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return printable(self.value)
        if self.number is None:
            return UNKNOWN
        formats = {"id": "d", "count": ",.0f", "share": "z.1%"}
        return format(self.number, formats.get(self.kind, f"z,.{decimals(self.number)}f"))


def printable(text: str) -> str:
    """Without the control characters that XML cannot hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Facts:
    """Labelled values: as large figures, or as a list."""

    cells: dict[str, Cell]
    large: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    columns: dict[str, Kind]
    rows: list[list[Value]]
    # A colour for each row, shown in its first cell.
    colours: tuple[str, ...] = ()

    @property
    def cells(self) -> list[list[Cell]]:
        return [list(map(Cell, row, self.columns.values())) for row in self.rows]


@dataclass(frozen=True)
class Chart:
    # What it is asked for by: `segments`, `segment-3`.
    name: str
    title: str
    # A Plotly figure as plain data.
    figure: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Branch:
    id: int
    label: str
    name: str
    colour: str
    share: float
    # None where rows are not meters' at all.
    meters: int | None
    curve: Array
    children: tuple["Branch", ...]


@dataclass(frozen=True)
class TreeDrawing:
    root: Branch
    name = "tree"


Block = Text | Facts | Table | Chart | TreeDrawing


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    # Set on a segment's own section.
    segment: int | None = None
    colour: str | None = None

    @property
    def anchor(self) -> str:
        if self.segment is not None:
            return f"segment-{self.segment}"
        return re.sub(r"\W+", "-", self.title.lower())


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    headline: str
    # What a reader must know before trusting or passing on the rest.
    cautions: list[str]
    sections: list[Section]
    # A row for each segment and slot.
    profiles: Table

    def pictures(self) -> dict[str, Chart | TreeDrawing]:
        blocks = (block for section in self.sections for block in section.blocks)
        return {block.name: block for block in blocks if isinstance(block, Chart | TreeDrawing)}
