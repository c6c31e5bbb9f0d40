"""The table that a tree on habits is grown on: each meter's habits, with its mean curve.

A meter's days all go one way, so their mean gives the same splits as they do, far more quickly.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from engine.dataset import Schema, Shard, ShardSource, files
from engine.dataset.habits import HABITS
from engine.dataset.shard import write_shard
from engine.growth.habits.figures import MeterHabits
from engine.growth.node_stats import SQUARES, SUMS, WEIGHTS, add_moments
from engine.growth.rows.scan import week_numbers
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.tree.routing import NO_NODE

# Habits from every other week need only this many days, so that two weeks with gaps can be scored.
FEWEST_DAYS_IN_HALF = 3
# In a class tree's table, the load of a meter that counts towards the floor. Others have none.
COUNTED_KW = 1.0


@dataclass(frozen=True, eq=False)
class MeterRows:
    """What one shard gives. A table is None if it would have no rows."""

    whole: ShardSource | None
    # Habits from every other week, with the mean curve of the weeks between. A meter weighs as
    # much here as in the whole table.
    unseen: ShardSource | None
    # By slot: the inertia of the curves about their own meter's mean.
    within_meters: Array
    n_without_habits: int


@dataclass(frozen=True, eq=False)
class MeterSummariser:
    schema: Schema
    weighter: RowWeighter
    # The attributes to split on.
    names: tuple[str, ...]
    # Where to write the tables; None keeps them in memory.
    folder: str | None

    def __call__(self, source: ShardSource) -> MeterRows:
        shard, settings = source.load(), self.weighter.settings
        rows, meters = self.weighter.weigh(shard), shard.meter_numbers()
        is_odd, starts = self._is_odd_week(shard, rows.kept), shard.meter_starts()[:-1]
        habits = MeterHabits(self.schema, shard, rows.kept)
        counted = self.weighter.counted(shard, rows)
        # Near-empty meters have no say in kinds of customer, but their class is worth learning.
        cells = np.where(
            rows.in_training if settings.predicts_classes else counted, 2 * meters + is_odd, NO_NODE
        )
        halves = np.zeros((2 * len(starts), 3, rows.vectors.shape[1]))
        add_moments(
            halves,
            cells.astype(np.int32),
            rows.vectors,
            rows.fit_weights,
            rows.factors,
            np.zeros(halves.shape[2]),
        )
        moments, unseen = halves[::2] + halves[1::2], None
        moments[~habits.known] = 0
        weights = moments[:, WEIGHTS].max(axis=1)
        if settings.folds and not settings.predicts_classes:
            even = MeterHabits(self.schema, shard, rows.kept & ~is_odd, FEWEST_DAYS_IN_HALF)
            unseen = self._table(even, _means(halves[1::2]), weights)
        between = moments[:, SUMS] ** 2 / np.where(moments[:, WEIGHTS] > 0, moments[:, WEIGHTS], 1)
        means = _means(moments)
        if settings.predicts_classes:
            # The only use that a class tree has for a curve is to tell whether the meter counts.
            means = np.logical_or.reduceat(counted, starts)[:, None] * np.float32(COUNTED_KW)
        return MeterRows(
            self._table(habits, means, weights),
            unseen,
            (moments[:, SQUARES] - between).sum(axis=0).clip(min=0),
            int((np.logical_or.reduceat(rows.kept, starts) & ~habits.known).sum()),
        )

    def _is_odd_week(self, shard: Shard, kept: Array) -> Array:
        """Undated days are taken seven at a time, in their order."""
        if shard.dates is not None:
            return np.asarray(week_numbers(shard.dates) % 2 == 1)
        before = kept.cumsum() - kept
        places = before - before[shard.meter_starts()[:-1]].take(shard.meter_numbers())
        return np.asarray(places // (7 if self.schema.period == "day" else 1) % 2 == 1)

    def _table(self, habits: MeterHabits, means: Array, weights: Array) -> ShardSource | None:
        chosen = np.flatnonzero(habits.known & (weights > 0) & np.isfinite(means).any(axis=1))
        if not len(chosen):
            return None
        first_days = habits.shard.select(habits.shard.meter_starts()[chosen])
        supplied = first_days.attributes
        cells = dict(zip(supplied.schema.names, supplied.columns, strict=True))
        columns = habits.columns([name for name in self.names if name in HABITS])
        is_all = len(chosen) == len(weights)
        cells |= {name: values if is_all else values[chosen] for name, values in columns.items()}
        table = Shard(
            len(chosen), pa.table(cells), means[chosen], first_days.meters, None, weights[chosen]
        )
        return table if self.folder is None else write_shard(files.new_table(self.folder), table)


def _means(moments: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(moments[:, SUMS] / moments[:, WEIGHTS], np.float32)
