"""Which segments the days fall in."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    TreeData,
    day_cells,
    groups_and_days,
    sum_by_cell,
)
from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner


class SegmentCalendar(TypedDict):
    dates: list[str]
    nodes: list[int]
    # By segment and date.
    curves: list[list[int]]


@dataclass(frozen=True, eq=False)
class CalendarPass(MergingPass):
    segmenter: Segmenter
    stage = "Placing the days"

    def start(self) -> KeyedSums:
        return KeyedSums()

    def add(self, counts: KeyedSums, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        keys, cell_of_row = day_cells(segments, shard.dates)
        counts.add(keys, sum_by_cell(cell_of_row, len(keys)))


def segment_calendar(data: TreeData, runner: Runner) -> SegmentCalendar:
    if not data.schema.has_dates:
        raise InputError("These curves have no dates, so they cannot be put on a calendar.")
    counts = runner.run(CalendarPass(data.segmenter), runner.reachable(data.shards), 1)
    segments, days = groups_and_days(counts.keys)
    dates, columns = np.unique(days, return_inverse=True)
    curves = np.zeros((len(data.tree.leaves), len(dates)), int)
    curves[segments, columns] = counts.sums
    return {
        "dates": dates.astype(str).tolist(),
        "nodes": [leaf.id for leaf in data.tree.leaves],
        "curves": curves.tolist(),
    }
