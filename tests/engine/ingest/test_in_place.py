"""Folders that are read where they lie, on a disk or in S3."""

import gzip
import io
from pathlib import Path

import polars as pl
import pytest

from engine.dataset import files
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.ingest import import_dataset, propose
from engine.tree import TreeSettings
from tests.engine.ingest.conftest import Imported
from tests.engine.ingest.samples import stamps, table, wavy

TIMES = stamps("2024-01-15", 96)
METERS = [f"m{n}" for n in range(6)]


def readings(meter):
    return [kw + int(meter[1]) // 3 * 20 * (slot % 48 > 24) for slot, kw in enumerate(wavy(96))]


def text(meter):
    return "\n".join(table("time,kW", TIMES, readings(meter))) + "\n"


def parquet(meter, rows=96):
    content = io.BytesIO()
    pl.DataFrame({"time": TIMES, "kW": readings(meter)}).head(rows).write_parquet(content)
    return content.getvalue()


def put(root):
    """A folder that is partitioned by meter, with what such folders also hold."""
    contents = {
        "raw/meter=m0/part 1 ?%.csv": text("m0").encode(),
        "raw/meter=m1/part.csv.gz": gzip.compress(text("m1").encode()),
        "raw/meter=m2/part.csv": text("m2").encode("utf-16"),
        **{f"raw/meter={meter}/part.parquet": parquet(meter) for meter in METERS[3:]},
        "raw/meter=m5/empty.parquet": parquet("m5", 0),
        "raw/_temporary/meter=m9/part.csv": text("m0").encode(),
        "raw/_SUCCESS": b"",
        "raw/README.md": b"<h1>Readings</h1>",
        "homes.csv": "\n".join(table("meter,area", METERS, list(range(6)))).encode(),
    }
    for name, content in contents.items():
        if not files.is_remote(root):
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        with files.create_file(f"{root}/{name}") as file:
            file.write(content)
    return [f"{root}/raw"], [f"{root}/homes.csv"]


@pytest.fixture
def expected(read):
    kw = [value for meter in METERS for value in readings(meter)]
    lines = table("meter,time,kW", sorted(METERS * 96), TIMES * 6, kw)
    return read(lines, attributes=[table("meter,area", METERS, list(range(6)))])


def test_a_folder_gives_what_one_file_gives(tmp_path, expected):
    folder, tables = put(tmp_path / "share")
    before = files.list_files(str(tmp_path / "share"))
    found = Imported(import_dataset(folder, tmp_path / "out", attribute_files=tables))
    assert (found.kw, found.values) == (expected.kw, expected.values)
    assert (
        "Passed over: raw/meter=m5/empty.parquet has a header but no rows."
        in (found.summary["notes"])
    )
    assert files.list_files(str(tmp_path / "share")) == before


def test_a_cluster_imports_and_fits_on_s3(bucket, cluster_backend, expected):
    folder, tables = put(f"{bucket}/share")
    assert propose(folder, tables).mapping.meter == "meter"
    data = import_dataset(folder, f"{bucket}/out", attribute_files=tables, backend=cluster_backend)
    found = Imported(data)
    assert (found.kw, found.values) == (expected.kw, expected.values)
    settings = TreeSettings(leaves=2, folds=0, min_meters=1)
    there = fit_tree(data.schema, data.shards, settings, Compute(cluster_backend)).tree
    here = fit_tree(expected.dataset.schema, expected.dataset.shards, settings).tree
    assert there.nodes[0].split == here.nodes[0].split
    assert there.nodes[0].split.attribute == "area"
    assert there.explained == pytest.approx(here.explained)
    left = {name for name in files.list_files(bucket) if not name.startswith("share/")}
    listed = {file.location.removeprefix(f"{bucket}/") for file in data.storage.files()}
    assert left == {"out/manifest.json", "out/rejected.csv", *listed}


def test_failures_on_s3_are_named_and_leave_nothing(bucket):
    with files.create_file(f"{bucket}/raw/a.csv") as file:
        file.write(text("m0").replace("kW", "value").encode())
    with pytest.raises(InputError, match=r"raw/a\.csv does not say what unit"):
        import_dataset([f"{bucket}/raw"], f"{bucket}/out", scratch=f"{bucket}/scratch")
    with pytest.raises(InputError, match="gone is not there"):
        import_dataset([f"{bucket}/gone"], f"{bucket}/out")
    with pytest.raises(InputError, match="cannot be written"):
        import_dataset([f"{bucket}/raw"], f"{bucket}-not-made/out")
    assert list(files.list_files(bucket)) == ["raw/a.csv"]
