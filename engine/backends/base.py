"""The contract between work on shards and whatever runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Protocol, TypeVar

from engine.progress import Progress, silent

Item = TypeVar("Item")
Item_contra = TypeVar("Item_contra", contravariant=True)
Accumulator = TypeVar("Accumulator")


class Pass(Protocol[Item_contra, Accumulator]):
    """Work that looks at every shard. It is sent to other processes, so it must pickle.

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


def merge(mine: Any, theirs: Any) -> Any:
    """Join two accumulators by their type, reusing the first where it can be changed in place.

    Numbers and arrays add, lists are joined, and sets and booleans take their union. Tuples, dicts
    and dataclasses are merged part by part, and None gives way. A class with a `merge` method of
    its own, or a field that is marked with `merged_by`, is merged by that.
    """
    if mine is None or theirs is None:
        return theirs if mine is None else mine
    if hasattr(mine, "merge"):
        mine.merge(theirs)
    elif is_dataclass(mine):
        for field in fields(mine):
            join = field.metadata.get("merge", merge)
            joined = join(getattr(mine, field.name), getattr(theirs, field.name))
            object.__setattr__(mine, field.name, joined)
    elif isinstance(mine, dict):
        for key, value in theirs.items():
            mine[key] = merge(mine.get(key), value)
    elif isinstance(mine, tuple):
        mine = tuple(merge(*pair) for pair in zip(mine, theirs, strict=True))
    elif isinstance(mine, bool | set):
        mine |= theirs
    else:
        mine += theirs
    return mine


def merged_by(join: Callable[[Any, Any], Any]) -> dict[str, Any]:
    """The metadata of a field that does not add, as in `field(metadata=merged_by(max))`."""
    return {"merge": join}


class MergingPass:
    """The base of a pass whose accumulators `merge` can join."""

    def merge(self, accumulator: Accumulator, other: Accumulator, /) -> Accumulator:
        merged: Accumulator = merge(accumulator, other)
        return merged


@dataclass(frozen=True)
class MapPass(MergingPass):
    """Calls a function on each numbered item, and keeps the results by their numbers."""

    stage: str
    work: Callable[[Any], Any]

    def start(self) -> dict[int, Any]:
        return {}

    def add(self, results: dict[int, Any], numbered: tuple[int, Any]) -> None:
        results[numbered[0]] = self.work(numbered[1])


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
