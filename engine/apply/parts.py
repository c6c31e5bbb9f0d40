"""A dataset's segments as a folder of Parquet files, which the workers write themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl
import pyarrow.parquet as pq

from engine.apply.assign import STAGE, Assignment
from engine.apply.counts import UnmatchedCounts
from engine.dataset import Dataset, DatasetWriter, ShardFile, files
from engine.dataset.storage import Storage
from engine.growth.compute import Runner


@dataclass(frozen=True)
class AssignShards:
    # Its source is a dataset without the shards.
    assignment: Assignment
    folder: str
    stage = STAGE

    def start(self) -> UnmatchedCounts:
        return UnmatchedCounts()

    def add(self, counts: UnmatchedCounts, item: tuple[int, ShardFile], /) -> None:
        number, shard = item
        part = replace(_dataset_of(self.assignment), shards=(shard,))
        assignment = replace(
            self.assignment, source=part, counts=UnmatchedCounts(), first_row=shard.first_row + 1
        )
        (rows,) = assignment.unchecked_frames()
        with files.create_file(part_name(self.folder, number)) as file:
            pq.write_table(rows.to_arrow(), file)
        counts.merge(assignment.counts)

    def merge(self, counts: UnmatchedCounts, other: UnmatchedCounts, /) -> UnmatchedCounts:
        counts.merge(other)
        return counts


def _dataset_of(assignment: Assignment) -> Dataset:
    assert isinstance(assignment.source, Dataset)
    return assignment.source


def part_name(folder: str, number: int) -> str:
    return f"{folder}/part-{number:06}.parquet"


def write_parts(assignment: Assignment, folder: str, runner: Runner) -> UnmatchedCounts:
    """A file a shard, named in the order of the rows."""
    data = _dataset_of(assignment)
    bare, keys = (
        replace(data, shards=(), origin={}, storage=Storage()),
        assignment.dataset_keys(data, runner),
    )
    job = AssignShards(replace(assignment, source=bare, keys=keys), folder)
    counts = runner.run(job, list(enumerate(data.shards)), 1.0)
    counts.refuse_gaps("The dataset")
    return counts


def read_parts(folder: str, n_parts: int) -> Iterator[pl.DataFrame]:
    for number in range(n_parts):
        with files.open_for_arrow(part_name(folder, number)) as file:
            yield pl.DataFrame(pq.read_table(file))


def publish_parts(assignment: Assignment, out: str, runner: Runner) -> UnmatchedCounts:
    """The files of `write_parts` in a new folder, which a failure does not leave behind."""
    with DatasetWriter(out, runner.on_a_cluster) as writer:
        counts = write_parts(assignment, writer.staging, runner)
        writer.move_into_place()
    return counts
