"""Which files make up one version of a dataset, and how its manifest lists them."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engine.dataset.shard import ShardFile
from engine.dataset.slabs import BUCKETS, Layer, Slab, StoredFile, slabs_in

LAYERED = ("patches", "readings", "meters")


@dataclass(frozen=True)
class StoredShard:
    """A shard's own slab, and how many rows and meters it has once it is patched."""

    slab: Slab
    n_rows: int
    n_meters: int


@dataclass(frozen=True)
class Storage:
    shards: tuple[StoredShard, ...] = ()
    # Each of these has its oldest layer first. Only an import of readings makes any.
    patches: tuple[Layer, ...] = ()
    # The readings as the files gave them, and what is known of each meter, for additions.
    readings: tuple[Layer, ...] = ()
    meters: tuple[Layer, ...] = ()
    # Any other files, by what they are for.
    kept: dict[str, StoredFile] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return sum(shard.n_rows for shard in self.shards)

    def sources(self) -> tuple[ShardFile, ...]:
        """The shards as passes read them."""
        found, first_row = [], 0
        for shard in (shard for shard in self.shards if shard.n_rows):
            slab, file = shard.slab, shard.slab.file
            patches = slabs_in(self.patches, slab.first, slab.end)
            shares = (
                (min(slab.end, own.end) - max(slab.first, own.first)) / (own.end - own.first)
                for own in patches
            )
            patched = sum(
                share * own.file.n_bytes for share, own in zip(shares, patches, strict=True)
            )
            found.append(
                ShardFile(
                    *(file.location, shard.n_rows, shard.n_meters, first_row, file.checksum),
                    attributes=slab.attributes,
                    buckets=(slab.first, slab.end),
                    patches=tuple(patches),
                    n_bytes=file.n_bytes + int(patched),
                )
            )
            first_row += shard.n_rows
        return tuple(found)

    def files(self) -> Iterator[StoredFile]:
        layers = (layer for name in LAYERED for layer in getattr(self, name))
        for slab in (*(each.slab for each in self.shards), *slabs_in(layers, 0, BUCKETS)):
            yield from filter(None, (slab.file, slab.attributes))
        yield from self.kept.values()

    def listed(self, entry: Callable[[StoredFile], dict[str, Any]]) -> dict[str, Any]:
        """The manifest's part, given how it is to name each file."""

        def of_slab(slab: Slab) -> dict[str, Any]:
            more = {"attributes": slab.attributes and entry(slab.attributes), "span": slab.span}
            own = entry(slab.file) | {"buckets": [slab.first, slab.end]}
            return own | {name: value for name, value in more.items() if value}

        return {
            "shards": [
                of_slab(each.slab) | {"rows": each.n_rows, "meters": each.n_meters}
                for each in self.shards
            ],
            **{name: [[*map(of_slab, layer)] for layer in getattr(self, name)] for name in LAYERED},
            "kept": {name: entry(file) for name, file in self.kept.items()},
        }

    @classmethod
    def of_manifest(cls, manifest: dict[str, Any], folder: str) -> "Storage":
        """Format 1 lists only the shards, by their files, rows and meters."""

        def file(entry: dict[str, Any]) -> StoredFile:
            name = entry["file"]
            parent = posixpath.dirname(folder) if name.startswith("../") else folder
            location = f"{parent}/{name.removeprefix('../')}"
            return StoredFile(location, entry.get("crc32"), entry.get("bytes", 0))

        def slab(entry: dict[str, Any]) -> Slab:
            first, end = entry.get("buckets", (0, BUCKETS))
            attributes = file(entry["attributes"]) if "attributes" in entry else None
            span = (entry["span"][0], entry["span"][1]) if "span" in entry else None
            return Slab(file(entry), first, end, attributes, span)

        patches, readings, meters = (
            tuple(tuple(map(slab, layer)) for layer in manifest.get(name, ())) for name in LAYERED
        )
        shards = (StoredShard(slab(own), own["rows"], own["meters"]) for own in manifest["shards"])
        kept = {name: file(entry) for name, entry in manifest.get("kept", {}).items()}
        return cls(tuple(shards), patches, readings, meters, kept)


def tiled(shards: Sequence[StoredShard]) -> tuple[StoredShard, ...]:
    """Widen the shards' ranges of buckets until they meet, so that a new meter has a shard."""
    edges = [0, *(shard.slab.first for shard in shards[1:]), BUCKETS]
    return tuple(
        replace(shard, slab=replace(shard.slab, first=edges[at], end=edges[at + 1]))
        for at, shard in enumerate(shards)
    )
