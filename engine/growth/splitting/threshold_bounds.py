"""Skip the thresholds that cannot be the best, for entropy and Gini. The split stays the same.

Cuts are tried at ever finer samples of end points. The interval between two is dropped if it
holds one class (impurity is concave along it, so an end is as good), or if a lower bound on its
impurity cannot beat the best so far; otherwise it is halved. Empty bins never get this far.
"""

import math

import numpy as np

from engine.growth.splitting.candidates import Coverage, covers_enough
from engine.growth.splitting.criteria import TIE, split_gain
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# Bounds on intervals longer than this share of the bins are too loose to be worth having.
LONGEST_BOUNDED = 1 / 2
# Intervals are dropped only when they lose by far more than rounding, and more than a tie.
MARGIN = 1e-6


@kernel
def best_cut(
    groups: Array, coverage: Coverage, entropy: bool, to_beat: float
) -> tuple[float, Array, int]:
    """The best cut, if its gain reaches `to_beat`, and the number of evaluations that it took."""
    count = len(groups)
    below = zeros((count + 1, groups.shape[1]), np.float64)
    for group in range(count):
        below[group + 1] = below[group] + groups[group]
    total, sides = below[count], np.ones(count, np.int8)
    # By the number of bins on the left: the gain, or -1 if it is not tried or not allowed.
    gains = np.full(count + 1, -1.0)
    nothing = np.zeros_like(total)
    impurity = _least_impurity(total, nothing, nothing, entropy)

    intervals = [(0, count)]
    best, evaluations = to_beat, 0
    for start, end in intervals:
        if end - start < 2:
            continue
        if end - start <= count * LONGEST_BOUNDED + 1:
            inside = below[end] - below[start]
            if min(gains[start], gains[end]) >= 0 and _is_one_class(inside):
                continue
            # A bound costs as much as the gain of a single cut.
            if end - start > 2:
                evaluations += 1
                least = _least_impurity(below[start], inside, total - below[end], entropy)
                if impurity - least < best - MARGIN * impurity:
                    continue
        cut = (start + end) // 2
        sides[:cut], sides[cut:] = 0, 1
        if covers_enough(coverage, sides):
            evaluations += 1
            gains[cut] = split_gain(below[cut], total - below[cut], entropy)
            best = max(best, gains[cut])
        intervals.append((start, cut))
        intervals.append((cut, end))

    best, best_cut = 0.0, 0
    for cut in range(count):
        if gains[cut] > best * (1 + TIE):
            best, best_cut = gains[cut], cut
    sides[:best_cut], sides[best_cut:] = 0, 1
    return best, sides, evaluations


@kernel
def _is_one_class(group: Array) -> bool:
    n_classes = 0
    for index in range(len(group) // 2):
        n_classes += group[index] > 0
    return n_classes <= 1


@kernel
def _least_impurity(left: Array, inside: Array, right: Array, entropy: bool) -> float:
    """A lower bound on the two sides' impurity, however the rows inside are shared out.

    Impurity is concave. So a side that takes some of those rows gains at least their share of
    what it would gain from as many rows as there are inside, all of their class.
    """
    n_classes = len(left) // 2
    moving = inside[:n_classes].sum()
    on_left, on_right = left[:n_classes].sum(), right[:n_classes].sum()
    left_terms = right_terms = 0.0
    for index in range(n_classes):
        left_terms += _term(left[index], entropy)
        right_terms += _term(right[index], entropy)
    left_now = _impurity(on_left, left_terms, entropy)
    right_now = _impurity(on_right, right_terms, entropy)
    least = left_now + right_now
    for index in range(n_classes):
        if inside[index] > 0:
            more = _term(left[index] + moving, entropy) - _term(left[index], entropy)
            left_rise = _impurity(on_left + moving, left_terms + more, entropy) - left_now
            more = _term(right[index] + moving, entropy) - _term(right[index], entropy)
            right_rise = _impurity(on_right + moving, right_terms + more, entropy) - right_now
            least += inside[index] / moving * min(left_rise, right_rise)
    if entropy:
        return least
    # Gini's gain is an inertia, in units of a value squared over a weight.
    weight = left[n_classes] + inside[n_classes] + right[n_classes]
    return float(least * (on_left + on_right + moving) / weight)


@kernel
def _term(amount: float, entropy: bool) -> float:
    return amount * (math.log(max(amount, 1.0)) if entropy else amount)


@kernel
def _impurity(total: float, terms: float, entropy: bool) -> float:
    """A group's impurity, from its total weight and the sum of its classes' terms."""
    return _term(total, entropy) - terms if entropy else total - terms / max(total, 1.0)
