import json

import numpy as np
import pyarrow as pa
import pytest

from engine.analysis.overview import make_overview
from engine.dataset import Attribute, Schema, Shard

SCHEMA = Schema(
    (
        Attribute("tariff", "category", ("flat", "night"), "meter"),
        Attribute("area", varies_by="meter"),
        Attribute("wind"),
        Attribute("unknown"),
    ),
    points=2,
    step_minutes=720,
    has_meters=True,
    has_dates=True,
)
ROWS = Shard(
    n_rows=5,
    attributes=pa.table(
        {
            "tariff": ["flat", "flat", "flat", "night", None],
            "area": [10.0, 10.0, 20.0, 34.0, None],
            "wind": [3.0] * 5,
            "unknown": [np.nan] * 5,
        }
    ),
    curves=np.array([[1, 2], [3, np.nan], [5, 6], [7, 8], [9, 0]], np.float32),
    meters=pa.array(["A", "A", "B", "C", "D"]).dictionary_encode(),
    dates=np.datetime64("2024-01-01") + np.array([0, 2, 0, 0, 2]),
)


@pytest.fixture(params=[1, 5])
def overview(request):
    """The same from one shard as from several, and unchanged by being saved."""
    return json.loads(json.dumps(make_overview(SCHEMA, ROWS.cut(request.param)), allow_nan=False))


def test_coverage_shows_the_days_without_readings(overview):
    assert overview["coverage"] == {
        "dates": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "whole": [3, 0, 1],
        "with_gaps": [0, 0, 1],
    }


def test_mean_curves_pass_over_gaps(overview):
    everything, by_tariff = overview["groupings"]
    assert everything["groups"] == [{"label": "All curves", "curves": 5, "kw": [5, 4]}]
    assert {group["label"]: group["kw"] for group in by_tariff["groups"]} == {
        "flat": [3, 4],
        "night": [7, 8],
        "(missing)": [9, 0],
    }


def test_attributes_of_meters_are_counted_by_meter(overview):
    tariff, area, wind, unknown = overview["distributions"].values()
    assert (tariff["levels"], tariff["counts"], tariff["missing"]) == (["flat", "night"], [2, 1], 1)
    assert np.flatnonzero(area["counts"]).tolist() == [0, 10, 23]
    assert (area["total"], area["mean"]) == (4, pytest.approx(64 / 3))
    assert (wind["edges"], wind["counts"]) == ([3, 3], [5])
    assert (unknown["missing"], unknown["mean"]) == (5, None)
