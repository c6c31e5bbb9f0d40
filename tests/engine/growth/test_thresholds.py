import numpy as np
import pytest

from engine import CurveTree
from engine.growth.rows.thresholds import candidate_thresholds, shortest_decimal


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (3, 4, 3),
        (1987.3, 2044.1, 2000),
        (-0.31, 0.02, 0),
        (-4, -3, -4),
        (float(np.float32(0.1)), float(np.float32(0.2)), 0.15),
        (1.0000000000000002, 1.0000000000000004, 1.0000000000000002),
    ],
)
def test_thresholds_are_the_shortest_decimal_in_the_gap(low, high, expected):
    assert shortest_decimal(low, high) == expected


def test_few_values_get_a_bin_each():
    values = np.array([5.0, 1.0, np.nan, 2.5, 1.0, 1e6])
    thresholds = candidate_thresholds(values, np.ones(6), 64)
    assert np.searchsorted(thresholds, [1, 2.5, 5, 1e6]).tolist() == [0, 1, 2, 3]


def test_bins_hold_equal_weights():
    values = np.random.default_rng(0).lognormal(size=20_000)
    weights = np.where(values > 1, 9.0, 1.0)
    thresholds = candidate_thresholds(values, weights, 16)
    shares = np.bincount(np.searchsorted(thresholds, values), weights) / weights.sum()
    assert np.abs(shares.cumsum() - np.arange(1, 17) / 16).max() <= 0.26 / 16
    assert max(len(f"{threshold:g}") for threshold in thresholds) <= 4


@pytest.mark.parametrize("cut", [3, 200, 252])
def test_every_one_of_255_bins_can_be_cut(cut):
    X = np.arange(255.0).repeat(5)[:, None]
    tree = CurveTree(max_leaves=2, max_bins=255).fit(X, cut < X).tree_
    assert tree.root.split.threshold == cut
