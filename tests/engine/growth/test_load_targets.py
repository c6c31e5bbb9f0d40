import re

import pytest

from engine import ClassTree
from engine.dataset import Attribute, Schema
from engine.dataset.targets import load_unit
from engine.simulate.households import simulate_households


@pytest.mark.parametrize(("target", "unit"), [("energy", "kWh"), ("peak", "kW")])
def test_default_bands_of_the_load_name_their_unit(target, unit, tmp_path):
    simulate_households(tmp_path / "homes", n_homes=30, n_days=14)
    tree = ClassTree(target=target, max_leaves=2).fit(tmp_path / "homes")
    assert [re.sub(r"[\d.]+", "N", name) for name in tree.classes_] == [
        f"under N {unit}",
        f"N to under N {unit}",
        f"N {unit} and over",
    ]


def test_an_attribute_of_the_same_name_gets_no_unit():
    assert load_unit(Schema(), "energy") == "kWh"
    assert load_unit(Schema(attributes=(Attribute("energy"),)), "energy") == ""
