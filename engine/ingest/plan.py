"""Settle how one table's columns are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from engine.errors import InputError
from engine.ingest import limits, words
from engine.ingest.cells import decimal_mark
from engine.ingest.header import Row
from engine.ingest.mapping import DateOrder, DecimalMark, Layout, Mapping, ask
from engine.ingest.slots import Slots, find_slots
from engine.ingest.tables import Table
from engine.ingest.time_columns import TimeColumns, find_time
from engine.ingest.value_columns import Head, are_registers, find_meter, find_register, find_values
from engine.ingest.words import Measure

STANDARDS = ("nem12", "green_button")
ONE_METER = "meter"


class NoReadings(InputError):
    """The table has no times of day, as a cover sheet has none."""


@dataclass(frozen=True)
class Plan:
    table: Table
    layout: Layout
    # None where rows have no date.
    time: TimeColumns | None
    values: tuple[str, ...]
    slots: Slots | None = None
    meter: str | None = None
    # The id that the metadata gives, where there is no column of them.
    meter_id: str | None = None
    registers: tuple[str, ...] = ()
    unit: str | None = None
    quality: str | None = None
    # By column of values; a unit in the row goes before it.
    measures: tuple[Measure | None, ...] = ()
    # Columns that become attributes.
    extras: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    # Whether stamps are the ends of intervals, if the header says.
    ending: bool | None = None

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def is_standard(self) -> bool:
        return self.table.source.form in STANDARDS

    @property
    def has_meter_ids(self) -> bool:
        return bool(self.meter or self.meter_id) or self.layout == "meters"


def make_plan(table: Table, head: Head, mapping: Mapping) -> Plan:
    if table.source.form in STANDARDS:
        time = TimeColumns(("start",))
        return Plan(
            table,
            "readings",
            time,
            ("value",),
            None,
            "meter",
            None,
            ("register",),
            "unit",
            "quality",
            (None,),
            decimal="point",
        )
    values = [column_named(table, name) for name in mapping.value]
    meter = column_named(table, mapping.meter) if mapping.meter else None
    time, slots = find_times(table, head, mapping, {*values, meter})
    if slots:
        values = [table.columns[position] for position in slots.positions]
    taken = {*values, meter, mapping.weight, *(time.names + time.unused if time else ())}
    free = [column for column in table.columns if column not in taken]
    if slots:
        # The flags beside each slot's value.
        free = [
            name
            for name in free
            if not re.search(r"\d\d:\d\d", name)
            and not (words.QUALITY(name) and re.search(r"\d", name))
        ]
    unit = next((name for name in free[:40] if _holds_units(head, name)), None)
    quality = next((name for name in free[:40] if _holds_quality(head, name)), None)
    free = [column for column in free if column not in (unit, quality)]
    times = time.names if time else ()
    registers = find_register(head, free, [*times, *filter(None, [meter])] if time else ())
    if mapping.meter is None and mapping.layout != "meters":
        ids = [column for column in free if column not in registers]
        meter = find_meter(head, ids, [*times, *registers], by_day=bool(slots))
        free = [column for column in free if column != meter]
        registers = find_register(head, free, [*times, *filter(None, [meter])] if time else ())
    free = [column for column in free if column not in registers]
    each_a_meter = len(values) > 1 and not meter and not are_registers(values)
    if not values and mapping.layout == "meters":
        values = [
            name for name in free if head.holds_numbers(name) and not words.is_other_quantity(name)
        ]
    if not values:
        values, each_a_meter = find_values(head, free, bool(meter) or mapping.layout == "readings")
    layout: Layout = (
        "days" if slots else mapping.layout or ("meters" if each_a_meter else "readings")
    )
    chosen = set(values)
    extras = [name for name in free if name not in chosen and not re.fullmatch(r"column \d+", name)]
    extras += [name for name in table.columns if name == mapping.weight]
    if len(extras) > limits.MAX_ATTRIBUTES:
        raise InputError(f"{table.name} has over {limits.MAX_ATTRIBUTES:,} attributes, the limit.")
    stated = _stated_measure(table.preamble)
    numbers = pl.concat([head.coded(column).labels for column in values[:50]])
    return Plan(
        table,
        layout,
        time,
        tuple(values),
        slots,
        meter=None if layout == "meters" else meter,
        meter_id=None if meter else _stated_meter(table.preamble),
        registers=tuple(registers),
        unit=unit,
        quality=quality,
        measures=tuple(words.measure_in(column) or stated for column in values),
        extras=tuple(extras),
        decimal=mapping.decimal or decimal_mark(numbers),
        ending=slots.ending if slots else _stated_ending(time),
    )


def find_times(
    table: Table, head: Head, mapping: Mapping, taken: set[str | None]
) -> tuple[TimeColumns | None, Slots | None]:
    chosen = [column_named(table, name) for name in mapping.time]
    slots = find_slots(table.columns) if mapping.layout in (None, "days") else None
    if mapping.layout == "days" and not slots:
        raise InputError(f"{table.name} has no columns that name a day's slots, such as 00:30.")
    taken = taken | {table.columns[position] for position in (slots.positions if slots else ())}
    others = [column for column in table.columns if column not in taken]
    time = find_time(head.cells, chosen or others, bool(chosen))
    if (
        slots
        and time
        and time.has_clock
        and mapping.layout is None
        and (slots.counted or len(head.labels(time.date[0])) > 1)
        and _several_a_day(head, time)
    ):
        # Numbered columns beside a time of day are meters.
        return time, None
    if slots and time:
        return replace(time, clock=None, count=None, minute=None, end=None), slots
    if not time and (chosen or not slots):
        if chosen:
            example = next(iter(head.labels(chosen[0])), "")
            raise InputError(
                f"{table.name}: the column {chosen[0]!r} holds no dates, but {example!r}."
            )
        raise NoReadings(
            f"{table.name} has no column of dates and times. Its columns are {_listed(table.columns)}."
        )
    if slots is None and time and not time.has_clock and not _has_midnights(head, time):
        raise NoReadings(f"{table.name} has dates in {time.date[0]!r}, but no times of day.")
    return time, slots


def _several_a_day(head: Head, time: TimeColumns) -> bool:
    clocks = head.coded(time.header).labels.str.extract(r"(\d+:\d\d)")
    return bool(time.count) or clocks.n_unique() > 2


def _has_midnights(head: Head, time: TimeColumns) -> bool:
    """With very many meters, the first rows may all be of one midnight."""
    labels = head.labels(time.date[0])
    return len(labels) == 1 and (":" in labels[0] or labels[0].isdecimal())


def column_named(table: Table, name: str) -> str:
    """The column of this name, or the only one that has it within its own."""
    wanted = " ".join(name.split()).casefold()
    same = [column for column in table.columns if column.casefold() == wanted]
    within = [
        column
        for column in table.columns
        if words.plain(name) and f" {words.plain(name)} " in f" {words.plain(column)} "
    ]
    found = [name] if name in table.columns else same or within
    if len(found) != 1:
        raise InputError(
            f"{table.name} has no column {name!r}. Its columns are {_listed(table.columns)}."
        )
    return found[0]


def with_units(plans: Sequence[Plan], mapping: Mapping) -> list[Plan]:
    """The user's unit is for the files that name none; if all do, it corrects them."""
    silent = [plan for plan in plans if not plan.unit and None in plan.measures]
    if mapping.unit is None:
        if silent:
            raise ask("unit", f"{silent[0].name} does not say what unit its readings are in.")
        return list(plans)
    given = words.MEASURES[mapping.unit.lower()]
    return [
        replace(plan, measures=tuple((own if silent else None) or given for own in plan.measures))
        for plan in plans
    ]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:60]) for column in columns[:12]) + ", …" * (len(columns) > 12)


def _holds_units(head: Head, column: str) -> bool:
    labels = head.labels(column)
    if not 0 < len(labels) <= 12:
        return False
    units = [label for label in labels if words.measure_in(label)]
    return bool(units) and (
        words.UNIT(column)
        or any(len(label) > 1 and words.plain(label) in words.MEASURES for label in units)
    )


def _holds_quality(head: Head, column: str) -> bool:
    if not words.QUALITY(column) or words.measure_in(column):
        return False
    labels = head.labels(column)
    return len(labels) <= 12 and not (len(labels) > 2 and head.holds_numbers(column))


def _stated_measure(preamble: Sequence[Row]) -> Measure | None:
    """The unit that titles and metadata name, apart from figures such as `Total: 12 kWh`."""
    found = set()
    for row in preamble:
        line = " ".join(row)
        if not words.UNIT(line) and (words.CAPACITY(line) or words.TOTAL(line)):
            continue
        cells = (cell for cell in row if not re.search(r"(?i)\d\s*[kmg]?wh?\b", cell))
        found |= set(map(words.measure_in, cells)) - {None}
    return found.pop() if len(found) == 1 else None


def _stated_meter(preamble: Sequence[Row]) -> str | None:
    """An id after, beside or under a label such as `Meter number`."""
    found = []
    for line, row in enumerate(preamble):
        under = preamble[line + 1] if line + 1 < len(preamble) else []
        for at, cell in enumerate(row):
            label, _, after = cell.partition(":")
            rank = words.meter_rank(label)
            if rank is not None and rank <= 2 and len(label.split()) <= 4:
                near = (
                    after.strip(),
                    *row[at + 1 : at + 2],
                    *(under[at : at + 1] if len(row) > 1 else ()),
                )
                ids = (text for text in near if re.fullmatch(r"(?=.*\d)[\w.-]+(?: \d+)*", text))
                found += [(rank, text) for text in ids][:1]
    return min(found, key=lambda ranked: ranked[0])[1] if found else None


def _stated_ending(time: TimeColumns | None) -> bool | None:
    if time and words.START(time.header):
        return False
    return True if time and words.END(time.header) else None
