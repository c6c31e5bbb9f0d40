"""A shard: some meters' rows, in memory or in an Arrow IPC file."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa

from engine.dataset import files
from engine.dataset.columns import contiguous, encode
from engine.dataset.hashing import hash_integers, hash_text
from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.jit import Array

# Keeps users' column names apart from the shard's own.
ATTRIBUTE_PREFIX = "attribute:"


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


class ShardSource(Protocol):
    """A shard in memory, or the way to one."""

    @property
    def n_rows(self) -> int: ...

    def load(self) -> Shard: ...


@dataclass(frozen=True)
class ShardFile:
    location: str
    n_rows: int
    n_meters: int
    first_row: int = 0
    # The file's CRC-32. Scratch files have none, and nor have datasets that 0.1.0 wrote.
    checksum: int | None = None

    def load(self) -> Shard:
        try:
            table = files.read_table(self.location, self.checksum)
            table.validate()
            if table.num_rows != self.n_rows:
                raise pa.ArrowInvalid(f"it has {table.num_rows} rows, not {self.n_rows}")
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"The shard {self.location} is damaged or gone: {error}") from error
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
            first_row=self.first_row,
        )


def write_shard(location: str, shard: Shard) -> ShardFile:
    """Any process may write a shard; `DatasetWriter.adopt` makes it part of a dataset."""
    columns = {
        ATTRIBUTE_PREFIX + name: _compact(contiguous(shard.attributes[name]))
        for name in shard.attributes.schema.names
    }
    if shard.curves is not None:
        columns["curve"] = files.matrix_column(shard.curves)
    if shard.meters is not None:
        columns["meter"] = _compact(shard.meters)
    optional = {
        "date": shard.dates,
        "weight": shard.weights,
        "energy_kwh": shard.energy_kwh,
        "row_key": shard.row_keys,
        "has_habits": shard.has_habits,
    }
    columns |= {name: pa.array(values) for name, values in optional.items() if values is not None}
    files.write_table(location, pa.table(columns))
    return ShardFile(location, shard.n_rows, len(shard.meter_starts()) - 1)


def _compact(column: pa.Array) -> pa.Array:
    """Text as a dictionary of only the values that this shard holds."""
    if pa.types.is_dictionary(column.type):
        used = column.indices.dictionary_encode()
        labels = column.dictionary.cast(pa.string()).take(used.dictionary)
        return pa.DictionaryArray.from_arrays(used.indices, labels)
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string()).dictionary_encode()
    return column
