"""Each meter's bill under two tariffs, and how the change is spread in each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from engine.analysis.decisions.prices import Tariff, slot_months
from engine.analysis.decisions.whole_meters import MeterReader, Meters
from engine.analysis.segmented import KeyedSums, TreeData, keeps_meters_whole
from engine.analysis.tariffs import repeated_slots
from engine.backends.base import MergingPass
from engine.dataset import Schema, ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.intrinsics import zeros
from engine.jit import Array, check_indices, check_shape, frozen, summing_kernel
from engine.tree.model import ROOT

NOTICEABLE = 0.05
TARIFF_NAMES = "new", "old"
# Meters are counted in steps of new ÷ old, so that memory does not follow their number.
RATIO_STEP, RATIO_BITS = 1e-5, 22
# The columns of a meter's figures.
NEW, OLD, KWH, DAYS, READINGS = range(5)


class BillChange(TypedDict):
    """Means, shares and percentiles are weighted. Changes are shares of the old bill."""

    node: int
    meters: int
    mean_bill: float
    mean_old_bill: float
    # Of all of its bills together.
    change: float | None
    # The rest are of the meters whose old bill is above zero.
    compared: int
    p5: float | None
    p50: float | None
    p95: float | None
    over_5_percent: int
    share_over_5_percent: float | None
    # The change at each percentile from 1 to 99.
    percentiles: list[float]


class Bills(BillChange):
    # Empty if meters change segment from day to day.
    segments: list[BillChange]
    # What every price and charge of the new tariff was multiplied by.
    scale: float
    mean_kwh: float
    mean_days: float
    # The share of the slots of those days that have a reading.
    coverage: float


@dataclass(frozen=True, eq=False)
class Biller:
    reader: MeterReader
    schema: Schema
    tariffs: Sequence[Tariff]
    # Every day from the first to the last, and for each tariff the price of each of its slots.
    dates: Array
    prices: Array
    # (tariffs, dates): the price of the energy that a curve does not hold.
    repeat_prices: Array

    @classmethod
    def of(cls, data: TreeData, tariffs: Sequence[Tariff], dates: Array, prices: Array) -> Self:
        """A curve holds autumn's repeated hour once. Without a time zone, the day shares it."""
        known = ~np.isnan(prices)
        repeats = prices.sum(axis=2, where=known) / known.sum(axis=2).clip(min=1)
        for at, day in enumerate(dates):
            if slots := repeated_slots(data.schema, day):
                repeats[:, at] = np.nan_to_num(prices[:, at, slots]).mean(axis=1)
        return cls(MeterReader.of(data), data.schema, tariffs, dates, prices, repeats)

    def bill(self, source: ShardSource) -> tuple[Meters, Array]:
        """The meters, and a row of figures for each."""
        meters, schema = self.reader.read(source), self.schema
        shard, hours = meters.shard, (schema.step_minutes or 0) / 60
        assert shard.curves is not None
        days = np.zeros(shard.n_rows, int)
        if shard.dates is not None:
            days = (shard.dates - self.dates[0]).astype(np.int64)
        check_indices("dates", days, len(self.dates))
        check_shape("curves", shard.curves, len(days), schema.points)
        rows = _price_rows(frozen(shard.curves), days, self.prices)
        self._refuse_unpriced(rows, shard.curves, days)
        rows[:, :DAYS] *= hours
        if shard.energy_kwh is not None:
            excess = np.nan_to_num(shard.energy_kwh - rows[:, KWH])
            rows[:, :KWH] += excess[:, None] * self.repeat_prices.T[days]
            rows[:, KWH] += excess
        rows[:, DAYS] = (rows[:, READINGS] > 0) * schema.points * hours / 24
        figures = np.add.reduceat(rows, meters.starts[:-1])
        figures[:, :KWH] += figures[:, [DAYS]] * [each.standing_charge for each in self.tariffs]
        if any(rates := [each.demand_charge for each in self.tariffs]):
            figures[:, :KWH] += self._demand(meters, days, rows[:, READINGS] > 0)[:, None] * rates
        return meters, figures

    def _demand(self, meters: Meters, days: Array, is_read: Array) -> Array:
        """The sum of each meter's monthly peaks. A part of a month counts for that part."""
        assert meters.shard.curves is not None
        months = slot_months(self.schema, self.dates)
        bounds = np.arange(months.min(), months.max() + 2).astype("datetime64[M]")
        lengths = np.diff(bounds.astype("datetime64[D]")).astype(float)
        shares = (self.schema.step_minutes or 0) / 1440 / lengths
        curves = frozen(meters.shard.curves)
        return _monthly_peaks(curves, days, is_read, meters.starts, months - months.min(), shares)

    def _refuse_unpriced(self, rows: Array, curves: Array, days: Array) -> None:
        for row, which in np.argwhere(np.isnan(rows[:, :KWH]))[:1]:
            slot = (np.isnan(self.prices[which, days[row]]) & ~np.isnan(curves[row])).argmax()
            raise InputError(
                f"The {TARIFF_NAMES[which]} tariff’s table has no price for "
                f"{self.dates[days[row]]} {self.schema.slot_labels()[slot]}. It must cover all of "
                "the tree’s dates."
            )


@dataclass(frozen=True, eq=False)
class BillPass(MergingPass):
    """By segment: the meters, their weight and their weighted figures. By segment and step of
    new ÷ old: the meters, their weight, and their weighted ratio."""

    biller: Biller
    n_segments: int
    stage = "Working out the bills"

    def start(self) -> tuple[Array, KeyedSums]:
        return np.zeros((self.n_segments, 7)), KeyedSums()

    def add(self, sums: tuple[Array, KeyedSums], source: ShardSource) -> None:
        meters, figures = self.biller.bill(source)
        weights, segments = meters.weights, meters.segments.astype(np.int64)
        counted = (weights > 0) & (figures[:, READINGS] > 0)
        parts = np.column_stack((counted, weights, weights[:, None] * figures))
        np.add.at(sums[0], segments[counted], parts[counted])
        paying = counted & (figures[:, OLD] > 0)
        ratios, weights = figures[paying, NEW] / figures[paying, OLD], weights[paying]
        half = 2 ** (RATIO_BITS - 1)
        steps = (np.arcsinh(ratios) / RATIO_STEP).clip(-half, half - 1).astype(np.int64) + half
        keys, cells = np.unique((segments[paying] << RATIO_BITS) + steps, return_inverse=True)
        totals = [np.bincount(cells, each) for each in (None, weights, weights * ratios)]
        sums[1].add(keys, np.column_stack(totals).astype(float))


def compare_bills(data: TreeData, biller: Biller, runner: Runner, revenue_neutral: bool) -> Bills:
    leaves = data.tree.leaves
    totals, steps = runner.run(BillPass(biller, len(leaves)), runner.reachable(data.shards), 1)
    meters, weight, new, old, kwh, days, readings = totals.sum(axis=0).tolist()
    if not meters:
        raise InputError("None of the tree’s meters has a reading.")
    if revenue_neutral and not (new > 0 and old > 0):
        raise InputError("To be scaled to equal revenue, both tariffs must raise some.")
    scale, cells = old / new if revenue_neutral else 1.0, steps.sums.reshape(-1, 3)
    segments = [
        _change(leaf.id, totals[at], cells[steps.keys >> RATIO_BITS == at], scale)
        for at, leaf in enumerate(leaves if keeps_meters_whole(data.tree) else ())
        if totals[at, 0]
    ]
    return {
        **_change(ROOT, totals.sum(axis=0), cells, scale),
        "segments": segments,
        "scale": scale,
        "mean_kwh": kwh / weight,
        "mean_days": days / weight,
        "coverage": readings * (data.schema.step_minutes or 0) / 1440 / days,
    }


def _change(node: int, totals: Array, cells: Array, scale: float) -> BillChange:
    meters, weight, new, old = totals[:4].tolist()
    changes = scale * cells[:, 2] / cells[:, 1] - 1
    order = changes.argsort()
    changes, counts, weights = changes[order], cells[order, 0], cells[order, 1]
    found: list[float] = []
    if len(cells):
        # With equal weights, these are the usual percentiles between ranks.
        own, ends = weights / counts, weights.cumsum()
        ranks = np.column_stack((ends - weights + own / 2, ends - own / 2)).ravel()
        found = np.interp(np.linspace(ranks[0], ranks[-1], 101), ranks, changes.repeat(2)).tolist()
    # A rise of just 5% must not count because of rounding.
    over = changes > NOTICEABLE + 1e-9
    return {
        "node": node,
        "meters": int(meters),
        "mean_bill": scale * new / weight,
        "mean_old_bill": old / weight,
        "change": scale * new / old - 1 if old > 0 else None,
        "compared": int(counts.sum()),
        "p5": found[5] if found else None,
        "p50": found[50] if found else None,
        "p95": found[95] if found else None,
        "over_5_percent": int(counts[over].sum()),
        "share_over_5_percent": float(weights[over].sum() / weights.sum()) if found else None,
        "percentiles": found[1:-1],
    }


def each_bill(data: TreeData, biller: Biller, scale: float) -> Iterator[pl.DataFrame]:
    """A meter that changes segment is given the one that holds most of its curves."""
    ids = np.array([leaf.id for leaf in data.tree.leaves])
    for source in data.shards:
        meters, figures = biller.bill(source)
        assert meters.firsts.meters is not None
        curves = np.zeros((len(figures), len(ids)), np.int32)
        segments = biller.reader.segmenter.read(meters.shard)[2]
        np.add.at(curves, (meters.shard.meter_numbers(), segments), 1)
        columns = {
            "meter": pl.Series(meters.firsts.meters.dictionary_decode()),
            "segment": ids[curves.argmax(axis=1)],
            "bill": (scale * figures[:, NEW]).round(6),
            "old_bill": figures[:, OLD].round(6),
        }
        yield pl.DataFrame(columns).filter(figures[:, READINGS] > 0)


@summing_kernel
def _price_rows(curves: Array, days: Array, prices: Array) -> Array:
    """Sums of kW, still to be multiplied by the length of a slot."""
    rows = zeros((len(curves), 5), np.float64)
    for row in range(len(curves)):
        curve, new_prices, old_prices = curves[row], prices[NEW, days[row]], prices[OLD, days[row]]
        new = old = total = readings = 0.0
        for slot in range(len(curve)):
            kw = np.float64(curve[slot])
            at_new, at_old = kw * new_prices[slot], kw * old_prices[slot]
            new += at_new if kw == kw else 0.0
            old += at_old if kw == kw else 0.0
            total += kw if kw == kw else 0.0
            readings += 1.0 if kw == kw else 0.0
        rows[row, NEW], rows[row, OLD], rows[row, KWH] = new, old, total
        rows[row, READINGS] = readings
    return rows


@summing_kernel
def _monthly_peaks(
    curves: Array, days: Array, is_read: Array, starts: Array, months: Array, shares: Array
) -> Array:
    demand, peaks, slots = (
        zeros(len(starts) - 1, np.float64),
        zeros(len(shares), np.float64),
        zeros(len(shares), np.float64),
    )
    for meter in range(len(demand)):
        peaks[:], slots[:] = 0.0, 0.0
        for row in range(starts[meter], starts[meter + 1]):
            curve, own, start = curves[row], months[days[row]], 0
            while is_read[row] and start < len(own):
                month = own[start]
                end = len(own) if month == own[-1] else np.searchsorted(own, month + 1)
                highest = peaks[month]
                for kw in curve[start:end]:
                    highest = kw if kw > highest else highest
                peaks[month], slots[month], start = highest, slots[month] + end - start, end
        demand[meter] = (peaks * slots * shares).sum()
    return demand
