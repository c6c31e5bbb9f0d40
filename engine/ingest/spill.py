"""Readings on disk between passes, ordered so that any range of meters can be read back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset import files
from engine.dataset.hashing import hash_text
from engine.jit import Array, kernel

BUCKETS = 4096
PARTITION_READINGS = 400_000
# Partitions grow, up to so many times, while they would be read in scraps.
MAX_GROWTH, SCRAP_READINGS = 4, 2000
# In place of a value, as NaN is for a missing one.
UNREADABLE_VALUE, OVERLONG_VALUE = np.inf, -np.inf

# What a group's readings share, besides the names of their meter and register.
GROUP = np.dtype(
    [
        *(
            (name, np.int32)
            for name in ("source", "piece", "direction", "offset", "duration", "count")
        ),
        *((name, np.int32) for name in ("meter_bytes", "register_bytes")),
        ("factor", np.float64),
        ("is_power", bool),
        ("estimated", bool),
    ]
)
# A spill is these arrays, one after another: bare, since a partition may read thousands of parts.
SECTIONS = {
    "groups": GROUP,
    "meter": np.dtype(np.uint8),
    "register": np.dtype(np.uint8),
    "seconds": np.dtype(np.int64),
    "value": np.dtype(np.float64),
    "line": np.dtype(np.int32),
}


@dataclass(frozen=True)
class Spill:
    """One block's readings, by bucket of meters and then by group."""

    path: str
    # The buckets that it has.
    buckets: Array
    # (sections, buckets + 1): where in each section each of them starts, and the section's length.
    starts: Array
    has_extras: bool

    def part(self, first: int, end: int) -> "Part":
        lengths = self.starts[:, -1].astype(np.int64) * [
            kind.itemsize for kind in SECTIONS.values()
        ]
        bounds = self.starts[:, np.searchsorted(self.buckets, (first, end))]
        return Part(
            self.path, (lengths.cumsum() - lengths).tolist(), bounds.tolist(), self.has_extras
        )


@dataclass(frozen=True)
class Part:
    path: str
    # By section: its first byte, and the range of its items.
    offsets: list[int]
    ranges: list[list[int]]
    has_extras: bool

    @property
    def readings(self) -> range:
        return range(*self.ranges[-1])


@dataclass(frozen=True)
class Partition:
    """All readings of some meters."""

    number: int
    parts: tuple[Part, ...]

    def read(self) -> dict[str, Array]:
        sizes = np.diff([part.ranges for part in self.parts]).sum(axis=(0, 2))
        arrays = [np.empty(size, kind) for size, kind in zip(sizes, SECTIONS.values(), strict=True)]
        unfilled = [array.view(np.uint8).data for array in arrays]
        for part in self.parts:
            with files.open_file(part.path) as file:
                for at, (first, end) in enumerate(part.ranges):
                    width = arrays[at].itemsize
                    file.seek(part.offsets[at] + first * width)
                    unfilled[at] = unfilled[at][
                        file.readinto(unfilled[at][: (end - first) * width]) :
                    ]
        if any(map(len, unfilled)):
            raise OSError(f"The working files beside {self.parts[0].path} were cut short.")
        return dict(zip(SECTIONS, arrays, strict=True))

    def read_extras(self) -> pa.Table:
        if not any(part.has_extras for part in self.parts):
            return pa.table({})
        tables = (
            files.read_table(f"{part.path}.extras").slice(part.readings.start, len(part.readings))
            if part.has_extras
            else pa.table({"": pa.nulls(len(part.readings))})
            for part in self.parts
        )
        return pa.concat_tables(tables, promote_options="default")


def write_spill(
    path: str, groups: pl.DataFrame, group: Array, readings: dict[str, Array], extras: pa.Table
) -> Spill:
    """`group` is each reading's row of `groups`; readings with `len(groups)` are dropped."""
    buckets = (hash_text(groups["meter"].to_arrow()) % np.uint64(BUCKETS)).astype(np.int16)
    ranked = np.argsort(buckets, kind="stable")
    counts, order = _sort_by_group(group, ranked)
    ranked, counts = ranked[counts > 0], counts[counts > 0]
    groups = groups[ranked].with_columns(
        count=counts,
        meter_bytes=pl.col("meter").str.len_bytes(),
        register_bytes=pl.col("register").str.len_bytes(),
    )
    records = np.empty(len(groups), GROUP)
    for name in GROUP.names or ():
        records[name] = groups[name].to_numpy()
    with files.create_file(path) as file:
        file.write(records.tobytes())
        for name in ("meter", "register"):
            file.write(groups[name].str.join().item().encode())
        for name in ("seconds", "value", "line"):
            file.write(readings[name].astype(SECTIONS[name], copy=False).take(order).data)
    if extras.num_columns:
        files.write_table(f"{path}.extras", extras.take(order))
    present, firsts = np.unique(buckets[ranked], return_index=True)
    sizes = [np.ones_like(counts), records["meter_bytes"], records["register_bytes"], *[counts] * 3]
    starts = np.pad(np.cumsum(sizes, axis=1), ((0, 0), (1, 0)))[:, np.append(firsts, len(groups))]
    return Spill(path, present, starts.astype(np.int32), bool(extras.num_columns))


@kernel
def _sort_by_group(group: Array, ranked: Array) -> tuple[Array, Array]:
    """The sizes of the groups in their ranked order, and their readings in that order."""
    sizes, places = np.zeros(len(ranked) + 1, np.int64), np.empty(len(ranked), np.int64)
    for own in group:
        sizes[own] += 1
    kept = 0
    for own in ranked:
        places[own], kept = kept, kept + sizes[own]
    order = np.empty(kept, np.intp)
    for reading, own in enumerate(group):
        if own < len(ranked):
            order[places[own]] = reading
            places[own] += 1
    return sizes[ranked], order


def partition(spills: Sequence[Spill], size: int) -> list[Partition]:
    """Ranges of buckets with about `size` readings each."""
    counts = np.zeros(BUCKETS, np.int64)
    for spill in spills:
        counts[spill.buckets] += np.diff(spill.starts[-1])
    totals = np.append(0, counts.cumsum())
    # In a file that is ordered by time, every spill has a little of every meter.
    if sum(len(spill.buckets) for spill in spills) * SCRAP_READINGS > totals[-1]:
        size = min(max(size, len(spills) * SCRAP_READINGS), MAX_GROWTH * size)
    cuts = np.unique([0, *np.searchsorted(totals, np.arange(size, totals[-1], size)), BUCKETS])
    parts: list[list[Part]] = [[] for _ in cuts[1:]]
    for spill in spills:
        for number in np.unique(np.searchsorted(cuts, spill.buckets, "right") - 1).tolist():
            parts[number].append(spill.part(cuts[number], cuts[number + 1]))
    return [Partition(number, tuple(found)) for number, found in enumerate(parts) if found]
