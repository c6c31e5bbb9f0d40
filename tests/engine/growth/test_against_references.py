"""Splits must be the same rows. Gains and curves must agree to a relative 1e-9."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from engine import CurveTree
from tests.engine.growth import reference
from tests.engine.samples import CYCLIC, homes

TOLERANCE = 1e-9


@pytest.mark.parametrize("seed", range(8))
def test_equals_the_slow_implementation(seed):
    data = homes(seed, gaps=0.15 * (seed % 2))
    min_meters = (1, 5, 9, 3)[seed // 2]
    estimator = data.fit(max_leaves=7, min_meters=min_meters)
    forks, leaves = reference.grow(data.X, data.Y, data.weights, data.meters, 7, min_meters, CYCLIC)

    tree, segments = estimator.tree_, estimator.apply(data.X)
    found = [tree.nodes[fork] for fork in tree.order]
    assert [node.split.attribute for node in found] == [fork.attribute for fork in forks]
    assert [node.gain for node in found] == pytest.approx([f.gain for f in forks], rel=TOLERANCE)
    for leaf in leaves:
        segment = segments[leaf.rows[0]]
        assert np.array_equal(np.flatnonzero(segments == segment), np.sort(leaf.rows))
        np.testing.assert_allclose(tree.nodes[segment].mean_kw, leaf.mean, rtol=TOLERANCE)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [{"max_leaf_nodes": 12}, {"max_depth": 4}])
def test_equals_scikit_learn_on_numbers_with_few_values(seed, size):
    random = np.random.default_rng(seed)
    X = random.integers(0, 20, (3000, 5)).astype(float)
    Y = np.sin(X / 5) @ random.normal(size=(5, 24)) + random.normal(size=(3000, 24))
    weights = random.uniform(0.5, 2, 3000)
    theirs = DecisionTreeRegressor(min_samples_leaf=5, **size).fit(X, Y, weights)
    ours = CurveTree(size.get("max_leaf_nodes"), size.get("max_depth")).fit(X, Y, weights)

    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=TOLERANCE, atol=1e-12)
    peer = theirs.tree_
    inertia = peer.impurity * peer.weighted_n_node_samples * 24
    gains = (inertia - inertia[peer.children_left] - inertia[peer.children_right])[
        peer.feature >= 0
    ]
    our_gains = [ours.tree_.nodes[fork].gain for fork in ours.tree_.order]
    assert sorted(our_gains) == pytest.approx(sorted(gains), rel=TOLERANCE)


def test_flat_curves_split_by_level_not_by_distance_from_the_mean():
    X = np.array([["a"], ["b"], ["c"], ["d"]])
    Y = np.repeat([[0.6], [0.4], [-0.45], [-0.55]], 10, axis=1)
    tree = CurveTree(max_leaves=2, min_meters=1).fit(X, Y).tree_
    assert tree.root.split.groups == (("a", "b"), ("c", "d"))
    assert tree.root.gain == pytest.approx(10.0)
