"""`loadtree import` from start to exit: beside DuckDB, from many files, and ten times as large."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import _homes
from benchmarks._timing import verdict

LOADTREE = (sys.executable, "-c", "from engine.cli import main; main()")
# DuckDB only gathers each day's readings in memory. It checks nothing and writes no file.
DUCKDB = """
import sys, duckdb
duckdb.sql(f"create table days as select meter, time::date, list(kwh::float) from '{sys.argv[1]}' group by all")
"""  # noqa: E501
TARGETS = {
    "readings.parquet": 3,
    "readings.csv": 1.5,
    "by_time.parquet": 3,
}
PARTS = ("formats", "files", "larger")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:5.2f} s ({self.cpu_seconds:.1f} s of CPU, {self.peak_gb:.2f} GB)"


def run(*command: str | Path) -> Run:
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(log.read())
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Run(seconds, used.ru_utime + used.ru_stime, peak, printed)


def with_loadtree(path: Path, kwh: float, tables: list[str]) -> Run:
    out = path.with_name("dataset")
    done = run(*LOADTREE, "import", path, *tables, "--out", out, "--json")
    shutil.rmtree(out)
    if not np.isclose(found := json.loads(done.printed)["energy_kwh"], kwh, rtol=1e-9):
        sys.exit(f"{path.name} gave {found} kWh, not {kwh}.")
    return done


def _by_time(homes: int) -> Iterator[pl.DataFrame]:
    ids, slots = _homes.meters(homes)["meter"], _homes.DAYS * _homes.SLOTS
    kwh = np.concatenate([batch["kwh"] for batch in _homes.readings(homes)]).reshape(homes, slots)
    times = next(_homes.readings(1))["time"]
    for some in np.array_split(np.arange(slots), 30):
        slot, meter = np.divmod(np.arange(len(some) * homes), homes)
        rows = {"meter": ids.gather(meter), "time": times.gather(some[slot])}
        yield pl.DataFrame(rows | {"kwh": kwh[:, some].T.ravel()})


def _write_file(path: Path, homes: int) -> float:
    return _homes.write_readings(
        path, (_by_time if "time" in path.name else _homes.readings)(homes)
    )


def _write_folder(folder: Path, homes: int, days: int, homes_a_file: int) -> float:
    folder.mkdir()
    is_early = pl.col("time") < _homes.FIRST_DAY + days
    return sum(
        _homes.write_readings(folder / f"{number:05}.parquet", iter([batch.filter(is_early)]))
        for number, batch in enumerate(_homes.readings(homes, homes_a_file))
    )


def written(write, path: Path, *size: int) -> float:
    """Write in another process, since a command's peak memory starts from that of this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(write, path, *size).result()


def beside_duckdb(folder: Path, homes: int, repeats: int) -> None:
    tables = _homes.write_tables(folder, homes)
    for name, target in TARGETS.items():
        kwh = written(_write_file, path := folder / name, homes)
        pairs = [
            (with_loadtree(path, kwh, tables), run(sys.executable, "-c", DUCKDB, path))
            for _ in range(repeats)
        ]
        ours, theirs = map(min, zip(*pairs, strict=True))
        ratio = ours.seconds / theirs.seconds
        print(f"{name}, {path.stat().st_size / 1e6:,.0f} MB: LoadTree {ours}, DuckDB {theirs}")
        print(f"  {ratio:.2f}x its time {verdict(ratio <= target, f'at most {target}x')}")
        path.unlink()


def from_many_files(folder: Path, homes: int, repeats: int) -> None:
    tables = _homes.write_tables(folder, homes)
    for days in (_homes.DAYS, 7):
        runs = []
        for homes_a_file in (1, 10):
            kwh = written(_write_folder, path := folder / "files", homes, days, homes_a_file)
            runs.append(min(with_loadtree(path, kwh, tables) for _ in range(repeats)))
            shutil.rmtree(path)
        ratio = runs[0].seconds / runs[1].seconds
        print(f"{days} days in {homes:,} Parquet files {runs[0]}, in {homes // 10:,} {runs[1]}")
        print(f"  {ratio:.2f}x the time {verdict(ratio <= 3, 'at most 3x')}")


def ten_times_larger(folder: Path, homes: int) -> None:
    runs = []
    for size in (homes, 10 * homes):
        kwh = written(_write_file, path := folder / "readings.parquet", size)
        runs.append(with_loadtree(path, kwh, _homes.write_tables(folder, size)))
        print(f"{size:,} homes from Parquet: {runs[-1]}")
    ratio = runs[1].seconds / runs[0].seconds
    print(f"  {ratio:.1f}x the time {verdict(ratio <= 13, 'about 10x')}")
    print(f"  {runs[1].peak_gb:.2f} GB {verdict(runs[1].peak_gb < 2, 'under 2 GB')}")


def read_options(
    description: str, parts: Sequence[str]
) -> tuple[argparse.Namespace, Sequence[str]]:
    """The command's options, and the parts that it is to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--homes", type=int, default=_homes.HOMES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    return options, [options.only] if options.only else parts


def main() -> None:
    options, parts = read_options(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The first import compiles what the others need.
        small = folder / "small.parquet"
        with_loadtree(small, _write_file(small, 2), _homes.write_tables(folder, 2))
        print(f"{options.homes * _homes.DAYS * _homes.SLOTS:,} readings")
        if "formats" in parts:
            beside_duckdb(folder, options.homes, options.repeats)
        if "files" in parts:
            from_many_files(folder, options.homes, options.repeats)
        if "larger" in parts:
            ten_times_larger(folder, options.homes)


if __name__ == "__main__":
    main()
