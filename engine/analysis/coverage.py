"""Which of a group's meters have a reading at each time, so that the absent can be allowed for.

A meter whose curve of that date is in another segment, or is filtered out, is not absent.
"""

from dataclasses import dataclass

import numpy as np

from engine.analysis.segmented import Segmenter, groups_and_days
from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.intrinsics import empty, zeros
from engine.jit import Array, frozen, summing_kernel
from engine.tree.routing import NO_NODE

# Meters are added up in two ways: by their number, and by their mean absolute load in the group.
METERS, LOAD = range(2)


@dataclass
class Presence:
    # (groups, 2): all of the meters that have a reading in the group at any time.
    totals: Array
    # (cells, 2, points + 1): those with a reading then. The last slot holds the curves without
    # gaps, which count for every slot.
    present: Array


@dataclass(frozen=True, eq=False)
class PresencePass(MergingPass):
    """The groups are the segments, and then all together."""

    segmenter: Segmenter
    # The dates on which any group has curves, and by group and date the cell, or NO_NODE.
    dates: Array
    cells: Array
    stage = "Looking for absent meters"

    def start(self) -> Presence:
        shape = int(self.cells.max()) + 1, 2, self.segmenter.tree.schema.points + 1
        return Presence(np.zeros((len(self.cells), 2)), np.zeros(shape))

    def add(self, sums: Presence, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        assert shard.curves is not None
        assert shard.dates is not None
        days = self.dates.searchsorted(shard.dates).clip(max=len(self.dates) - 1)
        days[self.dates[days] != shard.dates] = NO_NODE
        curves, starts = frozen(shard.curves), shard.meter_starts()
        _add_presence(sums.totals, sums.present, self.cells, curves, segments, days, starts)


def presence_pass(segmenter: Segmenter, keys: Array) -> PresencePass:
    """Its cells are the (segment, day) pairs of `keys`, and then each date for all together."""
    segments, days = groups_and_days(keys)
    dates, columns = np.unique(days, return_inverse=True)
    cells = np.full((len(segmenter.tree.leaves) + 1, len(dates)), NO_NODE, np.int32)
    cells[segments, columns] = range(len(keys))
    cells[-1] = range(len(keys), len(keys) + len(dates))
    return PresencePass(segmenter, dates, cells)


def shares_present(job: PresencePass, found: Presence) -> list[Array]:
    """For each group, (its dates, 2, points): the share of its METERS and LOAD that was read."""
    present = found.present[..., :-1] + found.present[..., -1:]
    # A group that never draws anything has nothing to allow for.
    return [
        np.where(total > 0, present[cells[cells != NO_NODE]] / np.where(total > 0, total, 1), 1)
        .round(9)
        .clip(max=1)
        for cells, total in zip(job.cells, found.totals[..., None], strict=True)
    ]


@summing_kernel
def _add_presence(
    totals: Array,
    present: Array,
    cells: Array,
    curves: Array,
    segments: Array,
    days: Array,
    starts: Array,
) -> None:
    points, loads, readings = (
        curves.shape[1],
        zeros(len(totals), np.float64),
        zeros(len(totals), np.float64),
    )
    is_whole = empty(len(curves), np.bool_)
    for meter in range(len(starts) - 1):
        loads[:], readings[:] = 0.0, 0.0
        for row in range(starts[meter], starts[meter + 1]):
            total, count = 0.0, 0
            for slot in range(points):
                value = np.float64(curves[row, slot])
                total += abs(value) if value == value else 0.0
                count += value == value
            is_whole[row] = count == points
            if segments[row] != NO_NODE:
                for group in (np.int64(segments[row]), len(totals) - 1):
                    loads[group] += total
                    readings[group] += count
        for group in range(len(totals)):
            if not readings[group]:
                continue
            size = loads[group] / readings[group]
            totals[group, METERS] += 1
            totals[group, LOAD] += size
            for row in range(starts[meter], starts[meter + 1]):
                cell = NO_NODE if days[row] == NO_NODE else cells[group, days[row]]
                if cell == NO_NODE:
                    continue
                for slot in range(points if is_whole[row] else 0, points + is_whole[row]):
                    if slot == points or not np.isnan(curves[row, slot]):
                        present[cell, METERS, slot] += 1
                        present[cell, LOAD, slot] += size
