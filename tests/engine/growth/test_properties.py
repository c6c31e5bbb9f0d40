import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.backends import ThreadBackend
from engine.errors import Cancelled, InputError
from engine.growth import Compute, fit_tree
from engine.tree import TreeSettings
from tests.engine.samples import Sample, assert_same_tree, homes, splits

SEEDS = range(4)


def large(seed):
    """Past the size of the sample that bins come from, with a many-level category."""
    data = homes(seed, n_meters=300, n_days=70, postcodes=30)
    data.X["humidity"] = np.random.default_rng(seed).random(len(data.X))
    return data.but(Y=data.Y + data.X[["humidity"]].to_numpy() * 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_children_add_up_to_their_parent(seed):
    tree = homes(seed, gaps=0).fit(max_leaves=12).tree_
    assert len(tree.leaves) == 12
    for fork in map(tree.nodes.get, tree.order):
        children = [tree.nodes[child] for child in fork.children]
        assert sum(child.curves for child in children) == fork.curves
        assert sum(child.weight for child in children) == pytest.approx(fork.weight)
        assert sum(child.inertia for child in children) + fork.gain == pytest.approx(fork.inertia)
        total = sum(child.weight * child.mean for child in children)
        np.testing.assert_allclose(total, fork.weight * fork.mean)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_integer_weight_equals_repeated_rows(seed):
    data = large(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(data.Y))
    weighted = data.but(weights=counts).fit(max_leaves=16).tree_
    repeated = data.but(weights=None).take(np.arange(len(counts)).repeat(counts))
    repeated = repeated.fit(max_leaves=16).tree_
    assert splits(weighted) == splits(repeated)
    for node in weighted.walk():
        np.testing.assert_allclose(node.mean, repeated.nodes[node.id].mean, rtol=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("with_meters", [True, False])
def test_row_order_changes_nothing(seed, with_meters):
    data = large(seed) if seed % 2 else homes(seed, 200, postcodes=30)
    data = data if with_meters else data.but(meters=None, dates=None)
    shuffled = data.take(np.random.default_rng(seed).permutation(len(data.Y)))
    first, second = data.fit(), shuffled.fit()
    assert_same_tree(first.tree_, second.tree_)
    assert first.explained_heldout_ == pytest.approx(second.explained_heldout_, rel=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_threads_and_memory_change_nothing(seed):
    schema, rows = large(seed).rows()
    settings = TreeSettings(leaves=12, folds=3, scale=("none", "meter")[seed % 2])
    expected = fit_tree(schema, [rows], settings, Compute(ThreadBackend(1)))
    for shard_rows, threads, memory in [(700, 3, 2**30), (9000, 2, 400_000), (5000, 1, 16_000)]:
        compute = Compute(ThreadBackend(threads), memory)
        found = fit_tree(schema, rows.cut(shard_rows), settings, compute)
        assert_same_tree(expected.tree, found.tree)
        assert found.tree.explained_heldout == pytest.approx(expected.tree.explained_heldout)
        assert (found.usage.passes > expected.usage.passes) == (memory < 2**30)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 2**15), (np.float64, 2**36)])
def test_a_large_shift_changes_nothing(seed, dtype, shift):
    data = homes(seed, 200, postcodes=30).but(meters=None)
    curves = (np.round(data.Y * 64) / 64).astype(dtype)
    plain, shifted = (data.but(Y=curves + dtype(by)).fit(max_leaves=16) for by in (0, shift))
    assert splits(plain.tree_) == splits(shifted.tree_)
    assert shifted.explained_ == pytest.approx(plain.explained_, rel=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_every_node_holds_the_fewest_meters(seed):
    data = homes(seed, n_meters=30, n_days=28, postcodes=20)
    # Meters come and go, so that a date's side of a split has only some of them.
    data = data.take(np.flatnonzero(np.random.default_rng(seed).random(len(data.Y)) < 0.3))
    floor = 3 + seed
    estimator = data.fit(max_leaves=200, min_meters=floor)
    counts = pd.Series(data.meters).groupby(estimator.apply(data.X)).nunique()
    assert counts.min() == floor
    assert counts.to_dict() == {leaf.id: leaf.meters for leaf in estimator.tree_.leaves}


def test_a_dataset_below_the_floor_keeps_all_its_meters_in_every_node():
    tree = homes(0, n_meters=3, n_days=70).fit(max_leaves=6).tree_
    assert tree.settings.min_meters == 3
    assert [leaf.meters for leaf in tree.leaves] == [3] * 6


def test_meters_without_weight_or_readings_do_not_make_up_the_floor():
    X = np.array([["a"]] * 6 + [["b"]] * 6)
    Y = np.repeat([[1.0, 1.0], [2.0, 2.0]], 6, axis=0)
    assert CurveTree(max_leaves=2).fit(X, Y).n_leaves_ == 2
    Y[0] = np.nan
    assert CurveTree(max_leaves=2).fit(X, Y, [1, 0] + [1] * 10).n_leaves_ == 1


def test_smaller_trees_are_nested_in_larger_ones():
    data = homes(1)
    largest = data.fit(max_leaves=15).tree_
    for size in (2, 5, 9):
        assert_same_tree(data.fit(max_leaves=size).tree_, largest.resized(size))


def test_equal_gains_go_to_the_earlier_attribute():
    data = homes(2)
    X = data.X[["temperature"]].assign(copy=data.X.temperature * 3, mirror=-data.X.temperature)
    for first in X:
        tree = data.but(X=X[[first, *X.columns.drop(first)]]).fit(max_leaves=6).tree_
        assert {split.attribute for _, split in splits(tree)} == {first}


def test_identical_curves_are_never_split_whatever_their_weights():
    data = homes(3)
    curves = np.where(data.X[["weekday"]] < 3, 0.1, 0.7) * np.ones(6)
    assert data.but(Y=curves).fit(max_leaves=8).n_leaves_ == 2


def test_one_huge_meter_does_not_blur_the_others():
    data = homes(4, gaps=0).but(weights=None)
    X = pd.concat([data.X.assign(huge=False), data.X[:5].assign(huge=True)])
    Y = np.vstack([data.Y, np.full((5, 6), 1e6)])
    tree = Sample(X, Y, None, None, None).fit(max_leaves=7).tree_
    alone = data.but(meters=None).fit(max_leaves=6).tree_
    assert [split for _, split in splits(tree)][1:] == [split for _, split in splits(alone)]


def test_an_empty_slot_takes_its_nearest_ancestors_value():
    X = np.repeat([[0.0], [1.0]], 5, axis=0)
    Y = np.repeat([[1.0, 4.0, np.nan], [2.0, np.nan, np.nan]], 5, axis=0)
    predicted = CurveTree(max_leaves=2).fit(X, Y).predict([[1.0]])
    np.testing.assert_equal(predicted, [[2.0, 4.0, np.nan]])


def test_a_budget_too_small_for_one_attribute_names_the_size_that_works():
    data = homes(0)
    with pytest.raises(InputError, match=r"needs at least (\d+KB)") as refusal:
        data.fit(max_leaves=4, memory="1KB")
    needed = str(refusal.value).rstrip(".").rpartition(" ")[2]
    assert_same_tree(data.fit(max_leaves=4, memory=needed).tree_, data.fit(max_leaves=4).tree_)


def test_progress_only_rises_and_can_cancel():
    schema, rows = homes(0).rows()
    reported = []
    fit_tree(schema, [rows], TreeSettings(), progress=lambda _, done: reported.append(done))
    assert reported == sorted(reported)
    assert 0.5 < reported[-1] <= 1

    def cancel_growth(stage, done):
        if stage == "Growing the tree":
            raise Cancelled

    with pytest.raises(Cancelled):
        fit_tree(schema, [rows], TreeSettings(), progress=cancel_growth)
