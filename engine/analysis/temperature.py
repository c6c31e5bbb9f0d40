"""How a meter's daily energy follows the temperature, below and above fitted thresholds.

Each meter is compared with itself, so that large meters in cold places do not pass for heating.
"""

import re
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import Segmenter, TreeData, meter_numbers, ratio
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, ShardSource
from engine.growth.compute import Runner
from engine.jit import Array, kernel
from engine.tree.routing import NO_NODE

MAX_THRESHOLDS = 40
# A slope needs this share of the days on its side, and must explain this share of the variation.
LEAST_DAYS = 0.1
LEAST_GAIN = 0.01
# Meters share their weather, so dates are the independent units. By chance, a slope explains a
# few of them; a real one must explain this many.
LEAST_DATES_EXPLAINED = 10


class Slope(TypedDict):
    # None where all of the segment's days lie on the slope.
    threshold: float | None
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
class DegreesPass(MergingPass):
    """Counts of whole degrees, in a range that holds weather in Celsius, Fahrenheit or kelvin."""

    attribute: Attribute
    stage = "Reading the temperatures"
    coldest, hottest = -90, 340

    def start(self) -> Array:
        return np.zeros(self.hottest - self.coldest, np.int64)

    def add(self, counts: Array, source: ShardSource) -> None:
        degrees = source.load().column(self.attribute)
        counts += np.histogram(degrees, len(counts), (self.coldest, self.hottest))[0]


@dataclass
class Products:
    """By segment, then for all together.

    The fit's columns are 1, energy, temperature, and the degrees above each threshold. Between two
    thresholds all of them are linear in the first three, so rows need only be summed by that bin.
    """

    # (groups, bins, 3, 3): products of the first three columns.
    by_bin: Array
    # (groups, columns, columns): the part of the products that the meters' own means account for.
    between: Array


@dataclass(frozen=True, eq=False)
class ProductPass(MergingPass):
    segmenter: Segmenter
    attribute: Attribute
    thresholds: Array
    stage = "Fitting energy to temperature"

    def start(self) -> Products:
        groups, size = len(self.segmenter.tree.leaves) + 1, len(self.thresholds)
        return Products(np.zeros((groups, size + 1, 3, 3)), np.zeros((groups, size + 3, size + 3)))

    def add(self, products: Products, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        assert shard.curves is not None
        degrees = shard.column(self.attribute)
        # A curve with a gap has no daily energy, and drops out as NaN.
        kwh = shard.curves.mean(axis=1, dtype=np.float64) * 24
        plausible = (degrees >= DegreesPass.coldest) & (degrees <= DegreesPass.hottest)
        rows = np.flatnonzero((segments != NO_NODE) & plausible & np.isfinite(kwh))
        between = products.between if shard.meters is not None else products.between[:0]
        columns = (values[rows] for values in (segments, meter_numbers(shard), kwh, degrees))
        _add_products(products.by_bin, between, self.thresholds, *columns)


def sensitivities(
    data: TreeData, attribute: Attribute, n_dates: list[float], runner: Runner
) -> list[Sensitivity | None]:
    """For each segment, then for all together. None where there are too few complete curves."""
    shards = runner.reachable(data.shards)
    counts = runner.run(DegreesPass(attribute), shards).cumsum()
    low, high = np.searchsorted(counts, counts[-1] * np.array([0.005, 0.995])) + DegreesPass.coldest
    step = ceil((high + 1 - low) / MAX_THRESHOLDS)
    thresholds = np.arange(floor(low / step) * step, high + 2, step, dtype=float)
    products = runner.run(ProductPass(data.segmenter, attribute, thresholds), shards, 0.9)
    # (bins, columns, 3): each column as a sum of the first three.
    mix = np.tile(np.eye(len(thresholds) + 3, 3), (len(thresholds) + 1, 1, 1))
    warmer = np.tri(len(mix), len(thresholds), -1)
    mix[:, 3:, 0], mix[:, 3:, 2] = -thresholds * warmer, warmer
    fits = []
    for by_bin, between, dates in zip(products.by_bin, products.between, n_dates, strict=True):
        between[0, 0] = 0
        gram = np.einsum("bik,bjk->ij", mix @ by_bin, mix) - between
        fits.append(_fit(gram, by_bin[:-1, 0, 0].cumsum(), thresholds, dates))
    return fits


def _fit(gram: Array, colder: Array, thresholds: Array, n_dates: float) -> Sensitivity | None:
    count = gram[0, 0]
    if min(count, n_dates) <= LEAST_DATES_EXPLAINED:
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
        threshold = float(thresholds[index]) if 0 < colder[index] < count else None
        return {"threshold": threshold, "kwh_per_degree": float(slopes[index])}

    found: Sensitivity = {"heating": None, "cooling": None}
    least = max(LEAST_GAIN, LEAST_DATES_EXPLAINED / n_dates) * gram[0, 0]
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


@kernel
def _add_products(
    by_bin: Array,
    between: Array,
    thresholds: Array,
    segments: Array,
    meters: Array,
    kwh: Array,
    degrees: Array,
) -> None:
    """`between` is empty where rows have no meters."""
    size = len(thresholds) + 3
    # The current meter's sums of the columns, by group.
    own = np.zeros((len(by_bin), size))
    for row in range(len(segments)):
        values = (1.0, kwh[row], degrees[row])
        passed = np.searchsorted(thresholds, degrees[row])
        for group in (np.int64(segments[row]), len(by_bin) - 1):
            for first in range(3):
                own[group, first] += values[first]
                for second in range(3):
                    by_bin[group, passed, first, second] += values[first] * values[second]
            for index in range(passed):
                own[group, 3 + index] += degrees[row] - thresholds[index]
        if row + 1 < len(segments) and meters[row + 1] == meters[row]:
            continue
        for group in range(len(between)):
            if own[group, 0]:
                for first in range(size):
                    mean = own[group, first] / own[group, 0]
                    for second in range(size):
                        between[group, first, second] += mean * own[group, second]
                own[group] = 0.0
