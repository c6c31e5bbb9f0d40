"""A dataset that is hard to draw: long names, markup, 500 levels, gaps and exported power."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.dataset import DatasetWriter
from engine.estimators.rows import ByRow, as_rows, describe_rows
from engine.estimators.tables import as_table

LONG = "Type of the main heating system as declared in the most recent customer survey"
MARKUP = "<img src=x onerror=alert(1)>"
SYSTEMS = [
    "Air-source heat pump with a hot-water cylinder and an immersion heater as back-up",
    "Gas_condensing_combination_boiler_installed_before_the_year_2005_or_unknown",
    MARKUP,
]


def write_awkward(folder, n_meters=3000, n_days=2, points=24):
    random = np.random.default_rng(0)
    meter, day = np.divmod(np.arange(n_meters * n_days), n_days)
    postcode, system = meter % 500, random.integers(3, size=n_meters)[meter]
    area = random.integers(30, 300, n_meters).astype(float)[meter]
    area[meter < 3] = 999
    hours = np.arange(points) * 24 / points
    midday, evening = (np.exp(-(((hours - peak) / 3) ** 2)) for peak in (12, 19))
    curves = 1 + np.outer(postcode % 2, -3 * midday) + np.outer(system + area / 200, evening)
    curves += random.normal(0, 0.2, curves.shape)
    curves[random.random(curves.shape) < 0.02] = np.nan
    attributes = {
        "postcode": [f"PC{code:03}" for code in postcode],
        LONG: np.array(SYSTEMS)[system],
        "floor area": np.where(meter % 11, area, np.nan),
    }
    dates = np.datetime64("2025-01-03") + day
    table = as_table(pd.DataFrame(attributes))
    schema, rows = describe_rows(as_rows(table, curves, ByRow(None, meter, dates)), None)
    with DatasetWriter(folder) as writer:
        writer.add(rows)
        return writer.publish(replace(schema, step_minutes=1440 // points, personal=True))
