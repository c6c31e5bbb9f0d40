"""Confidence intervals of mean curves, from the residuals of independent units."""

import numpy as np

from engine.intrinsics import empty, zeros
from engine.jit import Array, kernel

# The rows of a node's (3, points) sums over units.
UNITS, WEIGHTS, SQUARED_RESIDUALS = range(3)

EXACT_T = np.array([np.nan, 12.7062, 4.3027, 3.1824, 2.7764])


def t_95(degrees: Array) -> Array:
    """Student's t for a two-sided 95% interval; NaN with no degree of freedom."""
    inverse = 1 / np.maximum(degrees, 1)
    series = np.polyval([1.5895, 2.5558, 2.8225, 2.3723, 1.95996], inverse)
    return np.where(degrees < len(EXACT_T), EXACT_T[np.clip(degrees, 0, 4).astype(int)], series)


def margin(sums: Array) -> Array:
    """Half the width of the 95% interval in each slot; NaN where there is only one unit."""
    units = sums[UNITS]
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(sums[SQUARED_RESIDUALS] * units / (units - 1)) / sums[WEIGHTS]
        half_width: Array = t_95(units - 1) * error
    return half_width


@kernel
def add_units(
    sums: Array,
    starts: Array,
    leaves: Array,
    curves: Array,
    weights: Array,
    factors: Array,
    parents: Array,
    means: Array,
) -> None:
    """Add each unit's residual to the sums of every node that it has rows in.

    Unit u has the rows from `starts[u]` to `starts[u + 1]`. Nodes are numbered parents first, and
    -1 is the leaf of a row that does not count and the parent of the top node.
    """
    points = curves.shape[1]
    totals = zeros((len(parents), points), np.float64)
    masses = zeros((len(parents), points), np.float64)
    reached = zeros(len(parents), np.bool_)
    # The nodes that the current meter or week has reached, with parents before their children.
    touched = empty(len(parents), np.int64)
    for unit in range(len(starts) - 1):
        count = 0
        for row in range(starts[unit], starts[unit + 1]):
            if leaves[row] < 0:
                continue
            node, first = np.int64(leaves[row]), count
            while node >= 0 and not reached[node]:
                reached[node] = True
                touched[count] = node
                count += 1
                node = parents[node]
            for step in range((count - first) // 2):
                low, high = first + step, count - 1 - step
                touched[low], touched[high] = touched[high], touched[low]
            leaf, line = np.uint64(leaves[row]), np.uint64(row)
            weight, factor = weights[row], np.float64(factors[row])
            for slot in range(points):
                value = curves[line, slot] * factor
                totals[leaf, slot] += weight * value if value == value else 0.0
                masses[leaf, slot] += weight if value == value else 0.0
        for position in range(count - 1, -1, -1):
            own = np.uint64(touched[position])
            if parents[own] >= 0:
                parent = np.uint64(parents[own])
                for slot in range(points):
                    totals[parent, slot] += totals[own, slot]
                    masses[parent, slot] += masses[own, slot]
            for slot in range(points):
                residual = totals[own, slot] - masses[own, slot] * means[own, slot]
                sums[own, UNITS, slot] += masses[own, slot] > 0
                sums[own, WEIGHTS, slot] += masses[own, slot]
                sums[own, SQUARED_RESIDUALS, slot] += residual * residual
                totals[own, slot] = masses[own, slot] = 0.0
            reached[own] = False
