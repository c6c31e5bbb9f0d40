"""From a partition's readings to its curves."""

from dataclasses import dataclass

import numpy as np

from engine.dataset.schema import Period
from engine.ingest import intervals, ledger, limits, words
from engine.ingest.clocks import Clocks, ClockSigns, Timeline, local_offsets, place
from engine.ingest.filling import METER_SHIFT, fill, periods_met
from engine.ingest.mapping import Mapping
from engine.ingest.partitions import Readings, order_within
from engine.ingest.stamps import DAY, HOUR
from engine.ingest.steps import find_steps
from engine.jit import Array

# The weeks since 1970 began on this Monday.
FIRST_MONDAY = -3 * DAY


@dataclass(frozen=True)
class Recipe:
    """All that is decided before curves are made."""

    mapping: Mapping
    clocks: Clocks
    cumulative: bool
    # Seconds: of a slot, and of a reading whose own series does not show it.
    step: int
    usual_step: int

    @property
    def points(self) -> int:
        return period_bounds(self.mapping.period)[1] // self.step


def period_bounds(period: Period) -> tuple[int, int]:
    """When the curves' periods are counted from, and their length, in seconds."""
    return (FIRST_MONDAY, 7 * DAY) if period == "week" else (0, DAY)


@dataclass(frozen=True)
class Curves:
    # By curve.
    kw: Array
    energy_kwh: Array
    meter: Array
    dates: Array
    incomplete: Array
    # By reading, in the order of `readings`: its curve or -1, and the time that it alone covers.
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


def steps_of(line: Timeline) -> Array:
    readings = line.readings
    groups = readings.groups
    return find_steps(
        readings.starts, line.instant, readings.group, groups["duration"], groups["ending"]
    )


def make_intervals(readings: Readings, recipe: Recipe) -> Intervals:
    line = place(readings, recipe.clocks, ClockSigns())
    readings, groups = line.readings, readings.groups
    seconds = steps_of(line)
    unsure = np.flatnonzero(seconds <= 0)
    guesses = np.minimum(-seconds[unsure], recipe.usual_step)
    seconds[unsure] = np.where(guesses, guesses, recipe.usual_step)
    if seconds.max() > limits.MAX_STEP_SECONDS:
        _reject(line, seconds > limits.MAX_STEP_SECONDS, ledger.TOO_FAR_APART)
    kwh = readings.value * readings.of("factor")
    if groups["is_power"].any():
        np.multiply(kwh, seconds / HOUR, out=kwh, where=readings.of("is_power"))
    if recipe.cumulative:
        return _from_registers(Intervals(line, seconds, kwh), recipe)
    _drop_estimated(line, recipe)
    if groups["ending"].any():
        _move_to_starts(line, seconds * readings.of("ending"))
    found = Intervals(line, seconds, kwh).sorted(readings.starts)
    line = found.line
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


def _drop_estimated(line: Timeline, recipe: Recipe) -> None:
    if recipe.mapping.drop_estimated:
        _reject(line, line.readings.of("estimated"), ledger.ESTIMATED)


def _move_to_starts(line: Timeline, back: Array) -> None:
    """An interval that ends as the clocks change began on the old clock."""
    starts = line.instant - back
    at = np.flatnonzero(line.offset[1:] != line.offset[:-1]) + 1
    on_the_change = (line.instant[at] + line.offset[at]) % HOUR == 0
    at = at[on_the_change & (back[at] > 0) & (starts[at] == line.instant[at - 1])]
    line.offset[at] = line.offset[at - 1]
    line.instant = starts


def _from_registers(found: Intervals, recipe: Recipe) -> Intervals:
    line, readings = found.line, found.line.readings
    _drop_estimated(line, recipe)
    # A register is read at the end of a stated interval.
    line.instant = line.instant + readings.of("duration")
    found = found.sorted(readings.starts)
    line = found.line
    intervals.merge_repeats(readings.starts, line.instant, found.kwh, line.status)
    intervals.difference_registers(
        readings.starts, line.instant, found.seconds, found.kwh, line.status
    )
    found.kwh[~np.isin(line.status, (ledger.ACCEPTED, ledger.LONG_GAP))] = 0
    return found


def choose_readings(found: Intervals, mapping: Mapping) -> dict[str, float]:
    """Set aside other meters and channels. Returns the energy of each direction."""
    line, readings = found.line, found.line.readings
    if mapping.leave_out:
        unwanted = readings.meters.is_in(list(mapping.leave_out)).to_numpy()
        _reject(line, unwanted[readings.of("meter")], ledger.METER_LEFT_OUT)
    accepted = np.where(line.status, 0, found.kwh) if line.status.any() else found.kwh
    by_series = np.add.reduceat(accepted, readings.starts[:-1])
    exports = readings.of_series("direction") == words.EXPORT
    if exports.any() or mapping.channel == "export":
        exported = np.repeat(exports, np.diff(readings.starts))
        if mapping.channel == "net":
            found.kwh[exported] *= -1
        else:
            _reject(line, exported != (mapping.channel == "export"), ledger.OTHER_DIRECTION)
    return {"import": float(by_series[~exports].sum()), "export": float(by_series[exports].sum())}


def make_curves(found: Intervals, recipe: Recipe) -> tuple[Curves, Intervals]:
    readings = found.line.readings
    firsts = np.flatnonzero(np.diff(readings.of_series("meter"), prepend=-1))
    starts = np.append(readings.starts[firsts], len(readings))
    found = found.sorted(starts)
    line = found.line
    origin, length = period_bounds(recipe.mapping.period)
    offset = local_offsets(line, recipe.clocks)
    wall = line.instant + offset
    if origin:
        wall -= origin
    keys = np.sort(periods_met(starts, wall, found.seconds, line.status, length))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    kwh, covered = np.zeros((2, len(keys), recipe.points))
    shapeless, skipped = np.zeros(len(keys)), np.zeros(len(keys), np.int64)
    curve, alone = fill(
        starts,
        line.instant,
        wall,
        found.seconds,
        found.kwh,
        line.status,
        keys,
        recipe.step,
        kwh,
        covered,
        shapeless,
        skipped,
    )
    energy = kwh.sum(axis=1) + shapeless
    with np.errstate(invalid="ignore", divide="ignore"):
        kwh /= covered
    kw = np.multiply(kwh, HOUR, out=kwh).astype(np.float32)
    periods = keys & (2**METER_SHIFT - 1)
    dates = ((periods * length + origin) // DAY).astype("datetime64[D]")
    incomplete = (covered == 0).sum(axis=1) * recipe.step > skipped
    return Curves(
        kw, energy, keys >> METER_SHIFT, dates, incomplete, line.readings, curve, alone
    ), found
