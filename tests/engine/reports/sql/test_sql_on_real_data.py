"""A tree on each attribute of the public datasets, run on the files as they were uploaded."""

import polars as pl
import pytest

from engine import CurveTree
from engine.apply.assign import Assignment
from engine.apply.matching import CALENDAR
from engine.ingest import Mapping, import_dataset

UPLOADS = {
    "uk-buildings": (
        ["uk-buildings/readings.parquet", "uk-buildings/buildings.csv", "uk-buildings/days.csv"],
        Mapping(timezone="Europe/London", holidays="GB"),
    ),
    "swiss-homes": (
        ["swiss-homes/curves_wide.parquet", "swiss-homes/households.csv"],
        Mapping(unit="kWh"),
    ),
    "victoria": (["victoria-demand.csv"], Mapping(value=("Demand",), unit="MW")),
}


def uploaded_tables(name, files, folder):
    """Each file that holds attributes, with its column of dates."""
    if name == "uk-buildings":
        return {files[1]: None, files[2]: "date"}
    if name == "swiss-homes":
        return dict.fromkeys(files)
    # Neither `apply` nor SQL takes a day's temperature from half hours, so they share a summary.
    parts = (
        getattr(pl, part)("Temperature").alias(f"Temperature ({part})")
        for part in ("mean", "min", "max")
    )
    days = pl.read_csv(files[0]).group_by(date=pl.col("Time").str.head(10)).agg(*parts)
    days.write_csv(folder / "days.csv")
    return {files[0]: "Time", folder / "days.csv": None}


def as_loaded(file):
    """As a database would hold the file: with the columns' own types, and all as text."""
    if file.suffix == ".parquet":
        return [pl.read_parquet(file).select(pl.exclude(r"^\d\d:\d\d$"))]
    typed = pl.read_csv(file, infer_schema_length=None)
    return [typed, pl.read_csv(file, infer_schema=False).fill_null("")]


@pytest.fixture(scope="module")
def studies(real_data, tmp_path_factory):
    """By dataset: its trees by attribute, and for each file the segments that `apply` gives."""
    found = {}
    for name, (paths, mapping) in UPLOADS.items():
        folder, files = tmp_path_factory.mktemp(name), [real_data / path for path in paths]
        dataset = import_dataset(files[:1], folder / "dataset", mapping, files[1:])
        waiting = {
            attribute: CurveTree(8, use=[attribute], min_meters=1).fit(dataset.location).tree_
            for attribute in dataset.schema.by_name
        }
        assert all(len(tree.leaves) > 1 for tree in waiting.values())
        trees, applied = dict(waiting), []
        for file, date in uploaded_tables(name, files, folder).items():
            given = {*as_loaded(file)[0].columns, *(CALENDAR if date else ())}
            own = [waiting.pop(attribute) for attribute in list(waiting) if attribute in given]
            reading = Mapping(holidays=mapping.holidays)
            rows = [pl.concat(Assignment(tree, file, reading).frames()) for tree in own]
            options = {"date_column": date, "holidays": mapping.holidays} if date else {}
            applied.append((file, own, options, [each["segment"].to_list() for each in rows]))
        assert not waiting
        found[name] = dataset, trees, applied
    return found


@pytest.mark.parametrize("name", UPLOADS)
def test_sql_gives_the_segments_of_apply(database, studies, name):
    for file, trees, options, segments in studies[name][2]:
        for rows in as_loaded(file):
            assert database.segments(rows, trees, **options) == segments


def test_buildings_whose_spellings_the_import_merged_keep_their_segment(
    database, studies, real_data
):
    dataset, trees, _ = studies["uk-buildings"]
    buildings = pl.read_csv(real_data / "uk-buildings/buildings.csv")
    assert {"Post 1976", "post 1976"} <= set(buildings["yearbuilt"])
    curves = pl.concat(Assignment(trees["yearbuilt"], dataset).frames())
    (segments,) = database.segments(buildings, [trees["yearbuilt"]])
    # A spelling that did not match would go where a new level goes, which must be elsewhere.
    spellings = pl.DataFrame({"yearbuilt": ["Post 1976", "post 1976", "new"]})
    ((usual, other, new),) = database.segments(spellings, [trees["yearbuilt"]])
    assert usual == other != new
    assert set(zip(buildings["building"], segments, strict=True)) == set(
        curves.select("meter", "segment").rows()
    )
