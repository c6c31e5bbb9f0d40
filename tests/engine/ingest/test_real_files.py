"""Public files give the totals that were added up straight from their rows."""

import numpy as np
import pytest

from engine.ingest import propose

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
