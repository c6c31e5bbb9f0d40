"""Which of a binned shard's rows are in a node that is still growing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import exp, factorial
from typing import Generic, Protocol, TypeVar

import numpy as np

from engine.dataset.hashing import hash_integers
from engine.growth.histogram.binned import BinnedShard
from engine.growth.histogram.kernels import follow_branches
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.rows.folds import trains
from engine.jit import Array, check_indices, frozen
from engine.tree.uncertain_routing import FractionalRows

NodeValue = TypeVar("NodeValue")

RESAMPLING_SEED = 0x626F6F74
# A meter is drawn once for each bound that its hash exceeds, which gives a Poisson count.
POISSON_SHARES = accumulate(exp(-1) / factorial(n) for n in range(9))
POISSON_BOUNDS = np.array([int(share * 2**64) for share in POISSON_SHARES], np.uint64)


class RootRows(Protocol):
    """The rows at the root of one tree."""

    def rows(self, shard: BinnedShard) -> Array:
        """Their positions in ascending order. A row that is listed twice counts twice."""


@dataclass(frozen=True)
class TrainingRows:
    """The rows that are trained on, less those that a fold holds out."""

    fold: int | None = None

    def rows(self, shard: BinnedShard) -> Array:
        if self.fold is None:
            return np.flatnonzero(shard.in_training)
        return np.flatnonzero(shard.in_training & trains(shard.folds, self.fold))


@dataclass(frozen=True, eq=False)
class BranchRows:
    """The rows of a parent that have certain codes of one attribute."""

    parent: "BranchRows | RootRows"
    attribute: int
    wanted: Array


RowSelector = BranchRows | RootRows


class Descent(Generic[NodeValue]):
    """Works something out step by step from the root, and remembers it along the latest path."""

    def __init__(
        self,
        at_root: Callable[[RootRows], NodeValue],
        step: Callable[[NodeValue, BranchRows], NodeValue],
    ) -> None:
        self._at_root, self._step = at_root, step
        self._known: dict[int, NodeValue] = {}

    def __call__(self, selector: RowSelector) -> NodeValue:
        path = [selector]
        while isinstance(path[-1], BranchRows):
            path.append(path[-1].parent)
        known: dict[int, NodeValue] = {}
        for step in reversed(path):
            if id(step) in self._known:
                found = self._known[id(step)]
            elif isinstance(step, BranchRows):
                found = self._step(found, step)
            else:
                found = self._at_root(step)
            known[id(step)] = found
        self._known = known
        return found


class RowFinder:
    """Finds some nodes' rows in any shard, with one call of a kernel for each of their trees.

    An uncertain value goes by its mean or its likeliest level.
    """

    def __init__(self, layout: HistogramLayout, selectors: Iterable[RowSelector]) -> None:
        trees: list[tuple[RootRows, list[tuple[int, ...]], list[bool], list[int]]] = []

        def start(root: RootRows) -> int:
            trees.append((root, [], [], []))
            return 0

        def step(parent: int, branch: BranchRows) -> int:
            _, steps, wanted, _ = trees[-1]
            first, end = layout.first_bytes[branch.attribute : branch.attribute + 2]
            steps.append((parent, first, end, len(wanted)))
            wanted += branch.wanted.tolist()
            return len(steps)

        for end in map(Descent(start, step), selectors):
            trees[-1][3].append(end)
        self._trees = [
            (root, np.array(steps, np.int64), np.array(wanted, bool), ends)
            for root, steps, wanted, ends in trees
        ]

    def __call__(self, shard: BinnedShard) -> Iterator[Array]:
        """Each node's rows, as uint32."""
        for root, steps, wanted, ends in self._trees:
            found = [root.rows(shard).astype(np.uint32)]
            check_indices("rows", found[0], shard.codes.shape[1])
            if len(steps):
                found = follow_branches(steps, wanted, shard.codes, found[0])
            yield from map(found.__getitem__, ends)


def fraction_finder(layout: HistogramLayout, shard: BinnedShard) -> Descent[FractionalRows]:
    """The parts of rows that reach a node when uncertain values are spread over their bins."""

    def step(part: FractionalRows, branch: BranchRows) -> FractionalRows:
        if branch.attribute in layout.uncertain:
            name = layout.binnings[branch.attribute].attribute.name
            masses = shard.masses[:, layout.uncertain[branch.attribute]]
            return part.within(name, masses, branch.wanted)
        return part.where(branch.wanted.take(layout.read(shard.codes, branch.attribute, part.rows)))

    return Descent(lambda choice: FractionalRows.whole(choice.rows(shard).astype(np.uint32)), step)


def times_drawn(units: Array, seed: int, resample: int) -> Array:
    hashes = hash_integers(frozen(units), RESAMPLING_SEED + seed * 2**20 + resample)
    return POISSON_BOUNDS.searchsorted(hashes).astype(np.uint8)


@dataclass(frozen=True)
class Resampled:
    """A bootstrap sample of meters or weeks, drawn by hash so that shards need not confer."""

    among: RootRows
    seed: int
    resample: int

    def rows(self, shard: BinnedShard) -> Array:
        rows = self.among.rows(shard)
        units = shard.weeks if len(shard.weeks) else shard.meter_keys
        return rows.repeat(times_drawn(units.take(rows), self.seed, self.resample))
