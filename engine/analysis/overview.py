"""A dataset at a glance, as plain data: coverage by date, mean curves, attributes' values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from typing_extensions import TypedDict

from engine.backends import Backend, ThreadBackend
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, Shard, ShardSource
from engine.growth.node_stats import add_moments, mean_of
from engine.jit import Array
from engine.progress import Progress, part, silent

BINS = 24
MAX_BARS = 40
# Mean curves are drawn by attributes whose levels can each have a colour.
MAX_GROUPS = 8
MAX_GROUPINGS = 12
CALENDAR = ("weekday", "season")

Ranges = dict[str, tuple[float, float]]


class DateCoverage(TypedDict):
    # Every day (or Monday) from the first to the last, with its number of curves.
    dates: list[str]
    whole: list[int]
    with_gaps: list[int]


class MeanCurve(TypedDict):
    label: str
    curves: int
    kw: list[float | None]


class Grouping(TypedDict):
    # Empty for the one group of all curves.
    attribute: str
    groups: list[MeanCurve]


class ValueCounts(TypedDict):
    """Counts are of meters if the attribute has one value for each, and else of curves."""

    total: int
    missing: int
    # The commonest levels, or the ranges between `edges`.
    levels: list[str]
    edges: list[float]
    counts: list[int]
    mean: float | None


class Overview(TypedDict):
    slots: list[str]
    coverage: DateCoverage | None
    groupings: list[Grouping]
    distributions: dict[str, ValueCounts]


def make_overview(
    schema: Schema,
    shards: Sequence[ShardSource],
    progress: Progress = silent,
    backend: Backend | None = None,
) -> Overview:
    backend = backend or ThreadBackend()
    ranges = backend.run(RangePass(schema), shards, part(progress, 0, 0.2))
    job = OverviewPass(schema, ranges)
    sums = backend.run(job, shards, part(progress, 0.2, 1))
    return Overview(
        slots=schema.slot_labels(),
        coverage=_coverage(sums, 7 if schema.period == "week" else 1),
        groupings=[_grouping(sums, attribute) for attribute in job.grouped],
        distributions={a.name: _distribution(sums, a, ranges) for a in schema.attributes},
    )


@dataclass(frozen=True)
class RangePass:
    schema: Schema
    stage = "Describing the dataset"

    def start(self) -> Ranges:
        return {}

    def add(self, ranges: Ranges, source: ShardSource, /) -> None:
        shard = source.load()
        for attribute in self.schema.attributes:
            if attribute.kind == "numeric":
                values = shard.column(attribute)
                if len(known := values[np.isfinite(values)]):
                    self.merge(ranges, {attribute.name: (known.min(), known.max())})

    def merge(self, ranges: Ranges, other: Ranges, /) -> Ranges:
        for name, ends in other.items():
            both = (*ranges.get(name, ()), *ends)
            ranges[name] = (min(both), max(both))
        return ranges


@dataclass
class OverviewSums:
    # By day since 1970.
    curves: Counter[int] = field(default_factory=Counter)
    whole: Counter[int] = field(default_factory=Counter)
    # By what is summed, and for which attribute. Missing values have the last row.
    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)

    def add(self, what: str, name: str, values: Array) -> None:
        self.arrays[what, name] = self.arrays.get((what, name), 0) + values


@dataclass(frozen=True)
class OverviewPass(MergingPass):
    schema: Schema
    ranges: Ranges
    stage = RangePass.stage

    @property
    def grouped(self) -> list[Attribute]:
        fit = [a for a in self.schema.attributes if 1 < len(a.levels) <= MAX_GROUPS]
        fit.sort(key=lambda attribute: (attribute.name not in CALENDAR, bool(attribute.left_out)))
        everything = Attribute("", "category", ("All curves",))
        return [everything, *fit[:MAX_GROUPINGS]] if self.schema.points else []

    def start(self) -> OverviewSums:
        return OverviewSums()

    def add(self, sums: OverviewSums, source: ShardSource, /) -> None:
        shard = source.load()
        starts = shard.meter_starts()
        for attribute in self.schema.attributes:
            values = shard.column(attribute)
            is_fixed = attribute.varies_by == "meter"
            self._count(sums, attribute, values[starts[:-1]] if is_fixed else values)
        if shard.curves is None:
            return
        whole = ~np.isnan(shard.curves.sum(axis=1))
        if shard.dates is not None:
            for counter, dates in ((sums.curves, shard.dates), (sums.whole, shard.dates[whole])):
                days, counts = np.unique(dates.astype(np.int64), return_counts=True)
                counter.update(dict(zip(days.tolist(), counts.tolist(), strict=True)))
        for attribute in self.grouped:
            size, codes = len(attribute.levels) + 1, _groups(shard, attribute)
            moments = np.zeros((size, 3, self.schema.points))
            add_moments(moments, codes, shard.curves, None, None, np.zeros(self.schema.points))
            sums.add("moments", attribute.name, moments)
            sums.add("curves", attribute.name, np.bincount(codes, minlength=size))

    def _count(self, sums: OverviewSums, attribute: Attribute, values: Array) -> None:
        if attribute.kind == "numeric":
            known = values[np.isfinite(values)]
            edges = _edges(attribute, self.ranges)
            bins = np.searchsorted(edges[1:-1], known, "right")
            counts = np.bincount(bins, minlength=len(edges) - 1)
            sums.add("sum", attribute.name, known.sum())
        else:
            counts = np.bincount(values[values >= 0], minlength=len(attribute.levels))
        sums.add("counts", attribute.name, np.append(counts, len(values) - counts.sum()))


def _groups(shard: Shard, attribute: Attribute) -> Array:
    codes = shard.column(attribute) if attribute.name else np.zeros(shard.n_rows)
    return np.where(codes < 0, len(attribute.levels), codes).astype(np.int32)


def _edges(attribute: Attribute, ranges: Ranges) -> Array:
    low, high = ranges.get(attribute.name, (0, 0))
    return np.linspace(low, high, BINS + 1 if high > low else 2)


def _coverage(sums: OverviewSums, stride: int) -> DateCoverage | None:
    if not sums.curves:
        return None
    days = range(min(sums.curves), max(sums.curves) + 1, stride)
    return DateCoverage(
        dates=np.array(days, "datetime64[D]").astype(str).tolist(),
        whole=[sums.whole[day] for day in days],
        with_gaps=[sums.curves[day] - sums.whole[day] for day in days],
    )


def _grouping(sums: OverviewSums, attribute: Attribute) -> Grouping:
    moments, curves = (sums.arrays[what, attribute.name] for what in ("moments", "curves"))
    groups = [
        MeanCurve(
            label=label,
            curves=int(curves[at]),
            kw=[float(f"{kw:.6g}") if np.isfinite(kw) else None for kw in mean_of(moments[at])],
        )
        for at, label in enumerate((*attribute.levels, "(missing)"))
        if curves[at]
    ]
    return Grouping(attribute=attribute.name, groups=groups)


def _distribution(sums: OverviewSums, attribute: Attribute, ranges: Ranges) -> ValueCounts:
    counts, missing = np.split(sums.arrays["counts", attribute.name], [-1])
    known = int(counts.sum())
    found = ValueCounts(
        total=known + missing.item(),
        missing=missing.item(),
        levels=[],
        edges=[],
        counts=[],
        mean=None,
    )
    if attribute.kind != "numeric":
        shown = np.argsort(-counts, kind="stable")[:MAX_BARS]
        shown = shown if attribute.kind == "category" else np.sort(shown)
        found["levels"] = [attribute.levels[at] for at in shown]
        found["counts"] = counts[shown].tolist()
    elif known:
        found["edges"] = _edges(attribute, ranges).tolist()
        found["counts"] = counts.tolist()
        found["mean"] = float(sums.arrays["sum", attribute.name] / known)
    return found
