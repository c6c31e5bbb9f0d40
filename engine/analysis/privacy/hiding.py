"""Hide the time slots that too few meters reported: with gaps, a large group's mean in one slot
can be a single meter's."""

from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.privacy.census import Census
from engine.analysis.segmented import Segmenter, curve_sums
from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.growth.node_stats import WEIGHTS, NodeTotalsPass, add_up, inertia_about, mean_of
from engine.jit import Array
from engine.tree import Tree
from engine.tree.model import ROOT


def with_siblings(tree: Tree, failing: Array) -> Array:
    """By node id: the nodes that fail, their siblings, and all below them.

    A node that was hidden alone could be had as its parent less the others.
    """
    hidden = failing.copy()
    for fork in tree.order:
        children = list(tree.nodes[fork].children)
        hidden[children] = hidden[[fork, *children]].any(axis=0)
    return hidden


def without_means(tree: Tree, hidden: Array) -> Tree:
    """A hidden slot takes its nearest ancestor's value, as an empty one does. The root's is NaN."""
    nodes = dict(tree.nodes)
    for node in tree.walk():
        parent = nodes[tree.parents[node.id]] if node.id != ROOT else None
        mean_kw = np.where(hidden[node.id], parent.mean_kw if parent else np.nan, node.mean_kw)
        # A class tree's means are shares of classes, which have no slots.
        mean = node.mean
        if not tree.predicts_classes:
            mean = np.where(hidden[node.id], parent.mean if parent else np.nan, mean)
        nodes[node.id] = replace(node, mean=mean, mean_kw=mean_kw)
    return replace(tree, nodes=nodes)


def without_slots(tree: Tree, hidden: Array, census: Census) -> Tree:
    """Take the hidden slots out of the means and out of every total.

    A total that still held them would give them away, once the slots on show were subtracted.
    """
    if not hidden.any():
        return tree
    whole, run, shards = tree.unpruned, census.runner.run, census.shards
    nodes, scores, within = dict(whole.nodes), whole.validation, whole.within_meters
    slot_kwh = run(SlotEnergyPass(census.segmenter), shards)
    add_up(slot_kwh, whole.nodes, whole.order)
    for node in whole.walk():
        if hidden[node.id].any():
            nodes[node.id] = replace(node, energy_kwh=float(slot_kwh[node.id] @ ~hidden[node.id]))
    if not tree.predicts_classes:
        weighter, centre = census.segmenter.weighter, np.nan_to_num(whole.root.mean)
        moments = run(
            NodeTotalsPass(whole.attributes, whole.nodes, weighter, centre), shards
        ).explained
        add_up(moments, whole.nodes, whole.order)
        for node in whole.walk():
            mean = mean_of(moments[node.id])
            inertia = inertia_about(moments[node.id], mean) @ ~hidden[node.id]
            gain = sum(
                np.nansum(moments[at, WEIGHTS] * (mean_of(moments[at]) - mean) ** 2 * ~hidden[at])
                for at in node.children
            )
            nodes[node.id] = replace(nodes[node.id], inertia=float(inertia), gain=float(gain))
        if scores:
            by_slot, before = scores.slot_inertia * ~hidden[ROOT], scores.slot_inertia.sum(axis=1)
            by_fold = scores.fold_inertia * by_slot.sum(axis=1) / np.where(before > 0, before, 1)
            scores = replace(scores, fold_inertia=by_fold, slot_inertia=by_slot)
    within = within * ~hidden[ROOT] if len(within) else within
    whole = replace(whole, nodes=nodes, validation=scores, within_meters=within)
    return without_means(whole, hidden).resized(len(tree.leaves))


@dataclass(frozen=True, eq=False)
class SlotEnergyPass(MergingPass):
    """By a leaf's id and slot, the energy in kWh."""

    segmenter: Segmenter
    stage = "Leaving the hidden slots out of the totals"

    def start(self) -> Array:
        return np.zeros((max(self.segmenter.tree.nodes) + 1, self.segmenter.tree.schema.points))

    def add(self, kwh: Array, source: ShardSource) -> None:
        shard, _, leaves = self.segmenter.route(source)
        hours = (self.segmenter.tree.schema.step_minutes or 0) / 60
        kwh += curve_sums(shard, leaves, len(kwh))[:, 1] * hours
