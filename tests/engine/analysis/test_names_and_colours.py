from dataclasses import replace
from itertools import pairwise

import pytest

from engine.dataset import Attribute
from engine.growth import fit_tree
from engine.reports.colours import PALETTE, segment_colours
from engine.simulate.households import simulate_households
from engine.tree import ThresholdSplit, TreeSettings
from engine.tree.conditions import Condition
from engine.tree.names import _shortened, _word, segment_names

FUELS = ("district heating", "heat pump", "storage heaters", "wood")
FUEL = Attribute("fuel", "category", FUELS, has_missing=True)
USES = ("College Classroom", "College Laboratory", "City, County, State, Nation", "Office")
USE = Attribute("primary space usage", "category", USES)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_households(tmp_path_factory.mktemp("names") / "homes", n_homes=60, n_days=70)


def fit(data, **settings):
    return fit_tree(data.schema, data.shards, TreeSettings(folds=0, **settings)).tree


def test_names_are_short_and_distinct_and_a_users_name_wins(data):
    tree = fit(data, leaves=64)
    names = segment_names(tree)
    assert len(set(names.values())) == len(tree.nodes) == 127
    assert max(map(len, names.values())) <= 80
    mine = replace(tree, nodes=tree.nodes | {9: replace(tree.nodes[9], name=names[1])})
    assert [node for node, name in segment_names(mine).items() if name == names[1]] == [9]


def test_names_use_everyday_words(data):
    tree = fit(data, leaves=2, use=("electric car",))
    assert all(17 <= 24 * leaf.mean.argmax() / data.schema.points < 22 for leaf in tree.leaves)
    # In kW the storage heaters peak at night, so neither time would be true on every chart.
    assert all(24 * leaf.mean_kw.argmax() / data.schema.points < 1 for leaf in tree.leaves)
    assert segment_names(tree) == {0: "All days", 1: "No electric car", 2: "Electric car"}
    tree = fit(data, leaves=2, use=("heating",))
    assert list(segment_names(tree).values())[1:] == [
        "Gas or heat pump, evening peak",
        "Storage heaters, night peak",
    ]
    names = segment_names(fit(data, leaves=2, use=("weekday",)))
    assert [names[node].split(",")[0] for node in (1, 2)] == ["Weekdays", "Weekends"]


def test_a_segment_keeps_its_name_and_colour_in_a_tree_grown_larger(data):
    small, large = fit(data, leaves=len(PALETTE)), fit(data, leaves=64)
    colours = segment_colours(large)
    assert segment_colours(small).items() <= colours.items()
    assert segment_names(small).items() <= segment_names(large).items()
    assert {colours[leaf.id] for leaf in small.leaves} == set(PALETTE)
    for size in range(2, 65):
        in_order = [colours[leaf.id] for leaf in large.resized(size).leaves]
        assert all(one != other for one, other in pairwise(in_order))


@pytest.mark.parametrize(
    ("attribute", "start"),
    [("temperature (°C)", "≤ 3°"), ("Temperature (max)", "Max ≤ 3°"), ("area (m²)", "Area ≤ 3")],
)
def test_a_name_drops_a_unit_but_not_what_tells_attributes_apart(data, attribute, start):
    tree = fit(data, leaves=2)
    root = replace(tree.root, split=ThresholdSplit(attribute, 3.0, 0))
    schema = replace(tree.schema, attributes=(Attribute(attribute),))
    names = segment_names(replace(tree, schema=schema, nodes=tree.nodes | {0: root}))
    assert names[1].split(",")[0] == start


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (Condition(Attribute("occupants"), above=2, up_to=4), "occupants > 2 to 4"),
        (Condition(FUEL, missing=False, levels=FUEL.levels[1:]), "not district heating"),
        (Condition(FUEL, missing=False, levels=FUEL.levels[1:3]), "fuel heat pump +1"),
        (Condition(FUEL, missing=True, levels=FUEL.levels[1:3]), "heat pump +1 or unknown"),
        (Condition(USE, missing=False, levels=USE.levels[:2]), "College Classroom +1"),
        (Condition(USE, missing=False, levels=USE.levels[2:]), "City, County, State… +1"),
    ],
)
def test_short_words_do_not_mislead(condition, words):
    assert _word(condition) == words


def test_a_long_level_is_cut_between_words_where_enough_is_left():
    assert _shortened("not Primary/Secondary Classroom") == "not Primary/Secondary…"
    assert _shortened("not " + "x" * 40) == "not " + "x" * 21 + "…"
