"""Reports of a 32-leaf tree, and assignment beside scikit-learn's `apply`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeRegressor

from benchmarks._timing import best_of, verdict
from benchmarks._workloads import Workload, meter_by_day, planted
from engine import CurveTree
from engine.growth import fit_tree
from engine.reports import export_profiles, export_segments, export_tree
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings

LEAVES = 32
REPORT_SECONDS = 5
FITTED_ROWS = 30_000
CUSTOMERS = 10_000


def reports(folder: Path) -> None:
    dataset = simulate_households(folder / "demo")
    tree = fit_tree(dataset.schema, dataset.shards, TreeSettings(leaves=LEAVES)).tree
    print(f"Reports of {len(tree.leaves)} segments, with {dataset.n_curves:,} curves")
    for format in ("html", "pdf", "xlsx", "csv", "sql"):
        seconds, _ = best_of(2, partial(export_tree, tree, folder / f"report.{format}", dataset))
        target = verdict(seconds < REPORT_SECONDS, f"under {REPORT_SECONDS} s")
        print(f"  {format:<5}{seconds:6.2f} s {target}")

    seconds, _ = best_of(2, partial(export_segments, tree, dataset, folder / "segments.csv"))
    print(f"  Each curve's segment as CSV: {seconds:.2f} s")
    shard = dataset.shards[0].load()
    rows = pl.DataFrame(shard.attributes).with_columns(date=shard.dates)
    daily = ["date", *(item.name for item in tree.schema.attributes if item.varies_by == "date")]
    rows.select(daily).unique("date").write_csv(folder / "weather.csv")
    homes = rows.drop(daily).sample(CUSTOMERS, with_replacement=True, seed=0)
    homes.with_columns(annual_kwh=4000).with_row_index("meter").write_csv(folder / "new.csv")
    files = (folder / "new.csv", folder / "year.csv")
    seconds, _ = best_of(
        2, partial(export_profiles, tree, *files, weather=[folder / "weather.csv"])
    )
    print(f"  A year of a portfolio of {CUSTOMERS:,} new customers: {seconds:.2f} s")


def assignment(name: str, workload: Workload) -> None:
    """Each gets the form that suits it: a frame for us, a float32 matrix for scikit-learn."""
    X, Y = workload.X, workload.Y
    codes = [X[name].cat.codes if X[name].dtype == "category" else X[name] for name in X]
    matrix = np.column_stack(codes).astype(np.float32)
    some = np.random.default_rng(0).choice(len(X), FITTED_ROWS, replace=False)
    ours = CurveTree(max_leaves=LEAVES).fit(X.iloc[some], Y[some])
    theirs = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0).fit(matrix[some], Y[some])
    own, _ = best_of(7, partial(ours.apply, X))
    peer, _ = best_of(7, partial(theirs.apply, matrix))
    print(
        f"Assignment of {len(X):,} rows, {name}: {own * 1000:.0f} ms, scikit-learn "
        f"{peer * 1000:.0f} ms, {peer / own:.2f}x {verdict(own <= peer, '1x or more')}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        reports(Path(folder))
    assignment("planted", planted(1_000_000, points=8, depth=5))
    assignment("meters by day", meter_by_day())


if __name__ == "__main__":
    main()
