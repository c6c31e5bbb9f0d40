"""Readings on disk between passes, ordered so that any range of meters can be read back."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import files
from engine.dataset.hashing import hash_text
from engine.ingest.ledger import places
from engine.ingest.parsing.cells import Coded
from engine.ingest.parsing.vocabulary import DIRECTIONS
from engine.jit import Array, frozen, kernel

BUCKETS = 4096
PARTITION_READINGS = 400_000
# Partitions may grow by this factor, to avoid reading spills in parts smaller than this.
MAX_GROWTH, SCRAP_READINGS = 4, 2000
# These mark values that could not be read, as NaN marks a missing one.
UNREADABLE_VALUE, OVERLONG_VALUE = np.inf, -np.inf

# A group is the readings of one meter and register that share all of these fields.
GROUP = np.dtype(
    [
        *((name, np.int32) for name in ("source", "piece", "direction", "offset", "duration")),
        *((name, np.int32) for name in ("count", "meter_bytes", "register_bytes")),
        ("factor", np.float64),
        # Of readings of the same time, that of the highest rank and then version is kept.
        ("version", np.uint32),
        ("rank", np.int16),
        # The meter's own time zone, as `zones.zone_number` gives it, or 0.
        ("zone", np.int16),
        ("is_power", bool),
        ("estimated", bool),
    ]
)
# A spill file is an index, then these raw arrays, since a partition may read thousands of files.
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
class ReadingGroups:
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
    """The stretch of one spill file that belongs to a partition."""

    path: str
    # By section: the part's first byte, and its bytes.
    offsets: Array
    sizes: Array
    readings: range
    has_extras: bool


@dataclass
class Spills:
    """The spill files of an import. Each holds a block of readings, by bucket and then by group."""

    # A bit mask of each spill's buckets, by path. Paths sort in the order of the input files.
    buckets: dict[str, int] = field(default_factory=dict)
    with_extras: set[str] = field(default_factory=set)
    # The number of readings in each bucket.
    counts: Array = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))

    def merge(self, other: "Spills") -> None:
        self.buckets |= other.buckets
        self.with_extras |= other.with_extras
        self.counts += other.counts

    def write(
        self,
        path: str,
        groups: ReadingGroups,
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
        """Cut the buckets into partitions of about `size` readings each."""
        totals = np.append(0, self.counts.cumsum())
        # In a file that is ordered by time, every spill has a little of every meter.
        if sum(map(int.bit_count, self.buckets.values())) * SCRAP_READINGS > totals[-1]:
            size = min(max(size, len(self.buckets) * SCRAP_READINGS), MAX_GROWTH * size)
        cuts = np.searchsorted(totals, np.arange(size, totals[-1], size)).tolist()
        ranges = [(a, b) for a, b in pairwise([0, *cuts, BUCKETS]) if totals[b] > totals[a]]
        return [Partition(number, *bounds) for number, bounds in enumerate(ranges)]

    def read(self, partition: Partition) -> tuple[dict[str, Array], pa.Table]:
        """Read a partition's sections, and its readings' other columns."""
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
    """Return the groups' sizes in ranked order, and the order that sorts readings likewise."""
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


@dataclass(frozen=True)
class Readings:
    """A partition in memory, by meter and then by series: a meter's register of one direction."""

    meters: pl.Series
    # The fields of GROUP, and `meter` and `series` as numbers that rise.
    groups: dict[str, Array]
    # The position of each series' first reading, and lastly the number of readings.
    starts: Array
    group: Array
    seconds: Array
    value: Array
    # Each reading's row in `lines` and `extras`, which keep the order that they had on disk.
    position: Array
    lines: Array
    extras: pa.Table

    def __len__(self) -> int:
        return len(self.group)

    def of(self, column: str, chosen: Array | slice = slice(None)) -> Array:
        """Look up a field of the groups for each reading. The result may be read-only."""
        values, group = self.groups[column], self.group[chosen]
        if (values == values[0]).all():
            return np.broadcast_to(values[0], len(group))
        return values.take(group)

    def of_series(self, column: str) -> Array:
        return self.of(column, self.starts[:-1])

    def places(self, chosen: Array) -> Array:
        return places(self.of("piece", chosen), self.lines[self.position[chosen]])

    def extra(self, name: str) -> Coded:
        if name not in self.extras.schema.names:
            return Coded(np.zeros(len(self), np.int32), pl.Series([None], dtype=pl.String))
        # A small slice of a spill carries the whole spill's labels, so it is encoded afresh.
        chunks = [
            chunk.dictionary_decode().dictionary_encode()
            if len(chunk.dictionary) > len(chunk)
            else chunk
            for chunk in self.extras[name].chunks
        ]
        coded = Coded.of(pa.chunked_array(chunks), keep_words=True)
        return Coded(coded.codes.take(self.position), coded.labels)

    def reordered(self, order: Array) -> "Readings":
        """The order must keep each series in its place."""
        names = ("group", "seconds", "value", "position")
        return replace(self, **{name: getattr(self, name)[order] for name in names})


def load(spills: Spills, partition: Partition) -> Readings:
    return arrange(*spills.read(partition))


def arrange(stored: dict[str, Array], extras: pa.Table) -> Readings:
    """Order the sections that `Spills.read` gives, which stay as they are."""
    records = stored["groups"]
    meters, meter = _ranked(stored["meter"], records["meter_bytes"])
    registers, register = _ranked(stored["register"], records["register_bytes"])
    series = (meter * len(DIRECTIONS) + records["direction"]) * len(registers) + register
    order = np.argsort(series, kind="stable")
    ordered = records.take(order)
    groups = {name: ordered[name].copy() for name in GROUP.names or ()}
    opens_series = np.diff(series[order], prepend=-1) != 0
    groups["meter"], groups["series"] = meter[order], opens_series.cumsum() - 1
    firsts = (records["count"].cumsum() - records["count"])[order]
    gathered = _gather(firsts, groups["count"], stored["seconds"], stored["value"])
    starts = np.append(0, groups["count"].cumsum())[np.append(opens_series, True)]
    return Readings(meters, groups, starts, *gathered, stored["line"], extras)


def _ranked(data: Array, lengths: Array) -> tuple[pl.Series, Array]:
    """Return the distinct texts in order, and the position of each text among them."""
    if not len(data):
        return pl.Series([""]), np.zeros(len(lengths), np.int64)
    bounds = pa.py_buffer(np.append(0, lengths.cumsum()))
    texts = pa.LargeStringArray.from_buffers(len(lengths), bounds, pa.py_buffer(data))
    coded = texts.dictionary_encode()
    order = pc.sort_indices(coded.dictionary).to_numpy()
    return pl.Series(coded.dictionary.take(order)), np.argsort(order).take(coded.indices)


@kernel
def _gather(
    firsts: Array, counts: Array, seconds: Array, values: Array
) -> tuple[Array, Array, Array, Array]:
    """Copy runs of stored readings into one sequence: their run, time, value and position."""
    group, position = np.empty(len(values), np.int32), np.empty(len(values), np.int32)
    new_seconds, new_values, at = np.empty(len(values), np.int64), np.empty(len(values)), 0
    for run in range(len(firsts)):
        for row in range(firsts[run], firsts[run] + counts[run]):
            group[at], position[at] = run, row
            new_seconds[at], new_values[at] = seconds[row], values[row]
            at += 1
    return group, new_seconds, new_values, position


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
