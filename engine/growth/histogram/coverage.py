"""Prove that a side of a split has enough distinct meters and dates, without a further pass.

Counts of meters do not add over bins, since one meter lies on both sides of "weekend". So each bin
keeps a sketch: the first `min_meters` meters that it meets. A side's sketches name that many
different meters exactly when the side has that many, because either one sketch is full or all are
complete. Which meters are kept depends on the order of shards, but the answer does not.

In the same way each bin has a set of dates, one bit for each, which is either complete or holds at
least `min_dates`.
"""

import numpy as np

from engine.growth.histogram.columns import BY_DATE, BY_METER, column_at, entry_of
from engine.growth.histogram.node_rows import END, REQUEST, START
from engine.intrinsics import empty, zeros
from engine.jit import Array, kernel

# Marks a free place in a list. Keys are made odd, so that none equals it.
FREE = 0


@kernel
def add_coverage(
    sketches: Array,
    counts: Array,
    date_sets: Array,
    nodes: Array,
    rows: Array,
    codes: Array,
    columns: Array,
    follows: Array,
    meter_keys: Array,
    counted: Array,
    days: Array,
    day_bits: Array,
    min_dates: int,
) -> None:
    """`sketches` is (requests, entries, min_meters), and `counts` says how full each one is.

    `date_sets` is (requests, entries, words), and `day_bits` has the bit of each of the `days`.
    """
    min_meters, n_words = sketches.shape[2], date_sets.shape[2]
    # An attribute of the meter needs only a meter's first few dates, and one of the date only a
    # date's first few meters. These are the rows to visit for each.
    of_meters, of_dates = empty(len(rows), np.uint32), empty(len(rows), np.uint32)
    # By day: the latest node that had it, the meters that it lacks there, and the latest of them.
    by_day = zeros((len(day_bits), 3), np.int64)
    meter_of_bit, meter = zeros(64 * n_words, np.int64), 0
    for node in range(len(nodes)):
        request, start, end = np.uint64(nodes[node, REQUEST]), nodes[node, START], nodes[node, END]
        n_of_meters = n_of_dates = n_dates = 0
        previous, has_counted = np.uint64(FREE), False
        for index in range(start, end):
            row = rows[np.uint64(index)]
            key, is_counted = meter_keys[row] | np.uint64(1), not len(counted) or counted[row]
            if key != previous:
                previous, meter, n_dates, has_counted = key, meter + 1, 0, False
            if n_dates < min_dates or (is_counted and not has_counted):
                of_meters[n_of_meters] = row
                n_of_meters, has_counted = n_of_meters + 1, has_counted or is_counted
                n_dates += not n_words or meter_of_bit[day_bits[days[row]]] != meter
                if n_words:
                    meter_of_bit[day_bits[days[row]]] = meter
            if len(days) and (by_day[days[row], 0] != node + 1 or by_day[days[row], 1] > 0):
                day = days[row]
                of_dates[n_of_dates] = row
                n_of_dates += 1
                if by_day[day, 0] != node + 1:
                    by_day[day, 0], by_day[day, 1] = node + 1, 0
                    # Earlier shards have mostly filled the date's sketches already.
                    for at in range(len(columns)):
                        if follows[at] == BY_DATE:
                            entry = entry_of(codes, column_at(columns, at), row)
                            if counts[request, entry] < min_meters:
                                by_day[day, 1] = min_meters
                if is_counted and by_day[day, 2] != meter:
                    by_day[day, 1], by_day[day, 2] = by_day[day, 1] - 1, meter

        for at in range(len(columns)):
            column, visited, first, last = column_at(columns, at), rows, start, end
            if follows[at] == BY_METER:
                visited, first, last = of_meters, 0, n_of_meters
            elif follows[at] == BY_DATE:
                visited, first, last = of_dates, 0, n_of_dates
            for index in range(first, last):
                row = visited[np.uint64(index)]
                entry = entry_of(codes, column, row)
                if n_words:
                    bit = np.uint64(day_bits[days[row]])
                    word, place = bit >> np.uint64(6), bit & np.uint64(63)
                    date_sets[request, entry, word] |= np.uint64(1) << place
                count = counts[request, entry]
                if count < min_meters and (not len(counted) or counted[row]):
                    key = meter_keys[row] | np.uint64(1)
                    # A meter's rows are adjacent, so it can only be the latest one in the list.
                    if count == 0 or sketches[request, entry, count - 1] != key:
                        sketches[request, entry, count] = key
                        counts[request, entry] += 1


def merge_sketches(sketches: Array, counts: Array, others: Array, other_counts: Array) -> None:
    """No meter is in two shards, so the lists have none in common."""
    size = sketches.shape[-1]
    wanting = np.nonzero((counts < size) & (other_counts > 0))
    places = np.arange(size) - counts[wanting][:, None]
    following = np.take_along_axis(others[wanting], places.clip(min=0), axis=1)
    sketches[wanting] = np.where(places < 0, sketches[wanting], following)
    np.minimum(counts + other_counts, size, out=counts)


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
    seen = zeros(size, np.uint64)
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


@kernel
def count_dates(date_sets: Array, sides: Array, side: int, limit: int) -> int:
    """Count the distinct dates on one side, up to `limit`. With no sets, there are enough."""
    if date_sets.shape[1] == 0:
        return limit
    seen, count = zeros(date_sets.shape[1], np.uint64), 0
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
