"""From meter files to a validated tree, through the commands, beside what a notebook would do."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from benchmarks import _homes
from benchmarks._timing import verdict
from benchmarks.importing import LOADTREE, Run, read_options, run, written

REPOSITORY = Path(__file__).parents[1]
FIRST_RELEASE = "182b35e"
PARTS = ("files", "uncompiled", "larger")
# It pivots the readings, joins the tables, scales each home as `fit` does, and grows one tree. It
# checks nothing and validates nothing. It prints how long the tree alone took, on arrays in memory.
NOTEBOOK = """
import sys, time, duckdb, numpy as np, xgboost
from engine.backends.cores import available_cores
folder, threads = sys.argv[1], available_cores()
duckdb.sql("set enable_progress_bar = false")
rows = duckdb.sql(f'''
    select * from (
        select meter, time::date as date, list(kwh::float) as kwh,
            list((hour(time) * 2 + minute(time) // 30)::tinyint) as slots
        from '{folder}/readings.parquet' group by all
    ) join '{folder}/meters.csv' using (meter) join '{folder}/weather.csv' using (date)
''').to_arrow_table().combine_chunks()
kwh, slots = (rows[name].chunk(0).flatten().to_numpy().reshape(-1, 48) for name in ("kwh", "slots"))
Y = np.empty_like(kwh)
np.put_along_axis(Y, slots, kwh, axis=1)
codes = lambda name: rows[name].chunk(0).dictionary_encode().indices.to_numpy()
meter, days = codes("meter"), rows["date"].to_numpy()
Y /= (np.bincount(meter, Y.mean(axis=1)) / np.bincount(meter)).astype("f4")[meter, None]
month = days.astype("datetime64[M]").astype(int) % 12
numbers = [rows[name].to_numpy() for name in ("occupants", "floor_area", "temperature")]
calendar = [(days.astype(int) + 3) % 7, month, (month + 1) // 3 % 4]
X = np.column_stack([codes("heating"), codes("tariff"), *numbers, *calendar]).astype("f4")
start = time.perf_counter()
settings = {"multi_strategy": "multi_output_tree", "max_depth": 6, "max_bin": 64, "eta": 1}
matrix = xgboost.QuantileDMatrix(X, Y, max_bin=64, nthread=threads)
xgboost.train(settings | {"lambda": 0, "nthread": threads}, matrix, num_boost_round=1)
print(time.perf_counter() - start)
"""


def _write_readings(path: Path, homes: int) -> float:
    return _homes.write_readings(path, _homes.readings(homes))


def write_files(folder: Path, homes: int) -> list[str | Path]:
    """Returns what `import` is given."""
    written(_write_readings, folder / "readings.parquet", homes)
    return [folder / "readings.parquet", *_homes.write_tables(folder, homes)]


def with_loadtree(folder: Path, files: list[str | Path]) -> tuple[Run, Run]:
    dataset = folder / "dataset"
    imported = run(*LOADTREE, "import", *files, "--out", dataset)
    fitted = run(*LOADTREE, "fit", dataset, "--out", folder / "tree.json", "--json")
    shutil.rmtree(dataset)
    return imported, fitted


def beside_a_notebook(folder: Path, homes: int, repeats: int) -> None:
    files = write_files(folder, homes)
    rounds = [
        (*with_loadtree(folder, files), run(sys.executable, "-c", NOTEBOOK, folder))
        for _ in range(repeats)
    ]
    imported, fitted, notebook = map(min, zip(*rounds, strict=True))
    alone, tree = min(float(each[2].printed) for each in rounds), json.loads(fitted.printed)
    speed, whole = alone / fitted.seconds, imported.seconds + fitted.seconds
    print(f"loadtree import {imported}\nloadtree fit    {fitted}")
    print(f"  {len(tree['segments'])} segments explain {tree['explained_heldout']:.3f} held out")
    print(f"One XGBoost tree of depth 6, on arrays in memory: {alone:.2f} s")
    print(f"  fit has {speed:.2f}x its speed {verdict(speed >= 1.25, '1.25x')}")
    print(f"DuckDB and that tree, from the files: {notebook}")
    print(f"  import and fit take {whole:.2f} s, {notebook.seconds / whole:.2f}x its speed")


def first_study(source: Path, sample: Path, folder: Path) -> list[float]:
    """The seconds of the tutorial's import, fit and PDF by this source, with an empty cache."""
    folder.mkdir()
    tables = [f"--attributes={sample / name}" for name in ("homes.csv", "weather.csv")]
    place = ["--timezone=Europe/London", "--holidays=GB"]
    commands = (
        ["import", sample / "readings.csv", *tables, *place, "--out=homes"],
        ["fit", "homes", "--out=tree.json", "--leaves=6"],
        ["export", "tree.json", "--dataset=homes", "--out=report.pdf"],
    )
    variables = {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(folder / "compiled")}
    with patch.dict(os.environ, variables), chdir(folder):
        seconds = [run(*LOADTREE, *command).seconds for command in commands]
    shutil.rmtree(folder)
    return seconds


def with_nothing_compiled(folder: Path) -> None:
    command = ["git", "-C", REPOSITORY, "archive", FIRST_RELEASE, "engine", "webapp"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        print(f"Skipped: the comparison needs a clone that has the commit {FIRST_RELEASE}.")
        return
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "release", filter="data")
    run(*LOADTREE, "sample", folder / "sample")
    totals = []
    for name, source in (("This version", REPOSITORY), ("Release 0.1.0", folder / "release")):
        # Installing leaves Python's own bytecode behind.
        run(sys.executable, "-m", "compileall", source / "engine", source / "webapp")
        steps = first_study(source, folder / "sample", folder / "study")
        totals.append(sum(steps))
        each = "import {:.1f}, fit {:.1f}, PDF {:.1f}".format(*steps)
        print(f"{name}, with nothing compiled: {totals[-1]:.1f} s ({each})", flush=True)
    share = totals[0] / totals[1]
    print(f"  {share:.2f} of its time {verdict(share <= 0.5, 'at most half')}")


def ten_times_larger(folder: Path, homes: int) -> None:
    for size in (homes, 10 * homes):
        imported, fitted = with_loadtree(folder, write_files(folder, size))
        print(f"{size:,} homes: import {imported}, fit {fitted}", flush=True)
    print("  Peak memory includes the mapped shards, which the system can drop at any time.")


def main() -> None:
    options, parts = read_options(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A small study compiles what the others need.
        with_loadtree(folder, write_files(folder, 30))
        if "files" in parts:
            beside_a_notebook(folder, options.homes, options.repeats)
        if "uncompiled" in parts:
            with_nothing_compiled(folder)
        if "larger" in parts:
            ten_times_larger(folder, options.homes)


if __name__ == "__main__":
    main()
