import numpy as np
import pytest

from engine.analysis.editing import Editor
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.tree import LevelSplit, RowFilter, ThresholdSplit, TreeSettings
from engine.tree.edits import annotate, collapse
from engine.tree.routing import Router
from engine.tree.rules import rule
from engine.tree.storage import tree_from_dict, tree_to_dict
from tests.engine.samples import homes

SCHEMA, ROWS = homes(5, n_meters=60).rows()
SHARDS = ROWS.cut(200)


def fit(**settings):
    return fit_tree(SCHEMA, SHARDS, TreeSettings(**{"leaves": 6, "folds": 3, **settings})).tree


def editor_of(tree):
    return Editor(SCHEMA, SHARDS, tree.settings, Runner())


@pytest.fixture(scope="module")
def tree():
    return fit()


@pytest.fixture(scope="module")
def editor(tree):
    return editor_of(tree)


def rules(tree):
    return sorted(rule(tree, leaf.id, in_full=True) for leaf in tree.leaves)


def assert_true_to_its_rows(tree):
    assert tree.explained_heldout is None
    assert rules(tree_from_dict(tree_to_dict(tree))) == rules(tree)
    for node_id, rows in Router(tree.attributes, ROWS).rows_by_node(tree.nodes):
        node, curves = tree.nodes[node_id], ROWS.curves[rows]
        weights = ~np.isnan(curves) * ROWS.weights[rows, None]
        assert node.curves == len(rows)
        assert node.meters == len(set(ROWS.meters.take(rows).to_pylist())) >= 5
        expected = np.nansum(curves * weights, axis=0) / weights.sum(axis=0)
        np.testing.assert_allclose(node.mean_kw, expected, rtol=1e-6)


def test_other_splits_are_ranked_and_do_what_their_previews_say(tree, editor):
    for fork in tree.order[:3]:
        others = editor.other_splits(tree, fork)
        assert others[0].split == tree.nodes[fork].split
        assert [o.explains for o in others] == sorted((o.explains for o in others), reverse=True)
        used = editor.split(tree, fork, others[1].split)
        node = used.nodes[fork]
        assert node.gain / node.inertia == pytest.approx(others[1].explains, rel=1e-5)
        means = [used.nodes[child].mean for child in node.children]
        np.testing.assert_allclose(means, others[1].means, rtol=1e-5)
        assert len(used.leaves) == 6
        untouched = tree.nodes.keys() - {node.id for node in tree.walk(fork)}
        assert all(rule(used, node) == rule(tree, node) for node in untouched)
        assert_true_to_its_rows(used)


def test_growing_by_hand_gives_the_tree_that_a_fit_gives(tree, editor):
    stump = collapse(tree, 0)
    assert rules(editor.grow(stump, 0, 5)) == rules(tree)
    for _ in range(5):
        stump = editor.grow(stump, 0)
    assert rules(stump) == rules(tree)
    assert sorted(stump.nodes) == list(range(11))
    assert stump.explained == pytest.approx(tree.explained)
    assert_true_to_its_rows(stump)


def test_a_moved_threshold_keeps_the_splits_and_names_below(tree, editor):
    first = editor.split(tree, 0, ThresholdSplit("temperature", 2.0, 0))
    leaf = first.leaves[0].id
    moved = editor.split(
        annotate(first, leaf, "Mine", ""), 0, ThresholdSplit("temperature", 3.25, 1)
    )
    assert moved.nodes[leaf].name == "Mine"
    assert moved.nodes[leaf].curves != first.nodes[leaf].curves
    assert all(moved.nodes[n].split == first.nodes[n].split for n in first.order[1:])
    assert_true_to_its_rows(moved)


def test_levels_can_be_put_in_more_than_two_groups(tree, editor):
    split = LevelSplit("band", (("low",), ("mid", "high"), ("top",)), 0, 0)
    result = editor.split(tree, 0, split)
    assert (len(result.root.children), len(result.leaves)) == (3, 6)
    assert result.root.split.default_child == 1
    assert_true_to_its_rows(result)


def test_an_edit_below_the_floor_is_refused_with_a_count():
    tree = fit(min_meters=25, leaves=2)
    low = ROWS.attributes["band"].to_pylist().count("low") // 14
    with pytest.raises(InputError, match=f"“band is low” with only {low} meters.*at least 25"):
        editor_of(tree).split(tree, 0, LevelSplit("band", (("low",), ("mid", "high", "top")), 1, 1))


def test_edits_see_only_the_rows_of_the_trees_filter():
    tree = fit(rows=RowFilter(excluded_meters=("0", "1", "2")))
    editor = editor_of(tree)
    result = editor.split(tree, 0, editor.other_splits(tree, 0)[2].split)
    assert sum(leaf.curves for leaf in result.leaves) == 57 * 14


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (ThresholdSplit("temperature", 99.0, 0), "no curves"),
        (ThresholdSplit("temperature", float("nan"), 0), "finite"),
        (ThresholdSplit("temperature", 1.0, 2), "missing values"),
        (ThresholdSplit("band", 1.0, 0), "groups of levels"),
        (ThresholdSplit("height", 1.0, 0), "cannot split on"),
        (LevelSplit("band", (("low",), ("low", "top")), 0, 0), "only once"),
        (LevelSplit("band", (("low", "top"),), 0, 0), "two branches"),
    ],
)
def test_a_bad_split_is_refused(tree, editor, split, message):
    with pytest.raises(InputError, match=message):
        editor.split(tree, 0, split)


def test_naming_keeps_the_score_and_the_larger_sizes_but_collapsing_does_not(tree):
    small = tree.resized(3)
    named = annotate(small, 1, "  Night   owls ", "A note")
    assert (named.explained_heldout, named.max_leaves) == (small.explained_heldout, 6)
    assert named.resized(6).nodes[1].name == "Night owls"
    with pytest.raises(InputError, match="already called"):
        annotate(named, 2, "night owls", "")
    collapsed = collapse(named, small.order[1])
    assert (collapsed.explained_heldout, collapsed.max_leaves) == (None, 2)
    assert collapsed.explained == tree.resized(2).explained
