"""The keys of undated rows, and one row for each meter."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from engine import ClassTree, CurveTree
from engine.apply.assign import Assignment
from engine.dataset import Attribute
from engine.errors import InputError
from engine.ingest import Mapping, import_dataset
from engine.reports import export_segments
from engine.tree import ThresholdSplit
from tests.engine.trees_by_hand import tree_of

SIZE = Attribute("size")
# Segment 1 is up to 5, and 2 above it.
TREE = tree_of([ThresholdSplit("size", 5, 0)], (SIZE,))


def rows_of(tree, source, **options):
    return pl.concat(Assignment(tree, source, **options).frames())


@pytest.fixture
def shuffled():
    """Six rows for each of 30 homes, in no order."""
    random = np.random.default_rng(0)
    keys = [(f"h{home}", week, day) for home in range(30) for week in (44, 45) for day in (1, 2, 3)]
    rows = pl.DataFrame(keys, ["meter", "week", "day_of_week"], orient="row")
    rows.insert_column(1, pl.Series("size", random.uniform(0, 10, len(rows)).round(3)))
    return rows.sample(fraction=1, shuffle=True, seed=0)


def imported(rows, folder, **options):
    hours = {f"{hour:02}:00": 1.0 for hour in range(24) if not options}
    rows.with_columns(**hours).write_csv(folder / "rows.csv")
    return import_dataset([folder / "rows.csv"], folder / "data", Mapping(unit="kWh", **options))


def test_undated_curves_get_the_keys_that_join_them_to_the_source(shuffled, tmp_path):
    written = export_segments(TREE, imported(shuffled, tmp_path), tmp_path / "out.csv")
    rows = pl.read_csv(written.path)
    assert rows.columns == ["meter", "week", "day_of_week", "segment"]
    joined = shuffled.join(rows, ["meter", "week", "day_of_week"], "left", validate="1:1")
    assert joined["segment"].to_list() == [1 + (size > 5) for size in joined["size"]]


@pytest.mark.parametrize("options", [{}, {"layout": "table", "meter": "meter"}])
def test_rows_that_no_column_tells_apart_are_counted_by_meter(shuffled, tmp_path, options):
    source = shuffled.drop("day_of_week")
    rows = rows_of(TREE, imported(source, tmp_path, **options))
    assert rows.columns == ["meter", "row of meter", "segment"]
    places = pl.int_range(1, pl.len() + 1).over("meter").alias("row of meter")
    joined = source.with_columns(places).join(rows, ["meter", "row of meter"], "left")
    assert joined["segment"].to_list() == [1 + (size > 5) for size in joined["size"]]


def test_swiss_homes_join_to_their_source(real_data, tmp_path):
    file = real_data / "swiss-homes/curves_wide.parquet"
    dataset = import_dataset([file], tmp_path / "data", Mapping(unit="kWh"))
    tree = CurveTree(4).fit(dataset.location).tree_
    source = pl.read_parquet(file, columns=["VID", "week", "day_of_week"]).cast(pl.String)
    in_source_order = source.with_columns(rows_of(tree, file)["segment"])
    assert sorted(rows_of(tree, dataset).rows()) == sorted(in_source_order.rows())


def test_a_meter_gets_its_commonest_segment_wherever_its_rows_stand(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 10)
    monkeypatch.setattr("engine.apply.per_meter.WAITING_BLOCKS", 2)
    (file := tmp_path / "new.csv").write_text("id,size\nb,1\na,9\nc,9\nb,8\na,1\nb,7\nb,6\n")
    assignment = Assignment(TREE, file, per_meter=True)
    rows = pl.concat(assignment.frames())
    assert rows.columns == ["id", "segment", "share"]
    assert rows.rows() == [("b", 2, 0.75), ("a", 2, 0.5), ("c", 2, 1.0)]
    assert "several segments: 2." in assignment.notes()[0]


def test_a_tree_of_the_meters_own_attributes_gives_only_meter_and_segment(tmp_path):
    tree = tree_of([TREE.root.split], (replace(SIZE, varies_by="meter"),))
    (file := tmp_path / "new.csv").write_text("meter,date,size\na,2024-01-01,9\na,2024-01-02,9\n")
    assert rows_of(tree, file, per_meter=True).rows(named=True) == [{"meter": "a", "segment": 2}]


def test_a_meters_class_is_the_likeliest_over_all_its_rows(tmp_path):
    tree = ClassTree(max_leaves=2).fit(pl.DataFrame({"size": [1, 2, 8, 9]}), list("ssll")).tree_
    (file := tmp_path / "new.csv").write_text("id,size\na,1\na,9\na,9\na,9\nb,1\n")
    rows = rows_of(tree, file, per_meter=True)
    assert rows["id", "class", "probability"].rows() == [("a", "l", 0.75), ("b", "s", 1.0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("size\n1\n", "needs a column of ids"), ("id,size\na,1\n,2\n", "line 3: 'id' is empty")],
)
def test_rows_without_a_meter_are_refused(tmp_path, text, message):
    (file := tmp_path / "new.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        rows_of(TREE, file, per_meter=True)


def test_a_dataset_without_meters_is_refused(shuffled, tmp_path):
    dataset = imported(shuffled.drop("meter"), tmp_path, layout="table")
    with pytest.raises(InputError, match="names no meters"):
        rows_of(TREE, dataset, per_meter=True)
