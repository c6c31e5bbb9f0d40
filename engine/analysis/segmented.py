"""A tree's rows by segment, and sums under sparse keys: what the analyses' passes share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from engine.dataset import Schema, Shard, ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.habits.columns import with_habits
from engine.growth.node_stats import add_moments
from engine.growth.profiles.regression import add_profiles
from engine.growth.rows.weights import RowWeighter, WeightedRows
from engine.jit import Array
from engine.tree import Tree
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE, RoutableNode, Router, Routes
from engine.tree.storage import curve_to_list

# A curve in a result. In JSON it is a list, with null for NaN.
CurveArray = Annotated[
    Array, PlainValidator(lambda values: np.array(values, float)), PlainSerializer(curve_to_list)
]

# A key holds a group in its high bits and a day, counted from long before any meter, in the rest.
DAY_BITS = 24
FIRST_DAY = -(2 ** (DAY_BITS - 1))


@dataclass(frozen=True, eq=False)
class TreeData:
    """A tree, with the whole of its row filter, and the dataset that it was fitted to."""

    tree: Tree
    schema: Schema
    shards: Sequence[ShardSource]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shards", with_habits(self.tree, self.schema, self.shards))

    @property
    def segmenter(self) -> "Segmenter":
        if self.tree.settings.rows.meters_withheld:
            raise InputError(
                "The tree was fitted to a list of meters, which its file does not hold. "
                "Give the settings that it was fitted with."
            )
        tree = replace(self.tree, grown=None, validation=None)
        return Segmenter(tree, RowWeighter(tree.settings, tree.typical_kw))

    def profiled(self, runner: Runner, floor: int = 1) -> Tree:
        """The tree with its profiles, which are fitted now if it lacks them."""
        if self.tree.has_profiles:
            return self.tree
        return add_profiles(self.segmenter.tree, self.schema, self.shards, runner, floor)

    def require_curves(self) -> None:
        if not self.schema.points:
            raise InputError("This table has no load curves.")


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Loads a shard, weighs its rows and sends them down the tree, as every pass begins."""

    tree: Tree
    weighter: RowWeighter
    # Only the rows that reach this node are given a leaf.
    top: int = ROOT

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.tree.attributes, self.tree.nodes, self.top)

    def route(self, source: ShardSource) -> tuple[Shard, WeightedRows, Array]:
        """The shard, its weighted rows, and each row's leaf: NO_NODE if it is filtered out."""
        shard = source.load()
        weighted = self.weighter.weigh(shard)
        leaves = Router(self.tree.attributes, shard).leaf_of_rows(self.routes)
        leaves[~weighted.kept] = NO_NODE
        return shard, weighted, leaves

    def read(self, source: ShardSource) -> tuple[Shard, WeightedRows, Array]:
        """As `route`, but with each leaf's position from the top of the tree in place of its id."""
        shard, weighted, leaves = self.route(source)
        return shard, weighted, leaf_positions(self.tree).take(leaves)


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

    def merge(self, other: "KeyedSums") -> None:
        self.add(other.keys, other.sums)


def leaf_positions(tree: Tree) -> Array:
    """By a leaf's id, its position among the leaves. The last entry keeps NO_NODE as it is."""
    positions = np.full(max(tree.nodes) + 2, NO_NODE, np.int32)
    positions[[leaf.id for leaf in tree.leaves]] = range(len(tree.leaves))
    return positions


def split_on(nodes: Iterable[RoutableNode]) -> list[str]:
    """The attributes that these nodes split on, each once."""
    return list(dict.fromkeys(node.split.attribute for node in nodes if node.split))


def keeps_meters_whole(tree: Tree) -> bool:
    """Whether each meter is in one segment on all of its dates."""
    return all(tree.attributes[name].varies_by == "meter" for name in split_on(tree.walk()))


def day_cells(groups: Array, dates: Array | None) -> tuple[Array, Array]:
    """The keys of the (group, day) pairs that occur, and each row's position among them.

    Rows of the group NO_NODE have no cell. Rows without dates all fall on one day.
    """
    days = np.zeros(len(groups), np.int64) if dates is None else dates.view(np.int64)
    return cells_of(groups, (groups.astype(np.int64) << DAY_BITS) + (days - FIRST_DAY))


def groups_and_days(keys: Array) -> tuple[Array, Array]:
    """Take the keys of `day_cells` apart again."""
    return keys >> DAY_BITS, ((keys & (2**DAY_BITS - 1)) + FIRST_DAY).astype("datetime64[D]")


def cells_of(groups: Array, keys: Array) -> tuple[Array, Array]:
    """The distinct keys of the rows that have a group, and each row's position among them."""
    rows = np.flatnonzero(groups != NO_NODE)
    found, positions = np.unique(keys[rows], return_inverse=True)
    cell_of_row = np.full(len(groups), NO_NODE, np.int32)
    cell_of_row[rows] = positions
    return found, cell_of_row


def count_meters(shard: Shard, groups: Array, n_groups: int) -> Array:
    """For each group, the number of meters that have a row in it."""
    pairs = np.unique((shard.meter_numbers() * n_groups + groups)[groups != NO_NODE])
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
