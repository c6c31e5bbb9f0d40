"""Held-out shares on public data, beside scikit-learn's tree on the very same folds."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.tree import DecisionTreeRegressor

from benchmarks._real_data import SOURCES, import_real
from benchmarks._timing import verdict
from engine.dataset import Dataset
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.rows.folds import is_scored, trains
from engine.tree import TreeSettings

SIZES = (4, 8, 16, 32)


def peer_shares(dataset: Dataset, settings: TreeSettings) -> list[float]:
    """Categories are one-hot. Gaps are filled with the training mean, and are not scored."""
    with Runner() as runner:
        data = prepare(dataset.schema, dataset.shards, settings, runner)
        binned = [source.load() for source in data.binned]
    names = [attribute.name for attribute in data.schema.attributes]
    frame = pd.concat(file.load().attributes.select(names).to_pandas() for file in dataset.shards)
    X = pd.get_dummies(frame).to_numpy(float)
    Y = np.vstack([shard.curves * shard.factors[:, None].astype(float) for shard in binned])
    in_training = np.concatenate([shard.in_training for shard in binned])
    folds = np.hstack([shard.folds for shard in binned])
    left, total = np.zeros(len(SIZES)), 0.0
    for fold in range(settings.folds):
        training, scored = in_training & trains(folds, fold), in_training & is_scored(folds, fold)
        mean = np.nanmean(Y[training], axis=0)
        filled = np.where(np.isnan(Y[training]), mean, Y[training])
        total += np.nansum((Y[scored] - mean) ** 2)
        for index, size in enumerate(SIZES):
            peer = DecisionTreeRegressor(max_leaf_nodes=size, random_state=0)
            predicted = peer.fit(X[training], filled).predict(X[scored])
            left[index] += np.nansum((Y[scored] - predicted) ** 2)
    return list(1 - left / total)


def compare(name: str, dataset: Dataset) -> None:
    settings = TreeSettings(scale="meter")
    fit = fit_tree(dataset.schema, dataset.shards, settings)
    tree = fit.tree
    assert tree.validation is not None
    print(
        f"{name}, {tree.validation.held_out} held out: the default tree has {len(tree.leaves)}",
        f"leaves and explains {tree.explained_heldout:.3f};",
        f"{len(fit.near_empty_meters)} near-empty meters",
    )
    for size, theirs in zip(SIZES, peer_shares(dataset, settings), strict=True):
        ours = tree.resized(size).explained_heldout or 0.0
        print(f"  {size} leaves: {ours:.3f}, scikit-learn {theirs:.3f}", end=" ")
        print(verdict(ours >= theirs, "no less") if name.startswith("uk") else "")


def main() -> None:
    print(f"scikit-learn {sklearn.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in SOURCES:
            dataset = import_real(name, Path(scratch) / name)
            compare(name, dataset)
            if name == "uk-buildings":
                compare(name, replace(dataset, schema=replace(dataset.schema, has_dates=False)))


if __name__ == "__main__":
    main()
