"""Check the arrays that a Python user hands over, and make shards of them."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from engine.backends.cores import available_cores
from engine.dataset import Attribute, Schema, Shard
from engine.dataset.columns import as_text, contiguous
from engine.dataset.hashing import mix_into
from engine.dataset.schema import VariesBy
from engine.dataset.store import rows_a_shard
from engine.errors import InputError
from engine.estimators.tables import as_column, describe_column, periods_by_name
from engine.intrinsics import empty, zeros
from engine.jit import Array, frozen, kernel

LEAST_ROWS_A_THREAD = 2000
# Shards in memory are this many times as large as those on disk, since each further shard moves
# every node's histogram through the cache once more.
SHARD_SIZE_IN_MEMORY = 3


class ByRow(NamedTuple):
    """The optional arguments of `fit` that give a value for each row, as the user passed them."""

    sample_weight: Any = None
    groups: Any = None
    dates: Any = None


def as_rows(table: pa.Table, curves: Array | None, by_row: ByRow) -> Shard:
    """All rows as one shard, with each meter's rows brought together."""
    rows = in_given_order(table, curves, by_row)
    if rows.meters is not None and len(rows.meter_starts()) - 1 > len(rows.meters.dictionary):
        return rows.select(rows.meters.indices.to_numpy().argsort(kind="stable"))
    return rows


def in_given_order(table: pa.Table, curves: Array | None, by_row: ByRow) -> Shard:
    n_rows, (weights, groups, dates) = table.num_rows, by_row
    if not n_rows:
        raise InputError("X has no rows.")
    rows = Shard(
        n_rows,
        table,
        curves=curves,
        meters=None if groups is None else _as_meters(groups),
        dates=None if dates is None else _as_dates(dates),
        weights=None if weights is None else _as_numbers(weights, "sample_weight"),
    )
    given = {"Y": curves, **ByRow(rows.weights, rows.meters, rows.dates)._asdict()}
    for name, values in given.items():
        if values is not None and name != "Y" and getattr(values, "ndim", 1) != 1:
            raise InputError(f"`{name}` must hold one value a row, not be of shape {values.shape}.")
        if values is not None and len(values) != n_rows:
            raise InputError(f"X has {n_rows:,} rows, but `{name}` has {len(values):,}.")
    return rows


def describe_rows(rows: Shard, cyclic: Mapping[Any, int] | None) -> tuple[Schema, Shard]:
    """The rows' schema, and the rows with encoded columns and a key for each."""
    names = rows.attributes.schema.names
    periods = periods_by_name(cyclic, names)
    meter_sizes = None if rows.meters is None else np.diff(rows.meter_starts())

    def describe(name: str) -> tuple[Attribute, pa.Array]:
        column = contiguous(rows.attributes[name])
        attribute, column = describe_column(name, column, periods.get(name))
        varies_by = _varies_by(rows, attribute, column, meter_sizes)
        return replace(attribute, varies_by=varies_by), column

    with ThreadPoolExecutor(available_cores()) as pool:
        attributes, columns = zip(*pool.map(describe, names), strict=True)
    rows = replace(rows, attributes=pa.table(columns, names))
    schema = Schema(
        attributes,
        points=0 if rows.curves is None else rows.curves.shape[1],
        has_meters=rows.meters is not None,
        has_dates=rows.dates is not None,
        has_weights=rows.weights is not None,
        default_scale="none",
    )
    if rows.meters is None:
        rows = replace(rows, row_keys=_row_keys(rows, schema))
    return schema, rows


def cut_for_threads(rows: Shard, n_threads: int) -> list[Shard]:
    """An equal number of shards for each thread."""
    points = 0 if rows.curves is None else rows.curves.shape[1]
    n_threads = max(1, min(n_threads, rows.n_rows // LEAST_ROWS_A_THREAD))
    rounds = -(-rows.n_rows // (n_threads * SHARD_SIZE_IN_MEMORY * rows_a_shard(points, 0)))
    return rows.cut(-(-rows.n_rows // (n_threads * rounds)))


def _as_numbers(values: Any, name: str) -> Array:
    try:
        numbers = np.asarray(values)
        is_float = numbers.dtype in (np.float32, np.float64)
        return numbers if is_float else numbers.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must hold only numbers: {error}") from error


def as_curves(values: Any) -> Array:
    if values is None:
        raise InputError("`Y` is missing: give a curve for each row of X.")
    curves = _as_numbers(values, "Y")
    if curves.ndim not in (1, 2) or 0 in curves.shape[1:]:
        raise InputError(f"`Y` must be of shape (rows, points), not {curves.shape}.")
    return frozen(curves if curves.ndim == 2 else curves[:, None])


def _as_meters(groups: Any) -> pa.DictionaryArray:
    column = as_column(groups, "`groups`")
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode()
    ids = as_text(encoded.dictionary)
    if encoded.null_count or ids.null_count:
        raise InputError("`groups` has a missing meter id.")
    return pa.DictionaryArray.from_arrays(encoded.indices, ids)


def _as_dates(values: Any) -> Array:
    column = as_column(values, "`dates`")
    try:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.cast(pa.timestamp("s"))
        days = column.cast(pa.date32(), safe=False)
    except pa.ArrowException as error:
        raise InputError(f"`dates` must hold dates: {error}") from error
    if days.null_count:
        raise InputError("`dates` has a missing date.")
    return np.asarray(days.to_numpy(zero_copy_only=False), "datetime64[D]")


def _varies_by(
    rows: Shard, attribute: Attribute, column: pa.Array, meter_sizes: Array | None
) -> VariesBy:
    if meter_sizes is None and rows.dates is None:
        return "row"
    values = _comparable(replace(rows, attributes=pa.table([column], [attribute.name])), attribute)
    if meter_sizes is not None and _is_constant_in_runs(values, meter_sizes):
        return "meter"
    if rows.dates is not None and _is_constant_by_day(values, frozen(rows.dates.view(np.int64))):
        return "date"
    return "row"


def _comparable(rows: Shard, attribute: Attribute) -> Array:
    """Integers that are equal where the values are, missing ones included."""
    values = rows.column(attribute)
    if attribute.kind != "numeric":
        return frozen(values)
    if attribute.has_missing:
        values = np.where(np.isnan(values), np.nan, values)
    return frozen(values.view(np.int64))


def _row_keys(rows: Shard, schema: Schema) -> Array:
    """Tell rows apart by what they hold, so that folds and samples ignore their order.

    Identical rows are different meters all the same, and are told apart by counting them.
    """
    keys = np.zeros(rows.n_rows, np.uint64)
    for attribute in schema.attributes:
        if attribute.kind == "numeric":
            mix_into(keys, _comparable(rows, attribute))
    if _are_distinct(keys):
        return keys
    for attribute in schema.attributes:
        if attribute.kind != "numeric":
            mix_into(keys, _comparable(rows, attribute))
    if rows.curves is not None:
        lowest = np.fmin.reduce(rows.curves).astype(np.float64)
        mix_into(keys, frozen(_fingerprints(frozen(rows.curves), lowest)))
    if not _are_distinct(keys):
        order = keys.argsort()
        ordered = keys.take(order)
        copy_number = np.empty(rows.n_rows, np.int64)
        copy_number[order] = np.arange(rows.n_rows) - np.searchsorted(ordered, ordered)
        mix_into(keys, frozen(copy_number))
    return keys


def _are_distinct(keys: Array) -> bool:
    ordered = np.sort(keys)
    return not (ordered[1:] == ordered[:-1]).any()


@kernel
def _fingerprints(curves: Array, lowest: Array) -> Array:
    """A number for each curve, which shifting all curves does not change."""
    fingerprints = zeros(len(curves), np.int64)
    heights = empty(len(lowest), np.float64)
    bits = heights.view(np.int64)
    for row in range(len(curves)):
        for slot in range(len(lowest)):
            height = curves[row, slot] - lowest[slot]
            heights[slot] = height if height == height else -1.0
        total = 0
        for slot in range(len(lowest)):
            total += (bits[slot] ^ (bits[slot] >> 29)) * (2 * slot + 1)
        fingerprints[row] = total
    return fingerprints


@kernel
def _is_constant_in_runs(values: Array, sizes: Array) -> bool:
    start = 0
    for size in sizes:
        run = values[start : start + size]
        n_different = 0
        for index in range(len(run)):
            n_different += run[index] != run[0]
        if n_different:
            return False
        start += size
    return True


@kernel
def _is_constant_by_day(values: Array, days: Array) -> bool:
    first = days.min()
    row_of_day = np.full(days.max() - first + 1, -1)
    for row in range(len(values)):
        day = days[row] - first
        if row_of_day[day] < 0:
            row_of_day[day] = row
        elif values[row] != values[row_of_day[day]]:
            return False
    return True
