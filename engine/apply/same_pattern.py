"""Profiles that are only the segments' mean curves, for a tree that knows nothing of seasons."""

from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.segmented import Segmenter, TreeData, ratio, sum_by_cell
from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.growth.compute import Runner
from engine.jit import Array
from engine.tree import Tree
from engine.tree.profile_terms import CONSTANT, DAYS_A_YEAR, NodeProfile, ProfileTerms


@dataclass(frozen=True, eq=False)
class LeafMeterLoads(MergingPass):
    """Sums for each leaf its rows' weight, and the weighted mean loads of their meters."""

    segmenter: Segmenter
    stage = "Weighting the profiles by energy"

    def start(self) -> Array:
        return np.zeros((2, len(self.segmenter.tree.leaves)))

    def add(self, sums: Array, source: ShardSource) -> None:
        shard, weighed, segments = self.segmenter.read(source)
        weighter = self.segmenter.weighter
        by_meter = replace(weighter, settings=replace(weighter.settings, scale="meter"))
        level, _, n_rows = by_meter.load_levels(shard, weighed.kept)
        weights = weighed.all_weights
        sums[0] += sum_by_cell(segments, sums.shape[1], weights)
        sums[1] += sum_by_cell(segments, sums.shape[1], weights * level.repeat(n_rows))


def unit_profiles(tree: Tree, data: TreeData | None, runner: Runner) -> Array:
    """(leaves, points): kW for each kW of a customer's mean load, weighted by energy.

    A leaf's kW is divided by the size of its meters, or else a customer would seem to grow on the
    days that it shares with large ones. A tree of shapes tells that size nearly; the rows, exactly.
    """
    kw = np.array([leaf.mean_kw for leaf in tree.leaves])
    sizes = np.ones(len(kw))
    if data and data.schema.has_meters:
        weights, levels = runner.run(LeafMeterLoads(data.segmenter), runner.reachable(data.shards))
        sizes = ratio(levels, weights)
    elif tree.settings.scale == "meter":
        shapes = np.array([leaf.mean for leaf in tree.leaves])
        sizes = ratio(np.nansum(np.abs(kw), axis=1), np.nansum(np.abs(shapes), axis=1))
    # A slot that no curve ever had takes the day's mean.
    kw = np.where(np.isnan(kw), np.nanmean(kw, axis=1, keepdims=True), kw)
    return np.nan_to_num(ratio(kw, sizes[:, None]))


def with_mean_curves(tree: Tree, data: TreeData | None, runner: Runner) -> Tree:
    """The tree with each segment's mean curve as its profile, and each fork's as the mean below."""
    by_node = np.zeros((max(tree.nodes) + 1, tree.schema.points))
    by_node[[leaf.id for leaf in tree.leaves]] = unit_profiles(tree, data, runner)
    for fork in reversed(tree.order):
        children = list(tree.nodes[fork].children)
        weights = [tree.nodes[child].curves or 1 for child in children]
        by_node[fork] = np.average(by_node[children], axis=0, weights=weights)
    all_year = tuple(range(DAYS_A_YEAR))
    terms = ProfileTerms(tree.schema.period, None, None, (), covered=all_year, names=(CONSTANT,))
    return tree.with_profiles(
        terms, {at: NodeProfile(by_node[at][None], 1, np.ones(1)) for at in tree.nodes}
    )
