"""How many meters stand behind a figure, and how much of it is the largest one's."""

from dataclasses import dataclass

import numpy as np

from engine.analysis.segmented import Segmenter, meter_numbers
from engine.dataset import Shard, ShardSource
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.tree import Tree
from engine.tree.routing import NO_NODE, Router


@dataclass
class Groups:
    meters: Array
    # Of absolute values, so that one meter's export does not hide another's load.
    total_kwh: Array
    largest_kwh: Array

    @classmethod
    def empty(cls, size: int) -> "Groups":
        return cls(np.zeros(size, np.int64), np.zeros(size), np.zeros(size))

    def add(self, index: int, meters: int, by_meter: Array) -> None:
        self.meters[index] += meters
        self.total_kwh[index] += by_meter.sum()
        self.largest_kwh[index] = max(self.largest_kwh[index], by_meter.max(initial=0))


def absolute_energy(shard: Shard) -> Array:
    """Each row's, in kW times slots."""
    if shard.curves is None:
        return np.zeros(shard.n_rows)
    sizes = np.abs(shard.curves)
    energy: Array = np.fmax(sizes, 0, out=sizes).sum(axis=1).astype(float)
    return energy


class GroupPass:
    stage = "Checking the size of each group"

    def merge(self, groups: Groups, other: Groups) -> Groups:
        largest = np.maximum(groups.largest_kwh, other.largest_kwh)
        return Groups(groups.meters + other.meters, groups.total_kwh + other.total_kwh, largest)


@dataclass(frozen=True, eq=False)
class NodeGroups(GroupPass):
    """By node id. Near-empty meters hide nobody, so only those that steer are counted."""

    tree: Tree
    weighter: RowWeighter

    def start(self) -> Groups:
        return Groups.empty(max(self.tree.nodes) + 1)

    def add(self, groups: Groups, source: ShardSource) -> None:
        shard = source.load()
        weighed, meters = self.weighter.weigh(shard), meter_numbers(shard)
        energy = absolute_energy(shard)
        router = Router(self.tree.attributes, shard)
        for node, rows in router.rows_by_node(self.tree.nodes, np.flatnonzero(weighed.kept)):
            steering = np.count_nonzero(np.bincount(meters[rows[weighed.in_training[rows]]]))
            groups.add(node, int(steering), np.bincount(meters[rows], energy[rows]))


@dataclass(frozen=True, eq=False)
class MomentGroups(GroupPass):
    """The readings of one slot on one date."""

    segmenter: Segmenter
    # A position among the leaves or None for all of them, and a time on the wall clock.
    moments: list[tuple[int | None, np.datetime64]]

    def start(self) -> Groups:
        return Groups.empty(len(self.moments))

    def add(self, groups: Groups, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        schema = self.segmenter.tree.schema
        assert shard.curves is not None
        assert shard.dates is not None
        assert schema.step_minutes is not None
        starts = shard.dates.astype("datetime64[m]").view(np.int64)
        length = schema.points * schema.step_minutes
        for index, (segment, moment) in enumerate(self.moments):
            minute = moment.astype("datetime64[m]").astype(np.int64)
            rows = np.flatnonzero(segments != NO_NODE if segment is None else segments == segment)
            rows = rows[(starts[rows] <= minute) & (minute < starts[rows] + length)]
            slots = np.rint((minute - starts[rows]) / schema.step_minutes).astype(int)
            readings = np.abs(shard.curves[rows, slots])
            readings = readings[~np.isnan(readings)]
            groups.add(index, len(readings), readings)
