"""Draw meters with replacement, by a hash, so that no shard needs to know of the others."""

from dataclasses import dataclass
from itertools import accumulate
from math import exp, factorial

import numpy as np

from engine.dataset.hashing import hash_integers
from engine.growth.binned import BinnedShard
from engine.growth.rows_of_nodes import RowChoice
from engine.jit import Array, frozen

SEED = 0x626F6F74
# The hashes at which a unit is taken once more: each is drawn a Poisson number of times.
POISSON_BOUNDS = np.array(
    [int(share * 2**64) for share in accumulate(exp(-1) / factorial(n) for n in range(9))],
    np.uint64,
)


def times_drawn(units: Array, seed: int, resample: int) -> Array:
    hashes = hash_integers(frozen(units), SEED + seed * 2**20 + resample)
    return POISSON_BOUNDS.searchsorted(hashes).astype(np.uint8)


@dataclass(frozen=True)
class Resampled:
    """Draws meters; or weeks, where the meters are too few."""

    among: RowChoice
    seed: int
    resample: int

    def rows(self, shard: BinnedShard) -> Array:
        rows = self.among.rows(shard)
        units = shard.weeks if len(shard.weeks) else shard.meter_keys
        return rows.repeat(times_drawn(units.take(rows), self.seed, self.resample))
