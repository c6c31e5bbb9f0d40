"""Prove that a side of a split has enough distinct dates, without a further pass.

Each entry of a histogram has a set of dates, one bit for each. A set is either complete or holds at
least `min_dates`, so a side's sets have that many between them exactly when the side does.
"""

import numpy as np

from engine.growth.histogram.kernels import Columns, read_codes
from engine.jit import Array, kernel


@kernel
def add_dates(
    date_sets: Array, rows: Array, days: Array, columns: Columns, by_date: Array, min_dates: int
) -> None:
    """`date_sets` is (entries, words) uint64, and `days` is each row's bit in a set."""
    codes, meter_keys, by_meter, first_bytes, first_entries = columns
    # An attribute of the date needs only one row of each date, and one of the meter only the first
    # few dates of each meter.
    of_dates, of_meters = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    latest_meter = np.zeros(64 * date_sets.shape[1], np.uint32)
    n_of_dates = n_of_meters = meter = n_own = 0
    for index in range(len(rows)):
        row = rows[index]
        if index == 0 or meter_keys[row] != meter_keys[rows[index - 1]]:
            meter, n_own = meter + 1, 0
        previous, latest_meter[days[row]] = latest_meter[days[row]], meter
        if previous == 0:
            of_dates[n_of_dates] = row
            n_of_dates += 1
        if n_own < min_dates and previous != meter:
            of_meters[n_of_meters] = row
            n_of_meters, n_own = n_of_meters + 1, n_own + 1

    found = np.empty(len(rows), np.uint16)
    for attribute in range(len(by_meter)):
        visited = of_meters[:n_of_meters] if by_meter[attribute] else rows
        visited = of_dates[:n_of_dates] if by_date[attribute] else visited
        read_codes(codes[first_bytes[attribute] : first_bytes[attribute + 1]], visited, found)
        own_sets = date_sets[first_entries[attribute] :]
        for index in range(len(visited)):
            day = np.uint64(days[visited[index]])
            own_sets[found[index], day >> np.uint64(6)] |= np.uint64(1) << (day & np.uint64(63))


@kernel
def count_dates(date_sets: Array, sides: Array, side: int, limit: int) -> int:
    """Count the distinct dates on one side, up to `limit`. With no sets, there are enough."""
    if date_sets.shape[1] == 0:
        return limit
    seen, count = np.zeros(date_sets.shape[1], np.uint64), 0
    for entry in range(len(sides)):
        for word in range(len(seen) if sides[entry] == side else 0):
            new = date_sets[entry, word] & ~seen[word]
            seen[word] |= new
            while new:
                new &= new - np.uint64(1)
                count += 1
                if count == limit:
                    return count
    return count
