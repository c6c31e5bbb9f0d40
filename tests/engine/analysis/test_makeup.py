import numpy as np
import pyarrow as pa
import pytest

from engine.analysis.makeup import find_makeup
from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema, Shard
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.tree import TreeSettings


def traits(pumps_in_town, pumps_in_country, floor):
    """Twenty homes in the town and sixty in the country, with two days each."""
    in_town = np.arange(80) < 20
    pumps = np.r_[np.arange(20) < pumps_in_town, np.arange(60) < pumps_in_country]
    columns = {
        "place": np.where(in_town, "town", "country"),
        "heating": np.where(pumps, "heat pump", "gas"),
        "area": np.where(in_town, 50.0, 100.0 + np.arange(80) % 2 * 50),
    }
    attributes = (
        Attribute("place", "category", ("town", "country"), "meter"),
        Attribute("heating", "category", ("heat pump", "gas"), "meter"),
        Attribute("area", varies_by="meter"),
    )
    schema = Schema(attributes, points=2, has_meters=True)
    shards = Shard(
        160,
        pa.table({name: values.repeat(2) for name, values in columns.items()}),
        np.c_[1 + in_town, np.ones(80)].repeat(2, axis=0).astype("f4"),
        pa.array(np.arange(80).repeat(2).astype(str)).dictionary_encode(),
    ).cut(50)
    settings = TreeSettings(question="customers", use=("place",), leaves=2, folds=0)
    tree = fit_tree(schema, shards, settings).tree
    found = find_makeup(TreeData(tree, schema, shards), Runner(), floor)
    return {row["attribute"]: row for row in found if tree.nodes[row["node"]].meters == 20}


def test_a_segment_lists_what_is_over_represented_but_not_its_own_rule():
    found = traits(14, 6, floor=5)
    assert list(found) == ["area", "heating"]
    heating = found["heating"]
    assert (heating["level"], heating["meters"], heating["known"]) == ("heat pump", 14, 20)
    assert heating["overall"] == 0.25


def test_what_chance_explains_is_not_listed():
    assert "heating" not in traits(7, 15, floor=1)


@pytest.mark.parametrize(("town", "country"), [(4, 0), (18, 6), (14, 2)])
def test_no_count_nor_its_rest_is_below_the_floor(town, country):
    assert "heating" in traits(town, country, floor=1)
    assert "heating" not in traits(town, country, floor=5)
