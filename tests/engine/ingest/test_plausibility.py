"""Error codes and spikes become missing, and true peaks stay."""

import numpy as np
import pytest

from tests.engine.ingest.samples import stamps, table

HOURS = 24 * 14
TIMES = stamps("2024-01-08", HOURS, 60)


def loads(size=1.0, seed=0):
    return (size * np.random.default_rng(seed).uniform(0.2, 1.6, HOURS)).round(3).tolist()


def meters(*series, unit="kWh"):
    ids = [f"M{n}" for n in range(len(series)) for _ in TIMES]
    values = [value for own in series for value in own]
    return table(f"meter,time,{unit}", ids, TIMES * len(series), values)


def with_at(values, start, *others):
    return [*values[:start], *others, *values[start + len(others) :]]


@pytest.mark.parametrize("code", [9999, -9999, -999, 65535, 4294967.295, 8888, -700, 1e9])
def test_a_code_or_spike_becomes_missing_and_is_listed(read, code):
    clean = loads()
    found = read(meters(with_at(clean, 5, code), loads(seed=1)))
    assert found.counts == {"accepted": 2 * HOURS - 1, "implausible": 1}
    assert found.energy == pytest.approx(sum(clean) - clean[5] + sum(loads(seed=1)))
    assert np.isnan(found.curves["M0", "2024-01-08"][5])
    assert [(row["line"], row["text"]) for row in found.rejected] == [
        ("7", f"M0,2024-01-08 05:00,{code}")
    ]


@pytest.mark.parametrize("code", [-1, -9])
def test_a_small_code_counts_only_as_a_meters_sole_negative(read, code):
    coded = with_at(loads(), 5, *[code] * 30)
    found = read(meters(coded, with_at(coded, 50, -0.4), with_at([2] * HOURS, 5, code)))
    assert found.counts["implausible"] == 30
    assert np.isnan(found.curves["M0", "2024-01-08"][5:]).all()
    assert found.curves["M1", "2024-01-08"][5] == found.curves["M2", "2024-01-08"][5] == code


def test_they_can_be_kept(read):
    values = with_at(loads(), 5, 9999)
    found = read(meters(values), keep_implausible=True)
    assert (found.counts, found.energy) == ({"accepted": HOURS}, pytest.approx(sum(values)))


@pytest.mark.parametrize(("code", "hours"), [(8888, 48), (9999, 300), (6553.5, HOURS)])
def test_a_code_does_not_become_usual_by_repeating(read, code, hours):
    found = read(meters(with_at(loads(), 0, *[code] * hours), loads(seed=1)))
    assert found.counts["implausible"] == hours


def test_a_known_code_is_found_beside_large_loads_too(read):
    found = read(meters(with_at(loads(1000), 5, 9999), with_at(loads(20_000), 5, -9999, 9999)))
    assert [row["text"].split(",")[::2] for row in found.rejected] == [
        ["M0", "9999"],
        ["M1", "-9999"],
    ]
    assert read(meters(with_at(loads(300), 5, 65535), unit="W")).counts["implausible"] == 1


@pytest.mark.parametrize(
    "series",
    [
        pytest.param([with_at([0.01] * HOURS, 9, 2.2)], id="a vacant home's kettle"),
        pytest.param([with_at([0] * HOURS, 9, 11, 11)], id="one charge of a car"),
        pytest.param([loads(), loads(seed=1), loads(3000)], id="a factory among homes"),
        pytest.param([loads(200), loads(300), with_at(loads(), 9, 400)], id="an idle plant's test"),
        pytest.param([with_at(loads(100), 9, 1900, -1500)], id="twelve times the usual peak"),
        pytest.param([[0.5, 0.5, 400] * (HOURS // 3)], id="a pump that is on or off"),
    ],
)
def test_true_peaks_are_kept(read, series):
    assert read(meters(*series)).counts == {"accepted": HOURS * len(series)}


def test_a_code_is_not_averaged_with_the_true_reading(read):
    found = read([*meters(loads()), f"M0,{TIMES[5]},9999"])
    assert found.energy == pytest.approx(sum(loads()))


def test_a_register_that_leaps_loses_that_interval_only(read):
    rises = loads()
    register = 5000 + np.cumsum(with_at(rises, 100, 80_000))
    found = read(meters(register.round(3).tolist()), cumulative=True)
    assert found.counts["implausible"] == 1
    assert found.energy == pytest.approx(sum(rises[1:]) - rises[100])
