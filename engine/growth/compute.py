"""Where and how a fit runs. None of it changes the tree."""

import os
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, get_args

import pyarrow as pa

from engine.backends import Backend, Pass, ThreadBackend
from engine.backends.base import Accumulator, Item, MapPass
from engine.dataset import Schema, Shard, ShardFile, ShardSource, files
from engine.dataset.shard import held, write_shard
from engine.errors import BackendError, InputError
from engine.progress import Progress, part, silent
from engine.settings import check_choice

Schedule = Literal["hybrid", "read", "write", "vertical"]

DEFAULT_MEMORY = 2**30
# What Python, its libraries and the compiled kernels take, with the working space of a pass.
PROGRAM_BYTES = 512 * 2**20
# A budget that cannot hold the program too still gives a fit this much, or all that it has.
LEAST_ROOM = 256 * 2**20


def parse_memory(size: str | int | None) -> int:
    """Bytes, from a number of bytes or text such as `256MB`."""
    if size is None:
        return DEFAULT_MEMORY
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", str(size).lower())
    if not match:
        raise InputError(f"Cannot read the memory budget {size!r}: write it like 256MB or 2GB.")
    return int(float(match[1]) * 1024 ** ["", "k", "m", "g", "t"].index(match[2]))


@dataclass(frozen=True)
class Compute:
    backend: Backend = field(default_factory=ThreadBackend)
    # The budget in bytes for a whole fit, beside the rows that it is given.
    memory: int = DEFAULT_MEMORY
    schedule: Schedule = "hybrid"
    # A folder for temporary files that every worker can reach. By default it is the system's
    # own or, where workers are on other machines, the one that holds the dataset.
    scratch: str | Path | None = None
    # Whether class trees skip the thresholds that cannot win.
    shortcuts: bool = True

    def __post_init__(self) -> None:
        check_choice("schedule", self.schedule, get_args(Schedule))

    @property
    def room_for_bins(self) -> int:
        """The bytes of binned rows that may stay in memory, instead of in scratch files."""
        return max(min(self.memory, LEAST_ROOM), (self.memory - PROGRAM_BYTES) // 2)

    def room_for_sums(self, held_bytes: int) -> int:
        """The bytes left for the nodes' histograms, counting every worker's copy."""
        return max(min(self.memory, LEAST_ROOM), self.memory - PROGRAM_BYTES - held_bytes)


@dataclass
class Usage:
    """What a fit or an analysis has cost so far."""

    passes: int = 0
    # The size of the shards that were scanned, although a pass skips rows that it does not need.
    bytes_read: int = 0
    # The size of the scratch shards that hold some nodes' rows.
    bytes_written: int = 0
    split_attributes: bool = False
    # Candidate thresholds of a class tree, and the gains and bounds worked out to choose one.
    cuts: int = 0
    evaluations: int = 0


class Runner:
    """Runs one piece of work's passes, counts them, and removes its scratch files at the end."""

    def __init__(self, compute: Compute | None = None, progress: Progress = silent) -> None:
        self.compute = compute or Compute()
        self.usage = Usage()
        self._progress = progress
        self._left = 0.0, 1.0
        self._scratch_parent = self.compute.scratch
        self._scratch: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._scratch is not None:
            files.remove_folder(self._scratch.rpartition("/")[0])

    @property
    def on_a_cluster(self) -> bool:
        return not self.compute.backend.on_this_machine

    @property
    def schedule_used(self) -> Schedule:
        if self.usage.split_attributes:
            return "vertical"
        return self.compute.schedule if self.usage.bytes_written else "read"

    @property
    def progress(self) -> Progress:
        """Reports from 0 to 1 on the part of the work that is left."""
        return part(self._progress, *self._left)

    def run(
        self,
        job: Pass[Item, Accumulator],
        shards: Sequence[Item],
        share: float = 0.1,
        n_bytes: int = 0,
    ) -> Accumulator:
        """`share` is the part of the remaining work that this pass is expected to be."""
        self.usage.passes += 1
        self.usage.bytes_read += n_bytes
        with self.step(share):
            return self.compute.backend.run(job, shards, self.progress)

    def map(
        self,
        stage: str,
        work: Callable[[Item], Accumulator],
        items: Sequence[Item],
        share: float,
        n_bytes: int = 0,
    ) -> list[Accumulator]:
        """The result for each item, in order. `work` must pickle, and its results must be small."""
        results = self.run(MapPass(stage, work), list(enumerate(items)), share, n_bytes)
        return [results[index] for index in range(len(items))]

    def only_reading(self) -> "Runner":
        """A runner for a part of the same work, which never writes nodes' rows to scratch files."""
        compute = replace(self.compute, schedule="read")
        return Runner(compute, self.progress)

    @contextmanager
    def step(self, share: float) -> Iterator[None]:
        """Count the passes inside as this share of the remaining work."""
        start, end = self._left
        self._left = start, (middle := start + share * (end - start))
        yield
        self._left = middle, end

    def reachable(self, shards: Sequence[ShardSource]) -> Sequence[ShardSource]:
        """Other processes are sent paths, never rows, so shards in memory are written out."""
        backend, first = self.compute.backend, shards[0]
        if self.on_a_cluster and isinstance(first, ShardFile):
            self._scratch_parent = self._scratch_parent or first.location.rsplit("/", 2)[0]
        if backend.shares_memory:
            return held(shards, self.compute.room_for_bins)
        return [
            write_shard(files.new_table(self.scratch()), shard)
            if isinstance(shard, Shard)
            else shard
            for shard in shards
        ]

    def scratch(self) -> str:
        if self._scratch is None:
            if not self._scratch_parent and self.on_a_cluster:
                raise InputError("A cluster needs `scratch`: a folder that all its machines share.")
            parent = files.absolute(self._scratch_parent or tempfile.gettempdir())
            outer = f"{parent}/loadtree-{uuid.uuid4().hex}"
            self._scratch = files.make_private_folder(outer, self.on_a_cluster)
        return self._scratch

    def can_spare_scratch(self, n_bytes: int) -> bool:
        """For files that only save time: they may take a quarter of what a local disk has free."""
        if self.on_a_cluster or files.is_remote(self.scratch()):
            return False
        return 4 * n_bytes <= shutil.disk_usage(self.scratch()).free

    def new_folder(self) -> str:
        return files.make_private_folder(self.scratch(), self.on_a_cluster)


def check_scratch(compute: Compute, progress: Progress = silent) -> None:
    """Have the workers read a file of this process in the scratch folder, and write one back."""
    with Runner(compute, progress) as runner:
        sent = files.new_table(runner.scratch())
        files.write_table(sent, pa.table({"sent": [True]}))
        tasks = [sent] * max(2, compute.backend.workers)
        try:
            for copy in runner.map("Testing the scratch folder", _copy_beside, tasks, 1):
                files.read_table(copy)
        except (InputError, OSError) as error:
            raise BackendError(
                f"The executors and this machine cannot share files in {compute.scratch}: {error}. "
                "All must reach it by that name, as users who may read each other's files there."
            ) from error


def _copy_beside(location: str) -> str:
    copy = files.new_table(location.rpartition("/")[0])
    try:
        files.write_table(copy, files.read_table(location))
    except OSError as error:
        # Spark hands this kind of error back at once, and retries any other.
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"{cause}, on {platform.node()}") from error
    return copy


def curve_bytes(schema: Schema, shards: Sequence[ShardSource]) -> int:
    return 4 * schema.points * sum(shard.n_rows for shard in shards)
