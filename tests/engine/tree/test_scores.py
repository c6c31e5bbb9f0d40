"""The headline score of kinds of customer and of edited trees, beside plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.editing import Editor
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.rows.folds import is_scored, trains
from engine.settings import Uncertainty
from engine.tree import ThresholdSplit, TreeSettings
from engine.tree.routing import Router, Routes
from engine.tree.rules import headline
from engine.tree.scores import headline_score, scores_by_size
from engine.tree.storage import tree_from_dict, tree_to_dict
from tests.engine.samples import homes

SAMPLE = homes(5, n_meters=60, n_days=42)
SCHEMA, ROWS = SAMPLE.rows()
SCHEMA = replace(
    SCHEMA,
    attributes=tuple(
        replace(each, varies_by="meter") if each.name in ("heating", "band", "occupants") else each
        for each in SCHEMA.attributes
    ),
)
SHARDS = ROWS.cut(600)
CURVES = ROWS.curves.astype(float)


def fit(**settings):
    settings = {"leaves": 5, "folds": 3, "scale": "none", **settings}
    return fit_tree(SCHEMA, SHARDS, TreeSettings(**settings)).tree


def means_by(groups, values=CURVES, among=True):
    """For each row, the weighted mean of the rows of its group that are `among` the fitted."""
    weights, means = SAMPLE.weights[:, None] * ~np.isnan(values), np.empty(values.shape)
    for group in np.unique(groups):
        rows = (groups == group) & among
        means[groups == group] = np.nansum((weights * values)[rows], 0) / weights[rows].sum(0)
    return means


def error(predicted, rows=slice(None)):
    return np.nansum((SAMPLE.weights[:, None] * (CURVES - predicted) ** 2)[rows])


def leaves_of(tree):
    return Router(tree.attributes, ROWS).leaf_of_rows(Routes(tree.attributes, tree.nodes))


def folds_of(tree):
    folds = prepare(SCHEMA, SHARDS, tree.settings, Runner()).folds.of_rows(ROWS)
    return [(trains(folds, fold), is_scored(folds, fold)) for fold in range(3)]


def test_kinds_of_customer_lead_with_the_share_of_the_differences_between_customers():
    tree = fit(question="customers")
    total, within = error(means_by(0 * SAMPLE.meters)), error(means_by(SAMPLE.meters))
    gain = total - error(means_by(leaves_of(tree)))
    assert scores_by_size(tree).fitted[-1] == pytest.approx(gain / (total - within))
    assert tree.explained == pytest.approx(gain / total)
    unsplit, left = tree.validation.fold_inertia.sum(axis=0)[[0, -1]]
    score = headline_score(tree_from_dict(tree_to_dict(tree)))
    assert score.share == pytest.approx((unsplit - left) / (unsplit - within))
    assert tree.explained_heldout == pytest.approx(1 - left / unsplit)
    assert headline(tree) == (
        f"5 segments explain {score.share:.0%} of the differences between customers on meters "
        "that the tree has not seen."
    )


def test_a_tree_of_format_1_leads_with_the_share_of_all_variation():
    document = tree_to_dict(tree := fit(question="customers")) | {"version": 1}
    del document["within_meters"], document["dates"]
    score = headline_score(tree_from_dict(document))
    assert (score.share, score.measure) == (tree.explained_heldout, "variation")


@pytest.mark.parametrize("question", ["days", "customers"])
def test_an_edited_tree_is_scored_on_the_folds_with_its_splits_fixed(question):
    fitted = fit(question=question)
    editor = Editor(SCHEMA, SHARDS, fitted.settings, Runner())
    tree = editor.collapse(editor.split(fitted, 0, editor.other_splits(fitted, 0)[1].split), 1)
    left, unsplit = (
        sum(error(means_by(groups, among=train), test) for train, test in folds_of(fitted))
        for groups in (leaves_of(tree), 0 * SAMPLE.meters)
    )
    within = error(means_by(SAMPLE.meters)) * (question == "customers")
    score = headline_score(tree_from_dict(tree_to_dict(tree)))
    assert score.share == pytest.approx((unsplit - left) / (unsplit - within))
    assert (score.basis, tree.explained_heldout) == ("flattered", None)
    assert "flatters" in headline(tree)


def test_an_edited_class_tree_gets_the_accuracy_of_its_fixed_splits():
    fitted = fit(target="band", scale=None)
    tree = Editor(SCHEMA, SHARDS, fitted.settings, Runner()).collapse(fitted, fitted.order[-1])
    truth = SAMPLE.X["band"].cat.codes.to_numpy()
    right = weight = 0
    for train, test in folds_of(fitted):
        guesses = means_by(leaves_of(tree), np.eye(4)[truth], train).argmax(axis=1)
        right += SAMPLE.weights[test] @ (guesses == truth)[test]
        weight += SAMPLE.weights[test].sum()
    assert headline_score(tree).share == pytest.approx(right / weight)
    assert tree.accuracy_heldout is None


def test_a_hardly_uncertain_number_gives_the_edited_score_of_a_certain_one():
    def score(**settings):
        tree = fit(use=("heating", "occupants"), **settings)
        editor = Editor(SCHEMA, SHARDS, tree.settings, Runner())
        stump = editor.collapse(tree, 0)
        return headline_score(editor.split(stump, 0, ThresholdSplit("occupants", 2.5, 0))).share

    uncertain = {"occupants": Uncertainty("gaussian", 0.01)}
    assert score(uncertain=uncertain) == pytest.approx(score(), abs=1e-6)
    assert score() > 0.01
