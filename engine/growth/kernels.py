"""The loops that a fit spends its time in: find a node's rows, and add them to their bins.

Indices are unsigned wherever it matters, which spares Numba's check for negative ones.
"""

import numpy as np

from engine.growth.layout import MISSING_WEIGHTS, ROWS, WEIGHT
from engine.intrinsics import ROWS_AHEAD, prefetch_row
from engine.jit import Array, kernel

ONE, TWO, THREE = np.uint64(1), np.uint64(2), np.uint64(3)


@kernel
def read_codes(codes: Array, rows: Array, out: Array) -> None:
    """`codes` is one attribute's bytes: (1, rows), or (2, rows) with the low byte first."""
    for index in range(len(rows)):
        out[index] = codes[0, rows[index]]
    if len(codes) > 1:
        for index in range(len(rows)):
            out[index] += np.uint16(codes[1, rows[index]]) << 8


@kernel
def follow_branches(steps: Array, wanted: Array, codes: Array, rows: Array) -> list[Array]:
    """The rows at the root, then after each step, in their order.

    A step is its parent's place in that list, its attribute's first and last bytes of the codes,
    and the start of its part of `wanted`.
    """
    found, own_codes = [rows], np.empty(len(rows), np.uint16)
    passed = np.empty(len(rows), np.uint32)
    for step in range(len(steps)):
        rows, passes = found[steps[step, 0]], wanted[steps[step, 3] :]
        read_codes(codes[steps[step, 1] : steps[step, 2]], rows, own_codes)
        count = np.uint64(0)
        for index in range(len(rows)):
            passed[count] = rows[index]
            count += np.uint64(passes[own_codes[index]])
        found.append(passed[:count].copy())
    return found


@kernel
def add_rows(
    sums: Array,
    rows: Array,
    curves: Array,
    weights: Array,
    factors: Array,
    codes: Array,
    meter_keys: Array,
    by_meter: Array,
    first_bytes: Array,
    first_lines: Array,
    centre: Array,
    value_step: float,
    weight_step: float,
    block: Array,
) -> None:
    """Add rows to a node's sums, for the attributes that `first_bytes` and `first_lines` bound.

    Rows are turned into integers a block at a time, and the block stays in the cache while every
    attribute sums it. Its last row is all zeros.
    """
    size, points = len(block) - 1, curves.shape[1]
    block_weights = np.ones(size + 1, np.int64)
    block_weights[size] = 0
    block_codes = np.empty(size, np.uint16)
    gappy = np.empty(size, np.uint32)
    order = np.empty(4 * size, np.uint32)
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        n_gappy = _fill_block(
            block,
            block_weights,
            gappy,
            chunk,
            curves,
            weights,
            factors,
            centre,
            value_step,
            weight_step,
        )
        gaps = _find_gaps(curves, chunk, gappy[:n_gappy])
        # The next block's curves arrive while this one is summed, a part with each attribute.
        coming = rows[start + size : start + 2 * size]
        part = 1 + len(coming) // max(1, len(by_meter) - by_meter.sum())
        first_rows, meter_sums = chunk[:0], sums[:0]
        if by_meter.any():
            first_rows, meter_sums = _sum_by_meter(
                block, block_weights, gaps, chunk, meter_keys, points, sums.shape[1]
            )
        for attribute in range(len(by_meter)):
            lines = sums[first_lines[attribute] : first_lines[attribute + 1]]
            own_codes = codes[first_bytes[attribute] : first_bytes[attribute + 1]]
            if by_meter[attribute]:
                read_codes(own_codes, first_rows, block_codes)
                for meter in range(len(first_rows)):
                    for column in range(lines.shape[1]):
                        lines[block_codes[meter], column] += meter_sums[meter, column]
            else:
                read_codes(own_codes, chunk, block_codes)
                found = block_codes[: len(chunk)]
                _add_block(lines, block, block_weights, found, order, curves, coming[:part])
                coming = coming[part:]
                _add_gaps(lines, gaps, block_weights, block_codes, points)


@kernel
def _fill_block(
    block: Array,
    block_weights: Array,
    gappy: Array,
    rows: Array,
    curves: Array,
    weights: Array,
    factors: Array,
    centre: Array,
    value_step: float,
    weight_step: float,
) -> int:
    """Missing points become 0. Returns how many rows have any, and lists them in `gappy`."""
    n_gappy = 0
    for index in range(len(rows)):
        row = rows[index]
        prefetch_row(curves, rows[min(index + ROWS_AHEAD, len(rows) - 1)])
        factor = np.float64(factors[row]) if len(factors) else 1.0
        if len(weights):
            block_weights[index] = max(1, np.int64(np.rint(weights[row] / weight_step)))
        multiplier = block_weights[index] * weight_step / value_step
        has_gap = False
        for slot in range(curves.shape[1]):
            value = (curves[row, slot] * factor - centre[slot]) * multiplier
            block[index, slot] = np.int32(np.rint(value if value == value else 0.0))
            has_gap |= value != value
        gappy[n_gappy] = index
        n_gappy += has_gap
    return n_gappy


@kernel
def _find_gaps(curves: Array, rows: Array, gappy: Array) -> Array:
    """(gaps, 2): the position in the block, and the slot, of each missing point."""
    gaps = np.empty((len(gappy) * curves.shape[1] + 1, 2), np.uint32)
    count = np.uint64(0)
    for index in gappy:
        for slot in range(curves.shape[1]):
            gaps[count, 0], gaps[count, 1] = index, slot
            count += np.uint64(np.isnan(curves[rows[index], slot]))
    return gaps[:count]


@kernel
def _add_gaps(lines: Array, gaps: Array, weights: Array, codes: Array, points: int) -> None:
    first_column = np.uint64(points + MISSING_WEIGHTS)
    for gap in range(len(gaps)):
        index = gaps[gap, 0]
        lines[codes[index], first_column + gaps[gap, 1]] += weights[index]


@kernel
def _add_block(
    lines: Array,
    block: Array,
    weights: Array,
    codes: Array,
    order: Array,
    curves: Array,
    coming: Array,
) -> None:
    """Counting-sort the block by code into fours, and add each four with one write to its line.

    Fours are filled up with the block's row of zeros, which keeps branches out of the main loop.
    """
    points = curves.shape[1]
    places = np.zeros(len(lines), np.uint32)
    for code in codes:
        places[code] += 1
    end = np.int64(0)
    for code in range(len(lines)):
        count = np.int64(places[code])
        places[code] = end
        if count:
            lines[code, points + ROWS] += count
            end += (count + 3) // 4 * 4
    order[:end] = len(block) - 1
    for index in range(len(codes)):
        order[places[codes[index]]] = index
        places[codes[index]] += 1

    n_fetched = 0
    for start in range(0, end, 4):
        while n_fetched * end < start * len(coming):
            prefetch_row(curves, coming[n_fetched])
            n_fetched += 1
        at = np.uint64(start)
        a, b, c, d = order[at], order[at + ONE], order[at + TWO], order[at + THREE]
        code = codes[a]
        lines[code, points + WEIGHT] += weights[a] + weights[b] + weights[c] + weights[d]
        for slot in range(points):
            four = block[a, slot] + block[b, slot] + block[c, slot] + block[d, slot]
            lines[code, slot] += np.int32(four)


@kernel
def _sum_by_meter(
    block: Array,
    weights: Array,
    gaps: Array,
    rows: Array,
    meter_keys: Array,
    points: int,
    width: int,
) -> tuple[Array, Array]:
    """Each meter's first row and its line of sums, which all of its attributes can share."""
    first_rows = np.empty(len(rows), np.uint32)
    meter_of_row = np.empty(len(rows), np.uint16)
    count = 0
    for index in range(len(rows)):
        if index == 0 or meter_keys[rows[index]] != meter_keys[rows[index - 1]]:
            first_rows[count] = rows[index]
            count += 1
        meter_of_row[index] = count - 1
    lines = np.zeros((count, width), np.int64)
    for index in range(len(rows)):
        meter = meter_of_row[index]
        for slot in range(points):
            lines[meter, slot] += block[index, slot]
        lines[meter, points + WEIGHT] += weights[index]
        lines[meter, points + ROWS] += 1
    _add_gaps(lines, gaps, weights, meter_of_row, points)
    return first_rows[:count], lines
