"""Where kernels find an attribute's codes in a binned shard, and its entries in a histogram.

`columns` is an int64 table with a row for each attribute. Indices are unsigned wherever it matters,
which spares Numba's check for negative ones.
"""

import numpy as np

from engine.jit import Array, kernel

# The fields of a column. Codes have one byte, or two with the low one first.
LOW_BYTE, HIGH_BYTE, FIRST_ENTRY, END_ENTRY = range(4)
# What an attribute's code follows within one shard.
BY_ROW, BY_METER, BY_DATE = range(3)

Column = tuple[np.uint64, np.uint64, np.uint64]


@kernel
def column_at(columns: Array, at: int) -> Column:
    """Read before a loop, so that it stays in registers."""
    low, high, first = columns[at, LOW_BYTE], columns[at, HIGH_BYTE], columns[at, FIRST_ENTRY]
    return np.uint64(low), np.uint64(high), np.uint64(first)


@kernel
def entry_of(codes: Array, column: Column, row: int) -> np.uint64:
    low, high, first = column
    entry = np.uint64(first + codes[low, row])
    return np.uint64(entry + np.uint64(256) * codes[high, row]) if high != low else entry
