from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import ClassTree, CurveTree
from engine.analysis.own_dataset import is_own_dataset
from engine.growth.compute import Runner
from engine.ingest import Mapping, import_dataset
from engine.simulate.households import simulate_households
from engine.tree.storage import load_tree
from tests.engine.gappy_homes import write_homes


def test_another_plain_table_of_the_same_size_is_not_taken_for_the_trees_own(tmp_path):
    datasets = []
    for name, cut in (("own", 10), ("other", 14)):
        sizes = [size + 0.5 for size in range(20)]
        kinds = ["large" if size > cut else "small" for size in sizes]
        pd.DataFrame({"size": sizes, "kind": kinds}).to_csv(tmp_path / f"{name}.csv", index=False)
        mapping = Mapping(layout="table")
        datasets.append(import_dataset([tmp_path / f"{name}.csv"], tmp_path / name, mapping))
    tree = ClassTree(max_leaves=2, target="kind").fit(tmp_path / "own").tree_
    assert [is_own_dataset(tree, dataset, Runner()) for dataset in datasets] == [True, False]


def test_a_file_with_hidden_slots_knows_its_dataset_but_not_one_with_the_same_energy(tmp_path):
    homes = write_homes(tmp_path / "homes")
    CurveTree(3, use=["heating"]).fit(homes.location).save(tmp_path / "tree.json")
    tree = load_tree(tmp_path / "tree.json")
    assert is_own_dataset(tree, homes, Runner())
    shards = [source.load() for source in homes.shards]
    moved = [replace(shard, curves=shard.curves + np.array([0, 0, -0.5, 0.5])) for shard in shards]
    assert not is_own_dataset(tree, replace(homes, shards=moved), Runner())


@pytest.mark.parametrize("scale", ["meter", "day", "none"])
def test_a_catch_up_reading_that_was_spread_over_its_days_is_a_correction(tmp_path, scale):
    """The rows, the energy and every mean curve in kW stay as they were."""
    homes = simulate_households(tmp_path / "homes", n_homes=30, n_days=14)
    tree = CurveTree(2, use=["heating"], scale=scale).fit(homes.location).tree_
    first, *others = (source.load() for source in homes.shards)
    assert is_own_dataset(tree, homes, Runner())
    curves = first.curves.copy()
    curves[:2] = curves[:2].mean(axis=0)
    corrected = replace(homes, shards=[replace(first, curves=curves), *others])
    assert np.array_equal(np.isnan(curves), np.isnan(first.curves))
    assert not is_own_dataset(tree, corrected, Runner())
