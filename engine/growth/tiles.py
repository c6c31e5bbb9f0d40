"""Rows of integers, kept in tiles of 16 columns, and the vector instructions that add them up.

One tile of thousands of rows fits in a core's own cache, where whole rows would not. Numba would
test every short loop for overlap and keep its sum in memory, so two steps are given to LLVM as
vectors. It picks the instructions that each processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.jit import Array, aligned, kernel

LANES = 16
# Rows are added this many at a time in 32 bits, before the sum is widened.
AT_ONCE = 4
# A last tile adds zeros past the end of its line, so sums need room after them. A line has at
# least 8 columns.
SPARE_LINES = 2
# The fields of a run: the address of the sums that it adds to, and its part of the order of rows.
TARGET, START, END = range(3)

_NARROW, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))


def zero_sums(n_lines: int, width: int) -> Array:
    return aligned(np.zeros, (n_lines + SPARE_LINES, width), np.int64)[:n_lines]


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
    """Add each run's rows to its int64 sums, which SPARE_LINES must follow.

    `order` is uint16, and the length of each run a multiple of AT_ONCE.
    """
    for tile in range(len(block)):
        rows = np.int64(block.ctypes.data) + tile * block.strides[0]
        for run in range(len(runs)):
            target = runs[run, TARGET] + 8 * LANES * tile
            _add_run(target, rows, np.int64(order.ctypes.data), runs[run, START], runs[run, END])
