"""Find how long each reading lasts, from the distances between its series' stamps."""

from typing import NamedTuple

import numpy as np

from engine.ingest.parsing.timestamps import DAY
from engine.ingest.readings.clocks import Timeline
from engine.jit import Array

# So many equal distances in a row do not come from readings lost by chance.
SURE_RUN = 12
SHORT_RUN = 3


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


def steps_of(line: Timeline) -> Array:
    """Each reading's seconds: negative for a guess, and 0 where nothing tells.

    Stamps a few seconds off the grid are moved onto it.
    """
    readings, starts, times = line.readings, line.readings.starts, line.instant
    runs = _EvenRuns.of(starts, times)
    usual = _usual_distances(runs)
    if _snap(starts, times, runs, usual):
        runs = _EvenRuns.of(starts, times)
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
    if readings.groups["duration"].any():
        steps = np.where(stated := readings.of("duration"), stated, steps)
    return steps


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


def _snap(starts: Array, times: Array, runs: _EvenRuns, usual: Array) -> bool:
    """Move stamps onto whole five minutes or minutes, as the step suggests. Say if any was off."""
    grid = np.select([usual < 60, usual % 300 == 0], [1, 300], 60)
    own, second = grid[runs.series], runs.first + (runs.length > 1)
    if not ((times[runs.first] % own).any() or (times[second] % own).any()):
        return False
    own = grid.repeat(np.diff(starts))
    off = (times + own // 2) % own - own // 2
    times -= off * (np.abs(off) <= np.where(own == 300, 60, 5))
    return True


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
