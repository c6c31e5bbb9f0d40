"""How a meter's daily energy follows the temperature, below and above fitted thresholds.

Each meter is compared with itself, so that large meters in cold places do not pass for heating.
"""

import re
from dataclasses import dataclass
from math import ceil, floor
from typing import TypedDict

import numpy as np

from engine.analysis.segmented import Segmenter, TreeData, meter_numbers, ratio
from engine.dataset import Attribute, Schema, ShardSource
from engine.growth.compute import Runner
from engine.growth.moments import NO_NODE
from engine.jit import Array

MAX_THRESHOLDS = 40
# A slope needs this share of the days on its side, and must explain this share of the variation.
LEAST_DAYS = 0.1
LEAST_GAIN = 0.01
FEWEST_CURVES = 10


class Slope(TypedDict):
    threshold: float
    # For one meter and one day.
    kwh_per_degree: float


class Sensitivity(TypedDict):
    heating: Slope | None
    cooling: Slope | None


def temperature_attribute(schema: Schema) -> Attribute | None:
    """The first number that changes over time and is named as a temperature."""
    for attribute in schema.attributes:
        named = re.search(r"temp[eé]rat|(?<![a-z])t?temp(?![a-z])|°[cf]", attribute.name.lower())
        if named and attribute.kind == "numeric" and attribute.varies_by != "meter":
            return attribute
    return None


@dataclass(frozen=True)
class DegreesPass:
    """Counts of whole degrees, in a range that holds weather in Celsius, Fahrenheit or kelvin."""

    attribute: Attribute
    stage = "Reading the temperatures"
    coldest, hottest = -90, 340

    def start(self) -> Array:
        return np.zeros(self.hottest - self.coldest, np.int64)

    def add(self, counts: Array, source: ShardSource) -> None:
        degrees = source.load().column(self.attribute)
        counts += np.histogram(degrees, len(counts), (self.coldest, self.hottest))[0]

    def merge(self, counts: Array, other: Array) -> Array:
        counts += other
        return counts


@dataclass
class Products:
    """By segment, then for all together."""

    # Of the columns: 1, energy, temperature, and the degrees above each threshold.
    gram: Array
    # The curves below each threshold.
    colder: Array


@dataclass(frozen=True, eq=False)
class ProductPass:
    segmenter: Segmenter
    attribute: Attribute
    thresholds: Array
    stage = "Fitting energy to temperature"

    def start(self) -> Products:
        groups, size = len(self.segmenter.tree.leaves) + 1, len(self.thresholds)
        return Products(np.zeros((groups, size + 3, size + 3)), np.zeros((groups, size)))

    def add(self, products: Products, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        assert shard.curves is not None
        degrees, meters = shard.column(self.attribute), meter_numbers(shard)
        # A curve with a gap has no daily energy, and drops out as NaN.
        kwh = shard.curves.mean(axis=1, dtype=np.float64) * 24
        plausible = (degrees >= DegreesPass.coldest) & (degrees <= DegreesPass.hottest)
        usable = np.flatnonzero((segments != NO_NODE) & plausible & np.isfinite(kwh))
        ordered = usable[np.argsort(segments[usable], kind="stable")]
        bounds = np.searchsorted(segments[ordered], np.arange(1, len(products.gram) - 1))
        for group, rows in enumerate([*np.split(ordered, bounds), usable]):
            if not len(rows):
                continue
            columns = np.empty((len(self.thresholds) + 3, len(rows)))
            columns[:3] = np.ones(len(rows)), kwh[rows], degrees[rows]
            np.subtract(columns[2], self.thresholds[:, None], out=columns[3:])
            np.maximum(columns[3:], 0, out=columns[3:])
            products.colder[group] += np.searchsorted(np.sort(columns[2]), self.thresholds)
            products.gram[group] += columns @ columns.T
            if shard.meters is not None:
                starts = np.flatnonzero(np.diff(meters[rows], prepend=-1))
                sums = np.add.reduceat(columns, starts, axis=1)
                between = (sums / sums[0]) @ sums.T
                between[0, 0] = 0
                products.gram[group] -= between

    def merge(self, products: Products, other: Products) -> Products:
        products.gram += other.gram
        products.colder += other.colder
        return products


def sensitivities(data: TreeData, attribute: Attribute, runner: Runner) -> list[Sensitivity | None]:
    """For each segment, then for all together. None where there are too few complete curves."""
    shards = runner.reachable(data.shards)
    counts = runner.run(DegreesPass(attribute), shards).cumsum()
    low, high = np.searchsorted(counts, counts[-1] * np.array([0.005, 0.995])) + DegreesPass.coldest
    step = ceil((high + 1 - low) / MAX_THRESHOLDS)
    thresholds = np.arange(floor(low / step) * step, high + 2, step, dtype=float)
    products = runner.run(ProductPass(data.segmenter, attribute, thresholds), shards, 0.9)
    return [_fit(*group, thresholds) for group in zip(products.gram, products.colder, strict=True)]


def _fit(gram: Array, colder: Array, thresholds: Array) -> Sensitivity | None:
    count = gram[0, 0]
    if count < FEWEST_CURVES:
        return None
    gram = (gram - np.outer(gram[0], gram[0]) / count)[1:, 1:]
    # Up to a constant, the degrees below a threshold are those above it less the temperature.
    above = np.eye(len(gram))[2:]
    below = above - np.eye(len(gram))[1]
    heat_energy, cool_energy = below @ gram[0], above @ gram[0]
    heat_square = np.where(colder >= LEAST_DAYS * count, np.diag(below @ gram @ below.T), 0)
    cool_square = np.where(colder <= (1 - LEAST_DAYS) * count, np.diag(above @ gram @ above.T), 0)
    # What rounding leaves of a column that never changes.
    heat_square[heat_square < 1e-6 * count] = cool_square[cool_square < 1e-6 * count] = 0

    def slope(index: int, slopes: Array) -> Slope:
        return {"threshold": float(thresholds[index]), "kwh_per_degree": float(slopes[index])}

    found: Sensitivity = {"heating": None, "cooling": None}
    least = LEAST_GAIN * gram[0, 0]
    heating, cooling = ratio(heat_energy, heat_square), ratio(cool_energy, cool_square)
    heat_gain = np.where(heating > 0, heating * heat_energy, 0)
    cool_gain = np.where(cooling > 0, cooling * cool_energy, 0)
    best = max(heat_gain.max(), cool_gain.max())
    if best > least > 0 and best == heat_gain.max():
        found["heating"] = slope(int(heat_gain.argmax()), heating)
    elif best > least > 0:
        found["cooling"] = slope(int(cool_gain.argmax()), cooling)

    # Both at once: rows are the heating threshold, columns the cooling one, which is no lower.
    cross, heat_energy = below @ gram @ above.T, heat_energy[:, None]
    determinant = np.triu(np.outer(heat_square, cool_square) - cross**2)
    heating = ratio(heat_energy * cool_square - cool_energy * cross, determinant)
    cooling = ratio(cool_energy * heat_square[:, None] - heat_energy * cross, determinant)
    gain = np.where((heating > 0) & (cooling > 0), heating * heat_energy + cooling * cool_energy, 0)
    if least > 0 and gain.max() > best + least:
        low, high = divmod(int(gain.argmax()), len(thresholds))
        return {"heating": slope(low, heating[:, high]), "cooling": slope(high, cooling[low])}
    return found
