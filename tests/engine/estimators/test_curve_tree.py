import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from engine import CurveTree
from engine.simulate.planted import Plant, generate
from tests.engine.samples import assert_same_tree, homes

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 9, (300, 2)).astype(float)
Y = (X[:, :1] > 3) + (X[:, 1:] > 5) * np.arange(4) + RANDOM.normal(0, 0.1, (300, 4))


def test_works_in_scikit_learns_tools():
    assert clone(CurveTree(3, cyclic={"month": 12})).get_params()["cyclic"] == {"month": 12}
    pipeline = make_pipeline(StandardScaler(), CurveTree())
    search = GridSearchCV(pipeline, {"curvetree__max_leaves": [2, 4]}).fit(X, Y)
    assert search.best_params_ == {"curvetree__max_leaves": 4}
    assert search.best_score_ > 0.95
    assert repr(search.best_estimator_[1]) == "CurveTree(max_leaves=4)"
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_pandas_polars_and_numpy_give_one_tree():
    data = homes(0)
    frame = data.X.drop(columns="band").assign(flag=data.meters % 2 == 0)
    expected = CurveTree(8).fit(frame, data.Y, groups=data.meters)
    polars = CurveTree(8).fit(
        pl.from_pandas(frame), pl.DataFrame(data.Y), groups=pl.Series(data.meters)
    )
    assert_same_tree(expected.tree_, polars.tree_)
    array = CurveTree(8).fit(frame.to_numpy(), data.Y.tolist(), groups=data.meters.tolist())
    assert np.array_equal(array.apply(frame.to_numpy()), expected.apply(frame[frame.columns[::-1]]))


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (pd.Series([True, False]), "category"),
        (pd.Series([1, None], dtype="Int64"), "numeric"),
        (pd.Series([1, 2], dtype="category"), "category"),
        (pl.Series(["b", "a"], dtype=pl.Categorical), "category"),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), "ordered"),
    ],
)
def test_a_columns_type_sets_its_kind(column, kind):
    frame = (pd if isinstance(column, pd.Series) else pl).DataFrame({"x": column})
    tree = CurveTree(2, min_meters=1).fit(frame, [[0], [1]])
    assert tree.tree_.attributes["x"].kind == kind
    assert tree.predict(frame).tolist() == [[0], [1]]


def test_dates_with_a_zone_keep_their_local_day():
    stamps = pd.Series(pd.date_range("2024-01-01", periods=300, tz="Australia/Sydney"))
    trees = [CurveTree().fit(X, Y, dates=d) for d in (stamps, stamps.dt.strftime("%Y-%m-%d"))]
    assert trees[0].explained_heldout_ == trees[1].explained_heldout_


def test_score_is_the_share_explained_about_the_training_mean():
    tree = CurveTree(4).fit(X[:200], Y[:200])
    left = np.square(Y[200:] - tree.predict(X[200:])).sum()
    total = np.square(Y[200:] - Y[:200].mean(axis=0)).sum()
    assert tree.score(X[200:], Y[200:]) == pytest.approx(1 - left / total)


def test_fits_a_dataset_folder(tmp_path):
    generate(tmp_path / "data", 3000, Plant.random(12, 2, 2, 5, depth=2))
    tree = CurveTree(max_depth=2).fit(tmp_path / "data")
    planted = CurveTree.load(tmp_path / "data" / "planted.json")
    assert tree.score(tmp_path / "data") == pytest.approx(planted.explained_, rel=0.03)
    assert len(tree.apply(tmp_path / "data")) == 3000
    assert len(tree.rules()) == 4


def test_a_notebook_shows_the_segments_with_users_text_escaped():
    frame = pd.DataFrame({"<b>x": X[:, 0]})
    shown = CurveTree(2).fit(frame, Y)._repr_html_()
    assert "&lt;b&gt;x ≤ 3" in shown
    assert "<b>x" not in shown
    assert shown.count("<polyline") == 2


def spoiled(array, value):
    array = array.copy()
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X[:0], Y[:0]), "no rows"),
        ((X[:, :0], Y), "no columns"),
        ((X[:, 0], Y), "rows and columns"),
        ((X, Y[:10]), "300 rows, but `Y` has 10"),
        ((X, Y[:, :, None]), "rows, points"),
        ((X, None), "`Y` is missing"),
        ((X, spoiled(Y.astype(object), "high")), "only numbers"),
        ((X, spoiled(Y, np.inf)), "curves hold an infinite"),
        ((spoiled(X, -np.inf), Y), "'x1' holds an infinite"),
        ((spoiled(X.astype(object), "high"), Y), "'x1' must hold values of one type"),
        ((X, Y * np.nan), "blank"),
        ((X, Y, -np.ones(300)), "not negative"),
        ((X, Y, np.zeros(300)), "without weight"),
        ((X, Y, np.ones((300, 2))), "one value a row"),
        ((X, Y, None, [None] + ["a"] * 299), "missing meter id"),
        ((X, Y, None, None, ["soon"] * 300), "must hold dates"),
        ((pd.DataFrame({"day": pd.date_range("2024", periods=300)}), Y), "dates go in `dates`"),
        ((pd.DataFrame(X, columns=["a", "a"]), Y), "two columns named 'a'"),
    ],
)
@pytest.mark.parametrize("scale", ["none", "meter"])
def test_bad_input_names_the_cause(arguments, cause, scale):
    with pytest.raises(ValueError, match=cause):
        CurveTree(2, scale=scale).fit(*arguments)


def test_bad_input_to_a_fitted_tree_names_the_cause():
    with pytest.raises(ValueError, match="not fitted"):
        CurveTree().predict(X)
    frame = pd.DataFrame(X, columns=["a", "b"])
    tree = CurveTree(4).fit(frame, Y)
    with pytest.raises(ValueError, match=r"lacks columns .*: b"):
        tree.predict(frame[["a"]])
    with pytest.raises(ValueError, match="1 columns, but the tree had 2"):
        tree.predict(X[:, :1])
    with pytest.raises(ValueError, match="2 points, the tree's 4"):
        tree.score(X, Y[:, :2])
    with pytest.raises(ValueError, match="whole numbers from 0 to 6"):
        CurveTree(cyclic={"a": 7}).fit(frame, Y)
