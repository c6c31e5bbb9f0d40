"""A dataset's segments as a folder of Parquet files, which the workers write themselves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import pyarrow.parquet as pq

from engine.apply.assign import STAGE, Assignment
from engine.dataset import Dataset, DatasetWriter, ShardFile, files
from engine.growth.compute import Runner
from engine.ingest import Mapping
from engine.tree import Tree

Unseen = dict[str, Counter[str]]


@dataclass(frozen=True)
class AssignShards:
    tree: Tree
    # Without its shards.
    dataset: Dataset
    mapping: Mapping
    folder: str
    stage = STAGE

    def start(self) -> Unseen:
        return {}

    def add(self, unseen: Unseen, item: tuple[int, ShardFile], /) -> None:
        number, shard = item
        part = Dataset(self.dataset.location, self.dataset.schema, (shard,))
        assignment = Assignment(self.tree, part, self.mapping, first_row=shard.first_row + 1)
        (rows,) = assignment.frames()
        with files.create_file(part_name(self.folder, number)) as file:
            pq.write_table(rows.to_arrow(), file)
        self.merge(unseen, assignment.unseen)

    def merge(self, unseen: Unseen, other: Unseen, /) -> Unseen:
        for name, levels in other.items():
            unseen.setdefault(name, Counter()).update(levels)
        return unseen


def part_name(folder: str, number: int) -> str:
    return f"{folder}/part-{number:06}.parquet"


def write_parts(tree: Tree, data: Dataset, mapping: Mapping, folder: str, runner: Runner) -> Unseen:
    """A file a shard, named in the order of the rows."""
    job = AssignShards(tree, Dataset(data.location, data.schema, ()), mapping, folder)
    return runner.run(job, list(enumerate(data.shards)), 1.0)


def read_parts(folder: str, n_parts: int) -> Iterator[pl.DataFrame]:
    for number in range(n_parts):
        with files.open_for_arrow(part_name(folder, number)) as file:
            yield pl.DataFrame(pq.read_table(file))


def publish_parts(tree: Tree, data: Dataset, mapping: Mapping, out: str, runner: Runner) -> Unseen:
    """The files of `write_parts` in a new folder, which a failure does not leave behind."""
    with DatasetWriter(out) as writer:
        unseen = write_parts(tree, data, mapping, writer.staging, runner)
        writer.move_into_place()
    return unseen
