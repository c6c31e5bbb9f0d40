"""Trees and their nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np

from engine.dataset import Attribute, Schema
from engine.dataset.bands import banded
from engine.jit import Array
from engine.settings import TreeSettings
from engine.tree.profile_terms import NodeProfile, ProfileTerms


@dataclass(frozen=True)
class ThresholdSplit:
    """Values up to and including the threshold go to child 0, greater ones to child 1."""

    attribute: str
    # None sends every known value to child 0, which sets the missing ones apart.
    threshold: float | None
    missing_child: int


@dataclass(frozen=True)
class LevelSplit:
    """Each child takes a group of levels."""

    attribute: str
    groups: tuple[tuple[str, ...], ...]
    missing_child: int
    # This child takes the levels that no group lists. Growth chooses the heaviest.
    default_child: int


Split = ThresholdSplit | LevelSplit


ROOT = 0
# The most segments with profiles of their own, and the most slots in all of those together.
MOST_PROFILES, MOST_PROFILE_SLOTS = 256, 2**15

HeldOut = Literal["meters and weeks", "meters", "weeks", "rows"]


@dataclass(frozen=True)
class FittedSettings(TreeSettings):
    """The settings that a fit used: every default filled in, and the classes that it found."""

    # Files that lack it are from before it was kept to.
    min_dates: int | None = 1
    classes: tuple[str, ...] = ()
    # The columns of an estimator's X in their order, by which it reads an array.
    columns: tuple[str, ...] = ()

    @property
    def target_attribute(self) -> Attribute:
        """Its levels are the classes, unless it has bands, of which some may have had no rows."""
        if self.target in self.bands:
            return banded(Attribute(self.target), self.bands[self.target])
        return Attribute(self.target, "category", self.classes)

    def width(self, schema: Schema) -> int:
        """The length of the vector that is explained for each row: its classes, or its points."""
        return len(self.classes) if self.predicts_classes else schema.points


@dataclass(frozen=True)
class HeldValues:
    """The values of one attribute that occur in a node's rows. It gives no counts away."""

    # The commonest first. Empty for a number.
    levels: tuple[str, ...]
    # How many of the rows have no value.
    unknown: Literal["none", "some", "most", "all"]


@dataclass(frozen=True, eq=False)
class Node:
    # The id survives resizing, and edits elsewhere in the tree. A leaf's id is its segment's.
    id: int
    # The weighted mean, total weight and inertia of the training rows, in what the tree explains:
    # shapes, kW or the share of each class.
    mean: Array
    weight: float
    inertia: float
    # These describe all of the node's rows. `mean_kw` is weighted, and the totals are not.
    mean_kw: Array
    curves: int
    meters: int
    energy_kwh: float
    split: Split | None = None
    children: tuple[int, ...] = ()
    # The inertia that the split removes.
    gain: float = 0.0
    name: str = ""
    note: str = ""
    # For each attribute that the node's path asks about. Files of format 1 lack it.
    held: dict[str, HeldValues] = field(default_factory=dict)
    # In a class tree: the rows whose class is known, and their meters. Format 1 lacks them too.
    classed_rows: int | None = None
    classed_meters: int | None = None
    # How its curve follows the calendar and the weather. See `Tree.has_profiles`.
    profile: NodeProfile | None = None

    def as_leaf(self) -> "Node":
        return replace(self, split=None, children=(), gain=0.0)


@dataclass(frozen=True, eq=False)
class BareNode:
    """A node without the figures of its rows: as growth leaves it, and as ensembles keep it."""

    # The mean of the rows that it was grown on. An empty slot has its nearest ancestor's value.
    mean: Array
    split: Split | None = None
    children: tuple[int, ...] = ()
    weight: float = 0.0
    # The gain by the criterion of growth, which is comparable only within one model.
    gain: float = 0.0


@dataclass(frozen=True)
class ChainScore:
    """How far the classes at a node of a fold's tree are from those of its held-out rows."""

    fold: int
    # The chain is in the fold's trees of this many splits or more.
    splits: int
    rule: str
    # Kullback-Leibler, in bits. None if no held-out row reached it.
    divergence: float | None


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out scores of the nested trees. Index 0 is the tree with no split, 1 with one split."""

    held_out: HeldOut
    # (folds, sizes): held-out inertia about the leaves. Size 0 is about the training mean.
    fold_inertia: Array
    # (sizes, points): the same, added over folds.
    slot_inertia: Array
    # For class trees. (sizes, true class, predicted class): held-out weight, added over folds.
    confusion: Array = field(default_factory=lambda: np.empty(0))
    chains: tuple[ChainScore, ...] = ()
    # After an edit, the folds keep the tree's splits and fit only its means. The splits were
    # chosen with the held-out rows in view, which flatters these scores.
    fixed_splits: bool = False

    @property
    def accuracy(self) -> Array:
        shares: Array = self.confusion.trace(axis1=1, axis2=2) / self.confusion.sum(axis=(1, 2))
        return shares

    @property
    def explained(self) -> Array:
        inertia: Array = self.fold_inertia.sum(axis=0)
        return 1 - inertia / inertia[0] if inertia[0] > 0 else 0 * inertia


@dataclass(frozen=True, eq=False)
class Tree:
    # The dataset's schema, with only the attributes that the tree was allowed to use.
    schema: Schema
    settings: FittedSettings
    nodes: dict[int, Node]
    # The forks in the order in which they were split: every prefix is a smaller tree.
    order: tuple[int, ...] = ()
    # None when nothing was held out.
    validation: Validation | None = None
    # The largest tree of the nested sequence, if this is a smaller one.
    grown: "Tree | None" = None
    # The typical meter's (or day's) mean absolute kW, against which near-empty ones are judged.
    typical_kw: float = 0.0
    # Files of format 1 lack these two. The first and the last date of its rows, if they have dates.
    dates: tuple[date, ...] = ()
    # For kinds of customer, by slot: the inertia of the curves about their own meter's mean.
    within_meters: Array = field(default_factory=lambda: np.empty(0))
    # What the nodes' profiles are sums of.
    profile_terms: ProfileTerms | None = None

    @property
    def root(self) -> Node:
        return self.nodes[ROOT]

    @cached_property
    def leaves(self) -> list[Node]:
        """The segments, from top to bottom as they are drawn."""
        return [node for node in self.walk() if not node.children]

    @cached_property
    def numbers(self) -> dict[int, int]:
        """By id, the number that people know each segment by: 1 to n, from top to bottom.

        Numbers change with the tree's size and with edits, so programs are given ids.
        """
        return {leaf.id: number for number, leaf in enumerate(self.leaves, start=1)}

    @cached_property
    def parents(self) -> dict[int, int]:
        return {child: node.id for node in self.nodes.values() for child in node.children}

    @property
    def attributes(self) -> dict[str, Attribute]:
        return self.schema.by_name

    @property
    def explained(self) -> float:
        """The share of the variation explained on the rows that the tree was fitted to."""
        if self.root.inertia <= 0:
            return 0.0
        return min(1.0, sum(self.nodes[fork].gain for fork in self.order) / self.root.inertia)

    @property
    def explained_heldout(self) -> float | None:
        """None without validation, and after an edit."""
        if self.validation is None or self.validation.fixed_splits:
            return None
        return float(self.validation.explained[len(self.order)])

    @property
    def accuracy_heldout(self) -> float | None:
        """The held-out share of right classes. None as above, and for a curve tree."""
        if self.validation is None or self.validation.fixed_splits or not self.predicts_classes:
            return None
        return float(self.validation.accuracy[len(self.order)])

    @property
    def predicts_classes(self) -> bool:
        """True for a class tree, False for a curve tree."""
        return self.settings.predicts_classes

    @property
    def unpruned(self) -> "Tree":
        """The largest of the nested trees, of which this one is the first few splits."""
        return self.grown or self

    @property
    def max_leaves(self) -> int:
        """The largest size that `resized` can give."""
        return len(self.unpruned.leaves)

    @cached_property
    def profiled_part(self) -> "Tree":
        """In a tree larger than this, a segment shares the profile of the leaf above it here."""
        most = min(MOST_PROFILES, MOST_PROFILE_SLOTS // max(1, self.schema.points))
        return self if len(self.leaves) <= most else self.resized(most)

    @property
    def has_profiles(self) -> bool:
        """A fit makes them for its size and the smaller ones. Others need the dataset again."""
        return bool(self.profile_terms) and all(node.profile for node in self.profiled_part.walk())

    def with_profiles(
        self, terms: ProfileTerms | None, profiles: Mapping[int, NodeProfile | None]
    ) -> "Tree":
        """With these profiles by node, in place of all that it has."""
        whole = self.unpruned
        nodes = {at: replace(node, profile=profiles.get(at)) for at, node in whole.nodes.items()}
        return replace(whole, nodes=nodes, profile_terms=terms).resized(len(self.leaves))

    def profile_of(self, node_id: int) -> NodeProfile:
        node = self.nodes[node_id]
        return node.profile or self.profile_of(self.parents[node_id])

    def walk(self, start: int = ROOT) -> Iterator[Node]:
        """Parents before their children, first children first."""
        waiting = [start]
        while waiting:
            node = self.nodes[waiting.pop()]
            yield node
            waiting.extend(reversed(node.children))

    def path(self, node_id: int) -> list[tuple[Node, int]]:
        """The forks from the root down to a node, each with the position of the child taken."""
        steps = []
        while node_id != ROOT:
            parent = self.nodes[self.parents[node_id]]
            steps.append((parent, parent.children.index(node_id)))
            node_id = parent.id
        return steps[::-1]

    def resized(self, n_leaves: int) -> "Tree":
        """The largest of the nested trees that has at most this many leaves."""
        grown = self.unpruned
        nodes = {ROOT: grown.root.as_leaf()}
        order: list[int] = []
        for fork in map(grown.nodes.__getitem__, grown.order):
            if len(nodes) - len(order) + len(fork.children) - 1 > n_leaves:
                return replace(grown, nodes=nodes, order=tuple(order), grown=grown)
            nodes |= {child: grown.nodes[child].as_leaf() for child in fork.children}
            nodes[fork.id] = fork
            order.append(fork.id)
        return grown
