"""What a tab or a report shows, as plain data. All of its text is plain text.

A `hint` is help that is shown on screen only. What a reader on paper needs goes in a `Text`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, Literal

from engine.formatting import NOISE, Unit, percent, significant
from engine.jit import Array
from engine.reports.colours import Colour

# A bar is a share that the screen also draws.
CellKind = Literal["text", "id", "count", "share", "bar", "number"]
Value = str | float | None

UNKNOWN = "–"
NAMED_PARTS = 4


@dataclass(frozen=True)
class Cell:
    value: Value
    kind: CellKind = "text"
    # Stands in place of the kind's usual way of writing the value.
    shown: str = ""
    # Small print beside the value.
    note: str = ""
    hint: str = ""
    link: str = ""
    # A swatch before the value.
    colour: Colour | None = None
    # On screen, the value is set in a badge of this tone, or on a shade of this strength.
    badge: Literal["", "neutral", "done", "running", "warning"] = ""
    shade: float = 0.0
    # On screen, a bar of these parts stands for the value. Each is a share with a name as its note.
    mix: tuple["Cell", ...] = ()

    @property
    def number(self) -> float | None:
        value = self.value
        return None if value is None or isinstance(value, str) or not isfinite(value) else value

    @property
    def text(self) -> str:
        if self.shown or isinstance(self.value, str):
            return printable(self.shown or str(self.value))
        if self.number is None:
            return UNKNOWN
        if self.kind in ("share", "bar"):
            return percent(self.number, int(self.kind == "share"))
        if self.kind in ("id", "count"):
            return format(self.number, "d" if self.kind == "id" else ",.0f")
        return significant(self.number)

    @property
    def largest_parts(self) -> list["Cell"]:
        return sorted(self.mix, key=lambda part: -(part.number or 0))[:NAMED_PARTS]

    @property
    def with_note(self) -> str:
        return f"{self.text} ({printable(self.note)})" if self.note else self.text


def printable(text: str) -> str:
    """Without the control characters that XML cannot hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


@dataclass(frozen=True)
class Column:
    title: str
    # A plain value stands for a cell of the column's kind.
    entries: Sequence[Value | Cell]
    kind: CellKind = "text"
    unit: str = ""
    hint: str = ""

    @classmethod
    def measured(
        cls,
        title: str,
        values: Sequence[float | None],
        unit: Unit,
        hint: str = "",
        notes: Sequence[str | None] = (),
    ) -> "Column":
        """Values in kW or kWh, shown in `unit` with no more decimals than the column can use."""
        least = max((abs(value or 0) for value in values), default=0) / unit.divisor / 100

        def cell(value: float | None, note: str | None) -> Cell:
            if value is None:
                return Cell(None, "number")
            text = significant(value / unit.divisor, at_least=least)
            # A small segment beside large ones must not seem to draw nothing.
            text = f"<{text[:-1]}1" if value > NOISE and not text.strip("0.") else text
            return Cell(value / unit.divisor, "number", text, note or "")

        cells = list(map(cell, values, notes or [""] * len(values)))
        return cls(title, cells, "number", unit.label, hint)

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.unit}" if self.unit else self.title

    @property
    def cells(self) -> list[Cell]:
        return [each if isinstance(each, Cell) else Cell(each, self.kind) for each in self.entries]

    @property
    def values(self) -> list[Value]:
        return [each.value if isinstance(each, Cell) else each for each in self.entries]


def filled(columns: Iterable[Column]) -> list[Column]:
    """The columns that have something in them."""
    return [column for column in columns if any(value is not None for value in column.values)]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    hint: str = ""
    # Whether the last row sums up the others.
    has_total: bool = False
    # On screen, two blocks that are `half` may stand side by side.
    half: bool = False

    @property
    def explained(self) -> list[Column]:
        return [column for column in self.columns if column.hint]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "small", "note", "warning"] = "plain"
    # On screen, this follows the text if it leads anywhere.
    link: Cell | None = None


@dataclass(frozen=True)
class Heading:
    """Says what a whole page is about."""

    title: Cell
    text: str


@dataclass(frozen=True)
class Empty:
    """Stands where there is nothing to show, and says why."""

    title: str
    text: str


@dataclass(frozen=True)
class Facts:
    """Labelled values: as large figures, or as a list."""

    cells: dict[str, Cell]
    large: bool = False


@dataclass(frozen=True)
class Chart:
    # What it is asked for by, as in `segment-3`. A chart without a name cannot be saved.
    name: str
    title: str
    # A Plotly figure as plain data.
    figure: dict[str, Any]
    hint: str = ""
    # On screen: what each style of line means, and a name with a colour for each series.
    keys: Mapping[str, str] = field(default_factory=dict)
    legend: Sequence[Cell] = ()
    # Its height on screen, in pixels.
    height: int = 290
    half: bool = False


@dataclass(frozen=True)
class Panel:
    title: Cell
    text: str
    # Small charts, or mixes of classes, each under its title or note.
    parts: Sequence[Chart | Cell]
    footer: str = ""


@dataclass(frozen=True)
class Panels:
    """Small multiples, one panel for each segment. Reports leave them out."""

    title: str
    panels: Sequence[Panel]
    keys: Mapping[str, str] = field(default_factory=dict)
    link: Cell | None = None
    # Whether each panel takes a whole row.
    wide: bool = False


@dataclass(frozen=True, eq=False)
class DrawnNode:
    id: int
    label: str
    name: str
    colour: str
    share: float
    # None for a plain table whose rows are not meters'.
    meters: int | None
    curve: Array
    children: tuple["DrawnNode", ...]

    @property
    def share_of(self) -> str:
        return "curves" if len(self.curve) else "rows"


@dataclass(frozen=True)
class TreeDrawing:
    root: DrawnNode
    # How to read the picture.
    key: str
    name = "tree"


PrintedBlock = Text | Facts | Table | Chart | TreeDrawing
Block = PrintedBlock | Heading | Empty | Panels
BlockRow = Text | Facts | Table | list[Chart] | TreeDrawing


def printed(blocks: Iterable[Block]) -> Iterator[PrintedBlock]:
    """The blocks as a report or a terminal takes them."""
    for block in blocks:
        if isinstance(block, Heading):
            yield Text(f"{block.title.text}: {block.text}")
        elif isinstance(block, Empty):
            yield Text(f"{block.title}. {block.text}")
        elif isinstance(block, PrintedBlock):
            yield block


def pictures(blocks: Iterable[Block]) -> dict[str, Chart | TreeDrawing]:
    """The charts and drawings that can be saved, by name."""
    found: list[object] = []
    for block in blocks:
        found.append(block)
        for panel in block.panels if isinstance(block, Panels) else ():
            found += [
                replace(p, title=panel.title.text) for p in panel.parts if isinstance(p, Chart)
            ]
    return {
        each.name: each for each in found if isinstance(each, Chart | TreeDrawing) and each.name
    }


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[PrintedBlock]
    # These two are set on a segment's own section.
    segment: int | None = None
    colour: str | None = None

    @property
    def anchor(self) -> str:
        if self.segment is not None:
            return f"segment-{self.segment}"
        return re.sub(r"\W+", "-", self.title.lower())

    @property
    def rows(self) -> list[BlockRow]:
        """Its blocks from top to bottom. A segment's charts stand side by side, in one row."""
        rows: list[BlockRow] = []
        for block in self.blocks:
            if not isinstance(block, Chart):
                rows.append(block)
            elif self.segment is not None and rows and isinstance(rows[-1], list):
                rows[-1].append(block)
            else:
                rows.append([block])
        return rows


@dataclass(frozen=True)
class Report:
    title: str
    # Lines on which rows it is about, and on when and from what it was written.
    byline: list[str]
    findings: list[str]
    # What a reader must know before trusting or passing on the rest.
    cautions: list[str]
    sections: list[Section]
    # A row for each segment and slot.
    profiles: Table
    # Further tables for other programs, which only a workbook holds.
    handover: Callable[[], Sequence[Table]] = tuple

    @property
    def blocks(self) -> list[PrintedBlock]:
        """Taken out of its section, a segment's chart must say whose it is."""
        return [
            replace(block, title=f"{section.title}: {block.title}")
            if isinstance(block, Chart) and section.segment is not None
            else block
            for section in self.sections
            for block in section.blocks
        ]
