"""Find the columns that hold meters' ids, registers and readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
import pyarrow as pa

from engine.ingest import words
from engine.ingest.cells import Coded, number_share
from engine.ingest.mapping import ask


@dataclass
class Head:
    """The first rows of a table."""

    name: str
    cells: pa.Table

    @cached_property
    def _known(self) -> dict[str, Coded]:
        return {}

    def coded(self, column: str) -> Coded:
        if column not in self._known:
            self._known[column] = Coded.of(self.cells[column])
        return self._known[column]

    def labels(self, column: str) -> list[str]:
        return self.coded(column).labels.drop_nulls().to_list()

    def holds_numbers(self, column: str) -> bool:
        """A column that is still empty may well."""
        coded = self.coded(column)
        if coded.labels.cast(pl.Float64, strict=False).null_count() == coded.labels.null_count():
            return True
        return number_share(coded.text()) >= 0.5

    def distinct(self, columns: Sequence[str]) -> int:
        codes = {str(at): self.coded(column).codes for at, column in enumerate(columns)}
        return pl.DataFrame(codes).n_unique() if codes else 1

    def tells_apart(self, column: str, keys: Sequence[str]) -> bool:
        """Whether many rows share their keys and differ in this column."""
        return self.distinct([*keys, column]) >= 1.3 * self.distinct(keys)


def find_register(head: Head, columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Columns whose labels say which channel or register a row is of."""
    found = []
    for column in columns[:40]:
        labels = head.labels(column)
        if not 0 < len(labels) <= 24 or (
            words.meter_rank(column) is not None and not words.CHANNEL(column)
        ):
            continue
        named = words.CHANNEL(column) and not words.VALUE(column) and not words.measure_in(column)
        directions = [words.direction_of(label) for label in labels if len(label) > 2 or named]
        directed = 2 * sum(direction is not None for direction in directions) > len(labels)
        splits = bool(keys) and head.tells_apart(column, keys)
        if head.holds_numbers(column):
            is_register = named and all(label.isdecimal() for label in labels)
        else:
            tariffs = all(map(words.REGISTER, labels))
            is_register = (
                named or (directed and (splits or len(labels) == 1)) or (tariffs and splits)
            )
        if is_register:
            found.append(column)
    return found


def find_meter(
    head: Head, columns: Sequence[str], times: Sequence[str], by_day: bool
) -> str | None:
    rows, moments = head.cells.num_rows, head.distinct(times)
    ranks = {column: words.meter_rank(column) for column in columns[:40]}
    named = sorted(
        (rank, at, column) for at, (column, rank) in enumerate(ranks.items()) if rank is not None
    )
    for _, _, column in named:
        labels = head.labels(column)
        # Readings and row numbers change with the time; ids do not.
        changes = not by_day and rows > 1 and len(labels) > 0.5 * rows and moments > 0.7 * rows
        if labels and not (
            head.holds_numbers(column)
            and (
                changes
                or _has_fractions(labels)
                or _is_column_of_a_meter(column, head, ranks, times, by_day)
            )
        ):
            if rows > 20 and len(labels) == rows and times and not by_day and moments > 3:
                continue
            return column
    if not times:
        return next((column for column in ranks if not head.holds_numbers(column)), None)
    for column in ranks:
        plain = not _has_fractions(head.labels(column)) and not is_load(column)
        if (
            plain
            and head.tells_apart(column, times)
            and head.distinct([*times, column]) > 0.9 * rows
        ):
            if (
                by_day
                or not head.holds_numbers(column)
                or 4 * len(head.labels(column))
                <= rows
                < 0.9 * len(head.labels(column)) * moments * 1.3
            ):
                return column
    return None


def _has_fractions(labels: list[str]) -> bool:
    return any(
        label.replace(",", ".").count(".") == 1 and label.lstrip("-")[:1].isdigit()
        for label in labels[:50]
    )


def _is_column_of_a_meter(
    column: str, head: Head, ranks: dict[str, int | None], times: Sequence[str], by_day: bool
) -> bool:
    """`Meter 1` may head a meter's readings: then its numbers change though no time repeats."""
    if by_day or head.tells_apart(column, times):
        return False
    return len(head.labels(column)) > 3 or any(letter.isdigit() for letter in column)


def is_load(column: str) -> bool:
    said = words.measure_in(column) or words.LOAD(column) or words.CUMULATIVE(column)
    return bool(said) or words.direction_of(column) is not None


def find_values(head: Head, columns: Sequence[str], has_meter: bool) -> tuple[list[str], bool]:
    """The columns of readings, and whether each is a meter."""
    numeric = [column for column in columns if head.holds_numbers(column)]
    possible = [
        column
        for column in numeric
        if not words.is_other_quantity(column)
        and not words.NOT_ACTIVE(column)
        and not words.QUALITY(column)
        and not (column == head.cells.column_names[0] and _counts_rows(head, column))
    ]
    loads = [column for column in possible if is_load(column)]
    if (
        not has_meter
        and len(possible) - len(loads) > max(3, 3 * len(loads))
        and not any(map(words.measure_in, loads))
    ):
        return possible, True
    loads = loads or [column for column in possible if words.VALUE(column)] or possible
    if len(loads) > 1 and (has_meter or any(map(is_load, loads))):
        loads = _narrow(head, loads)
    if len(loads) == 1 or are_registers(loads):
        return loads, False
    units = {words.measure_in(column) for column in loads}
    directions = {words.direction_of(column) for column in loads}
    if loads and not has_meter and len(units) == len(directions) == 1:
        return loads, True
    choices = loads or numeric or list(columns)
    raise ask("value", f"{head.name}: which column holds the readings?", tuple(choices))


def _counts_rows(head: Head, column: str) -> bool:
    labels = head.labels(column)[:20]
    counts = any(labels == [str(n) for n in range(first, first + len(labels))] for first in (0, 1))
    return counts and len(labels) > 2 and not words.measure_in(column)


def _narrow(head: Head, loads: list[str]) -> list[str]:
    """Without the columns that another makes needless."""
    if any(words.EXPORTED(column) or words.IMPORTED(column) for column in loads):
        # What panels make is not what the meter sends out.
        metered = [column for column in loads if not words.GENERATED(column)]
        loads = metered if any(map(words.EXPORTED, metered)) else loads
    with_unit = [column for column in loads if words.measure_in(column)]
    intervals = [column for column in with_unit or loads if not words.CUMULATIVE(column)]
    return intervals or with_unit or loads


def are_registers(columns: Sequence[str]) -> bool:
    """Whether the columns are parts of one meter, which add up in each direction."""
    sides: dict[int, list[str]] = {}
    for column in columns:
        sides.setdefault(words.direction_of(column) or words.IMPORT, []).append(column)
    parts = all(len(side) == 1 or all(map(words.REGISTER, side)) for side in sides.values())
    return len(columns) > 1 and parts
