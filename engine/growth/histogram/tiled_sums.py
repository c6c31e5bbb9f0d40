"""Add rows to the bins of attributes that vary from row to row.

Rows are turned into integers and kept in tiles of 16 columns, since one tile of thousands of rows
fits in a core's own cache, where whole rows would not. Numba would keep the sum of such a short
loop in memory, so the innermost step is given to LLVM as vector instructions.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.growth.histogram.columns import END_ENTRY, FIRST_ENTRY, column_at, entry_of
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT
from engine.growth.histogram.node_rows import END, REQUEST, START
from engine.growth.histogram.rounding import LANES, put_rounded
from engine.intrinsics import ROWS_AHEAD, empty, pointer_to, prefetch_row, zeros
from engine.jit import Array, aligned, kernel

# Rows are added this many at a time in 32 bits, before the sum is widened.
AT_ONCE = 4
# So many tiles are added in one loop, since the end of each run is a branch guessed wrong.
TOGETHER = 3
# The last tile adds zeros past the end of an entry, which has at least 8 columns, so a histogram
# needs this much room after it.
SPARE_ENTRIES = 2
# A run is a part of the order of rows, from START to END, and the address of the sums it adds to.
TARGET = REQUEST

_NARROW, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))


def zero_sums(n_entries: int, width: int) -> Array:
    return aligned(np.zeros, (n_entries + SPARE_ENTRIES, width), np.int64)[:n_entries]


def empty_block(n_rows: int, n_columns: int) -> Array:
    """(tiles, rows + 1, LANES) int32. The last row stays zero, and fills up short runs."""
    block = aligned(np.empty, (-(-n_columns // LANES), n_rows + 1, LANES), np.int32)
    block[:, -1] = 0
    if n_columns % LANES:
        # No row is written to the end of the last tile.
        block[-1] = 0
    return block


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_run(_: Any, count: Any, run: Any, first_tile: Any, step: Any, order: Any) -> Any:
    """For `count` tiles, `step` bytes apart: `target[:] += tile[order[start:end]].sum(axis=0)`.

    The run is `start, end, target`, and the target and the tile are addresses. `order` is an
    array, since Numba frees one that the kernel made once only its address is still in use.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, end, target = cgutils.unpack_tuple(builder, arguments[1])
        first, step = arguments[2:4]
        number, tiles = start.type, range(count.literal_value)
        order = context.make_array(signature.args[4])(context, builder, arguments[4]).data
        target = builder.inttoptr(target, _WIDE.as_pointer())
        starts = [builder.add(first, builder.mul(step, number(tile))) for tile in tiles]
        starts = [builder.inttoptr(at, _NARROW.as_pointer()) for at in starts]
        totals = [cgutils.alloca_once_value(builder, _WIDE(None)) for _ in tiles]
        with cgutils.for_range_slice(builder, start, end, number(AT_ONCE)) as (at, _):
            places = (builder.gep(order, [builder.add(at, number(n))]) for n in range(AT_ONCE))
            rows = [builder.zext(builder.load(place), number) for place in places]
            for tile, total in zip(starts, totals, strict=True):
                values = (builder.load(builder.gep(tile, [row]), align=4) for row in rows)
                some = builder.sext(reduce(builder.add, values), _WIDE)
                builder.store(builder.add(builder.load(total), some), total)
        for tile, total in enumerate(totals):
            sums = builder.gep(target, [number(tile)])
            total = builder.add(builder.load(sums, align=8), builder.load(total))
            builder.store(total, sums, align=8)
        return context.get_dummy_value()

    return types.void(
        count, types.UniTuple(types.int64, 3), types.int64, types.int64, order
    ), generate


@kernel
def add_in_tiles(
    addresses: Array,
    nodes: Array,
    rows: Array,
    curves: Array,
    weights: Array,
    factors: Array,
    codes: Array,
    centre: Array,
    value_step: float,
    weight_step: float,
    columns: Array,
    width: int,
    block: Array,
) -> None:
    """Add each node's rows to the sums at its address, which must be followed by SPARE_ENTRIES."""
    size, points = block.shape[1] - 1, curves.shape[1]
    whole_weights = empty(size if len(weights) else 0, np.int64)
    gappy, gappy_weights = empty(size, np.uint32), empty(size, np.int64)
    shape = columns[-1, END_ENTRY], width
    # Numba would compile another `_add_block` for a plain 0.
    first_column: Any = np.int64(0)
    for node in range(len(nodes)):
        sums = carray(pointer_to(addresses[nodes[node, REQUEST]]), shape, np.int64)
        for start in range(nodes[node, START], nodes[node, END], size):
            chunk, n_gappy = rows[start : min(start + size, nodes[node, END])], 0
            for index in range(len(chunk)):
                row, weight = chunk[index], 1
                prefetch_row(curves, chunk[min(index + ROWS_AHEAD, len(chunk) - 1)])
                if len(weights):
                    weight = max(1, int(np.rint(weights[row] / weight_step)))
                    whole_weights[index] = weight
                factor = np.float64(factors[row]) if len(factors) else 1.0
                multiplier = weight * (weight_step / value_step)
                target, step = np.int64(block.ctypes.data) + 4 * LANES * index, block.strides[0]
                has_gap = put_rounded(curves, row, factor, centre, multiplier, target, step)
                gappy[n_gappy], gappy_weights[n_gappy] = row, weight
                n_gappy += has_gap
            _add_block(sums, block, chunk, whole_weights, codes, columns, points, first_column)

            for index in range(n_gappy):
                row, weight = gappy[index], gappy_weights[index]
                for slot in range(points):
                    missing = weight if np.isnan(curves[row, slot]) else 0
                    block[slot // LANES, index, slot % LANES] = missing
            if n_gappy:
                some, after = gappy[:n_gappy], points + MISSING_WEIGHTS
                _add_block(sums, block, some, whole_weights, codes, columns, points, after)


@kernel
def _add_block(
    sums: Array,
    block: Array,
    rows: Array,
    weights: Array,
    codes: Array,
    columns: Array,
    points: int,
    first_column: int,
) -> None:
    """Add the block to each attribute's entries, from `first_column` on. At 0, count rows too.

    The block's rows are sorted by entry, and each entry's run is padded to a multiple of AT_ONCE.
    """
    n_places = len(columns) * len(rows)
    entries, places = empty(len(rows), np.uint32), zeros(len(sums), np.uint32)
    runs = empty((min(len(sums), n_places), 3), np.int64)
    order = empty(n_places + (AT_ONCE - 1) * len(runs), np.uint16)
    first_target, n_runs, end = np.int64(sums.ctypes.data) + 8 * first_column, 0, 0
    for at in range(len(columns)):
        column = column_at(columns, at)
        for index in range(len(rows)):
            entries[index] = entry = entry_of(codes, column, rows[index])
            places[entry] += 1
        for code in range(columns[at, FIRST_ENTRY], columns[at, END_ENTRY]):
            count = int(places[code])
            if count:
                runs[n_runs, TARGET] = first_target + code * sums.strides[0]
                runs[n_runs, START] = places[code] = end
                end += count + -count % AT_ONCE
                runs[n_runs, END] = end
                n_runs += 1
                for spare in range(1, AT_ONCE):
                    order[np.uint64(end - spare)] = block.shape[1] - 1
                if first_column == 0:
                    sums[code, points + ROWS] += count
                    sums[code, points + WEIGHT] += 0 if len(weights) else count
        for index in range(len(rows)):
            place = places[entries[index]]
            order[place], places[entries[index]] = index, place + 1
        for index in range(len(rows) if len(weights) and first_column == 0 else 0):
            sums[entries[index], points + WEIGHT] += weights[index]

    tile, step = 0, block.strides[0]
    while tile < len(block):
        source, has_enough = (
            np.int64(block.ctypes.data) + tile * step,
            tile + TOGETHER <= len(block),
        )
        for at in range(n_runs):
            run = runs[at, START], runs[at, END], runs[at, TARGET] + 8 * LANES * tile
            if has_enough:
                _add_run(TOGETHER, run, source, step, order)
            else:
                _add_run(1, run, source, step, order)
        tile += TOGETHER if has_enough else 1
