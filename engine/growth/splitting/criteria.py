"""What a split is worth. A group of rows is one vector: its sums, then its weight in each slot."""

import numpy as np

from engine.jit import Array, kernel, summing_kernel

# Gains this close count as equal, and the earlier candidate keeps its place.
TIE = 1e-9


@kernel
def split_gain(left: Array, right: Array, entropy: bool) -> float:
    """The inertia of classes is their Gini impurity, so that needs no criterion of its own."""
    return _entropy_removed(left, right) if entropy else _inertia_removed(left, right)


@kernel
def _entropy_removed(left: Array, right: Array) -> float:
    n_classes = len(left) // 2
    on_left, on_right = left[:n_classes].sum(), right[:n_classes].sum()
    gain = 0.0
    for index in range(n_classes):
        share = (left[index] + right[index]) / (on_left + on_right)
        if left[index] > 0:
            gain += left[index] * np.log(left[index] / (on_left * share))
        if right[index] > 0:
            gain += right[index] * np.log(right[index] / (on_right * share))
    return gain


@summing_kernel
def _inertia_removed(left: Array, right: Array) -> float:
    """wL * wR / (wL + wR) * (meanL - meanR)^2, added over the slots."""
    points = len(left) // 2
    left_weights, right_weights = left[points:], right[points:]
    gain = 0.0
    for slot in range(points):
        left_weight, right_weight = left_weights[slot], right_weights[slot]
        difference = left[slot] * right_weight - right[slot] * left_weight
        divisor = left_weight * right_weight * (left_weight + right_weight)
        # Weights are whole numbers, and where one is 0 so is the difference.
        gain += difference * difference / max(divisor, 1.0)
    return gain


@summing_kernel
def agreement(left: Array, right: Array, other_left: Array, other_right: Array) -> float:
    """The squared cosine between two splits' differences of means; 0 if they point apart."""
    points = len(left) // 2
    product = size = other_size = 0.0
    for slot in range(points):
        at = np.uint64(points + slot)
        if min(left[at], right[at], other_left[at], other_right[at]) > 0:
            difference = left[slot] / left[at] - right[slot] / right[at]
            other = other_left[slot] / other_left[at] - other_right[slot] / other_right[at]
            product += difference * other
            size += difference * difference
            other_size += other * other
    return product * product / (size * other_size) if product > 0 else 0.0
