"""Find how long each reading lasts, from the distances between its series' stamps."""

from typing import NamedTuple

import numpy as np

from engine.ingest import limits
from engine.ingest.parsing.timestamps import DAY
from engine.ingest.readings.clocks import Timeline
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# So many equal distances in a row do not come from readings lost by chance.
SURE_RUN = 12
SHORT_RUN = 3
# A distance keeps the step if it misses it by at most this share.
MAX_WAVER = 0.05
# Stamps are uneven where so many of the SURE_RUN distances on either side keep no step.
LEAST_STRAYS = 6
# An uneven reading holds until the next for so many seconds, or so many times the typical distance.
# Anything longer is an outage, of which nothing is known.
SURE_HOLD, OUTAGE_TIMES_TYPICAL = 900, 10


class _EvenRuns(NamedTuple):
    """Consecutive stamps, each as far from the next. A series' last has a negative distance."""

    series: Array
    first: Array
    length: Array
    distance: Array

    @classmethod
    def of(cls, starts: Array, times: Array) -> "_EvenRuns":
        distances, opens = np.empty(len(times), np.int64), np.empty(len(times), bool)
        np.subtract(times[1:], times[:-1], out=distances[:-1])
        distances[starts[1:] - 1] = -1
        np.not_equal(distances[1:], distances[:-1], out=opens[1:])
        opens[starts[:-1]] = True
        first = np.flatnonzero(opens)
        series = np.arange(len(starts) - 1).repeat(np.diff(np.searchsorted(first, starts)))
        return cls(series, first, np.diff(first, append=len(times)), distances[first])


class Steps(NamedTuple):
    # Each reading's seconds: negative for a guess, and 0 where nothing tells.
    seconds: Array
    # The positions of the readings that keep no step, and so last from one stamp to the next.
    uneven: Array


def steps_of(line: Timeline, cumulative: bool = False) -> Steps:
    """Stamps a few seconds off the grid are moved onto it, unless their series is uneven."""
    starts, times = line.readings.starts, line.instant
    runs = _EvenRuns.of(starts, times)
    usual = _usual_distances(runs)
    if (off := _off_grid(starts, times, runs, usual)) is None:
        return _steps(line, runs, usual, cumulative)
    times -= off
    steps = _steps(line, _EvenRuns.of(starts, times), usual, cumulative)
    if not len(steps.uneven):
        return steps
    # Such stamps mean their seconds, and the grid would make one time of several.
    series = line.readings.of("series")
    times += off * np.isin(series, series[steps.uneven])
    return _steps(line, _EvenRuns.of(starts, times), usual, cumulative)


def _steps(line: Timeline, runs: _EvenRuns, usual: Array, cumulative: bool) -> Steps:
    readings, starts, times = line.readings, line.readings.starts, line.instant
    stamp: Array | slice = slice(None)
    if not runs.distance.all():
        # Readings of one time count as one stamp.
        distinct = (runs.distance != 0).repeat(runs.length)
        before = np.append(0, distinct.cumsum())
        starts, stamp = before[starts], before[:-1]
        runs = _EvenRuns.of(starts, times[distinct])
    forward, backward = _steps_by_run(starts, runs, usual)
    steps: Array = forward.repeat(runs.length)[stamp]
    if readings.groups["ending"].any():
        closed = np.roll(backward.repeat(runs.length), 1)
        closed[starts[:-1]] = backward[np.searchsorted(runs.first, starts[:-1])]
        steps = np.where(readings.of("ending"), closed[stamp], steps)
    uneven = np.zeros(0, np.intp)
    strays = _strays(runs, np.abs(forward))
    if runs.length[strays].sum() >= LEAST_STRAYS and not readings.groups["duration"].all():
        spans = _uneven_spans(starts, runs.distance.repeat(runs.length), strays.repeat(runs.length))
        opened, closed = (each[stamp] for each in spans)
        # A register's rise is given to the earlier of its two readings.
        held = np.where(readings.of("ending") & (not cumulative), closed, opened)
        uneven = np.flatnonzero((held > 0) & (readings.of("duration") == 0))
        steps[uneven] = held[uneven]
    if readings.groups["duration"].any():
        steps = np.where(stated := readings.of("duration"), stated, steps)
    return Steps(steps, uneven)


def _strays(runs: _EvenRuns, steps: Array) -> Array:
    """Which runs have a distance that neither their step nor lost readings explain."""
    distance, step = runs.distance, np.maximum(steps, 1)
    # Nearly any distance is a multiple of a few seconds, so that explains nothing.
    nearest = np.where(step < 60, 1, np.maximum(1, np.round(distance / step))) * step
    # Where files of two steps overlap, their stamps are still whole five minutes apart.
    fits = (np.abs(distance - nearest) <= MAX_WAVER * step) | (distance % 300 == 0)
    strays: Array = ~fits & (distance > 0) & (distance <= limits.MAX_STEP_SECONDS)
    return strays


@kernel
def _uneven_spans(starts: Array, distance: Array, strays: Array) -> tuple[Array, Array]:
    """The seconds that each stamp opens and closes, or 0 where the stamps around it keep a step.

    Beside an outage, and at a series' ends, these are the median of the distances nearby.
    """
    opened, closed = zeros(len(distance), np.int64), zeros(len(distance), np.int64)
    for series in range(len(starts) - 1):
        first, last = starts[series], starts[series + 1] - 1
        for at in range(first, last + 1):
            low, high = max(first, at - SURE_RUN), min(last, at + SURE_RUN)
            if strays[low:high].sum() < LEAST_STRAYS:
                continue
            opened[at] = _held(distance[low:high], distance[at])
            closed[at] = _held(distance[low:high], distance[at - 1] if at > first else -1)
    return opened, closed


@kernel
def _held(nearby: Array, distance: int) -> int:
    """The distance, or a typical one of those nearby if it is an outage or there is none."""
    if 0 < distance <= SURE_HOLD:
        return distance
    typical = 0
    # This finds the median, which Numba is slow to compile from NumPy's.
    for each in nearby:
        if each > typical and 2 * (nearby < each).sum() < len(nearby):
            typical = each
    longest = min(OUTAGE_TIMES_TYPICAL * typical, limits.MAX_STEP_SECONDS)
    return distance if 0 < distance <= longest else typical


def _usual_distances(runs: _EvenRuns) -> Array:
    """Each series' commonest distance that divides a day, and the shortest of equals; or 0."""
    distance = runs.distance
    rounded = np.where(distance > 54, (distance + 30) // 60 * 60, distance).clip(0, DAY)
    keys = runs.series * (DAY + 1) + rounded
    # Stamps that waver make many runs of one rounded distance, which need not all be sorted.
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    keys, which = np.unique(keys[firsts], return_inverse=True)
    series, rounded = np.divmod(keys, DAY + 1)
    rounded *= DAY % np.maximum(rounded, 1) == 0
    counts = np.bincount(which, np.add.reduceat(runs.length, firsts)) * (rounded > 0)
    best = np.lexsort((-counts, series))[np.diff(series, prepend=-1) > 0]
    usual: Array = rounded[best]
    return usual


def _off_grid(starts: Array, times: Array, runs: _EvenRuns, usual: Array) -> Array | None:
    """By how much stamps just miss whole five minutes or minutes, as the step suggests, if any."""
    grid = np.select([usual < 60, usual % 300 == 0], [1, 300], 60)
    own, second = grid[runs.series], runs.first + (runs.length > 1)
    if not ((times[runs.first] % own).any() or (times[second] % own).any()):
        return None
    own = grid.repeat(np.diff(starts))
    off = (times + own // 2) % own - own // 2
    near: Array = off * (np.abs(off) <= np.where(own == 300, 60, 5))
    return near


def _steps_by_run(starts: Array, runs: _EvenRuns, usual: Array) -> tuple[Array, Array]:
    """The step of the intervals that a run's stamps open, and of those that the next ones close.

    A run that proves no step takes that of the last before it, or the next after it, that does.
    """
    series, first, length, distance = runs
    opening, last = starts[series], starts[series + 1] - 1
    at_edge = ((first == opening) | (first + length == last)) & (3 * length >= last - opening)
    sure = (length >= SURE_RUN) | ((length >= SHORT_RUN) & ((distance <= usual[series]) | at_edge))
    sure[sure] = (distance[sure] > 0) & (DAY % distance[sure] == 0)
    numbers = np.arange(len(sure))
    before = np.maximum.accumulate(np.where(sure, numbers, 0))
    after = np.minimum.accumulate(np.where(sure, numbers, numbers[-1])[::-1])[::-1]
    earlier, later = (
        (distance[other] * (sure[other] & (series[other] == series))).astype(np.int32)
        for other in (before, after)
    )
    guess = -usual.astype(np.int32)[series]
    forward = np.where(earlier, earlier, np.where(later, later, guess))
    return forward, np.where(later, later, forward)
