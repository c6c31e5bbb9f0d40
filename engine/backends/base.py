"""The contract between work on shards and whatever runs it."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from engine.progress import Progress, silent

Item = TypeVar("Item")
Item_contra = TypeVar("Item_contra", contravariant=True)
Accumulator = TypeVar("Accumulator")


class Pass(Protocol[Item_contra, Accumulator]):
    """One request, put to every shard. It is sent to other processes, so it must pickle.

    Each worker keeps one accumulator for all of its shards. The result must not depend on which
    worker saw which shard, nor on the order of merging.
    """

    @property
    def stage(self) -> str:
        """What the pass does, in the user's words."""

    def start(self) -> Accumulator:
        """An empty accumulator."""

    def add(self, accumulator: Accumulator, shard: Item_contra, /) -> None:
        """Add one shard to the accumulator, in place."""

    def merge(self, accumulator: Accumulator, other: Accumulator, /) -> Accumulator:
        """Combine two accumulators. Either may be reused for the result."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def workers(self) -> int:
        """How many accumulators may exist at once on one machine."""

    @property
    def shares_memory(self) -> bool:
        """Whether passes run in this process, so that shards may be arrays instead of files."""

    @property
    def on_this_machine(self) -> bool:
        """Whether every worker sees this machine's own disk."""

    def run(
        self, job: Pass[Item, Accumulator], shards: Sequence[Item], progress: Progress = silent
    ) -> Accumulator:
        """Add every shard and return the merged accumulator.

        `progress` is called on this thread a few times a second. If it raises, or a shard does,
        the work has stopped by the time that the exception reaches the caller.
        """
