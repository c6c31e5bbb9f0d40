"""Simulated homes in a temperate, northern climate: the dataset of the demo."""

from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.random import Generator, default_rng

from engine.dataset.calendar import calendar_attributes
from engine.dataset.schema import Attribute, Schema
from engine.dataset.shard import Shard
from engine.dataset.store import Dataset, DatasetWriter, rows_a_shard
from engine.errors import InputError
from engine.jit import Array
from engine.progress import Progress, silent
from engine.simulate import household_load as model

FIRST_DATE = date(2025, 1, 1)
YES_NO = ("no", "yes")
# Small shards, so that even the demo gives every core something to do.
MOST_HOMES_A_SHARD = 50
UNANSWERED_SHARE = 0.03

# The attribute that describes each field of `Home`.
HOME_ATTRIBUTES = {
    "heating": Attribute("heating", "category", model.HEATING, "meter"),
    "tariff": Attribute("tariff", "category", model.TARIFFS, "meter"),
    "occupants": Attribute("occupants", varies_by="meter", has_missing=True),
    "electric_car": Attribute("electric car", "category", YES_NO, "meter"),
    "solar_panels": Attribute("solar panels", "category", YES_NO, "meter"),
    "floor_area": Attribute("floor area (m²)", varies_by="meter", has_missing=True),
}
TEMPERATURE = Attribute("temperature (°C)", varies_by="date")
SUNSHINE = Attribute("sunshine (hours)", varies_by="date")


def simulate_households(
    out: str | Path,
    seed: int = 0,
    progress: Progress = silent,
    n_homes: int = 600,
    n_days: int = 365,
) -> Dataset:
    """Write half-hourly curves, with gaps. A home's curves depend on the seed and its number."""
    if n_homes < 1 or n_days < 1 or seed < 0:
        raise InputError("A simulation needs at least one home, one day and a seed of 0 or more.")
    dates = np.datetime64(FIRST_DATE) + np.arange(n_days)
    days = model.draw_days(dates, default_rng([seed, 0]))
    by_date, calendar = calendar_attributes(dates)
    by_date = by_date.append_column(TEMPERATURE.name, pa.array(days.temperature))
    by_date = by_date.append_column(SUNSHINE.name, pa.array(days.sunshine_hours))
    schema = Schema(
        attributes=(*HOME_ATTRIBUTES.values(), TEMPERATURE, SUNSHINE, *calendar),
        points=model.POINTS,
        step_minutes=60 * model.HOURS_A_POINT,
        has_meters=True,
        has_dates=True,
        personal=False,
        simulated=True,
    )
    homes_that_fit = rows_a_shard(schema.points, len(schema.attributes)) // n_days
    batch = min(max(1, homes_that_fit), MOST_HOMES_A_SHARD)
    with DatasetWriter(out) as writer:
        for first in range(0, n_homes, batch):
            progress("Simulating homes", first / n_homes)
            numbers = range(first + 1, min(first + batch, n_homes) + 1)
            writer.add(_simulate_homes(numbers, seed, dates, days, by_date))
        return writer.publish(schema, {"simulator": "households", "seed": seed})


def _simulate_homes(
    numbers: range, seed: int, dates: Array, days: model.SimulatedDays, by_date: pa.Table
) -> Shard:
    surveys, loads = [], []
    for number in numbers:
        random = default_rng([seed, number])
        home = model.draw_home(random)
        surveys.append(_survey(home, random))
        loads.append(_with_gaps(model.simulate_load(home, days, random), random))
    load = np.stack(loads)
    homes, rows = np.nonzero(~np.isnan(load).all(axis=2))
    curves = load[homes, rows]
    by_home = pa.Table.from_pylist(surveys).take(homes)
    return Shard(
        n_rows=len(curves),
        attributes=pa.table(
            by_home.columns + by_date.take(rows).columns,
            by_home.column_names + by_date.column_names,
        ),
        curves=curves,
        meters=pa.DictionaryArray.from_arrays(
            homes.astype(np.int32), [f"home-{number:04}" for number in numbers]
        ),
        dates=dates[rows],
        energy_kwh=np.nan_to_num(curves).astype(np.float64).sum(axis=1) * model.HOURS_A_POINT,
    )


def _survey(home: model.Home, random: Generator) -> dict[str, str | float]:
    """What the household says of itself. Some questions are left unanswered."""
    answers: dict[str, str | float] = {}
    for field, attribute in HOME_ATTRIBUTES.items():
        value = getattr(home, field)
        if attribute.kind == "numeric":
            unanswered = attribute.has_missing and random.random() < UNANSWERED_SHARE
            answers[attribute.name] = np.nan if unanswered else float(value)
        else:
            answers[attribute.name] = YES_NO[value] if isinstance(value, bool) else value
    return answers


def _with_gaps(load: Array, random: Generator) -> Array:
    """Meters drop out for hours and for days, but each reports on its first day."""
    readings = load.astype(np.float32)
    n_days = len(readings)
    readings[model.random_runs(n_days, a_year=1.5, mean_length=4, random=random)] = np.nan
    stream = readings.reshape(-1)
    for start in random.integers(len(stream), size=random.poisson(0.03 * n_days)):
        stream[start : start + random.geometric(1 / 6)] = np.nan
    readings[0] = load[0]
    return readings
