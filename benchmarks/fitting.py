"""`CurveTree.fit` beside one XGBoost multi-output tree, on the same threads, binning included."""

import tracemalloc
from typing import Any

import numpy as np
import xgboost

from benchmarks._timing import best_of, verdict
from benchmarks._workloads import Workload, meter_by_day, planted
from engine import CurveTree
from engine.backends.cores import available_cores
from engine.jit import Array

CYCLIC = {"weekday": 7, "month": 12}
FRESH_ROWS = 100_000


def fit(data: Workload, **settings: Any) -> CurveTree:
    cyclic = {name: period for name, period in CYCLIC.items() if name in data.X}
    return CurveTree(cyclic=cyclic, **settings).fit(data.X, data.Y, **data.extras)


def as_numbers(data: Workload) -> Array:
    """XGBoost 3.2's multi-output tree takes no categories, so it gets their codes, untimed."""
    columns = (
        column.cat.codes if hasattr(column, "cat") else column for _, column in data.X.items()
    )
    return np.column_stack(list(columns)).astype(np.float32)


def fit_xgboost(
    X: Any, Y: Array, max_depth: int = 0, max_leaves: int = 0, bins: int = 64
) -> xgboost.Booster:
    threads = available_cores()
    matrix = xgboost.QuantileDMatrix(X, Y, max_bin=bins, nthread=threads, enable_categorical=True)
    settings = {
        "tree_method": "hist",
        "multi_strategy": "multi_output_tree",
        "grow_policy": "lossguide" if max_leaves else "depthwise",
        "max_depth": max_depth,
        "max_leaves": max_leaves,
        "max_bin": bins,
        "learning_rate": 1,
        "reg_lambda": 0,
        "nthread": threads,
    }
    return xgboost.train(settings, matrix, num_boost_round=1)


def explained(predicted: Array, training: Workload, fresh: Workload) -> float:
    mean = training.Y.mean(axis=0, dtype=np.float64)
    left = np.square(fresh.Y - predicted).sum(dtype=np.float64)
    return float(1 - left / np.square(fresh.Y - mean).sum())


def race(name: str, data: Workload, fresh: Workload, target: int, **size: int) -> None:
    ours, tree = best_of(5, lambda: fit(data, **size))
    X, repeats = as_numbers(data), 2 if len(data.Y) > 10**5 else 5
    theirs, booster = best_of(repeats, lambda: fit_xgboost(X, data.Y, **size))
    our_share = explained(tree.predict(fresh.X), data, fresh)
    their_share = explained(booster.inplace_predict(as_numbers(fresh)), data, fresh)
    print(
        f"{name}: {ours:.3f} s, XGBoost {theirs:.2f} s, {theirs / ours:.1f}x",
        verdict(theirs / ours >= target, f"{target}x"),
        f"\n  explained on fresh rows: {our_share:.4f}, XGBoost {their_share:.4f}",
        flush=True,
    )


def cost_of_validation(name: str, data: Workload) -> None:
    default, tree = best_of(2, lambda: fit(data))
    grown = tree.tree_.max_leaves
    single, _ = best_of(2, lambda: fit(data, max_leaves=grown))
    print(
        f"{name}: default fit {default:.2f} s, one fit of {grown} leaves {single:.2f} s,",
        f"{default / single:.1f}x",
        verdict(default / single <= 5, "at most 5x"),
        flush=True,
    )


def peak_memory(name: str, data: Workload, budget: int, **size: int) -> None:
    """NumPy reports its arrays to tracemalloc, and so does Numba."""
    tracemalloc.start()
    fit(data, memory=budget, **size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    allowed = len(data.Y) * (data.X.shape[1] + 16) + budget
    print(
        f"{name}: {peak / 2**20:.0f} MB beside the input, with a budget of {budget >> 20} MB",
        verdict(peak <= allowed, f"{allowed / 2**20:.0f} MB"),
    )


def scaling() -> None:
    """The work is rows x points x attributes, whatever the number of levels."""
    shapes = {
        "20 attributes, 50 levels": {},
        "100 attributes, 50 levels": {"numeric": 50, "categorical": 50},
        "20 attributes, 500 levels": {"levels": 500},
    }
    for name, shape in shapes.items():
        data = planted(500_000, **shape)
        seconds, _ = best_of(3, lambda data=data: fit(data, max_depth=4))  # type: ignore[misc]
        print(f"500,000 curves, {name}: {seconds:.2f} s", flush=True)


def main() -> None:
    print(f"{available_cores()} threads, XGBoost {xgboost.__version__}")
    fresh = planted(FRESH_ROWS, stream=1)
    race("20,000 curves x 144", planted(20_000), fresh, 5, max_depth=4)
    data = planted(1_000_000)
    race("1M curves x 144", data, fresh, 30, max_depth=4)
    cost_of_validation("1M curves x 144", data)
    peak_memory("1M curves x 144", data, 64 * 2**20, max_depth=4)
    data = meter_by_day()
    race("2,740 meters x 365 days x 48", data, meter_by_day(274, stream=1), 10, max_leaves=16)
    cost_of_validation("2,740 meters x 365 days x 48", data)
    scaling()


if __name__ == "__main__":
    main()
