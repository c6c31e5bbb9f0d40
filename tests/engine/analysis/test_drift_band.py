"""What chance and weather alone would do to a tree's segments on another dataset."""

import numpy as np
import polars as pl
import pytest

from engine.ingest import Mapping, import_dataset
from engine.reports import Privacy
from engine.reports.analyses import CompareDatasets
from engine.reports.document import Table
from tests.engine.analysis.decisions.studies import study_of, write

NEXT_YEAR = "2024-12-30"


def homes(seed, weather, n_days=84):
    """Sixty homes of two kinds. Those of the second heat at night, as the week's weather asks."""
    kw = np.random.default_rng(seed).lognormal(0, 0.3, (60, 1, 24)) * np.ones((n_days, 1))
    cold = np.random.default_rng(weather).lognormal(0, 0.3, n_days // 7).repeat(7)
    kw[30:, :, :6] += 3 * cold[:, None]
    return kw, ["gas"] * 30 + ["storage"] * 30


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    own = write(tmp_path_factory.mktemp("own"), *homes(0, 0))
    return study_of(own, leaves=2, scale="meter", question="customers")


def columns(study, other):
    blocks = study.blocks(CompareDatasets(other.location))
    table = next(block for block in blocks if isinstance(block, Table))
    return {column.title: column.cells for column in table.columns}


@pytest.mark.parametrize("same_homes", [True, False])
def test_other_weather_and_other_homes_stay_in_the_band(study, tmp_path, same_homes):
    shares = []
    for seed in range(1, 21):
        kw, kinds = homes(0 if same_homes else seed, seed, 28)
        other = write(tmp_path / str(seed), kw, kinds, NEXT_YEAR, ids="m" if same_homes else "n")
        for row in study.result(CompareDatasets(other.location))["segments"]:
            shares.append(row["other"]["change"] / max(row["band"]["mean"]["change"], 1e-3))
    assert np.mean(np.array(shares) <= 1) >= 0.9
    assert max(shares) > 0.5


def test_added_days_raise_no_alarm_in_a_segment_that_got_none(tmp_path):
    """They use more than the mean day, so each meter's mean rises and its old shapes fall."""
    times = np.datetime64("2024-01-01T00:00", "ms") + np.arange(84 * 24).astype("timedelta64[h]")
    kw = np.random.default_rng(0).uniform(0.9, 1.1, (10, len(times)))
    kw[:, 31 * 24 :] *= 3
    meters = np.repeat([f"M{number}" for number in range(10)], len(times))
    readings = pl.DataFrame({"meter": meters, "time": np.tile(times, 10), "kW": kw.ravel()})
    readings.write_parquet(tmp_path / "after.parquet")
    readings.filter(pl.col("time") < times[70 * 24]).write_parquet(tmp_path / "before.parquet")
    before, after = (
        import_dataset([tmp_path / f"{name}.parquet"], tmp_path / name, Mapping())
        for name in ("before", "after")
    )
    study = study_of(before, leaves=2, scale="meter")
    for row in study.result(CompareDatasets(after.location))["segments"]:
        assert row["other"]["change"] > 0.05
        assert row["band"]["mean"]["change"] == pytest.approx(row["other"]["change"], abs=0.01)


def test_a_new_habit_is_marked_and_columns_of_zeros_are_dropped(study, tmp_path):
    kw, kinds = homes(0, 1, 28)
    kw[:30, :, 18:21] *= 1.3
    shown = columns(study, write(tmp_path, kw, kinds, NEXT_YEAR))
    assert list(shown) == ["Segment", "Share", "Meters", "Curve moved by"]
    marks = {
        name.text: move.badge
        for name, move in zip(shown["Segment"], shown["Curve moved by"], strict=True)
    }
    assert {"gas" in name.lower(): badge for name, badge in marks.items()} == {
        True: "warning",
        False: "",
    }
    assert list(columns(study, study.dataset)) == ["Segment", "Share", "Meters"]


def test_there_is_no_band_for_another_season_or_for_readers(study, tmp_path):
    summer = write(tmp_path, *homes(0, 1, 28), "2024-07-01")
    assert "band" not in study.result(CompareDatasets(summer.location))["segments"][0]
    own = CompareDatasets(study.dataset.location)
    assert "band" in study.result(own)["segments"][0]
    assert "band" not in study.protected(Privacy()).result(own)["segments"][0]
