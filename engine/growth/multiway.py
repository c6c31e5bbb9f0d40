"""A child for each value of an attribute."""

import numpy as np

from engine.growth.criteria import split_gain
from engine.growth.partitions import Meters
from engine.growth.witnesses import count_meters
from engine.jit import Array


def child_for_each(groups: Array, meters: Meters, entropy: bool) -> tuple[float, Array]:
    """Values with too few meters share one child, or else join the lightest of the others."""
    witnesses, rows, floor = meters

    def has_enough(chosen: Array) -> bool:
        return count_meters(witnesses, rows, chosen.astype(np.int8), 1, floor) == floor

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
