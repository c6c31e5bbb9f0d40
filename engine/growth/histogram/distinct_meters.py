"""Prove that a side of a split has enough distinct meters, without a further pass.

Counts of meters do not add over bins, since one meter lies on both sides of "weekend". So each bin
keeps a sketch: the first `min_meters` meters that it meets. A side's sketches name that many
different meters exactly when the side has that many, because either one sketch is full or all are
complete. Which meters are kept depends on the order of shards, but the answer does not.
"""

import numpy as np

from engine.growth.histogram.kernels import Columns, read_codes
from engine.jit import Array, kernel

# Marks a free place in a list. Keys are made odd, so that none equals it.
FREE = 0


@kernel
def add_to_sketch(meter_sketch: Array, counts: Array, rows: Array, columns: Columns) -> None:
    """`meter_sketch` is (entries, min_meters) uint64, and `counts` says how full each entry is."""
    codes, meter_keys, by_meter, first_bytes, first_entries = columns
    min_meters = meter_sketch.shape[1]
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
        first_entry = np.uint64(first_entries[attribute])
        for index in range(len(visited)):
            entry = first_entry + found[index]
            count = counts[entry]
            if count < min_meters:
                key = meter_keys[visited[index]] | np.uint64(1)
                # A meter's rows are adjacent, so it can only be the latest one in the list.
                if count == 0 or meter_sketch[entry, count - 1] != key:
                    meter_sketch[entry, count] = key
                    counts[entry] += 1


@kernel
def merge_sketches(meter_sketch: Array, counts: Array, others: Array, other_counts: Array) -> None:
    """No meter is in two shards, so the lists have none in common."""
    for entry in range(len(counts)):
        for index in range(min(other_counts[entry], meter_sketch.shape[1] - counts[entry])):
            meter_sketch[entry, counts[entry]] = others[entry, index]
            counts[entry] += 1


@kernel
def count_meters(meter_sketch: Array, rows: Array, sides: Array, side: int, limit: int) -> int:
    """Count the distinct meters on one side, up to `limit`. With no sketch, rows are meters."""
    count = 0
    if meter_sketch.shape[1] == 0:
        for entry in range(len(sides)):
            count += rows[entry] if sides[entry] == side else 0
            if count >= limit:
                return limit
        return count
    size = 4
    while size < 2 * limit:
        size *= 2
    seen = np.zeros(size, np.uint64)
    for entry in range(len(sides)):
        if sides[entry] != side:
            continue
        for index in range(meter_sketch.shape[1]):
            key = meter_sketch[entry, index]
            place = np.int64(key >> np.uint64(8)) & (size - 1)
            while key != FREE and seen[place] != FREE and seen[place] != key:
                place = (place + 1) & (size - 1)
            if key != FREE and seen[place] == FREE:
                seen[place] = key
                count += 1
                if count == limit:
                    return count
    return count
