import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from engine import Bagging, Boosting, ClassTree, CurveTree
from engine.backends import open_backend
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.ensembles import EnsembleSettings, fit_ensemble, validate_ensemble
from engine.growth.histogram.node_rows import times_drawn
from engine.growth.prepare import prepare
from engine.tree import TreeSettings
from tests.engine.growth.test_class_trees import noisy_classes
from tests.engine.samples import CYCLIC, homes


def test_a_bagged_tree_is_a_tree_on_meters_drawn_with_replacement():
    data = homes(0, n_meters=60)
    bagged = Bagging(CurveTree(4, cyclic=CYCLIC), 3).fit(data.X, data.Y, data.weights, data.meters)
    keys = data.rows()[1].meter_keys()
    draws = [times_drawn(keys, 0, draw) for draw in range(3)]
    trees = [data.but(weights=data.weights * times).fit(max_leaves=4) for times in draws]
    expected = np.mean([tree.predict(data.X) for tree in trees], axis=0)
    np.testing.assert_allclose(bagged.predict(data.X), expected, rtol=1e-6)
    assert not np.array_equal(draws[0], draws[1])


def test_bagged_trees_share_their_passes():
    schema, rows = homes(0).rows()
    passes = []
    for n_trees in (2, 20):
        with Runner() as runner:
            data = prepare(schema, [rows], TreeSettings(depth=3, folds=2), runner)
            validate_ensemble(data, EnsembleSettings("bagging", n_trees))
            passes.append(runner.usage.passes)
    assert passes[0] == passes[1]


def test_boosted_curves_are_trees_on_residuals():
    data = homes(1)
    base = CurveTree(max_depth=2, cyclic=CYCLIC)
    boosted = Boosting(base, 4, learning_rate=0.5).fit(data.X, data.Y, data.weights, data.meters)
    expected = data.fit(max_leaves=1).predict(data.X)
    for _ in range(4):
        expected += 0.5 * data.but(Y=data.Y - expected).fit(max_depth=2).predict(data.X)
    np.testing.assert_allclose(boosted.predict(data.X), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_boosted_classes_equal_scikit_learns_samme(seed):
    X, y, weights = noisy_classes(seed)
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=2)
    theirs = AdaBoostClassifier(stump, n_estimators=12).fit(X, y, weights)
    ours = Boosting(ClassTree(max_depth=2), 12).fit(X, y, weights)
    says = [member.weight for member in ours.ensemble_.members]
    np.testing.assert_allclose(says, theirs.estimator_weights_, rtol=1e-6)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_boosting_stops_at_a_perfect_tree():
    boosted = Boosting(ClassTree(), 9).fit([[0], [1], [2]], ["a", "b", "b"])
    assert len(boosted.ensemble_.members) == 1
    assert boosted.predict([[0], [5]]).tolist() == ["a", "b"]


def test_an_ensemble_shows_what_one_tree_leaves_unexplained():
    data = homes(2, n_meters=150)
    data.X["noise"] = np.random.default_rng(0).random(len(data.X))
    schema, rows = data.rows()
    settings = TreeSettings(leaves=4, folds=3)
    single = fit_tree(schema, [rows], settings).tree
    with Runner() as runner:
        prepared = prepare(schema, [rows], settings, runner)
        boosted = validate_ensemble(prepared, EnsembleSettings("boosting", 20))
        one_step = validate_ensemble(prepared, EnsembleSettings("boosting", 1, learning_rate=1))
    assert one_step.score.explained == pytest.approx(single.explained_heldout, rel=1e-5)
    assert boosted.score.explained > single.explained_heldout + 0.15
    assert sum(boosted.importances.values()) == pytest.approx(1)
    assert min(boosted.importances, key=boosted.importances.get) == "noise"


@pytest.mark.parametrize("kind", ["bagging", "boosting"])
@pytest.mark.parametrize("target", ["", "heating"])
def test_spark_gives_the_same_ensemble(kind, target, tmp_path):
    schema, rows = homes(3).rows()
    settings, recipe = TreeSettings(depth=1, target=target), EnsembleSettings(kind, 2)
    spark = Compute(open_backend("spark", "local[2]"), scratch=tmp_path)
    expected = fit_ensemble(schema, [rows], settings, recipe)
    found = fit_ensemble(schema, rows.cut(300), settings, recipe, spark)
    assert np.array_equal(found.predict(rows), expected.predict(rows))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [Bagging, Boosting])
def test_ensembles_are_estimators_that_can_be_saved(kind, tmp_path):
    X, y, _ = noisy_classes(0, 400)
    y = y.astype(str)
    search = GridSearchCV(kind(ClassTree(), 3), {"estimator__max_depth": [1, 3]}, cv=2).fit(X, y)
    best = search.best_estimator_
    assert clone(best).estimator.max_depth == 3
    np.testing.assert_allclose(best.predict_proba(X).sum(axis=1), 1)
    best.save(tmp_path / "ensemble.json")
    assert np.array_equal(kind.load(tmp_path / "ensemble.json").predict(X), best.predict(X))


@pytest.mark.parametrize(
    ("ensemble", "cause"),
    [
        (Bagging(ClassTree(), 0), "number of trees"),
        (Boosting(ClassTree(), learning_rate=0), "learning rate"),
        (Bagging(DecisionTreeClassifier()), "CurveTree or a ClassTree"),
    ],
)
def test_bad_settings_name_the_cause(ensemble, cause):
    with pytest.raises(InputError, match=cause):
        ensemble.fit([[0], [1]], [0, 1])
