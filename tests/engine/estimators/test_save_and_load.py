import numpy as np
import pandas as pd
import pytest

from engine import Bagging, Boosting, ClassTree, CurveTree


def random_model(random, names):
    def some(*options):
        return options[random.integers(len(options))]

    shuffled = random.permutation(names).tolist()
    params = {
        "max_leaves": some(None, 6),
        "max_depth": some(None, 3),
        "use": some(None, shuffled, shuffled[:3], pd.Index(shuffled[1:])),
        "ignore": some(None, shuffled[-1:], shuffled[-1]),
        "cyclic": some(None, {names[3]: 7}),
        "bins": some(None, {names[0]: [0, 0.3, 0.6]}),
        "uncertain": some(None, {names[1]: {"gaussian": 0.1}}, {names[1]: {"uniform": names[4]}}),
        "approach": some("distribution", "average"),
        "min_meters": some(1, 5),
        "max_bins": some(8, 64),
        "folds": 2,
    }
    tree = some(ClassTree(**params), CurveTree(**params, scale=some("none", "meter", "day")))
    return some(tree, tree, Bagging(tree, 2), Boosting(tree, 2))


@pytest.mark.parametrize("seed", range(40))
def test_a_loaded_model_predicts_the_same_under_random_settings(seed, tmp_path):
    random = np.random.default_rng(seed)
    X = random.random((300, 5))
    X[:, 3] = random.integers(7, size=300)
    signal = X[:, :3] @ [3, 2, 1] + (X[:, 3] > 4)
    names = [f"x{position}" for position in range(5)]
    if seed % 2:
        X = pd.DataFrame(X, columns=(names := list("edcba")))
    model = random_model(random, names)
    curves = 1 + np.outer(signal, [0, 1, 2])
    Y = np.where(signal > 3, "high", "low") if model.is_classifier else curves
    model.fit(X, Y).save(tmp_path / "model.json")
    loaded = type(model).load(tmp_path / "model.json")
    for rows in (X, np.asarray(X)):
        assert np.array_equal(loaded.predict(rows), model.predict(X))
    assert loaded.score(X, Y) == pytest.approx(model.score(X, Y))
    assert type(model).__name__ in repr(model)


def test_use_in_another_order_does_not_swap_an_arrays_columns(tmp_path):
    X = np.random.default_rng(0).random((500, 2))
    CurveTree(16, use=["x1", "x0"]).fit(X, X[:, 0]).save(tmp_path / "tree.json")
    assert CurveTree.load(tmp_path / "tree.json").score(X, X[:, 0]) > 0.99
