"""While a command compiles, idle cores compile what the next steps of a study will need.

Numba compiles on one core at a time, so this takes other processes. Each goes through one step on a
few simulated homes, and is ended with the command. What it has compiled by then stays in the cache.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from engine.dataset import Dataset

NextStep = Literal["fit", "report"]

HOMES, DAYS = 20, 28
# What a command and each of its helpers is allowed, so that helpers never cost it its memory.
BYTES_A_PROCESS = 2**30


def start_helpers(steps: Sequence[NextStep], ending: ExitStack) -> None:
    from engine.backends.cores import available_cores, available_memory

    n_helpers = min(available_cores(), available_memory() // BYTES_A_PROCESS) - 1
    for step in steps[: max(0, n_helpers)]:
        folder = ending.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        # With -P, no file in the user's folder can stand in for a module.
        command, nowhere = [sys.executable, "-P", "-m", __name__, step, folder], subprocess.DEVNULL
        helper = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        ending.callback(helper.wait)
        ending.callback(helper.kill)


def rehearse(step: str, folder: Path) -> None:
    from engine.simulate.households import simulate_households

    data = simulate_households(folder / "homes", n_homes=HOMES, n_days=DAYS)
    if step == "fit":
        _fit(data)
    _report(data)


def _fit(data: "Dataset") -> None:
    from engine.growth import fit_tree
    from engine.settings import TreeSettings

    fit_tree(data.schema, data.shards, TreeSettings(leaves=3, min_meters=2))


def _report(data: "Dataset") -> None:
    """The tree is made by hand, so as not to wait for the kernels that grow one."""
    import numpy as np

    from engine.analysis.metrics import load_metrics
    from engine.analysis.privacy.census import Census
    from engine.analysis.profiles import profile_tree
    from engine.analysis.segmented import TreeData
    from engine.dataset.schema import WEEKDAYS
    from engine.growth.compute import Runner
    from engine.growth.node_stats import describe
    from engine.growth.profiles.regression import add_profiles
    from engine.growth.rows.weights import RowWeighter
    from engine.tree import FittedSettings, LevelSplit, Tree
    from engine.tree.model import BareNode

    settings, mean = FittedSettings(scale="meter", min_meters=2), np.ones(data.schema.points)
    root = BareNode(mean, LevelSplit("weekday", (WEEKDAYS[:5], WEEKDAYS[5:]), 0, 0), (1, 2))
    nodes = dict(enumerate([root, BareNode(mean), BareNode(mean)]))
    with Runner() as runner:
        described = describe(data.schema, data.shards, RowWeighter(settings), nodes, mean, runner)
        tree = Tree(data.schema, settings, described.nodes, (0,))
        study = TreeData(tree, data.schema, data.shards)
        census = Census.of(study, runner)
        profile_tree(tree, data.shards, runner)
        load_metrics(study, runner)
        census.sizes()
        # A fit needs these at its end, so it may well have compiled them by now.
        add_profiles(tree, data.schema, data.shards, runner)
        census.slot_meters(2)


if __name__ == "__main__":
    from engine.cli.start import start_lightly

    start_lightly()
    rehearse(sys.argv[1], Path(sys.argv[2]))
