"""A partition's readings in memory."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from engine.ingest.cells import Coded
from engine.ingest.ledger import places
from engine.ingest.spill import GROUP, Partition, Spills
from engine.ingest.words import REACTIVE
from engine.jit import Array, kernel


@dataclass(frozen=True)
class Readings:
    """A partition in memory, by meter and then by series: a meter's register of one direction."""

    meters: pl.Series
    # The fields of GROUP, and `meter` and `series` as numbers that rise.
    groups: dict[str, Array]
    # The first reading of each series, then their number.
    starts: Array
    group: Array
    seconds: Array
    value: Array
    # Each reading's row of the two below, which stay in the order of the disk.
    position: Array
    lines: Array
    extras: pa.Table

    def __len__(self) -> int:
        return len(self.group)

    def of(self, column: str, chosen: Array | slice = slice(None)) -> Array:
        """A column of the groups, for each reading. It may be read-only."""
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
        # A scrap of a spill comes with the labels of the whole.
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
    stored, extras = spills.read(partition)
    records = stored["groups"]
    meters, meter = _ranked(stored["meter"], records["meter_bytes"])
    registers, register = _ranked(stored["register"], records["register_bytes"])
    series = (meter * (REACTIVE + 1) + records["direction"]) * len(registers) + register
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
    """The distinct texts in order, and the place of each text among them."""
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
    """Runs of stored readings, one after another: their run, time, value and position."""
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
