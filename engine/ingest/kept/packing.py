"""Pack readings into about two bytes each, and get exactly the same numbers back.

A meter's readings mostly follow at one pace, line after line, and have a few decimals. So a reading
is one variable-length number: how much its value, counted in the last decimal, differs from the one
before, and two flags. NEW_PACE says that the pace of stamps, the pace of lines and the number of
decimals follow. AS_FLOAT says that the number is a width, and that the value follows as a float.
"""

import numpy as np

from engine.jit import Array, kernel

NEW_PACE, AS_FLOAT = 1, 2
MOST_DECIMALS = 9
SCALES = 10.0 ** np.arange(MOST_DECIMALS + 1)
MOST_BYTES_A_READING = 40


@kernel
def pack(counts: Array, seconds: Array, value: Array, line: Array) -> tuple[Array, Array]:
    """Pack runs of so many readings apart. Returns the bytes, and the bounds of each run's."""
    data = np.empty(MOST_BYTES_A_READING * len(value), np.uint8)
    bounds = np.zeros(len(counts) + 1, np.int64)
    wide, narrow = np.empty(1, np.float64), np.empty(1, np.float32)
    wide_bytes, narrow_bytes = wide.view(np.uint8), narrow.view(np.uint8)
    size = first = 0
    for run in range(len(counts)):
        stamp = row = pace = stride = decimals = units = 0
        for at in range(first, first + counts[run]):
            needed = _decimals(value[at], decimals)
            is_new = seconds[at] - stamp != pace or line[at] - row != stride or needed > decimals
            if needed >= 0:
                whole = int(np.rint(value[at] * SCALES[needed]))
                size = _put(data, size, _folded(whole - units) << 2 | is_new)
                decimals, units = needed, whole
            else:
                wide[0], narrow[0] = value[at], value[at]
                cells = wide_bytes if abs(narrow[0] - wide[0]) > 0 else narrow_bytes
                size = _put(data, size, len(cells) << 2 | AS_FLOAT | is_new)
                for cell in cells:
                    data[size], size = cell, size + 1
            if is_new:
                pace, stride = seconds[at] - stamp, line[at] - row
                size = _put(data, _put(data, size, _folded(pace)), _folded(stride))
                size = _put(data, size, decimals)
            stamp, row = seconds[at], line[at]
        first, bounds[run + 1] = first + counts[run], size
    return data[:size], bounds


@kernel
def unpack(
    data: Array, bounds: Array, counts: Array, lows: Array, highs: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The stamps, values and lines of the readings from each run's low stamp up to its high one.

    Then how many of them each run has, and their positions among all readings.
    """
    total = counts.sum()
    seconds, value, line = np.empty(total, np.int64), np.empty(total), np.empty(total, np.int32)
    kept, positions = np.zeros(len(counts), np.int32), np.empty(total, np.int32)
    wide, narrow = np.empty(1, np.float64), np.empty(1, np.float32)
    wide_bytes, narrow_bytes = wide.view(np.uint8), narrow.view(np.uint8)
    n = position = 0
    for run in range(len(counts)):
        stamp = row = pace = stride = decimals = units = 0
        at = bounds[run]
        for _ in range(counts[run]):
            number, at = _take(data, at)
            if number & AS_FLOAT:
                cells = wide_bytes if number >> 2 == 8 else narrow_bytes
                for cell in range(len(cells)):
                    cells[cell], at = data[at], at + 1
                value[n] = wide[0] if len(cells) == 8 else narrow[0]
            if number & NEW_PACE:
                pace, at = _take(data, at)
                stride, at = _take(data, at)
                decimals, at = _take(data, at)
                pace, stride = _unfolded(pace), _unfolded(stride)
            if not number & AS_FLOAT:
                units += _unfolded(number >> 2)
                value[n] = units / SCALES[decimals]
            stamp, row = stamp + pace, row + stride
            if lows[run] <= stamp < highs[run]:
                seconds[n], line[n], positions[n] = stamp, row, position
                n, kept[run] = n + 1, kept[run] + 1
            position += 1
    return seconds[:n], value[:n], line[:n], kept, positions[:n]


@kernel
def _decimals(value: float, least: int) -> int:
    """The fewest decimals, from `least` on, that give exactly this value; or else -1."""
    for decimals in range(least, MOST_DECIMALS + 1):
        scaled = value * SCALES[decimals]
        if not abs(scaled) < 1e14:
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
    while data[at] > 127:
        number, shift, at = number | int(data[at] & 127) << shift, shift + 7, at + 1
    return number | int(data[at] & 127) << shift, at + 1
