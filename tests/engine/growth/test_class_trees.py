from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from engine import ClassTree
from engine.backends import ThreadBackend, open_backend
from engine.dataset.bands import bands_from_text, parse_bands
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.rows.folds import is_scored, trains
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.chains import divergence
from engine.tree.rules import headline
from tests.engine.samples import assert_same_tree, homes, splits

PHONE_BANDS = {
    "cpu": [0, 20, 40, 60, 80, 101],
    "brightness": [-1, (0, 101), (101, 255), 255],
    "distance": [(0, 101), (101, None)],
}


def phones(n_rows=1000):
    """How fast a battery drains: by the screen on wi-fi; else by the CPU, then by movement."""
    random = np.random.default_rng(0)

    def either(low, high):
        return np.where(random.random(n_rows) < 0.5, low, high)

    X = pd.DataFrame(
        {
            "cpu": either(20, 81) + random.uniform(0, 19, n_rows),
            "brightness": either(random.integers(101, 255, n_rows), 255),
            "distance": either(0, 500) + random.uniform(0, 100, n_rows),
            "health": random.choice(["good", "cold", "overheated"], n_rows),
            "network": either("wi-fi", "mobile"),
        }
    )
    on_mobile = np.where(X.cpu < 40, 3, np.where(X.distance < 101, 4, 5))
    return X, np.where(X.network == "wi-fi", 1 + (X.brightness == 255), on_mobile)


def noisy_classes(seed, n_rows=2000):
    random = np.random.default_rng(seed)
    X = random.integers(0, 40, (n_rows, 5)).astype(float)
    scores = np.sin(X / 9) @ random.normal(size=(5, 4)) + random.normal(0, 0.7, (n_rows, 4))
    return X, scores.argmax(axis=1), random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
def test_the_phones_give_eight_chains(criterion):
    X, y = phones()
    tree = ClassTree(criterion, multiway=True, bins=PHONE_BANDS).fit(X, y)
    mobile, busy = "network is mobile", "network is mobile and cpu is 80 to under 101"
    assert [chain.rule.replace(";", " and") for chain in tree.chains()] == [
        mobile,
        "network is wi-fi",
        f"{mobile} and cpu is 20 to under 40",
        busy,
        "network is wi-fi and brightness is 101 to under 255",
        "network is wi-fi and brightness is 255",
        f"{busy} and distance is 0 to under 101",
        f"{busy} and distance is 101 and over",
    ]
    assert tree.chains()[2].distribution == {"1": 0, "2": 0, "3": 1, "4": 0, "5": 0}
    assert np.array_equal(tree.predict(X), y)
    assert tree.accuracy_heldout_ == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_equals_scikit_learn(seed, criterion):
    X, y, weights = noisy_classes(seed)
    theirs = DecisionTreeClassifier(criterion=criterion, max_leaf_nodes=20).fit(X, y, weights)
    ours = ClassTree(criterion, max_leaves=20).fit(X, y, weights)
    assert len(set(zip(ours.apply(X), theirs.apply(X), strict=True))) == 20
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))


def test_gain_ratio_passes_over_an_attribute_that_names_every_row():
    X = pd.DataFrame({"id": list("abcdefgh"), "sign": list("nnnnyyyy")})
    y = list("00011111")
    roots = [
        ClassTree(c, True, max_depth=1).fit(X, y).tree_.root for c in ("entropy", "gain_ratio")
    ]
    assert [root.split.attribute for root in roots] == ["id", "sign"]


def test_multiway_pools_levels_with_too_few_meters_and_uses_the_attribute_up():
    X = pd.DataFrame({"x": list("aaaaabbbbbccddd") + [None] * 5})
    y = list("000001111122233" + "44444")
    tree = ClassTree(multiway=True, max_depth=3, min_meters=5).fit(X, y).tree_
    assert tree.root.split.groups == ((), ("a",), ("b",), ("c", "d"))
    assert (tree.root.split.missing_child, len(tree.leaves)) == (0, 4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
def test_the_shortcuts_change_no_split(seed, criterion):
    X, y, weights = noisy_classes(seed, 600)
    # Clean classes give long intervals of one class; few rows give many ties.
    y = (X[:, 0] // 9 + (X[:, 1] > 30)).astype(int) if seed % 3 == 0 else y
    estimator = ClassTree(criterion, max_leaves=80, min_meters=1 + 6 * (seed % 2))
    given = estimator.training(
        X + weights[:, None] / 3, y, weights if seed > 2 else None, None, None
    )
    quick, full = (
        fit_tree(given.schema, given.shards, given.settings, Compute(shortcuts=shortcuts))
        for shortcuts in (True, False)
    )
    assert splits(quick.tree) == splits(full.tree)
    assert 0 < quick.usage.evaluations < quick.usage.cuts


def test_validation_equals_trees_fitted_fold_by_fold():
    X, y, _ = noisy_classes(0)
    estimator = ClassTree(max_depth=2, folds=4, validate=True).fit(X, y)
    given = estimator.training(X, y, None, None, None)
    folds = prepare(given.schema, given.shards, given.settings, Runner()).folds
    folds = np.hstack([folds.of_rows(shard) for shard in given.shards])
    confusion, divergences = np.zeros((4, 4)), {}
    for fold in range(4):
        training, scored = trains(folds, fold), is_scored(folds, fold)
        tree = ClassTree(max_depth=2).fit(X[training], y[training])
        np.add.at(confusion, (y[scored], tree.predict(X[scored])), 1)
        for leaf, rule in zip(tree.tree_.leaves, tree.rules(), strict=True):
            counts = [
                np.bincount(y[rows][tree.apply(X[rows]) == leaf.id], minlength=4)
                for rows in (training, scored)
            ]
            divergences[fold, rule.partition(": ")[2]] = divergence(*counts)
    validation = estimator.tree_.validation
    assert np.array_equal(validation.confusion[-1], confusion)
    assert estimator.accuracy_heldout_ == confusion.trace() / 2000
    found = {(chain.fold, chain.rule): chain.divergence for chain in validation.chains}
    assert len(found) == 4 * 6
    assert {key: found[key] for key in divergences} == pytest.approx(divergences)


def test_a_divergence_is_in_bits_and_finite():
    assert divergence(np.array([2.5, 0.5]), np.array([1.5, 1.5])) == pytest.approx(
        0.18872, abs=1e-5
    )
    assert 0 < divergence(np.array([0, 9]), np.array([9, 0])) < 5


def test_random_labels_are_pruned_away():
    X, _, _ = noisy_classes(1, 500)
    assert ClassTree().fit(X, np.random.default_rng(0).integers(3, size=500)).n_leaves_ == 1


@pytest.mark.spark
def test_backends_and_schedules_give_one_class_tree():
    schema, rows = homes(0, n_meters=120, postcodes=20).rows()
    settings = TreeSettings(target="heating", leaves=6, folds=2)
    expected = fit_tree(schema, [rows], settings).tree
    for compute in (
        Compute(ThreadBackend(3), 16_000),
        Compute(schedule="write"),
        Compute(open_backend("spark", "local[2]")),
    ):
        found = fit_tree(schema, rows.cut(400), settings, compute).tree
        assert_same_tree(found, expected)
        assert found.accuracy_heldout == pytest.approx(expected.accuracy_heldout)


@pytest.mark.parametrize(
    ("target", "classes"), [("energy", 3), ("peak", 3), ("peak time", 4), ("heating", 3)]
)
def test_a_target_of_the_load_keeps_the_segments_curves(target, classes, tmp_path):
    dataset = simulate_households(tmp_path / "homes", n_homes=60, n_days=30)
    tree = fit_tree(dataset.schema, dataset.shards, TreeSettings(target=target, leaves=3)).tree
    curves = np.vstack([shard.load().curves for shard in dataset.shards])
    np.testing.assert_allclose(tree.root.mean_kw, np.nanmean(curves, axis=0, dtype=float))
    assert len(tree.settings.classes) == classes
    assert target not in tree.attributes
    assert min(leaf.meters for leaf in tree.leaves) >= 5
    assert "right on meters that the tree has not seen" in headline(tree)
    if target == "energy":
        np.testing.assert_allclose(tree.root.mean, 1 / 3, atol=0.13)
        heavy = replace(
            tree.settings, classes=(), bands={target: parse_bands(target, {"heavy": (20, None)})}
        )
        assert fit_tree(dataset.schema, dataset.shards, heavy).tree.settings.classes == (
            "heavy",
            "other",
        )


def test_bands_include_their_lower_edge_and_the_rest_is_other():
    values = np.array([-1, -0.5, 0, 19.9, 20, 40, 41])
    bands = {"target": {"auto": -1, "low": (0, 20), "high": (20, 40)}}
    tree = ClassTree(max_leaves=7, bins=bands).fit(values[:, None], values)
    expected = ["auto", "other", "low", "low", "high", "other", "other"]
    assert tree.predict(values[:, None]).tolist() == expected
    assert bands_from_text("x", "auto=-1, low=0..20, high=20..40") == parse_bands(
        "x", bands["target"]
    )
    assert bands_from_text("x", "0, 20,40") == parse_bands("x", [0, 20, 40])


def test_a_saved_class_tree_predicts_alike(tmp_path):
    X, y = phones()
    saved = ClassTree(multiway=True, bins=PHONE_BANDS).fit(X, y.astype(str))
    saved.save(tmp_path / "tree.json")
    loaded = ClassTree.load(tmp_path / "tree.json")
    assert np.array_equal(loaded.predict(X), saved.predict(X))
    assert (loaded.chains(), loaded.accuracy_heldout_) == (saved.chains(), 1)
    assert loaded.tree_.validation.chains == saved.tree_.validation.chains


def test_works_in_scikit_learns_tools():
    X, y = phones()
    assert cross_val_score(ClassTree(max_depth=3), X, y > 2, cv=3, scoring="roc_auc").min() == 1


def test_a_class_that_the_tree_never_saw_counts_as_wrong():
    tree = ClassTree(max_leaves=2).fit([[0], [1]], ["a", "b"])
    assert tree.score([[0], [1], [1], [0]], ["a", "b", "c", None]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({}, ["a", "a", None], "only the class 'a'"),
        ({}, ["a", "b"], "one class for each of the 3 rows"),
        ({}, None, "`y` is missing"),
        ({"criterion": "luck"}, [0, 1, 1], "entropy, gain_ratio or gini"),
        (
            {"bins": {"x": [(0, 10), (5, 20)]}},
            [0, 1, 1],
            "'0 to under 10' and '5 to under 20'.*overlap",
        ),
        ({"bins": {"x": [3, (3, 5)]}}, [0, 1, 1], "overlap"),
        ({"bins": {"x": [10, 5]}}, [0, 1, 1], "ends before it starts"),
        ({"bins": {"z": [0, 5]}}, [0, 1, 1], "not a column"),
        ({"bins": {"t": [0, 5]}}, [0, 1, 1], "not a number"),
    ],
)
def test_bad_input_names_the_cause(settings, y, cause):
    with pytest.raises(InputError, match=cause):
        ClassTree(**settings).fit(pd.DataFrame({"x": [1, 2, 3], "t": list("pqr")}), y)
