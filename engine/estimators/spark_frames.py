"""Make shards of a Spark DataFrame. Executors write them; the driver learns only their schema."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import Attribute, Schema, Shard, ShardFile, files
from engine.dataset.columns import as_text, contiguous
from engine.dataset.shard import write_shard
from engine.dataset.store import rows_a_shard
from engine.dataset.uncertain import holds_samples
from engine.errors import InputError
from engine.estimators.rows import ByRow, as_curves, as_rows, describe_rows
from engine.estimators.tables import describe_column, require_pandas
from engine.growth.checks import MAX_LEVELS
from engine.ingest.attributes.columns import DATE
from engine.ingest.attributes.variation import Variation
from engine.jit import Array


@dataclass(frozen=True)
class ColumnRoles:
    """What the columns are for, by their names."""

    # The name of the attribute that each column becomes.
    attributes: dict[str, str]
    # The curves come as one column of lists, or as one column for each point.
    curves: tuple[str, ...]
    weights: str | None
    groups: str | None
    dates: str | None
    # Attributes whose numbers are levels: cyclic ones and classes.
    coded: frozenset[str]

    @property
    def columns(self) -> list[str]:
        others = filter(None, (self.weights, self.groups, self.dates))
        return list(dict.fromkeys([*self.attributes, *self.curves, *others]))


@dataclass
class FrameShards:
    """The shards written from a DataFrame, and what is known of their attributes."""

    shards: list[ShardFile] = field(default_factory=list)
    schema: Schema = field(default_factory=Schema)
    variations: dict[str, Variation] = field(default_factory=dict)
    # The distinct values of the attributes that have levels.
    values: dict[str, pa.Array] = field(default_factory=dict)

    def merge(self, other: "FrameShards") -> "FrameShards":
        if not (self.shards and other.shards):
            return self if self.shards else other
        if self.schema.points != other.schema.points:
            raise _uneven(self.schema.points, other.schema.points)
        self.shards += other.shards
        for name, variation in other.variations.items():
            self.variations[name].merge(variation)
        for name, values in other.values.items():
            self.values[name] = _distinct(name, pa.concat_arrays([self.values[name], values]))
        return self

    def describe(self, periods: dict[str, int]) -> tuple[Schema, list[ShardFile]]:
        def described(attribute: Attribute) -> Attribute:
            if (name := attribute.name) in self.values:
                attribute, _ = describe_column(name, self.values[name], periods.get(name))
            return self.variations[name].describe(attribute)

        firsts = accumulate((shard.n_rows for shard in self.shards), initial=0)
        return replace(self.schema, attributes=tuple(map(described, self.schema.attributes))), [
            replace(shard, first_row=row) for shard, row in zip(self.shards, firsts, strict=False)
        ]


def write_frame(frame: Any, roles: ColumnRoles, folder: str) -> FrameShards:
    require_pandas()
    from pyspark.sql.functions import col

    def column(name: str) -> Any:
        if frame.columns.count(name) != 1:
            raise InputError(
                f"X must have one column {name!r}. It has: {', '.join(frame.columns)}."
            )
        found = col(f"`{name.replace('`', '``')}`")
        # Arrow would give the date in UTC, and not in the session's zone.
        is_stamp = name == roles.dates and dict(frame.dtypes)[name].startswith("timestamp")
        return found.cast("date") if is_stamp else found

    # Spark takes dots in names for fields, so columns travel by their position.
    rows = frame.select([column(name).alias(f"c{at}") for at, name in enumerate(roles.columns)])
    if roles.groups:
        key = f"c{roles.columns.index(roles.groups)}"
        rows = rows.repartition(key).sortWithinPartitions(key)
    found = rows.mapInArrow(_PartitionWriter(roles, folder).run, "written binary").collect()
    parts = [pickle.loads(row.written) for row in found]
    for part in parts:
        if isinstance(part, InputError):
            raise part
    written: FrameShards = reduce(FrameShards.merge, parts, FrameShards())
    if not written.shards:
        raise InputError("X has no rows.")
    return written


@dataclass(frozen=True)
class _PartitionWriter:
    roles: ColumnRoles
    folder: str

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        outcome: FrameShards | InputError
        try:
            outcome = reduce(
                FrameShards.merge, map(self._write, self._tables(batches)), FrameShards()
            )
        except InputError as error:
            # If it were raised, Spark would retry in vain and then hand over only its text.
            outcome = error
        yield pa.record_batch({"written": [pickle.dumps(outcome)]})

    def _tables(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        """Join the batches into tables of about a shard's size, cut between meters."""
        held: list[pa.RecordBatch] = []
        for batch in filter(len, batches):
            held.append(batch.rename_columns(self.roles.columns))
            first = self._curves(pa.table(held[0].slice(0, 1)))
            size = rows_a_shard(0 if first is None else first.shape[1], batch.num_columns)
            if sum(map(len, held)) < size:
                continue
            table = pa.Table.from_batches(held)
            cut = len(table)
            if self.roles.groups:
                meters = table[self.roles.groups]
                cut = max(0, pc.index(meters, meters[-1]).as_py())
            if cut:
                yield table[:cut]
                held = list(filter(len, table[cut:].to_batches()))
        if held:
            yield pa.Table.from_batches(held)

    def _curves(self, table: pa.Table) -> Array | None:
        names = self.roles.curves
        if not names:
            return None
        lists = contiguous(table[names[0]])
        if len(names) > 1 or not holds_samples(lists.type):
            columns = [table[name].to_numpy() for name in names]
            return as_curves(np.column_stack(columns))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        if lengths.min() != lengths.max():
            raise _uneven(lengths.min(), lengths.max())
        points = lists.flatten().to_numpy(zero_copy_only=False)
        return as_curves(points.reshape(len(table), lengths[0]))

    def _write(self, table: pa.Table) -> FrameShards:
        roles = self.roles
        given = (
            contiguous(table[name]) if name else None
            for name in (roles.weights, roles.groups, roles.dates)
        )
        attributes = table.select(list(roles.attributes)).rename_columns(roles.attributes)
        stored = pa.table(
            {
                name: as_text(contiguous(column)) if name in roles.coded else column
                for name, column in zip(attributes.column_names, attributes.columns, strict=True)
            }
        )
        schema, rows = describe_rows(as_rows(stored, self._curves(table), ByRow(*given)), None)
        return FrameShards(
            [write_shard(files.new_table(self.folder), rows)],
            schema,
            {each.name: _variation(rows, each) for each in schema.attributes},
            {
                each.name: _distinct(each.name, contiguous(attributes[each.name]))
                for each in schema.attributes
                if not (each.kind == "numeric" or each.uncertainty)
            },
        )


def _variation(rows: Shard, attribute: Attribute) -> Variation:
    """`attribute` describes these rows alone."""
    variation = Variation(attribute.has_missing, attribute.varies_by == "meter", None)
    if rows.dates is None:
        return variation
    values = pl.Series("value", contiguous(rows.attributes[attribute.name]))
    if values.dtype.is_nested():
        return variation
    values = values.cast(pl.Float64 if attribute.kind == "numeric" else pl.String)
    variation.by_date = pl.DataFrame()
    variation.merge(Variation(by_date=pl.DataFrame({DATE: rows.dates, "value": values})))
    return variation


def _distinct(name: str, values: pa.Array) -> pa.Array:
    distinct = values.unique().drop_null()
    if len(distinct) > MAX_LEVELS:
        raise InputError(
            f"{name!r} has over {MAX_LEVELS:,} levels, the most that a tree can take. "
            "Group its levels, or drop the column."
        )
    return distinct


def _uneven(points: int, other_points: int) -> InputError:
    return InputError(f"`Y` has curves of {points} points and of {other_points}.")
