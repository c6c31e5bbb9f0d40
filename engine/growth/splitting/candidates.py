"""Search the ways to divide one attribute's bins between children.

`groups` is (bins, 2 * points) float64 (see `criteria`), for the bins that have rows in the node.
A candidate counts only if each of its sides has enough meters and dates by `Coverage`. Every search
returns the best gain, and each bin's side.
"""

import numpy as np

from engine.growth.histogram.binning import ARCS, SUBSETS
from engine.growth.histogram.coverage import count_dates, count_meters
from engine.growth.splitting.criteria import TIE, split_gain
from engine.intrinsics import empty, zeros
from engine.jit import Array, kernel

# For each bin its meter sketch, its number of rows and its set of dates; then min_meters and
# min_dates.
Coverage = tuple[Array, Array, Array, int, int]


@kernel
def covers_enough(coverage: Coverage, sides: Array) -> bool:
    """Whether each of the sides 0 and 1 does."""
    meter_sketch, rows, date_sets, min_meters, min_dates = coverage
    for side in range(2):
        if count_meters(meter_sketch, rows, sides, side, min_meters) < min_meters:
            return False
        if count_dates(date_sets, sides, side, min_dates) < min_dates:
            return False
    return True


@kernel
def totals_by_side(groups: Array, sides: Array) -> Array:
    n_sides = 2
    for group in range(len(groups)):
        n_sides = max(n_sides, sides[group] + 1)
    totals = zeros((n_sides, groups.shape[1]), np.float64)
    for group in range(len(groups)):
        side = np.uint64(sides[group])
        for column in range(groups.shape[1]):
            totals[side, column] += groups[group, column]
    return totals


@kernel
def flip(groups: Array, group: int, sides: Array, left: Array, right: Array) -> None:
    """Move a bin to the other side."""
    direction = 1.0 if sides[group] else -1.0
    sides[group] = 1 - sides[group]
    for column in range(len(left)):
        amount = direction * groups[group, column]
        left[column] += amount
        right[column] -= amount


@kernel
def best_along(
    groups: Array, coverage: Coverage, flips: Array, entropy: bool
) -> tuple[float, Array]:
    """Start with every bin on side 0, and try the partition that follows each flip."""
    sides, best_sides = zeros(len(groups), np.int8), empty(len(groups), np.int8)
    totals = totals_by_side(groups, sides)
    # The first bins to move are the lowest, so in the result they are side 0.
    left, right, best_gain = totals[0], totals[1], 0.0
    for group in range(len(groups)):
        best_sides[group] = 1
    for step in range(len(flips)):
        flip(groups, flips[step], sides, left, right)
        gain = split_gain(right, left, entropy)
        if gain > best_gain * (1 + TIE) and covers_enough(coverage, sides):
            best_gain = gain
            for group in range(len(groups)):
                best_sides[group] = 1 - sides[group]
    return best_gain, best_sides


@kernel
def flips_for(way: int, n_groups: int, has_missing: bool) -> Array:
    """The bins to move one by one, to pass through every partition that is allowed."""
    first = int(has_missing)
    n_known, count = n_groups - first, 0
    size = (1 << (n_groups - 1)) - 1 if way == SUBSETS else n_known * (1 + first)
    flips = empty(2 * n_groups * (n_groups + 1) if way == ARCS else size, np.int64)
    if way == ARCS:
        # Every arc against the rest, with missing values on either side.
        for _ in range(1 + first):
            for start in range(first, n_groups):
                # Grow an arc to the end, then undo it. Arcs round the end are the complements.
                for step in range(2 * (n_groups - start)):
                    flips[count] = start + step % (n_groups - start)
                    count += 1
            flips[count] = 0
            count += 1
        return flips[: count - 1]
    for step in range(size):
        # Every cut. Missing values, in bin 0, join the high side, stand alone, then join the low.
        flips[step] = first + step % n_known
        if way == SUBSETS:
            # Every partition instead, one flip apart (a Gray code).
            flips[step] = 0
            while not (step + 1) >> flips[step] & 1:
                flips[step] += 1
    return flips


def child_for_each(groups: Array, coverage: Coverage, entropy: bool) -> tuple[float, Array]:
    """Give each bin a child. Those that cover too little share one, or else join the lightest."""

    def has_enough(chosen: Array) -> bool:
        (meter_sketch, rows, date_sets, min_meters, min_dates), own = coverage, chosen.view(np.int8)
        n_meters = count_meters(meter_sketch, rows, own, 1, min_meters)
        return n_meters == min_meters and count_dates(date_sets, own, 1, min_dates) == min_dates

    sides = np.arange(len(groups))
    small = np.array([not has_enough(sides == group) for group in sides])
    if small.any():
        weights = np.where(small, np.inf, groups[:, groups.shape[1] // 2 :].sum(axis=1))
        sides[small] = small.argmax() if has_enough(small) else weights.argmin()
    sides = np.unique(sides, return_inverse=True)[1]
    # Splitting off one child after another adds up to the gain of them all.
    gain, rest = 0.0, groups.sum(axis=0)
    for child in range(sides.max()):
        total = groups[sides == child].sum(axis=0)
        rest -= total
        gain += split_gain(total, rest, entropy)
    return gain, sides
