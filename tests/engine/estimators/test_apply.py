import numpy as np

from engine.estimators import single
from tests.engine.samples import homes


def test_rows_get_the_same_segments_in_pieces_and_from_categoricals(monkeypatch):
    sample = homes(0)
    tree = sample.fit(max_leaves=12)
    whole = tree.apply(sample.X)
    assert np.bincount(whole)[[leaf.id for leaf in tree.tree_.leaves]].tolist() == [
        leaf.curves for leaf in tree.tree_.leaves
    ]
    monkeypatch.setattr(single, "ROWS_TO_ROUTE", 1)
    monkeypatch.setattr(single, "available_cores", lambda: 3)
    np.testing.assert_array_equal(tree.apply(sample.X.astype({"heating": "category"})), whole)
    assert len(tree.apply(sample.X.iloc[:0])) == 0
