"""Readings that arrive in parts, and the comparison of a version with one import of them all."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from engine.dataset import Dataset
from engine.ingest.limits import MAX_LISTED_ROWS


def rows_of(dataset: Dataset) -> pl.DataFrame:
    frames = []
    for source in dataset.shards:
        shard = source.load()
        starts = shard.meter_starts()
        assert len(starts) - 1 == source.n_meters == len(shard.meters.unique())
        assert (np.delete(np.diff(shard.dates).astype(int), starts[1:-1] - 1) > 0).all()
        own = {"meter": shard.meters, "date": shard.dates, "kw": shard.curves}
        own |= {"kwh": shard.energy_kwh} | ({} if shard.weights is None else {"w": shard.weights})
        own |= {
            f"_{name}": shard.attributes[name] for name in sorted(shard.attributes.schema.names)
        }
        frame = pl.DataFrame({name: pl.Series(values) for name, values in own.items()})
        frames.append(frame.with_columns(pl.col(pl.Categorical).cast(pl.String)))
    return pl.concat(frames).sort("meter", "date")


def assert_alike(version: Dataset, whole: Dataset):
    """The curves to the last bit, the attributes, and all of the summary but its examples."""
    ours, theirs = rows_of(version), rows_of(whole)
    assert ours.columns == theirs.columns
    for name in ours.columns:
        np.testing.assert_array_equal(ours[name].to_numpy(), theirs[name].to_numpy(), name)
    assert version.schema == whole.schema
    assert (version.first_date, version.last_date) == (whole.first_date, whole.last_date)
    assert version.energy_kwh == pytest.approx(whole.energy_kwh)
    found, expected = version.origin["summary"], whole.origin["summary"]
    unlike = {"outcomes", "energy_kwh", "channels_kwh", "notes"}
    # A list that has been cut short cannot be filled up again when rows leave it.
    unlike |= {"rejected_rows"} if expected["rejected_rows"] >= MAX_LISTED_ROWS else set()
    for name in found.keys() - unlike:
        assert found[name] == expected[name], name
    assert sorted(found["notes"]) == sorted(expected["notes"])
    assert found["channels_kwh"] == pytest.approx(expected["channels_kwh"], abs=1e-6)
    for own, other in zip(found["outcomes"], expected["outcomes"], strict=True):
        assert (own["outcome"], own["readings"]) == (other["outcome"], other["readings"])
        assert own["energy_kwh"] == pytest.approx(other["energy_kwh"], abs=1e-6)


def own_bytes(version: Dataset) -> int:
    """The size of the files that it shares with no other version."""
    found = (file.stat() for file in Path(version.location).iterdir())
    return sum(each.st_size for each in found if each.st_nlink == 1)


def as_format_1(dataset: Dataset) -> Dataset:
    """Leave of a new import only what 0.1.0 wrote."""
    folder = Path(dataset.location)
    manifest = json.loads((folder / "manifest.json").read_text())
    shards = [{key: own[key] for key in ("file", "rows", "meters")} for own in manifest["shards"]]
    for file in folder.iterdir():
        if file.name not in {"rejected.csv", *(shard["file"] for shard in shards)}:
            file.unlink()
    kept = {key: manifest[key] for key in ("format", "schema", "energy_kwh", "dates", "origin")}
    (folder / "manifest.json").write_text(json.dumps(kept | {"version": 1, "shards": shards}))
    return Dataset.open(folder)
