"""Give each column of a table its role."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.detection.doubts import LabelEvidence
from engine.ingest.detection.flows import label_flows, proposed_flow
from engine.ingest.detection.head import Head
from engine.ingest.detection.label_columns import (
    find_meter_and_labels,
    find_quality,
    find_revisions,
    find_units,
    find_zone,
)
from engine.ingest.detection.layouts import (
    by_column,
    column_named,
    find_times,
    own_time,
    timed_rows,
)
from engine.ingest.detection.time_columns import TimeColumns, date_texts
from engine.ingest.detection.value_columns import ValueColumns, ValueFinder
from engine.ingest.formats.header import is_unnamed, stated_measure, stated_meter
from engine.ingest.formats.table import HEAD_BYTES, SHORT_HEAD_BYTES, SourceTable
from engine.ingest.mapping import (
    READING_ROLES,
    DateOrder,
    DecimalMark,
    Flow,
    Layout,
    Mapping,
    RoleName,
)
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import Coded, decimal_mark
from engine.ingest.parsing.slot_headers import Slots, joined
from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.ingest.parsing.vocabulary import Measure
from engine.jit import Array

STANDARDS = ("nem12", "green_button", "mscons")
ONE_METER = "meter"


@dataclass(frozen=True)
class Series:
    """A column of readings or, where a row is a day, a run of slots named after the first."""

    name: str
    flow: Flow = "import"
    # The column of its unit, which goes before the unit in its header.
    unit: str | None = None
    columns: int = 1


@dataclass(frozen=True)
class Plan:
    table: SourceTable
    layout: Layout
    # None where rows have no date.
    time: TimeColumns | None
    # The columns of readings, series after series.
    values: tuple[str, ...]
    series: tuple[Series, ...]
    slots: Slots | None = None
    meter: str | None = None
    # The id that the metadata gives, where there is no column of them.
    meter_id: str | None = None
    # By column of labels, the flow of each label in the first rows.
    labels: dict[str, dict[str, Flow]] = field(default_factory=dict)
    quality: str | None = None
    # The columns that say which version of a reading a row is, and its meter's time zone.
    version: str | None = None
    zone: str | None = None
    # By series. A unit in the row goes before it.
    measures: tuple[Measure | None, ...] = ()
    # The units of electricity in the first rows' cells, and the user's correction of any unit.
    row_measures: frozenset[Measure] = frozenset()
    corrected_measure: Measure | None = None
    # Columns that become attributes.
    extras: tuple[str, ...] = ()
    # Whether the column of meters, if it has only a few labels, may be one of channels.
    has_doubtful_meter: bool = False
    # The attributes that the clock sets, and those with a label that counts only by day.
    timetabled: tuple[str, ...] = ()
    sunlit: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    # Whether stamps are the ends of intervals, if the header says.
    ending: bool | None = None
    # Whether dates are such as 03/04/2024, whose order needs settling.
    has_loose_dates: bool = False
    # Whether the first rows have the hours from 1 to 12, and no others.
    has_half_a_clock: bool = False
    # The ranges of the file that are read one at a time.
    spans: tuple[tuple[int, int], ...] = ()
    # The options for this table, which may differ from those for the others.
    mapping: Mapping = field(default_factory=Mapping)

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

    @cached_property
    def unit(self) -> str | None:
        """The first column of units."""
        return next((series.unit for series in self.series if series.unit), None)

    def roles(self) -> dict[str, RoleName]:
        """The role of every column of the table."""
        flows = (series.flow for series in self.series for _ in range(series.columns))
        roles: dict[str | None, RoleName] = dict(zip(self.values, flows, strict=True))
        roles |= dict.fromkeys(self.extras, "attribute")
        roles |= dict.fromkeys(self.labels, "label")
        roles |= dict.fromkeys(self.time.names if self.time else (), "time")
        roles |= {series.unit: "unit" for series in self.series}
        roles |= {
            self.quality: "quality",
            self.version: "version",
            self.zone: "zone",
            self.meter: "meter",
        }
        return {column: roles.get(column, "ignored") for column in self.table.columns}


def make_plan(table: SourceTable, head: Head, mapping: Mapping) -> Plan:
    """Take the roles that the mapping states, and propose the others or ask for them."""
    if table.source.form in STANDARDS:
        return _standard_plan(table)
    roles = by_column(table.columns, mapping.roles)
    mapping = replace(mapping, roles=roles, labels=by_column(table.columns, mapping.labels))

    def stated(role: RoleName) -> list[str]:
        return [column for column in roles if roles[column] == role]

    values = _without([column_named(table, name) for name in mapping.value], *roles)
    meter = stated_meter_column(table, mapping)
    time, slots = find_times(table, head, mapping, {*values, meter})
    head, seconds = timed_rows(head, time) if time else (head, None)
    times, unused = (time.names, time.unused) if time else ((), ())
    runs = {table.columns[run.positions[0]]: run for run in slots}
    in_slots = [table.columns[at] for run in slots for at in run.positions]
    taken = (*roles, *values, meter, mapping.weight, *times, *unused, *in_slots)
    free = _without(table.columns, *taken)

    units = stated("unit") or find_units(head, free)
    quality = next(iter(stated("quality")), None) or find_quality(head, _without(free, *units))
    zone = next(iter(stated("zone")), None) or find_zone(head, free)
    revisions = find_revisions(head, _without([*free, *unused], *times))
    free = _without(free, *units, quality, zone)
    # A cell such as `Export (kWh)` names a channel as well as a unit.
    labels = [*stated("label"), *(name for name in units if _names_channels(head, name))]
    labels += [name for name in free if name in mapping.labels]
    meter, labels = find_meter_and_labels(
        head, _without(free, *labels, *revisions), times, meter, labels, mapping, bool(slots)
    )
    keys = _without([*times, meter]) if time else []
    rows = head.distinct([*keys, *labels]) if revisions else 0
    revised = (name for name in revisions if head.distinct([*keys, *labels, name]) > rows)
    version = next(iter(stated("version")), None) or next(revised, None)
    free = _without(free, meter, *labels, version)

    given = {column: flow for flow in READING_ROLES for column in stated(flow)}
    columns = _in_order(table, [*free, *given, *values])
    unit_of = _units_by_column(head, list(runs) or columns, units)
    clock = None if slots or seconds is None else seconds % DAY
    finder = ValueFinder(head, mapping, meter, times, clock, unit_of)
    if slots:
        found = _find_runs(finder, runs, values, roles)
        slots = [runs[name] for name in found.flows]
    else:
        found = finder.chosen(values, given) if values else finder.find(columns, given)
        time = time and own_time(head, time, list(found.flows))
        free = _without(free, *(time.unused if time else ()))
    values = [table.columns[at] for run in slots for at in run.positions] or list(found.flows)
    series = tuple(
        Series(name, flow, unit_of.get(name), len(runs[name].times) if runs else 1)
        for name, flow in found.flows.items()
    )
    plan = Plan(
        table,
        "days" if slots else "meters" if found.each_a_meter else "readings",
        time,
        tuple(values),
        series,
        joined(slots) if slots else None,
        meter,
        labels=_label_flows(head, labels, keys, values, series[0].unit, mapping),
        quality=quality,
        version=version,
        zone=zone,
        extras=_extras(table, _without(free, *values), stated("attribute"), mapping, bool(slots)),
        ending=slots[0].ending if slots else _stated_ending(time),
        has_half_a_clock=clock is not None and _is_half_a_clock(clock),
    )
    if meter and time:
        _check_ids_are_filled(head, meter)
    if seconds is not None and not found.each_a_meter:
        plan = _with_doubts(plan, head, seconds, mapping)
    return fit_plan(plan, table, head, mapping)


def _is_half_a_clock(clock: Array) -> bool:
    """The clock is in seconds or, where hours are counted, it is their numbers."""
    return any(np.array_equal(np.unique(hours), range(1, 13)) for hours in (clock // HOUR, clock))


def _check_ids_are_filled(head: Head, meter: str) -> None:
    ids = Coded.of(head.cells[meter], keep_words=True).text()
    written = ids.drop_nulls()
    if 0 < 2 * len(written) < len(ids) and written.is_unique().all():
        raise InputError(
            f"{head.name} gives each id in {meter!r} only once, as when cells are merged. "
            "Fill it in on every row."
        )


def _with_doubts(plan: Plan, head: Head, seconds: Array, mapping: Mapping) -> Plan:
    starts = np.zeros(len(plan.values), np.int64)
    if plan.slots:
        seconds, starts = seconds // DAY * DAY, np.array(plan.slots.times)
    evidence = LabelEvidence(head, plan.values, seconds, (seconds[:, None] + starts) % DAY)
    if plan.quality and plan.quality not in mapping.roles and evidence.marks_sunshine(plan.quality):
        plan = replace(plan, quality=None, extras=(*plan.extras, plan.quality))
    return replace(
        plan,
        has_doubtful_meter=bool(plan.meter and evidence.may_be_channels(plan.meter)),
        timetabled=tuple(filter(evidence.keeps_a_timetable, plan.extras)),
        sunlit=tuple(filter(evidence.marks_sunshine, plan.extras)),
    )


def fit_plan(plan: Plan, table: SourceTable, head: Head | None, mapping: Mapping) -> Plan:
    """The plan for a table with the same columns, but its own metadata and numbers.

    Without `head`, the first rows are read only if they have text that could differ.
    """
    stated = stated_measure(table.preamble)
    written = _without(plan.values[:50], *table.typed)
    dates = _without(plan.time.date[:1], *table.typed) if plan.time else []
    units = {series.unit for series in plan.series if series.unit}
    if head is None:
        size = SHORT_HEAD_BYTES if table.above and table.above == plan.table.above else HEAD_BYTES
        head = Head(table.name, table.head(size) if written or dates or units else pa.table({}))
    numbers = [head.coded(column).labels for column in written]
    in_rows = (vocabulary.exact_measure_in(label) for unit in units for label in head.labels(unit))
    return replace(
        plan,
        table=table,
        meter_id=None if plan.meter else stated_meter(table.preamble),
        measures=tuple(
            None if vocabulary.is_qualified(name) else vocabulary.measure_in(name) or stated
            for name in (series.name for series in plan.series)
        ),
        row_measures=frozenset(filter(None, in_rows)),
        decimal=mapping.decimal or (decimal_mark(pl.concat(numbers)) if numbers else None),
        has_loose_dates=bool(plan.time and dates and date_texts(head.cells, plan.time)),
        spans=tuple(table.pieces()),
    )


def _standard_plan(table: SourceTable) -> Plan:
    """For the table that NEM12, Green Button and MSCONS are converted to."""
    return Plan(
        table,
        "readings",
        TimeColumns(("start",)),
        ("value",),
        (Series("value", unit="unit"),),
        meter="meter",
        labels={"register": {}},
        quality="quality",
        version="version",
        measures=(None,),
        decimal="point",
        spans=tuple(table.pieces()),
    )


def stated_meter_column(table: SourceTable, mapping: Mapping) -> str | None:
    """The column of ids; "" if there is said to be none, and None if that is left open."""
    by_role = [column for column, role in mapping.roles.items() if role == "meter"]
    if len(by_role) > 1:
        raise InputError(
            f"{table.name}: both {by_role[0]!r} and {by_role[1]!r} are given as the meter. "
            "Make one of them an attribute or a label."
        )
    if mapping.layout == "meters":
        return ""
    named = mapping.meter and column_named(table, mapping.meter)
    return next(iter(by_role), None if named in mapping.roles else named)


def _without(columns: Sequence[str | None], *taken: str | None) -> list[str]:
    unwanted = set(taken)
    return [column for column in columns if column and column not in unwanted]


def _in_order(table: SourceTable, columns: Sequence[str]) -> list[str]:
    wanted = set(columns)
    return [column for column in table.columns if column in wanted]


def _names_channels(head: Head, unit: str) -> bool:
    named = [label for label in head.labels(unit) if not vocabulary.is_unit(label)]
    return len(named) > 1 or any(proposed_flow(label) == "export" for label in named)


def _units_by_column(head: Head, columns: Sequence[str], units: Sequence[str]) -> dict[str, str]:
    """One column of units is about all readings. Each of several is about its neighbour."""
    if len(units) < 2:
        return {column: unit for column in columns for unit in units}
    order = head.cells.column_names
    numbers = {column for column in columns if head.holds_numbers(column)}
    neighbours = [
        {order[at]: unit for unit in units if 0 <= (at := order.index(unit) + side) < len(order)}
        for side in (-1, 1)
    ]
    best = max(neighbours, key=lambda found: len(numbers & found.keys()))
    return {column: best[column] for column in numbers & best.keys()}


def _find_runs(
    finder: ValueFinder, runs: dict[str, Slots], values: Sequence[str], roles: dict[str, RoleName]
) -> ValueColumns:
    """Which runs of slots are readings. What is said of any of its columns holds for a run."""
    columns, listed = finder.head.cells.column_names, set(values)
    names = {first: [columns[at] for at in run.positions] for first, run in runs.items()}
    said = {first: roles[c] for first in runs for c in names[first] if c in roles}
    given = {first: flow for first in said for flow in READING_ROLES if said[first] == flow}
    left = [first for first in runs if first in given or first not in said]
    if not left:
        raise InputError(f"{finder.head.name}: no slots are left to hold the readings.")
    finder = replace(finder, mapping=replace(finder.mapping, layout="days"))
    if chosen := [first for first in left if not listed.isdisjoint(names[first])]:
        return finder.chosen(chosen, given)
    if len(left) == 1:
        return ValueColumns({left[0]: given.get(left[0]) or finder.flow(left[0]) or "import"})
    return finder.find(left, given)


def _label_flows(
    head: Head,
    labels: Sequence[str],
    keys: Sequence[str],
    values: Sequence[str],
    unit: str | None,
    mapping: Mapping,
) -> dict[str, dict[str, Flow]]:
    if not labels:
        return {}
    other = [cell for cell in head.labels(unit) if not vocabulary.measure_in(cell)] if unit else []
    electric = ~head.has(unit or labels[0], other)
    return label_flows(head, labels, keys, head.active(values[:200]), electric, mapping)


def _extras(
    table: SourceTable, free: Sequence[str], stated: Sequence[str], mapping: Mapping, by_day: bool
) -> tuple[str, ...]:
    """The columns that become attributes."""
    kept = [
        name
        for name in free
        if not (is_unnamed(name) or vocabulary.is_reactive(name))
        and not (by_day and vocabulary.flags_a_slot(name))
    ]
    extras = _in_order(table, [*kept, *stated, *filter(None, [mapping.weight])])
    if len(extras) > limits.MAX_ATTRIBUTES:
        raise InputError(f"{table.name} has over {limits.MAX_ATTRIBUTES:,} attributes, the limit.")
    return tuple(extras)


def _stated_ending(time: TimeColumns | None) -> bool | None:
    if time and vocabulary.START(time.header):
        return False
    return True if time and vocabulary.END(time.header) else None
