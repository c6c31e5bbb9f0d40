"""Give a dataset's rows other attributes, and leave its curves in the files that they are in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from engine.backends import Backend
from engine.backends.base import MapPass
from engine.dataset.shard import Shard, as_shard, as_table
from engine.dataset.slabs import Slab, StoredFile
from engine.dataset.storage import Storage
from engine.progress import Progress

# Gives the same rows with their new attributes and weights.
Restate = Callable[[Shard], Shard]


def restated(
    storage: Storage, restate: Restate, folder: str, backend: Backend, progress: Progress
) -> Storage:
    """`restate` also sees rows that later patches have replaced or taken away."""
    slabs = [shard.slab for shard in storage.shards]
    slabs += [slab for layer in storage.patches for slab in layer]
    job = MapPass("Changing the attributes", partial(_restated, restate, folder))
    found = backend.run(job, list(enumerate(slabs)), progress)
    newer = {slab: replace(slab, attributes=found[at]) for at, slab in enumerate(slabs)}
    return replace(
        storage,
        shards=tuple(replace(shard, slab=newer[shard.slab]) for shard in storage.shards),
        patches=tuple(tuple(newer[slab] for slab in layer) for layer in storage.patches),
    )


def _restated(restate: Restate, folder: str, slab: Slab) -> StoredFile | None:
    before = as_shard(slab.table())
    old, new = (
        as_table(Shard(rows.n_rows, rows.attributes, weights=rows.weights))
        for rows in (before, restate(before))
    )
    return slab.attributes if new == old else StoredFile.of_table(folder, "attributes", new, True)
