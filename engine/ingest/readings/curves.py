"""Turn a partition's readings into intervals of energy, and spread those over curves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.dataset.calendar import holiday_region
from engine.ingest import ledger, limits
from engine.ingest.mapping import Mapping
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.timestamps import DAY, HOUR, period_bounds
from engine.ingest.readings import intervals
from engine.ingest.readings.clocks import (
    Clocks,
    ClockSigns,
    Timeline,
    ends_after_skipped_hour,
    local_offsets,
    place,
)
from engine.ingest.readings.plausibility import mark_implausible
from engine.ingest.readings.precedence import keep_best, replace_across_steps, replace_superseded
from engine.ingest.readings.spill import Readings, order_within
from engine.ingest.readings.steps import steps_of
from engine.intrinsics import empty
from engine.jit import Array, kernel

METER_SHIFT = 40
CHANNELS = {"import": vocabulary.IMPORT, "export": vocabulary.EXPORT, "net": vocabulary.NET}


@dataclass(frozen=True)
class CurveSettings:
    """Everything that is inferred or chosen before curves are made."""

    mapping: Mapping
    clocks: Clocks
    cumulative: bool
    # The seconds of a slot, and those of a reading whose own series shows no step.
    step: int
    usual_step: int
    # The usual peak of the median meter, against which spikes are judged.
    median_peak_kw: float
    # Where two files differ, the reading of the one with the higher rank counts.
    file_ranks: Array

    @property
    def holidays(self) -> str | None:
        place = self.mapping.holidays
        return holiday_region(place, self.clocks.zone) if place else None

    @property
    def points(self) -> int:
        return period_bounds(self.mapping.period)[1] // self.step


@dataclass(frozen=True)
class Curves:
    # These have an entry for each curve.
    kw: Array
    energy_kwh: Array
    meter: Array
    dates: Array
    incomplete: Array
    # These have one for each reading: its curve or -1, and the seconds that it alone covers.
    readings: Readings
    curve: Array
    seconds: Array


@dataclass(frozen=True)
class Intervals:
    """Readings whose instant is the start of their interval."""

    line: Timeline
    seconds: Array
    kwh: Array

    def sorted(self, starts: Array) -> "Intervals":
        order = order_within(starts, self.line.instant)
        if order is None:
            return self
        return Intervals(self.line.reordered(order), self.seconds[order], self.kwh[order])


# Is shown the readings just as they are judged for plausibility, and must not change them.
Watcher = Callable[[Intervals], None]


def energy_of(readings: Readings, seconds: Array) -> Array:
    kwh: Array = readings.value * readings.of("factor")
    if readings.groups["is_power"].any():
        np.multiply(kwh, seconds / HOUR, out=kwh, where=readings.of("is_power"))
    return kwh


def make_intervals(
    readings: Readings, settings: CurveSettings, watch: Watcher | None = None
) -> Intervals:
    line = place(readings, settings.clocks, ClockSigns())
    readings, groups = line.readings, readings.groups
    seconds = steps_of(line, settings.cumulative).seconds
    if not settings.cumulative:
        replace_across_steps(line, seconds, settings.file_ranks)
    # An end and a start of the same time are of different intervals, so they are compared later.
    is_mixed = not settings.cumulative and groups["ending"].any() and not groups["ending"].all()
    if not is_mixed:
        replace_superseded(line, settings.file_ranks)
    unsure = np.flatnonzero(seconds <= 0)
    guesses = np.minimum(-seconds[unsure], settings.usual_step)
    seconds[unsure] = np.where(guesses, guesses, settings.usual_step)
    if seconds.max() > limits.MAX_STEP_SECONDS:
        _reject(line, seconds > limits.MAX_STEP_SECONDS, ledger.TOO_FAR_APART)
    kwh = energy_of(readings, seconds)
    if settings.cumulative:
        return _from_registers(Intervals(line, seconds, kwh), settings, watch)
    # A code must be gone before it can be averaged with a true reading of the same time.
    _drop_implausible(Intervals(line, seconds, kwh), settings, watch)
    _drop_estimated(line, settings)
    if groups["ending"].any():
        back = seconds * readings.of("ending")
        if not settings.clocks.source_zone:
            line.instant[ends_after_skipped_hour(line, back)] -= HOUR
        _move_to_starts(line, back)
    found = Intervals(line, seconds, kwh).sorted(readings.starts)
    line = found.line
    if is_mixed:
        replace_superseded(line, settings.file_ranks)
    overlaps = np.diff(line.instant) < found.seconds[:-1]
    overlaps[readings.starts[1:-1] - 1] = False
    if not overlaps.any():
        return found
    intervals.merge_repeats(readings.starts, line.instant, found.kwh, line.status)
    is_power = np.array(line.readings.of("is_power"))
    intervals.cut_overlaps(
        readings.starts, line.instant, found.seconds, found.kwh, line.status, is_power
    )
    return found


def _reject(line: Timeline, chosen: Array, status: int) -> None:
    line.status[chosen & (line.status == ledger.ACCEPTED)] = status


def _drop_estimated(line: Timeline, settings: CurveSettings) -> None:
    if settings.mapping.drop_estimated:
        _reject(line, line.readings.of("estimated"), ledger.ESTIMATED)


def _drop_implausible(found: Intervals, settings: CurveSettings, watch: Watcher | None) -> None:
    if watch:
        watch(found)
    if not settings.mapping.keep_implausible:
        mark_implausible(found.line, found.seconds, found.kwh, settings.median_peak_kw)


def _move_to_starts(line: Timeline, back: Array) -> None:
    """An interval that ends as the clocks change began on the old clock."""
    starts = line.instant - back
    at = np.flatnonzero(line.offset[1:] != line.offset[:-1]) + 1
    on_the_change = (line.instant[at] + line.offset[at]) % HOUR == 0
    at = at[on_the_change & (back[at] > 0) & (starts[at] == line.instant[at - 1])]
    line.offset[at] = line.offset[at - 1]
    line.instant = starts


def _from_registers(found: Intervals, settings: CurveSettings, watch: Watcher | None) -> Intervals:
    line, readings = found.line, found.line.readings
    _drop_estimated(line, settings)
    # A register is read at the end of a stated interval.
    line.instant = line.instant + readings.of("duration")
    found = found.sorted(readings.starts)
    line = found.line
    intervals.merge_repeats(readings.starts, line.instant, found.kwh, line.status)
    intervals.difference_registers(
        readings.starts, line.instant, found.seconds, found.kwh, line.status
    )
    found.kwh[~np.isin(line.status, (ledger.ACCEPTED, ledger.LONG_GAP))] = 0
    _drop_implausible(found, settings, watch)
    return found


def choose_readings(found: Intervals, mapping: Mapping) -> dict[str, float]:
    """Set aside other meters and channels. Returns the energy of each direction."""
    line, readings = found.line, found.line.readings
    if mapping.leave_out:
        unwanted = readings.meters.is_in(list(mapping.leave_out)).to_numpy()
        _reject(line, unwanted[readings.of("meter")], ledger.METER_LEFT_OUT)
    accepted = np.where(line.status, 0, found.kwh) if line.status.any() else found.kwh
    by_series = np.add.reduceat(accepted, readings.starts[:-1])
    direction, lengths = readings.of_series("direction"), np.diff(readings.starts)
    if mapping.channel == "net":
        found.kwh[np.repeat(direction == vocabulary.EXPORT, lengths)] *= -1
    elif (others := direction != CHANNELS[mapping.channel or "import"]).any():
        _reject(line, np.repeat(others, lengths), ledger.OTHER_DIRECTION)
    return {
        name: float(by_series[direction == own].sum())
        for name, own in CHANNELS.items()
        if name != "net" or own in direction
    }


def make_curves(found: Intervals, settings: CurveSettings) -> tuple[Curves, Intervals]:
    readings = found.line.readings
    firsts = np.flatnonzero(np.diff(readings.of_series("meter"), prepend=-1))
    starts = np.append(readings.starts[firsts], len(readings))
    found = found.sorted(starts)
    line = found.line
    if (is_net := readings.groups["direction"] == vocabulary.NET).any():
        # A net stream restates the meter's import and export.
        keep_best(line, starts, is_net.astype(np.int64))
    origin, length = period_bounds(settings.mapping.period)
    wall, step = line.instant + local_offsets(line, settings.clocks), settings.step
    if origin:
        wall -= origin
    keys = np.sort(periods_met(starts, wall, found.seconds, line.status, length))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    kwh, covered = (np.zeros((len(keys), length // step), kind) for kind in (float, np.float32))
    skipped = np.zeros(len(keys), np.int64)
    curve, alone = np.full(len(wall), -1, np.int32), np.zeros(len(wall), np.int32)
    given = starts, line.instant, wall, found.seconds, found.kwh, line.status, keys, step, length
    fill(*given, curve, alone, kwh, covered, skipped)
    energy = kwh.sum(axis=1) + _shapeless(found, starts, wall, keys, length)
    incomplete = (covered == 0).sum(axis=1) * step > skipped
    with np.errstate(invalid="ignore", divide="ignore"):
        kwh /= covered
    kw = np.multiply(kwh, HOUR, out=covered)
    periods = keys & (2**METER_SHIFT - 1)
    dates = ((periods * length + origin) // DAY).astype("datetime64[D]")
    curves = Curves(kw, energy, keys >> METER_SHIFT, dates, incomplete, line.readings, curve, alone)
    return curves, found


@kernel
def periods_met(starts: Array, wall: Array, seconds: Array, status: Array, length: int) -> Array:
    """List the keys of the curves that intervals reach. A key packs a meter and a day or week."""
    keys, n = empty(2 * len(wall), np.int64), 0
    for meter in range(len(starts) - 1):
        low = high = 0
        for at in range(starts[meter], starts[meter + 1]):
            if status[at] == ledger.ACCEPTED and seconds[at] > 0:
                for moment in (wall[at], wall[at] + seconds[at] - 1):
                    if not low <= moment < high:
                        period = moment // length
                        low, high = period * length, (period + 1) * length
                        keys[n], n = (meter << METER_SHIFT) + period, n + 1
    return keys[:n]


@kernel
def fill(
    starts: Array,
    instant: Array,
    wall: Array,
    seconds: Array,
    energy: Array,
    status: Array,
    keys: Array,
    step: int,
    length: int,
    curve: Array,
    alone: Array,
    kwh: Array,
    covered: Array,
    skipped: Array,
) -> None:
    """Spread intervals over slots. Registers that overlap add energy, but cover their time once."""
    row = len(keys)
    for meter in range(len(starts) - 1):
        low = high = offset = 0
        until = instant[starts[meter]]
        for at in range(starts[meter], starts[meter + 1]):
            if status[at] != ledger.ACCEPTED or seconds[at] <= 0:
                continue
            moment, end = wall[at], wall[at] + seconds[at]
            if low <= moment < high:
                skipped[row] += max(0, moment - instant[at] - offset)
            offset = moment - instant[at]
            fresh = max(until, instant[at]) + offset
            until, alone[at] = max(until, end - offset), max(0, end - fresh)
            while moment < end:
                if not low <= moment < high:
                    period = moment // length
                    low, high = period * length, (period + 1) * length
                    row = _seek(keys, row, (meter << METER_SHIFT) + period)
                if curve[at] < 0:
                    curve[at] = row
                slot = np.uint32(moment - low) // np.uint32(step)
                stop = min(end, low + (slot + 1) * step)
                kwh[row, slot] += energy[at] * ((stop - moment) / seconds[at])
                covered[row, slot] += max(0, stop - max(moment, fresh))
                moment = stop


def _shapeless(found: Intervals, starts: Array, wall: Array, keys: Array, length: int) -> Array:
    """Share the energy of a register's gap between the curves at its ends, by their time in it."""
    at = np.flatnonzero(found.seconds < 0)
    at = at[found.line.status[at] == ledger.ACCEPTED]
    moment, span, kwh = wall[at], -found.seconds[at], found.kwh[at]
    meter = (np.searchsorted(starts, at, "right") - 1) << METER_SHIFT
    last = (moment + span - 1) // length
    row, end = np.searchsorted(keys, [meter + moment // length, meter + last + 1])
    share, met = np.where(end - row == 2, (last * length - moment) / span, 1), end > row
    found.line.status[at[~met]] = ledger.LONG_GAP
    rows, parts = np.array([row, end - 1]), kwh * np.array([share, 1 - share])
    return np.bincount(rows[:, met].ravel(), parts[:, met].ravel(), len(keys))


@kernel
def _seek(keys: Array, row: int, key: int) -> int:
    """Find the first row with at least this key. Numba is slow to compile `searchsorted`."""
    while row < len(keys) and keys[row] < key:
        row += 1
    while row > 0 and keys[row - 1] >= key:
        row -= 1
    return row
