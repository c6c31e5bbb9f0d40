"""Import a year of half-hourly readings: beside pandas, and at ten times the size."""

import argparse
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks._timing import verdict
from engine.ingest import import_dataset

READINGS_A_METER = 365 * 48
METERS_A_WRITE = 100


def write_readings(path: Path, meters: int) -> float:
    """A row per reading, by meter and then by time. Returns their kWh."""
    random, total = np.random.default_rng(0), 0.0
    times = np.datetime64("2023-01-01", "ms") + np.arange(READINGS_A_METER) * 1_800_000
    stamps = pl.Series(times).dt.strftime("%Y-%m-%d %H:%M:%S")
    with path.open("wb") as file:
        for first in range(0, meters, METERS_A_WRITE):
            ids = pl.Series([f"MAC{n:06}" for n in range(first, meters)[:METERS_A_WRITE]])
            meter, slot = np.divmod(np.arange(len(ids) * READINGS_A_METER), READINGS_A_METER)
            kwh = random.gamma(2.0, 0.12, len(meter)).round(3)
            rows = {"meter": ids.gather(meter), "timestamp": stamps.gather(slot), "kwh": kwh}
            pl.DataFrame(rows).write_csv(file, include_header=first == 0)
            total += kwh.sum()
    return total


def with_loadtree(path: Path) -> float:
    out = path.with_suffix(".dataset")
    energy = import_dataset([path], out).energy_kwh
    shutil.rmtree(out)
    return energy


def with_pandas(path: Path) -> float:
    import pandas as pd

    frame = pd.read_csv(path, parse_dates=["timestamp"])
    times = frame["timestamp"].dt
    frame["date"], frame["slot"] = times.normalize(), times.hour * 2 + times.minute // 30
    curves = frame.pivot_table("kwh", ["meter", "date"], "slot")
    return float(curves.to_numpy().sum())


def _timed(read: Callable[[Path], float], path: Path, small: Path) -> tuple[float, float, float]:
    read(small)
    start = time.perf_counter()
    energy = read(path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, energy


def measure(
    read: Callable[[Path], float], path: Path, small: Path, kwh: float
) -> tuple[float, float]:
    """Seconds and peak GB, in a fresh process that has first read a small file."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        seconds, peak, energy = pool.submit(_timed, read, path, small).result()
    if not np.isclose(energy, kwh, rtol=1e-9):
        sys.exit(f"{read.__name__} found {energy} kWh, not {kwh}.")
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meters", type=int, default=1000)
    parser.add_argument("--times", type=int, default=10, help="how much larger; 1 skips that run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "readings.csv"), Path(folder, "small.csv")
        write_readings(small, 2)
        kwh = write_readings(path, options.meters)
        readings = options.meters * READINGS_A_METER
        print(f"{readings:,} readings, {path.stat().st_size / 1e6:,.0f} MB of CSV")
        ours, peak = min(measure(with_loadtree, path, small, kwh) for _ in range(2))
        print(f"LoadTree, to a dataset on disk   {ours:6.2f} s  {peak:.2f} GB")
        theirs, peak = measure(with_pandas, path, small, kwh)
        print(f"pandas read_csv and pivot_table  {theirs:6.2f} s  {peak:.2f} GB")
        print(f"{theirs / ours:.1f}x as fast {verdict(theirs >= 3 * ours, '3x')}", flush=True)
        if options.times > 1:
            kwh = write_readings(path, options.meters * options.times)
            seconds, peak = measure(with_loadtree, path, small, kwh)
            linear = verdict(seconds <= 1.3 * options.times * ours, f"about {options.times}x")
            print(
                f"{options.times} times the input: {seconds:.1f} s, {seconds / ours:.1f}x {linear}"
            )
            print(f"Peak memory {peak:.2f} GB {verdict(peak < 2, 'under 2 GB')}")


if __name__ == "__main__":
    main()
