"""Two groups of meters on the same dates, with the difference and its confidence interval.

The groups' means are taken date by date and then averaged, so that one group's having more winter
days cannot pass for a difference. The interval takes whole meters as the independent units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.confidence import t_95
from engine.analysis.decisions.whole_meters import MeterReader
from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    TreeData,
    curve_sums,
    day_cells,
    groups_and_days,
    ratio,
)
from engine.analysis.tariffs import TariffWindow, slot_shares
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, Shard, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.rows.weights import WeightedRows
from engine.jit import Array
from engine.tree import LevelSplit
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE, child_of_value
from engine.tree.storage import curve_to_list

GLANCED_SHARDS = 8
ALL_HOURS = "All hours"
# A row is in one of the two groups, or else has one of these reasons for being in neither.
FIRST, SECOND, OTHER_LEVEL, NO_VALUE, NEAR_EMPTY, NO_WEIGHT, NO_READING = range(7)


@dataclass(frozen=True)
class GroupChoice:
    attribute: str
    # Levels. With none for the second group, it takes all the other known values.
    first: tuple[str, ...] = ()
    second: tuple[str, ...] = ()
    # For a number: the first group is up to and including this, and the second above it.
    threshold: float | None = None
    # Only the curves in this node.
    node: int = ROOT
    # Whether to compare kW even if the tree explains shapes.
    in_kw: bool = False


class Contrast(TypedDict):
    """By slot, or by window. The 95% interval is `difference ± margin`."""

    first: list[float | None]
    second: list[float | None]
    difference: list[float | None]
    margin: list[float | None]


class LeftOut(TypedDict):
    """The node's meters that are not compared, each counted under one reason."""

    other_level: int
    no_value: int
    near_empty: int
    no_weight: int
    # They have no reading at any of the times that are compared.
    no_reading: int


class Comparison(TypedDict):
    meters: list[int]
    # The node's meters that are in neither group.
    other_meters: int
    left_out: LeftOut
    # The dates compared, and those on which a group had too few meters. None without dates.
    dates: int | None
    dates_left_out: int
    slots: Contrast
    # The first stands for all hours, even if a window has the same name.
    window_names: list[str]
    windows: Contrast


def comparable_attributes(schema: Schema) -> list[Attribute]:
    """Those by which meters can be divided into two groups."""
    return [
        attribute
        for attribute in schema.attributes
        if attribute.varies_by == "meter"
        and not attribute.left_out
        and (attribute.kind == "numeric" or len(attribute.levels) > 1)
    ]


def likely_level(data: TreeData, attribute: Attribute, free: Sequence[str]) -> str:
    """The first of the `free` levels that enough meters have, or else the commonest.

    It looks at a few shards only, since a page waits for it.
    """
    reader = MeterReader.of(data)
    found = [reader.read(shard).firsts.column(attribute) for shard in data.shards[:GLANCED_SHARDS]]
    codes = np.concatenate(found)
    counts = dict(zip(attribute.levels, np.bincount(codes[codes >= 0]).tolist(), strict=False))
    # A few of them may turn out to be near-empty, or to lack some dates.
    enough = 2 * (data.tree.settings.min_meters or 1)
    return max(free, key=lambda level: min(counts.get(level, 0), enough))


@dataclass(frozen=True, eq=False)
class Grouper:
    segmenter: Segmenter
    groups: GroupChoice
    attribute: Attribute

    def read(self, source: ShardSource) -> tuple[Shard, WeightedRows, Array, Array | None]:
        """The shard, its weighted rows, each row's group, and the factors to apply.

        A row outside the node has the group NO_NODE.
        """
        shard, weighted, leaves = self.segmenter.route(source)
        chosen, values = self.groups, shard.column(self.attribute)
        if chosen.threshold is not None:
            sides = np.where(np.isnan(values), NO_VALUE, values > chosen.threshold)
        else:
            rest = OTHER_LEVEL if chosen.second else SECOND
            split = LevelSplit(chosen.attribute, (chosen.first, chosen.second), NO_VALUE, rest)
            sides = child_of_value(split, self.attribute, values)
        groups, is_wanted = sides.astype(np.int32), sides <= SECOND
        if not (chosen.in_kw or self.segmenter.tree.predicts_classes):
            groups[is_wanted & ~weighted.in_training] = NO_READING
            groups[is_wanted & ~weighted.in_training & weighted.near_empty] = NEAR_EMPTY
        groups[is_wanted & (weighted.all_weights == 0)] = NO_WEIGHT
        groups[leaves == NO_NODE] = NO_NODE
        return shard, weighted, groups, None if chosen.in_kw else weighted.factors


@dataclass(frozen=True, eq=False)
class DatePass(MergingPass):
    """By (group, date) and slot: the weight, the weighted sum, and the readings."""

    grouper: Grouper
    stage = "Averaging the groups date by date"

    def start(self) -> tuple[KeyedSums, Array]:
        return KeyedSums(), np.zeros(NO_READING + 1, np.int64)

    def add(self, sums: tuple[KeyedSums, Array], source: ShardSource) -> None:
        shard, weighted, groups, factors = self.grouper.read(source)
        # A meter is in a group if any of its rows is, and else is counted under its first reason.
        outside = len(sums[1])
        by_row = np.where(groups == NO_NODE, outside, groups)
        by_meter = np.minimum.reduceat(by_row, shard.meter_starts()[:-1])
        sums[1][:] += np.bincount(by_meter, minlength=outside + 1)[:outside]
        keys, cells = day_cells(np.where(groups > SECOND, NO_NODE, groups), shard.dates)
        totals = curve_sums(shard, cells, len(keys), weighted.weights, factors)
        plain = totals if weighted.weights is None else curve_sums(shard, cells, len(keys))
        sums[0].add(keys, np.concatenate((totals, plain[:, :1]), axis=1))


@dataclass(frozen=True, eq=False)
class InfluencePass(MergingPass):
    """By group, for each slot and then each window: the meters, and their squared influences.

    A meter's influence is its part of the deviations from its group's mean on each date.
    """

    grouper: Grouper
    dates: Array
    # (groups, dates, points). The inverse of the weight is 0 where nothing is compared.
    means: Array
    inverse_weights: Array
    # (windows, 7, points)
    shares: Array
    stage = "Measuring how much the meters differ"

    def start(self) -> Array:
        return np.zeros((2, 2, self.means.shape[2] + len(self.shares)))

    def add(self, sums: Array, source: ShardSource) -> None:
        shard, weighted, groups, factors = self.grouper.read(source)
        assert shard.curves is not None
        numbers = shard.meter_numbers()
        for group in (FIRST, SECOND):
            rows = np.flatnonzero(groups == group)
            if not len(rows):
                continue
            days = 0 * rows if shard.dates is None else self.dates.searchsorted(shard.dates[rows])
            pull = shard.curves[rows] * (1 if factors is None else factors[rows, None])
            inverse = self.inverse_weights[group, days]
            inverse[np.isnan(pull)] = 0
            pull = np.where(inverse > 0, (pull - self.means[group, days]) * inverse, 0)
            if weighted.weights is not None:
                pull *= weighted.weights[rows, None]
            starts = np.flatnonzero(np.diff(numbers[rows], prepend=-1))
            weekdays = weekday_numbers(self.dates)[days]
            by_window = np.empty((len(rows), len(self.shares)))
            for weekday in np.unique(weekdays):
                chosen = weekdays == weekday
                by_window[chosen] = np.einsum("rp,wp->rw", pull[chosen], self.shares[:, weekday])
            influence = np.hstack([np.add.reduceat(part, starts) for part in (pull, by_window)])
            present = np.logical_or.reduceat(inverse > 0, starts)
            in_window = present @ self.shares.any(axis=1).T
            sums[group] += np.hstack((present, in_window)).sum(axis=0), (influence**2).sum(axis=0)


def compare_groups(
    data: TreeData, groups: GroupChoice, runner: Runner, windows: Sequence[TariffWindow] = ()
) -> Comparison:
    """Refuses groups below the tree's `min_meters`, and leaves out the dates on which they are."""
    data.require_curves()
    schema, floor = data.schema, data.tree.settings.min_meters or 1
    grouper = Grouper(replace(data.segmenter, top=groups.node), groups, _checked(data, groups))
    shards = runner.reachable(data.shards)
    cells, meters = runner.run(DatePass(grouper), shards, 0.4)
    for which, count in zip(("first", "second"), meters, strict=False):
        if count < floor:
            size = f"fewer than {floor} meters, the least that this tree shows"
            raise InputError(
                f"The {which} group has {size if floor > 1 else 'no meters'}. Choose larger groups."
            )
    sides, days = groups_and_days(cells.keys)
    dates, columns = np.unique(days, return_inverse=True)
    weights, totals, readings = np.zeros((3, 2, len(dates), schema.points))
    weights[sides, columns], totals[sides, columns], readings[sides, columns] = np.moveaxis(
        cells.sums, 1, 0
    )
    # A meter that is alone on a date is its group's mean, and would seem to add no uncertainty.
    least = np.maximum(floor, meters[:2].clip(max=2))
    compared = (readings >= least[:, None, None]).all(axis=0)
    if not compared.any():
        raise InputError(
            f"There is no date on which both groups have {least.max()} meters or more."
        )

    means = np.where(compared, ratio(totals, weights), 0)
    by_window = slot_shares(schema, windows)
    shares = np.array([np.ones((7, schema.points)), *by_window.values()])
    inverse_weights = np.where(compared, ratio(np.ones(1), weights), 0)
    sums = runner.run(InfluencePass(grouper, dates, means, inverse_weights, shares), shards, 1)

    in_windows = shares[:, weekday_numbers(dates)] * compared
    counts = np.append(compared.sum(axis=0), in_windows.sum(axis=(1, 2)))
    added = np.hstack((means.sum(axis=1), np.einsum("gdp,wdp->gw", means, in_windows)))
    first, second = ratio(added, counts)
    margin = ratio(_margin(sums[:, 0], sums[:, 1]), counts)

    def contrast(part: slice) -> Contrast:
        return {
            "first": curve_to_list(first[part]),
            "second": curve_to_list(second[part]),
            "difference": curve_to_list((first - second)[part]),
            "margin": curve_to_list(margin[part]),
        }

    n_dates = int(compared.any(axis=1).sum())
    n_compared = sums[:, 0, schema.points].astype(int)
    return {
        "meters": n_compared.tolist(),
        "other_meters": int(meters.sum() - n_compared.sum()),
        "left_out": {
            "other_level": int(meters[OTHER_LEVEL]),
            "no_value": int(meters[NO_VALUE]),
            "near_empty": int(meters[NEAR_EMPTY]),
            "no_weight": int(meters[NO_WEIGHT]),
            "no_reading": int(meters[[FIRST, SECOND, NO_READING]].sum() - n_compared.sum()),
        },
        "dates": n_dates if schema.has_dates else None,
        "dates_left_out": len(dates) - n_dates,
        "slots": contrast(slice(schema.points)),
        "window_names": [ALL_HOURS, *by_window],
        "windows": contrast(slice(schema.points, None)),
    }


def _margin(meters: Array, squares: Array) -> Array:
    """Welch's interval. NaN where a group has one meter."""
    variances = ratio(squares * meters, meters - 1)
    variance = variances.sum(axis=0)
    degrees = ratio(variance**2, ratio(variances**2, meters - 1).sum(axis=0))
    margin: Array = t_95(np.nan_to_num(degrees + 1e-9, nan=1)) * np.sqrt(variance)
    return margin


def _checked(data: TreeData, groups: GroupChoice) -> Attribute:
    found = {attribute.name: attribute for attribute in comparable_attributes(data.schema)}
    attribute = found.get(groups.attribute)
    if attribute is None:
        raise InputError(f"{groups.attribute!r} is not an attribute that groups the meters.")
    if groups.node not in data.tree.nodes:
        raise InputError("The tree has no such segment.")
    if (attribute.kind == "numeric") != (groups.threshold is not None):
        needed = "a threshold" if attribute.kind == "numeric" else "levels, not a threshold"
        raise InputError(f"To form groups by {attribute.name!r}, give {needed}.")
    if unknown := sorted({*groups.first, *groups.second} - set(attribute.levels)):
        raise InputError(f"{attribute.name!r} has no level {unknown[0]!r}.")
    if shared := sorted(set(groups.first) & set(groups.second)):
        raise InputError(f"{shared[0]!r} cannot be in both groups.")
    return attribute
