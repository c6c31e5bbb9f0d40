"""Tell how long each reading lasts from the stamps around it. A gap is not a longer step."""

import numpy as np

from engine.ingest.stamps import DAY
from engine.jit import Array, kernel

# So many equal distances in a row do not come from readings lost by chance.
SURE_RUN = 12
SHORT_RUN = 3


@kernel
def find_steps(starts: Array, instant: Array, group: Array, stated: Array, ending: Array) -> Array:
    """Seconds for each reading: negative where it is a guess, 0 where there is nothing to go by.

    `stated` and `ending` are by group. Stamps a few seconds off the grid are moved onto it.
    """
    steps = np.zeros(len(instant), np.int32)
    counts = np.zeros(DAY + 1, np.int32)
    for series in range(len(starts) - 1):
        first, end = starts[series], starts[series + 1]
        times = instant[first:end]
        usual = _usual_distance(times, counts)
        _snap(times, usual)
        forward, backward = _steps_by_stamp(times, usual)
        stamp = 0
        for at in range(first, end):
            stamp += at > first and instant[at] != instant[at - 1]
            found = backward[stamp] if ending[group[at]] else forward[stamp]
            steps[at] = stated[group[at]] if stated[group[at]] else found
    return steps


@kernel
def _usual_distance(times: Array, counts: Array) -> int:
    """The commonest distance that divides a day, and the shortest of equals."""
    usual, last, rounded = 0, -1, 0
    for clearing in (False, True):
        for at in range(1, len(times)):
            if times[at] - times[at - 1] != last:
                last = times[at] - times[at - 1]
                rounded = min(DAY, (last + 30) // 60 * 60 if last > 54 else last)
                rounded = rounded if rounded and DAY % rounded == 0 else 0
            if clearing:
                counts[rounded] = 0
            elif rounded:
                counts[rounded] += 1
                if counts[rounded] + (rounded < usual) > counts[usual]:
                    usual = rounded
    return usual


@kernel
def _snap(times: Array, usual: int) -> None:
    for at in range(len(times) if usual >= 60 else 0):
        if usual % 300 == 0:
            off = (times[at] + 150) % 300 - 150
            times[at] -= off * (abs(off) <= 60)
        else:
            off = (times[at] + 30) % 60 - 30
            times[at] -= off * (abs(off) <= 5)


@kernel
def _steps_by_stamp(times: Array, usual: int) -> tuple[Array, Array]:
    """For each distinct stamp, the step of the interval that it opens and of the one it closes."""
    distances, n = np.empty(len(times), np.int64), 0
    for at in range(1, len(times)):
        distances[n] = times[at] - times[at - 1]
        n += distances[n] > 0
    forward, backward = np.zeros(n + 1, np.int32), np.zeros(n + 1, np.int32)
    first = opening = closing = 0
    for end in range(1, n + 1):
        if end < n and distances[end] == distances[first]:
            continue
        step, run = distances[first], end - first
        at_edge = (first == 0 or end == n) and 3 * run >= n
        sure = run >= SURE_RUN or (run >= SHORT_RUN and (step <= usual or at_edge))
        if sure and DAY % step == 0:
            for stamp in range(first, end):
                forward[stamp] = backward[stamp + 1] = step
            opening, closing = opening or step, step
        first = end
    opening, closing = opening or -usual, closing or -usual
    for stamp in range(n + 1):
        opening = forward[stamp] = forward[stamp] or opening
        closing = backward[n - stamp] = backward[n - stamp] or closing
    return forward, backward
