"""Divide a category's levels in two: exactly when they are few, else from a few good starts."""

import numpy as np

from engine.growth.bins import EXACT_LEVELS
from engine.growth.criteria import TIE, agreement, split_gain
from engine.growth.partitions import (
    Meters,
    best_along,
    flip,
    flips_for_subsets,
    has_enough_meters,
    totals_by_side,
)
from engine.growth.starts import level_means, take_component, ward_sides
from engine.jit import Array, kernel, summing_kernel

COMPONENTS = 3


def divide_levels(
    groups: Array, meters: Meters, has_missing: bool, entropy: bool
) -> tuple[float, Array]:
    if len(groups) - has_missing <= EXACT_LEVELS:
        return best_along(groups, meters, flips_for_subsets(len(groups)), entropy)
    means, weights = level_means(groups)
    best = _move_singles(groups, meters, ward_sides(means, weights), entropy)
    for _ in range(COMPONENTS):
        found = _from_next_component(groups, meters, means, weights, entropy)
        best = found if found[0] > best[0] * (1 + TIE) else best
    return best


def _from_next_component(
    groups: Array, meters: Meters, means: Array, weights: Array, entropy: bool
) -> tuple[float, Array]:
    order = take_component(means, weights).argsort(kind="stable")
    return _move_singles(groups, meters, best_along(groups, meters, order, entropy)[1], entropy)


def cross_fitted_gain(halves: Array, entropy: bool) -> float:
    """Group the levels on one half of the rows and score that on the other, both ways round.

    `halves` is (levels, 2, 2 * points). Only as much of the gain counts as lies in the direction
    that the first half predicted, so that noise scores next to nothing.
    """
    points = halves.shape[2] // 2
    score = 0.0
    for half in range(2):
        seen = halves[:, half, points:].any(axis=1)
        grouped, scored = halves[seen, half], np.ascontiguousarray(halves[:, 1 - half])
        if len(grouped) < 2:
            continue
        no_floor = (np.empty((len(grouped), 0), np.uint64), np.ones(len(grouped), np.int64), 1)
        # One start is enough to tell a pattern from chance.
        sides = _from_next_component(grouped, no_floor, *level_means(grouped), entropy)[1]
        expected = totals_by_side(grouped, sides)
        all_sides = np.full(len(halves), expected[:, points:].sum(axis=1).argmax(), np.int8)
        all_sides[seen] = sides
        found = totals_by_side(scored, all_sides)
        score += split_gain(found[0], found[1], entropy) * agreement(*expected, *found)
    return score


@summing_kernel
def gain_limit(groups: Array) -> float:
    """The inertia between all of the groups, which no way of joining them can exceed."""
    points = groups.shape[1] // 2
    total = totals_by_side(groups, np.zeros(len(groups), np.int8))[0]
    mean = total[:points] / np.maximum(total[points:], 1.0)
    limit = 0.0
    for group in range(len(groups)):
        weights = groups[group, points:]
        for slot in range(points):
            excess = groups[group, slot] - mean[slot] * weights[slot]
            limit += excess * excess / max(weights[slot], 1.0)
    return limit


@kernel
def _move_singles(
    groups: Array, meters: Meters, sides: Array, entropy: bool
) -> tuple[float, Array]:
    """Move one level at a time while the gain rises."""
    totals = totals_by_side(groups, sides)
    left, right = totals[0], totals[1]
    best_gain = split_gain(left, right, entropy) if has_enough_meters(meters, sides) else 0.0
    improved = True
    while improved:
        improved = False
        for group in range(len(groups)):
            flip(groups, group, sides, left, right)
            gain = split_gain(left, right, entropy)
            if gain > best_gain * (1 + TIE) and has_enough_meters(meters, sides):
                best_gain, improved = gain, True
            else:
                flip(groups, group, sides, left, right)
    return best_gain, sides
