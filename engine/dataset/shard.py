"""A shard: some meters' rows, in memory or in an Arrow IPC file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa

from engine.dataset import files
from engine.dataset.columns import contiguous, encode
from engine.dataset.hashing import hash_integers, hash_text
from engine.dataset.patches import latest_rows
from engine.dataset.schema import Attribute
from engine.dataset.slabs import (
    ATTRIBUTE_PREFIX,
    BUCKETS,
    Remembering,
    Slab,
    StoredFile,
    compact_text,
    naming_damage,
    with_attributes,
)
from engine.jit import Array


@dataclass(frozen=True)
class Shard:
    """All rows of a meter are adjacent and in one shard, so counts of meters add over shards."""

    n_rows: int
    # Raw values: numbers, or text (best dictionary-encoded) or booleans for levels.
    attributes: pa.Table
    # (rows, points) float32 mean kW, NaN where missing.
    curves: Array | None = None
    # Each row's meter id, as dictionary-encoded text.
    meters: pa.DictionaryArray | None = None
    # datetime64[D]: the local day, or the Monday of a weekly curve.
    dates: Array | None = None
    weights: Array | None = None
    # This is not always the curve's sum, since the hour that autumn repeats counts twice.
    energy_kwh: Array | None = None
    # Rows without meters are told apart by these uint64 hashes, or else by their position.
    row_keys: Array | None = None
    first_row: int = 0
    # For a tree on habits: whether each row's meter has any. A dataset's own shards lack it.
    has_habits: Array | None = None

    def load(self) -> "Shard":
        return self

    def column(self, attribute: Attribute) -> Array:
        return encode(self.attributes, attribute)

    def meter_starts(self) -> Array:
        """The first row of each meter, followed by the number of rows."""
        if self.meters is None or not self.n_rows:
            return np.arange(self.n_rows + 1)
        indices = self.meters.indices.to_numpy()
        changes = np.flatnonzero(indices[1:] != indices[:-1]) + 1
        return np.concatenate(([0], changes, [self.n_rows]))

    def meter_numbers(self) -> Array:
        """Each row's meter, counted from 0 within the shard."""
        sizes = np.diff(self.meter_starts())
        return np.arange(len(sizes)).repeat(sizes)

    def meter_keys(self) -> Array:
        """A uint64 hash of each row's meter, whichever shard it is in."""
        if self.meters is not None:
            # Pieces of one table share its dictionary, so hash only the part that is in use.
            indices = self.meters.indices.to_numpy()
            first, last = (indices.min(), indices.max()) if self.n_rows else (0, -1)
            keys: Array = hash_text(self.meters.dictionary[first : last + 1]).take(indices - first)
            return keys
        if self.row_keys is not None:
            return self.row_keys
        return hash_integers(np.arange(self.first_row, self.first_row + self.n_rows))

    def select(self, rows: slice | Array) -> "Shard":
        """A run of rows (without copying), or the rows at the given positions."""

        def numpy(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        def arrow(values: pa.Array) -> pa.Array:
            return values[rows] if isinstance(rows, slice) else values.take(rows)

        return Shard(
            n_rows=len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows),
            attributes=arrow(self.attributes) if self.attributes.num_columns else self.attributes,
            curves=numpy(self.curves),
            meters=None if self.meters is None else arrow(self.meters),
            dates=numpy(self.dates),
            weights=numpy(self.weights),
            energy_kwh=numpy(self.energy_kwh),
            row_keys=numpy(self.meter_keys()) if self.meters is None else None,
            has_habits=numpy(self.has_habits),
        )

    def cut(self, rows_a_shard: int) -> list["Shard"]:
        """Pieces of about this many rows, cut between meters."""
        cuts = np.arange(0, self.n_rows, max(1, rows_a_shard))
        whole = self
        if self.meters is not None:
            starts = self.meter_starts()
            cuts = starts[np.searchsorted(starts, cuts)]
        elif self.row_keys is None:
            whole = replace(self, row_keys=self.meter_keys())
        bounds = np.unique(np.append(cuts, self.n_rows)).tolist()
        return [whole.select(slice(start, end)) for start, end in pairwise(bounds)]

    def cut_by_bucket(self, first: int, rows_a_shard: int) -> list[tuple[int, "Shard"]]:
        """Even pieces of up to about this many rows, each with the first of its buckets."""
        if self.n_rows <= rows_a_shard:
            return [(first, self)]
        buckets = (self.meter_keys() % BUCKETS).astype(np.int64)
        n_pieces = -(-self.n_rows // rows_a_shard)
        cuts = np.sort(buckets)[np.arange(1, n_pieces) * self.n_rows // n_pieces]
        edges = [first, *np.unique(cuts[cuts > buckets.min()]).tolist(), BUCKETS]
        return [
            (low, self.select(np.flatnonzero((buckets >= low) & (buckets < high))))
            for low, high in pairwise(edges)
        ]


class ShardSource(Protocol):
    """A shard in memory, or the way to one."""

    @property
    def n_rows(self) -> int: ...

    def load(self) -> Shard: ...


@dataclass(frozen=True)
class ShardFile(Remembering):
    location: str
    n_rows: int
    n_meters: int
    first_row: int = 0
    # The file's CRC-32. Scratch files have none, and nor have datasets that 0.1.0 wrote.
    checksum: int | None = None
    # What later versions have changed: other attributes, and the patches' rows of these buckets.
    attributes: StoredFile | None = None
    buckets: tuple[int, int] = (0, BUCKETS)
    patches: tuple[Slab, ...] = ()
    # Roughly what all its rows take up.
    n_bytes: int = 0
    # Whether the rows stay in memory once they are put together, for as long as this object does.
    is_held: bool = False

    @property
    def is_mapped(self) -> bool:
        """Whether the curves are those of one local file, and so take up no memory."""
        return not (self.patches or files.is_remote(self.location))

    def load(self) -> Shard:
        return self._remembered(self._read) if self.is_held else self._read()

    def put_together(self, folder: str) -> "ShardFile":
        """The same rows in one new scratch file, which needs no patches."""
        location = files.new_table(folder)
        files.write_table(location, self._table())
        return ShardFile(location, self.n_rows, self.n_meters, self.first_row, n_bytes=self.n_bytes)

    def _read(self) -> Shard:
        return as_shard(self._table(), self.first_row)

    def _table(self) -> pa.Table:
        with naming_damage(self.location, "shard"):
            table = files.read_table(self.location, self.checksum)
            table.validate()
            table = with_attributes(table, self.attributes)
            patches = (slab.rows_in(*self.buckets, again=True) for slab in self.patches)
            if later := [rows for rows in patches if len(rows)]:
                table = latest_rows([table, *later])
            if table.num_rows != self.n_rows:
                raise pa.ArrowInvalid(f"it has {table.num_rows} rows, not {self.n_rows}")
        return table


def held(shards: Sequence[ShardSource], room: int) -> Sequence[ShardSource]:
    """For work of many passes: shards are put together only once, if they fit in so many bytes."""
    changed = {
        at: each
        for at, each in enumerate(shards)
        if isinstance(each, ShardFile) and (each.patches or each.attributes) and not each.is_held
    }
    if sum(each.n_bytes for each in changed.values()) > room:
        return shards
    return [
        replace(changed[at], is_held=True) if at in changed else s for at, s in enumerate(shards)
    ]


def as_shard(table: pa.Table, first_row: int = 0) -> Shard:
    names = table.schema.names

    def numpy(name: str) -> Array | None:
        return table[name].to_numpy() if name in names else None

    attributes = [name for name in names if name.startswith(ATTRIBUTE_PREFIX)]
    return Shard(
        n_rows=table.num_rows,
        attributes=table.select(attributes).rename_columns(
            [name.removeprefix(ATTRIBUTE_PREFIX) for name in attributes]
        ),
        curves=files.column_matrix(table["curve"]) if "curve" in names else None,
        meters=contiguous(table["meter"]) if "meter" in names else None,
        dates=numpy("date"),
        weights=numpy("weight"),
        energy_kwh=numpy("energy_kwh"),
        row_keys=numpy("row_key"),
        has_habits=numpy("has_habits"),
        first_row=first_row,
    )


def as_table(shard: Shard) -> pa.Table:
    columns = {
        ATTRIBUTE_PREFIX + name: compact_text(contiguous(shard.attributes[name]))
        for name in shard.attributes.schema.names
    }
    if shard.curves is not None:
        columns["curve"] = files.matrix_column(shard.curves)
    if shard.meters is not None:
        columns["meter"] = compact_text(shard.meters)
    optional = {
        "date": shard.dates,
        "weight": shard.weights,
        "energy_kwh": shard.energy_kwh,
        "row_key": shard.row_keys,
        "has_habits": shard.has_habits,
    }
    columns |= {name: pa.array(values) for name, values in optional.items() if values is not None}
    return pa.table(columns)


def write_shard(location: str, shard: Shard) -> ShardFile:
    """Write a shard that belongs to no dataset."""
    files.write_table(location, as_table(shard))
    return ShardFile(location, shard.n_rows, len(shard.meter_starts()) - 1)
