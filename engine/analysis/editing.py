"""Guided growth: other ways to split a node, and edits that need a look at the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.analysis.classification import impurity_removed
from engine.analysis.profiles import Profiles, profile_tree
from engine.dataset import Attribute, Schema, ShardSource
from engine.dataset.columns import MISSING
from engine.dataset.habits import without_like_windows
from engine.errors import InputError
from engine.formatting import count_of
from engine.growth.compute import Runner
from engine.growth.fixed_splits import validate_fixed_splits
from engine.growth.grower import grow
from engine.growth.habits.columns import with_habits
from engine.growth.histogram.binned import BinnedShard, BinnedSource
from engine.growth.histogram.build import HistogramPass, HistogramRequest
from engine.growth.histogram.node_rows import BranchRows, RowSelector, TrainingRows
from engine.growth.node_stats import describe
from engine.growth.prepare import TrainingData, prepare
from engine.growth.splitting.search import SplitCandidate, SplitSearch
from engine.jit import Array
from engine.settings import MAX_LEAVES
from engine.tree import LevelSplit, Node, Split, Tree, TreeSettings
from engine.tree.conditions import Condition
from engine.tree.edits import (
    check_split,
    collapse,
    condition_at,
    count_children,
    edited,
    find_node,
)
from engine.tree.model import ROOT, BareNode
from engine.tree.routing import RoutableNode, Router, Routes, below, child_of_value
from engine.tree.rules import phrase

OFFERED_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class OtherSplit:
    """The best split of a node on one attribute."""

    split: Split
    # The share of the node's variation that it removes; in a class tree, of its impurity.
    explains: float
    # What it is ranked by: less than `explains` where many levels may fit by chance.
    # By gain ratio, it is also divided by the entropy of the children's sizes.
    merit: float
    # By child: its condition, its mean in the explained unit, and its share of the rows.
    conditions: tuple[Condition, ...]
    means: tuple[Array, ...]
    shares: tuple[float, ...]


class Editor:
    """Edits the trees of one dataset and one set of settings, for as long as its runner is open.

    Making one bins the dataset, so keep it for further edits. Threads may share it. An edited tree
    is scored on the settings' folds, with its splits held fixed.
    """

    def __init__(
        self, schema: Schema, shards: Sequence[ShardSource], settings: TreeSettings, runner: Runner
    ) -> None:
        data = prepare(schema, shards, settings, runner)
        if data.in_memory:
            data = replace(data, shards=[source.load() for source in data.shards])
        self._schema, self._data = schema, data

    def profiles(self, tree: Tree, top: int) -> Profiles:
        """From `top` down. The shards are open already, which saves a good part of the time."""
        return profile_tree(tree, self._rows(tree, tree.nodes), self._data.runner, start=top)

    def _rows(self, tree: Tree, plan: Mapping[int, RoutableNode]) -> Sequence[ShardSource]:
        """The dataset's rows, with any habits that these nodes split on."""
        tree = replace(tree, settings=self._data.rows.weighter.settings)
        return with_habits(tree, self._schema, self._data.rows.shards, plan)

    def other_splits(self, tree: Tree, node_id: int) -> list[OtherSplit]:
        """One for each attribute that can split the node within `min_meters`, best first.

        Of the windows of the day, only the best few that really differ are offered.
        """
        node, layout = find_node(tree, node_id), self._data.layout
        data = self._routed(tree, tree.nodes | {node_id: node.as_leaf()}, node_id)
        attributes = range(len(layout.binnings))
        request = HistogramRequest(self._place(tree.nodes, node_id))
        job = HistogramPass(layout, [request], attributes, "Trying other splits")
        search = SplitSearch(layout, data.runner.run(job, data.binned)[0], layout.min_meters)

        def offer(choice: SplitCandidate) -> OtherSplit:
            split, units, children = choice.split(), layout.fixed_point, range(len(choice.rows))
            before = condition_at(tree, node_id, split.attribute)
            means = tuple(units.mean(*total.reshape(2, -1)) for total in choice.totals)
            if tree.predicts_classes:
                criterion, weights = tree.settings.criterion, choice.totals[:, -1]
                explains = impurity_removed(criterion, weights, np.array(means))
            else:
                explains = min(1.0, units.inertia(choice.gain) / node.inertia)
            return OtherSplit(
                split,
                explains,
                explains * choice.score / choice.gain,
                tuple(before.narrowed(split, child) for child in children),
                means,
                tuple((choice.rows / choice.rows.sum()).tolist()),
            )

        choices = filter(None, map(search.on, attributes)) if node.inertia > 0 else ()
        offers = sorted(map(offer, choices), key=lambda other: -other.merit)
        own = [node.split.attribute] if node.split else []
        names = without_like_windows((o.split.attribute for o in offers), OFFERED_WINDOWS, own)
        return [other for other in offers if other.split.attribute in names]

    def split(self, tree: Tree, node_id: int, split: Split) -> Tree:
        """Give a node this split.

        If it only moves the node's threshold or levels, the splits below stay. Otherwise they are
        grown afresh, to as many segments as there were.
        """
        node = find_node(tree, node_id)
        check_split(tree, node_id, split)
        n_children, n_leaves = count_children(split), len(_leaves_below(tree, node_id))
        plan: dict[int, RoutableNode] = dict(tree.nodes)
        children = node.children
        if not node.split or (node.split.attribute, len(children)) != (split.attribute, n_children):
            children = tuple(range(max(plan) + 1, max(plan) + 1 + n_children))
            plan |= {child: BareNode(node.mean) for child in children}
        plan[node_id] = BareNode(node.mean, split, children)
        fresh = [child for child in children if child not in tree.nodes]
        plan = self._grown(tree, plan, node_id, fresh, n_leaves - n_children)
        nodes = self._describe(tree, plan, node_id)
        heaviest = max(range(n_children), key=lambda child: nodes[children[child]].weight)
        split = _with_defaults(split, condition_at(tree, node_id, split.attribute), heaviest)
        return self._scored(edited(tree, nodes | {node_id: replace(nodes[node_id], split=split)}))

    def grow(self, tree: Tree, node_id: int, n_more: int = 1) -> Tree:
        """Add the best splits of the segments at or below a node, for this many more of them."""
        find_node(tree, node_id)
        if not 1 <= n_more <= MAX_LEAVES - len(tree.leaves):
            raise InputError(f"A tree grows by at least one segment, to at most {MAX_LEAVES:,}.")
        tips = _leaves_below(tree, node_id)
        if tree.settings.multiway and n_more == 1:
            tips, n_more = self._best_fork(tree, node_id, tips)
        plan = self._grown(tree, tree.nodes, node_id, tips, n_more)
        if not (forks := [tip for tip in tips if plan[tip].children]):
            floor = self._data.layout.min_meters
            limit = f" and keeps at least {floor} meters on each side" if floor > 1 else ""
            raise InputError(f"No further split here explains anything{limit}.")
        nodes = self._describe(tree, plan, node_id if forks[1:] else forks[0])
        return self._scored(edited(tree, nodes))

    def collapse(self, tree: Tree, node_id: int) -> Tree:
        """Make one segment of everything below a fork."""
        return self._scored(collapse(tree, node_id))

    def _scored(self, tree: Tree) -> Tree:
        return replace(tree, validation=validate_fixed_splits(self._data, tree))

    def _best_fork(self, tree: Tree, top: int, tips: list[int]) -> tuple[list[int], int]:
        """The tip whose split gains most, and how many more segments that split makes."""
        data = self._routed(tree, tree.nodes, top)
        places = [self._place(tree.nodes, tip) for tip in tips]
        shoots = grow(data, places, 1 + MAX_LEAVES - len(tree.leaves), 1)
        tip, shoot = max(zip(tips, shoots, strict=True), key=lambda pair: pair[1].nodes[ROOT].gain)
        return [tip], len(shoot.nodes[ROOT].children) - 1

    def _place(self, plan: Mapping[int, RoutableNode], node_id: int) -> RowSelector:
        """Selects a node's rows. Uncertain values are stored by bin, so they are routed by bin."""
        layout = self._data.layout
        if not layout.uncertain:
            return NodeRows(node_id)
        if node_id == ROOT:
            return TrainingRows()
        parent = next(fork for fork in below(plan, ROOT) if node_id in plan[fork].children)
        split = plan[parent].split
        assert split is not None
        position = [each.attribute.name for each in layout.binnings].index(split.attribute)
        binning = layout.binnings[position]
        values = np.array([MISSING, *range(len(binning.attribute.levels))])
        if binning.attribute.kind == "numeric":
            values = np.array([np.nan, *binning.thresholds, np.finfo(float).max])
        children = child_of_value(split, binning.attribute, values).repeat(binning.codes_a_bin)
        wanted = children == plan[parent].children.index(node_id)
        return BranchRows(self._place(plan, parent), position, wanted)

    def _grown(
        self,
        tree: Tree,
        planned: Mapping[int, RoutableNode],
        top: int,
        tips: list[int],
        n_more: int,
    ) -> dict[int, RoutableNode]:
        """The planned nodes, and the best `n_more` splits from `tips` down."""
        plan = dict(planned)
        if tips and n_more > 0:
            places = [self._place(plan, tip) for tip in tips]
            with self._data.runner.step(0.7):
                data = self._routed(tree, plan, top)
                shoots = grow(data, places, 1 + n_more, None, together=True)
            for tip, shoot in zip(tips, shoots, strict=True):
                offset = max(plan)
                for number, twig in shoot.nodes.items():
                    children = tuple(offset + child for child in twig.children)
                    plan[offset + number if number else tip] = replace(twig, children=children)
        return plan

    def _describe(self, tree: Tree, plan: Mapping[int, RoutableNode], top: int) -> dict[int, Node]:
        """Fresh figures from `top` down, once it is clear that every node has enough meters."""
        data, floor, old = self._data, self._data.layout.min_meters, tree.nodes[top]
        fresh = describe(
            tree.schema,
            self._rows(tree, plan),
            data.rows.weighter,
            plan,
            tree.root.mean,
            data.runner,
            top,
        )
        nodes = dict(tree.nodes)
        for number, node in fresh.nodes.items():
            known = tree.nodes.get(number, node)
            # Slots that are empty at `top` keep what it has from its ancestors.
            nodes[number] = replace(
                node,
                mean=np.where(np.isnan(node.mean), old.mean, node.mean),
                mean_kw=np.where(np.isnan(node.mean_kw), old.mean_kw, node.mean_kw),
                name=known.name,
                note=known.note,
            )
        for number in below(plan, top):
            if (n_meters := int(fresh.counted_meters[number])) < floor:
                raise _too_few(replace(tree, nodes=nodes), number, n_meters, floor, top)
        return nodes

    def _routed(self, tree: Tree, plan: Mapping[int, RoutableNode], top: int) -> TrainingData:
        """Shards that know the rows of the plan's leaves at or below `top`."""
        data, routes = self._data, Routes(tree.attributes, plan, top)
        sources = [
            RoutedSource(binned, shard, tree.attributes, routes)
            for binned, shard in zip(data.binned, data.shards, strict=True)
        ]
        # Growth must not copy rows to scratch shards, since the copies would not know their nodes.
        return replace(data, binned=sources, runner=data.runner.only_reading())


@dataclass(frozen=True, eq=False)
class RoutedShard(BinnedShard):
    rows_by_node: dict[int, Array]


@dataclass(frozen=True, eq=False)
class RoutedSource:
    """A binned shard that knows some nodes' rows. Thresholds set by hand need the raw values."""

    binned: BinnedSource
    raw: ShardSource
    attributes: dict[str, Attribute]
    routes: Routes

    def load(self) -> RoutedShard:
        # Routes are kept between passes only where the binned rows fit in memory too.
        return self._kept if isinstance(self.binned, BinnedShard) else self._route()

    @cached_property
    def _kept(self) -> RoutedShard:
        return self._route()

    def _route(self) -> RoutedShard:
        shard, router = self.binned.load(), Router(self.attributes, self.raw.load())
        found = router.rows_by_leaf(self.routes, np.flatnonzero(shard.in_training))
        return RoutedShard(**vars(shard), rows_by_node=found)


@dataclass(frozen=True)
class NodeRows:
    node_id: int

    def rows(self, shard: BinnedShard) -> Array:
        assert isinstance(shard, RoutedShard)
        return shard.rows_by_node[self.node_id]


def _leaves_below(tree: Tree, node_id: int) -> list[int]:
    return [node.id for node in tree.walk(node_id) if not node.children]


def _with_defaults(split: Split, before: Condition, heaviest: int) -> Split:
    """As in a fitted tree, values that the node cannot have seen follow its heaviest child."""
    if not (before.attribute.has_missing and before.missing):
        split = replace(split, missing_child=heaviest)
    if isinstance(split, LevelSplit) and not set(before.levels).difference(*split.groups):
        split = replace(split, default_child=heaviest)
    return split


def _too_few(tree: Tree, node_id: int, n_meters: int, floor: int, top: int) -> InputError:
    fork, position = tree.path(node_id)[-1]
    assert fork.split is not None
    branch = condition_at(tree, fork.id, fork.split.attribute).narrowed(fork.split, position)
    meters = f"only {count_of(n_meters, 'meter')}"
    reason = f"{meters}, and every segment needs at least {floor}" if n_meters else "no curves"
    if fork.id == top:
        which = f"the branch “{phrase(branch)}”" if n_meters else "one branch"
        return InputError(f"That would leave {which} with {reason}. Divide the node more evenly.")
    return InputError(
        f"That would leave a branch further down, on {fork.split.attribute}, with {reason}. "
        "Collapse the splits below first."
    )
