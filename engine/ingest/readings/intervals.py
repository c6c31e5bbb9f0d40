"""Turn readings into intervals of energy: repeats, overlaps and cumulative registers."""

import numpy as np

from engine.ingest.ledger import ACCEPTED, CONFLICT, DUPLICATE, GLITCH, LONG_GAP, NEW_REGISTER
from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# This bounds the work when a missing column of ids puts every meter on the same stamps.
MAX_COMPARED = 16
# Up to so many zeros in a row may still be a glitch of a register.
MAX_ZEROS = 3000
# A register falls at most so often for each rise, by glitches.
MAX_FALLS = 0.02
# What a series' values look like.
UNKNOWN, INTERVALS, MAYBE_REGISTER, REGISTER = range(4)


@kernel
def merge_repeats(starts: Array, instant: Array, kwh: Array, status: Array) -> None:
    """Leave one reading a stamp, with the mean of its distinct values.

    The conflicting readings get that mean too, so that the ledger's energy still adds up.
    """
    for series in range(len(starts) - 1):
        first = starts[series]
        for end in range(first + 1, starts[series + 1] + 1):
            if end == starts[series + 1] or instant[end] != instant[first]:
                if end - first > 1:
                    _merge(kwh[first:end], status[first:end])
                first = end


@kernel
def _merge(kwh: Array, status: Array) -> None:
    kept, distinct, total = -1, 0, 0.0
    for at in range(len(kwh)):
        if status[at] != ACCEPTED:
            continue
        for other in range(min(at, MAX_COMPARED)):
            counted = other == kept or status[other] == CONFLICT
            if counted and abs(kwh[at] - kwh[other]) <= 1e-12 * abs(kwh[at]):
                status[at] = DUPLICATE
        if status[at] == ACCEPTED:
            distinct, total = distinct + 1, total + kwh[at]
            if kept < 0:
                kept = at
            else:
                status[at] = CONFLICT
    for at in range(len(kwh)):
        if at == kept or status[at] == CONFLICT:
            kwh[at] = total / distinct


@kernel
def cut_overlaps(
    starts: Array, instant: Array, seconds: Array, kwh: Array, status: Array, is_power: Array
) -> None:
    """End each interval where the next begins, if that is sooner."""
    for series in range(len(starts) - 1):
        last = -1
        for at in range(starts[series], starts[series + 1]):
            if status[at] == ACCEPTED:
                if last >= 0 and instant[at] - instant[last] < seconds[last]:
                    if is_power[last]:
                        kwh[last] *= (instant[at] - instant[last]) / seconds[last]
                    seconds[last] = instant[at] - instant[last]
                last = at


@kernel
def difference_registers(
    starts: Array, instant: Array, seconds: Array, kwh: Array, status: Array
) -> None:
    """Give each reading the energy and the time up to the next. The last gets none of either.

    Across a gap of several readings the seconds are negative, to mark that the shape is unknown.
    """
    for series in range(len(starts) - 1):
        good = starts[series] + np.flatnonzero(
            status[starts[series] : starts[series + 1]] == ACCEPTED
        )
        last = -1
        for index, at in enumerate(good):
            if _is_glitch(kwh, good, index, last):
                status[at] = GLITCH
                continue
            if last >= 0:
                span, rise = instant[at] - instant[last], kwh[at] - kwh[last]
                if rise < 0:
                    status[last], rise = NEW_REGISTER, 0.0
                elif span > DAY:
                    status[last] = LONG_GAP
                seconds[last], kwh[last] = (span if span <= 2 * seconds[last] else -span), rise
            last = at
        if last >= 0:
            seconds[last], kwh[last] = 0, 0.0


@kernel
def _is_glitch(kwh: Array, good: Array, index: int, last: int) -> bool:
    """Whether a reading leaves the register's course, which the next ones take up again."""
    value, ahead = kwh[good[index]], index + 1
    while value == 0 and ahead < min(len(good) - 1, index + MAX_ZEROS) and kwh[good[ahead]] == 0:
        ahead += 1
    following = kwh[good[ahead]] if ahead < len(good) else -np.inf
    beyond = kwh[good[ahead + 1]] if ahead + 1 < len(good) else following
    if last < 0 or (kwh[last] == 0 and value == 0):
        return bool(value == 0 and following > max(100.0, 100 * (beyond - following)))
    if value >= kwh[last]:
        return bool(kwh[last] <= following < value and following > 0 and beyond < value)
    # A fall is a glitch if it is soon made good, or is too small for a replaced meter.
    return bool(following >= kwh[last] or (beyond >= kwh[last] and value > 0.5 * kwh[last]))


@kernel
def classify_series(starts: Array, instant: Array, value: Array) -> Array:
    """Tell registers from intervals: a register never falls, and dwarfs its own rises."""
    verdicts = zeros(len(starts) - 1, np.int64)
    for series in range(len(verdicts)):
        first, end = starts[series], starts[series + 1]
        rises = falls = resets = 0
        opening = last = np.nan
        risen, smallest, largest = 0.0, np.inf, 0.0
        for at in range(first, end):
            if value[at] == 0 or np.isnan(value[at]):
                continue
            change = value[at] - last
            if change > 0:
                rises, risen = rises + 1, risen + change
                smallest, largest = min(smallest, change), max(largest, change)
            elif change < 0:
                resets += value[at] < 0.01 * last
                falls += 1
                if falls - 1 > MAX_FALLS * (end - first):
                    break
            opening, last = (value[at] if np.isnan(opening) else opening), value[at]
        if falls - min(resets, 1) > MAX_FALLS * rises:
            verdicts[series] = INTERVALS
        elif rises:
            high, long = (
                opening * rises >= 20 * risen,
                instant[end - 1] - instant[first] > 36 * HOUR,
            )
            uneven = rises >= 12 and largest > 1.01 * smallest
            if high and long and rises >= 24:
                verdicts[series] = REGISTER
            elif high or uneven or (long and rises >= 24):
                verdicts[series] = MAYBE_REGISTER
    return verdicts
