"""A shard's rows as profiles take them: with their meter's size, and what is known of their day."""

from dataclasses import dataclass, replace

import numpy as np

from engine.dataset import Shard, ShardSource
from engine.growth.rows.weights import RowWeighter
from engine.intrinsics import ROWS_AHEAD, prefetch_row, zeros
from engine.jit import Array, check_indices, check_shape, frozen, kernel
from engine.tree import FittedSettings
from engine.tree.profile_terms import KnownDays, ProfileTerms


@dataclass(frozen=True, eq=False)
class ProfileRows:
    shard: Shard
    curves: Array
    # Whether each row is fitted to, and whether its meter counts towards the floor.
    used: Array
    counted: Array
    weights: Array
    # The mean load of each row's meter. A profile exists to be added up, so it weighs by this too.
    sizes: Array
    # Each row's meter, counted from 0 within the shard.
    series: Array
    # The distinct days, and each row's position among them.
    days: KnownDays
    day_of_row: Array


@dataclass(frozen=True, eq=False)
class ProfileReader:
    terms: ProfileTerms
    settings: FittedSettings
    typical_kw: float

    def read(self, source: ShardSource) -> ProfileRows:
        shard = source.load()
        assert shard.curves is not None
        # Without meter ids, scaling each row to its own size would remove the seasons.
        scaled = replace(self.settings, scale="none" if shard.meters is None else "meter")
        scaled = replace(scaled, question="profiles", target="", near_empty_steer=True)
        rows = RowWeighter(scaled, self.typical_kw).weigh(shard)
        series = np.zeros(shard.n_rows, int) if shard.meters is None else shard.meter_numbers()
        return ProfileRows(
            shard,
            shard.curves,
            rows.in_training,
            rows.in_training & ~rows.near_empty,
            rows.all_weights,
            np.ones(shard.n_rows) if rows.sizes is None else rows.sizes,
            series,
            *self.terms.read(shard, series).distinct(),
        )


def sum_curves(cells: Array, n_cells: int, curves: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum in each cell, and whether each row has a gap. Negative cells are skipped."""
    check_shape("curves", curves, len(cells), curves.shape[-1])
    check_shape("weights", weights, len(cells))
    check_indices("cells", cells, n_cells, -1)
    sums = np.zeros((n_cells, curves.shape[1]))
    return sums, _add_curves(sums, cells.astype(np.int64), frozen(curves), frozen(weights))


@kernel
def _add_curves(sums: Array, cells: Array, curves: Array, weights: Array) -> Array:
    has_gap = zeros(len(cells), np.bool_)
    for row in range(len(cells)):
        prefetch_row(curves, min(row + ROWS_AHEAD, len(cells) - 1))
        if cells[row] >= 0:
            cell, weight, gaps = np.uint64(cells[row]), weights[row], 0
            for slot in range(curves.shape[1]):
                value = curves[row, slot]
                gaps += value != value
                sums[cell, slot] += weight * value if value == value else 0.0
            has_gap[row] = gaps > 0
    return has_gap
