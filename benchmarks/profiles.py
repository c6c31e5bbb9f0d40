"""The error of profiles on a later year and on unseen buildings, beside XGBoost, and their cost."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost

from benchmarks._real_data import import_real
from benchmarks._timing import verdict
from engine.dataset import Dataset, Schema, Shard
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.growth.profiles.regression import add_profiles
from engine.jit import Array
from engine.simulate.households import simulate_households
from engine.tree import RowFilter, TreeSettings
from engine.tree.profile_curves import profile_curves
from engine.tree.profile_terms import day_of_year
from engine.tree.weather import is_temperature

# From the rows, their weights (0 for those that are held out) and their meters' sizes, to curves.
Model = Callable[[Schema, Shard, Array, Array], Array]


def all_rows(dataset: Dataset) -> Shard:
    parts = [source.load() for source in dataset.shards]
    curves, dates = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("curves", "dates")
    )
    meters = pa.concat_arrays([part.meters.dictionary_decode() for part in parts])
    table = pa.concat_tables(part.attributes for part in parts).combine_chunks()
    return Shard(len(dates), table, curves, meters.dictionary_encode(), dates)


def boosted(schema: Schema, rows: Shard, weights: Array, sizes: Array) -> Array:
    """300 multi-output trees on every attribute and the day of the year, weighted by energy."""
    names = [each.name for each in schema.attributes if not each.left_out]
    frame = pd.get_dummies(rows.attributes.select(names).to_pandas())
    X, Y = frame.assign(day=day_of_year(rows.dates)).to_numpy(float), rows.curves / sizes[:, None]
    used = (weights > 0) & np.isfinite(Y).all(axis=1)
    model = xgboost.XGBRegressor(
        n_estimators=300, learning_rate=0.05, multi_strategy="multi_output_tree"
    )
    return model.fit(X[used], Y[used], sample_weight=sizes[used] / sizes.mean()).predict(X)


def standard_profiles(schema: Schema, rows: Shard, weights: Array, sizes: Array) -> Array:
    training = rows.select(np.flatnonzero(weights))
    tree = fit_tree(schema, [training], TreeSettings(question="profiles")).tree
    return profile_curves(tree, rows)


def scaled(predicted: Array, actual: Array, meters: Array) -> Array:
    """To each meter's energy, in the slots that it reported."""
    predicted = np.where(np.isnan(actual), 0, predicted)
    energy, ours = (np.bincount(meters, np.nansum(each, axis=1)) for each in (actual, predicted))
    return predicted * (energy[meters] / ours[meters])[:, None]


def victoria(dataset: Dataset) -> None:
    rows, settings = all_rows(dataset), TreeSettings(rows=RowFilter(last_date=date(2013, 12, 31)))
    tree = fit_tree(dataset.schema, dataset.shards, settings).tree
    later = rows.dates >= np.datetime64("2014-01-01")
    actual, one_meter = rows.curves[later], np.zeros(later.sum(), int)
    peaks = np.nanmax(actual, axis=1)
    highest, sizes = peaks.argsort()[-10:], np.full(rows.n_rows, np.nanmean(rows.curves))
    print(f"victoria-demand, fitted on 2012-13 ({len(tree.leaves)} segments), tested on 2014")
    models = {
        "LoadTree": profile_curves(tree, rows),
        "XGBoost": boosted(dataset.schema, rows, ~later, sizes),
    }
    for name, curves in models.items():
        predicted = scaled(curves[later], actual, one_meter)
        error = np.nanmean(np.abs(predicted / actual - 1))
        at_peaks = np.abs(predicted.max(axis=1) / peaks - 1)[highest].mean()
        met = verdict(error <= 0.035 and at_peaks <= 0.065, "3.5% and 6.5%") * (name == "LoadTree")
        print(f"  {name}: MAPE {error:.2%}, ten highest peaks {at_peaks:.2%} {met}")
    months = rows.dates.astype("datetime64[M]").astype(int) % 12
    for degrees, season, of_season in ((3, "summer", (11, 0, 1)), (-5, "winter", (5, 6, 7))):
        table = rows.attributes
        for name in (each.name for each in dataset.schema.attributes if is_temperature(each)):
            shifted = pa.array(table[name].to_numpy() + degrees)
            table = table.set_column(table.schema.names.index(name), name, shifted)
        days = later & np.isin(months, of_season)
        after = profile_curves(tree, replace(rows, attributes=table))[days].max()
        rise = after / models["LoadTree"][days].max() - 1
        print(f"  {degrees:+} degrees: {season} peak {rise:+.1%}", verdict(rise > 0, "a rise"))


def buildings(dataset: Dataset, models: dict[str, Model], seed: int) -> None:
    """Four folds of buildings, with every third week held out too."""
    rows = all_rows(dataset)
    meters, ids = rows.meter_numbers(), np.array(rows.meters.dictionary.to_pylist())
    folds = (np.random.default_rng(seed).permutation(len(ids)) % 4)[ids.argsort().argsort()][meters]
    days = (rows.dates - rows.dates.min()).astype(int)
    held_out = days // 7 % 3 == 1
    sizes = (np.bincount(meters, np.nanmean(rows.curves, axis=1)) / np.bincount(meters))[meters]
    actual = np.zeros((days.max() + 1, dataset.schema.points))
    np.add.at(actual, days[held_out], np.nan_to_num(rows.curves[held_out]))
    for name, model in models.items():
        total = np.zeros_like(actual)
        for fold in range(4):
            tested = (folds == fold) & held_out
            curves = model(dataset.schema, rows, (folds != fold) & ~held_out, sizes)[tested]
            np.add.at(total, days[tested], scaled(curves, rows.curves[tested], meters[tested]))
        error, at_peak = np.abs(total - actual).sum() / actual.sum(), total.max() / actual.max() - 1
        met = verdict(error <= 0.063 and abs(at_peak) <= 0.05, "6.3% and 5%") * (name == "LoadTree")
        print(f"  {name}, folds of seed {seed}: error {error:.2%}, peak {at_peak:+.1%} {met}")


def cost(dataset: Dataset) -> None:
    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    schema, shards = dataset.schema, dataset.shards
    tree = fit_tree(schema, shards, TreeSettings()).tree
    whole = min(seconds(lambda: fit_tree(schema, shards, TreeSettings())) for _ in range(2))
    own = min(seconds(lambda: add_profiles(tree, schema, shards, Runner())) for _ in range(3))
    share = own / (whole - own)
    print(f"{tree.root.curves:,} simulated curves: the default fit takes {whole:.2f} s, of which")
    print(f"  profiles {own:.2f} s, adding {share:.0%}", verdict(share <= 0.2, "a fifth"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cost(simulate_households(Path(scratch, "homes"), n_homes=2740, n_days=365))
        victoria(import_real("victoria-demand", Path(scratch, "victoria")))
        uk = import_real("uk-buildings", Path(scratch, "uk"))
        print("uk-buildings, the hourly sum of unseen buildings in unseen weeks")
        buildings(uk, {"LoadTree": standard_profiles, "XGBoost": boosted}, seed=0)
        for seed in (1, 2, 3):
            buildings(uk, {"LoadTree": standard_profiles}, seed)


if __name__ == "__main__":
    main()
