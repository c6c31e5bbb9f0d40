"""Prove that a side of a split has enough distinct meters, without a further pass.

Counts of meters do not add over bins, since one meter lies on both sides of "weekend". So each
bin remembers the first `floor` meters that it meets. The bins of one side then name `floor`
different meters exactly when the side has that many: either one bin is full, or every list is
complete. Which meters are remembered depends on the order of shards; the answer does not.
"""

import numpy as np

from engine.growth.histogram.kernels import Columns, read_codes
from engine.jit import Array, kernel

# Marks a free place in a list. Keys are made odd, so that none equals it.
FREE = 0


@kernel
def add_witnesses(witnesses: Array, counts: Array, rows: Array, columns: Columns) -> None:
    """`witnesses` is (lines, floor) uint64, and `counts` how many each line holds."""
    codes, meter_keys, by_meter, first_bytes, first_lines = columns
    floor = witnesses.shape[1]
    first_rows = np.empty(len(rows), np.uint32)
    n_meters = np.uint64(0)
    previous = np.uint64(FREE)
    for row in rows:
        key = meter_keys[row] | np.uint64(1)
        first_rows[n_meters] = row
        n_meters += np.uint64(key != previous)
        previous = key
    found = np.empty(len(rows), np.uint16)
    for attribute in range(len(by_meter)):
        visited = first_rows[:n_meters] if by_meter[attribute] else rows
        read_codes(codes[first_bytes[attribute] : first_bytes[attribute + 1]], visited, found)
        first_line = np.uint64(first_lines[attribute])
        for index in range(len(visited)):
            line = first_line + found[index]
            count = counts[line]
            if count < floor:
                key = meter_keys[visited[index]] | np.uint64(1)
                # A meter's rows are adjacent, so it can only be the latest one in the list.
                if count == 0 or witnesses[line, count - 1] != key:
                    witnesses[line, count] = key
                    counts[line] += 1


@kernel
def merge_witnesses(witnesses: Array, counts: Array, others: Array, other_counts: Array) -> None:
    """No meter is in two shards, so the lists have none in common."""
    for line in range(len(counts)):
        for index in range(min(other_counts[line], witnesses.shape[1] - counts[line])):
            witnesses[line, counts[line]] = others[line, index]
            counts[line] += 1


@kernel
def count_meters(witnesses: Array, rows: Array, sides: Array, side: int, limit: int) -> int:
    """The distinct meters in the bins of one side, counted no further than `limit`.

    Without witnesses, each row is a meter.
    """
    count = 0
    if witnesses.shape[1] == 0:
        for line in range(len(sides)):
            count += rows[line] if sides[line] == side else 0
        return min(count, limit)
    size = 4
    while size < 2 * limit:
        size *= 2
    seen = np.zeros(size, np.uint64)
    for line in range(len(sides)):
        if sides[line] != side:
            continue
        for index in range(witnesses.shape[1]):
            key = witnesses[line, index]
            place = np.int64(key >> np.uint64(8)) & (size - 1)
            while key != FREE and seen[place] != FREE and seen[place] != key:
                place = (place + 1) & (size - 1)
            if key != FREE and seen[place] == FREE:
                seen[place] = key
                count += 1
                if count == limit:
                    return count
    return count
