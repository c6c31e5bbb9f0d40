"""A dataset's readings as the files gave them, before anything was decided about them.

They are kept as tables of runs. A run is up to RUN readings of one spill's group: the group's
fields, its first and last stamp, the packed readings, and the files' other columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset.columns import contiguous
from engine.dataset.compaction import write_readings
from engine.dataset.slabs import BUCKET, Layer, Slab, buckets_of, slabs_in
from engine.ingest.kept.packing import pack, unpack
from engine.ingest.parsing.zones import zone_names, zone_number
from engine.ingest.readings.spill import GROUP, Partition, Spills
from engine.jit import Array

RUN = 512
TEXTS = ("meter", "register")
FIELDS = [name for name in GROUP.names or () if not name.endswith(("_bytes", "zone"))]
# Another column is two lists a run: its cells where they change, and how many readings have each.
CELLS, REPEATS = "cells:", "repeats:"
NEVER = 2**62

# What `Spills.read` gives.
Sections = tuple[dict[str, Array], pa.Table]


@dataclass
class KeptReadings(Spills):
    """Stands in for the spills of one import of all the dataset's files."""

    layers: tuple[Layer, ...] = ()

    def read(self, partition: Partition) -> Sections:
        slabs = slabs_in(self.layers, partition.first, partition.end)
        return unpacked(joined([slab.rows_in(partition.first, partition.end) for slab in slabs]))


def keep_readings(folder: str, partition: Partition, sections: Sections) -> Slab:
    return write_readings(folder, packed(*sections), partition.first, partition.end)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def packed(stored: dict[str, Array], extras: pa.Table) -> pa.Table:
    groups = stored["groups"]
    sizes = groups["count"].astype(np.int64)
    n_runs = -(-sizes // RUN)
    group = np.arange(len(groups)).repeat(n_runs)
    within = np.arange(len(group)) - (n_runs.cumsum() - n_runs)[group]
    counts = np.minimum(RUN, sizes[group] - within * RUN).astype(np.int32)
    firsts = counts.cumsum() - counts
    columns = {name: groups[name][group] for name in FIELDS} | {"count": counts}
    for name in TEXTS:
        bounds = np.append(0, groups[f"{name}_bytes"].cumsum(dtype=np.int64))
        columns[name] = _of_bytes(pa.large_string(), bounds, stored[name]).take(group)
    if groups["zone"].any():
        # A zone's number changes with the list of zones, so its name is kept.
        columns["zone"] = pa.array(zone_names()).take(groups["zone"][group])
    data, bounds, spans = pack(counts, stored["seconds"], stored["value"], stored["line"])
    columns |= {
        BUCKET: buckets_of(columns["meter"]),
        "start": spans[0],
        "stop": spans[1],
        "readings": _of_bytes(pa.large_binary(), bounds, data),
    }
    for name in filter(None, extras.schema.names):
        cells = pa.concat_arrays(
            [chunk.cast(pa.large_string()) for chunk in extras[name].chunks]
        ).fill_null("")
        is_new = np.append(True, pc.not_equal(cells[1:], cells[:-1]).to_numpy(False))
        is_new[firsts] = True
        changes = np.flatnonzero(is_new)
        offsets = np.append(np.searchsorted(changes, firsts), len(changes)).astype(np.int32)
        repeats = np.diff(changes, append=len(cells)).astype(np.int16)
        columns[CELLS + name] = pa.ListArray.from_arrays(offsets, cells.take(changes))
        columns[REPEATS + name] = pa.ListArray.from_arrays(offsets, repeats)
    return pa.table(columns)


def _of_bytes(kind: pa.DataType, bounds: Array, data: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(bounds) - 1, buffers)


def _bytes_of(column: pa.ChunkedArray) -> tuple[Array, Array]:
    """The column's bytes, and the bounds of each row's."""
    array = contiguous(column)
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds


def unpacked(runs: pa.Table) -> Sections:
    """All readings or, if the runs have the columns `low` and `high`, those stamped between."""
    counts = runs["count"].to_numpy()
    lows, highs = (
        runs[name].to_numpy() if name in runs.schema.names else np.full(len(runs), end)
        for name, end in (("low", -NEVER), ("high", NEVER))
    )
    seconds, value, line, positions, kept = unpack(
        *_bytes_of(runs["readings"]), counts, lows, highs
    )
    used = np.flatnonzero(kept)
    groups = np.zeros(len(used), GROUP)
    for name in FIELDS:
        groups[name] = runs[name].to_numpy()[used]
    groups["count"] = kept[used]
    if "zone" in runs.schema.names:
        zones = contiguous(runs["zone"]).fill_null("").dictionary_encode()
        numbers = np.array([zone_number(name) for name in zones.dictionary.to_pylist()])
        groups["zone"] = numbers[zones.indices.to_numpy()[used]]
    stored = {"groups": groups, "seconds": seconds, "value": value, "line": line}
    for name in TEXTS:
        data, bounds = _bytes_of(runs[name].take(used))
        stored[name], groups[f"{name}_bytes"] = data[bounds[0] : bounds[-1]], np.diff(bounds)
    names = [name.removeprefix(CELLS) for name in runs.schema.names if name.startswith(CELLS)]
    return stored, pa.table({name: _column(runs, name, counts, positions) for name in names})


def _column(runs: pa.Table, name: str, counts: Array, positions: Array) -> pa.DictionaryArray:
    """An empty label stands for a missing cell, and for a file without the column."""
    cells, repeats = (contiguous(runs[prefix + name]) for prefix in (CELLS, REPEATS))
    coded = pa.concat_arrays([pa.array([""], pa.large_string()), cells.flatten()])
    coded = coded.dictionary_encode()
    codes = np.zeros(counts.sum(), np.int32)
    has_column = cells.is_valid().to_numpy(zero_copy_only=False).repeat(counts)
    codes[has_column] = coded.indices.to_numpy()[1:].repeat(repeats.flatten().to_numpy())
    return pa.DictionaryArray.from_arrays(codes[positions], coded.dictionary)
