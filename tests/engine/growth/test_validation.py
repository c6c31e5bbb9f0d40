import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.rows.folds import is_scored, trains
from engine.growth.sizing import choose_splits
from engine.simulate.planted import Plant
from engine.tree import TreeSettings, Validation
from tests.engine.samples import homes


@pytest.mark.parametrize(("bins", "target"), [(64, 0.97), (255, 0.99)])
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_planted_tree_is_recovered(seed, gaps, bins, target):
    plant = Plant.random(points=24, seed=seed)
    rows, fresh = plant.rows(40_000), plant.rows(20_000, stream=1)
    rows.curves[np.random.default_rng(seed).random(rows.curves.shape) < gaps] = np.nan
    tree = CurveTree(max_depth=4, max_bins=bins).fit(rows.attributes, rows.curves)

    left = np.square(fresh.curves - plant.expected_curves(fresh)).sum(dtype=float)
    planted = 1 - left / np.square(fresh.curves - tree.tree_.root.mean).sum()
    share = tree.score(fresh.attributes, fresh.curves) / planted
    print(f"recovered {share:.4f}")
    assert share >= target


@pytest.mark.parametrize("unit", ["row", "meter", "date"])
@pytest.mark.slow
def test_pure_noise_gives_one_leaf(unit):
    meter, day = np.divmod(np.arange(60 * 140), 140)
    owner = {"row": np.arange(len(day)), "meter": meter, "date": day}[unit]
    n_leaves = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.random((len(day), 3))[owner], columns=list("abc"))
        X["label"] = random.integers(20, size=len(day)).astype(str)[owner]
        # Meters and dates do differ, only not in any way that the attributes know of.
        Y = sum(random.normal(size=(len(day), 6))[by] for by in (meter, day, slice(None)))
        tree = CurveTree().fit(X, Y, groups=meter, dates=np.datetime64("2024-01-01") + day)
        n_leaves.append(tree.n_leaves_)
    print(f"single leaves: {n_leaves.count(1)} of 20")
    assert n_leaves.count(1) >= 18


@pytest.mark.parametrize(
    ("n_meters", "n_days", "columns", "expected"),
    [
        (40, 84, None, "meters and weeks"),
        (40, 28, None, "meters"),
        (40, 84, ["heating"], "meters"),
        (4, 84, None, "weeks"),
        (1, 21, None, "weeks"),
    ],
)
def test_what_is_held_out(n_meters, n_days, columns, expected):
    data = homes(0, n_meters, n_days)
    data = data.but(X=data.X[columns]) if columns else data
    assert data.fit().tree_.validation.held_out == expected


def test_one_meter_for_one_week_cannot_be_validated():
    estimator = homes(0, n_meters=1, n_days=7).fit()
    assert (estimator.n_leaves_, estimator.explained_heldout_) == (1, None)
    assert (estimator.tree_.max_leaves, estimator.tree_.settings.min_meters) == (7, 1)


def test_held_out_scores_equal_those_of_trees_fitted_fold_by_fold():
    data = homes(5, n_meters=50, n_days=84)
    schema, rows = data.rows()
    settings = TreeSettings(leaves=8)
    validation = fit_tree(schema, [rows], settings).tree.validation
    folds = prepare(schema, [rows], settings, Runner()).folds.of_rows(rows)
    for fold in range(5):
        training, scored = (data.take(np.flatnonzero(f(folds, fold))) for f in (trains, is_scored))
        assert len(set(scored.meters)) == 10
        assert not set(scored.meters) & set(training.meters)
        weeks = [set(pd.Series(part.dates).dt.isocalendar().week) for part in (training, scored)]
        assert not weeks[0] & weeks[1]
        for size in (1, 3):
            predicted = training.fit(max_leaves=size).predict(scored.X)
            inertia = np.nansum(scored.weights[:, None] * (scored.Y - predicted) ** 2)
            assert validation.fold_inertia[fold, size - 1] == pytest.approx(inertia, rel=1e-6)


def test_the_size_is_chosen_by_the_error_of_the_differences():
    # Folds differ hugely, yet the second split helps in all of them and the third only in some.
    changes = np.array([[0, -9, -11, -11.5], [0, -9, -11.1, -10.8], [0, -8, -10, -10.1]])
    inertia = np.array([[100.0], [900.0], [5000.0]]) + changes
    assert choose_splits(Validation("meters", inertia, inertia.sum(axis=0)[:, None])) == 2


def test_the_default_tree_keeps_its_larger_and_smaller_sizes():
    tree = homes(1, n_meters=80, n_days=84).fit().tree_
    assert 1 < len(tree.leaves) <= tree.max_leaves == len(tree.validation.explained) == 64
    assert tree.resized(1).explained_heldout == 0
    assert 0 < tree.resized(3).explained_heldout < tree.explained_heldout < tree.explained
