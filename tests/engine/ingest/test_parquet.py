"""Parquet's own types, its row groups and its many small files give what one text file would."""

import gc

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.errors import InputError
from engine.ingest import OpenQuestion
from engine.ingest.readings import spill

FILES = 15


def readings(meters, slots, start="2024-01-15"):
    meter, slot = np.divmod(np.arange(meters * slots), slots)
    times = np.datetime64(start, "us") + slot * np.timedelta64(30, "m")
    kw = np.random.default_rng(0).integers(1, 99, len(slot)) / 8
    return pl.DataFrame({"meter": [f"m{n:02}" for n in meter], "time": times, "kW": kw})


def save_each(frames, folder):
    folder.mkdir()
    for number, frame in enumerate(frames):
        frame.write_parquet(folder / f"{number:02}.parquet")
    return folder


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize(
    ("unit", "zone"), [("ns", None), ("ms", "UTC"), ("us", "Europe/London"), ("us", "Asia/Kolkata")]
)
def test_stored_stamps_are_read_as_their_text_is(read, tmp_path, unit, zone, start):
    time, row = pl.col("time"), pl.int_range(pl.len())
    odd = pl.when(row == 5).then(None).when(row == 9).then(pl.datetime(2200, 1, 1)).otherwise(time)
    frame = readings(2, 144, start).with_columns(time=odd.dt.cast_time_unit(unit))
    if zone:
        frame = frame.with_columns(time.dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    frame.write_parquet(stored := tmp_path / "a.parquet")
    frame.write_csv(text := tmp_path / "a.csv", datetime_format="%F %T" + "%:z" * bool(zone))
    options = {"timezone": "Europe/Paris"} if zone == "UTC" else {}
    ours, expected = read(stored, **options), read(text, **options)
    assert ours.kw == expected.kw
    assert ours.counts == expected.counts == {"accepted": 286, "unreadable": 2}


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
@pytest.mark.parametrize("order", ["meter", "time"])
def test_row_groups_are_read_whole_and_once(read, tmp_path, monkeypatch, kind, order):
    monkeypatch.setattr("engine.ingest.formats.table.BLOCK_CELLS", 9000)
    monkeypatch.setattr("engine.ingest.formats.table.CODED_ROWS", 100)
    frame = readings(20, 288).sort(order, maintain_order=True)
    frame[4321, "meter"] = None
    rows = frame.to_arrow()
    rows = rows.set_column(0, "meter", rows["meter"].cast(kind))
    with pq.ParquetWriter(path := tmp_path / "a.parquet", rows.schema) as writer:
        first = 0
        for size in (700, 0, 900, 0, 0, 2500, 100, 1560, 0):
            writer.write_table(rows.slice(first, size))
            first += size
    found = read(path)
    assert found.counts == {"accepted": len(frame) - 1, "unreadable": 1}
    assert found.kw == {
        f"{meter} {time:%F %H:%M}": kw for meter, time, kw in frame.drop_nulls().iter_rows()
    }
    assert [row["line"] for row in found.rejected] == ["4322"]


def test_footers_are_freed_without_the_collector(read, tmp_path):
    readings(2, 6000).write_parquet(path := tmp_path / "a.parquet")
    gc.collect()
    gc.disable()
    try:
        read(path)
        assert not any(type(each) is pq.FileMetaData for each in gc.get_objects())
    finally:
        gc.enable()


def test_small_files_keep_their_names_and_lines(read, tmp_path):
    frames = readings(FILES, 48).partition_by("meter")
    frames[13][7, "time"] = None
    frames[14][9, "kW"] = 65535
    found = read(save_each(frames, tmp_path / "in"))
    assert found.counts == {"accepted": FILES * 48 - 2, "unreadable": 1, "implausible": 1}
    places = [(row["file"], row["line"]) for row in found.rejected]
    assert places == [("in/13.parquet", "8"), ("in/14.parquet", "10")]


def test_small_files_without_ids_are_each_their_own_meter(read, tmp_path):
    frames = readings(FILES, 48).partition_by("meter", include_key=False)
    found = read(save_each(frames, tmp_path / "in"), meter_per_file=True)
    firsts = [found.kw[f"{number:02} 2024-01-15 00:00"] for number in range(FILES)]
    assert firsts == [frame["kW"][0] for frame in frames]


def test_a_question_names_the_small_file_that_raises_it(read, tmp_path):
    frames = readings(FILES, 48).partition_by("meter")
    copy = frames[12].with_columns(pl.col("kW") + 1)
    with pytest.raises(OpenQuestion, match=r"12\.parquet and copies/15\.parquet share 48"):
        read(save_each([*frames, copy], tmp_path / "copies"))
    frames = [frame.with_columns(direction=pl.lit("import")) for frame in frames]
    frames[13] = frames[13].with_columns(direction=pl.lit("blue"))
    with pytest.raises(OpenQuestion, match=r"labels/13\.parquet"):
        read(save_each(frames, tmp_path / "labels"), roles={"direction": "label"})


def test_a_later_file_may_have_text_where_the_others_have_numbers(read, tmp_path):
    frames = readings(FILES, 48).partition_by("meter")
    usual = read(save_each(frames, tmp_path / "usual"))
    frames[13] = frames[13].with_columns(
        pl.col("time").dt.strftime("%m/%d/%Y %H:%M"),
        pl.col("kW").cast(pl.String).str.replace(".", ",", literal=True),
    )
    assert read(save_each([*frames, frames[0].clear()], tmp_path / "mixed")).kw == usual.kw


@pytest.mark.parametrize("damaged", [slice(4, 200), slice(-200, None)], ids=["rows", "footer"])
def test_a_damaged_file_among_many_is_named(read, tmp_path, damaged):
    folder = save_each(readings(FILES, 48).partition_by("meter"), tmp_path / "in")
    content = bytearray((folder / "13.parquet").read_bytes())
    content[damaged] = b"\xff" * 196
    (folder / "13.parquet").write_bytes(content)
    with pytest.raises(InputError, match=r"13\.parquet is damaged"):
        read(folder)


@pytest.mark.parametrize("seed", range(5))
def test_runs_give_back_any_stamps_and_lines(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 40, 30)
    order = random.permutation(counts.sum())
    seconds, lines = np.empty((2, len(order)), np.int64)
    seconds[order] = random.choice([1800, 0, -(2**40)], len(order), p=[0.8, 0.1, 0.1]).cumsum()
    lines[order] = random.choice([1, -3], len(order), p=[0.9, 0.1]).cumsum()
    runs, by_group = spill.runs_of(counts, order, seconds, lines)
    assert np.array_equal(spill.from_runs(runs), [seconds[order], lines[order]])
    assert np.array_equal(runs["count"].cumsum()[by_group.cumsum() - 1], counts.cumsum())
    assert len(runs) < len(order) / 2
