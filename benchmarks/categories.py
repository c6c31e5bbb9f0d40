"""What a tree explains of planted data, beside XGBoost's multi-output tree with categories."""

import xgboost

from benchmarks._timing import best_of, verdict
from benchmarks._workloads import Workload, planted
from benchmarks.fitting import explained, fit, fit_xgboost
from engine.simulate.planted import Plant

ROWS, FRESH_ROWS, SEEDS, DEPTH = 200_000, 50_000, 4, 4
# Our default, and the most that we take, which is one less than XGBoost's default.
BINS = (64, 255)


def compare(data: Workload, fresh: Workload, bins: int) -> None:
    our_seconds, tree = best_of(2, lambda: fit(data, max_depth=DEPTH, max_bins=bins))
    their_seconds, booster = best_of(1, lambda: fit_xgboost(data.X, data.Y, DEPTH, bins=bins))
    ours = explained(tree.predict(fresh.X), data, fresh)
    theirs = explained(booster.inplace_predict(fresh.X), data, fresh)
    print(
        f"  {bins:3} bins: {ours:.4f} in {our_seconds:.2f} s,",
        f"XGBoost {theirs:.4f} in {their_seconds:.2f} s",
        verdict(ours >= theirs, "no less"),
        flush=True,
    )


def main() -> None:
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4):
        print("Skipped: this needs XGBoost 3.4, and so Python 3.12.")
        return
    print(f"XGBoost {xgboost.__version__}, {ROWS:,} curves")
    for seed in range(SEEDS):
        data, fresh = planted(ROWS, seed=seed), planted(FRESH_ROWS, stream=1, seed=seed)
        plant = Plant.random(seed=seed)
        best = explained(plant.expected_curves(plant.rows(FRESH_ROWS, stream=1)), data, fresh)
        print(f"Planted tree {seed} itself explains {best:.4f} of fresh rows")
        for bins in BINS:
            compare(data, fresh, bins)


if __name__ == "__main__":
    main()
