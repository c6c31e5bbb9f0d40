"""Rows that dwarf the rest, thousands of levels, equal gains, and splits that do not fit."""

import numpy as np
import pandas as pd
import pytest

from engine import Boosting, ClassTree, CurveTree
from engine.errors import InputError
from engine.growth.checks import MAX_LEVELS
from engine.ingest import limits


def eight_kinds_and_ten_odd_rows(gaps=False):
    random = np.random.default_rng(0)
    kind = np.append(np.arange(4000) % 8, [8] * 10)
    Y = 1 + 0.05 * kind[:, None] + random.normal(0, 0.01, (len(kind), 24))
    if gaps:
        Y[random.random(Y.shape) < 0.05] = np.nan
    return pd.DataFrame({"kind": kind, "noise": random.random(len(kind))}), Y, kind


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("huge", ["values", "weights"])
def test_a_few_huge_rows_do_not_stop_growth(huge, gaps):
    X, Y, kind = eight_kinds_and_ten_odd_rows(gaps)
    Y[kind == 8] = 1e8 if huge == "values" else 3
    weights = np.where(kind == 8, 1e8, 1.3) if huge == "weights" else None
    tree = CurveTree(9).fit(X, Y, weights)
    assert tree.n_leaves_ == len(set(zip(tree.apply(X), kind, strict=True))) == 9
    np.testing.assert_allclose(tree.predict(X)[:8, 0], 1 + 0.05 * np.arange(8), atol=0.01)
    boosted = Boosting(CurveTree(9), 2, learning_rate=1).fit(X, Y, weights)
    np.testing.assert_allclose(boosted.predict(X)[:8, 0], 1 + 0.05 * np.arange(8), atol=0.01)


def test_nor_do_they_stop_a_class_tree():
    X, _, kind = eight_kinds_and_ten_odd_rows()
    tree = ClassTree(max_leaves=9).fit(X, kind, np.where(kind == 8, 1e9, 1))
    assert (tree.predict(X) == kind).all()


@pytest.mark.parametrize(
    ("value", "weight", "cause"),
    [(1e20, 1, "too large beside"), (1, 1e300, "largest weight is 1e.300"), (1e300, 1, "value")],
)
def test_rows_beyond_any_precision_are_refused(value, weight, cause):
    X, Y, kind = eight_kinds_and_ten_odd_rows()
    Y[kind == 8] = value
    with pytest.raises(InputError, match=cause):
        CurveTree(9).fit(X, Y, np.where(kind == 8, weight, 1))


def test_a_tree_splits_on_as_many_levels_as_an_import_allows():
    assert MAX_LEVELS == limits.MAX_LEVELS
    random = np.random.default_rng(0)
    level = np.arange(8 * MAX_LEVELS) % MAX_LEVELS
    high = random.random(MAX_LEVELS) < 0.5
    X = pd.DataFrame({"street": level.astype(str), "noise": random.random(len(level))})
    Y = high[level, None] + random.normal(0, 0.1, (len(level), 4))
    assert (CurveTree(2).fit(X, Y).predict(X)[:, 0].round() == high[level]).all()
    X.loc[0, "street"] = "one more"
    with pytest.raises(InputError, match="10,001 levels"):
        CurveTree(2).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "levels"),
    [("site", ["north", "south"]), ("x", ["A-13", "B-8"]), ("x", ["a", "b", "c", "d"])],
)
def test_equal_gains_go_to_the_attribute_that_carries_over(name, levels):
    other = np.resize(levels, 40)
    X = pd.DataFrame({name: other, "use": np.resize(["school", "office"], 40)})
    tree = CurveTree(2).fit(X, (X["use"] == "school").to_numpy(float))
    assert tree.predict(
        pd.DataFrame({name: ["new"] * 2, "use": ["school", "office"]})
    ).tolist() == [[1], [0]]


def test_a_multiway_split_that_does_not_fit_is_explained():
    X, Y = pd.DataFrame({"use": list("abcdef") * 10}), np.arange(60) % 6
    with pytest.warns(UserWarning, match="level of use would make 6 segments, and the limit is 4"):
        tree = CurveTree(4, multiway=True).fit(X, Y).tree_
    assert "Allow more segments" in tree.root.note
    assert not any(node.note for node in CurveTree(7, multiway=True).fit(X, Y).tree_.walk())
