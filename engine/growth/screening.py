"""Look over all of a node's attributes in one call, so that Python deals only with the best."""

import numpy as np

from engine.growth.bins import EXACT_LEVELS, MISSING_BIN, SUBSETS
from engine.growth.categories import gain_limit
from engine.growth.layout import MISSING_WEIGHTS, ROWS, WEIGHT
from engine.growth.partitions import best_along, flips_for
from engine.jit import Array, kernel


@kernel
def gain_limits(
    sums: Array,
    witnesses: Array,
    first_lines: Array,
    ways: Array,
    cross_fitted: Array,
    points: int,
    has_gaps: bool,
    floor: int,
) -> Array:
    """The most inertia that each attribute can remove. It is exact but for many levels."""
    limits = np.zeros(len(ways))
    # Numba would compile the kernels below once more for a plain False.
    no = len(ways) < 0
    for attribute in range(len(ways)):
        first, end = first_lines[attribute], first_lines[attribute + 1]
        codes_a_bin = 1 + int(cross_fitted[attribute])
        groups, rows, present = as_groups(sums[first:end], codes_a_bin, points, has_gaps, no)
        if len(present) < 2:
            continue
        has_missing = present[0] == MISSING_BIN
        if codes_a_bin > 1 or (
            ways[attribute] == SUBSETS and len(groups) - has_missing > EXACT_LEVELS
        ):
            limits[attribute] = gain_limit(groups)
            continue
        own = np.empty((len(present), witnesses.shape[1]), np.uint64)
        for group in range(len(present)):
            for index in range(witnesses.shape[1]):
                own[group, index] = witnesses[first + present[group], index]
        flips = flips_for(ways[attribute], len(groups), has_missing)
        limits[attribute] = best_along(groups, (own, rows, floor), flips, no)[0]
    return limits


@kernel
def as_groups(
    lines: Array, lines_a_group: int, points: int, has_gaps: bool, keep_empty: bool
) -> tuple[Array, Array, Array]:
    """Lines of sums as the criteria take them; with each group's rows, and its position."""
    n_groups = len(lines) // lines_a_group
    groups = np.zeros((n_groups, 2 * points))
    rows = np.zeros(n_groups, np.int64)
    positions = np.zeros(n_groups, np.int64)
    count = 0
    for position in range(n_groups):
        sums, weights = groups[count, :points], groups[count, points:]
        occupied = keep_empty
        for line in lines[position * lines_a_group : (position + 1) * lines_a_group]:
            if line[points + WEIGHT] or line[points + ROWS]:
                occupied = True
                rows[count] += line[points + ROWS]
                weight, missing = line[points + WEIGHT], line[points + MISSING_WEIGHTS :]
                for slot in range(points):
                    sums[slot] += line[slot]
                    weights[slot] += weight - missing[slot] if has_gaps else weight
        positions[count] = position
        count += occupied
    return groups[:count], rows[:count], positions[:count]
