from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.errors import InputError
from engine.growth import check_settings
from engine.tree import RowFilter, TreeSettings
from tests.engine.samples import assert_same_tree, homes, splits


def large_or_early(n_meters=40):
    """`large` sets a meter's size and `early` its shape."""
    meter = np.arange(n_meters).repeat(7)
    X = pd.DataFrame({"large": meter % 2 == 0, "early": meter % 4 < 2})
    Y = np.where(X[["early"]], [3.0, 2.0, 1.0], [1.0, 2.0, 3.0]) * np.where(X[["large"]], 5, 1)
    return X, Y, meter


@pytest.mark.parametrize(
    ("scale", "first"), [("none", "large"), ("meter", "early"), ("day", "early")]
)
def test_scale_decides_between_size_and_shape(scale, first):
    X, Y, meter = large_or_early()
    assert CurveTree(2, scale=scale).fit(X, Y, groups=meter).tree_.root.split.attribute == first


def test_shapes_are_still_predicted_in_kw():
    X, Y, meter = large_or_early()
    tree = CurveTree(2, scale="meter").fit(X, Y, groups=meter)
    np.testing.assert_allclose(tree.predict(X[:1]), [[9, 6, 3]])
    np.testing.assert_allclose(tree.predict_shapes(X[:1]), [[1.5, 1, 0.5]], rtol=1e-6)
    assert tree.score(X, Y * 3, groups=meter) == pytest.approx(1)


def test_near_empty_meters_are_counted_and_listed_but_do_not_steer():
    X, Y, meter = large_or_early()
    X["vacant"] = meter < 6
    Y[meter < 6] = 0
    Y[(meter < 5) & (np.arange(len(Y)) % 7 == 0), 1] = 0.5
    tree = CurveTree(2, scale="meter").fit(X, Y, groups=meter)
    assert tree.tree_.root.split.attribute == "early"
    assert tree.near_empty_meters_ == tuple("012345")
    assert sum(leaf.meters for leaf in tree.tree_.leaves) == 40
    np.testing.assert_allclose(tree.tree_.root.mean_kw, Y.mean(axis=0))
    # They never count towards `min_meters`, so they get a segment of their own only without it.
    steered = CurveTree(2, None, 1, scale="meter", near_empty_steer=True).fit(X, Y, groups=meter)
    assert steered.tree_.root.split.attribute == "vacant"


def test_kinds_of_customer_put_each_meter_in_one_segment():
    data = homes(0, n_meters=80)
    estimator = data.fit(max_leaves=8, question="customers")
    assert pd.Series(estimator.apply(data.X)).groupby(data.meters).nunique().max() == 1
    assert sum(leaf.meters for leaf in estimator.tree_.leaves) == 80


def test_a_filter_equals_fitting_only_those_rows():
    data = homes(1, n_meters=80, n_days=28)
    rows = RowFilter(
        date(2024, 1, 3),
        date(2024, 1, 20),
        {"band": ("low", "mid", "top")},
        meters=tuple(map(str, range(70))),
        excluded_meters=("4", "5"),
    )
    wanted = (data.dates >= np.datetime64("2024-01-03")) & (
        data.dates <= np.datetime64("2024-01-20")
    )
    wanted &= (data.X.band != "high") & (data.meters < 70) & ~np.isin(data.meters, [4, 5])
    subset = data.take(np.flatnonzero(wanted))
    settings = {"max_leaves": 6, "scale": "meter"}
    assert_same_tree(data.fit(rows=rows, **settings).tree_, subset.fit(**settings).tree_)


def test_only_the_chosen_attributes_are_used():
    tree = homes(2).fit(max_leaves=6, use=["weekday", "band", "heating"], ignore=["band"]).tree_
    assert {split.attribute for _, split in splits(tree)} == {"weekday", "heating"}


def test_data_that_is_not_personal_has_no_floor():
    schema, _ = homes(0).rows()
    assert check_settings(schema, TreeSettings())[1].min_meters == 5
    assert check_settings(replace(schema, personal=False), TreeSettings())[1].min_meters == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_leaves": 0}, "leaves .* must be a whole number from 1"),
        ({"max_leaves": 2.5}, "whole number"),
        ({"min_meters": 0}, "fewest meters"),
        ({"folds": 1}, "folds"),
        ({"max_bins": 256}, "from 2 to 255"),
        ({"scale": "kW"}, "meter, day or none"),
        ({"memory": "lots"}, "256MB"),
        ({"use": ["colour"]}, "no attribute 'colour'"),
        ({"use": ["weekday"], "question": "customers"}, "describes meters"),
        ({"rows": RowFilter(levels={"band": ("huge",)})}, "no level 'huge'"),
        ({"rows": RowFilter(excluded_meters=("3", "O4"))}, "no meter 'O4'"),
        ({"schedule": "fast"}, "hybrid, read, write or vertical"),
        ({"rows": RowFilter(first_date=date(2030, 1, 1))}, "filtered out"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        homes(0).fit(**settings)
