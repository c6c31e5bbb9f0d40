"""Load metrics, from the dated rows: the peak of a mean curve is not the peak of the group.

They describe what was metered, so they take the tree's row filter but not its weights or scale.
"""

from dataclasses import dataclass, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.confidence import t_95
from engine.analysis.coverage import LOAD, METERS, presence_pass, shares_present
from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    TreeData,
    curve_sums,
    day_cells,
    groups_and_days,
    ratio,
    sum_by_cell,
)
from engine.analysis.tariffs import repeated_slots
from engine.analysis.temperature import Sensitivity, sensitivity
from engine.backends.base import MergingPass
from engine.dataset import Schema, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.growth.compute import Runner
from engine.jit import Array, frozen, kernel
from engine.tree import Node
from engine.tree.routing import NO_NODE
from engine.tree.storage import curve_to_list
from engine.tree.weather import find_weather

# The base load is exceeded for this percentage of the time.
BASE_PERCENT = 95
# A time is too thin to be scaled up if its coverage is below this share of the group's best.
LEAST_COVERAGE = 0.5


class MeterCoverage(TypedDict):
    """The share of a group's meters that have a reading."""

    # On average over the group's time, and at its metered peak.
    mean: float
    at_peak: float
    # The share of its time that was covered well enough to be scaled up.
    time_used: float


class GroupLoad(TypedDict):
    """Figures of the sum of a segment's meters, whenever any of them has a reading in it.

    The mean, base load, load factor and duration curve allow for the meters that are absent.
    The peaks are as metered.
    """

    peak_kw: float
    peak_at: str
    mean_kw: float
    base_kw: float
    load_factor: float | None
    # The load when all segments together peaked. None if it has no reading then.
    at_overall_peak_kw: float | None
    coincidence: float | None
    # The load that is reached for 0, 1... 100% of the time.
    duration_kw: list[float]
    # Left out where there are no meter ids to tell who is absent.
    coverage: NotRequired[MeterCoverage]


class WeightedTotal(TypedDict):
    kwh: float
    # Half the width of the 95% interval. None with one meter.
    margin_kwh: float | None


class SegmentMetrics(TypedDict):
    node: int
    meters: int
    curves: int
    curve_share: float
    energy_kwh: float | None
    energy_share: float | None
    # The highest point of the mean curve.
    typical_peak_kw: float | None
    typical_peak_at: str | None
    load: GroupLoad | None
    # The energy by the curve's first weekday and by slot, from which that of any tariff window
    # follows. Without dates, it is all on Monday. None where it is withheld.
    slot_kwh: list[list[float]] | None
    temperature: Sensitivity | None
    # Only with weights, and never under a floor: a sum of squares can give a large meter away.
    weighted_energy: NotRequired[WeightedTotal]


class LoadMetrics(TypedDict):
    segments: list[SegmentMetrics]
    overall: SegmentMetrics
    temperature_attribute: str | None
    # Sentences on what this dataset cannot give, and why.
    unavailable: list[str]


@dataclass
class DailyLoads:
    # By segment and day. For each slot: the readings, their sum in kW, and the readings that
    # count towards a floor.
    curves: KeyedSums
    energy_kwh: KeyedSums
    # By segment, then for all together: the sum of the meters' own peaks.
    meter_peaks: Array


@dataclass(frozen=True, eq=False)
class LoadPass(MergingPass):
    segmenter: Segmenter
    has_floor: bool
    stage = "Working out the load metrics"

    def start(self) -> DailyLoads:
        return DailyLoads(KeyedSums(), KeyedSums(), np.zeros(len(self.segmenter.tree.leaves) + 1))

    def add(self, loads: DailyLoads, source: ShardSource) -> None:
        shard, weighted, segments = self.segmenter.read(source)
        assert shard.curves is not None
        keys, cell_of_row = day_cells(segments, shard.dates)
        counted = sums = curve_sums(shard, cell_of_row, len(keys))
        if self.has_floor:
            uncounted = ~self.segmenter.weighter.counted(shard, weighted)
            counted = curve_sums(
                shard, np.where(uncounted, np.int32(NO_NODE), cell_of_row), len(keys)
            )
        loads.curves.add(keys, np.concatenate((sums, counted[:, :1]), axis=1))
        if shard.energy_kwh is None:
            energy = sums[:, 1].sum(axis=1) * (self.segmenter.tree.schema.step_minutes or 0) / 60
        else:
            energy = sum_by_cell(cell_of_row, len(keys), np.nan_to_num(shard.energy_kwh))
        loads.energy_kwh.add(keys, energy)
        _add_meter_peaks(loads.meter_peaks, frozen(shard.curves), segments, shard.meter_numbers())


@dataclass(frozen=True, eq=False)
class WeightedEnergyPass(MergingPass):
    """By segment, then for all together: the meters, and their weighted kWh and its squares."""

    segmenter: Segmenter
    stage = "Weighing the meters’ energy"

    def start(self) -> Array:
        return np.zeros((3, len(self.segmenter.tree.leaves) + 1))

    def add(self, sums: Array, source: ShardSource) -> None:
        shard, weighted, segments = self.segmenter.read(source)
        assert shard.curves is not None
        kwh, hours = shard.energy_kwh, (self.segmenter.tree.schema.step_minutes or 0) / 60
        kwh = np.nansum(shard.curves, axis=1, dtype=float) * hours if kwh is None else kwh
        rows, n_groups = (segments != NO_NODE) & (weighted.all_weights > 0), sums.shape[1]
        kwh, meters = (np.nan_to_num(kwh) * weighted.all_weights)[rows], shard.meter_numbers()[rows]
        for groups in (segments[rows], n_groups - 1):
            pairs, cells = np.unique(meters * n_groups + groups, return_inverse=True)
            own = np.bincount(cells, kwh)
            sums += [np.bincount(pairs % n_groups, own**power, n_groups) for power in range(3)]


def weighted_totals(sums: Array) -> list[WeightedTotal]:
    """Meters are taken as drawn with replacement. One outside a segment adds zero to it."""
    (meters, totals, squares), n = sums, sums[0, -1]
    variances = (squares - totals**2 / max(n, 1)).clip(min=0) * n / max(n - 1, 1)
    margins = curve_to_list(t_95((meters - 1).clip(min=0)) * np.sqrt(variances))
    return [
        {"kwh": kwh, "margin_kwh": margin}
        for kwh, margin in zip(totals.tolist(), margins, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class LoadSeries:
    """A group's load: a row for each date on which it has curves."""

    dates: Array
    # NaN where none of its meters has a reading.
    kw: Array
    # How many of the readings count towards a floor.
    readings: Array
    energy_kwh: Array
    # The share of its meters that have a reading, and the share of its load that they stand for.
    meters_read: Array | None = None
    load_read: Array | None = None

    @classmethod
    def of(cls, dates: Array, sums: Array, energy_kwh: Array) -> "LoadSeries":
        return cls(dates, np.where(sums[:, 0] > 0, sums[:, 1], np.nan), sums[:, 2], energy_kwh)

    def peak(self) -> tuple[np.datetime64, int] | None:
        if np.isnan(self.kw).all():
            return None
        day, slot = divmod(int(np.nanargmax(self.kw)), self.kw.shape[1])
        return self.dates[day], slot

    def completed(self) -> Array:
        """The load scaled up to all of its meters. NaN where too few were read to do so."""
        if self.load_read is None:
            return self.kw
        share = np.where(np.isnan(self.kw), 0, self.load_read)
        return ratio(self.kw, share * (share >= LEAST_COVERAGE * share.max()))

    def mean_kw(self) -> float:
        """Over all of its time, or else its energy would give the times that are left out away."""
        has_load = ~np.isnan(self.kw)
        covered = has_load.sum() if self.load_read is None else self.load_read[has_load].sum()
        return float(self.kw[has_load].sum() / covered)

    def at(self, day: np.datetime64, slot: int) -> float | None:
        found = self.kw[self.dates == day, slot]
        return float(found[0]) if len(found) and not np.isnan(found[0]) else None


def load_metrics(
    data: TreeData, runner: Runner, floor: int = 1, hidden: Array | None = None
) -> LoadMetrics:
    """Base loads and duration curves take only the times at which `floor` meters have readings.

    The slots that are `hidden`, by node id, are left out of everything. With a floor, an absent
    meter counts as an average one, since the allowance for it would give its own load away.
    """
    data.require_curves()
    tree, schema = data.tree, data.schema
    shards = runner.reachable(data.shards)
    loads = runner.run(LoadPass(data.segmenter, floor > 1), shards, 0.4)
    segments, dates = groups_and_days(loads.curves.keys)
    sums, energy = loads.curves.sums, loads.energy_kwh.sums
    if hidden is not None:
        by_leaf = hidden[[leaf.id for leaf in tree.leaves]]
        has_hidden = by_leaf.sum(axis=1) > 0
        sums *= ~by_leaf[segments, None]
        shown_kwh = sums[:, 1].sum(axis=1) * (schema.step_minutes or 0) / 60
        energy = np.where(has_hidden[segments], shown_kwh, energy)
        # The meters' own peaks may lie in hidden slots.
        loads.meter_peaks[[*has_hidden, has_hidden.any()]] = 0
    bounds = np.searchsorted(segments, np.arange(1, len(tree.leaves)))
    pieces = zip(*(np.split(values, bounds) for values in (dates, sums, energy)), strict=True)
    series = [LoadSeries.of(*piece) for piece in pieces]
    all_dates, day_of_cell = np.unique(dates, return_inverse=True)
    all_sums = np.zeros((len(all_dates), *sums.shape[1:]))
    np.add.at(all_sums, day_of_cell, sums)
    overall = LoadSeries.of(all_dates, all_sums, np.bincount(day_of_cell, energy))

    timed = schema.step_minutes is not None
    total_kwh, overall_peak = float(energy.sum()), overall.peak()
    profiled = data.profiled(runner, floor) if timed and find_weather(schema.attributes) else tree
    weather = profiled.profile_terms.weather if profiled.profile_terms and timed else None
    nodes, series = [*tree.leaves, tree.root], [*series, overall]
    if schema.has_dates and schema.has_meters:
        job, by = presence_pass(data.segmenter, loads.curves.keys), METERS if floor > 1 else LOAD
        series = [
            replace(load, meters_read=read[:, METERS], load_read=read[:, by])
            for load, read in zip(
                series, shares_present(job, runner.run(job, shards, 0.5)), strict=True
            )
        ]
    fits = [sensitivity(profiled, node.id) if weather else None for node in nodes]

    def describe(
        node: Node, load: LoadSeries, peaks: float, fit: Sensitivity | None
    ) -> SegmentMetrics:
        kwh = float(load.energy_kwh.sum())
        top = None if np.isnan(node.mean_kw).all() else int(np.nanargmax(node.mean_kw))
        group = _group_load(schema, load, peaks, overall_peak, floor) if schema.has_dates else None
        return {
            "node": node.id,
            "meters": node.meters,
            "curves": node.curves,
            "curve_share": node.curves / tree.root.curves,
            "energy_kwh": kwh if timed else None,
            "energy_share": kwh / total_kwh if timed and total_kwh > 0 else None,
            "typical_peak_kw": None if top is None else float(node.mean_kw[top]),
            "typical_peak_at": None if top is None else schema.slot_labels()[top],
            "load": group,
            "slot_kwh": _slot_kwh(schema, load).tolist(),
            "temperature": fit,
        }

    *found, total = map(describe, nodes, series, loads.meter_peaks.tolist(), fits)
    if timed and schema.has_weights and tree.settings.use_weights and hidden is None:
        weighted = weighted_totals(runner.run(WeightedEnergyPass(data.segmenter), shards, 0.5))
        for row, own in zip((*found, total), weighted, strict=True):
            row["weighted_energy"] = own
    return {
        "segments": found,
        "overall": total,
        "temperature_attribute": weather.mean if weather else None,
        "unavailable": _unavailable(schema),
    }


def _group_load(
    schema: Schema,
    load: LoadSeries,
    meter_peaks: float,
    overall_peak: tuple[np.datetime64, int] | None,
    floor: int,
) -> GroupLoad | None:
    completed = load.completed()
    shown = completed[(load.readings >= floor) & ~np.isnan(completed)]
    if (peak := load.peak()) is None or overall_peak is None or not len(shown):
        return None
    duration = np.percentile(shown, np.arange(100, -1, -1)).tolist()
    peak_kw, mean_kw = float(np.nanmax(load.kw)), load.mean_kw()
    coincides = schema.has_meters and peak_kw > 0 and meter_peaks > 0
    figures: GroupLoad = {
        "peak_kw": peak_kw,
        "peak_at": _moment(schema, *peak),
        "mean_kw": mean_kw,
        "base_kw": duration[BASE_PERCENT],
        "load_factor": mean_kw / duration[0] if duration[0] > 0 else None,
        "at_overall_peak_kw": load.at(*overall_peak),
        "coincidence": peak_kw / meter_peaks if coincides else None,
        "duration_kw": duration,
    }
    if load.meters_read is not None:
        has_load = ~np.isnan(load.kw)
        figures["coverage"] = {
            "mean": float(load.meters_read[has_load].mean()),
            "at_peak": float(load.meters_read.flat[np.nanargmax(load.kw)]),
            "time_used": float(len(shown) / has_load.sum()),
        }
    return figures


def _moment(schema: Schema, day: np.datetime64, slot: int) -> str:
    if schema.step_minutes is None:
        return f"{day}, point {slot}"
    return str(day + np.timedelta64(round(slot * schema.step_minutes), "m")).replace("T", " ")


def _slot_kwh(schema: Schema, load: LoadSeries) -> Array:
    kwh = np.nan_to_num(load.kw) * (schema.step_minutes or 0) / 60
    by_weekday = np.zeros((7, schema.points))
    if not schema.has_dates:
        by_weekday[0] = kwh.sum(axis=0)
        return by_weekday
    # A curve holds the hour that is repeated in autumn once; its energy holds it twice.
    # Without a time zone to say which hour that is, the day's hours share it.
    excess = load.energy_kwh - kwh.sum(axis=1)
    for day in np.flatnonzero(np.abs(excess) > 1e-4 * np.abs(load.energy_kwh)):
        slots = repeated_slots(schema, load.dates[day]) or list(range(schema.points))
        kwh[day, slots] += excess[day] / len(slots)
    np.add.at(by_weekday, weekday_numbers(load.dates), kwh)
    return by_weekday


def _unavailable(schema: Schema) -> list[str]:
    reasons = []
    if not schema.has_dates:
        reasons.append(
            "These curves have no dates, so it is not known which were drawn at the same time. "
            "Group peak, base load, load factor, load at the overall peak, coincidence factor, "
            "load-duration curves and kWh per degree are unavailable."
        )
    elif not schema.has_meters:
        reasons.append("These curves have no meter ids, so the coincidence factor is unavailable.")
    if schema.step_minutes is None:
        reasons.append("The points are not times, so energy and tariff windows are unavailable.")
    elif not find_weather(schema.attributes):
        reasons.append("No attribute is named as a temperature, so kWh per degree is unavailable.")
    return reasons


@kernel
def _add_meter_peaks(totals: Array, curves: Array, segments: Array, meters: Array) -> None:
    peaks = np.full(len(totals), -np.inf)
    for row in range(len(curves)):
        if segments[row] != NO_NODE:
            highest = -np.inf
            for slot in range(curves.shape[1]):
                highest = curves[row, slot] if curves[row, slot] > highest else highest
            peaks[segments[row]] = max(peaks[segments[row]], highest)
            peaks[-1] = max(peaks[-1], highest)
        if row + 1 == len(curves) or meters[row + 1] != meters[row]:
            for group in range(len(peaks)):
                totals[group] += peaks[group] if peaks[group] > -np.inf else 0.0
                peaks[group] = -np.inf
