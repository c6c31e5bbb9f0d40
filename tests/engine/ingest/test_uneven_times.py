"""Readings that keep no step, as from a monitor that writes whenever its value changes."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from engine.ingest import Mapping, OpenQuestion, add_to_dataset, import_dataset
from tests.engine.ingest.samples import stamps, table
from tests.engine.ingest.versions import assert_alike

DAY = 86400
DISTANCES = {
    "seconds": [2, 6, 7, 7, 8, 8, 8, 13, 15],
    "wavering": [9, 10, 10, 11],
    "on change": range(3, 240),
    "near five minutes": range(200, 420),
    "seven minutes": [420],
}


def samples(distances, days=2):
    """The seconds of the stamps, each one's kW, and the seconds until the next."""
    random = np.random.default_rng(1)
    seconds = np.append(0, random.choice(distances, days * DAY).cumsum())
    seconds = np.append(seconds[seconds < days * DAY], days * DAY)
    # Short spells have the most power, so that a plain mean of the samples is too high.
    held = np.diff(seconds)
    kw = np.where(held < np.median(held), 3, 0.5) + random.integers(0, 100, len(held)) / 100
    return seconds[:-1], kw.round(2), held


def written(seconds):
    return [str(datetime(2024, 1, 15) + timedelta(seconds=int(each))) for each in seconds]


def assert_hours(found, kw, held):
    """The last hour is left out, since nothing tells how long the last reading holds."""
    expected = kw.repeat(held).reshape(-1, 3600).mean(axis=1)
    assert list(found.kw.values())[:47] == pytest.approx(expected[:47], abs=1e-3)
    two_days = sum(found.energies[key] for key in sorted(found.energies)[:2])
    assert two_days == pytest.approx(expected.sum(), rel=3e-3)


@pytest.mark.parametrize("kind", DISTANCES)
def test_a_power_holds_until_the_next_sample(read, kind):
    seconds, kw, held = samples(DISTANCES[kind])
    lines = table("time,kW", written(seconds), kw.tolist())
    with pytest.raises(OpenQuestion, match="uneven times") as raised:
        read(lines)
    assert raised.value.question.field == "step"
    found = read(lines, step=60)
    assert_hours(found, kw, held)
    assert found.counts == {"accepted": len(kw)}
    assert "uneven times" in " ".join(found.summary["notes"])


def test_an_energy_is_spread_back_to_the_stamp_before_its_end(read):
    seconds, kw, held = samples(DISTANCES["on change"])
    lines = table("end,kWh", written([0, *(seconds + held)]), ["", *(kw * held / 3600)])
    assert_hours(read(lines, step=60), kw, held)


def test_a_registers_rise_is_spread_between_its_readings(read):
    seconds, kw, held = samples(DISTANCES["on change"])
    register = 5000 + np.append(0, (kw * held / 3600).cumsum())
    lines = table("time,kWh", written([*seconds, 2 * DAY]), register.tolist())
    assert_hours(read(lines, step=60), kw, held)


def test_no_sample_holds_through_an_outage(read):
    seconds = samples(DISTANCES["seconds"], days=1)[0]
    seconds = seconds[(seconds < 5.5 * 3600) | (seconds >= 8 * 3600)]
    found = read(table("time,kW", written(seconds), 2), step=60)
    assert [f"2024-01-15 0{hour}:00" in found.kw for hour in (5, 6, 7, 8)] == [1, 0, 0, 1]
    assert found.energy == pytest.approx(2 * 21.5, abs=0.03)


def test_hourly_history_may_lead_up_to_uneven_samples(read):
    times = stamps("2024-01-13", 48, 60, "%Y-%m-%d %H:%M:%S")
    times += written(samples(DISTANCES["on change"], days=1)[0])
    found = read(table("time,kW", times, 2), step=60)
    assert list(found.kw.values())[:72] == [2] * 72
    assert found.energy == pytest.approx(2 * 72, abs=0.1)


def test_lost_readings_do_not_make_a_series_uneven(read):
    times = np.array(stamps("2024-01-15", 1440, 1))
    times = times[np.random.default_rng(1).random(1440) < 0.5].tolist()
    found = read(table("time,kW", times, 6))
    assert (list(found.kw), found.energy) == (times, pytest.approx(len(times) / 10))


def test_uneven_readings_can_be_added_to(tmp_path, write):
    seconds, kw, _ = samples(DISTANCES["on change"], days=12)
    parts = (seconds < 10.5 * DAY, seconds >= 10.5 * DAY)
    files = [write(table("time,kW", written(seconds[own]), kw[own].tolist())) for own in parts]
    base = import_dataset(files[:1], tmp_path / "base", Mapping(step=30))
    version = add_to_dataset(base, files[1:], tmp_path / "next")
    assert_alike(version, import_dataset(files, tmp_path / "whole", Mapping(step=30)))
