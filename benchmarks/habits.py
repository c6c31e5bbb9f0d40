"""Kinds of customer from the readings alone, beside k-means; and finding heat pumps.

The score is the share of the variation among the meters' mean shapes that is explained. Both
methods learn on four fifths of the meters. Each of the others is placed by every other week of its
readings, and scored on the weeks between.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.cluster import KMeans

from benchmarks._real_data import import_real
from engine.backends import open_backend
from engine.dataset import Dataset, DatasetWriter, Schema, Shard
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.rows.scan import week_numbers
from engine.jit import Array
from engine.tree import Tree, TreeSettings
from engine.tree.scores import headline_score

SEEDS = range(5)
N_METERS, N_DAYS, POINTS = 100_000, 28, 48
METERS_AT_ONCE = 5000


def fit(data: Dataset, compute: Compute | None = None, **settings: object) -> Tree:
    asked = TreeSettings(question="habits").changed(settings)
    return fit_tree(data.schema, data.shards, asked, compute).tree


def k_means_score(data: Dataset, n_clusters: int, seed: int) -> float:
    """On the tree's own meters, folds and weeks."""
    with Runner() as runner:
        asked = TreeSettings(question="habits", seed=seed)
        prepared = prepare(data.schema, data.shards, asked, runner)
        assert prepared.folds
        tables = [source.load() for source in prepared.shards]
    keys = np.hstack([table.meter_keys() for table in tables])
    folds = np.hstack([prepared.folds.of_rows(table)[0] for table in tables])
    days = pd.concat(_days_by_half(source.load()) for source in data.shards)
    kw, weights = days.groupby("meter").mean().loc[keys], days.groupby("meter").size()[keys].values
    halves = days.groupby(["odd", "meter"]).mean()
    level = kw.abs().mean(axis=1).to_numpy()[:, None]
    whole, even, odd = (
        each.to_numpy(float) / level
        for each in (kw, halves.loc[0].loc[keys], halves.loc[1].loc[keys])
    )
    left = spread = 0.0
    for fold in range(prepared.folds.count):
        train, test = folds != fold, folds == fold
        model = KMeans(n_clusters, n_init=10, random_state=seed)
        model.fit(whole[train], sample_weight=weights[train])
        predicted = model.cluster_centers_[model.predict(even[test])]
        overall = np.average(whole[train], 0, weights[train])
        left += weights[test] @ ((odd[test] - predicted) ** 2).sum(axis=1)
        spread += weights[test] @ ((odd[test] - overall) ** 2).sum(axis=1)
    return 1 - left / spread


def _days_by_half(shard: Shard) -> pd.DataFrame:
    places = np.arange(shard.n_rows) - shard.meter_starts()[shard.meter_numbers()]
    weeks = places // 7 if shard.dates is None else week_numbers(shard.dates)
    index = pd.MultiIndex.from_arrays([shard.meter_keys(), weeks % 2], names=["meter", "odd"])
    return pd.DataFrame(shard.curves, index)


def compare_with_k_means(name: str, data: Dataset) -> None:
    for size in (6, 8):
        trees = [fit(data, leaves=size, seed=seed) for seed in SEEDS]
        ours = np.mean([headline_score(tree).share for tree in trees])
        theirs = np.mean([k_means_score(data, size, seed) for seed in SEEDS])
        smallest = min(leaf.meters for tree in trees for leaf in tree.leaves)
        print(
            f"{name}, {size} segments: habits {ours:.1%}, k-means {theirs:.1%}, which is "
            f"{ours / theirs:.1%} of it (target 95%). The smallest has {smallest} meters "
            f"(floor {trees[0].settings.min_meters})."
        )


def find_heat_pumps(homes: Dataset) -> None:
    levels = {"heating_type": ("heat pump", "electric heating")}
    trees = [fit(homes, target="heating_type", levels=levels, seed=seed) for seed in SEEDS]
    scores = [headline_score(tree).share for tree in trees]
    print(
        f"Heat pump or electric heating: {np.mean(scores):.2%} held out (target 82%), from "
        f"{min(scores):.1%} to {max(scores):.1%} by seed. Guessing: {trees[0].root.mean.max():.1%}."
    )


def simulated_homes(out: Path, n_meters: int, seed: int = 0, kinds: bool = True) -> Dataset:
    """With `kinds`, each home has its own mix of four peaks. Otherwise they differ by noise."""
    random, hours = np.random.default_rng(seed), np.arange(POINTS) * 24 / POINTS
    peaks = np.exp(-((hours - np.array([[2], [7.5], [13], [19]])) ** 2) / 5)
    dates = np.datetime64("2024-01-01") + np.arange(N_DAYS)
    with DatasetWriter(out) as writer:
        for first in range(0, n_meters, METERS_AT_ONCE):
            count = min(METERS_AT_ONCE, n_meters - first)
            mixes = random.gamma(1.5, 0.4, (count, 4)) if kinds else np.full((count, 4), 0.6)
            kw: Array = (0.2 + mixes @ peaks).astype(np.float32).repeat(N_DAYS, axis=0)
            kw *= random.standard_exponential(kw.shape, np.float32)
            ids = pa.array((first + np.arange(count)).astype(str))
            meters = pa.DictionaryArray.from_arrays(
                np.arange(count, dtype="i4").repeat(N_DAYS), ids
            )
            writer.add(Shard(len(kw), pa.table({}), kw, meters, np.tile(dates, count)))
        return writer.publish(Schema((), POINTS, 1440 / POINTS, has_meters=True, has_dates=True))


def noise_gives_one_segment(folder: Path) -> None:
    noise = (simulated_homes(folder / f"noise-{seed}", 300, seed, False) for seed in range(20))
    count = sum(len(fit(data).leaves) == 1 for data in noise)
    print(f"Meters that differ only by noise: one segment in {count} of 20 seeds (target 18).")


def race_k_means(folder: Path) -> None:
    """pandas starts with the curves in memory, and the tree with them on disk."""
    data = simulated_homes(folder / "large", N_METERS)
    start = time.perf_counter()
    tree = fit(data, leaves=8)
    ours = time.perf_counter() - start
    shards = [source.load() for source in data.shards]
    frame = pd.DataFrame(np.vstack([np.asarray(shard.curves) for shard in shards]))
    frame["meter"] = np.arange(N_METERS).repeat(N_DAYS)
    start = time.perf_counter()
    means = frame.groupby("meter").mean()
    KMeans(8, n_init=10, random_state=0).fit(means.div(means.mean(axis=1), axis=0))
    theirs = time.perf_counter() - start
    print(
        f"{N_METERS:,} meters x {N_DAYS} days, 8 segments: habits, fit, validation {ours:.1f} s; "
        f"pandas and k-means, with no validation, {theirs:.1f} s."
    )
    del frame
    on_spark = fit(data, Compute(open_backend("spark", None)), leaves=8)
    is_same = [node.split for node in on_spark.walk()] == [node.split for node in tree.walk()]
    print(f"Spark gives {'the same' if is_same else 'ANOTHER'} tree.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        noise_gives_one_segment(folder)
        race_k_means(folder)
        if not os.environ.get("LOADTREE_REAL_DATA"):
            print("Skipped the rest: LOADTREE_REAL_DATA does not name a folder of real data.")
            return
        homes = import_real("swiss-homes", folder / "swiss")
        compare_with_k_means("swiss-homes", homes)
        compare_with_k_means("uk-buildings", import_real("uk-buildings", folder / "uk"))
        find_heat_pumps(homes)


if __name__ == "__main__":
    main()
