"""Readings on disk between passes, ordered so that any range of meters can be read back."""

import io
import struct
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
from engine.jit import Array, frozen, kernel, or_empty

BUCKETS = 4096
PARTITION_READINGS = 400_000
# In a large import, partitions grow by up to this factor while there are still so many of them.
# Each costs a fixed time here and, as a shard, in every pass of a fit.
MAX_GROWTH, ENOUGH_PARTITIONS = 5, 24
# These mark values that could not be read, as NaN marks a missing one.
UNREADABLE_VALUE, OVERLONG_VALUE = np.inf, -np.inf
# The group of a reading that is not spilled.
DROPPED = -1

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
# Readings of a group whose stamps rise evenly, and whose lines do too. Most groups are one run.
RUN = np.dtype([(name, np.int64) for name in ("count", "second", "step", "line", "stride")])
# A spill file is an index, then these raw arrays, since a partition may read thousands of files.
# For each bucket that it has and for its end, the index holds a position in each section.
SECTIONS = {
    "groups": GROUP,
    "meter": np.dtype(np.uint8),
    "register": np.dtype(np.uint8),
    "runs": RUN,
    "value": np.dtype(np.float64),
}
_ENTRY = struct.Struct(f"={len(SECTIONS)}i")
# A partition reads only the batches of other columns that it needs.
EXTRAS_BATCH_ROWS = 2**15


@dataclass(frozen=True)
class ReadingGroups:
    records: Array
    meter: pa.LargeStringArray
    register: pa.LargeStringArray


@dataclass(frozen=True)
class ReadingBlock:
    """Readings in the order of their rows."""

    groups: ReadingGroups
    # Each reading's position in `groups`, or DROPPED.
    group: Array
    seconds: Array
    value: Array
    line: Array
    extras: pa.Table


@dataclass(frozen=True)
class Partition:
    """A range of buckets: all readings of some meters."""

    number: int
    first: int
    end: int


@dataclass
class Spills:
    """The spill files of an import. Each holds a block of readings, by bucket and then by group."""

    # A bit mask of each spill's buckets, by path. Paths sort in the order of the input files.
    buckets: dict[str, int] = field(default_factory=dict)
    with_extras: set[str] = field(default_factory=set)
    # Those whose values are kept as 32-bit thousandths, in half the space. Most meters count so.
    narrow: set[str] = field(default_factory=set)
    # The number of readings in each bucket.
    counts: Array = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))

    def write(self, path: str, block: ReadingBlock, bucket: int | None = None) -> None:
        """Meters are hashed into buckets, unless one is given for all."""
        groups = block.groups
        keys = hash_text(groups.meter) if bucket is None else np.full(len(groups.meter), bucket)
        buckets = (keys % BUCKETS).astype(np.int16)
        ranked = np.argsort(buckets, kind="stable")
        counts, order = _sort_by_group(or_empty(block.group, np.int32), ranked)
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
        runs, n_runs = runs_of(counts, order, block.seconds, block.line)
        lengths = records["meter_bytes"], records["register_bytes"]
        sizes = np.column_stack((np.ones_like(counts), *lengths, n_runs, counts))
        index = np.zeros((len(firsts) + 1, len(SECTIONS)), np.int32)
        index[1:] = np.add.reduceat(sizes, firsts).cumsum(axis=0)
        values = np.multiply(block.value, 1000, out=np.empty(len(block.value), np.float32))
        if ((_widened(values) == block.value) | np.isnan(values)).all():
            self.narrow.add(path)
        else:
            values = block.value
        with files.create_file(path) as file:
            for section in (index.data, records.data, *texts, runs.data, values.take(order).data):
                file.write(section)
        if block.extras.num_columns:
            files.write_table(f"{path}.extras", block.extras.take(order), EXTRAS_BATCH_ROWS)
            self.with_extras.add(path)
        present = buckets[ranked[firsts]]
        self.counts[present] += np.diff(index[:, -1])
        self.buckets[path] = sum(1 << bucket for bucket in present.tolist())

    def partitions(self, size: int, growth: int = MAX_GROWTH) -> list[Partition]:
        """Cut the buckets into partitions of about `size` readings each, or more if many."""
        totals = np.append(0, self.counts.cumsum())
        size = min(max(size, int(totals[-1]) // ENOUGH_PARTITIONS), growth * size)
        cuts = np.searchsorted(totals, np.arange(size, totals[-1], size)).tolist()
        ranges = [(a, b) for a, b in pairwise([0, *cuts, BUCKETS]) if totals[b] > totals[a]]
        return [Partition(number, *bounds) for number, bounds in enumerate(ranges)]

    def read(self, partition: Partition) -> tuple[dict[str, Array], pa.Table]:
        """Read a partition's sections, with runs as `seconds` and `line`, and its other columns."""
        wanted = (1 << partition.end) - (1 << partition.first)
        paths = sorted(path for path, buckets in self.buckets.items() if buckets & wanted)
        parts, rows = zip(*(self._part(path, partition) for path in paths), strict=True)
        *sections, values = zip(*parts, strict=True)
        stored = {
            name: np.frombuffer(b"".join(section), SECTIONS[name])
            for name, section in zip(SECTIONS, sections, strict=False)
        }
        stored["value"], at = np.empty(sum(map(len, rows))), 0
        for path, content, own in zip(paths, values, rows, strict=True):
            wide = stored["value"][at : (at := at + len(own))]
            if path in self.narrow:
                _widened(np.frombuffer(content, np.float32), wide)
            else:
                wide[:] = np.frombuffer(content)
        stored["seconds"], stored["line"] = from_runs(stored.pop("runs"))
        return stored, self._extras(dict(zip(paths, rows, strict=True)))

    def _part(self, path: str, partition: Partition) -> tuple[list[bytes], range]:
        """One spill's share of each section, and which of its readings those are."""
        entries = [
            (self.buckets[path] & (1 << bucket) - 1).bit_count()
            for bucket in (partition.first, partition.end, BUCKETS)
        ]
        sections, offset = [], (entries[-1] + 1) * _ENTRY.size
        with files.open_file(path) as file:
            bounds = [_ENTRY.unpack(_read(file, at * _ENTRY.size, _ENTRY.size)) for at in entries]
            for first, end, length, name in zip(*bounds, SECTIONS, strict=True):
                width = 4 if name == "value" and path in self.narrow else SECTIONS[name].itemsize
                sections.append(_read(file, offset + first * width, (end - first) * width))
                offset += length * width
        return sections, range(first, end)

    def _extras(self, rows: dict[str, range]) -> pa.Table:
        if self.with_extras.isdisjoint(rows):
            return pa.table({})
        tables = (
            files.read_rows(f"{path}.extras", own, EXTRAS_BATCH_ROWS)
            if path in self.with_extras
            else pa.table({"": pa.nulls(len(own))})
            for path, own in rows.items()
        )
        return pa.concat_tables(tables, promote_options="default")


def _widened(thousandths: Array, out: Array | None = None) -> Array:
    values: Array = np.divide(thousandths, 1000, out=out, dtype=np.float64)
    return values


def _read(file: io.BufferedReader, offset: int, size: int) -> bytes:
    file.seek(offset)
    if len(content := file.read(size)) < size:
        raise OSError("The import's working files were cut short.")
    return content


def _sort_by_group(group: Array, ranked: Array) -> tuple[Array, Array]:
    """Return the groups' sizes in ranked order, and the order that sorts readings likewise."""
    places, order = np.zeros(len(ranked), np.int64), np.empty(len(group), np.int64)
    _deal(group, places, order)
    counts = places[ranked]
    places[ranked] = counts.cumsum() - counts
    _deal(group, places, order)
    return counts, order[: counts.sum()]


@kernel
def _deal(group: Array, places: Array, order: Array) -> None:
    """Give each reading the next place of its group. From zero, this counts the groups."""
    for reading, own in enumerate(group):
        if own >= 0:
            order[places[own]] = reading
            places[own] += 1


def runs_of(counts: Array, order: Array, seconds: Array, lines: Array) -> tuple[Array, Array]:
    """Cut groups of so many readings, taken in `order`, into runs. Also count each group's."""
    runs, n_runs = np.empty(len(order) // 2 + len(counts), RUN), np.zeros(len(counts), np.int64)
    _find_runs(counts, order, or_empty(seconds, np.int64), or_empty(lines, np.int32), runs, n_runs)
    return runs[: n_runs.sum()], n_runs


@kernel
def _find_runs(
    counts: Array, order: Array, seconds: Array, lines: Array, runs: Array, n_runs: Array
) -> None:
    at = found = 0
    for group, count in enumerate(counts):
        end = at + count
        while at < end:
            first, second, line = at, seconds[order[at]], lines[order[at]]
            following = order[at + (at + 1 < end)]
            step, stride = seconds[following] - second, lines[following] - line
            run = runs[found]
            run.second, run.step, run.line, run.stride = second, step, line, stride
            while at < end and seconds[order[at]] == second and lines[order[at]] == line:
                at, second, line = at + 1, second + step, line + stride
            run.count, found = at - first, found + 1
            n_runs[group] += 1


def from_runs(runs: Array) -> tuple[Array, Array]:
    """Each reading's seconds and line."""
    seconds, lines = (np.empty(runs["count"].sum(), kind) for kind in (np.int64, np.int32))
    _fill_runs(frozen(runs), seconds, lines)
    return seconds, lines


@kernel
def _fill_runs(runs: Array, seconds: Array, lines: Array) -> None:
    first = 0
    for number in range(len(runs)):
        run = runs[number]
        second, step, line, stride = run.second, run.step, run.line, run.stride
        for at in range(run.count):
            # An unsigned index needs no test for wrapping, so the loop can use vectors.
            place = np.uint64(first + at)
            seconds[place], lines[place] = second + at * step, line + at * stride
        first += run.count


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
    kinds = np.int32, np.int64, np.float64, np.int32
    gathered = group, seconds, value, position = [np.empty(len(stored["value"]), k) for k in kinds]
    _gather(firsts, groups["count"], frozen(stored["seconds"]), frozen(stored["value"]), *gathered)
    starts = np.append(0, groups["count"].cumsum())[np.append(opens_series, True)]
    return Readings(meters, groups, starts, group, seconds, value, position, stored["line"], extras)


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
    firsts: Array,
    counts: Array,
    seconds: Array,
    values: Array,
    group: Array,
    new_seconds: Array,
    new_values: Array,
    position: Array,
) -> None:
    """Copy groups of stored readings into one sequence: their group, time, value and position."""
    filled = 0
    for own, first in enumerate(firsts):
        for at in range(counts[own]):
            new, old = np.uint64(filled + at), np.uint64(first + at)
            group[new], position[new] = own, old
            new_seconds[new], new_values[new] = seconds[old], values[old]
        filled += counts[own]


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
