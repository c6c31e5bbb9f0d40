"""Keep a dataset's layers few, so that reading it after many additions costs what it did at first.

Layers of like size are merged, which writes a row again only a few times. Once the patches are a
fair part of all rows, they are folded into new shards.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from engine.backends import Backend
from engine.backends.base import MapPass
from engine.dataset.patches import latest_rows
from engine.dataset.shard import ShardFile
from engine.dataset.slabs import (
    BUCKETS,
    Layer,
    Slab,
    StoredFile,
    as_layer,
    by_bucket,
    new_name,
    size_of,
    slabs_in,
)
from engine.dataset.storage import Storage, StoredShard, tiled
from engine.dataset.store import WrittenShard, rows_a_shard
from engine.progress import Progress, part, silent

STAGE = "Compacting the dataset"
MERGED_LAYERS = 4
PATCHED_SHARE = 0.25
SLAB_BYTES = 8 * 2**20


def compacted(
    storage: Storage, folder: str, backend: Backend, progress: Progress = silent
) -> Storage:
    """The same rows and readings, with any new files in `folder`."""
    readings = _merged(storage.readings, _merge_readings, folder, backend, part(progress, 0, 0.3))
    patch_bytes, rest = sum(map(size_of, storage.patches)), part(progress, 0.3, 1)
    if patch_bytes <= PATCHED_SHARE * size_of(shard.slab for shard in storage.shards):
        patches = _merged(storage.patches, _merge_patches, folder, backend, rest)
        return replace(storage, readings=readings, patches=patches)
    job = MapPass(STAGE, partial(_fold, folder))
    folded = backend.run(job, list(enumerate(storage.sources())), rest)
    shards = tiled([shard for _, own in sorted(folded.items()) for shard in own])
    return replace(storage, readings=readings, patches=(), shards=shards)


def _merged(
    layers: tuple[Layer, ...],
    merge: Callable[[str, tuple[Sequence[Slab], int, int]], Slab | None],
    folder: str,
    backend: Backend,
    progress: Progress,
) -> tuple[Layer, ...]:
    sizes = [size_of(layer) for layer in layers]
    for start in range(len(layers) - MERGED_LAYERS + 1):
        if sizes[start] * MERGED_LAYERS <= 2 * sum(sizes[start + 1 :]):
            n_slabs = min(BUCKETS, sum(sizes[start:]) // SLAB_BYTES + 1)
            edges = np.linspace(0, BUCKETS, n_slabs + 1).astype(int).tolist()
            items = [(slabs_in(layers[start:], *ends), *ends) for ends in pairwise(edges)]
            job = MapPass(STAGE, partial(merge, folder))
            slabs = backend.run(job, list(enumerate(items)), progress)
            return (*layers[:start], as_layer(slabs))
    return layers


def _rows(slabs: Sequence[Slab], first: int, end: int) -> list[pa.Table]:
    return [rows for slab in slabs if len(rows := slab.rows_in(first, end))]


def _merge_patches(folder: str, item: tuple[Sequence[Slab], int, int]) -> Slab | None:
    if not (tables := _rows(*item)):
        return None
    rows = by_bucket(latest_rows(tables, keep_gone=True))
    return Slab(StoredFile.of_table(folder, "patch", rows, packed=False), *item[1:])


def _merge_readings(folder: str, item: tuple[Sequence[Slab], int, int]) -> Slab | None:
    if not (tables := _rows(*item)):
        return None
    return write_readings(folder, pa.concat_tables(tables, promote_options="default"), *item[1:])


def write_readings(folder: str, rows: pa.Table, first: int, end: int) -> Slab:
    """Rows of packed readings say when they start and stop. Lists are the files' other columns."""
    span = int(rows["start"].to_numpy().min()), int(rows["stop"].to_numpy().max())
    packed = any(map(pa.types.is_list, rows.schema.types))
    file = StoredFile.of_table(folder, "readings", by_bucket(rows), packed)
    return Slab(file, first, end, span=span)


def _fold(folder: str, source: ShardFile) -> list[StoredShard]:
    rows = source.load()
    assert rows.curves is not None
    most = rows_a_shard(rows.curves.shape[1], rows.attributes.num_columns, 2 * SLAB_BYTES)
    return [
        WrittenShard.write(new_name(folder, "shard", "arrow"), shard, first).stored
        for first, shard in rows.cut_by_bucket(source.buckets[0], most)
    ]
