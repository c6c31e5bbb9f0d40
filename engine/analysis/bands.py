"""The 10-90% band of each node's curves, from a sample that is chosen by hash.

A row is taken if its hash is below its share of the node's weight times the sample's size. So a
small node has all of its rows, a fork's sample lies within its children's, and no sample depends
on row order or shards.
"""

from dataclasses import dataclass

import numpy as np

from engine.dataset import Shard
from engine.dataset.hashing import hash_integers
from engine.intrinsics import ROWS_AHEAD, prefetch_row, zeros
from engine.jit import Array, frozen, kernel

BAND = (0.1, 0.9)
SAMPLE_ROWS = 2000
# Trees of very many leaves take smaller samples, so that together they stay within this.
SAMPLE_BYTES = 128 * 2**20
SEED = 0x62616E64


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Copies of the rows that the bands are drawn from."""

    curves: Array
    factors: Array
    weights: Array
    in_training: Array
    leaves: Array
    # A random number over the row's weight. A node's sample takes the rows where it is lowest.
    priorities: Array

    @classmethod
    def joined(cls, parts: "list[SampledRows]") -> "SampledRows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, positions: Array) -> "SampledRows":
        return SampledRows(*(values.take(positions, axis=0) for values in vars(self).values()))


def sample_size(n_leaves: int, points: int) -> int:
    return max(20, min(SAMPLE_ROWS, SAMPLE_BYTES // (4 * points * n_leaves)))


def draws(shard: Shard) -> Array:
    """A number in [0, 1) for each row, fixed by its meter and date."""
    if shard.dates is not None:
        within_meter = shard.dates.astype(np.int64)
    else:
        starts = shard.meter_starts()
        within_meter = np.arange(shard.n_rows) - starts[:-1].repeat(np.diff(starts))
    hashes = hash_integers(frozen(shard.meter_keys() + within_meter.astype(np.uint64)), SEED)
    uniform: Array = (hashes >> np.uint64(11)) / 2.0**53
    return uniform


def band(curves: Array, rows: Array, factors: Array, weights: Array) -> Array:
    """(2, points): the lowest values that 10% and 90% of these rows' weight do not exceed."""
    if not len(rows):
        return np.full((2, curves.shape[1]), np.nan)
    by_slot, n_known = _by_slot(curves, rows, factors)
    shares = np.array(BAND)[:, None] - 1e-12
    if weights.min() == weights.max():
        by_slot.sort(axis=1)
        ranks = (shares * n_known).astype(int)
    else:
        order = by_slot.argsort(axis=1)
        by_slot = np.take_along_axis(by_slot, order, axis=1)
        reached = (weights[order] * ~np.isnan(by_slot)).cumsum(axis=1)
        ranks = (reached < (shares * reached[:, -1])[:, :, None]).sum(axis=2)
    limits: Array = by_slot[np.arange(len(by_slot)), ranks].astype(float)
    return limits


@kernel
def _by_slot(curves: Array, rows: Array, factors: Array) -> tuple[Array, Array]:
    """(points, rows), each row times its factor; and how many values each slot has."""
    by_slot = np.empty((curves.shape[1], len(rows)), curves.dtype)
    n_known = zeros(curves.shape[1], np.int64)
    for index in range(len(rows)):
        prefetch_row(curves, rows[min(index + ROWS_AHEAD, len(rows) - 1)])
        curve = curves[rows[index]]
        for slot in range(len(curve)):
            by_slot[slot, index] = curve[slot] * factors[index]
        for slot in range(len(curve)):
            n_known[slot] += curve[slot] == curve[slot]
    return by_slot, n_known
