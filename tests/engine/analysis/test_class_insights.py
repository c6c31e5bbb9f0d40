from dataclasses import replace

import numpy as np
import pytest

from engine.analysis import alternatives
from engine.analysis.classification import chain_divergences, confusion
from engine.analysis.drift import find_drift
from engine.analysis.drivers import find_drivers
from engine.analysis.meters import list_meters, meter_days
from engine.analysis.metrics import load_metrics
from engine.analysis.segmented import TreeData
from engine.analysis.stability import find_stability
from engine.dataset import Attribute
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.ensembles import EnsembleSettings, validate_ensemble
from engine.growth.rows.weights import class_codes
from engine.settings import Uncertainty
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.scores import scores_by_size
from engine.tree.uncertain_routing import predict
from tests.engine.plain_tables import write_survey


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("survey") / "table")


def fitted(dataset, **settings):
    settings = TreeSettings(**{"target": "heating", "leaves": 3, "folds": 3, **settings})
    tree = fit_tree(dataset.schema, dataset.shards, settings).tree
    return TreeData(tree, dataset.schema, dataset.shards)


def share_right(tree, dataset):
    shard = dataset.shards[0].load()
    return (predict(tree, shard).argmax(axis=1) == class_codes(tree.settings, shard)).mean()


def test_confusion_and_accuracy_agree_with_the_predictions(survey):
    tree = fitted(survey, approach="average").tree
    expected = [share_right(tree.resized(size), survey) for size in (1, 2, 3)]
    assert scores_by_size(tree).fitted == pytest.approx(expected)
    assert confusion(tree).trace() / 400 == pytest.approx(tree.accuracy_heldout)
    unvalidated = confusion(replace(tree, validation=None))
    assert unvalidated.trace() / 400 == pytest.approx(expected[-1])
    assert unvalidated.sum(axis=1) == pytest.approx(400 * tree.root.mean)


def test_chains_are_those_of_the_folds_trees_at_this_size(survey):
    found = chain_divergences(fitted(survey).tree.resized(2))
    assert [sorted(chain.by_fold) for chain in found] == [[0, 1, 2]] * 2
    assert "region is north" in {chain.rule for chain in found}


@pytest.mark.parametrize("settings", [{}, {"approach": "average", "multiway": True, "leaves": 5}])
def test_drivers_by_class_and_stability(survey, settings):
    data = fitted(survey, **settings)
    drivers = find_drivers(data, Runner())["attributes"]
    assert sum(row["explained"] for row in drivers) == pytest.approx(data.tree.explained)
    assert (drivers[0]["attribute"], np.argmax(drivers[0]["explained_by_slot"])) == ("region", 2)
    with Runner() as runner:
        first, second, *_ = find_stability(data, runner, 10)["splits"]
    assert (first["same_cut"], second["same_attribute"]) == (1, 1)


def test_drift_scores_the_other_table_and_needs_its_classes(survey, tmp_path):
    data, other = fitted(survey), write_survey(tmp_path / "other", seed=1)
    drift = find_drift(data, other.schema, other.shards, Runner())
    assert drift["accuracy"] == pytest.approx(share_right(data.tree, other))
    unlabelled = replace(other.schema, attributes=other.schema.attributes[:-1])
    with pytest.raises(InputError, match="needs: heating"):
        find_drift(data, unlabelled, other.shards, Runner())
    with pytest.raises(InputError, match="no load curves"):
        load_metrics(data, Runner())


def test_a_class_trees_meters_and_drift_are_in_kw(tmp_path):
    homes = simulate_households(tmp_path / "homes", n_homes=30, n_days=7)
    data = fitted(homes, target="energy")
    drift = find_drift(data, homes.schema, homes.shards, Runner())
    assert [row["other"]["change_kw"] for row in drift["segments"]] == pytest.approx(
        [0] * 3, abs=1e-6
    )
    strangest = list_meters(data, 0, Runner())["meters"][0]
    away = np.array(strangest["mean"], float) - data.tree.root.mean_kw
    assert strangest["distance"] == pytest.approx(np.sqrt(np.nanmean(away**2)), rel=1e-4)


def test_a_meters_samples_and_probabilities_are_shown_in_short(tmp_path):
    homes = simulate_households(tmp_path / "homes", n_homes=6, n_days=2)
    shard = homes.shards[0].load()
    table = shard.attributes.append_column("age", [[[1.0, 4.0]] * shard.n_rows])
    table = table.append_column("roof", [[{"flat": 0.2, "pitched": 0.8}] * shard.n_rows])
    more = (
        Attribute("age", varies_by="meter", uncertainty=Uncertainty("samples")),
        Attribute(
            "roof",
            "category",
            ("flat", "pitched"),
            "meter",
            uncertainty=Uncertainty("probabilities"),
        ),
    )
    schema, shards = replace(homes.schema, attributes=more), [replace(shard, attributes=table)]
    data = TreeData(fit_tree(schema, shards, TreeSettings(leaves=1, folds=0)).tree, schema, shards)
    shown = meter_days(data, "home-0001", Runner())["attributes"]
    assert shown == {"age": "2.5 on average", "roof": "likeliest pitched"}


def test_each_approach_scores_as_its_own_fit_does(survey):
    found = alternatives.score_approaches(fitted(survey, approach="average"), Runner())
    assert found["average"] != found["distribution"]
    for approach, sizes in found.items():
        own = fitted(survey, approach=approach).tree
        assert (sizes.leaves, sizes.held_out) == ([1, 2, 3], own.validation.accuracy.tolist())


def test_ensembles_are_scored_on_the_trees_own_folds(survey, monkeypatch):
    def as_one_tree(prepared, recipe):
        settings = replace(prepared.weighter.settings, leaves=3)
        prepared = replace(prepared, weighter=replace(prepared.weighter, settings=settings))
        return validate_ensemble(prepared, EnsembleSettings("boosting", 1))

    # One boosted tree is the tree itself, so any other folds would give another score.
    monkeypatch.setattr(alternatives, "validate_ensemble", as_one_tree)
    data = fitted(survey, approach="average", seed=3)
    with Runner() as runner:
        scores = [row["score"] for row in alternatives.score_ensembles(data, runner)]
    assert scores == pytest.approx([data.tree.accuracy_heldout] * 2)
    with pytest.raises(InputError, match="no held-out score"):
        alternatives.score_ensembles(fitted(survey, folds=0), Runner())
