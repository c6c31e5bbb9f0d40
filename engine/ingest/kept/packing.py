"""Pack readings into about two bytes each, and get exactly the same numbers back.

A meter's readings mostly follow at one pace, line after line, and have a few decimals. So a reading
is one variable-length number: how much its value, counted in the last decimal, differs from the one
before, and two flags. NEW_PACE says that the pace of stamps, the pace of lines and the number of
decimals follow. AS_FLOAT says that the number is a width, and that the value follows as a float.
"""

import numpy as np

from engine.jit import Array, frozen, kernel

NEW_PACE, AS_FLOAT = 1, 2
MOST_DECIMALS, MOST_UNITS = 9, 1e14
SCALES = 10.0 ** np.arange(MOST_DECIMALS + 1)
MOST_BYTES_A_READING = 40


def pack(counts: Array, seconds: Array, value: Array, line: Array) -> tuple[Array, Array, Array]:
    """Pack runs of so many readings apart.

    Returns the bytes, the bounds of each run's, and the runs' first and last stamps.
    """
    data = np.empty(MOST_BYTES_A_READING * len(value), np.uint8)
    bounds, spans = np.zeros(len(counts) + 1, np.int64), np.empty((2, len(counts)), np.int64)
    given = frozen(counts), frozen(seconds), frozen(value), frozen(line)
    _pack(*given, data, bounds, spans, *_float_and_its_bytes())
    return data[: bounds[-1]], bounds, spans


def unpack(
    data: Array, bounds: Array, counts: Array, lows: Array, highs: Array
) -> tuple[Array, ...]:
    """The stamps, values and lines of the readings from each run's low stamp up to its high one.

    Then their positions among all readings, and how many of them each run has.
    """
    size = counts.sum()
    found = (
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    kept = np.zeros(len(counts), np.int32)
    given = frozen(data), frozen(bounds), frozen(counts), frozen(lows), frozen(highs)
    _unpack(*given, *found, kept, *_float_and_its_bytes())
    return *(each[: kept.sum()] for each in found), kept


def _float_and_its_bytes() -> tuple[Array, Array, Array]:
    """One piece of memory as a float64, as a float32 and as bytes."""
    cells = np.zeros(8, np.uint8)
    return cells.view(np.float64), cells.view(np.float32), cells


@kernel
def _pack(
    counts: Array,
    seconds: Array,
    value: Array,
    line: Array,
    data: Array,
    bounds: Array,
    spans: Array,
    wide: Array,
    narrow: Array,
    cells: Array,
) -> None:
    size = first = 0
    for run in range(len(counts)):
        stamp = row = pace = stride = decimals = units = 0
        scale, start, stop = 1.0, seconds[first], seconds[first]
        for position in range(first, first + counts[run]):
            # An unsigned index needs no test for wrapping.
            at = np.uint64(position)
            second, own = seconds[at], value[at]
            is_new = second - stamp != pace or line[at] - row != stride
            pace, stride, stamp, row = second - stamp, line[at] - row, second, line[at]
            start, stop, whole = min(start, second), max(stop, second), np.rint(own * scale)
            needed = decimals
            if whole / scale != own or not abs(whole) < MOST_UNITS:
                needed = _decimals(own, decimals + 1)
                if needed >= 0:
                    decimals, scale, is_new = needed, SCALES[needed], True
                    whole = np.rint(own * scale)
            if needed >= 0:
                number, units = _folded(int(whole) - units) << 2 | is_new, int(whole)
                if number < 2**14:
                    # Writing both bytes spares a branch that could not be foreseen.
                    data[np.uint64(size)] = number & 127 | (number > 127) << 7
                    data[np.uint64(size + 1)] = number >> 7
                    size += 1 + (number > 127)
                else:
                    size = _put(data, size, number)
            else:
                narrow[0] = own
                width = 8 if abs(narrow[0] - own) > 0 else 4
                if width == 8:
                    wide[0] = own
                size = _put(data, size, width << 2 | AS_FLOAT | is_new)
                for cell in range(width):
                    data[size], size = cells[cell], size + 1
            if is_new:
                for number in (_folded(pace), _folded(stride), decimals):
                    size = _put(data, size, number)
        first, bounds[run + 1] = first + counts[run], size
        spans[0, run], spans[1, run] = start, stop


@kernel
def _unpack(
    data: Array,
    bounds: Array,
    counts: Array,
    lows: Array,
    highs: Array,
    seconds: Array,
    value: Array,
    line: Array,
    positions: Array,
    kept: Array,
    wide: Array,
    narrow: Array,
    cells: Array,
) -> None:
    n = position = 0
    for run in range(len(counts)):
        stamp = row = pace = stride = decimals = units = 0
        at, low, high, before, own = bounds[run], lows[run], highs[run], n, 0.0
        for _ in range(counts[run]):
            number, at = _take(data, at)
            if number & AS_FLOAT:
                for cell in range(number >> 2):
                    cells[cell], at = data[at], at + 1
                own = wide[0] if number >> 2 == 8 else narrow[0]
            else:
                units += _unfolded(number >> 2)
            if number & NEW_PACE:
                pace, at = _take(data, at)
                stride, at = _take(data, at)
                decimals, at = _take(data, at)
                pace, stride = _unfolded(pace), _unfolded(stride)
            stamp, row = stamp + pace, row + stride
            if low <= stamp < high:
                to, n = np.uint64(n), n + 1
                value[to] = own if number & AS_FLOAT else units / SCALES[decimals]
                seconds[to], line[to], positions[to] = stamp, row, position
            position += 1
        kept[run] = n - before


@kernel
def _decimals(value: float, least: int) -> int:
    """The fewest decimals, from `least` on, that give exactly this value; or else -1."""
    for decimals in range(least, MOST_DECIMALS + 1):
        scaled = value * SCALES[decimals]
        if not abs(scaled) < MOST_UNITS:
            break
        if np.rint(scaled) / SCALES[decimals] == value:
            return decimals
    return -1


@kernel
def _folded(number: int) -> int:
    """0, -1, 1, -2 and so on as 0, 1, 2, 3."""
    return (number << 1) ^ (number >> 63)


@kernel
def _unfolded(number: int) -> int:
    return (number >> 1) ^ -(number & 1)


@kernel
def _put(data: Array, at: int, number: int) -> int:
    while number > 127:
        data[at], at, number = number & 127 | 128, at + 1, number >> 7
    data[at] = number
    return at + 1


@kernel
def _take(data: Array, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        cell, at = int(data[np.uint64(at)] & 255), at + 1
        number, shift = number | (cell & 127) << shift, shift + 7
        if cell < 128:
            return number, at
