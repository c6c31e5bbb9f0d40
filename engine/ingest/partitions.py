"""A partition's readings in memory."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from engine.ingest.ledger import places
from engine.ingest.spill import GROUP, Partition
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

    def extra(self, name: str) -> pl.Series:
        if name not in self.extras.schema.names:
            return pl.Series(name, dtype=pl.String).extend_constant(None, len(self))
        text = pl.Series(name, self.extras[name].cast(pa.large_string()))
        return text.gather(self.position)

    def reordered(self, order: Array) -> "Readings":
        """The order must keep each series in its place."""
        names = ("group", "seconds", "value", "position")
        return replace(self, **{name: getattr(self, name)[order] for name in names})


def load(part: Partition) -> Readings:
    stored = part.read()
    records = stored["groups"]
    names = {name: _texts(stored[name], records[f"{name}_bytes"]) for name in ("meter", "register")}
    meters, registers = names["meter"].unique().sort(), names["register"].rank("dense").to_numpy()
    keys = np.array([registers, records["direction"], names["meter"].rank("dense").to_numpy() - 1])
    order = np.lexsort(keys)
    groups = {name: records[name][order] for name in GROUP.names or ()}
    opens_series = np.diff(keys[:, order], prepend=-1).any(axis=0)
    groups["meter"], groups["series"] = keys[-1, order], opens_series.cumsum() - 1
    firsts = (records["count"].cumsum() - records["count"])[order]
    gathered = _gather(firsts, groups["count"], stored["seconds"], stored["value"])
    starts = np.append(0, groups["count"].cumsum())[np.append(opens_series, True)]
    return Readings(meters, groups, starts, *gathered, stored["line"], part.read_extras())


def _texts(data: Array, lengths: Array) -> pl.Series:
    bounds = pa.py_buffer(np.append(0, lengths.cumsum()))
    return pl.Series(pa.LargeStringArray.from_buffers(len(lengths), bounds, pa.py_buffer(data)))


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
