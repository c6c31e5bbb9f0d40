"""Peaks, bills and effects on 1M curves: the first answer, a changed one, and memory."""

import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks._timing import best_of, verdict
from engine.dataset import Dataset
from engine.growth import fit_tree
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.bills import CompareBills
from engine.reports.analyses.effects import TrialEffect
from engine.reports.analyses.peaks import Peaks
from engine.reports.analyses.study import Study
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings

HOMES = 2790


def study_of(dataset: Dataset) -> Study:
    settings = TreeSettings(question="customers", leaves=6, folds=0)
    return Study(tree=fit_tree(dataset.schema, dataset.shards, settings).tree, dataset=dataset)


def peaks(study: Study, step: int) -> Analysis[Any]:
    count = (20, 2, 10, 40, 200, 2000)[step]
    return Peaks(tuple(f"{leaf.id}={count}" for leaf in study.tree.leaves), rating=15.0 * count)


def bills(study: Study, step: int) -> Analysis[Any]:
    window = {"from": "16:00", "to": "19:00", "days": "Mon-Fri", "price": 0.6 + step / 10}
    tariff = {"price": 0.2, "windows": [window], "standing_charge": 0.5, "demand_charge": 4}
    return CompareBills.parse({"tariff": tariff, "against": {"price": 0.3}, "revenue_neutral": 1})


def effect(study: Study, step: int) -> Analysis[Any]:
    return TrialEffect("electric car=yes", f"2025-07-{1 + step:02}", hours="16:00-19:00")


def seconds(study: Study, analysis: Analysis[Any]) -> float:
    """From the question to its tables and charts, with no result kept from before."""
    return best_of(1, partial(replace(study).blocks, analysis))[0]


def megabytes(study: Study, ask: Callable[[Study, int], Analysis[Any]]) -> float:
    tracemalloc.start()
    seconds(study, ask(study, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        few, million, double = (
            study_of(simulate_households(Path(folder, str(homes)), n_homes=homes))
            for homes in (200, HOMES, 2 * HOMES)
        )
        print(f"Decisions, on {million.own_dataset.n_curves:,} curves of 48 points")
        for ask in (peaks, bills, effect):
            # This compiles the kernels.
            seconds(few, ask(few, 0))
            first, *changed = (seconds(million, ask(million, step)) for step in range(6))
            print(f"  {ask.__name__:8}first answer {first:.2f} s {verdict(first < 2, 'under 2 s')}")
            # The target is for counts and prices. Another date takes both passes again.
            target = "" if ask is effect else verdict(max(changed) < 0.3, "under 0.3 s")
            print(f"  {'':8}changed {min(changed):.2f}-{max(changed):.2f} s {target}")
            large, small = megabytes(double, ask), megabytes(million, ask)
            growth = verdict(large < 1.2 * small, "no growth")
            print(f"  {'':8}{small:.0f} MB, and {large:.0f} MB with twice the meters {growth}")


if __name__ == "__main__":
    main()
