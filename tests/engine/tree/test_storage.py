import json

import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.errors import InputError
from engine.tree import RowFilter, ThresholdSplit
from engine.tree.storage import load_tree, tree_from_dict, tree_to_dict
from tests.engine.samples import assert_same_tree, homes


@pytest.mark.parametrize("seed", range(4))
def test_a_loaded_tree_routes_every_row_alike(seed, tmp_path):
    data = homes(seed, postcodes=20)
    data.X["temperature"] += np.random.default_rng(seed).random(len(data.X))
    saved = data.fit(max_leaves=24, min_meters=2)
    saved.save(tmp_path / "tree.json")
    loaded = CurveTree.load(tmp_path / "tree.json")

    awkward = [data.X, data.X.assign(heating="peat", postcode=None, occupants=np.nan)]
    for node in saved.tree_.walk():
        if isinstance(node.split, ThresholdSplit) and node.split.threshold is not None:
            tie = node.split.threshold
            for value in (tie, np.nextafter(tie, np.inf)):
                awkward.append(data.X.assign(**{node.split.attribute: value}))
    X = pd.concat(awkward)
    assert len(awkward) > 2
    assert np.array_equal(saved.apply(X), loaded.apply(X))
    assert np.array_equal(saved.predict(X), loaded.predict(X))
    assert saved.rules() == loaded.rules()


def test_a_value_on_the_threshold_takes_the_first_child():
    tree = CurveTree(2, min_meters=1).fit([[0.1], [0.2]], [[0], [1]])
    assert tree.tree_.root.split.threshold == 0.1
    assert tree.predict([[0.1], [np.nextafter(0.1, 1)]]).tolist() == [[0], [1]]


def test_the_nested_sizes_and_their_scores_are_saved():
    tree = homes(0, n_meters=60).fit().tree_.resized(3)
    loaded = tree_from_dict(json.loads(json.dumps(tree_to_dict(tree))))
    assert loaded.explained_heldout == tree.explained_heldout
    assert_same_tree(loaded.resized(20), tree.resized(20))


def test_a_tree_file_holds_no_meter_id():
    data = homes(0)
    data = data.but(meters=np.array([f"meter-{meter}" for meter in data.meters]))
    tree = data.fit(max_leaves=4, rows=RowFilter(excluded_meters=("meter-3",))).tree_
    assert "meter-" not in json.dumps(tree_to_dict(tree))
    assert tree_from_dict(tree_to_dict(tree)).settings.rows.meters_withheld


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda tree: tree.update(version=99), "Upgrade LoadTree"),
        (lambda tree: tree.update(format="other"), "not a tree file"),
        (lambda tree: tree["nodes"].pop(), "damaged"),
        (lambda tree: tree["nodes"][0].update(children=[0, 0]), "damaged"),
        (lambda tree: tree["nodes"][0]["split"].update(attribute="gone"), "damaged"),
        (lambda tree: tree["nodes"][0]["mean_kw"].pop(), "damaged"),
    ],
)
def test_a_damaged_file_is_refused(damage, cause, tmp_path):
    document = tree_to_dict(homes(0).fit(max_leaves=4).tree_)
    damage(document)
    (tmp_path / "tree.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_tree(tmp_path / "tree.json")
