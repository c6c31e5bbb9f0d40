"""Find what a table's row is: a moment, or a day with a column for each slot."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

import numpy as np

from engine.errors import InputError
from engine.ingest.detection.head import Head
from engine.ingest.detection.time_columns import (
    TimeColumns,
    find_time,
    is_time_word,
    read_times,
    under_titles,
)
from engine.ingest.formats.header import is_unnamed
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import READING_ROLES, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.slot_headers import SLOTS_A_DAY, Slots, find_slots, periods_a_day
from engine.ingest.parsing.timestamps import looks_like_date
from engine.jit import Array

Choice = TypeVar("Choice")


class NoReadings(InputError):
    """The table has no times of day, as a cover sheet has none."""

    def __init__(self, message: str, columns: tuple[str, ...]) -> None:
        super().__init__(message, columns)
        self.columns = columns

    def __str__(self) -> str:
        return str(self.args[0])


def column_named(table: SourceTable, name: str) -> str:
    """The column of this name, or the only one that has it within its own."""
    if name in table.columns:
        return name
    wanted, words = " ".join(name.split()).casefold(), vocabulary.plain(name)
    same = [column for column in table.columns if column.casefold() == wanted]
    within = [c for c in table.columns if words and f" {words} " in f" {vocabulary.plain(c)} "]
    if len(found := same or within) != 1:
        raise InputError(
            f"{table.name} has no column {name!r}. Its columns are {_listed(table.columns)}."
        )
    return found[0]


def by_column(columns: Sequence[str], choices: dict[str, Choice]) -> dict[str, Choice]:
    """The choices that are for these columns, in whatever case their names were typed."""
    loose = choices.keys() - set(columns)
    folded = {" ".join(name.split()).casefold(): choices[name] for name in loose}
    found = {column: choices.get(column, folded.get(column.casefold())) for column in columns}
    return {column: choice for column, choice in found.items() if choice is not None}


def check_columns(tables: Sequence[SourceTable], mapping: Mapping) -> None:
    """A role for a column that no table has is a slip, and must not pass as if it were met."""
    columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    known = set(map(str.casefold, columns))
    for name in (*mapping.roles, *mapping.labels):
        if " ".join(name.split()).casefold() not in known:
            raise InputError(f"No file has a column {name!r}. The columns are {_listed(columns)}.")


def find_times(
    table: SourceTable, head: Head, mapping: Mapping, taken: Collection[str | None]
) -> tuple[TimeColumns | None, list[Slots]]:
    """The columns of the time and, where a row is a day, each series of slots in it."""
    roles = mapping.roles
    taken = {*taken, *(name for name in roles if roles[name] != "time")}
    chosen = [name for name in (column_named(table, n) for n in mapping.time) if name not in roles]
    stated = [name for name in table.columns if roles.get(name) == "time"]
    slots = find_slots(table.columns) if mapping.layout in (None, "days") else []
    taken |= {table.columns[at] for series in slots for at in series.positions}
    others = [column for column in table.columns if column not in taken]
    time = find_time(head.cells, [*chosen, *stated] or others, bool(chosen or stated))
    if stated and not chosen and not (time and (time.has_clock or slots)):
        # A role is about one column, so the date may still be left to be found.
        found = find_time(head.cells, [name for name in others if name not in stated], False)
        parts = {*stated, *(found.names if found else ())}
        time = find_time(head.cells, [name for name in others if name in parts], True)
    if (chosen or stated) and not time:
        first = [*chosen, *stated][0]
        example = next(iter(head.labels(first)), "")
        raise InputError(f"{table.name}: the column {first!r} holds no dates, but {example!r}.")
    time = under_titles(time, table)
    if not slots and (mapping.layout == "days" or (time and not time.has_clock)):
        slots = _unlabelled_slots(table, head, time, mapping)
    if slots and time:
        if mapping.layout is None and _several_a_day(head, time):
            # Numbered columns beside a time of day are meters.
            return time, []
        return replace(time, clock=None, count=None, minute=None, end=None), slots
    if not time and not slots:
        problem = f"{table.name} has no column of dates and times."
        raise NoReadings(f"{problem} Its columns are {_listed(table.columns)}.", table.columns)
    if time and not time.has_clock:
        counters = [name for name in others if _counts_periods(head, name, time)]
        if len(counters) == 1:
            return replace(time, count=counters[0], has_clock=True), []
        if not _has_midnights(head, time):
            problem = f"{table.name} has dates in {time.date[0]!r}, but no times of day."
            raise NoReadings(problem, table.columns)
    return time, slots


def timed_rows(head: Head, time: TimeColumns) -> tuple[Head, Array]:
    """The rows with a time, and their times. Blank rows and footers say nothing of the columns."""
    seconds = read_times(head.cells, time, "dmy").seconds
    for order in ("mdy", "ymd") if (seconds < 0).any() else ():
        others = read_times(head.cells, time, order).seconds
        seconds = others if (others >= 0).sum() > (seconds >= 0).sum() else seconds
    timed = seconds >= 0
    return (head, seconds) if timed.all() or not timed.any() else (head.only(timed), seconds[timed])


def own_time(head: Head, time: TimeColumns, values: Sequence[str]) -> TimeColumns:
    """Series that stand side by side may each bring their own stamps."""
    columns = head.cells.column_names
    # A series of daily totals has dates alone, which do not pass for a repeat of the time.
    dating = [name for name in columns if is_time_word(name) and _dates_each_row(head, name)]
    twins = [c for c in (*time.unused, *dating) if any(map(looks_like_date, head.labels(c)[:3]))]
    starts = [at for at, name in enumerate(columns) if name in {time.date[0], *twins}]
    starts = [at for at in starts if at - 1 not in starts]
    widths = set(np.diff([*starts, len(columns)]).tolist())
    if len(starts) < 2 or max(widths) - min(widths) > 1 or columns.index(values[0]) < starts[0]:
        return time
    parts = [columns[start : start + max(widths)] for start in starts]
    series = [part for part in parts if any(map(head.holds_numbers, part[1:]))]
    used = [part for part in series if not set(part).isdisjoint(values)]
    if len(series) < len(parts) or not used:
        return time
    if not all(head.coded(part[0]).text().equals(head.coded(used[0][0]).text()) for part in used):
        text = f"{head.name} has series side by side, with different times. Which one is imported?"
        raise open_question("value", text, values)
    own = find_time(head.cells, [name for name in used[0] if name not in values], False)
    stamps = head.coded(used[0][0]).text()
    apart = [
        part
        for part in parts
        if _dates_each_row(head, part[0]) and not head.coded(part[0]).text().equals(stamps)
    ]
    if own and own.has_clock:
        # The cells of a series with other times say nothing about the readings beside them.
        foreign = (name for part in apart for name in part)
        return replace(own, unused=(*time.names, *time.unused, *foreign))
    others = [name for part in apart for name in part[1:] if head.holds_numbers(name)]
    if others and _dates_each_row(head, used[0][0]):
        text = (
            f"{head.name}: {values[0]!r} has its own dates in {used[0][0]!r}, without times of "
            "day, so it does not show the shape of a day. Which column holds the readings?"
        )
        raise open_question("value", text, others)
    return time


def _dates_each_row(head: Head, column: str) -> bool:
    """Whether its stamps are those of a series, which hardly repeat, unlike a bill's date."""
    filled = head.coded(column).text().count()
    return len(head.labels(column)) > 0.9 * filled and not vocabulary.RECORDED(column)


def _unlabelled_slots(
    table: SourceTable, head: Head, time: TimeColumns | None, mapping: Mapping
) -> list[Slots]:
    """A run of as many columns of numbers as a day has slots, whatever their headers."""
    listed = {column_named(table, name) for name in mapping.value}
    keys = {mapping.meter, *(time.date if time else ())}

    def may_be_slot(at: int) -> bool:
        name = table.columns[at]
        is_free = name not in keys and mapping.roles.get(name, "import") in READING_ROLES
        return name in listed if listed else is_free and head.holds_numbers(name)

    places = range(len(table.columns))
    runs = [list(run) for is_run, run in groupby(places, may_be_slot) if is_run]
    run = list(filter(may_be_slot, places)) if listed else max(runs, key=len, default=[])
    periods = periods_a_day(len(run)) or 0
    spare = [head.active([table.columns[at]]).mean() for at in run[periods:][:60]]
    if not periods or periods > len(run) or max(spare, default=0) > 0.1:
        if mapping.layout == "days":
            counts = ", ".join(map(str, SLOTS_A_DAY))
            raise InputError(
                f"{table.name} has no columns that name a day's slots, such as 00:30, and its "
                f"{len(run)} columns of numbers in a row are not one of {counts}. "
                "Give those that are no slots their roles."
            )
        return []
    if not mapping.layout and not all(is_unnamed(table.columns[at]) for at in run):
        text = f"{table.name} has dates and {len(run)} columns of numbers. Are those a day's slots?"
        raise open_question("layout", text, ("days", "table"))
    return [Slots(tuple(run), tuple(range(1, len(run) + 1)), counted=True)]


def _counts_periods(head: Head, column: str, time: TimeColumns) -> bool:
    """Whether its cells run from 0 or 1 through the hours or periods of each day."""
    labels = head.labels(column)
    if column in time.names or not periods_a_day(len(labels)):
        return False
    numbers = sorted(int(label) for label in labels if label.isdecimal())
    is_whole = numbers in (list(range(len(labels))), list(range(1, len(labels) + 1)))
    is_named = vocabulary.meter_rank(column) is not None or vocabulary.is_load(column)
    return is_whole and not is_named and head.tells_apart(column, time.date)


def _several_a_day(head: Head, time: TimeColumns) -> bool:
    clocks = head.coded(time.header).labels.str.extract(r"(\d+:\d\d)")
    counts = len(head.labels(time.header)) > 2 and not re.search(r"\D", head.labels(time.header)[0])
    return time.has_clock and (counts or clocks.n_unique() > 2)


def _has_midnights(head: Head, time: TimeColumns) -> bool:
    """With very many meters, the first rows may all be of one midnight."""
    labels = head.labels(time.date[0])
    return len(labels) == 1 and (":" in labels[0] or (len(labels[0]) > 8 and labels[0].isdecimal()))


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:60]) for column in columns[:12]) + ", …" * (len(columns) > 12)
