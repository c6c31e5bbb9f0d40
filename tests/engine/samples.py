"""Small random meter data with every kind of attribute, and ways to compare trees."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine import CurveTree
from engine.estimators.rows import ByRow, as_rows, describe_rows
from engine.estimators.tables import as_table

CYCLIC = {"weekday": 7}


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame
    Y: np.ndarray
    weights: np.ndarray | None
    meters: np.ndarray | None
    dates: np.ndarray | None

    def take(self, rows):
        arrays = (self.Y, self.weights, self.meters, self.dates)
        return Sample(self.X.iloc[rows], *(None if a is None else a[rows] for a in arrays))

    def but(self, **changes):
        return replace(self, **changes)

    def fit(self, **settings):
        estimator = CurveTree(**{"cyclic": CYCLIC if "weekday" in self.X else None, **settings})
        return estimator.fit(self.X, self.Y, self.weights, self.meters, self.dates)

    def rows(self):
        """The schema, and all rows as one shard."""
        rows = as_rows(as_table(self.X), self.Y, ByRow(self.weights, self.meters, self.dates))
        return describe_rows(rows, CYCLIC)


def homes(seed, n_meters=40, n_days=14, points=6, gaps=0.1, postcodes=0):
    random = np.random.default_rng(seed)
    meter, day = np.divmod(np.arange(n_meters * n_days), n_days)
    n_rows = len(meter)
    heating = random.integers(4, size=n_meters)[meter]
    band = random.integers(4, size=n_meters)[meter]
    occupants = random.integers(1, 6, n_meters)[meter]
    temperature = random.integers(-3, 9, n_days)[day] + random.integers(2, size=n_rows) / 2
    X = pd.DataFrame(
        {
            "heating": np.array(["gas", "oil", "heat pump", None], object)[heating],
            "band": pd.Categorical.from_codes(band, ["low", "mid", "high", "top"], ordered=True),
            "occupants": np.where(occupants == 5, np.nan, occupants),
            "weekday": day % 7,
            "temperature": np.where(random.random(n_rows) < 0.1, np.nan, temperature),
        }
    )
    Y = 3 + random.normal(0, 0.5, (n_rows, points)) + temperature[:, None] / 8
    for codes in (heating, band, occupants, day % 7):
        Y += random.normal(0, 0.5, (7, points))[codes]
    if postcodes:
        postcode = random.integers(postcodes, size=n_meters)[meter]
        X["postcode"] = [f"P{code}" for code in postcode]
        Y += random.normal(0, 1, (2, points))[postcode % 2]
    Y[random.random(Y.shape) < gaps] = np.nan
    Y[:, 0] = np.nan_to_num(Y[:, 0], nan=3.0)
    weights = random.uniform(0.2, 5, n_meters)[meter]
    return Sample(X, Y, weights, meter, np.datetime64("2024-01-01") + day)


def splits(tree):
    return [(fork, tree.nodes[fork].split) for fork in tree.order]


def assert_same_tree(tree, other):
    """The very same splits and counts; float64 sums may differ by rounding."""
    assert tree.order
    assert splits(tree) == splits(other)
    for node in tree.walk():
        twin = other.nodes[node.id]
        assert (node.curves, node.meters) == (twin.curves, twin.meters)
        np.testing.assert_allclose(node.mean_kw, twin.mean_kw, rtol=1e-11)
        np.testing.assert_allclose(node.gain, twin.gain, rtol=1e-9)
