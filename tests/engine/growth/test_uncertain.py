from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import polars as pl
import pytest

from engine import ClassTree, CurveTree
from engine.backends import ThreadBackend, open_backend
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.tree.routing import Router
from engine.tree.uncertain_routing import fractions_by_leaf
from tests.engine.samples import assert_same_tree, homes, splits

SPREADS = {"area": {"gaussian": 6.0}, "age": {"uniform": "age_error"}}


def estimates(seed, spread=1.0, n_rows=400):
    """Every kind of uncertain column beside a certain one, with classes and curves."""
    random = np.random.default_rng(seed)
    area, age, sun = random.uniform(20, 120, (3, n_rows))
    gas = random.random(n_rows) < 0.5
    doubt = random.uniform(0, 0.4, n_rows) * spread
    X = pd.DataFrame(
        {
            "area": np.where(random.random(n_rows) < 0.05, np.nan, area),
            "rooms": random.integers(1, 6, n_rows),
            "age": age,
            "age_error": random.uniform(0, 20, n_rows) * spread,
            "sun": [(mean + spread * random.normal(0, 8, 4)).tolist() for mean in sun.round()],
            "fuel": [{"gas": p, "oil": 1 - p} for p in np.where(gas, 1 - doubt, doubt)],
        }
    )
    effects = np.column_stack([area > 60, age > 80, sun > 50, gas, X.rooms > 3])
    Y = effects @ random.normal(size=(5, 3)) + random.normal(0, 0.3, (n_rows, 3))
    return X, Y.argmax(axis=1), Y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [ClassTree, CurveTree])
def test_with_zero_spread_distributions_equal_averaging(seed, kind):
    X, y, Y = estimates(seed, spread=0)
    settings = {
        "max_leaves": 12,
        "validate": True,
        "uncertain": {**SPREADS, "area": {"gaussian": 0}},
    }
    spread, averaged = (
        kind(approach=approach, **settings).fit(X, y if kind is ClassTree else Y)
        for approach in ("distribution", "average")
    )
    assert spread.tree_.attributes["area"].uncertainty
    assert not averaged.tree_.attributes["area"].uncertainty
    assert_same_tree(spread.tree_, averaged.tree_)
    assert spread.explained_heldout_ == pytest.approx(averaged.explained_heldout_)
    fresh = estimates(seed + 10, spread=0)[0]
    assert np.array_equal(spread.apply(fresh), averaged.apply(fresh))


@pytest.mark.parametrize("seed", range(3))
def test_a_rows_fractions_add_up_to_one(seed):
    X, y, _ = estimates(seed)
    estimator = ClassTree(max_leaves=30, uncertain=SPREADS).fit(X, y)
    tree, fractions = estimator.tree_, {}
    for leaf, part in fractions_by_leaf(
        Router(tree.attributes, estimator.inputs(X)[0]), tree.nodes
    ):
        fractions[leaf] = np.bincount(part.rows, part.fractions, len(X))
    fractions = pd.DataFrame(fractions)
    np.testing.assert_allclose(fractions.sum(axis=1), 1, atol=1e-7)
    assert (fractions.max(axis=1) < 0.9).mean() > 0.2
    assert np.array_equal(fractions.idxmax(axis=1), estimator.apply(X))
    assert fractions.sum().to_dict() == pytest.approx(
        {leaf.id: leaf.weight for leaf in tree.leaves}
    )
    blend = fractions.to_numpy() @ [tree.nodes[leaf].mean for leaf in fractions]
    np.testing.assert_allclose(estimator.predict_proba(X), blend, atol=1e-12)
    assert "age_error" not in tree.attributes


@pytest.mark.parametrize(
    ("way", "below"),
    [
        ({"gaussian": 4}, NormalDist(15, 4).cdf),
        ({"uniform": 8}, lambda cut: min(1, max(0, (cut - 7) / 16))),
    ],
)
def test_later_splits_see_what_is_left_of_a_distribution(way, below):
    X = pd.DataFrame({"x": [0.0, 20.0, 30.0] * 5})
    tree = CurveTree(3, uncertain={"x": way}).fit(X, [[0], [10], [30]] * 5)
    cuts = sorted(split.threshold for _, split in splits(tree.tree_))
    shares = np.diff([0, *map(below, cuts), 1])
    expected = shares @ [leaf.mean for leaf in tree.tree_.leaves]
    np.testing.assert_allclose(tree.predict(pd.DataFrame({"x": [15.0]}))[0], expected, rtol=1e-6)


def test_samples_equal_rows_of_their_own_with_a_share_of_the_weight():
    random = np.random.default_rng(0)
    centres = random.integers(0, 8, 300)
    samples = centres[:, None] + np.array([-1, 0, 0, 1]) * random.integers(0, 3, (300, 1))
    other = random.integers(0, 5, 300)
    Y = np.column_stack([centres > 2, centres > 5, other > 1]) + random.normal(0, 0.3, (300, 3))
    Y[random.random(Y.shape) < 0.1] = np.nan
    lists = CurveTree(6).fit(pl.DataFrame({"x": samples.tolist(), "other": other}), Y)
    apart = pl.DataFrame({"x": samples.ravel(), "other": other.repeat(4)})
    rows = CurveTree(6).fit(apart, Y.repeat(4, axis=0), np.full(1200, 0.25))
    for leaf, twin in zip(lists.tree_.leaves, rows.tree_.leaves, strict=True):
        np.testing.assert_allclose([leaf.weight, *leaf.mean], [twin.weight, *twin.mean])


def test_every_node_holds_the_fewest_meters_by_their_mean_values():
    uncertain = {"occupants": {"gaussian": 0.4}, "temperature": {"uniform": 2}}
    tree = homes(0).fit(max_leaves=60, uncertain=uncertain, use=list(uncertain)).tree_
    assert {split.attribute for _, split in splits(tree)} == set(uncertain)
    assert min(leaf.meters for leaf in tree.leaves) == 5


@pytest.mark.spark
def test_backends_and_schedules_give_one_tree():
    X, y, _ = estimates(0)
    given = ClassTree(max_leaves=8, uncertain=SPREADS, max_bins=32).training(X, y, None, None, None)
    settings = replace(given.settings, folds=2)
    expected = fit_tree(given.schema, given.shards, settings).tree
    for compute in (
        Compute(ThreadBackend(3), 10_000),
        Compute(schedule="write"),
        Compute(open_backend("spark", "local[2]")),
    ):
        found = fit_tree(given.schema, given.shards[0].cut(110), settings, compute).tree
        assert_same_tree(found, expected)


def test_a_saved_tree_blends_alike(tmp_path):
    X, y, _ = estimates(1)
    saved = ClassTree(max_leaves=10, uncertain=SPREADS).fit(X, y)
    saved.save(tmp_path / "tree.json")
    assert np.array_equal(
        ClassTree.load(tmp_path / "tree.json").predict_proba(X), saved.predict_proba(X)
    )


@pytest.mark.parametrize(
    ("columns", "uncertain", "cause"),
    [
        ({"f": [{"a": 0.5, "b": 0.3}, {"a": 1.0}]}, None, r"'f' must add up to 1.* 0\.8"),
        ({"f": [{"a": 1.5, "b": -0.5}, {"a": 1.0}]}, None, "negative"),
        ({"x": [1, 2]}, {"x": {"gaussian": -1}}, "spread of 'x' must be finite and not negative"),
        ({"x": [1, 2], "e": [1, -1]}, {"x": {"uniform": "e"}}, "spread of 'x'"),
        ({"x": [1, 2]}, {"x": {"uniform": "e"}}, "no attribute 'e'"),
        ({"x": [1, 2]}, {"x": {"poisson": 1}}, "Write the uncertainty of 'x'"),
        ({"x": ["a", "b"]}, {"x": {"gaussian": 1}}, "not a number"),
        ({"x": [["a"], ["b"]]}, None, "should hold numbers"),
    ],
)
@pytest.mark.parametrize("approach", ["distribution", "average"])
def test_bad_input_names_the_cause(columns, uncertain, cause, approach):
    with pytest.raises(InputError, match=cause):
        ClassTree(uncertain=uncertain, approach=approach).fit(pd.DataFrame(columns), [0, 1])
