"""Divide a category's levels in two: exactly when they are few, else from a few good starts."""

import numpy as np

from engine.growth.histogram.binning import EXACT_LEVELS, SUBSETS
from engine.growth.splitting.candidates import (
    Coverage,
    best_along,
    covers_enough,
    flip,
    flips_for,
    totals_by_side,
)
from engine.growth.splitting.criteria import TIE, agreement, split_gain
from engine.intrinsics import empty, zeros
from engine.jit import Array, kernel, summing_kernel

# Ward's merging takes time and memory that grow with the square of the levels.
WARD_LEVELS = 2000
COMPONENTS = 3
POWER_ITERATIONS = 12


def divide_levels(
    groups: Array, coverage: Coverage, has_missing: bool, entropy: bool
) -> tuple[float, Array]:
    if len(groups) - has_missing <= EXACT_LEVELS:
        return best_along(groups, coverage, flips_for(SUBSETS, len(groups), has_missing), entropy)
    means, weights = level_means(groups)
    best = 0.0, np.ones(len(groups), np.int8)
    if len(groups) - has_missing <= WARD_LEVELS:
        best = _move_singles(groups, coverage, ward_sides(means, weights), entropy)
    for _ in range(COMPONENTS):
        found = _from_next_component(groups, coverage, means, weights, entropy)
        best = found if found[0] > best[0] * (1 + TIE) else best
    return best


def _from_next_component(
    groups: Array, coverage: Coverage, means: Array, weights: Array, entropy: bool
) -> tuple[float, Array]:
    order = take_component(means, weights).argsort(kind="stable")
    return _move_singles(groups, coverage, best_along(groups, coverage, order, entropy)[1], entropy)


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
        nothing = np.empty((len(grouped), 0), np.uint64)
        no_minimum = (nothing, np.ones(len(grouped), np.int64), nothing, 1, 1)
        # One start is enough to tell a pattern from chance.
        sides = _from_next_component(grouped, no_minimum, *level_means(grouped), entropy)[1]
        expected = totals_by_side(grouped, sides)
        all_sides = np.full(len(halves), expected[:, points:].sum(axis=1).argmax(), np.int8)
        all_sides[seen] = sides
        found = totals_by_side(scored, all_sides)
        score += split_gain(found[0], found[1], entropy) * agreement(*expected, *found)
    return score


@kernel
def _mean_of(groups: Array) -> Array:
    """The mean curve of all the groups, with 0 in empty slots."""
    points, total = groups.shape[1] // 2, zeros(groups.shape[1], np.float64)
    for group in range(len(groups)):
        for column in range(len(total)):
            total[column] += groups[group, column]
    for slot in range(points):
        total[slot] /= max(total[points + slot], 1.0)
    return total[:points]


@summing_kernel
def gain_limit(groups: Array) -> float:
    """The inertia between all of the groups, which no way of joining them can exceed."""
    points = groups.shape[1] // 2
    mean, limit = _mean_of(groups), 0.0
    for group in range(len(groups)):
        weights = groups[group, points:]
        for slot in range(points):
            excess = groups[group, slot] - mean[slot] * weights[slot]
            limit += excess * excess / max(weights[slot], 1.0)
    return limit


@kernel
def _move_singles(
    groups: Array, coverage: Coverage, sides: Array, entropy: bool
) -> tuple[float, Array]:
    """Move one level at a time while the gain rises."""
    totals = totals_by_side(groups, sides)
    left, right = totals[0], totals[1]
    best_gain = split_gain(left, right, entropy) if covers_enough(coverage, sides) else 0.0
    improved = True
    while improved:
        improved = False
        for group in range(len(groups)):
            flip(groups, group, sides, left, right)
            gain = split_gain(left, right, entropy)
            if gain > best_gain * (1 + TIE) and covers_enough(coverage, sides):
                best_gain, improved = gain, True
            else:
                flip(groups, group, sides, left, right)
    return best_gain, sides


@summing_kernel
def level_means(groups: Array) -> tuple[Array, Array]:
    """Each level's mean curve less the node's (0 in empty slots), and its weight.

    One weight for all slots is exact without gaps. It is good enough for a first guess with them,
    since the moves that follow use the true gain.
    """
    count, points = len(groups), groups.shape[1] // 2
    node_mean = _mean_of(groups)
    means = empty((count, points), np.float64)
    weights = zeros(count, np.float64)
    for level in range(count):
        slot_weights = groups[level, points:]
        for slot in range(points):
            excess = groups[level, slot] - node_mean[slot] * slot_weights[slot]
            means[level, slot] = excess / max(slot_weights[slot], 1.0)
            weights[level] += slot_weights[slot]
    return means, weights


@kernel
def ward_sides(means: Array, level_weights: Array) -> Array:
    """Merge the two clusters whose merging loses least inertia, until two are left."""
    count = len(means)
    weights = level_weights.copy()
    losses = _merging_losses(means, weights)
    cluster_of = np.arange(count)
    nearest = zeros(count, np.int64)
    for cluster in range(count):
        nearest[cluster] = _least_in_row(losses, cluster)
    for _ in range(count - 2):
        kept = 0
        for cluster in range(count):
            if losses[cluster, nearest[cluster]] < losses[kept, nearest[kept]]:
                kept = cluster
        gone = nearest[kept]
        lost = losses[kept, gone]
        for other in range(count):
            # The Lance-Williams update. Infinity marks what is merged already, and stays.
            losses[kept, other] = (
                (weights[kept] + weights[other]) * losses[kept, other]
                + (weights[gone] + weights[other]) * losses[gone, other]
                - weights[other] * lost
            ) / (weights[kept] + weights[gone] + weights[other])
        weights[kept] += weights[gone]
        for other in range(count):
            losses[other, kept] = losses[kept, other]
            losses[gone, other] = losses[other, gone] = np.inf
            if cluster_of[other] == gone:
                cluster_of[other] = kept
        for other in range(count):
            # A merged cluster is never nearer than both of its parts were.
            if cluster_of[other] == other and (nearest[other] == kept or nearest[other] == gone):
                nearest[other] = _least_in_row(losses, other)
    sides = zeros(count, np.int8)
    for level in range(count):
        sides[level] = cluster_of[level] != cluster_of[0]
    return sides


@summing_kernel
def take_component(means: Array, weights: Array) -> Array:
    """Where each level lies along the first principal component, found by power iteration.

    The component is taken out of `means`, so that another call finds the next one.
    """
    count, points = means.shape
    scores = zeros(count, np.float64)
    start = 0
    for level in range(count):
        for slot in range(points):
            scores[level] += weights[level] * means[level, slot] ** 2
        if scores[level] > scores[start]:
            start = level
    direction = means[start].copy()
    for _ in range(POWER_ITERATIONS):
        length = 1e-300
        for slot in range(points):
            length += abs(direction[slot])
        following = zeros(points, np.float64)
        for level in range(count):
            score = 0.0
            for slot in range(points):
                score += means[level, slot] * direction[slot]
            scores[level] = score / length
            pull = weights[level] * scores[level]
            for slot in range(points):
                following[slot] += pull * means[level, slot]
        direction = following
    size = 1e-300
    for level in range(count):
        size += weights[level] * scores[level] ** 2
    for level in range(count):
        for slot in range(points):
            means[level, slot] -= scores[level] * direction[slot] / size
    return scores


@summing_kernel
def _merging_losses(means: Array, weights: Array) -> Array:
    losses = np.full((len(means), len(means)), np.inf)
    for first in range(len(means)):
        for second in range(first):
            distance = 0.0
            for slot in range(means.shape[1]):
                difference = means[first, slot] - means[second, slot]
                distance += difference * difference
            share = weights[first] * weights[second] / (weights[first] + weights[second])
            losses[first, second] = losses[second, first] = share * distance
    return losses


@kernel
def _least_in_row(matrix: Array, row: int) -> int:
    best, least = 0, np.inf
    for column in range(matrix.shape[1]):
        if matrix[row, column] < least:
            best, least = column, matrix[row, column]
    return best
