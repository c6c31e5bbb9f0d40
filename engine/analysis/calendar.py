"""Which segments the days fall in."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    TreeData,
    day_cells,
    groups_and_days,
    sum_by_cell,
)
from engine.dataset import ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner


class Calendar(TypedDict):
    dates: list[str]
    nodes: list[int]
    # By segment and date.
    curves: list[list[int]]


@dataclass(frozen=True, eq=False)
class CalendarPass:
    segmenter: Segmenter
    stage = "Placing the days"

    def start(self) -> KeyedSums:
        return KeyedSums()

    def add(self, counts: KeyedSums, source: ShardSource) -> None:
        shard, _, segments = self.segmenter.read(source)
        keys, cell_of_row = day_cells(segments, shard.dates)
        counts.add(keys, sum_by_cell(cell_of_row, len(keys)))

    def merge(self, counts: KeyedSums, other: KeyedSums) -> KeyedSums:
        return counts.merge(other)


def segment_calendar(data: TreeData, runner: Runner) -> Calendar:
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
