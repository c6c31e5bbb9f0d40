"""Time slots that too few meters reported. With gaps, a large group's mean can be one meter's."""

from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.segmented import ArrayPass, meter_numbers
from engine.dataset import Shard, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array, frozen, kernel
from engine.tree import Tree
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE, assign, routes_of
from engine.tree.uncertain_routing import is_fractional

# The rows of (2, groups, points) counts. Near-empty meters report, but hide nobody.
METERS, REPORTED = range(2)


@dataclass(frozen=True, eq=False)
class SlotPass(ArrayPass):
    """By node id and slot. Counting stops at `enough`, so few rows are read unless some lack."""

    tree: Tree
    weighter: RowWeighter
    enough: int
    # Only the curves of weekends, or only the others.
    weekends: bool | None = None
    stage = "Counting the meters in each time slot"

    def start(self) -> Array:
        return np.zeros((2, max(self.tree.nodes) + 1, self.tree.schema.points), np.int64)

    def add(self, counts: Array, source: ShardSource) -> None:
        if (counts[METERS, [leaf.id for leaf in self.tree.leaves]] >= self.enough).all():
            return
        shard = source.load()
        # A blank curve adds to no slot, so there is no need to look for them.
        weighed = replace(self.weighter, has_blanks=False).weigh(shard)
        leaves = assign(self.tree, shard)
        leaves[~weighed.kept] = NO_NODE
        if self.weekends is not None and shard.dates is not None:
            leaves[(weekday_numbers(shard.dates) >= 5) != self.weekends] = NO_NODE
        parents = routes_of(self.tree).parents
        count_by_slot(counts, shard, leaves, weighed.in_training, self.enough, parents)


def count_by_slot(
    counts: Array,
    shard: Shard,
    group_of_row: Array,
    in_training: Array,
    enough: int,
    parents: Array | None = None,
) -> None:
    """Add each row to its group, and to those above it."""
    assert shard.curves is not None
    parents = np.full(counts.shape[1], NO_NODE) if parents is None else parents
    rows = frozen(shard.curves), group_of_row, meter_numbers(shard), in_training
    _count_by_slot(counts[METERS], counts[REPORTED], *rows, parents, enough)


def hidden_slots(tree: Tree, counts: Array, floor: int) -> Array:
    """By group and slot, from counts whose groups are node ids."""
    # Parts of uncertain rows reach nodes in which they are not counted.
    reported = (counts[REPORTED] > 0) | is_fractional(tree.attributes)
    return with_siblings(tree, reported & (counts[METERS] < floor))


def with_siblings(tree: Tree, failing: Array) -> Array:
    """By node id: a node that fails, its siblings, and all below them.

    Otherwise it could be had as its parent less the others.
    """
    hidden = failing.copy()
    for fork in tree.order:
        children = list(tree.nodes[fork].children)
        hidden[children] = hidden[[fork, *children]].any(axis=0)
    return hidden


def without_slots(tree: Tree, hidden: Array) -> Tree:
    """A hidden slot takes its nearest ancestor's value, as an empty one does; the root's, NaN."""
    if not hidden.any():
        return tree
    grown, nodes = tree.unpruned, {}
    # A class tree explains no curve.
    curves = ["mean_kw"] if tree.predicts_classes else ["mean_kw", "mean"]
    for node in grown.walk():
        nodes[node.id] = node
        for name in curves:
            above = np.nan if node.id == ROOT else getattr(nodes[grown.parents[node.id]], name)
            shown = np.where(hidden[node.id], above, getattr(node, name))
            nodes[node.id] = replace(nodes[node.id], **{name: shown})  # type: ignore[arg-type]
    if (scores := grown.validation) and not tree.predicts_classes:
        scores = replace(scores, slot_inertia=scores.slot_inertia * ~hidden[ROOT])
    return replace(grown, nodes=nodes, validation=scores).resized(len(tree.leaves))


@kernel
def _count_by_slot(
    counts: Array,
    reported: Array,
    curves: Array,
    groups: Array,
    meters: Array,
    in_training: Array,
    parents: Array,
    enough: int,
) -> None:
    last_meter = np.full(counts.shape, -1)
    # The meter that is already counted in all of the group's slots.
    whole_meter = np.full(len(counts), -1)
    lacks = np.ones(len(counts), np.bool_)
    for row in range(len(curves)):
        group, meter = np.int64(groups[row]), meters[row]
        while group != NO_NODE and lacks[group] and whole_meter[group] != meter:
            is_whole, fewest = True, enough
            for slot in range(curves.shape[1]):
                if curves[row, slot] == curves[row, slot]:
                    reported[group, slot] = 1
                    if in_training[row] and last_meter[group, slot] != meter:
                        last_meter[group, slot] = meter
                        counts[group, slot] += 1
                is_whole &= last_meter[group, slot] == meter
                fewest = min(fewest, counts[group, slot])
            whole_meter[group] = meter if is_whole else -1
            lacks[group] = fewest < enough
            group = parents[group]
