"""Every interface follows from the one declaration of the fit settings."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from typer.testing import CliRunner

from engine import ClassTree, CurveTree
from engine.cli import app
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.node_stats import add_moments
from engine.settings import FILTERS, SETTINGS, Band, RowFilter, TreeSettings, Uncertainty
from engine.simulate.households import simulate_households
from engine.tree import FittedSettings
from engine.tree.storage import (
    load_tree,
    settings_from_dict,
    settings_to_dict,
    tree_from_dict,
    tree_to_dict,
)

UNUSUAL = TreeSettings(
    leaves=3,
    depth=2,
    scale="none",
    min_meters=2,
    min_dates=3,
    size="accurate",
    folds=2,
    question="customers",
    use=("tariff", "occupants", "floor area (m²)"),
    ignore=("month",),
    rows=RowFilter(date(2025, 1, 2), date(2025, 1, 9), {"solar panels": ("no",)}),
    use_weights=False,
    near_empty_steer=True,
    bins=8,
    seed=-3,
    bands={"occupants": (Band("few", None, 3.0), Band("many", 3.0, None))},
    multiway=True,
    uncertain={"floor area (m²)": Uncertainty("gaussian", 5.0)},
    approach="average",
    target="heating",
    criterion="gini",
)


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return simulate_households(tmp_path_factory.mktemp("settings") / "homes", n_homes=40, n_days=10)


def test_settings_come_back_from_json():
    settings = UNUSUAL.changed({"meters": ("007",), "excluded_meters": ("a b",)})
    assert settings_from_dict(json.loads(json.dumps(settings_to_dict(settings)))) == settings


def test_the_command_passes_on_every_setting(homes, tmp_path):
    options = (
        "--leaves 3 --depth 2 --scale none --min-meters 2 --folds 2 --question customers "
        "--use tariff --use occupants --use 'floor area (m²)' --ignore month --from 2025-01-02 "
        "--to 2025-01-09 --where 'solar panels=no' --no-weights --near-empty-steer --bins 8 "
        "--seed -3 --bands occupants:few=..3,many=3.. --multiway --gaussian 'floor area (m²):5' "
        "--min-dates 3 --size accurate "
        "--approach average --target heating --criterion gini --customer-data"
    )
    out = tmp_path / "tree.json"
    CliRunner().invoke(app, f"fit {homes.location} --out {out} {options}", catch_exceptions=False)
    assert load_tree(out).settings.asked() == UNUSUAL


def test_the_estimators_take_every_setting():
    taken = CurveTree().parameter_names() | ClassTree().parameter_names()
    # The filters come as `rows`, and weights are used whenever `fit` is given some.
    assert SETTINGS.keys() - taken.keys() == {*FILTERS, "use_weights"}


def test_classes_are_found_by_a_fit_and_never_asked_for(homes):
    stale = FittedSettings(leaves=2, folds=0, classes=("a", "b"))
    assert fit_tree(homes.schema, homes.shards, stale).tree.root.mean.shape == (48,)
    refitted = fit_tree(homes.schema, homes.shards, replace(stale, target="tariff")).tree
    assert refitted.settings.classes == ("flat rate", "night rate")
    assert settings_from_dict({"classes": ["a", "b"]}) == TreeSettings()


def test_a_file_with_classes_but_no_target_is_refused(homes):
    tree = fit_tree(homes.schema, homes.shards, TreeSettings(leaves=2, folds=0)).tree
    document = tree_to_dict(tree)
    document["settings"]["classes"] = ["a", "b"]
    with pytest.raises(InputError, match="damaged"):
        tree_from_dict(document)


def test_curves_of_another_length_never_reach_a_kernel(homes):
    with pytest.raises(InputError, match="do not match the schema"):
        fit_tree(replace(homes.schema, points=2), homes.shards, TreeSettings(leaves=2))
    with pytest.raises(InputError, match="do not match the schema"):
        add_moments(
            np.zeros((1, 3, 2)), np.zeros(4, np.int32), np.ones((4, 48)), None, None, np.zeros(2)
        )
