"""Kernels that spread intervals of energy over the slots of curves."""

import numpy as np

from engine.ingest import ledger
from engine.jit import Array, kernel

METER_SHIFT = 40


@kernel
def periods_met(starts: Array, wall: Array, seconds: Array, status: Array, length: int) -> Array:
    """The keys of the curves that intervals reach: the meter, then the day or the week."""
    keys, n = np.empty(2 * len(wall), np.int64), 0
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
    kwh: Array,
    covered: Array,
    shapeless: Array,
    skipped: Array,
) -> tuple[Array, Array]:
    """Spread intervals over slots. Registers that overlap add energy, but cover their time once."""
    length = step * kwh.shape[1]
    curve, alone = np.full(len(wall), -1, np.int32), np.zeros(len(wall), np.int32)
    row = len(keys)
    for meter in range(len(starts) - 1):
        low = high = offset = 0
        until = instant[starts[meter]]
        for at in range(starts[meter], starts[meter + 1]):
            if status[at] != ledger.ACCEPTED or seconds[at] == 0:
                continue
            if seconds[at] < 0:
                if not _add_shapeless(
                    meter, wall[at], -seconds[at], energy[at], keys, row, length, shapeless
                ):
                    status[at] = ledger.LONG_GAP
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
    return curve, alone


@kernel
def _add_shapeless(
    meter: int,
    wall: int,
    seconds: int,
    energy: float,
    keys: Array,
    near: int,
    length: int,
    shapeless: Array,
) -> bool:
    """Share a gap's energy between the curves at its ends, by their time in it."""
    first, last = wall // length, (wall + seconds - 1) // length
    lowest = (meter << METER_SHIFT) + first
    row, end = _seek(keys, near, lowest), _seek(keys, near, lowest + last - first + 1)
    if end > row:
        share = (last * length - wall) / seconds if end - row == 2 else 1.0
        shapeless[row] += energy * share
        shapeless[end - 1] += energy * (1 - share)
    return bool(end > row)


@kernel
def _seek(keys: Array, row: int, key: int) -> int:
    """The first row with at least this key, from one nearby. `searchsorted` is slow to compile."""
    while row < len(keys) and keys[row] < key:
        row += 1
    while row > 0 and keys[row - 1] >= key:
        row -= 1
    return row
