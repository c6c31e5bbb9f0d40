import json

import numpy as np
import pytest

from engine.analysis.drivers import find_drivers
from engine.analysis.metrics import load_metrics
from engine.analysis.tariffs import TariffWindow, slot_shares, window_energy
from engine.dataset import Attribute
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.analyses.metrics import Metrics
from engine.tree import RowFilter
from tests.engine.analysis.decisions.studies import study_of, write
from tests.engine.analysis.tiny import FRIDAY, KIND, SATURDAY, tiny

approx = pytest.approx


def energy_in(data, segment, *windows):
    return window_energy(slot_shares(data.schema, windows), segment["slot_kwh"])


def test_metrics_match_those_worked_out_by_hand():
    metrics = load_metrics(tiny(), Runner())
    json.dumps(metrics, allow_nan=False)
    homes, shops = metrics["segments"]
    # The homes draw 3 3 2 6 on Friday and 2 6 4 2 on Saturday; the shops 4 22 30 8 on Friday.
    # The last 2 lacks a home whose mean is 13/7 kW, beside the other's 15/8.
    read = 15 / 8 / (15 / 8 + 13 / 7)
    assert (homes["meters"], homes["curves"], homes["energy_kwh"]) == (2, 4, 28 * 6)
    assert homes["energy_share"] == approx(28 / 92)
    assert (homes["typical_peak_kw"], homes["typical_peak_at"]) == (approx(8 / 3), "18:00")
    assert homes["load"] | {"duration_kw": None} == {
        "peak_kw": 6,
        "peak_at": "2024-01-05 18:00",
        "mean_kw": approx(28 / (7 + read)),
        "base_kw": 2,
        "load_factor": approx(28 / (7 + read) / 6),
        "at_overall_peak_kw": 2,
        "coincidence": approx(6 / (4 + 5)),
        "duration_kw": None,
        "coverage": {"mean": 7.5 / 8, "at_peak": 1, "time_used": 1},
    }
    assert homes["load"]["duration_kw"][::50] == approx([6, (3 + 2 / read) / 2, 2])
    assert shops["load"]["coincidence"] == approx(30 / 32)
    assert shops["load"]["base_kw"] == approx(4 + 0.15 * 4)
    overall = metrics["overall"]["load"]
    assert (overall["peak_kw"], overall["peak_at"]) == (32, "2024-01-05 12:00")
    assert overall["coincidence"] == approx(32 / 41)


def test_a_segment_without_rows_at_the_overall_peak_has_no_load_then():
    rows = [("a", "home", SATURDAY, [1, 2]), ("c", "shop", FRIDAY, [9, 5])]
    homes, shops = load_metrics(tiny(rows), Runner())["segments"]
    assert (homes["load"]["at_overall_peak_kw"], shops["load"]["at_overall_peak_kw"]) == (None, 9)


def test_the_row_filter_applies():
    metrics = load_metrics(tiny(rows=RowFilter(excluded_meters=("b",))), Runner())
    assert metrics["segments"][0]["energy_kwh"] == 15 * 6


def test_tariff_windows_cross_midnight_and_cut_slots():
    data = tiny()
    homes = load_metrics(data, Runner())["segments"][0]
    night = TariffWindow("Night", 21 * 60, 6 * 60)
    assert energy_in(data, homes, night) == {"Night": 3 * (6 + 2) + 6 * (3 + 2), "Other hours": 114}
    # Friday's night runs into Saturday, and Saturday's is no weekday's.
    weeknight = TariffWindow("Night", 21 * 60, 6 * 60, "weekdays")
    assert energy_in(data, homes, weeknight)["Night"] == 6 * 3 + 3 * 6 + 6 * 2
    assert energy_in(data, homes, TariffWindow("All", 0, 0)) == {"All": 168}
    twice = TariffWindow("Peak", 6 * 60, 12 * 60), TariffWindow("Peak", 9 * 60, 13 * 60)
    assert energy_in(data, homes, *twice)["Peak"] == approx(6 * 9 + 6)


def test_the_hour_repeated_in_autumn_counts_twice_in_its_window():
    rows = [("a", "home", "2024-10-27", [1] * 24)]
    data = tiny(rows, zone="Europe/London", energy=np.array([25.0]))
    total = load_metrics(data, Runner())["overall"]
    assert energy_in(data, total, TariffWindow("One", 60, 120)) == {"One": 2, "Other hours": 23}
    zoneless = load_metrics(tiny(rows, energy=np.array([25.0])), Runner())["overall"]
    assert np.sum(zoneless["slot_kwh"]) == approx(25)


def test_without_dates_it_says_what_is_unavailable():
    data = tiny(dated=False)
    metrics = load_metrics(data, Runner())
    homes = metrics["segments"][0]
    assert homes["load"] is None
    assert "no dates" in metrics["unavailable"][0]
    assert energy_in(data, homes, TariffWindow("Night", 21 * 60, 6 * 60))["Night"] == 54
    with pytest.raises(InputError, match="no dates"):
        slot_shares(data.schema, [TariffWindow("Night", 0, 60, "weekends")])


def test_a_large_meter_in_a_cold_place_is_not_taken_for_heating():
    rows, degrees, random = [], [], np.random.default_rng(0)
    for meter, kind, size, coldest in zip(
        "abcd", ["home", "home", "shop", "shop"], [10, 50, 20, 90], [2, -4, 2, -4], strict=True
    ):
        for day, degree in enumerate(random.integers(coldest, coldest + 30, 730)):
            weather = 0.02 * max(12 - degree, 0) + 0.03 * max(degree - 20, 0)
            kwh = size * (1 + weather * (kind == "home"))
            rows.append((meter, kind, np.datetime64(FRIDAY) + day, [kwh / 24] * 2))
            degrees.append(float(degree))
    data = tiny(rows, columns={"Temp_C": degrees}, attributes=(KIND, Attribute("Temp_C")))
    homes, shops = load_metrics(data, Runner())["segments"]
    assert homes["temperature"]["heating"] == {
        "threshold": approx(12, abs=1),
        "kwh_per_degree": approx(0.02 * 30, rel=0.1),
    }
    assert shops["temperature"] == {"heating": None, "cooling": None}


def test_a_month_of_chance_gives_no_temperature_slope():
    random = np.random.default_rng(0)
    by_date, degrees = random.normal(10, 2, (2, 28))
    rows = [
        (f"m{meter}", KIND.levels[meter % 2], np.datetime64(FRIDAY) + day, [kw, kw])
        for meter in range(10)
        for day, kw in enumerate(by_date)
    ]
    data = tiny(rows, columns={"temp": np.tile(degrees, 10)}, attributes=(KIND, Attribute("temp")))
    found = load_metrics(data, Runner())["overall"]["temperature"]
    assert found == {"heating": None, "cooling": None}


def test_drivers_give_each_slot_its_own_weight():
    data = tiny()
    drivers = find_drivers(data, Runner())
    (kind,) = drivers["attributes"]
    assert (kind["gain_share"], kind["explained"]) == (1, approx(data.tree.explained))
    # At 18:00 the homes have 4 2 2 and the shops 4 4: a gain of 32/15 out of 24/5.
    assert kind["explained_by_slot"][3] == approx(4 / 9)
    assert drivers["error"][3] == approx((8 / 3 / 5) ** 0.5)


def test_weighted_energy_has_an_interval_by_meter(tmp_path):
    kw = np.ones((4, 2, 4)) * np.array([1, 2, 30, 30])[:, None, None]
    study = study_of(write(tmp_path, kw, ["a", "a", "b", "b"], weights=[3, 1, 1, 2]), leaves=2)
    found, own = load_metrics(study.data, Runner()), 48 * np.array([3, 2, 30, 60])
    whole = {"kwh": own.sum(), "margin_kwh": 3.1824 * 2 * own.std(ddof=1)}
    assert found["overall"]["weighted_energy"] == pytest.approx(whole)
    small = min((row["weighted_energy"] for row in found["segments"]), key=lambda x: x["kwh"])
    margin = 12.7062 * 2 * np.std([144, 96, 0, 0], ddof=1)
    assert small == pytest.approx({"kwh": 240, "margin_kwh": margin})
    assert "Weighted energy" in repr(study.blocks(Metrics()))
