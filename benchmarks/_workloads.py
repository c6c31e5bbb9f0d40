"""Rows for the fitting benchmarks, as the frames and arrays that a user would hold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.jit import Array
from engine.simulate.planted import Plant


@dataclass(frozen=True)
class Workload:
    X: pd.DataFrame
    Y: Array
    # Further arguments for `CurveTree.fit`.
    extras: dict[str, Any] = field(default_factory=dict)


def planted(n_rows: int, stream: int = 0, **shape: int) -> Workload:
    shard = Plant.random(**shape).rows(n_rows, stream)
    assert shard.curves is not None
    return Workload(shard.attributes.to_pandas(), shard.curves)


def meter_by_day(n_meters: int = 2740, n_days: int = 365, stream: int = 0) -> Workload:
    """Half-hourly homes with six attributes of the meter and four of the date."""
    weather, random = np.random.default_rng(0), np.random.default_rng([1, stream])
    days = pd.date_range("2025-01-01", periods=n_days)
    temperature = 10 - 8 * np.cos(np.arange(n_days) / 58) + weather.normal(0, 3, n_days)
    by_date = pd.DataFrame(
        {
            "weekday": pd.Categorical.from_codes(days.dayofweek, WEEKDAYS),
            "month": pd.Categorical.from_codes(days.month - 1, MONTHS),
            "temperature": temperature,
            "sunshine": weather.uniform(0, 12, n_days),
        }
    )

    def category(n_levels: int) -> pd.Categorical:
        levels = [f"level {level}" for level in range(n_levels)]
        return pd.Categorical.from_codes(random.integers(n_levels, size=n_meters), levels)

    by_meter = pd.DataFrame(
        {
            "heating": category(4),
            "tariff": category(3),
            "car": category(2),
            "region": category(20),
            "occupants": random.integers(1, 7, n_meters).astype(float),
            "area": random.lognormal(4.5, 0.4, n_meters),
        }
    )
    meter, day = np.divmod(np.arange(n_meters * n_days), n_days)
    X = pd.concat(
        [by_meter.take(meter).reset_index(drop=True), by_date.take(day).reset_index(drop=True)],
        axis=1,
    )
    strengths = np.column_stack(
        [
            X.occupants / 4,
            (X.heating.cat.codes < 2) * (15 - X.temperature).clip(0) * X.area / 1000,
            X.car.cat.codes * (1 + (X.tariff.cat.codes == 0)),
            X.weekday.cat.codes >= 5,
            (X.region.cat.codes % 3 == 0) * X.sunshine / -12,
            random.normal(0, 0.5, n_meters)[meter],
        ]
    ).astype(np.float32)
    peaks = np.array([[38], [14], [4], [22], [26], [32]])
    patterns = np.exp(-(((np.arange(48) - peaks) / 6) ** 2)).astype(np.float32)
    Y = 0.3 + strengths @ patterns + random.standard_exponential((len(X), 48), np.float32) / 3
    return Workload(X, Y, {"groups": meter, "dates": days.to_numpy()[day]})
