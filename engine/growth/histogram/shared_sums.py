"""Add rows to the bins of attributes of the meter and of the date, which most attributes are.

A row is added only to its meter's total and its date's. Each total then goes to one bin of every
such attribute, so the work hardly grows with their number.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.growth.histogram.columns import column_at, entry_of
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT
from engine.growth.histogram.node_rows import END, REQUEST, START
from engine.growth.histogram.rounding import add_rounded
from engine.intrinsics import ROWS_AHEAD, empty, prefetch_row
from engine.jit import CACHE_LINE, Array, kernel

_AT_LINE = ir.VectorType(ir.IntType(64), CACHE_LINE // 8).as_pointer()


@intrinsic  # type: ignore[untyped-decorator]
def _add_entry(typing_context: Any, target: Any, source: Any, n_bytes: Any) -> Any:
    """Add the int64 entry at one address to that at another. Entries are whole cache lines."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *addresses, end = arguments
        with cgutils.for_range_slice(builder, end.type(0), end, end.type(CACHE_LINE)) as (at, _):
            lines = [builder.inttoptr(builder.add(one, at), _AT_LINE) for one in addresses]
            total = builder.add(*(builder.load(line, align=8) for line in lines))
            builder.store(total, lines[0], align=8)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3), generate


@intrinsic  # type: ignore[untyped-decorator]
def _clear(typing_context: Any, address: Any, n_bytes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.memset(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t), arguments[1], 0)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@kernel
def add_through_totals(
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
    meter_keys: Array,
    of_meters: Array,
    days: Array,
    of_dates: Array,
    totals: Array,
) -> None:
    """Add each node's rows to the sums at its address, for the columns of meters and of dates.

    `totals` has an entry of zeros for each of the shard's dates and one more for the meter, and is
    left so. With no `meter_keys`, each row is a meter of its own.
    """
    points, meter, size = curves.shape[1], len(totals) - 1, totals.strides[0]
    first_total: Any = np.int64(totals.ctypes.data)
    first_rows = empty(len(totals), np.uint32)
    at_weight, at_rows = np.uint64(points + WEIGHT), np.uint64(points + ROWS)
    for node in range(len(nodes)):
        address, end = addresses[nodes[node, REQUEST]], nodes[node, END]
        n_days = n_rows = total_weight = 0
        for index in range(nodes[node, START], end):
            row, weight = rows[np.uint64(index)], 1
            prefetch_row(curves, rows[np.uint64(min(index + ROWS_AHEAD, end - 1))])
            if len(weights):
                weight = max(1, int(np.rint(weights[row] / weight_step)))
            factor = np.float64(factors[row]) if len(factors) else 1.0
            multiplier = weight * (weight_step / value_step)
            day = days[row] if len(of_dates) else np.uint32(0)
            first_rows[np.uint64(n_days)] = row
            n_days += totals[day, at_rows] == 0
            totals[day, at_rows] += 1
            totals[day, at_weight] += weight
            n_rows, total_weight = n_rows + 1, total_weight + weight
            one, other = first_total + meter * size, first_total + day * size
            if add_rounded(curves, row, factor, centre, multiplier, one, other):
                for slot in range(points):
                    missing = weight if np.isnan(curves[row, slot]) else 0
                    totals[meter, points + MISSING_WEIGHTS + slot] += missing
                    totals[day, points + MISSING_WEIGHTS + slot] += missing
            following = rows[np.uint64(min(index + 1, end - 1))]
            if index + 1 == end or not len(meter_keys) or meter_keys[following] != meter_keys[row]:
                totals[meter, at_rows], totals[meter, at_weight] = n_rows, total_weight
                _hand_on(address, one, size, codes, of_meters, row)
                n_rows = total_weight = 0
        for position in range(n_days):
            row = first_rows[position]
            total = first_total + (days[row] * size if len(of_dates) else 0)
            _hand_on(address, total, size, codes, of_dates, row)


@kernel
def _hand_on(sums: int, total: int, size: int, codes: Array, columns: Array, row: int) -> None:
    """Add the total at an address to the bins that one of its rows lies in, and clear it."""
    for at in range(len(columns)):
        entry = np.int64(entry_of(codes, column_at(columns, at), row))
        _add_entry(sums + entry * size, total, size)
    _clear(total, size)
