"""Add a day to a year of readings: time and disk beside a full import's, and fits afterwards."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import _homes
from benchmarks._timing import best_of, verdict
from engine.dataset import Dataset
from engine.growth import fit_tree
from engine.ingest import add_to_dataset, import_dataset
from engine.settings import TreeSettings


def disk_bytes(*folders: Path) -> int:
    """A file that versions share counts once."""
    found = (file.stat() for folder in folders for file in folder.iterdir())
    return sum({each.st_ino: each.st_blocks * 512 for each in found}.values())


def write_days(folder: Path, homes: int, form: str, daily_from: int) -> tuple[Path, list[Path]]:
    """One file of all days but the last, and a file for each day from `daily_from` on."""
    day = (pl.col("time").dt.date() - _homes.FIRST_DAY.item()).dt.total_days()
    batches = list(_homes.readings(homes))
    year = folder / f"year.{form}"
    _homes.write_readings(year, (batch.filter(day < _homes.DAYS - 1) for batch in batches))
    later = pl.concat(batch.filter(day >= daily_from) for batch in batches)
    days = []
    for rows in later.with_columns(day=day).partition_by("day", include_key=False):
        days.append(folder / f"day{len(days):03}.{form}")
        _homes.write_readings(days[-1], iter([rows]))
    return year, days


def timed(make: Callable[[], Dataset]) -> tuple[float, float, Dataset]:
    """The seconds on the clock and of the processor."""
    start, processor = time.perf_counter(), time.process_time()
    dataset = make()
    return time.perf_counter() - start, time.process_time() - processor, dataset


def one_day(folder: Path, year: Path, day: Path, tables: list[Path]) -> Dataset:
    """Returns the dataset of one import."""
    # This loads the kernels, which is start-up.
    small = import_dataset([day], folder / "small", attribute_files=tables)
    add_to_dataset(small, [day], folder / "small again")
    base = import_dataset([year], folder / "base", attribute_files=tables)
    full = timed(lambda: import_dataset([year, day], folder / "whole", attribute_files=tables))
    # Only the first addition pays for checking the files that it reads, so only it is timed.
    added = timed(lambda: add_to_dataset(base.location, [day], folder / "added"))
    assert np.isclose(added[2].energy_kwh, full[2].energy_kwh, rtol=1e-9)
    assert added[2].n_curves == full[2].n_curves
    print(f"{full[2].n_meters:,} meters, {full[2].n_curves:,} curves")
    print(f"One import of all   {full[0]:6.2f} s, {full[1]:6.2f} s of processor")
    print(f"Adding the last day {added[0]:6.2f} s, {added[1]:6.2f} s of processor")
    print(f"{added[0] / full[0]:.1%} of the time {verdict(added[0] <= full[0] / 10, '10%')}")
    before = disk_bytes(folder / "base")
    more = disk_bytes(folder / "base", folder / "added") / before - 1
    print(f"{more:.2%} more disk than {before / 1e6:,.0f} MB {verdict(more <= 0.03, '3%')}")
    return full[2]


def every_day(folder: Path, days: list[Path], tables: list[Path], whole: Dataset) -> None:
    """Build the year a day at a time, keeping only the latest version."""
    names = (folder / f"daily{number}" for number in count())
    version = import_dataset(days[:1], next(names), attribute_files=tables)
    seconds, written = [], 0
    for day in days[1:]:
        earlier, out = Path(version.location), next(names)
        took, _, version = timed(lambda: add_to_dataset(earlier, [day], out))  # noqa: B023
        seconds.append(took)
        written += disk_bytes(earlier, out) - disk_bytes(earlier)
        shutil.rmtree(earlier)
    size = disk_bytes(Path(version.location))
    print(
        f"{len(seconds)} additions: {np.median(seconds):.2f} s in the middle, {max(seconds):.2f} s "
        f"at most. They wrote {written / len(seconds) / size:.1%} of the last version's size each."
    )

    def fit(dataset: Dataset) -> float:
        opened = Dataset.open(dataset.location)
        return fit_tree(opened.schema, opened.shards, TreeSettings()).tree.explained

    (once, expected), (daily, found) = (best_of(3, lambda d=d: fit(d)) for d in (whole, version))
    assert np.isclose(found, expected)
    print(f"A fit takes {once:.2f} s after one import, and {daily:.2f} s after the additions")
    print(f"{daily / once:.2f} times as long {verdict(daily <= 1.3 * once, '1.3')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meters", type=int, default=_homes.HOMES)
    parser.add_argument("--form", choices=("csv", "parquet"), default="csv")
    parser.add_argument("--one-day", action="store_true", help="skip the year of additions")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, first = Path(name), (_homes.DAYS - 1) * options.one_day
        year, days = write_days(folder, options.meters, options.form, first)
        _homes.write_tables(folder, options.meters)
        tables = [folder / "meters.csv", folder / "weather.csv"]
        whole = one_day(folder, year, days[-1], tables)
        if not options.one_day:
            every_day(folder, days, tables, whole)


if __name__ == "__main__":
    main()
