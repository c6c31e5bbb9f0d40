"""What may leave the application: no meter's id, no meter's own curve, no small group."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.privacy.groups import Groups, NodeGroups
from engine.analysis.privacy.identifiers import id_attributes, tree_without_ids
from engine.analysis.privacy.slots import (
    METERS,
    SlotPass,
    hidden_slots,
    with_siblings,
    without_slots,
)
from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema
from engine.errors import InputError
from engine.formatting import count_of
from engine.growth.compute import Runner
from engine.jit import Array
from engine.settings import DEFAULT_MIN_METERS, check_count
from engine.tree import Node, Tree, Validation
from engine.tree.model import ROOT

# With fewer, the top or bottom tenth of a group's curves can be one meter's.
FEWEST_FOR_A_BAND = 20


@dataclass(frozen=True)
class Privacy:
    """The administrator's policy. It can raise a tree's own `min_meters`, never lower it."""

    floor: int = 1
    # The most that one meter may have of a group's energy: 0.15 for the 15/15 rule.
    max_share: float | None = None

    def __post_init__(self) -> None:
        check_count("The fewest meters in a group", self.floor, 1)
        if self.max_share is not None and not 0 < self.max_share <= 1:
            raise InputError(
                f"One meter's largest share must be above 0 and at most 1, not {self.max_share}."
            )

    def for_tree(self, tree: Tree, least: int = 2) -> "Privacy":
        """With the floor that holds for this tree. One meter's curve is never a group's."""
        return replace(self, floor=max(self.floor, tree.settings.min_meters or 1, least))

    def permits(self, meters: int, largest_share: float) -> bool:
        return bool(meters >= self.floor and largest_share <= (self.max_share or 1) * 1.000001)

    def allows(self, groups: Groups, index: int) -> bool:
        share = groups.largest_kwh[index] / (groups.total_kwh[index] or 1)
        return self.permits(groups.meters[index], share)


@dataclass(frozen=True, eq=False)
class Census:
    """What a policy needs to know of the rows in each node of a tree, at all of its sizes."""

    # As `SlotPass` counts.
    slots: Array
    # None where the nodes' own counts of meters are enough.
    groups: Groups | None = None

    @classmethod
    def take(
        cls,
        data: TreeData,
        policy: Privacy,
        runner: Runner,
        fitted: bool = True,
        with_slots: bool = True,
    ) -> "Census":
        """`fitted` says that these are the rows that the tree was grown on."""
        tree, weighter = data.tree.unpruned, data.segmenter.weighter
        shards = runner.reachable(data.shards)
        job = SlotPass(tree, weighter, max(FEWEST_FOR_A_BAND, policy.floor))
        slots = runner.run(job, shards) if with_slots and tree.schema.points else job.start()
        if fitted and not policy.max_share and policy.floor <= (tree.settings.min_meters or 1):
            return cls(slots)
        return cls(slots, runner.run(NodeGroups(tree, weighter), shards))

    def withheld(self, tree: Tree, policy: Privacy) -> Array:
        """By node id, for rows that the tree was not grown on. An empty node hides nothing."""
        groups = self.groups
        assert groups is not None
        has_rows = (groups.meters > 0) | (groups.total_kwh > 0)
        fails = [not policy.allows(groups, node) for node in range(len(has_rows))]
        return with_siblings(tree, has_rows & fails)


@dataclass(frozen=True, eq=False)
class Protected:
    tree: Tree
    # What every further group must meet. None where nothing needs hiding.
    policy: Privacy | None
    # By node id and slot: the node shows its parent's value there; and it may show its band.
    hidden: Array
    banded: Array
    # The data is personal, and even all of its meters together do not meet the policy.
    customer_data: bool = False
    # How many splits the tree lost at its present size.
    folded: int = 0

    def notes(self) -> list[str]:
        notes = []
        if self.customer_data:
            notes.append(
                "Customer data: there are too few meters, or one is too large, to hide a single "
                "one."
            )
        if count := self.folded:
            notes.append(
                f"{count} {'split was' if count == 1 else 'splits were'} folded for privacy. A "
                "split is folded if it names meters, or leaves a group too small or led by one "
                "meter."
            )
        if count := self.hidden[list(self.tree.nodes)].any(axis=0).sum():
            notes.append(
                f"In {count_of(count, 'time slot')}, too few of a group’s meters have readings. "
                "There, it and its siblings show the mean of the larger group above them, if any."
            )
        return notes


def protect(
    tree: Tree,
    privacy: Privacy,
    data: TreeData | None = None,
    runner: Runner | None = None,
    with_curves: bool = True,
    census: Census | None = None,
) -> Protected:
    """The tree without the splits and the slots that fail, in any of its nested sizes.

    Rules alone show no load, so without curves a tree keeps the segments of one meter that its
    own `min_meters` allowed. `census` saves taking it again.
    """
    known, grown = data.schema if data else tree.schema, tree.unpruned
    nowhere = np.zeros((max(grown.nodes) + 1, tree.schema.points), bool)
    if not (tree.schema.personal or known.personal):
        filtered = Schema(tuple(map(Attribute, tree.settings.rows.levels)))
        return Protected(tree_without_ids(tree, set(), filtered), None, nowhere, ~nowhere)
    policy = privacy.for_tree(tree, 1 + with_curves)
    if data:
        census = census or Census.take(data, policy, runner or Runner(), with_slots=with_curves)
    elif policy.max_share:
        raise InputError("The cap on one meter's share can only be checked with the dataset.")

    def passes(node: Node) -> bool:
        if census and census.groups:
            return policy.allows(census.groups, node.id)
        return node.meters >= policy.floor

    # Growth lowers `min_meters` to the size of a small dataset, so the tree's own says too little.
    customer_data = tree.root.meters < DEFAULT_MIN_METERS or not passes(tree.root)
    more = (*tree.schema.attributes, tree.settings.target_attribute)
    ids = id_attributes(replace(known, personal=True), tree.root.meters, more)
    if tree.settings.target in ids:
        raise InputError(f"The classes of {tree.settings.target!r} name single meters.")

    def fails(fork: Node) -> bool:
        assert fork.split is not None
        children = map(grown.nodes.__getitem__, fork.children)
        return fork.split.attribute in ids or not (customer_data or all(map(passes, children)))

    hidden, banded = nowhere, nowhere | customer_data
    if census and with_curves and not customer_data:
        hidden = hidden_slots(grown, census.slots, policy.floor)
        banded = ~hidden & (census.slots[METERS] >= max(FEWEST_FOR_A_BAND, policy.floor))
    safe = fold(without_slots(tree, hidden), fails, not ids.isdisjoint(tree.attributes))
    safe = tree_without_ids(safe, ids, known)
    lost = len(tree.order) - len(safe.order)
    return Protected(safe, None if customer_data else policy, hidden, banded, customer_data, lost)


def fold(tree: Tree, fails: Callable[[Node], bool], has_ids: bool) -> Tree:
    """A split goes as a whole, since parent minus sibling would reveal a hidden child."""
    grown = tree.unpruned
    nodes, order = {ROOT: grown.root.as_leaf()}, list[int]()
    whole = True
    for position, fork in enumerate(map(grown.nodes.__getitem__, grown.order)):
        whole = whole and not fails(fork)
        if not whole and position >= len(tree.order):
            break
        if fork.id in nodes and not fails(fork):
            nodes |= {child: grown.nodes[child].as_leaf() for child in fork.children}
            nodes[fork.id] = fork
            order.append(fork.id)
    scores, sizes = grown.validation, len(order) + 1
    if scores is None or tuple(order[: len(tree.order)]) != tree.order:
        # The held-out scores are those of other trees.
        scores = None
    else:
        scores = Validation(
            scores.held_out,
            scores.fold_inertia[:, :sizes],
            scores.slot_inertia[:sizes],
            scores.confusion[:sizes],
            # The folds' own trees may have made the very splits that fail.
            scores.chains if whole and not has_ids else (),
        )
    folded = replace(grown, nodes=nodes, order=tuple(order), validation=scores)
    return folded.resized(len(tree.leaves))
