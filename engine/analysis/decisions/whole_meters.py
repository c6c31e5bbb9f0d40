"""Meters as wholes. A peak, a bill or an effect belongs to a customer, and not to one curve."""

from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.segmented import Segmenter, TreeData, leaf_positions
from engine.dataset import Shard, ShardSource
from engine.growth.rows.weights import passes_filter
from engine.jit import Array
from engine.tree.routing import Router


@dataclass(frozen=True, eq=False)
class Meters:
    """A shard's rows that pass the tree's filter. The arrays have one entry for each meter."""

    shard: Shard
    # Each meter's first row, followed by the number of rows.
    starts: Array
    # One row of each meter.
    firsts: Shard
    # The position of its leaf. It means something only if the tree keeps meters whole.
    segments: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class MeterReader:
    """It routes one row of each meter and reads no curve, so it is quicker than a Segmenter."""

    segmenter: Segmenter

    @classmethod
    def of(cls, data: TreeData) -> "MeterReader":
        data.require_curves()
        return cls(data.segmenter)

    def read(self, source: ShardSource) -> Meters:
        shard, tree = source.load(), self.segmenter.tree
        if not (kept := passes_filter(tree.settings.rows, shard)).all():
            shard = shard.select(np.flatnonzero(kept))
        starts = shard.meter_starts()
        firsts = replace(shard, curves=None).select(starts[:-1])
        leaves = Router(tree.attributes, firsts).leaf_of_rows(self.segmenter.routes)
        weights = np.ones(firsts.n_rows)
        if shard.weights is not None and tree.settings.use_weights and shard.n_rows:
            weights = np.add.reduceat(shard.weights, starts[:-1], dtype=float) / np.diff(starts)
        return Meters(shard, starts, firsts, leaf_positions(tree).take(leaves), weights)
