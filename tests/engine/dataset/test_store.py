import json
import os
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from engine.dataset import Attribute, Dataset, DatasetWriter, Schema, Shard
from engine.errors import InputError

SCHEMA = Schema(
    (Attribute("curve", "category", ("a", "b"), "meter"), Attribute("area", has_missing=True)),
    points=2,
    has_meters=True,
    has_dates=True,
)
ROWS = Shard(
    n_rows=5,
    # The first is named like one of the shard's own columns.
    attributes=pa.table({"curve": list("aabba"), "area": [1.0, 1.0, None, None, 3.0]}),
    curves=np.array([[0, 1], [2, np.nan], [4, 5], [6, 7], [8, 9]], np.float32),
    meters=pa.array(["x", "x", "y", "y", "z"]).dictionary_encode(),
    dates=np.datetime64("2025-03-01") + np.array([1, 2, 0, 9, 4]),
    weights=np.array([1, 1, 2, 2, 0.5]),
    energy_kwh=np.array([1, 2, np.nan, 4, 5]),
)


def write(location, rows=ROWS):
    with DatasetWriter(location) as writer:
        writer.add(rows)
        return writer.publish(SCHEMA, {"source": "test"})


@pytest.mark.parametrize(("shard_bytes", "n_shards"), [(1, 3), (2**20, 1)])
def test_rows_come_back_as_written(tmp_path, monkeypatch, shard_bytes, n_shards):
    monkeypatch.setenv("LOADTREE_SHARD_BYTES", str(shard_bytes))
    dataset = write(tmp_path / "new" / "data")
    shards = [shard.load() for shard in dataset.shards]
    assert (len(shards), dataset.n_curves, dataset.n_meters) == (n_shards, 5, 3)
    assert (dataset.schema, dataset.origin, dataset.energy_kwh) == (SCHEMA, {"source": "test"}, 12)
    assert (dataset.first_date, dataset.last_date) == (date(2025, 3, 1), date(2025, 3, 10))
    for read in (
        lambda shard: shard.curves,
        lambda shard: shard.dates,
        lambda shard: shard.weights,
        lambda shard: shard.energy_kwh,
        lambda shard: shard.meter_keys(),
        lambda shard: shard.column(SCHEMA.attributes[0]),
        lambda shard: shard.column(SCHEMA.attributes[1]),
    ):
        np.testing.assert_array_equal(np.concatenate(list(map(read, shards))), read(ROWS))


def test_rows_without_meters_keep_their_keys_whatever_the_shard_size(tmp_path, monkeypatch):
    monkeypatch.setenv("LOADTREE_SHARD_BYTES", "70")
    rows = Shard(5, ROWS.attributes, ROWS.curves)
    dataset = write(tmp_path / "data", rows)
    keys = np.concatenate([shard.load().meter_keys() for shard in dataset.shards])
    assert len(dataset.shards) > 1
    assert (dataset.n_meters, dataset.first_date) == (5, None)
    np.testing.assert_array_equal(keys, rows.meter_keys())


def test_a_dataset_can_be_moved_and_reached_by_uri(tmp_path):
    write(tmp_path.as_uri() + "/data")
    (tmp_path / "data").rename(tmp_path / "moved")
    assert Dataset.open(tmp_path / "moved").shards[0].load().n_rows == 5


def test_nothing_shows_before_publishing_or_stays_without_it(tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.add(ROWS)
        assert not (tmp_path / "data").exists()
    assert not list(tmp_path.iterdir())


def test_no_rows_are_no_dataset(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        write(tmp_path / "data", ROWS.select(slice(0)))
    assert not list(tmp_path.iterdir())


def test_only_a_new_or_empty_folder_is_written_to(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("mine")
    write(tmp_path / "empty")
    for taken in ("empty", "file"):
        with pytest.raises(InputError, match="already exists"):
            write(tmp_path / taken)
    assert (tmp_path / "file").read_text() == "mine"


def test_a_place_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="cannot be written"):
        write(tmp_path / "file" / "data")


def test_the_slower_of_two_writers_is_refused(tmp_path):
    with DatasetWriter(tmp_path / "data") as slower:
        slower.add(ROWS.select(slice(2)))
        write(tmp_path / "data")
        with pytest.raises(InputError, match="already exists"):
            slower.publish(SCHEMA)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert Dataset.open(tmp_path / "data").n_curves == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade LoadTree"),
        ({"format": "loadtree-tree"}, "not a dataset file"),
        ({"shards": [{}]}, "damaged"),
        ({"schema": None}, "damaged"),
        ({"dates": ["soon", None]}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_explained(tmp_path, change, message):
    write(tmp_path / "data")
    manifest = tmp_path / "data" / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Dataset.open(tmp_path / "data")


def test_another_folder_is_not_a_dataset(tmp_path):
    with pytest.raises(InputError, match="not a dataset"):
        Dataset.open(tmp_path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"ARROW1")])
def test_a_damaged_shard_is_named(tmp_path, damage):
    (shard,) = write(tmp_path / "data").shards
    damage(Path(shard.location))
    with pytest.raises(InputError, match=r"000000\.arrow is damaged or gone"):
        shard.load()


def test_a_shard_of_another_size_is_refused(tmp_path):
    (shard,) = write(tmp_path / "data").shards
    (other,) = write(tmp_path / "other", ROWS.select(slice(2))).shards
    Path(other.location).replace(shard.location)
    with pytest.raises(InputError, match="damaged"):
        shard.load()


def test_zeros_in_a_shard_are_noticed_even_after_it_has_been_read(tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.add(Shard(1000, pa.table({}), np.ones((1000, 48))))
        (shard,) = writer.publish(Schema(points=48)).shards
    assert shard.load().curves.sum() == 48_000
    with Path(shard.location).open("r+b") as file:
        file.seek(2**16)
        file.write(bytes(2**16))
    os.utime(shard.location, (1, 1))
    with pytest.raises(InputError, match=r"000000\.arrow is damaged"):
        shard.load()
