"""Checks for a process that has a SparkSession. The test of such a session runs them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from engine import Bagging, ClassTree, CurveTree
from engine.errors import InputError


def homes():
    random = np.random.default_rng(0)
    meter, day = np.divmod(random.permutation(40 * 21), 21)
    rows = pd.DataFrame(
        {
            "id": [f"m{number}" for number in meter],
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")).date,
            "floor.area": meter * 3.5,
            "heating": np.array(["gas", "oil", "pump"])[meter // 14],
            "weekday": day % 7,
            "noise": random.random(len(day)),
            "weight": 1.0 + meter % 2,
        }
    )
    level = (meter > 27) * 3 + np.isin(day % 7, (6, 0)) + (meter > 5) / 2
    return rows, level[:, None] * [1, 2, 0, 1] + random.random((len(day), 4))


def check_frames(session, scratch):
    rows, curves = homes()
    X, size = rows[["floor.area", "heating", "weekday", "noise"]], curves[:, 0].round().astype(int)
    frame = session.createDataFrame(rows.assign(kw=curves.tolist(), size=size)).repartition(2)
    options = {"max_leaves": 5, "validate": True, "folds": 2, "cyclic": {"weekday": 7}}

    there = CurveTree(**options, scratch=scratch)
    there.fit(frame.drop("size"), "kw", "weight", groups="id", dates="day")
    here = CurveTree(**options).fit(X, curves, rows.weight, rows.id, rows.day)
    assert there.tree_.schema == here.tree_.schema
    assert there.rules() == here.rules()
    assert [leaf.meters for leaf in there.tree_.leaves] == [n.meters for n in here.tree_.leaves]
    assert there.explained_heldout_ == pytest.approx(here.explained_heldout_)
    np.testing.assert_allclose(there.predict(X), here.predict(X))
    segments = there.apply(frame).toArrow().sort_by("noise")["segment"]
    assert segments.to_pylist() == here.apply(X.sort_values("noise")).tolist()

    table = frame.drop("id", "day", "weight", "kw")
    there, here = (Bagging(ClassTree(max_depth=1, scratch=scratch), n_trees=2) for _ in range(2))
    assert there.fit(table, "size").classes_.tolist() == sorted(set(size))
    np.testing.assert_allclose(there.predict_proba(X), here.fit(X, size).predict_proba(X))

    uneven = session.createDataFrame([(1.0, [1.0]), (2.0, [1.0, 2.0])], ["x", "kw"])
    for Y, cause in (
        ("kw", "curves of 1 points and of 2"),
        ("kW ", "one column"),
        (curves, "names"),
    ):
        with pytest.raises(InputError, match=cause):
            CurveTree(scratch=scratch).fit(uneven, Y)
    with pytest.raises(InputError, match="takes no Spark DataFrame"):
        here.score(table, "size")
    assert not list(Path(scratch).iterdir())


def check_predictions(session):
    rows, curves = homes()
    rows["row"] = range(len(rows))
    rows["heating"] = rows.heating.mask(rows.row % 50 == 0)
    X, band = rows[["floor.area", "heating", "weekday"]], np.where(curves[:, 0] > 2, "high", "low")
    curve_tree = CurveTree(max_leaves=5, cyclic={"weekday": 7}, scale="day").fit(X, curves)
    class_tree = ClassTree(max_depth=2, uncertain={"floor.area": {"gaussian": 9}}).fit(X, band)
    bagging = Bagging(ClassTree(max_depth=1), n_trees=2).fit(X, curves[:, 0] > 2)
    # Rows to predict have a level that the fit never saw, and columns that it did not have.
    rows["heating"] = rows.heating.mask(rows.row % 70 == 1, "wood")
    given = pa.table(rows).append_column("kw", pa.array(curves.tolist()))
    frame = session.createDataFrame(given).repartition(2)

    for method, column in (
        (curve_tree.apply, "segment"),
        (curve_tree.predict, "prediction"),
        (curve_tree.predict_shapes, "prediction"),
        (class_tree.predict, "prediction"),
        (class_tree.predict_proba, "probability"),
        (bagging.predict, "prediction"),
    ):
        found = method(frame).toArrow().sort_by("row")
        assert found[column].to_pylist() == method(rows).tolist()
        assert found.drop_columns(column).to_pydict() == given.to_pydict()
    assert curve_tree.apply(frame.limit(0)).collect() == []

    for wrong, cause in (
        (frame.drop("weekday"), "lacks columns that the tree splits on: weekday"),
        (frame.withColumnRenamed("noise", "Segment"), "already has a column 'segment'"),
    ):
        with pytest.raises(InputError, match=cause):
            curve_tree.apply(wrong)
