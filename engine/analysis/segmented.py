"""A tree's rows by segment, and sums under sparse keys: what the analysis passes share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.dataset import Schema, Shard, ShardSource
from engine.errors import InputError
from engine.growth.node_stats import add_moments
from engine.growth.rows.weights import RowWeighter, WeightedRows
from engine.jit import Array
from engine.tree import Tree
from engine.tree.routing import NO_NODE, RoutableNode, assign

# A key holds a group in its high bits and a day, counted from long before any meter, in the rest.
DAY_BITS = 24
FIRST_DAY = -(2 ** (DAY_BITS - 1))


class ArrayPass:
    """For a pass whose accumulator is one array of sums."""

    def merge(self, sums: Array, other: Array) -> Array:
        sums += other
        return sums


@dataclass(frozen=True, eq=False)
class TreeData:
    """A tree, with the whole of its row filter, and the dataset that it was fitted to."""

    tree: Tree
    schema: Schema
    shards: Sequence[ShardSource]

    @property
    def segmenter(self) -> "Segmenter":
        if self.tree.settings.rows.meters_withheld:
            raise InputError(
                "The tree was fitted to a list of meters, which its file does not hold. "
                "Give the settings that it was fitted with."
            )
        tree = replace(self.tree, grown=None, validation=None)
        return Segmenter(tree, RowWeighter(tree.settings, tree.typical_kw))

    def with_floor(self, min_meters: int | None) -> "TreeData":
        settings = replace(self.tree.settings, min_meters=min_meters)
        return replace(self, tree=replace(self.tree, settings=settings))

    def require_curves(self) -> None:
        if not self.schema.points:
            raise InputError("This table has no load curves.")


@dataclass(frozen=True, eq=False)
class Segmenter:
    tree: Tree
    weighter: RowWeighter

    def read(self, source: ShardSource) -> tuple[Shard, WeightedRows, Array]:
        """With each row's position among the leaves, or NO_NODE if it is filtered out."""
        shard = source.load()
        weighed = self.weighter.weigh(shard)
        segments = leaf_positions(self.tree).take(assign(self.tree, shard))
        segments[~weighed.kept] = NO_NODE
        return shard, weighed, segments


@dataclass
class KeyedSums:
    """Arrays that add up under integer keys. Only the keys that occur take memory."""

    keys: Array = field(default_factory=lambda: np.empty(0, np.int64))
    sums: Array = field(default_factory=lambda: np.empty(0))

    def add(self, keys: Array, sums: Array) -> None:
        """`keys` are distinct and ascending."""
        if not len(self.keys):
            self.keys, self.sums = keys, sums
        elif len(keys):
            union = np.union1d(self.keys, keys)
            if len(union) > len(self.keys):
                widened = np.zeros((len(union), *sums.shape[1:]))
                widened[np.searchsorted(union, self.keys)] = self.sums
                self.keys, self.sums = union, widened
            self.sums[np.searchsorted(union, keys)] += sums

    def merge(self, other: "KeyedSums") -> "KeyedSums":
        self.add(other.keys, other.sums)
        return self


def leaf_positions(tree: Tree) -> Array:
    """By a leaf's id, its position among the leaves."""
    positions = np.zeros(max(tree.nodes) + 1, np.int32)
    positions[[leaf.id for leaf in tree.leaves]] = range(len(tree.leaves))
    return positions


def split_on(nodes: Iterable[RoutableNode]) -> list[str]:
    """The attributes that these nodes split on, each once."""
    return list(dict.fromkeys(node.split.attribute for node in nodes if node.split))


def day_cells(groups: Array, dates: Array | None) -> tuple[Array, Array]:
    """The keys of the (group, day) pairs that occur, and each row's position among them.

    Rows of the group NO_NODE have no cell. Rows without dates all fall on one day.
    """
    days = np.zeros(len(groups), np.int64) if dates is None else dates.view(np.int64)
    return cells_of(groups, (groups.astype(np.int64) << DAY_BITS) + (days - FIRST_DAY))


def groups_and_days(keys: Array) -> tuple[Array, Array]:
    return keys >> DAY_BITS, ((keys & (2**DAY_BITS - 1)) + FIRST_DAY).astype("datetime64[D]")


def cells_of(groups: Array, keys: Array) -> tuple[Array, Array]:
    rows = np.flatnonzero(groups != NO_NODE)
    found, positions = np.unique(keys[rows], return_inverse=True)
    cell_of_row = np.full(len(groups), NO_NODE, np.int32)
    cell_of_row[rows] = positions
    return found, cell_of_row


def meter_numbers(shard: Shard) -> Array:
    """Each row's meter, counted from 0 within the shard."""
    sizes = np.diff(shard.meter_starts())
    return np.arange(len(sizes)).repeat(sizes)


def count_meters(shard: Shard, groups: Array, n_groups: int) -> Array:
    pairs = np.unique((meter_numbers(shard) * n_groups + groups)[groups != NO_NODE])
    return np.bincount(pairs % n_groups, minlength=n_groups)


def sum_by_cell(cell_of_row: Array, n_cells: int, values: Array | None = None) -> Array:
    """The sum of one value a row, or else the number of rows."""
    return np.bincount(cell_of_row + 1, values, n_cells + 1)[1:].astype(float)


def curve_sums(
    shard: Shard,
    cell_of_row: Array,
    n_cells: int,
    weights: Array | None = None,
    factors: Array | None = None,
) -> Array:
    """(cells, 2, points): each slot's weight, and its weighted sum."""
    assert shard.curves is not None
    points = shard.curves.shape[1]
    moments = np.zeros((n_cells, 3, points))
    add_moments(moments, cell_of_row, shard.curves, weights, factors, np.zeros(points))
    return moments[:, :2].copy()


def ratio(above: Array, below: Array) -> Array:
    """NaN where the divisor is not positive."""
    result: Array = np.full(np.broadcast(above, below).shape, np.nan)
    np.divide(above, below, out=result, where=below > 0)
    return result
