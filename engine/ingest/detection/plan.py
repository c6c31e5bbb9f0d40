"""Settle how one table's columns are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.detection.head import Head
from engine.ingest.detection.label_columns import (
    check_channels,
    find_meter,
    find_quality,
    find_registers,
    find_unit,
)
from engine.ingest.detection.time_columns import TimeColumns, date_texts, find_time
from engine.ingest.detection.value_columns import (
    are_registers,
    find_values,
    possible_values,
    with_namesakes,
)
from engine.ingest.formats.header import is_unnamed, stated_measure, stated_meter
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import DateOrder, DecimalMark, Layout, Mapping
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import decimal_mark
from engine.ingest.parsing.slot_headers import Slots, find_slots
from engine.ingest.parsing.vocabulary import Measure

STANDARDS = ("nem12", "green_button", "mscons")
ONE_METER = "meter"


class NoReadings(InputError):
    """The table has no times of day, as a cover sheet has none."""

    def __init__(self, message: str, columns: tuple[str, ...]) -> None:
        super().__init__(message, columns)
        self.columns = columns

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Plan:
    table: SourceTable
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
    # The columns that say which version of a reading a row is, and its meter's time zone.
    version: str | None = None
    zone: str | None = None
    # By column of values; a unit in the row goes before it.
    measures: tuple[Measure | None, ...] = ()
    # Columns that become attributes.
    extras: tuple[str, ...] = ()
    reactive: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    # Whether stamps are the ends of intervals, if the header says.
    ending: bool | None = None
    # Whether dates are such as 03/04/2024, whose order needs settling.
    has_loose_dates: bool = False
    # The ranges of the file that are read one at a time.
    spans: tuple[tuple[int, int], ...] = ()
    # The options for this table, which may differ from those for the others.
    mapping: Mapping = field(default_factory=Mapping)
    # What the user says that the readings are in, though the table names a unit.
    corrected_measure: Measure | None = None

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def is_standard(self) -> bool:
        return self.table.source.form in STANDARDS

    @property
    def names_unit(self) -> bool:
        return bool(self.unit) or None not in self.measures

    @property
    def has_meter_ids(self) -> bool:
        return bool(self.meter or self.meter_id) or self.layout == "meters"


def make_plan(table: SourceTable, head: Head, mapping: Mapping) -> Plan:
    if table.source.form in STANDARDS:
        return _standard_plan(table)
    values = [column_named(table, name) for name in mapping.value]
    meter = column_named(table, mapping.meter) if mapping.meter else None
    time, slots = find_times(table, head, mapping, {*values, meter})
    times, unused = (time.names, time.unused) if time else ((), ())
    if slots:
        values = [table.columns[position] for position in slots.positions]
        unused += tuple(filter(_flags_a_slot, table.columns))
    free = _without(table.columns, *values, meter, mapping.weight, *times, *unused)
    unit, quality = find_unit(head, free), find_quality(head, free)
    # `Import (kWh)` names a channel as well as a unit.
    directed = unit and any(
        vocabulary.direction_of(label) == vocabulary.EXPORT for label in head.labels(unit)
    )
    free = _without(free, unit, quality)
    if mapping.meter is None and mapping.layout != "meters":
        named = find_registers(head, free, ())
        meter = find_meter(head, _without(free, *named), (*times, *named), by_day=bool(slots))
    free = _without(free, meter)
    keys = _without((*times, meter)) if time else []
    registers = find_registers(head, free, keys, bool(meter))
    if keys and not mapping.imports:
        check_channels(head, registers, keys)
    registers += [unit] if unit and directed else []
    free = _without(free, *registers)
    each_a_meter = len(values) > 1 and not meter and not are_registers(values)
    if not values and mapping.layout == "meters":
        values = with_namesakes(head, free, possible_values(head, free))
    if not values:
        values, each_a_meter = find_values(
            head, free, bool(meter or unit) or mapping.layout == "readings"
        )
    layout = mapping.layout or ("days" if slots else "meters" if each_a_meter else "readings")
    reactive = [name for name in _without(free, *values) if vocabulary.NOT_ACTIVE(name)]
    extras = [name for name in _without(free, *values, *reactive) if not is_unnamed(name)]
    extras += [name for name in table.columns if name == mapping.weight]
    if len(extras) > limits.MAX_ATTRIBUTES:
        raise InputError(f"{table.name} has over {limits.MAX_ATTRIBUTES:,} attributes, the limit.")
    plan = Plan(
        table,
        layout,
        time,
        tuple(values),
        slots,
        meter=None if layout == "meters" else meter,
        registers=tuple(registers),
        unit=unit,
        quality=quality,
        extras=tuple(extras),
        reactive=tuple(reactive),
        ending=slots.ending if slots else _stated_ending(time),
    )
    return fit_plan(plan, table, head, mapping)


def fit_plan(plan: Plan, table: SourceTable, head: Head, mapping: Mapping) -> Plan:
    """The plan for a table with the same columns, but its own metadata and numbers."""
    stated = stated_measure(table.preamble)
    numbers = pl.concat([head.coded(column).labels for column in plan.values[:50]])
    return replace(
        plan,
        table=table,
        meter_id=None if plan.meter else stated_meter(table.preamble),
        measures=tuple(vocabulary.measure_in(column) or stated for column in plan.values),
        decimal=mapping.decimal or decimal_mark(numbers),
        has_loose_dates=bool(plan.time and date_texts(head.cells, plan.time)),
        spans=tuple(table.pieces()),
    )


def _standard_plan(table: SourceTable) -> Plan:
    """For the table that NEM12, Green Button and MSCONS are converted to."""
    plan = Plan(table, "readings", TimeColumns(("start",)), ("value",), measures=(None,))
    return replace(
        plan,
        meter="meter",
        registers=("register",),
        unit="unit",
        quality="quality",
        version="version",
        decimal="point",
        spans=tuple(table.pieces()),
    )


def _without(columns: Sequence[str | None], *taken: str | None) -> list[str]:
    unwanted = set(taken)
    return [column for column in columns if column and column not in unwanted]


def _flags_a_slot(column: str) -> bool:
    return bool(re.search(r"\d" if vocabulary.QUALITY(column) else r"\d\d:\d\d", column))


def find_times(
    table: SourceTable, head: Head, mapping: Mapping, taken: set[str | None]
) -> tuple[TimeColumns | None, Slots | None]:
    chosen = [column_named(table, name) for name in mapping.time]
    slots = find_slots(table.columns) if mapping.layout in (None, "days") else None
    if mapping.layout == "days" and not slots:
        raise InputError(f"{table.name} has no columns that name a day's slots, such as 00:30.")
    taken = taken | {table.columns[position] for position in (slots.positions if slots else ())}
    others = [column for column in table.columns if column not in taken]
    time = find_time(head.cells, chosen or others, bool(chosen))
    if slots and time:
        if mapping.layout is None and _several_a_day(head, time):
            # Numbered columns beside a time of day are meters.
            return time, None
        return replace(time, clock=None, count=None, minute=None, end=None), slots
    if chosen and not time:
        example = next(iter(head.labels(chosen[0])), "")
        raise InputError(f"{table.name}: the column {chosen[0]!r} holds no dates, but {example!r}.")
    if not time and not slots:
        problem = f"{table.name} has no column of dates and times."
        raise NoReadings(f"{problem} Its columns are {_listed(table.columns)}.", table.columns)
    if time and not time.has_clock and not _has_midnights(head, time):
        problem = f"{table.name} has dates in {time.date[0]!r}, but no times of day."
        raise NoReadings(problem, table.columns)
    return time, slots


def _several_a_day(head: Head, time: TimeColumns) -> bool:
    clocks = head.coded(time.header).labels.str.extract(r"(\d+:\d\d)")
    counts = len(head.labels(time.header)) > 2 and not re.search(r"\D", head.labels(time.header)[0])
    return time.has_clock and (counts or clocks.n_unique() > 2)


def _has_midnights(head: Head, time: TimeColumns) -> bool:
    """With very many meters, the first rows may all be of one midnight."""
    labels = head.labels(time.date[0])
    return len(labels) == 1 and (":" in labels[0] or (len(labels[0]) > 8 and labels[0].isdecimal()))


def column_named(table: SourceTable, name: str) -> str:
    """The column of this name, or the only one that has it within its own."""
    wanted = " ".join(name.split()).casefold()
    same = [column for column in table.columns if column.casefold() == wanted]
    within = [
        column
        for column in table.columns
        if vocabulary.plain(name)
        and f" {vocabulary.plain(name)} " in f" {vocabulary.plain(column)} "
    ]
    found = [name] if name in table.columns else same or within
    if len(found) != 1:
        raise InputError(
            f"{table.name} has no column {name!r}. Its columns are {_listed(table.columns)}."
        )
    return found[0]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:60]) for column in columns[:12]) + ", …" * (len(columns) > 12)


def _stated_ending(time: TimeColumns | None) -> bool | None:
    if time and vocabulary.START(time.header):
        return False
    return True if time and vocabulary.END(time.header) else None
