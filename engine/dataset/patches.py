"""Patches: the rows that later versions add to a shard's own, put in their place, or take away."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import files
from engine.dataset.columns import contiguous
from engine.dataset.slabs import BUCKET, buckets_of, by_bucket, compact_text
from engine.jit import Array

# True for a row that takes the earlier one of its meter and date away.
GONE = "gone"


def as_patch(rows: pa.Table, gone: Array) -> pa.Table:
    meters = contiguous(rows["meter"])
    buckets = buckets_of(meters.dictionary).take(meters.indices.to_numpy())
    return by_bucket(rows.append_column(GONE, [gone]).append_column(BUCKET, [buckets]))


def latest_rows(tables: Sequence[pa.Table], keep_gone: bool = False) -> pa.Table:
    """The last row of each meter and date, in their order, with the columns of the first table."""
    names = [name for name in tables[0].schema.names if name != "curve"]
    columns = {name: _joined([contiguous(table[name]) for table in tables]) for name in names}
    meters = columns["meter"]
    ranks = pc.rank(meters.dictionary).to_numpy().astype(np.int64)
    keys = (ranks.take(meters.indices.to_numpy()) << 32) + columns["date"].view("int32").to_numpy()
    order = np.argsort(keys, kind="stable")
    order = order[np.diff(keys[order], append=-1) != 0]
    if not keep_gone:
        order = order[~np.concatenate([_gone(table) for table in tables])[order]]
    columns = {name: column.take(order) for name, column in columns.items()}
    columns["meter"] = compact_text(columns["meter"])
    # Each curve is copied once, straight to its place. Those that are not wanted go to a last row.
    places = np.full(len(keys), len(order))
    places[order] = np.arange(len(order))
    points = tables[0]["curve"].type.list_size
    curves = np.empty((len(order) + 1, points), np.float32)
    starts = np.cumsum([len(table) for table in tables[:-1]], dtype=np.int64)
    for table, own in zip(tables, np.split(places, starts), strict=True):
        curves[own] = files.column_matrix(table["curve"])
    return pa.table(columns | {"curve": files.matrix_column(curves[:-1])})


def _gone(table: pa.Table) -> Array:
    return table[GONE].to_numpy() if GONE in table.schema.names else np.zeros(len(table), bool)


def _joined(arrays: Sequence[pa.Array]) -> pa.Array:
    if pa.types.is_dictionary(arrays[0].type):
        # A few rows of a patch carry the labels of all its rows, which are slow to unify.
        arrays = [compact_text(each) if len(each.dictionary) > 500 else each for each in arrays]
    return pa.concat_arrays(arrays)
