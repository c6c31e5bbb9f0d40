"""Readings on disk between passes, ordered so that any range of meters can be read back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from engine.dataset import files
from engine.dataset.hashing import hash_text
from engine.jit import Array, frozen, kernel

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
# A spill is an index and then these arrays: bare, since a partition may read thousands of parts.
# For each bucket that it has and for its end, the index holds a position in each section.
SECTIONS = {
    "groups": GROUP,
    "meter": np.dtype(np.uint8),
    "register": np.dtype(np.uint8),
    "seconds": np.dtype(np.int64),
    "value": np.dtype(np.float64),
    "line": np.dtype(np.int32),
}
_WIDTHS = np.array([kind.itemsize for kind in SECTIONS.values()])
_ENTRY_BYTES = 4 * len(SECTIONS)
# A partition reads only the batches of other columns that it needs.
EXTRAS_BATCH_ROWS = 2**15


@dataclass(frozen=True)
class Groups:
    records: Array
    meter: pa.LargeStringArray
    register: pa.LargeStringArray


@dataclass(frozen=True)
class Partition:
    """A range of buckets: all readings of some meters."""

    number: int
    first: int
    end: int


@dataclass(frozen=True)
class _Part:
    """What a spill has of a partition."""

    path: str
    # By section: the part's first byte, and its bytes.
    offsets: Array
    sizes: Array
    readings: range
    has_extras: bool


@dataclass
class Spills:
    """Blocks of readings, each by bucket of meters and then by group. Those of workers add up."""

    # By path, which sorts them as they stood in the files: a bit for each bucket that it has.
    buckets: dict[str, int] = field(default_factory=dict)
    with_extras: set[str] = field(default_factory=set)
    # Readings by bucket.
    counts: Array = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))

    def merge(self, other: "Spills") -> None:
        self.buckets |= other.buckets
        self.with_extras |= other.with_extras
        self.counts += other.counts

    def write(
        self,
        path: str,
        groups: Groups,
        group: Array,
        readings: dict[str, Array],
        extras: pa.Table,
        bucket: int | None = None,
    ) -> None:
        """`group` is each reading's position in `groups`; readings past their end are dropped.

        Meters are hashed into buckets, unless one is given for all.
        """
        keys = hash_text(groups.meter) if bucket is None else np.full(len(groups.meter), bucket)
        buckets = (keys % BUCKETS).astype(np.int16)
        ranked = np.argsort(buckets, kind="stable")
        counts, order = _sort_by_group(frozen(group.astype(np.int32, copy=False)), ranked)
        ranked, counts = ranked[counts > 0], counts[counts > 0]
        if not len(ranked):
            return
        records, texts = groups.records.take(ranked), []
        records["count"] = counts
        for name, names in (("meter", groups.meter), ("register", groups.register)):
            _, bounds, data = names.take(ranked).buffers()
            records[f"{name}_bytes"] = np.diff(np.frombuffer(bounds, np.int64, len(ranked) + 1))
            texts.append(data[: records[f"{name}_bytes"].sum()])
        firsts = np.flatnonzero(np.diff(buckets[ranked], prepend=-1))
        sizes = (np.ones_like(counts), records["meter_bytes"], records["register_bytes"], counts)
        index = np.zeros((len(firsts) + 1, len(SECTIONS)), np.int32)
        for at, size in enumerate(sizes):
            # The last three sections are as long as one another.
            index[1:, at:] = np.add.reduceat(size, firsts).cumsum()[:, None]
        with files.create_file(path) as file:
            for section in (index.tobytes(), records.tobytes(), *texts):
                file.write(section)
            for name in ("seconds", "value", "line"):
                file.write(readings[name].astype(SECTIONS[name], copy=False).take(order).data)
        if extras.num_columns:
            files.write_table(f"{path}.extras", extras.take(order), EXTRAS_BATCH_ROWS)
            self.with_extras.add(path)
        present = buckets[ranked[firsts]]
        self.counts[present] += np.diff(index[:, -1])
        self.buckets[path] = sum(1 << bucket for bucket in present.tolist())

    def partitions(self, size: int) -> list[Partition]:
        """With about `size` readings each."""
        totals = np.append(0, self.counts.cumsum())
        # In a file that is ordered by time, every spill has a little of every meter.
        if sum(map(int.bit_count, self.buckets.values())) * SCRAP_READINGS > totals[-1]:
            size = min(max(size, len(self.buckets) * SCRAP_READINGS), MAX_GROWTH * size)
        cuts = np.searchsorted(totals, np.arange(size, totals[-1], size)).tolist()
        ranges = [(a, b) for a, b in pairwise([0, *cuts, BUCKETS]) if totals[b] > totals[a]]
        return [Partition(number, *bounds) for number, bounds in enumerate(ranges)]

    def read(self, partition: Partition) -> tuple[dict[str, Array], pa.Table]:
        """Its sections, and the readings' other columns."""
        wanted = (1 << partition.end) - (1 << partition.first)
        paths = sorted(path for path, buckets in self.buckets.items() if buckets & wanted)
        parts = [self._part(path, partition) for path in paths]
        return _read_sections(parts), _read_extras(parts)

    def _part(self, path: str, partition: Partition) -> _Part:
        entries = [
            (self.buckets[path] % (1 << bucket)).bit_count()
            for bucket in (partition.first, partition.end, BUCKETS)
        ]
        positions = np.empty((len(entries), len(SECTIONS)), np.int32)
        with files.open_file(path) as file:
            for entry, row in zip(entries, positions, strict=True):
                _read_into(row.view(np.uint8).data, file, entry * _ENTRY_BYTES)
        first, end, lengths = positions * _WIDTHS
        offsets = (entries[-1] + 1) * _ENTRY_BYTES + lengths.cumsum() - lengths + first
        return _Part(
            path, offsets, end - first, range(*positions[:2, -1]), path in self.with_extras
        )


def _read_sections(parts: Sequence[_Part]) -> dict[str, Array]:
    ends = np.cumsum([part.sizes for part in parts], axis=0)
    arrays = [np.empty(size, np.uint8) for size in ends[-1]]
    for part, own_ends in zip(parts, ends, strict=True):
        with files.open_file(part.path) as file:
            for array, offset, size, end in zip(
                arrays, part.offsets, part.sizes, own_ends, strict=True
            ):
                _read_into(array[end - size : end].data, file, int(offset))
    return {name: array.view(SECTIONS[name]) for name, array in zip(SECTIONS, arrays, strict=True)}


def _read_into(memory: memoryview, file: io.BufferedReader, offset: int) -> None:
    file.seek(offset)
    if file.readinto(memory) < len(memory):
        raise OSError("The import's working files were cut short.")


def _read_extras(parts: Sequence[_Part]) -> pa.Table:
    if not any(part.has_extras for part in parts):
        return pa.table({})
    tables = (
        files.read_rows(f"{part.path}.extras", part.readings, EXTRAS_BATCH_ROWS)
        if part.has_extras
        else pa.table({"": pa.nulls(len(part.readings))})
        for part in parts
    )
    return pa.concat_tables(tables, promote_options="default")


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
