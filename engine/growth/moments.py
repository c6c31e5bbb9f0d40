"""Float64 sums of curves by leaf, from which means and inertia follow for any node."""

from collections.abc import Iterable, Mapping

import numpy as np

from engine.intrinsics import ROWS_AHEAD, prefetch_row
from engine.jit import Array, frozen, kernel
from engine.tree.routes import NO_NODE, Fork

# The rows of a node's (3, points) moments.
WEIGHTS, SUMS, SQUARES = range(3)


def add_moments(
    moments: Array,
    node_of_row: Array,
    curves: Array,
    weights: Array | None,
    factors: Array | None,
    centre: Array,
) -> None:
    """Add each row, times its factor and less the centre, to its node's moments."""
    _add_moments(
        moments,
        node_of_row,
        frozen(curves),
        frozen(np.empty(0) if weights is None else weights),
        frozen(np.empty(0, np.float32) if factors is None else factors),
        centre,
    )


def add_up(values: Array, nodes: Mapping[int, Fork], order: Iterable[int]) -> None:
    """Give each fork the total of its children. `values` is indexed by node id."""
    for fork in reversed(list(order)):
        values[fork] = values[list(nodes[fork].children)].sum(axis=0)


def mean_of(moments: Array) -> Array:
    """Less the centre; NaN in slots without weight."""
    empty = np.full(moments.shape[1], np.nan)
    mean: Array = np.divide(moments[SUMS], moments[WEIGHTS], out=empty, where=moments[WEIGHTS] > 0)
    return mean


def inertia_about(moments: Array, mean: Array) -> Array:
    """By slot, about a mean that is less the same centre. Slots where it is NaN add nothing."""
    inertia = moments[SQUARES] - 2 * mean * moments[SUMS] + mean * mean * moments[WEIGHTS]
    return np.fmax(inertia, 0.0)  # type: ignore[no-any-return]


@kernel
def _add_moments(
    moments: Array, node_of_row: Array, curves: Array, weights: Array, factors: Array, centre: Array
) -> None:
    # Complete curves weigh the same in every slot, so one number a node will do for them.
    complete = np.zeros(len(moments))
    for row in range(len(curves)):
        if node_of_row[row] == NO_NODE:
            continue
        node = np.uint64(node_of_row[row])
        prefetch_row(curves, min(row + ROWS_AHEAD, len(curves) - 1))
        weight = weights[row] if len(weights) else 1.0
        factor = np.float64(factors[row]) if len(factors) else 1.0
        has_gap = False
        for slot in range(curves.shape[1]):
            value = curves[row, slot] * factor - centre[slot]
            has_gap |= value != value
            value = value if value == value else 0.0
            moments[node, SUMS, slot] += weight * value
            moments[node, SQUARES, slot] += weight * value * value
        if not has_gap:
            complete[node] += weight
            continue
        for slot in range(curves.shape[1]):
            moments[node, WEIGHTS, slot] += 0.0 if np.isnan(curves[row, slot]) else weight
    for index in range(len(moments)):
        for slot in range(curves.shape[1]):
            moments[index, WEIGHTS, slot] += complete[index]
