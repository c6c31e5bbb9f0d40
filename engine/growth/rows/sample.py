"""A sample of rows that depends on neither their order nor their sharding."""

from dataclasses import dataclass, field

import numpy as np

from engine.dataset import Shard
from engine.dataset.hashing import mix_into
from engine.jit import Array, frozen

LARGEST_HASH = np.uint64(2**64 - 1)


def row_hashes(shard: Shard, columns: list[Array]) -> Array:
    """A hash for each row, which is equal only for rows of one meter, date and set of numbers."""
    hashes = shard.meter_keys().copy()
    if shard.meters is not None:
        for column in columns if shard.dates is None else [shard.dates, *columns]:
            mix_into(hashes, frozen(column.view(np.int64)))
    return hashes


@dataclass
class HashSample:
    """Keeps the rows with the smallest hashes. Rows with equal hashes become one heavier row."""

    size: int
    # No row with a greater hash can be in the sample any more.
    limit: np.uint64 = LARGEST_HASH
    # Each part holds hashes, weights, and values as (columns, rows).
    parts: list[tuple[Array, Array, Array]] = field(default_factory=list)

    def add(self, hashes: Array, weights: Array, columns: list[Array], wanted: Array) -> None:
        rows = np.flatnonzero(wanted & (hashes <= self.limit))
        if len(rows) > 2 * self.size:
            # Sorting the hashes alone is far cheaper than copying rows that would be dropped.
            ordered = np.sort(hashes.take(rows))
            distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            rows = rows[hashes.take(rows) <= distinct[: self.size][-1]]
        values = np.empty((len(columns), len(rows)))
        for index, column in enumerate(columns):
            values[index] = column.take(rows)
        self.parts.append((hashes.take(rows), weights.take(rows), values))
        if sum(len(part[0]) for part in self.parts) > 2 * self.size:
            self.rows()

    def merge(self, other: "HashSample") -> None:
        self.parts += other.parts

    def rows(self) -> tuple[Array, Array, Array]:
        """Hashes in ascending order, with their weights and values."""
        hashes, weights, values = (
            np.concatenate(arrays, axis=-1) for arrays in zip(*self.parts, strict=True)
        )
        if len(hashes):
            order = hashes.argsort()
            ordered = hashes.take(order)
            starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
            weights = np.add.reduceat(weights.take(order), starts)[: self.size]
            chosen = order.take(starts[: self.size])
            hashes, values = hashes.take(chosen), values.take(chosen, axis=1)
        if len(hashes) == self.size:
            self.limit = hashes[-1]
        self.parts = [(hashes, weights, values)]
        return hashes, weights, values
