"""Imports that many workers share: the result is the same, and little comes back from them."""

import pickle
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import Mapping, import_dataset, limits
from engine.ingest.building import flags
from engine.ingest.detection import contents
from engine.ingest.readings import spill, survey
from tests.engine.ingest.samples import stamps, table, wavy

FILES = 4


@dataclass
class Executors:
    """Two of them, in this process. Counts the bytes that pass to and from the driver."""

    name = "spark"
    workers = 2
    shares_memory = False
    on_this_machine = True
    in_pass: bool = False
    traffic: int = 0

    def run(self, job, items, progress=None):
        sent, self.in_pass = pickle.dumps((job, items)), True
        job, items = pickle.loads(sent)
        halves = job.start(), job.start()
        for at, item in enumerate(items):
            job.add(halves[at % 2], item)
        returned, self.in_pass = pickle.dumps(job.merge(*reversed(halves))), False
        self.traffic += len(sent) + len(returned)
        return pickle.loads(returned)


def plain_table(n):
    row = np.arange(n)
    return pl.DataFrame({"x": row / 8, "y": row % 7, "class": np.where(row % 3, "a", "b")})


def table_of_meters(n):
    return plain_table(n).with_columns(mpan=pl.format("m{}", pl.int_range(n) % (n // 8)))


def readings(n):
    slot, meter = np.divmod(np.arange(n), n // 8)
    times = pl.Series(stamps("2024-01-15", 8)).gather(slot)
    return pl.DataFrame({"meter": meter, "time": times, "kW": 1 + (slot + meter) % 3})


def save(frame, folder):
    folder.mkdir()
    for at, rows in enumerate(frame.iter_slices(len(frame) // FILES)):
        rows.write_parquet(folder / f"{at}.parquet")
    return folder


@pytest.mark.parametrize("make", [plain_table, table_of_meters, readings])
def test_four_times_the_rows_bring_the_driver_no_more(tmp_path, monkeypatch, make):
    # What is kept up to a limit must have reached it.
    monkeypatch.setattr(limits, "MAX_LEVELS", 10)
    monkeypatch.setattr(flags, "MAX_FLAGGED", 10)
    monkeypatch.setattr(survey, "KNOWN_METERS", 10)
    monkeypatch.setattr(contents, "FIRST_FILES", 1)
    open_for_arrow, traffic = files.open_for_arrow, []

    def open_within_a_pass(location):
        assert backend.in_pass or location.endswith("/0.parquet")
        return open_for_arrow(location)

    monkeypatch.setattr(files, "open_for_arrow", open_within_a_pass)
    for n in (40_000, 160_000):
        folder, backend = save(make(n), tmp_path / f"in{n}"), Executors()
        data = import_dataset([folder], tmp_path / f"out{n}", backend=backend)
        assert data.n_meters == (n if make is plain_table else n // 8)
        traffic.append(backend.traffic)
    # One more byte a meter would be 15,000.
    assert traffic[1] < traffic[0] + 3000


def test_a_table_in_many_partitions_keeps_its_order_or_its_meters(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 1500)
    monkeypatch.setattr(spill, "EXTRAS_BATCH_ROWS", 16)
    monkeypatch.setenv("LOADTREE_SHARD_BYTES", "2000")
    for name, frame in (("rows", plain_table(400)), ("meters", table_of_meters(400))):
        frame.write_csv(path := tmp_path / f"{name}.csv")
        data = import_dataset([path], tmp_path / name, backend=Executors())
        shards = [source.load() for source in data.shards]
        assert len(shards) > 2
        rows = pl.concat([pl.DataFrame(shard.attributes) for shard in shards])
        assert (rows.sort("x") if name == "meters" else rows).rows() == plain_table(400).rows()
        keys = np.concatenate([shard.meter_keys() for shard in shards])
        assert len(set(keys)) == data.n_meters == (50 if name == "meters" else 400)


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,a,more", "line 302: more cells"), ("1,-2,a", "line 302: 'y' is '-2'")],
)
def test_a_fault_in_a_later_piece_has_its_line(tmp_path, write, monkeypatch, row, message):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 500)
    lines = ["x,y,class", *["1,2,a"] * 300]
    paths = [write(lines), write([*lines, row, "1,2,b"], "b.csv")]
    with pytest.raises(InputError, match=f"b.csv, {message}"):
        import_dataset(paths, tmp_path / "out", Mapping(weight="y"), backend=Executors())


def test_later_files_keep_their_own_numbers_dates_and_headers(read):
    day = stamps("2024-01-15", 48)
    usual = [table("meter;time;kW", f"m{n}", day, wavy(48)) for n in range(14)]
    usual = [[line.replace(",", ";") for line in lines] for lines in usual]
    odd = [
        ["meter;time;kW", "comma;15/01/2024 00:00;1,5", "comma;15/01/2024 00:30;1,25"],
        ["Export", "meter;time;kW", f"titled;{day[0]};2", f"titled;{day[1]};1"],
        ["id,when,W", f"other,{day[0]},3000", f"other,{day[1]},10"],
    ]
    found = read(*usual, *odd, backend=Executors())
    first = [found.kw[f"{meter} 2024-01-15 00:00"] for meter in ("m13", "comma", "titled", "other")]
    assert first == [wavy(1)[0], 1.5, 2, 3]


def test_meters_are_flagged_among_more_than_are_kept(read, monkeypatch):
    monkeypatch.setattr(flags, "MAX_FLAGGED", 10)
    monkeypatch.setattr(spill, "PARTITION_READINGS", 500)
    sizes = {f"m{n}": 1 + n / 100 for n in range(100)} | {"zero": 0, "huge": 1000, "short": 1}
    lines = ["meter,time,kW"]
    for meter, kw in sizes.items():
        times = stamps("2024-01-15", 2 if meter == "short" else 24)
        lines += [f"{meter},{time},{kw}" for time in times]
    found = {f["flag"]: f["meters"] for f in read(lines, backend=Executors()).summary["flags"]}
    assert found == {"all_zero": ["zero"], "near_empty": ["short"], "extreme": ["huge"]}
