"""Tables as Spark and data warehouses write them."""

import base64
import json
import shutil
import string
import struct
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import import_dataset, propose

HOURS = [datetime(2024, 1, 15) + timedelta(hours=hour) for hour in range(48)]


def readings(meter, kwh):
    return pa.table({"meter": [meter] * 48, "time": HOURS, "kWh": [float(kwh)] * 48})


@pytest.fixture
def delta(tmp_path):
    """Meter `a 1` is corrected from 9 to 2 kWh, and `c` is deleted."""
    folder = tmp_path / "lake" / "readings"
    rows = pa.concat_tables([readings("a 1", 9), readings("b", 1), readings("c", 5)])
    write_deltalake(folder, rows, partition_by=["meter"])
    DeltaTable(folder).update({"kWh": "2.0"}, predicate="meter = 'a 1'")
    DeltaTable(folder).delete("meter = 'c'")
    return folder


def test_a_delta_table_is_read_by_its_log(read, delta):
    for folder in (delta, delta.parent):
        found = read(folder)
        assert found.summary["energy_kwh"] == 48 * 3
        assert {meter for meter, _ in found.curves} == {"a 1", "b"}


def test_a_delta_table_on_s3(bucket, delta, tmp_path):
    for name in files.list_files(str(delta)):
        with files.create_file(f"{bucket}/readings/{name}") as file:
            file.write((delta / name).read_bytes())
    assert import_dataset([f"{bucket}/readings"], tmp_path / "out").energy_kwh == 48 * 3


def test_delta_tables_that_cannot_be_read_say_why(read, delta, tmp_path):
    with pytest.raises(InputError, match=r"Delta format\. Unpack it"):
        read(tmp_path / shutil.make_archive(tmp_path / "packed", "zip", delta))
    shutil.rmtree(delta / "meter=b")
    with pytest.raises(InputError, match=r"lacks meter=b/.*which its Delta log lists"):
        read(delta)
    (delta / "_delta_log" / f"{3:020}.json").write_text("{")
    with pytest.raises(InputError, match="The Delta log of readings cannot be read"):
        read(delta)


def test_a_delta_table_with_mapped_columns(read, tmp_path):
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path / "table", readings("a", 1), configuration=mapped)
    assert read(tmp_path / "table").energies == {("a", "2024-01-15"): 24, ("a", "2024-01-16"): 24}
    assert propose([tmp_path / "table"]).files[0].columns == ("meter", "time", "kWh")


def test_rows_that_a_deletion_vector_marks_are_gone(read, tmp_path):
    log = tmp_path / "table" / "_delta_log"
    write_deltalake(
        log.parent, readings("a", 1), configuration={"delta.enableDeletionVectors": "true"}
    )
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in actions if "add" in action)
    # The package writes no vectors, so this one marks rows 0 to 23 as the Delta protocol lays down:
    # a magic number and one Roaring bitmap, in Z85.
    bitmap = struct.pack("<IQIIIHHI24H", 1681511377, 1, 0, 12346, 1, 0, 23, 16, *range(24))
    digits, symbols = string.digits, "!#$%&()*+-;<=>?@^_`{|}~"
    b85 = digits + string.ascii_uppercase + string.ascii_lowercase + symbols
    z85 = digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    text = base64.b85encode(bitmap).decode().translate(str.maketrans(b85, z85))
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 80, "cardinality": 24}
    changes = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": {**added, "deletionVector": vector}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, changes)))
    assert read(log.parent).energies == {("a", "2024-01-16"): 24}


@pytest.mark.parametrize(
    ("log", "kind"),
    [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_refused_by_name(read, tmp_path, log, kind):
    (tmp_path / "table" / log).parent.mkdir(parents=True)
    (tmp_path / "table" / log).write_text("{}")
    pq.write_table(readings("a", 1), tmp_path / "table" / "part.parquet")
    with pytest.raises(InputError, match=f"table is an Apache {kind} table"):
        read(tmp_path / "table")


def test_int96_stamps_are_instants(read, asked, tmp_path, monkeypatch):
    path = tmp_path / "spark.parquet"
    pq.write_table(readings("a", 1), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert asked(path) == "timezone"
    assert min(read(path, timezone="America/New_York").kw) == "2024-01-14 19:00"
    many = pa.concat_tables([readings(f"m{n}", 1) for n in range(5)])
    pq.write_table(many, path, use_deprecated_int96_timestamps=True, store_schema=False)
    monkeypatch.setattr("engine.ingest.formats.containers.SAMPLE_CELLS", 300)
    assert [question.field for question in propose([path]).questions] == ["timezone"]


def test_string_views_are_text(read, tmp_path):
    rows = pa.concat_tables([readings("a", 1), readings("a", 1).slice(0, 1)])
    rows = rows.set_column(0, "meter", rows["meter"].cast(pa.string_view()))
    pq.write_table(rows, tmp_path / "views.parquet")
    found = read(tmp_path / "views.parquet")
    assert found.counts == {"accepted": 48, "duplicate": 1}
    assert found.rejected[0]["text"].startswith("a,2024-01-15")
