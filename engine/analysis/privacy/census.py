"""How many meters stand behind each figure, and how much of it is the largest one's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from engine.analysis.privacy.policy import Privacy
from engine.analysis.seasons import period_of_rows
from engine.analysis.segmented import Segmenter, TreeData
from engine.backends.base import MergingPass, merged_by
from engine.dataset import Shard, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.dataset.schema import WEEKDAYS
from engine.growth.compute import Runner
from engine.growth.rows.weights import CountLoadLevels
from engine.intrinsics import zeros
from engine.jit import Array, frozen, kernel
from engine.tree.routing import NO_NODE
from engine.tree.uncertain_routing import is_fractional


@dataclass
class GroupSizes:
    """An entry for each group."""

    # Near-empty meters hide nobody, so they are not counted.
    meters: Array
    # Sums of absolute readings, so that one meter's export does not hide another's load.
    total: Array
    largest: Array = field(metadata=merged_by(np.maximum))

    @classmethod
    def empty(cls, size: int) -> "GroupSizes":
        return cls(np.zeros(size, np.int64), np.zeros(size), np.zeros(size))

    def objection(self, policy: Privacy, group: int) -> str:
        return policy.objection(self.meters[group], self.largest[group] / (self.total[group] or 1))

    def failing(self, policy: Privacy) -> Array:
        """Whether each group may not be shown. One without rows has nothing to hide."""
        fails = [bool(self.objection(policy, group)) for group in range(len(self.meters))]
        failing: Array = ((self.meters > 0) | (self.total > 0)) & fails
        return failing


@dataclass(frozen=True, eq=False)
class Census:
    """Counts for every node of a tree, whole or divided into the periods of `seasons.py`."""

    segmenter: Segmenter
    shards: Sequence[ShardSource]
    runner: Runner

    @classmethod
    def of(cls, data: TreeData, runner: Runner) -> "Census":
        segmenter, shards = data.segmenter, runner.reachable(data.shards)
        weighter = segmenter.weighter
        if data.schema.points and not weighter.typical_kw:
            # The tree was fitted without asking which meters are near-empty.
            weighter = weighter.with_typical_load(runner.run(CountLoadLevels(weighter), shards))
        return cls(replace(segmenter, weighter=weighter), shards, runner)

    def sizes(self, n_periods: int = 1) -> GroupSizes:
        """A group's number is its node's id times `n_periods`, plus its period."""
        return self.runner.run(GroupSizePass(self.segmenter, n_periods), self.shards)

    def slot_meters(self, enough: int, n_periods: int = 1) -> Array:
        """By node id, period and slot: the meters with a load, counted up to `enough`.

        A reading of zero hides nobody. A slot in which nobody has another holds -1, and one of
        only near-empty meters 0.
        """
        job = SlotPass(self.segmenter, n_periods, enough)
        meters, reported = self.runner.run(job, self.shards)
        # Parts of uncertain rows reach nodes in which they are not counted.
        is_empty = (reported == 0) & (not is_fractional(self.segmenter.tree.attributes))
        return np.where(is_empty, -1, meters).reshape(-1, n_periods, meters.shape[1])

    def at_moments(self, moments: list[tuple[int | None, np.datetime64]]) -> GroupSizes:
        """For each leaf's id (or None for all leaves) with a time on the wall clock."""
        return self.runner.run(MomentPass(self.segmenter, moments), self.shards)


def absolute_energy(shard: Shard) -> Array:
    """Each row's sum of absolute readings."""
    if shard.curves is None:
        return np.zeros(shard.n_rows)
    readings = np.abs(shard.curves)
    return np.asarray(np.fmax(readings, 0, out=readings).sum(axis=1), float)


def thin_slots(slot_meters: Array, floor: int) -> Array:
    """By node id and slot: whether, in any period, some meters reported it but too few."""
    return np.asarray(((slot_meters >= 0) & (slot_meters < floor)).any(axis=1))


@dataclass(frozen=True, eq=False)
class CensusPass(MergingPass):
    segmenter: Segmenter
    # 1 keeps each node whole, 7 divides it by weekday, and N_PERIODS by season and day type.
    n_periods: int

    @cached_property
    def parents(self) -> Array:
        """By group: the same period of the node's parent."""
        nodes = self.segmenter.routes.parents[:, None]
        groups = nodes * self.n_periods + np.arange(self.n_periods)
        return np.where(nodes == NO_NODE, NO_NODE, groups).ravel()

    def read(self, source: ShardSource) -> tuple[Shard, Array, Array]:
        """The shard, each row's group, and whether the row counts towards the floor."""
        shard, rows, leaves = self.segmenter.route(source)
        groups = leaves.astype(np.int64)
        if self.n_periods > 1:
            periods = period_of_rows(self.segmenter.tree.schema, shard) % self.n_periods
            if self.n_periods == len(WEEKDAYS) and shard.dates is not None:
                periods = weekday_numbers(shard.dates)
            groups = np.where(leaves == NO_NODE, NO_NODE, groups * self.n_periods + periods)
        return shard, groups, self.segmenter.weighter.counted(shard, rows)


@dataclass(frozen=True, eq=False)
class GroupSizePass(CensusPass):
    stage = "Checking the size of each group"

    def start(self) -> GroupSizes:
        return GroupSizes.empty(len(self.parents))

    def add(self, sizes: GroupSizes, source: ShardSource) -> None:
        shard, groups, counted = self.read(source)
        rows = (shard.meter_starts(), groups, counted, absolute_energy(shard))
        _add_meters(sizes.meters, sizes.total, sizes.largest, *rows, self.parents)


@dataclass(frozen=True, eq=False)
class SlotPass(CensusPass):
    """Counting stops at `enough`, so few rows are read unless a slot lacks meters."""

    enough: int
    stage = "Counting the meters in each time slot"

    def start(self) -> Array:
        """By group and slot: the meters that count, and whether anyone has a reading."""
        return np.zeros((2, len(self.parents), self.segmenter.tree.schema.points), np.int64)

    def add(self, counts: Array, source: ShardSource) -> None:
        by_node = counts[0].reshape(-1, self.n_periods, counts.shape[2])
        if (by_node[[leaf.id for leaf in self.segmenter.tree.leaves]] >= self.enough).all():
            return
        shard, groups, counted = self.read(source)
        assert shard.curves is not None
        rows = (frozen(shard.curves), groups, shard.meter_numbers(), counted)
        _count_by_slot(counts[0], counts[1], *rows, self.parents, self.enough)


@dataclass(frozen=True, eq=False)
class MomentPass(MergingPass):
    """The readings of one slot on one date, for each of some moments."""

    segmenter: Segmenter
    moments: list[tuple[int | None, np.datetime64]]
    stage = "Checking the meters behind each peak"

    def start(self) -> GroupSizes:
        return GroupSizes.empty(len(self.moments))

    def add(self, sizes: GroupSizes, source: ShardSource) -> None:
        shard, weighted, leaves = self.segmenter.route(source)
        schema, counted = (
            self.segmenter.tree.schema,
            self.segmenter.weighter.counted(shard, weighted),
        )
        assert shard.curves is not None
        assert shard.dates is not None
        assert schema.step_minutes is not None
        starts = shard.dates.astype("datetime64[m]").view(np.int64)
        length = schema.points * schema.step_minutes
        for index, (leaf, moment) in enumerate(self.moments):
            minute = moment.astype("datetime64[m]").astype(np.int64)
            rows = np.flatnonzero(leaves != NO_NODE if leaf is None else leaves == leaf)
            rows = rows[(starts[rows] <= minute) & (minute < starts[rows] + length)]
            slots = np.rint((minute - starts[rows]) / schema.step_minutes).astype(int)
            readings = np.abs(shard.curves[rows, slots])
            sizes.meters[index] += (counted[rows] & ~np.isnan(readings)).sum()
            sizes.total[index] += np.nansum(readings)
            sizes.largest[index] = np.nanmax(readings, initial=sizes.largest[index])


@kernel
def _add_meters(
    meters: Array,
    total: Array,
    largest: Array,
    meter_starts: Array,
    groups: Array,
    counted: Array,
    energy: Array,
    parents: Array,
) -> None:
    """Add each row to its group and to those above it, one meter at a time."""
    # By group: the latest meter that had a row in it, its energy there, and the latest counted.
    latest, own = zeros(len(parents), np.int64), zeros(len(parents), np.float64)
    latest_counted = zeros(len(parents), np.int64)
    for meter in range(1, len(meter_starts)):
        for row in range(meter_starts[meter - 1], meter_starts[meter]):
            group = groups[row]
            while group != NO_NODE:
                own[group] = energy[row] + (own[group] if latest[group] == meter else 0.0)
                latest[group] = meter
                total[group] += energy[row]
                largest[group] = max(largest[group], own[group])
                if counted[row] and latest_counted[group] != meter:
                    latest_counted[group] = meter
                    meters[group] += 1
                group = parents[group]


@kernel
def _count_by_slot(
    counts: Array,
    reported: Array,
    curves: Array,
    groups: Array,
    meters: Array,
    counted: Array,
    parents: Array,
    enough: int,
) -> None:
    # Meters are counted from 1 here, so that 0 stands for none.
    last_meter = zeros(counts.shape, np.int64)
    # By group, the meter that is already counted in all of its slots.
    whole_meter = zeros(len(counts), np.int64)
    has_enough = zeros(len(counts), np.bool_)
    for row in range(len(curves)):
        group, meter = groups[row], meters[row] + 1
        while group != NO_NODE and not has_enough[group] and whole_meter[group] != meter:
            is_whole, fewest = True, enough
            for slot in range(curves.shape[1]):
                if abs(curves[row, slot]) > 0:
                    reported[group, slot] = 1
                    if counted[row] and last_meter[group, slot] != meter:
                        last_meter[group, slot] = meter
                        counts[group, slot] += 1
                is_whole &= last_meter[group, slot] == meter
                fewest = min(fewest, counts[group, slot])
            whole_meter[group] = meter if is_whole else 0
            has_enough[group] = fewest >= enough
            group = parents[group]
