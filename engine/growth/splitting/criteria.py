"""What a split is worth. A group of rows is one vector: its sums, then its weight in each slot."""

import math

import numpy as np

from engine.jit import Array, summing_kernel

# Gains this close count as equal, and the earlier candidate keeps its place.
TIE = 1e-9


@summing_kernel
def split_gain(left: Array, right: Array, entropy: bool) -> float:
    """The inertia of classes is their Gini impurity, so that needs no criterion of its own."""
    points, gain = len(left) // 2, 0.0
    if entropy:
        on_left = on_right = 0.0
        for index in range(points):
            on_left, on_right = on_left + left[index], on_right + right[index]
        for index in range(points):
            share = (left[index] + right[index]) / (on_left + on_right)
            if left[index] > 0:
                gain += left[index] * math.log(left[index] / (on_left * share))
            if right[index] > 0:
                gain += right[index] * math.log(right[index] / (on_right * share))
        return gain
    # wL * wR / (wL + wR) * (meanL - meanR)^2, added over the slots.
    for slot in range(points):
        left_weight, right_weight = left[np.uint64(points + slot)], right[np.uint64(points + slot)]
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
