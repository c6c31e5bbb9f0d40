"""`loadtree fit --memory 256MB` on datasets far larger than that. Needs 14 GB of free disk."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks._timing import verdict
from engine.dataset import Dataset
from engine.growth import Compute, fit_tree
from engine.simulate.planted import Plant, generate
from engine.tree import TreeSettings

BUDGET = 256 * 2**20
REPEATS = 2


def private_peak(dataset: Dataset, out: Path) -> tuple[int, int]:
    """The command's most resident bytes that are not mapped files, and its passes."""
    command = [str(Path(sys.executable).with_name("loadtree")), "fit", dataset.location]
    options = ["--out", str(out), "--json", "--depth", "4", "--memory", str(BUDGET)]
    peak = 0
    with psutil.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        return peak, json.load(process.stdout)["passes"]


def timed_fit(dataset: Dataset, settings: TreeSettings, compute: Compute) -> tuple[float, int, int]:
    """Its seconds, the bytes that came from the disk itself, and its passes."""
    before, start = psutil.Process().io_counters().read_bytes, time.perf_counter()
    fit = fit_tree(dataset.schema, dataset.shards, settings, compute)
    seconds = time.perf_counter() - start
    return seconds, psutil.Process().io_counters().read_bytes - before, fit.usage.passes


def seconds_a_curve(n_curves: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        dataset = generate(Path(scratch) / "data", n_curves, Plant.random())
        on_disk = sum(Path(shard.location).stat().st_size for shard in dataset.shards)
        settings, compute = TreeSettings(depth=4, folds=0), Compute(memory=BUDGET)
        runs = [timed_fit(dataset, settings, compute) for _ in range(REPEATS)]
        seconds, from_disk, n_passes = min(runs)
        peak, passes = private_peak(dataset, Path(scratch) / "tree.json")
    print(
        f"{n_curves:,} curves, {on_disk / n_curves:.0f} bytes each on disk: {seconds:.1f} s in",
        f"{n_passes} passes, {n_curves / seconds / compute.backend.workers:,.0f} curves a",
        f"core-second, {from_disk / 1e9:.1f} GB of them not in the page cache",
        f"\n  with five folds, {passes} passes: {peak / 2**20:.0f} MB of private memory",
        verdict(peak < 10**9, "under 1 GB"),
        flush=True,
    )
    return seconds / n_curves


def main() -> None:
    small = seconds_a_curve(2_000_000)
    ratio = seconds_a_curve(20_000_000) / small
    print(f"Time a curve, 20M against 2M: {ratio:.2f}x", verdict(ratio <= 1.3, "at most 1.3x"))


if __name__ == "__main__":
    main()
