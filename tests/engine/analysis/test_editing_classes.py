from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.classification import impurity_removed, split_explains
from engine.analysis.editing import Editor
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.settings import Uncertainty
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.edits import collapse
from engine.tree.names import segment_names
from engine.tree.rules import rule
from engine.tree.scores import scores_by_size

HEAVY = TreeSettings(leaves=6, folds=0, target="energy", min_meters=2)
UNSURE = {"uncertain": {"occupants": Uncertainty("gaussian", 0.8)}, "use": ("occupants", "weekday")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_households(tmp_path_factory.mktemp("homes") / "data", n_homes=60, n_days=14)


def test_impurity_removed_by_hand():
    weights, mixes = np.array([2.0, 2.0]), np.array([[0.75, 0.25], [0.25, 0.75]])
    assert impurity_removed("gini", weights, mixes) == pytest.approx(0.25)
    assert impurity_removed("entropy", weights, mixes) == pytest.approx(1 - 0.811278, abs=1e-6)


@pytest.mark.parametrize(
    "changes",
    [{}, {"criterion": "gini"}, {"multiway": True}, UNSURE, {**UNSURE, "target": ""}],
    ids=["entropy", "gini", "multiway", "uncertain", "uncertain curves"],
)
def test_the_editor_agrees_with_the_fit(data, changes):
    settings = replace(HEAVY, **changes)
    if settings.multiway:
        settings = replace(settings, leaves=None, depth=2)
    tree = fit_tree(data.schema, data.shards, settings).tree
    assert len(tree.order) > 1
    with Runner() as runner:
        editor = Editor(data.schema, data.shards, tree.settings, runner)
        for fork in map(tree.nodes.get, tree.order):
            best = editor.other_splits(tree, fork.id)[0]
            assert best.split == fork.split
            assert best.explains == pytest.approx(split_explains(tree, fork), rel=1e-3)
        again = editor.grow(collapse(tree, tree.order[-1]), tree.order[-1])
    assert [rule(again, leaf.id) for leaf in again.leaves] == [
        rule(tree, leaf.id) for leaf in tree.leaves
    ]
    if settings.predicts_classes:
        right = sum(leaf.weight * leaf.mean.max() for leaf in again.leaves) / again.root.weight
        assert scores_by_size(again).quoted[-1] == pytest.approx(right)
        assert not any(" peak" in name for name in segment_names(tree).values())
