"""The size that a tree opens at, and the fewest dates in a segment."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.backends import ThreadBackend
from engine.estimators.rows import ByRow, as_rows, describe_rows
from engine.estimators.tables import as_table
from engine.growth import Compute, fit_tree
from engine.settings import TreeSettings
from engine.simulate.planted import Plant
from tests.engine.samples import assert_same_tree


def test_a_tree_opens_readable_and_the_most_accurate_size_is_on_the_slider():
    plant = Plant.random(12, 3, 0, depth=5)
    shards = [plant.rows(8000)]
    tree = fit_tree(plant.schema, shards, TreeSettings()).tree
    best = fit_tree(plant.schema, shards, TreeSettings(size="accurate")).tree
    assert len(tree.leaves) == 12 < len(best.leaves)
    assert best.explained_heldout == tree.validation.explained.max()
    assert_same_tree(tree.resized(len(best.leaves)), best)


def test_the_first_multiway_split_is_kept_however_many_branches_it_has():
    X, Y = pd.DataFrame({"use": [f"use {row % 20}" for row in range(600)]}), np.arange(600) % 20
    assert CurveTree(multiway=True, size="readable").fit(X, Y).n_leaves_ == 20


def days_that_differ(seed, n_days, n_meters=12):
    """Each date has a load of its own, so small groups of dates are worth splitting off."""
    random = np.random.default_rng(seed)
    meter, day = np.divmod(random.permutation(n_meters * n_days)[: 10 * n_days], n_days)
    X = pd.DataFrame(
        {
            "of_date": random.random(n_days)[day],
            "of_row": day + random.normal(0, 2, len(day)),
            "of_meter": meter % 4,
            "many": [f"kind {each % 20}" for each in day],
        }
    )
    Y = random.lognormal(0, 2, n_days)[day] + meter % 4
    return X, Y, meter, np.datetime64("2025-01-01") + day


@pytest.mark.parametrize(
    ("n_days", "asked", "fewest"), [(200, None, 7), (90, 20, 20), (14, None, 3)]
)
@pytest.mark.parametrize("multiway", [False, True])
def test_every_segment_covers_enough_dates_and_no_more_are_demanded(
    n_days, asked, fewest, multiway
):
    X, Y, meters, dates = days_that_differ(0, n_days)
    tree = CurveTree(64, min_meters=1, min_dates=asked, multiway=multiway)
    segments = tree.fit(X, Y, groups=meters, dates=dates).apply(X)
    found = pd.Series(dates).groupby(segments).nunique().min()
    assert found >= fewest if multiway else found == fewest


def test_counting_dates_does_not_depend_on_shards_threads_or_schedule():
    X, Y, meters, dates = days_that_differ(1, 120)
    schema, rows = describe_rows(as_rows(as_table(X), Y[:, None], ByRow(None, meters, dates)), None)
    settings = TreeSettings(leaves=24, min_meters=2, folds=0)
    expected = fit_tree(schema, [rows], settings).tree
    for schedule in ("write", "vertical"):
        compute = Compute(ThreadBackend(3), schedule=schedule)
        assert_same_tree(fit_tree(schema, rows.cut(150), settings, compute).tree, expected)
    free = fit_tree(schema, [rows], replace(settings, min_dates=1)).tree
    assert free.explained > expected.explained
