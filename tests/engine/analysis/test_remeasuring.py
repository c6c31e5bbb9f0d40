from dataclasses import replace

import pytest

from engine.analysis.own_dataset import is_own_dataset
from engine.analysis.remeasuring import remeasure
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.storage import tree_from_dict, tree_to_dict


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    return [simulate_households(folder / str(n), n_homes=60, n_days=n) for n in (28, 35)]


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"question": "customers"},
        {"question": "profiles"},
        {"question": "habits"},
        {"target": "heating"},
    ],
    ids=str,
)
def test_the_splits_stay_and_the_figures_are_those_of_the_dataset(versions, asked):
    first, later = versions
    tree = fit_tree(first.schema, first.shards, TreeSettings(leaves=4, **asked)).tree.resized(3)
    with Runner() as runner:
        same, fresh = (remeasure(tree, version, runner) for version in versions)
        assert is_own_dataset(fresh, later, runner)
    assert same.explained == pytest.approx(tree.explained)
    fresh = tree_from_dict(tree_to_dict(fresh))
    assert [node.split for node in fresh.walk()] == [node.split for node in tree.walk()]
    assert (fresh.max_leaves, fresh.dates[1]) == (tree.max_leaves, later.last_date)
    assert fresh.validation.fixed_splits


def test_only_larger_sizes_give_way_to_what_no_longer_fits(versions):
    data = versions[0]
    tree = fit_tree(data.schema, data.shards, TreeSettings(leaves=6, question="customers")).tree
    floor = min(leaf.meters for leaf in tree.resized(2).leaves)
    strict = replace(tree, settings=replace(tree.settings, min_meters=floor))
    with Runner() as runner:
        assert 2 <= remeasure(strict.resized(2), data, runner).max_leaves < 6
        with pytest.raises(InputError, match=f"needs at least {floor}"):
            remeasure(strict, data, runner)
        without = replace(tree.settings, ignore=(tree.root.split.attribute,))
        with pytest.raises(InputError, match="can no longer use"):
            remeasure(replace(tree, settings=without), data, runner)
