"""How a page asks for the parameters of an analysis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.reports.document import Cell


@dataclass(frozen=True)
class Control:
    """How a page asks for one parameter of an analysis."""

    name: str
    label: str
    # Labels by value. Without any, the value is typed.
    choices: Mapping[Any, str] = field(default_factory=dict)
    hint: str = ""
    # The parameters that lose their meaning when this one changes.
    clears: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One box of a Grid. Its name leads into a parameter by dots, as in `tariff.price`."""

    name: str
    value: object = None
    choices: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


@dataclass(frozen=True)
class Grid:
    """How a page asks for a parameter of many parts. Each row is a title and then entries."""

    label: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    hint: str = ""
    # It follows the hint if it leads anywhere.
    link: Cell | None = None
    # If it can grow, this gives a blank row for a position.
    row_at: Callable[[int], Sequence[Any]] | None = None

    @property
    def labelled_rows(self) -> list[tuple[Cell, list[tuple[str, Entry]]]]:
        def labels(title: Cell) -> list[str]:
            return [f"{self.label}, {title.text}, {heading}" for heading in self.headings[1:]]

        return [(title, [*zip(labels(title), row, strict=True)]) for title, *row in self.rows]
