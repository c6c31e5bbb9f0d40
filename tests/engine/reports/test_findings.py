import pandas as pd

from engine import ClassTree
from engine.growth.compute import Runner
from engine.ingest import Mapping, import_dataset
from engine.reports.findings import own_data


def test_another_plain_table_of_the_same_size_is_not_taken_for_the_trees_own(tmp_path):
    datasets = []
    for name, cut in (("own", 10), ("other", 14)):
        sizes = [size + 0.5 for size in range(20)]
        kinds = ["large" if size > cut else "small" for size in sizes]
        pd.DataFrame({"size": sizes, "kind": kinds}).to_csv(tmp_path / f"{name}.csv", index=False)
        mapping = Mapping(layout="table")
        datasets.append(import_dataset([tmp_path / f"{name}.csv"], tmp_path / name, mapping))
    tree = ClassTree(max_leaves=2, target="kind").fit(tmp_path / "own").tree_
    assert [own_data(tree, dataset, Runner()) is not None for dataset in datasets] == [True, False]
