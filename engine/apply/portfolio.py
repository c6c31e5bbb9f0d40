"""A year's dated load for customers without readings, scaled to their annual energy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import gcd

import numpy as np
import polars as pl

from engine.analysis.segmented import (
    Segmenter,
    TreeData,
    leaf_positions,
    ratio,
    sum_by_cell,
)
from engine.apply.counts import ValueCounts
from engine.apply.customers import Customers
from engine.apply.matching import Matcher
from engine.backends.base import MergingPass
from engine.dataset import Schema, ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.ingest import limits
from engine.ingest.parsing.timestamps import DAY, HOUR, period_bounds
from engine.ingest.parsing.zones import zone_named
from engine.jit import Array
from engine.progress import Progress, silent
from engine.tree import Tree
from engine.tree.uncertain_routing import likeliest

CUSTOMERS_A_BATCH = 1000
ROWS_A_FRAME = 1_000_000
# A year whose import and export cancel to less than this cannot be scaled to a net figure.
LEAST_NET_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Year:
    """Every interval that the clock runs through: a day may have 23 or 25 hours."""

    # The curves' dates, then for each interval its position among them and its slot.
    dates: Array
    curves: Array
    slots: Array
    hours: Array
    # ISO 8601, with the offset from UTC where the zone is known.
    starts: pl.Series

    @classmethod
    def of(cls, year: int, schema: Schema) -> "Year":
        assert schema.step_minutes is not None
        if not limits.FIRST_YEAR <= year < limits.LAST_YEAR:
            raise InputError(
                f"The year must be from {limits.FIRST_YEAR} to {limits.LAST_YEAR - 1}, not {year}."
            )
        step, zone = round(schema.step_minutes * 60), zone_named(schema.timezone or "UTC")
        bounds = np.array([str(year), str(year + 1)], "datetime64[s]").astype(np.int64)
        first, last = bounds - zone.offset_of_wall(bounds)
        instants = np.arange(first, last, gcd(step, HOUR // 4))
        walls = instants + zone.offset_at(instants)
        begins = (walls % step == 0) | (np.diff(walls // step, prepend=-1) != 0)
        instants, walls = instants[begins], walls[begins]
        origin, length = period_bounds(schema.period)
        within = (walls - origin) % length
        days, curves = np.unique((walls - within) // DAY, return_inverse=True)
        stamps = pl.from_epoch(pl.Series("start", instants)).dt.replace_time_zone("UTC")
        stamps = stamps.dt.convert_time_zone(schema.timezone or "UTC")
        return cls(
            days.astype("datetime64[D]"),
            curves,
            within // step,
            np.diff(instants, append=last) / HOUR,
            stamps.dt.strftime("%Y-%m-%dT%H:%M" + ("%:z" if schema.timezone else "")),
        )


@dataclass(frozen=True, eq=False)
class LeafMeterLoads(MergingPass):
    """Sums for each leaf its rows' weight, and the weighted mean loads of their meters."""

    segmenter: Segmenter
    stage = "Weighting the profiles by energy"

    def start(self) -> Array:
        return np.zeros((2, len(self.segmenter.tree.leaves)))

    def add(self, sums: Array, source: ShardSource) -> None:
        shard, weighed, segments = self.segmenter.read(source)
        weighter = self.segmenter.weighter
        by_meter = replace(weighter, settings=replace(weighter.settings, scale="meter"))
        level, _, n_rows = by_meter.load_levels(shard, weighed.kept)
        weights = weighed.all_weights
        sums[0] += sum_by_cell(segments, sums.shape[1], weights)
        sums[1] += sum_by_cell(segments, sums.shape[1], weights * level.repeat(n_rows))


def unit_profiles(tree: Tree, data: TreeData | None, runner: Runner) -> Array:
    """(leaves, points): kW for each kW of a customer's mean load, weighted by energy.

    A leaf's kW is divided by the size of its meters, or else a customer would seem to grow on the
    days that it shares with large ones. A tree of shapes tells that size nearly; the rows, exactly.
    """
    kw = np.array([leaf.mean_kw for leaf in tree.leaves])
    sizes = np.ones(len(kw))
    if data and data.schema.has_meters:
        weights, levels = runner.run(LeafMeterLoads(data.segmenter), runner.reachable(data.shards))
        sizes = ratio(levels, weights)
    elif tree.settings.scale == "meter":
        shapes = np.array([leaf.mean for leaf in tree.leaves])
        sizes = ratio(np.nansum(np.abs(kw), axis=1), np.nansum(np.abs(shapes), axis=1))
    # A slot that no curve ever had takes the day's mean.
    kw = np.where(np.isnan(kw), np.nanmean(kw, axis=1, keepdims=True), kw)
    return np.nan_to_num(ratio(kw, sizes[:, None]))


@dataclass
class Portfolio:
    matcher: Matcher
    customers: Customers
    year: Year
    profiles: Array
    progress: Progress = field(default=silent)

    def total(self) -> pl.DataFrame:
        """`start`, `kw` and `kwh` of all customers together."""
        n_dates, n_leaves = len(self.year.dates), len(self.profiles)
        weights = np.zeros(n_dates * n_leaves)
        # One customer stands for all who are like them, so few are sent through the year.
        alike = self.customers.first_alike(self.matcher.tree)
        together = np.bincount(alike, self.customers.annual_kwh)
        for some, leaves, per_kwh in self._batches(np.bincount(alike)):
            cells, scales = leaves + n_leaves * np.arange(n_dates), per_kwh * together[some]
            weights += np.bincount(cells.ravel(), scales.repeat(n_dates), len(weights))
        curves = weights.reshape(n_dates, n_leaves) @ self.profiles
        return self._frame(curves[self.year.curves, self.year.slots][None])

    def by_customer(self) -> Iterator[pl.DataFrame]:
        """`customer`, `start`, `kw`, `kwh` and `segment`, some customers at a time."""
        year, ids = self.year, np.array([leaf.id for leaf in self.matcher.tree.leaves])
        size = max(1, ROWS_A_FRAME // len(year.hours))
        for batch, leaves, per_kwh in self._batches(np.ones(len(self.customers.names))):
            names, scales = self.customers.names[batch], per_kwh * self.customers.annual_kwh[batch]
            for first in range(0, len(names), size):
                some = slice(first, first + size)
                at = leaves[some][:, year.curves]
                frame = self._frame(self.profiles[at, year.slots] * scales[some, None])
                who = names[some].gather(np.arange(len(at)).repeat(len(year.hours)))
                yield frame.insert_column(0, who.rename("customer")).with_columns(
                    segment=ids[at].ravel()
                )

    def _frame(self, kw: Array) -> pl.DataFrame:
        starts = pl.concat([self.year.starts] * len(kw))
        return pl.DataFrame(
            {"start": starts, "kw": kw.ravel(), "kwh": (kw * self.year.hours).ravel()}
        )

    @cached_property
    def _hours(self) -> Array:
        """(dates, points): how long each slot lasts within the year."""
        hours = np.zeros((len(self.year.dates), self.profiles.shape[1]))
        np.add.at(hours, (self.year.curves, self.year.slots), self.year.hours)
        return hours

    def _batches(self, stand_for: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Customers, their leaf's position on each date, and what scales their profiles to 1 kWh.

        `stand_for` is how many each customer counts as. Those with none are passed over.
        """
        tree, dates, chosen = self.matcher.tree, self.year.dates, np.flatnonzero(stand_for)
        position = leaf_positions(tree)
        net, gross = self._hours @ self.profiles.T, self._hours @ np.abs(self.profiles).T
        days = np.arange(len(dates))
        counts = self.matcher.counts = ValueCounts(unreadable=self.customers.unreadable)
        for first in range(0, len(chosen), CUSTOMERS_A_BATCH):
            self.progress("Making the profiles", first / len(chosen))
            some = chosen[first : first + CUSTOMERS_A_BATCH]
            names, annual = self.customers.names[some], self.customers.annual_kwh[some]
            columns, on = self.customers.on_dates(some, dates), np.tile(dates, len(names))
            rows = self.matcher.matched(len(on), columns, on, stand_for[some].repeat(len(dates)))
            leaves = position[likeliest(tree, rows)].reshape(len(names), -1)
            energy = net[days, leaves].sum(axis=1)
            _check_scalable(names, annual, energy, gross[days, leaves].sum(axis=1))
            yield some, leaves, np.divide(1, energy, np.zeros(len(names)), where=annual != 0)
        for name in self.customers.attributes:
            counts.count_once(name, len(dates))
        counts.refuse_gaps(self.customers.source, self.customers.weather)


def _check_scalable(
    names: Sequence[str] | pl.Series, annual: Array, net: Array, gross: Array
) -> None:
    wrong = (annual != 0) & (net * np.sign(annual) <= LEAST_NET_SHARE * gross)
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"The profile of {names[at]!r} cannot be scaled to {annual[at]:g} kWh: over the year, "
            "its segments' load is close to zero or of the other sign."
        )
