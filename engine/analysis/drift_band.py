"""How far a tree's segments would move on another dataset by chance and weather alone.

Each day of the other dataset is matched with the nearest of the tree's own in the year, on the same
weekday. Those days give what is to be expected. Moving each fortnight of them by a few weeks shows
what other weather would do, and random parts of the meters show what other meters would.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import default_rng
from typing_extensions import TypedDict

from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    TreeData,
    cells_of,
    curve_sums,
    keeps_meters_whole,
    ratio,
    sum_by_cell,
)
from engine.backends.base import MergingPass
from engine.dataset import Shard, ShardSource
from engine.growth.compute import Runner
from engine.growth.habits.columns import habits_of
from engine.growth.rows.weights import passes_filter
from engine.jit import Array
from engine.tree import RowFilter
from engine.tree.routing import NO_NODE
from engine.tree.storage import curve_to_list

DRAWS, PARTS = 400, 32
# The parts' weights move so little that the means follow them in proportion.
NUDGE = 0.01
YEAR, FORTNIGHT, MOST_WEEKS_MOVED = 365.25, 14, 4
# There is no band if over this share of the other rows are so many days from any own time of year.
MOST_UNMATCHED, FURTHEST_MATCH = 0.1, 42
FEWEST_WEEKS = 3


class CurveBand(TypedDict):
    low: list[float | None]
    high: list[float | None]
    # The most for the root mean square of the change, over that of the fitted curve.
    change: float


class DriftBand(TypedDict):
    """Where 95% of datasets like the other would be, if no customer had changed."""

    # None for a tree on habits, whose meters cross a threshold by chance in ways not drawn here.
    share: list[float] | None
    mean: CurveBand | None
    mean_kw: CurveBand | None


@dataclass
class Extent:
    rows_by_day: KeyedSums = field(default_factory=KeyedSums)
    # For each shard, the hashes of its meters.
    meters: list[Array] = field(default_factory=list)


@dataclass(frozen=True)
class ExtentPass(MergingPass):
    rows: RowFilter
    stage = "Matching the days"

    def start(self) -> Extent:
        return Extent()

    def add(self, extent: Extent, source: ShardSource) -> None:
        shard = source.load()
        kept, starts = passes_filter(self.rows, shard), shard.meter_starts()[:-1]
        days, counts = np.unique(_day_numbers(shard)[kept], return_counts=True)
        extent.rows_by_day.add(days, counts.astype(float))
        if shard.meters is not None:
            extent.meters.append(shard.meter_keys()[starts][np.logical_or.reduceat(kept, starts)])


@dataclass(frozen=True, eq=False)
class MatchedSumsPass(MergingPass):
    """Sums by leaf and unit. The units are the days, and then the parts of the meters.

    Each is a number of rows, and then by slot: weight and kW, and weight and shape.
    """

    segmenter: Segmenter
    days: Array
    # How often each day's rows count. The sums of the days are left for the draws to weigh.
    matches: Array
    stage = "Working out what chance and weather would do"

    def start(self) -> KeyedSums:
        return KeyedSums()

    def add(self, sums: KeyedSums, source: ShardSource) -> None:
        shard, rows, leaves = self.segmenter.read(source)
        days = np.searchsorted(self.days, _day_numbers(shard)).clip(max=len(self.days) - 1)
        parts = (shard.meter_keys() % np.uint64(PARTS)).astype(np.int64)
        matches, factors = self.matches[days] * rows.kept, rows.factors
        if factors is not None and self.segmenter.tree.settings.scale == "meter":
            # In the other dataset, each meter is scaled by its mean on that dataset's days.
            factors = _scaling_factors(shard, matches)
        for units, times in (days, np.ones(len(days))), (len(self.days) + parts, matches):
            keys, cells = cells_of(leaves, leaves * np.int64(len(self.days) + PARTS) + units)
            found = [sum_by_cell(cells, len(keys), times)[:, None]]
            if shard.curves is not None and len(keys):
                found.append(curve_sums(shard, cells, len(keys), times * rows.all_weights))
                if factors is not None:
                    trained = np.where(rows.in_training & (factors > 0), cells, NO_NODE)
                    weights = times * rows.all_fit_weights
                    found.append(curve_sums(shard, trained, len(keys), weights, factors))
            if len(keys):
                sums.add(keys, np.hstack([each.reshape(len(keys), -1) for each in found]))


@dataclass(frozen=True, eq=False)
class DriftDraws:
    """Datasets like the other one, as weights of the units."""

    # The expected dataset, then those with other weather, then those with the parts nudged.
    weights: Array
    sampling_spread: float

    @classmethod
    def of(cls, matched: Array, sampling_spread: float) -> "DriftDraws":
        n_days = matched.shape[1]
        weights = np.zeros((1 + 2 * DRAWS, n_days + PARTS))
        weights[: 1 + DRAWS, :n_days] = matched
        weights[1 + DRAWS :, n_days:] = default_rng(1).normal(1, NUDGE, (DRAWS, PARTS))
        return cls(weights, sampling_spread)

    def mixed(self, values: Array, n_meters: int) -> Array:
        """`values` has a row for each of `weights`. Gives draws with both kinds of chance."""
        random, degrees = default_rng(2), int(np.clip(n_meters, 2, PARTS)) - 1
        expected, weather, meters = np.split(values, [1, 1 + DRAWS])
        # The weather counts both ways, as the tree's days may all lie to one side of the others.
        by_weather = random.choice((-1, 1), (DRAWS, 1)) * (weather - expected)
        # Few meters leave doubt about their own spread, as in Student's t.
        doubt = np.sqrt((degrees + 1) / random.chisquare(degrees, (DRAWS, 1)))
        by_meters = self.sampling_spread * doubt * (meters - expected) / NUDGE
        draws: Array = expected + np.nan_to_num(by_weather) + np.nan_to_num(by_meters)
        return draws


def find_bands(
    data: TreeData, others: Sequence[ShardSource], rows: RowFilter, runner: Runner
) -> list[DriftBand] | None:
    """For each leaf. None if the tree's own days cannot tell what the others' weather would do."""
    tree, shards, points = data.tree, runner.reachable(data.shards), data.schema.points
    own = runner.run(ExtentPass(tree.settings.rows), shards)
    other = runner.run(ExtentPass(rows), others)
    if (matched := _matched_days(own.rows_by_day, other.rows_by_day)) is None:
        return None
    found = runner.run(MatchedSumsPass(data.segmenter, own.rows_by_day.keys, matched[0]), shards, 1)
    draws = DriftDraws.of(matched, _sampling_spread(own, other))
    leaves, units = np.divmod(found.keys, draws.weights.shape[1])
    of_all = draws.weights[:, units] @ found.sums
    bands: list[DriftBand] = []
    for at, leaf in enumerate(tree.leaves):
        sums = draws.weights[:, units[leaves == at]] @ found.sums[leaves == at]
        shares = draws.mixed(ratio(sums[:, :1], of_all[:, :1]), tree.root.meters).clip(0, 1)
        ends = (
            None
            if habits_of(tree)
            else _ends(shares, leaf.curves / tree.root.curves)[:, 0].tolist()
        )
        band = DriftBand(share=ends, mean=None, mean_kw=None)
        if points:
            weights, kw, *scaled = np.split(sums[:, 1:], sums[:, 1:].shape[1] // points, axis=1)
            band["mean_kw"] = _curve_band(
                draws.mixed(ratio(kw, weights), leaf.meters), leaf.mean_kw
            )
            band["mean"] = band["mean_kw"]
            if scaled:
                shapes = ratio(scaled[1], scaled[0])
                if tree.settings.scale == "meter":
                    # A meter's shapes have the mean 1, so more load on some days lowers the others.
                    shapes *= _rescaling(sums if keeps_meters_whole(tree) else of_all, points)
                band["mean"] = _curve_band(draws.mixed(shapes, leaf.meters), leaf.mean)
        bands.append(band)
    return bands


def _rescaling(sums: Array, points: int) -> Array:
    """For each draw, what brings the mean shape of whole meters back to the expected level."""
    weights, shapes = np.split(sums[:, -2 * points :], 2, axis=1)
    levels = np.nansum(np.abs(ratio(shapes, weights)), axis=1, keepdims=True)
    return ratio(levels[:1], levels)


def _scaling_factors(shard: Shard, times: Array) -> Array:
    """For each row, one over its meter's mean absolute load. Rows count so many `times`."""
    assert shard.curves is not None
    starts = shard.meter_starts()
    by_row = np.isfinite(shard.curves).sum(axis=1), np.nansum(np.abs(shard.curves), axis=1)
    readings, load = (np.add.reduceat(times * each, starts[:-1]) for each in by_row)
    return np.nan_to_num(ratio(readings, load)).repeat(np.diff(starts))


def _day_numbers(shard: Shard) -> Array:
    """Rows without dates all fall on day 0."""
    return np.zeros(shard.n_rows, np.int64) if shard.dates is None else shard.dates.view(np.int64)


def _matched_days(own: KeyedSums, other: KeyedSums) -> Array | None:
    """(1 + draws, own days): how often each day counts, as matched and then as moved at random."""
    if not (own.keys.any() and other.keys.any()):
        return np.ones((1 + DRAWS, len(own.keys)))
    apart = other.keys[:, None] - own.keys
    in_year = np.abs((apart + YEAR / 2) % YEAR - YEAR / 2)
    distances = in_year + YEAR * (apart % 7 != 0) + np.abs(apart) / 1e6
    nearest = distances.argmin(axis=1)
    is_far = distances.min(axis=1) > FURTHEST_MATCH
    if other.sums[is_far].sum() > MOST_UNMATCHED * other.sums.sum():
        return None
    # A date that both datasets have had the same weather in both.
    is_new = own.keys[nearest] != other.keys
    span = (own.keys[-1] - own.keys[0]) // 7 + 1
    if is_new.any() and span < FEWEST_WEEKS:
        return None
    fortnights = np.unique((other.keys - other.keys[0]) // FORTNIGHT, return_inverse=True)[1]
    random, size = default_rng(0), (DRAWS, fortnights[-1] + 1)
    weeks = random.choice((-1, 1), size) * random.integers(
        1, min(MOST_WEEKS_MOVED + 1, max(2, span)), size
    )
    moves = np.vstack([0 * nearest, 7 * weeks[:, fortnights] * is_new])
    chosen = np.broadcast_to(nearest, moves.shape)
    # A move that leaves the tree's days is made the other way.
    for wanted in (own.keys[nearest] - moves, own.keys[nearest] + moves):
        found = np.searchsorted(own.keys, wanted).clip(max=len(own.keys) - 1)
        chosen = np.where(own.keys[found] == wanted, found, chosen)
    return np.array([np.bincount(row, other.sums, len(own.keys)) / own.sums for row in chosen])


def _sampling_spread(own: Extent, other: Extent) -> float:
    """How much the two samples of meters differ, in standard errors of the tree's own."""
    if own.meters and other.meters:
        here, there = np.concatenate(own.meters), np.concatenate(other.meters)
        sizes, shared = (len(here), len(there)), len(np.intersect1d(here, there))
    else:
        sizes, shared = (own.rows_by_day.sums.sum(), other.rows_by_day.sums.sum()), 0
    return float(np.sqrt((sum(sizes) - 2 * shared) / sizes[1]))


def _ends(draws: Array, fitted: Array | float) -> Array:
    """To stay as it was fitted is never out of the ordinary, so the band reaches that far."""
    low, high = np.quantile(draws, (0.025, 0.975), axis=0)
    return np.array([np.minimum(low, fitted), np.maximum(high, fitted)])


def _curve_band(draws: Array, fitted: Array) -> CurveBand | None:
    known = np.isfinite(draws[0] - fitted)
    if not (size := (fitted[known] ** 2).sum()):
        return None
    low, high = map(curve_to_list, _ends(draws, fitted))
    changes = np.sqrt(((draws - fitted)[:, known] ** 2).sum(axis=1) / size)
    return {"low": low, "high": high, "change": float(np.quantile(changes, 0.975))}
