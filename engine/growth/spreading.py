"""Turn fractions of rows into plain weighted rows, which the summing kernel can add."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.growth.binned import BinnedShard
from engine.growth.layout import Layout
from engine.jit import frozen
from engine.tree.fractions import NEGLIGIBLE, Portion

# How many values the copies of rows may take at once.
COPIED_VALUES = 2**22


def weighted_copies(
    layout: Layout, shard: BinnedShard, portion: Portion, attributes: range
) -> Iterator[tuple[range, BinnedShard]]:
    """For runs of the attributes, shards whose rows all count towards those attributes' sums.

    Certain attributes share one copy of each row. An uncertain one needs a copy for each bin.
    """
    bare = replace(shard, masses=shard.masses[:0], by_meter=frozen(np.zeros_like(shard.by_meter)))
    weights = portion.fractions * (shard.weights.take(portion.rows) if len(shard.weights) else 1)
    for run in _runs(attributes, layout):
        is_uncertain = run.start in layout.uncertain
        copies_a_row = layout.n_lines(run) if is_uncertain else 1
        size = max(1, COPIED_VALUES // (layout.points * copies_a_row))
        for start in range(0, len(portion.rows), size):
            part = slice(start, start + size)
            chunk = replace(portion, rows=portion.rows[part], fractions=weights[part])
            if not is_uncertain:
                yield run, replace(bare.select(chunk.rows), weights=frozen(chunk.fractions))
                continue
            name = layout.binnings[run.start].attribute.name
            chances = chunk.chances(name, layout.masses_of(shard.masses, run.start))
            positions, bins = np.nonzero(chances > NEGLIGIBLE)
            copies = replace(bare, codes=bare.codes[:0]).select(chunk.rows.take(positions))
            codes = np.empty((len(shard.codes), len(bins)), np.uint8)
            layout.write(codes, run.start, bins)
            shares = chunk.fractions.take(positions) * chances[positions, bins]
            yield run, replace(copies, codes=frozen(codes), weights=frozen(shares))


def _runs(attributes: range, layout: Layout) -> Iterator[range]:
    start = attributes.start
    for end in range(start + 1, attributes.stop + 1):
        if end == attributes.stop or end in layout.uncertain or start in layout.uncertain:
            yield range(start, end)
            start = end
