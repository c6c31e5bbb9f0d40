"""Turn stamps into instants, through their offsets, numbered periods and clock changes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.ingest import ledger
from engine.ingest.detection.time_columns import COUNTED, NAIVE
from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.ingest.parsing.zones import Zone, zone_named, zone_names
from engine.ingest.readings.clock_changes import ChangeSign, ClockChange
from engine.ingest.readings.misdated import closing_midnights, misnumbered_hours, misplaced_hours
from engine.ingest.readings.spill import OVERLONG_VALUE, UNREADABLE_VALUE, Readings, order_within
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# Days, as 100 * month + day, on whose Sunday some country puts its clocks forward or back.
FORWARD_DAYS = ((308, 314), (325, 331), (924, 1007))
BACK_DAYS = ((401, 407), (1025, 1107))


@dataclass(frozen=True)
class Clocks:
    """How the files' stamps are meant. The arrays are by file."""

    # The zone of stamps without an offset, and the zone of the curves.
    source_zone: str | None
    zone: str | None
    # Whether stamps with an offset are converted to the zone, and so lose their own wall clock.
    converts: Array
    # In files that number their periods: a period's seconds, and the number of the first.
    period_seconds: Array
    first_period: Array
    # Whether a stamp closes its interval.
    ending: Array
    southern: bool | None
    # Whether `source_zone` holds even for meters that have a zone of their own.
    shares_source_zone: bool
    # The number of the zone that was chosen for one file's stamps alone, or 0.
    file_zones: Array


@dataclass
class ClockSigns:
    """Counts what stamps did at clock changes, and keeps the first day and file of each."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[int, int]] = field(default_factory=dict)
    # What looks like a change of the clocks in any zone, and in how many series.
    changes: Counter[ClockChange] = field(default_factory=Counter)
    # The hours that have readings though some zones skip them, which rules those zones out.
    spring_hours: set[int] = field(default_factory=set)

    def note(self, sign: str, sources: Array, walls: Array) -> None:
        if len(walls):
            first = int(np.argmin(walls))
            example = (int(walls[first]) // DAY, int(sources[first]))
            self.merge(ClockSigns(Counter({sign: len(walls)}), {sign: example}))

    def note_changes(self, sign: ChangeSign, sources: Array, walls: Array) -> None:
        pairs = zip(walls.tolist(), sources.tolist(), strict=True)
        self.changes.update(ClockChange(wall, sign, source) for wall, source in pairs)

    def merge(self, other: "ClockSigns") -> None:
        self.counts += other.counts
        self.changes += other.changes
        self.spring_hours |= other.spring_hours
        for sign, example in other.examples.items():
            self.examples[sign] = min(example, self.examples.get(sign, example))


@dataclass
class Timeline:
    """Readings with their instants, sorted by series and then by time."""

    readings: Readings
    # Seconds in UTC, or on the wall clock where no zone is known.
    instant: Array
    # Each stamp's offset from UTC, on the clock that it was written in.
    offset: Array
    status: Array

    def sorted(self) -> "Timeline":
        order = order_within(self.readings.starts, self.instant)
        return self if order is None else self.reordered(order)

    def reordered(self, order: Array) -> "Timeline":
        moved = (array[order] for array in (self.instant, self.offset, self.status))
        return Timeline(self.readings.reordered(order), *moved)


def place(readings: Readings, clocks: Clocks, signs: ClockSigns) -> Timeline:
    groups = readings.groups
    counted = groups["offset"] == COUNTED
    groups["duration"][counted] = clocks.period_seconds[groups["source"][counted]]
    groups["ending"] = clocks.ending[groups["source"]] & (groups["duration"] == 0)
    zoneless = groups["offset"] <= COUNTED
    has_zone = (groups["zone"] > 0) | bool(clocks.zone)
    groups["converts"] = (zoneless | clocks.converts[groups["source"]]) & has_zone
    status, offset = _first_status(readings.value), readings.of("offset").astype(np.int32)
    line = Timeline(readings, readings.seconds, offset, status).sorted()
    if line.readings is not readings and not groups["duration"].all():
        # Only rows that were out of order can hold a midnight under the wrong date.
        midnights = closing_midnights(line.readings)
        line.instant[midnights[line.readings.of("duration", midnights) == 0]] += DAY
        line = line.sorted()
    if zoneless.any():
        own = groups["zone"] * (not clocks.shares_source_zone)
        of_file = clocks.file_zones[groups["source"]]
        zones = list(_by_zone(line.readings, np.where(of_file, of_file, own), clocks.source_zone))
        for zone, chosen in zones if counted.any() else ():
            _count_periods(line, chosen, clocks, zone, signs)
        _note_repeated_hours(line, signs)
        for zone, chosen in zones:
            if zone:
                _apply_zone(line, chosen, zone, signs)
        line.offset *= line.offset != NAIVE
    if not line.offset.any():
        return line
    line.instant -= line.offset
    line = line.sorted()
    if not zoneless.all():
        moved, seconds = misplaced_hours(line.readings, line.instant, line.offset)
        line.instant[moved] += seconds
        line.offset[moved] -= seconds
        line = line.sorted()
    return line


def _by_zone(
    readings: Readings, numbers: Array, default: str | None
) -> Iterator[tuple[Zone | None, Array]]:
    """Yield each zone with a mask of its readings. `numbers` is by group, and 0 for the default."""
    distinct = np.unique(numbers).tolist()
    for number in distinct:
        name = zone_names()[number] or default
        chosen = (numbers == number)[readings.group] if len(distinct) > 1 else np.ones(1, bool)
        yield zone_named(name) if name else None, chosen


def _first_status(values: Array) -> Array:
    """Give each value its status, and replace the marks of unreadable values with NaN."""
    status, at = np.zeros(len(values), np.int8), np.flatnonzero(~np.isfinite(values))
    marks = [values[at] == UNREADABLE_VALUE, values[at] == OVERLONG_VALUE]
    status[at] = np.select(marks, [ledger.BAD_NUMBER, ledger.OVERLONG], ledger.MISSING)
    values[at] = np.nan
    return status


def local_offsets(line: Timeline, clocks: Clocks) -> Array:
    """Return the offsets that turn the instants into the curves' wall clock."""
    readings, offsets = line.readings, line.offset
    if not readings.groups["converts"].any():
        return offsets
    for zone, chosen in _by_zone(readings, readings.groups["zone"], clocks.zone):
        if zone and (chosen := chosen & readings.of("converts")).all():
            offsets = zone.offset_at(line.instant)
        elif zone:
            offsets = offsets.copy()
            offsets[chosen] = zone.offset_at(line.instant[chosen])
    return offsets


def _count_periods(
    line: Timeline, chosen: Array, clocks: Clocks, zone: Zone | None, signs: ClockSigns
) -> None:
    """Periods run on from midnight, unless a changing day numbers them as on any other."""
    at = np.flatnonzero((line.offset == COUNTED) & chosen)
    if not len(at):
        return
    sources, step = line.readings.of("source", at), line.readings.of("duration", at)
    days, number = np.divmod(line.instant[at], DAY)
    midnight, present = days * DAY, line.status[at] == ledger.ACCEPTED
    elapsed = (number - clocks.first_period[sources]) * step
    series = line.readings.of("series", at)
    firsts = np.flatnonzero(np.diff(days, prepend=-1) | np.diff(series, prepend=-1))
    # Spare columns for the long day may be filled with zeros on the others.
    filler = (elapsed >= DAY) & (line.readings.value[at] == 0)
    reach = np.maximum.reduceat((elapsed + step) * (present & ~filler), firsts)
    reach = np.repeat(reach, np.diff(firsts, append=len(at)))
    line.offset[at], line.instant[at] = NAIVE, midnight + elapsed
    length = np.full(len(at), DAY)
    if zone:
        start, end = (wall - zone.offset_of_wall(wall) for wall in (midnight, midnight + DAY))
        changing = (end - start != DAY) & (clocks.first_period[sources] == 1)
        runs_on = changing & (reach != DAY)
        if len(hours := at[changing & ~runs_on & present & (step == HOUR)]):
            line.instant[hours] += misnumbered_hours(
                line.readings, hours, line.instant[hours], zone
            )
        instants, moved = (start + elapsed)[runs_on], at[runs_on]
        line.offset[moved] = zone.offset_at(instants)
        line.instant[moved] = instants + line.offset[moved]
        length = np.where(runs_on, end - start, DAY)
        shows = runs_on & (reach == length)
        signs.note("follows", sources[shows], midnight[shows])
    # These signs serve to find or check the one zone of meters that have none of their own.
    firsts = firsts[line.readings.of("zone", at[firsts]) == 0]
    short = (reach[firsts] == DAY - HOUR) & _is_sunday_in(days[firsts], FORWARD_DAYS)
    long = (reach[firsts] > DAY) & _is_sunday_in(days[firsts], BACK_DAYS)
    long |= reach[firsts] == DAY + HOUR
    signs.note_changes("a short day", sources[firsts[short]], midnight[firsts[short]])
    signs.note_changes("a long day", sources[firsts[long]], midnight[firsts[long]])
    line.status[at[present & (elapsed >= length)]] = ledger.SKIPPED_TIME


def _apply_zone(line: Timeline, chosen: Array, zone: Zone, signs: ClockSigns) -> None:
    lows, highs = zone.windows
    naive = (line.offset == NAIVE) & chosen
    near = np.flatnonzero(_set_offsets(line.instant, naive, line.offset, lows, highs, zone.before))
    if len(near):
        _cross_changes(line, zone, near, np.searchsorted(highs, line.instant[near]), signs)


@kernel
def _set_offsets(
    walls: Array, naive: Array, offset: Array, lows: Array, highs: Array, before: Array
) -> Array:
    """Give naive stamps the offset from before the next change, and mask those within a change.

    The stamps mostly rise, so each one's change is found by stepping on from the last one's.
    """
    near, change = zeros(len(walls), np.bool_), 0
    for at, wall in enumerate(walls):
        if naive[at]:
            while highs[change] < wall:
                change += 1
            while change and highs[change - 1] >= wall:
                change -= 1
            offset[at], near[at] = before[change], wall >= lows[change]
    return near


def _cross_changes(line: Timeline, zone: Zone, at: Array, change: Array, signs: ClockSigns) -> None:
    """Resolve the stamps within, or at the end of, an hour that is skipped or repeated."""
    readings, walls = line.readings, line.instant[at]
    lows, highs = (edges[change] for edges in zone.windows)
    series, sources = readings.of("series", at), readings.of("source", at)
    newest_first = readings.places(readings.starts[:-1]) > readings.places(readings.starts[1:] - 1)
    value, wall = pl.col("value"), pl.col("wall")
    stamp, hour = ("series", "wall", "copy"), ("series", "change")
    real = value.is_not_null() & (value != 0)
    frame = (
        pl.DataFrame(
            {"series": series, "change": change, "wall": walls, "low": lows, "high": highs}
        )
        .with_columns(
            value=pl.Series(readings.value[at]).fill_nan(None),
            place=readings.places(at) * np.where(newest_first[series], -1, 1),
            row=np.arange(len(at)),
            source=sources,
        )
        # A file that has both passes of the hour is judged apart from other copies of it.
        .with_columns(copy=pl.when(pl.len().over("series", "wall", "source") > 1).then("source"))
        .sort("place", maintain_order=True)
        .with_columns(differs=value.ne_missing(value.first().over(stamp)))
        .with_columns(
            # Readings that differ from a stamp's first are the second pass; else its repeats are.
            later=pl.when(pl.col("differs").any().over(stamp))
            .then("differs")
            .otherwise(pl.int_range(pl.len()).over(stamp) > 0),
            repeats=value.count().over(stamp) > 1,
            through=(real & (wall == pl.col("low"))).any().over(hour)
            & (real & (wall == pl.col("high"))).any().over(hour),
            seen=real.any().over(hour),
        )
        .with_columns(repeated=pl.col("repeats").any().over(hour))
        .sort("row")
    )
    later, repeats, repeated, through, seen = (
        frame[name].to_numpy() for name in ("later", "repeats", "repeated", "through", "seen")
    )
    forward, ending = zone.after[change] > zone.before[change], readings.of("ending", at)
    # The end of the first pass through the hour may be stamped with the old clock.
    first_end = ~forward & ending & repeats & ~later
    after = np.where(walls == highs, ~first_end, later & ~forward)
    line.offset[at] = np.where(after, zone.after[change], zone.before[change])
    skipped = forward & (walls < highs) & ~((walls == lows) & ending)
    line.status[at[skipped & (line.status[at] == ledger.ACCEPTED)]] = ledger.SKIPPED_TIME
    for sign, shows in (
        ("through spring", forward & through),
        ("through autumn", ~forward & through & ~repeated),
        ("follows", np.where(forward, seen & ~through, repeated)),
    ):
        signs.note(sign, sources[shows], walls[shows])


def _note_repeated_hours(line: Timeline, signs: ClockSigns) -> None:
    """Look for one night hour that comes twice, on a day when some clocks go back."""
    at = np.flatnonzero(line.instant[1:] == line.instant[:-1]) + 1
    at = at[_is_sunday_in(line.instant[at] // DAY, BACK_DAYS) & (line.offset[at] == NAIVE)]
    at = at[line.readings.of("source", at) == line.readings.of("source", at - 1)]
    at = at[(line.status[at] == ledger.ACCEPTED) & ~np.isin(at, line.readings.starts)]
    at = at[line.readings.of("zone", at) == 0]
    if not len(at):
        return
    wall, step, day = pl.col("wall"), pl.col("step"), pl.col("wall") // DAY
    before = line.instant[at] - line.instant[np.maximum(at - 2, 0)]
    hours = (
        pl.DataFrame({"wall": line.instant[at], "step": before})
        .with_columns(series=line.readings.of("series", at), source=line.readings.of("source", at))
        .group_by("series", day.alias("day"))
        .agg(
            pl.col("source").min(),
            wall.max(),
            span=wall.max() - wall.min() + step.filter(step > 0).min(),
        )
        .filter(pl.col("span") == HOUR, wall % DAY <= 4 * HOUR)
    )
    signs.note_changes("a repeated hour", hours["source"].to_numpy(), hours["wall"].to_numpy())


def note_skipped_hours(line: Timeline, seconds: Array, signs: ClockSigns) -> None:
    """Look for hourly stamps without a zone that lack one night hour, when some clocks go forward.

    If they are ends, only the zone tells which of two slots the reading after the gap fills.
    """
    if not (is_hourly := np.abs(seconds) == HOUR).any():
        return
    hourly = np.flatnonzero(is_hourly & (line.status == ledger.ACCEPTED))
    gaps = np.flatnonzero(np.diff(line.instant[hourly]) == 2 * HOUR)
    readings, before, at = line.readings, hourly[gaps], hourly[gaps + 1]
    # A numbered hour stands at its start by now, though its number is that of its end.
    offsets, durations = readings.of("offset", at), readings.of("duration", at)
    walls = line.instant[at] - HOUR + durations
    fits = _is_sunday_in(walls // DAY, FORWARD_DAYS) & (walls % DAY <= 4 * HOUR)
    fits &= readings.of("series", before) == readings.of("series", at)
    fits &= ((offsets == NAIVE) & (durations == 0)) | (offsets == COUNTED)
    fits &= readings.of("zone", at) == 0
    signs.note_changes("a skipped hour", readings.of("source", at[fits]), walls[fits])


def ends_after_skipped_hour(line: Timeline, seconds: Array) -> Array:
    """Find ends such as 03:00 after 01:45, whose interval began before the clocks went forward.

    This is for stamps without a zone. `seconds` are those of the intervals that they close.
    """
    at = np.flatnonzero(np.diff(line.instant) == seconds[1:] + HOUR) + 1
    readings, walls = line.readings, line.instant[at]
    at_night = (walls % HOUR == 0) & (walls % DAY <= 4 * HOUR)
    is_naive = (readings.of("offset", at) == NAIVE) & (line.offset[at] == 0)
    # Whole hours look the same whether the old clock or the new one gave their end.
    is_short = (seconds[at] > 0) & (seconds[at] < HOUR) & ~np.isin(at, readings.starts)
    ends: Array = at[at_night & is_naive & is_short & _is_sunday_in(walls // DAY, FORWARD_DAYS)]
    return ends


def spring_hours(line: Timeline) -> set[int]:
    """The half hours of the wall clock that have load, on nights when some clocks change."""
    walls = line.instant + line.offset
    at = np.flatnonzero(_is_sunday_in(walls // DAY, FORWARD_DAYS + BACK_DAYS))
    at = at[(walls[at] % DAY < 4 * HOUR) & (np.abs(line.readings.value[at]) > 0)]
    return set(np.unique(walls[at] // 1800 * 1800).tolist())


def _is_sunday_in(days: Array, ranges: tuple[tuple[int, int], ...]) -> Array:
    found = np.zeros(len(days), bool)
    sundays = np.flatnonzero(days % 7 == 3)
    dates = days[sundays].astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    numbers = (months.astype(np.int64) % 12 + 1) * 100 + (dates - months).astype(np.int64) + 1
    for first, last in ranges:
        found[sundays[(numbers >= first) & (numbers <= last)]] = True
    return found
