"""The shards that an import's workers have written, and what the dataset records of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from engine.dataset import Attribute, DatasetWriter, Shard
from engine.dataset.store import WrittenShard, rows_a_shard
from engine.errors import InputError
from engine.ingest.attributes.joins import AttributeTable, way_out
from engine.ingest.attributes.variation import Variation
from engine.ingest.ledger import EXAMPLES
from engine.ingest.results import Join


@dataclass
class ShardOutput:
    shards: dict[tuple[int, int], WrittenShard] = field(default_factory=dict)
    variations: dict[str, Variation] = field(default_factory=dict)
    # For each attribute table: how many rows it has no match for, and some of their keys.
    unmatched: Counter[int] = field(default_factory=Counter)
    unmatched_keys: dict[int, list[str]] = field(default_factory=dict)

    @property
    def in_order(self) -> list[WrittenShard]:
        return [shard for _, shard in sorted(self.shards.items())]

    @property
    def n_rows(self) -> int:
        return sum(shard.stored.n_rows for shard in self.shards.values())

    @property
    def n_meters(self) -> int:
        return sum(shard.stored.n_meters for shard in self.shards.values())

    def join(self, frame: pl.DataFrame, tables: Sequence[AttributeTable]) -> pl.DataFrame:
        for number, table in enumerate(tables):
            frame, unmatched = table.join(frame)
            self.add_unmatched(number, len(unmatched), table.examples(unmatched))
        return frame

    def write(self, folder: str, partition: int, rows: Shard, bucket: int | None = None) -> None:
        """Given the partition's first `bucket`, each shard has a range of buckets."""
        points = 0 if rows.curves is None else rows.curves.shape[1]
        most = rows_a_shard(points, rows.attributes.num_columns)
        if bucket is None or rows.meters is None:
            pieces = [(0, shard) for shard in rows.cut(most)]
        else:
            pieces = rows.cut_by_bucket(bucket, most)
        for number, (first, shard) in enumerate(pieces):
            location = f"{folder}/{partition:04}-{number:04}.arrow"
            # Rows without meters are told apart by their position in the whole dataset.
            written = WrittenShard.write(location, replace(shard, row_keys=None), first)
            self.shards[partition, number] = written

    def merge(self, other: "ShardOutput") -> None:
        self.shards |= other.shards
        for name, variation in other.variations.items():
            self.variations.setdefault(name, Variation()).merge(variation)
        for table, keys in other.unmatched_keys.items():
            self.add_unmatched(table, other.unmatched[table], keys)

    def hand_to(self, writer: DatasetWriter) -> None:
        for shard in self.in_order:
            writer.adopt(shard)

    def described(self, attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
        found = self.variations
        return tuple(found[a.name].describe(a) if a.name in found else a for a in attributes)

    def checked_joins(self, tables: Sequence[AttributeTable], n_rows: int) -> list[Join]:
        joins = []
        for number, table in enumerate(tables):
            lacking, keys = self.unmatched[number], self.unmatched_keys[number]
            if lacking == n_rows:
                raise InputError(
                    f"{table.name} matches no curve: its {' and '.join(map(repr, table.headers))} "
                    f"has none of {'; '.join(keys)}.{way_out(table.name)}"
                )
            joins.append(
                Join(file=table.name, on=table.headers, unmatched_curves=lacking, examples=keys)
            )
        return joins

    def add_unmatched(self, table: int, rows: int, keys: list[str]) -> None:
        self.unmatched[table] += rows
        self.unmatched_keys[table] = sorted({*self.unmatched_keys.get(table, []), *keys})[:EXAMPLES]
