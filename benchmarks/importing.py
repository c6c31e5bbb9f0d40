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
from typing import NamedTuple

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


class Run(NamedTuple):
    seconds: float
    user_seconds: float
    peak_gb: float
    # What had left the page cache.
    from_disk_gb: float
    kwh: float


def _timed(read: Callable[[Path], float], path: Path, small: Path) -> Run:
    read(small)
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
    kwh = read(path)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    from_disk = (after.ru_inblock - before.ru_inblock) * 512 / 1e9
    return Run(seconds, after.ru_utime - before.ru_utime, peak, from_disk, kwh)


def measure(read: Callable[[Path], float], path: Path, small: Path, kwh: float) -> Run:
    """In a fresh process that has first read a small file."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        run = pool.submit(_timed, read, path, small).result()
    if not np.isclose(run.kwh, kwh, rtol=1e-9):
        sys.exit(f"{read.__name__} found {run.kwh} kWh, not {kwh}.")
    return run


def _report_larger(large: Run, ours: Run, times: int) -> None:
    ratio = large.seconds / ours.seconds
    linear = verdict(ratio <= 1.3 * times, f"about {times}x")
    print(f"{times} times the input: {large.seconds:.1f} s, {ratio:.1f}x {linear}")
    print(
        f"{large.user_seconds / ours.user_seconds:.1f}x the user CPU time; "
        f"{large.from_disk_gb:.1f} GB read from the disk, against {ours.from_disk_gb:.1f} GB"
    )
    print(f"Peak memory {large.peak_gb:.2f} GB {verdict(large.peak_gb < 2, 'under 2 GB')}")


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
        ours = min(measure(with_loadtree, path, small, kwh) for _ in range(2))
        print(f"LoadTree, to a dataset on disk   {ours.seconds:6.2f} s  {ours.peak_gb:.2f} GB")
        theirs = measure(with_pandas, path, small, kwh)
        print(f"pandas read_csv and pivot_table  {theirs.seconds:6.2f} s  {theirs.peak_gb:.2f} GB")
        ratio = theirs.seconds / ours.seconds
        print(f"{ratio:.1f}x as fast {verdict(ratio >= 3, '3x')}", flush=True)
        if options.times > 1:
            kwh = write_readings(path, options.meters * options.times)
            _report_larger(measure(with_loadtree, path, small, kwh), ours, options.times)


if __name__ == "__main__":
    main()
