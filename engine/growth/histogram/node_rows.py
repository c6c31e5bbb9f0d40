"""Which of a binned shard's rows are in a node that is still growing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import exp, factorial
from typing import Generic, Protocol, TypeVar

import numpy as np

from engine.dataset.hashing import hash_integers
from engine.growth.histogram.binned import BinnedShard
from engine.growth.histogram.columns import column_at, entry_of
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.rows.folds import trains
from engine.intrinsics import empty
from engine.jit import Array, check_indices, frozen, kernel
from engine.tree.uncertain_routing import FractionalRows

NodeValue = TypeVar("NodeValue")

# The fields of a node: its part of its tree's rows, and its position among a pass's requests.
START, END, REQUEST = range(3)
# A step is a column whose entries are those of `wanted`, and then these two fields.
PARENT, IS_LAST = 3, 4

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
    # If it is known, the last of so many branches needs no test: it takes what the others leave.
    n_branches: int = 0

    def is_apart_from(self, sibling: "BranchRows") -> bool:
        return self.attribute == sibling.attribute and not (self.wanted & sibling.wanted).any()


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


class TreeRows:
    """Sorts a shard's rows by some nodes of one tree, of which none lies below another.

    An uncertain value goes by its mean or its likeliest level.
    """

    def __init__(self, layout: HistogramLayout, selectors: Mapping[int, RowSelector]) -> None:
        """The selectors are given by their positions among the requests."""
        steps: list[tuple[int, ...]] = []
        wanted, known = [np.empty(0, bool)], dict[int, int]()
        taken: dict[int, list[BranchRows]] = {}
        first_bytes, n_wanted = layout.first_bytes.tolist(), 0

        def place(selector: RowSelector) -> int:
            """0 for the root, and else one more than the position of the step that finds it."""
            nonlocal n_wanted
            path = []
            while isinstance(selector, BranchRows) and id(selector) not in known:
                path.append(selector)
                selector = selector.parent
            parent = known.get(id(selector), 0)
            for branch in reversed(path):
                siblings = taken.setdefault(parent, [])
                assert all(branch.is_apart_from(other) for other in siblings)
                siblings.append(branch)
                low, end = first_bytes[branch.attribute : branch.attribute + 2]
                steps.append((low, end - 1, n_wanted, parent, len(siblings) == branch.n_branches))
                wanted.append(branch.wanted)
                n_wanted += len(branch.wanted)
                parent = known[id(branch)] = len(steps)
            return parent

        self._root = root_of(next(iter(selectors.values())))
        self._places = np.array([place(selector) for selector in selectors.values()])
        assert taken.keys().isdisjoint(self._places.tolist())
        self._steps, self._wanted = np.array(steps, np.int64), np.concatenate(wanted)
        self._nodes = np.zeros((len(steps) + 1, 3), np.int64)
        self._requests = np.array(list(selectors))

    def __call__(self, shard: BinnedShard) -> tuple[Array, Array]:
        """The nodes, and the rows as uint32. These keep their order within a node."""
        rows, nodes = self._root.rows(shard).astype(np.uint32), self._nodes.copy()
        check_indices("rows", rows, shard.codes.shape[1])
        nodes[0, END] = len(rows)
        if len(self._steps):
            _follow_branches(self._steps, self._wanted, shard.codes, rows, nodes)
        nodes = nodes[self._places]
        nodes[:, REQUEST] = self._requests
        return nodes, rows


def root_of(selector: RowSelector) -> RootRows:
    while isinstance(selector, BranchRows):
        selector = selector.parent
    return selector


def by_tree(layout: HistogramLayout, selectors: Mapping[int, RowSelector]) -> list[TreeRows]:
    trees: dict[int, dict[int, RowSelector]] = {}
    for request, selector in selectors.items():
        trees.setdefault(id(root_of(selector)), {})[request] = selector
    return [TreeRows(layout, own) for own in trees.values()]


@kernel
def _follow_branches(steps: Array, wanted: Array, codes: Array, rows: Array, nodes: Array) -> None:
    """Each step moves its node's rows to the front of those that its parent has left."""
    spare = empty(len(rows), np.uint32)
    for step in range(len(steps)):
        parent = steps[step, PARENT]
        start, end = nodes[parent, START], nodes[parent, END]
        middle = end
        if not steps[step, IS_LAST]:
            middle, column = start, column_at(steps, step)
            for index in range(start, end):
                # The row goes to both sides, since a branch would be guessed wrong too often.
                row = rows[np.uint64(index)]
                rows[np.uint64(middle)] = spare[np.uint64(index - middle)] = row
                middle += wanted[entry_of(codes, column, row)]
            rest = rows[middle:end]
            for index in range(len(rest)):
                rest[index] = spare[index]
        nodes[step + 1, START], nodes[step + 1, END] = start, middle
        nodes[parent, START] = middle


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
