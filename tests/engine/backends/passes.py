"""Small passes that executors can import."""

import os
import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.errors import InputError
from tests.processes import wait_for


@dataclass(frozen=True)
class Tally:
    """Counts how often it sees each shard, which is a number."""

    size: int = 1000
    stage = "Counting"

    def start(self):
        return np.zeros(self.size, np.int64)

    def add(self, counts, shard):
        counts[shard] += 1

    def merge(self, counts, other):
        counts += other
        return counts


@dataclass(frozen=True)
class Slow(Tally):
    """Leaves a file for each shard that it begins, and refuses negative ones."""

    folder: Path = Path()
    seconds: float = 0.05

    def add(self, counts, shard):
        (self.folder / f"{shard}-{os.getpid()}").touch()
        if shard < 0:
            raise InputError(f"Shard {shard} is «damaged».\nLine two.")
        time.sleep(self.seconds)
        super().add(counts, shard)


class Lineage:
    """Records the process of each accumulator and of each merge."""

    stage = "Tracing"

    def start(self):
        return [("start", os.getpid())]

    def add(self, events, shard):
        pass

    def merge(self, events, other):
        return [*events, *other, ("merge", os.getpid())]


@dataclass(frozen=True)
class Whereabouts(Lineage):
    """Records each task's host and user, and whether it sees a file. Tasks wait for two hosts."""

    file: Path
    meeting: Path

    def start(self):
        (self.meeting / platform.node()).touch()
        wait_for(lambda: len(list(self.meeting.iterdir())) == 2)
        return [(platform.node(), os.getuid(), self.file.exists())]

    def merge(self, tasks, other):
        return tasks + other


@dataclass(frozen=True)
class Stalling:
    """Another pass, but the first task to add a shard links `marker` to HOST/PID and waits."""

    job: object
    marker: Path
    stage = "Stalling"

    def start(self):
        return self.job.start()

    def add(self, accumulator, shard):
        self.job.add(accumulator, shard)
        with suppress(FileExistsError):
            self.marker.symlink_to(f"{platform.node()}/{os.getpid()}")
            time.sleep(10)

    def merge(self, accumulator, other):
        return self.job.merge(accumulator, other)
