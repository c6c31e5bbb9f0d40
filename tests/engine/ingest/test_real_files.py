"""Public files give the totals that were added up straight from their rows."""

import shutil

import numpy as np
import polars as pl
import pytest

from engine.ingest import Mapping, add_to_dataset, import_dataset, propose
from tests.engine.ingest.versions import as_format_1, assert_alike, rows_of

EXPORTS = [
    ("enedis_courbe_de_charge.csv", {}, 200, 48, 3_999.544, 0),
    ("spain_cups_hourly.csv", {}, 30, 24, 472.931, 0),
    ("fluvius_english.csv", {"timezone": "Europe/Brussels"}, 12, 96, 245.121, 35.463),
    ("edistribuzione_wide.csv", {"unit": "kWh"}, 30, 96, 269.281, 0),
    ("homewizard_cumulative.csv", {}, 30, 96, 1_356.427, 861.118),
    ("nem12_solar_5min.csv", {}, 31, 288, 270.738, 589.172),
    ("nem12_multiple_meters.csv", {}, 2, 96, 21.12, 5.76),
    ("green_button_espi.xml", {}, 9, 24, 199.563, 0),
    ("entsoe_total_load_bg.csv", {}, 233, 24, 21_773_637_000, 0),
    ("../victoria-demand.csv", {"unit": "MW"}, 1_096, 48, 122_719_545_051.5, 0),
]


@pytest.mark.parametrize(("name", "options", "curves", "points", "imported", "exported"), EXPORTS)
def test_exports(real_data, read, name, options, curves, points, imported, exported):
    path = real_data / "exports" / name
    proposal = propose([path])
    assert [question.field for question in proposal.questions] == list(options)
    for given in (options, vars(proposal.mapping) | options):
        found = read(path, **given)
        assert (found.dataset.n_curves, found.dataset.schema.points) == (curves, points)
        assert found.energy == pytest.approx(imported, abs=1e-3)
    if exported:
        assert read(path, channel="export", **options).energy == pytest.approx(exported, abs=1e-3)


def test_uk_buildings(real_data, read):
    folder = real_data / "uk-buildings"
    tables = [folder / "buildings.csv", folder / "days.csv"]
    found = read(folder / "readings.parquet", attributes=tables, timezone="Europe/London")
    assert (found.dataset.n_meters, found.dataset.n_curves, found.dataset.schema.points) == (
        142,
        51_830,
        24,
    )
    assert found.energy == pytest.approx(91_015_777.46, abs=0.01)
    assert np.isnan(list(found.curves.values())).any(axis=1).sum() == 142
    assert found.values["Office_Gabriela", "2014-12-01"]["temp_mean_c"] == 7.6


def test_swiss_homes(real_data, read):
    folder = real_data / "swiss-homes"
    found = read(folder / "curves_wide.parquet", attributes=[folder / "households.csv"], unit="kWh")
    assert (found.dataset.n_meters, found.dataset.n_curves) == (537, 26_313)
    assert found.energy == pytest.approx(1_334_592.24, abs=0.01)
    assert found.attributes["heating_type"].has_missing


def test_uk_buildings_in_parts(real_data, tmp_path):
    folder, mapping = real_data / "uk-buildings", Mapping(timezone="Europe/London")
    tables, parts = [folder / "buildings.csv", folder / "days.csv"], []
    # The second cut is in the hour before the clocks go back.
    cuts = pl.Series(["2015-10-22 19:00", "2015-10-25 01:00", "2015-11-29 00:00"]).str.to_datetime()
    readings = pl.read_parquet(folder / "readings.parquet")
    numbers = cuts.search_sorted(readings["timestamp"], "right")
    for number in range(len(cuts) + 1):
        parts.append(tmp_path / f"{number}.parquet")
        readings.filter(numbers == number).write_parquet(parts[-1])
    version = first = import_dataset(parts[:1], tmp_path / "first", mapping, tables)
    for part in parts[1:]:
        version = add_to_dataset(version, [part], part.with_suffix(""))
        assert "rebuilt" not in version.origin
    assert_alike(version, import_dataset(parts, tmp_path / "whole", mapping, tables))
    old = add_to_dataset(as_format_1(first), parts[1:], tmp_path / "old", attribute_files=tables)
    assert rows_of(old).drop("kwh").equals(rows_of(version).drop("kwh"))
    assert old.energy_kwh == pytest.approx(91_015_777.46, abs=1)


@pytest.mark.parametrize(("name", "options"), [export[:2] for export in EXPORTS])
def test_an_export_that_is_sent_again_counts_once(real_data, tmp_path, name, options):
    path, mapping = real_data / "exports" / name, Mapping(**options)
    again = shutil.copy(path, tmp_path / f"again{path.suffix}")
    first = import_dataset([path], tmp_path / "first", mapping)
    version = add_to_dataset(first, [again], tmp_path / "version")
    assert_alike(version, import_dataset([path, again], tmp_path / "whole", mapping))
    assert version.energy_kwh == pytest.approx(first.energy_kwh)
