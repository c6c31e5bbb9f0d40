"""A slow float64 curve tree, written straight from the definitions, to check the engine against."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd


def mean_curve(curves, weights):
    slot_weights = weights[:, None] * ~np.isnan(curves)
    with np.errstate(invalid="ignore"):
        return np.nansum(slot_weights * curves, axis=0) / slot_weights.sum(axis=0)


def inertia(curves, weights):
    return np.nansum(weights[:, None] * (curves - mean_curve(curves, weights)) ** 2)


def gain(curves, weights, left):
    parts = inertia(curves[left], weights[left]) + inertia(curves[~left], weights[~left])
    return inertia(curves, weights) - parts


def candidate_groups(column, cyclic):
    """Every set of values that may go one way."""
    values = column.dropna().unique()
    if pd.api.types.is_numeric_dtype(column) or getattr(column.dtype, "ordered", False):
        values = list(pd.Series(values).sort_values())
        starts = range(len(values)) if cyclic else [0]
        return [values[start:end] for start in starts for end in range(start, len(values) + 1)]
    return [group for size in range(len(values) + 1) for group in combinations(values, size)]


@dataclass
class Node:
    rows: np.ndarray
    mean: np.ndarray
    attribute: str | None = None
    gain: float = 0.0
    left: np.ndarray | None = None
    children: list = field(default_factory=list)


def grow(X, Y, weights, meters, n_leaves, min_meters, cyclic=()):
    """The forks in the order of their making, and the leaves."""

    def make_node(rows, parent_mean):
        curves, row_weights = Y[rows], weights[rows]
        mean = mean_curve(curves, row_weights)
        node = Node(rows, np.where(np.isnan(mean), parent_mean, mean))
        for name, column in X.iloc[rows].items():
            missing = column.isna().to_numpy()
            for group in candidate_groups(column, name in cyclic):
                listed = column.isin(group).to_numpy()
                for left in (listed, listed | missing) if missing.any() else (listed,):
                    sides = meters[rows[left]], meters[rows[~left]]
                    if min(len(set(side)) for side in sides) >= min_meters:
                        found = gain(curves, row_weights, left)
                        if found > node.gain * (1 + 1e-9) + 1e-12:
                            node.attribute, node.gain, node.left = name, found, left
        return node

    forks, leaves = [], [make_node(np.arange(len(X)), np.nan)]
    while len(leaves) < n_leaves and any(leaf.attribute for leaf in leaves):
        fork = leaves.pop(int(np.argmax([leaf.gain for leaf in leaves])))
        fork.children = [make_node(fork.rows[side], fork.mean) for side in (fork.left, ~fork.left)]
        forks.append(fork)
        leaves += fork.children
    return forks, leaves
