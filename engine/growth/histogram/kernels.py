"""The loops that a fit spends its time in: find a node's rows, and add them to their bins.

Rows are turned into integers and kept in tiles of 16 columns, since one tile of thousands of rows
fits in a core's own cache, where whole rows would not. Numba would keep the sum of such a short
loop in memory, so the two innermost steps are given to LLVM as vector instructions.

Indices are unsigned wherever it matters, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT
from engine.intrinsics import ROWS_AHEAD, prefetch_row
from engine.jit import Array, aligned, kernel

LANES = 16
# Rows are added this many at a time in 32 bits, before the sum is widened.
AT_ONCE = 4
# The last tile adds zeros past the end of an entry, which has at least 8 columns, so a histogram
# needs this much room after it.
SPARE_ENTRIES = 2
# The fields of a run: the address of the sums that it adds to, and its part of the order of rows.
TARGET, START, END = range(3)
# A shard's codes and meter keys, and then by attribute: whether it is constant within meters, where
# its bytes start among the codes, and where its entries start in the histogram.
Columns = tuple[Array, Array, Array, Array, Array]

_NARROW, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))


def zero_sums(n_entries: int, width: int) -> Array:
    return aligned(np.zeros, (n_entries + SPARE_ENTRIES, width), np.int64)[:n_entries]


def empty_block(n_rows: int, n_columns: int) -> Array:
    """(tiles, rows + 1, LANES) int32. The last row stays zero, and fills up short runs."""
    block = aligned(np.empty, (-(-n_columns // LANES), n_rows + 1, LANES), np.int32)
    block[:, -1] = 0
    return block


@intrinsic  # type: ignore[untyped-decorator]
def _copy(typing_context: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        target, source = (builder.inttoptr(at, _NARROW.as_pointer()) for at in addresses)
        builder.store(builder.load(source, align=4), target, align=4)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _add_run(typing_context: Any, target: Any, tile: Any, order: Any, start: Any, end: Any) -> Any:
    """`target[:] += tile[order[start:end]].sum(axis=0)`, of the arrays at these addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *addresses, start, end = arguments
        kinds, number = (_WIDE, _NARROW, ir.IntType(16)), start.type
        target, tile, order = map(builder.inttoptr, addresses, (k.as_pointer() for k in kinds))
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))
        with cgutils.for_range_slice(builder, start, end, number(AT_ONCE)) as (first, _):
            some = _NARROW(None)
            for step in range(AT_ONCE):
                row = builder.load(builder.gep(order, [builder.add(first, number(step))]))
                values = builder.load(builder.gep(tile, [builder.zext(row, number)]), align=4)
                some = builder.add(some, values)
            builder.store(builder.add(builder.load(total), builder.sext(some, _WIDE)), total)
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate


@kernel
def put_row(block: Array, row: int, values: Array) -> None:
    """`values` is int32, and as long as the block's tiles are wide together."""
    target = np.int64(block.ctypes.data) + row * block.strides[1]
    for tile in range(len(block)):
        _copy(target + tile * block.strides[0], np.int64(values.ctypes.data) + 4 * LANES * tile)


@kernel
def add_runs(block: Array, order: Array, runs: Array) -> None:
    """Add each run's rows to its int64 sums, which must be followed by SPARE_ENTRIES.

    `order` is uint16, and the length of each run is a multiple of AT_ONCE.
    """
    for tile in range(len(block)):
        rows = np.int64(block.ctypes.data) + tile * block.strides[0]
        for run in range(len(runs)):
            target = runs[run, TARGET] + 8 * LANES * tile
            _add_run(target, rows, np.int64(order.ctypes.data), runs[run, START], runs[run, END])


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
    columns: Columns,
    centre: Array,
    value_step: float,
    weight_step: float,
    block: Array,
) -> None:
    """Add rows to a node's sums. They are turned into integers a block at a time."""
    size, points = block.shape[1] - 1, curves.shape[1]
    values = np.zeros(len(block) * LANES, np.int32)
    # Numba would compile another `_add_block` for a plain 0.
    first_column: Any = np.int64(0)
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        whole_weights = np.empty(len(chunk) if len(weights) else 0, np.int64)
        gappy, gappy_weights = np.empty(len(chunk), np.uint32), np.empty(len(chunk), np.int64)
        n_gappy = 0
        for index in range(len(chunk)):
            row, weight = chunk[index], 1
            prefetch_row(curves, chunk[min(index + ROWS_AHEAD, len(chunk) - 1)])
            if len(weights):
                weight = max(1, int(np.rint(weights[row] / weight_step)))
                whole_weights[index] = weight
            factor = np.float64(factors[row]) if len(factors) else 1.0
            multiplier = weight * weight_step / value_step
            has_gap = False
            for slot in range(points):
                value = (curves[row, slot] * factor - centre[slot]) * multiplier
                values[slot] = np.int32(np.rint(value if value == value else 0.0))
                has_gap |= value != value
            put_row(block, index, values)
            gappy[n_gappy], gappy_weights[n_gappy] = row, weight
            n_gappy += has_gap
        _add_block(sums, block, chunk, whole_weights, columns, points, first_column)

        for index in range(n_gappy):
            row, weight = gappy[index], gappy_weights[index]
            for slot in range(points):
                values[slot] = weight if np.isnan(curves[row, slot]) else 0
            put_row(block, index, values)
        if n_gappy:
            missing = points + MISSING_WEIGHTS
            _add_block(sums, block, gappy[:n_gappy], whole_weights, columns, points, missing)


@kernel
def add_wide_rows(
    sums: Array,
    rows: Array,
    curves: Array,
    weights: Array,
    factors: Array,
    columns: Columns,
    value_step: float,
    weight_step: float,
) -> None:
    """As `add_rows`, for values that do not fit in 32 bits: one row at a time, about 0."""
    codes, _, _, first_bytes, first_entries = columns
    points, entry, code = curves.shape[1], np.zeros(sums.shape[1], np.int64), np.empty(1, np.uint16)
    for index in range(len(rows)):
        row = rows[index]
        weight = max(1, int(np.rint(weights[row] / weight_step))) if len(weights) else 1
        factor = np.float64(factors[row]) if len(factors) else 1.0
        entry[points:] = 0
        entry[points + WEIGHT], entry[points + ROWS] = weight, 1
        for slot in range(points):
            value = curves[row, slot] * factor * (weight * weight_step / value_step)
            entry[slot] = np.int64(np.rint(value if value == value else 0.0))
            if value != value:
                entry[points + MISSING_WEIGHTS + slot] = weight
        for attribute in range(len(first_bytes) - 1):
            own_bytes = codes[first_bytes[attribute] : first_bytes[attribute + 1]]
            read_codes(own_bytes, rows[index : index + 1], code)
            target = sums[first_entries[attribute] + code[0]]
            for column in range(len(entry)):
                target[column] += entry[column]


@kernel
def _add_block(
    sums: Array,
    block: Array,
    rows: Array,
    weights: Array,
    columns: Columns,
    points: int,
    first_column: int,
) -> None:
    """Add the block to each attribute's entries, from `first_column` on. At 0, count rows too.

    Attributes that are constant within meters share one sum of each meter's rows.
    """
    codes, meter_keys, by_meter, first_bytes, first_entries = columns
    own_codes, first_rows = np.empty(len(rows), np.uint16), np.empty(len(rows), np.uint32)
    meter_of_row, n_meters, n_sorted = np.empty(len(rows), np.uint16), 0, 1
    for shared in by_meter:
        n_sorted += not shared
    if n_sorted <= len(by_meter):
        for index in range(len(rows)):
            first_rows[n_meters] = rows[index]
            n_meters += index == 0 or meter_keys[rows[index]] != meter_keys[rows[index - 1]]
            meter_of_row[index] = n_meters - 1
    meter_sums = np.zeros((n_meters + SPARE_ENTRIES, sums.shape[1]), np.int64)

    runs = np.empty((min(len(sums) + n_meters, n_sorted * len(rows)), 3), np.int64)
    order = np.empty(n_sorted * len(rows) + (AT_ONCE - 1) * len(runs), np.uint16)
    n_runs: Any = np.int64(0)
    for attribute in range(-1 if n_meters else 0, len(by_meter)):
        if attribute < 0:
            entries, found = meter_sums, meter_of_row
        elif by_meter[attribute]:
            continue
        else:
            entries, found = (
                sums[first_entries[attribute] : first_entries[attribute + 1]],
                own_codes,
            )
            read_codes(codes[first_bytes[attribute] : first_bytes[attribute + 1]], rows, found)
        n_runs = _sort(entries, found, weights, points, first_column, block, order, runs, n_runs)
    add_runs(block, order, runs[:n_runs])

    for attribute in range(len(by_meter)):
        if by_meter[attribute]:
            own_bytes = codes[first_bytes[attribute] : first_bytes[attribute + 1]]
            read_codes(own_bytes, first_rows[:n_meters], own_codes)
            for meter in range(n_meters):
                entry = np.uint64(first_entries[attribute] + own_codes[meter])
                for column in range(sums.shape[1]):
                    sums[entry, column] += meter_sums[meter, column]


@kernel
def _sort(
    entries: Array,
    codes: Array,
    weights: Array,
    points: int,
    first_column: int,
    block: Array,
    order: Array,
    runs: Array,
    n_runs: int,
) -> int:
    """Sort the block's rows by code, with a new run for each code. Returns the number of runs."""
    places = np.zeros(len(entries), np.uint32)
    for index in range(len(codes)):
        places[codes[index]] += 1
    first_target = np.int64(entries.ctypes.data) + 8 * first_column
    end = runs[n_runs - 1, END] if n_runs else 0
    for code in range(len(entries)):
        count = np.int64(places[code])
        if count:
            runs[n_runs, TARGET] = first_target + code * entries.strides[0]
            runs[n_runs, START] = places[code] = end
            end += count + -count % AT_ONCE
            runs[n_runs, END] = end
            n_runs += 1
            for spare in range(1, AT_ONCE):
                order[np.uint64(end - spare)] = block.shape[1] - 1
            if first_column == 0:
                entries[code, points + ROWS] += count
                entries[code, points + WEIGHT] += 0 if len(weights) else count
    for index in range(len(codes)):
        place = places[codes[index]]
        order[place], places[codes[index]] = index, place + 1
    for index in range(len(weights) if first_column == 0 else 0):
        entries[codes[index], points + WEIGHT] += weights[index]
    return n_runs
