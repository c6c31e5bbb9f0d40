"""Search the ways to divide one attribute's bins between children.

`groups` is (bins, 2 * points) float64 (see `criteria`), for the bins that have rows in the node.
A candidate counts only if each of its sides has enough meters and dates by `Coverage`. Every search
returns the best gain, and each bin's side.
"""

import numpy as np

from engine.growth.histogram.binning import ARCS, SUBSETS
from engine.growth.histogram.coverage import count_dates, count_meters
from engine.growth.splitting.criteria import TIE, split_gain
from engine.jit import Array, kernel

# For each bin its meter sketch, its number of rows and its set of dates; then min_meters and
# min_dates.
Coverage = tuple[Array, Array, Array, int, int]


@kernel
def side_covers_enough(coverage: Coverage, sides: Array, side: int) -> bool:
    meter_sketch, rows, date_sets, min_meters, min_dates = coverage
    return (
        count_meters(meter_sketch, rows, sides, side, min_meters) == min_meters
        and count_dates(date_sets, sides, side, min_dates) == min_dates
    )


@kernel
def covers_enough(coverage: Coverage, sides: Array) -> bool:
    enough = True
    # A loop, since Numba would compile the call anew for each side given as a constant.
    for side in range(2):
        enough = enough and side_covers_enough(coverage, sides, side)
    return enough


@kernel
def totals_by_side(groups: Array, sides: Array) -> Array:
    totals = np.zeros((max(2, sides.max() + 1), groups.shape[1]))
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
    """Start with every bin on side 1, and try the partition that follows each flip."""
    sides = np.ones(len(groups), np.int8)
    totals = totals_by_side(groups, sides)
    left, right = totals[0], totals[1]
    best_gain, best_sides = 0.0, sides.copy()
    for group in flips:
        flip(groups, group, sides, left, right)
        gain = split_gain(left, right, entropy)
        if gain > best_gain * (1 + TIE) and covers_enough(coverage, sides):
            best_gain, best_sides = gain, sides.copy()
    return best_gain, best_sides


@kernel
def flips_for(way: int, n_groups: int, has_missing: bool) -> Array:
    if way == SUBSETS:
        return flips_for_subsets(n_groups)
    if way == ARCS:
        return flips_for_arcs(n_groups, has_missing)
    return flips_for_cuts(n_groups, has_missing)


@kernel
def flips_for_cuts(n_groups: int, has_missing: bool) -> Array:
    """Every cut. Missing values, in bin 0, join the high side, stand alone, then join the low."""
    first = int(has_missing)
    flips = np.empty((n_groups - first) * (1 + first), np.int64)
    for step in range(len(flips)):
        flips[step] = first + step % (n_groups - first)
    return flips


@kernel
def flips_for_arcs(n_groups: int, has_missing: bool) -> Array:
    """Every arc against the rest, with missing values on either side."""
    first = int(has_missing)
    flips = np.empty(2 * n_groups * (n_groups + 1), np.int64)
    count = 0
    for _ in range(1 + first):
        for start in range(first, n_groups):
            # Grow an arc to the end, then undo it. Arcs round the end are the others' complements.
            for step in range(2 * (n_groups - start)):
                flips[count] = start + step % (n_groups - start)
                count += 1
        flips[count] = 0
        count += 1
    return flips[: count - 1]


@kernel
def flips_for_subsets(n_groups: int) -> Array:
    """Every partition, one flip apart (a Gray code)."""
    flips = np.zeros(2 ** (n_groups - 1) - 1, np.int64)
    for step in range(1, len(flips) + 1):
        while not step >> flips[step - 1] & 1:
            flips[step - 1] += 1
    return flips


def child_for_each(groups: Array, coverage: Coverage, entropy: bool) -> tuple[float, Array]:
    """Give each bin a child. Those that cover too little share one, or else join the lightest."""

    def has_enough(chosen: Array) -> bool:
        return side_covers_enough(coverage, chosen.astype(np.int8), 1)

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
