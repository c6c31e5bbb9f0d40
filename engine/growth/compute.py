"""Where and how a fit runs. None of it changes the tree."""

import re
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from engine.backends import Backend, Pass, ThreadBackend
from engine.backends.base import Accumulator, Item
from engine.dataset import Shard, ShardSource, files
from engine.dataset.shard import write_shard
from engine.errors import InputError
from engine.progress import Progress, part, silent

DEFAULT_MEMORY = 2**30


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
    # Bytes for the nodes' sums, every worker's copy included.
    memory: int = DEFAULT_MEMORY
    # A folder for temporary files that every worker can reach. By default, the system's own.
    scratch: str | Path | None = None


class Runner:
    """Runs one piece of work's passes, counts them, and removes its scratch files at the end."""

    def __init__(self, compute: Compute | None = None, progress: Progress = silent) -> None:
        self.compute = compute or Compute()
        self.passes = 0
        self._progress = progress
        self._done = 0.0
        self._scratch: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._scratch is not None:
            filesystem, path = files.resolve(self._scratch)
            with suppress(FileNotFoundError):
                filesystem.delete_dir(path)

    def run(
        self, job: Pass[Item, Accumulator], shards: Sequence[Item], share: float = 0.1
    ) -> Accumulator:
        """`share` is the part of the remaining work that this pass is expected to be."""
        self.passes += 1
        start, self._done = self._done, self._done + share * (1 - self._done)
        return self.compute.backend.run(job, shards, part(self._progress, start, self._done))

    def reachable(self, shards: Sequence[ShardSource]) -> Sequence[ShardSource]:
        """Other processes are sent paths, never rows, so shards in memory are written out."""
        if self.compute.backend.shares_memory:
            return shards
        return [
            write_shard(f"{self.scratch()}/{uuid.uuid4().hex}.arrow", shard)
            if isinstance(shard, Shard)
            else shard
            for shard in shards
        ]

    def scratch(self) -> str:
        if self._scratch is None:
            parent = files.absolute(self.compute.scratch or tempfile.gettempdir())
            self._scratch = f"{parent}/loadtree-{uuid.uuid4().hex}"
            if not files.is_remote(parent):
                # Scratch files describe customers, and the parent may be open to everyone.
                Path(self._scratch).mkdir(mode=0o700, parents=True)
        return self._scratch
