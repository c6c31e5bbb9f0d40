"""Candidate thresholds for a numeric attribute: short decimals near its quantiles."""

import numpy as np

from engine.dataset.habits import WINDOWS
from engine.jit import Array

# How far from its quantile a threshold may move to lose digits, as a share of one bin.
SLACK = 0.25


def candidate_thresholds(
    values: Array, weights: Array, n_bins: int, centred: bool = False
) -> Array:
    """With `centred`, thresholds keep clear of the values, which suits uncertain numbers."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return np.empty(0)
    # Equal weights need not be put in order, and sorting alone is far quicker.
    order = known if weights.min() == weights.max() else known.take(values.take(known).argsort())
    ordered = np.sort(values.take(order))
    last_of_value = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    distinct = ordered.take(last_of_value)
    if len(distinct) <= n_bins:
        lows, highs = distinct[:-1], distinct[1:]
    else:
        weight_up_to = weights.take(order).cumsum().take(last_of_value)
        quantiles = np.arange(1, n_bins) + np.array([[-SLACK], [SLACK]])
        # The nudge keeps rounding in the sum of weights from deciding an exact hit.
        targets = quantiles / n_bins * weight_up_to[-1] * (1 - 1e-9)
        first, last = np.minimum(np.searchsorted(weight_up_to, targets), len(distinct) - 2)
        lows, highs = distinct[first], distinct[last + 1]
    if centred:
        lows, highs = (2 * lows + highs) / 3, (lows + 2 * highs) / 3
    return np.unique(list(map(shortest_decimal, lows.tolist(), highs.tolist())))


def habit_thresholds(name: str, values: Array, weights: Array, n_bins: int) -> Array:
    """Of two digits, since one that was fitted between two meters would give their load away."""
    if name in WINDOWS:
        # Even steps also cut in the gaps and the tails, where the distinct kinds of customer are.
        # Neighbouring windows offer further cuts, so each needs only half as many.
        thresholds = np.linspace(values.min(), values.max(), max(2, n_bins // 2) + 1)[1:-1]
    else:
        thresholds = candidate_thresholds(values, weights, n_bins, centred=True)
    return np.unique([float(f"{threshold:.2g}") for threshold in thresholds.tolist()])


def shortest_decimal(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to just short of `high`."""
    # Stay clear of `high`: a float32 0.2 lies above the decimal 0.2, yet reads the same.
    limit = high - (high - low) / 100
    if low <= 0 < limit:
        return 0.0
    for digits in range(1, 18):
        for near in (low / 2 + high / 2, low):
            rounded = float(f"{near:.{digits}g}")
            if low <= rounded < limit:
                return rounded
    return low
