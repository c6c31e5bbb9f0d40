"""Readings on disk between passes, ordered so that any range of meters can be read back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset import files
from engine.dataset.columns import contiguous
from engine.dataset.hashing import hash_text
from engine.ingest.ledger import places
from engine.jit import Array, kernel

BUCKETS = 4096
PARTITION_READINGS = 500_000
# Partitions grow, up to so many times, while they would be read in scraps.
MAX_GROWTH, SCRAP_READINGS = 8, 5000
EXTRA_PREFIX = "extra:"
# In place of a value, as NaN is for a missing one.
UNREADABLE_VALUE, OVERLONG_VALUE = np.inf, -np.inf


@dataclass(frozen=True)
class Spill:
    """One block's readings, by group. A group's readings differ only in time, value and line."""

    path: str
    # The first group and the first reading of each bucket of meters, then their numbers.
    group_starts: Array
    reading_starts: Array


def write_spill(
    path: str, groups: pl.DataFrame, group: Array, columns: dict[str, pa.Array]
) -> Spill:
    """`group` is each reading's row of `groups`; readings with `len(groups)` are dropped."""
    buckets = (hash_text(groups["meter"].to_arrow()) % np.uint64(BUCKETS)).astype(np.int64)
    by_bucket = np.argsort(buckets, kind="stable")
    # NumPy sorts 16-bit keys by radix.
    ranks = np.empty(len(groups) + 1, np.uint16 if len(groups) < 2**16 else np.int64)
    ranks[np.append(by_bucket, len(groups))] = np.arange(len(groups) + 1)
    counts = np.bincount(group, minlength=len(groups) + 1)[by_bucket]
    order = np.argsort(ranks[group], kind="stable")[: counts.sum()]
    files.write_table(f"{path}.readings", pa.table(columns).take(order))
    files.write_table(f"{path}.groups", groups[by_bucket].with_columns(count=counts).to_arrow())
    group_starts = np.searchsorted(buckets[by_bucket], np.arange(BUCKETS + 1))
    reading_starts = np.append(0, np.cumsum(counts))[group_starts]
    return Spill(path, group_starts.astype(np.int32), reading_starts.astype(np.int32))


@dataclass(frozen=True)
class Partition:
    """All readings of some meters."""

    number: int
    # A spill's path, and the ranges of its groups and readings.
    parts: tuple[tuple[str, slice, slice], ...]


def partition(spills: Sequence[Spill], size: int) -> list[Partition]:
    """In a file that is ordered by time, every spill has a little of every meter."""
    readings = sum(int(spill.reading_starts[-1]) for spill in spills)
    found, largest = _cut(spills, size), MAX_GROWTH * size
    while (
        size < largest
        and len(found) > MAX_GROWTH
        and sum(len(part.parts) for part in found) * SCRAP_READINGS > readings
    ):
        size *= 2
        found = _cut(spills, size)
    return found


def _cut(spills: Sequence[Spill], size: int) -> list[Partition]:
    totals = sum((spill.reading_starts.astype(np.int64) for spill in spills), np.zeros(BUCKETS + 1))
    cuts = np.unique([0, *np.searchsorted(totals, np.arange(size, totals[-1], size)), BUCKETS])
    found = []
    for number, (first, end) in enumerate(pairwise(cuts)):
        parts = tuple(
            (
                spill.path,
                _run(spill.group_starts, first, end),
                _run(spill.reading_starts, first, end),
            )
            for spill in spills
            if spill.reading_starts[end] > spill.reading_starts[first]
        )
        if parts:
            found.append(Partition(number, parts))
    return found


def _run(starts: Array, first: int, end: int) -> slice:
    return slice(int(starts[first]), int(starts[end]))


@dataclass(frozen=True)
class Readings:
    """A partition in memory, by meter and then by series: a meter's register of one direction."""

    meters: pl.Series
    # With the columns `meter` and `series` as numbers, both rising.
    groups: dict[str, Array]
    # The first reading of each series, then their number.
    starts: Array
    group: Array
    seconds: Array
    value: Array
    # Each reading's row of `stored`.
    position: Array
    stored: pa.Table

    def __len__(self) -> int:
        return len(self.group)

    def of(self, column: str, chosen: Array | slice = slice(None)) -> Array:
        """A column of the groups, for each reading."""
        values, group = self.groups[column], self.group[chosen]
        if (values == values[0]).all():
            return np.full(len(group), values[0])
        return values.take(group)

    def of_series(self, column: str) -> Array:
        return self.of(column, self.starts[:-1])

    def places(self, chosen: Array) -> Array:
        lines = self.stored["line"].take(self.position[chosen]).to_numpy()
        return places(self.of("piece", chosen), lines)

    def extra(self, name: str) -> pl.Series:
        if EXTRA_PREFIX + name not in self.stored.schema.names:
            return pl.Series(name, dtype=pl.String).extend_constant(None, len(self))
        text = pl.Series(name, self.stored[EXTRA_PREFIX + name].cast(pa.large_string()))
        return text.gather(self.position)

    def reordered(self, order: Array) -> "Readings":
        """The order must keep each series in its place."""
        names = ("group", "seconds", "value", "position")
        return replace(self, **{name: getattr(self, name)[order] for name in names})


def load(part: Partition) -> Readings:
    groups = pl.DataFrame(
        pa.concat_tables(files.read_table(f"{path}.groups")[rows] for path, rows, _ in part.parts)
    )
    stored = pa.concat_tables(
        (files.read_table(f"{path}.readings")[rows] for path, _, rows in part.parts),
        promote_options="default",
    )
    key = ("meter", "direction", "register")
    groups = (
        groups.with_columns(first=pl.col("count").cum_sum() - pl.col("count"))
        .filter(pl.col("count") > 0)
        .sort(*key, maintain_order=True)
    )
    meters = groups["meter"].unique(maintain_order=True)
    groups = groups.with_columns(meter=pl.col("meter").rle_id(), series=pl.struct(key).rle_id())
    columns = {
        column.name: (column.cast(pl.Int64) if column.dtype.is_integer() else column).to_numpy(
            writable=True
        )
        for column in groups.drop("register")
    }
    counts = columns["count"]
    bounds = np.append(0, np.cumsum(counts))
    group, position, seconds, value = _gather(
        columns["first"],
        counts,
        *(contiguous(stored[name]).to_numpy() for name in ("seconds", "value")),
    )
    firsts = np.flatnonzero(np.diff(columns["series"], prepend=-1))
    starts = np.append(bounds[firsts], bounds[-1])
    return Readings(meters, columns, starts, group, seconds, value, position, stored)


@kernel
def _gather(
    firsts: Array, counts: Array, seconds: Array, values: Array
) -> tuple[Array, Array, Array, Array]:
    """Runs of stored readings, one after another: their run, their position, time and value."""
    group, position = np.empty(len(values), np.int32), np.empty(len(values), np.int32)
    new_seconds, new_values, at = np.empty(len(values), np.int64), np.empty(len(values)), 0
    for run in range(len(firsts)):
        for row in range(firsts[run], firsts[run] + counts[run]):
            group[at], position[at] = run, row
            new_seconds[at], new_values[at] = seconds[row], values[row]
            at += 1
    return group, position, new_seconds, new_values


def order_within(starts: Array, times: Array) -> Array | None:
    """The order that sorts each run of readings by time and keeps ties; None if they are sorted."""
    falls = times[1:] < times[:-1]
    falls[starts[1:-1] - 1] = False
    if not falls.any():
        return None
    runs = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    span = int(times.max()) - int(times.min()) + 1
    if span * len(starts) >= 2**63:
        return np.lexsort((times, runs))
    return np.argsort(runs * span + (times - times.min()), kind="stable")
