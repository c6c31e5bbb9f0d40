"""What lies around each node's mean curve: its band, its confidence interval, its split's hours."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from engine.analysis.bands import SampledRows, band, draws, sample_size
from engine.analysis.confidence import add_units, margin
from engine.analysis.seasons import SeasonCurve, has_seasons, season_curves
from engine.analysis.segmented import (
    CurveArray,
    KeyedSums,
    Segmenter,
    curve_sums,
    day_cells,
    groups_and_days,
)
from engine.backends.base import MergingPass
from engine.backends.cores import available_cores
from engine.dataset import ShardSource
from engine.growth.compute import Runner
from engine.growth.node_stats import SQUARES, WEIGHTS, add_moments, inertia_about, mean_of
from engine.growth.prepare import FEW_METERS
from engine.growth.rows.scan import week_numbers
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array, frozen
from engine.tree import Node, Tree
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE

IntervalUnit = Literal["meter", "week", "curve"]


@dataclass(frozen=True, eq=False)
class CurveBand:
    """A mean curve and what lies around it. Each curve is NaN where it is unknown."""

    mean: CurveArray
    p10: CurveArray
    p90: CurveArray
    # The 95% confidence interval of the mean is `mean ± margin`.
    margin: CurveArray


@dataclass(frozen=True, eq=False)
class Profile:
    # The shape is what the tree explains, from its training rows. The kW are from all rows.
    shape: CurveBand
    kw: CurveBand
    # By slot: the share of the node's variation that its split removes. Zeros for a leaf.
    split_explains: CurveArray
    # Only kinds of customer have these.
    seasons: tuple[SeasonCurve, ...] = ()


@dataclass(frozen=True, eq=False)
class Profiles:
    nodes: dict[int, Profile]
    # What the confidence intervals treat as independent.
    interval_by: IntervalUnit


def profile_tree(
    tree: Tree, shards: Sequence[ShardSource], runner: Runner, start: int = ROOT
) -> Profiles:
    """Every node from `start` down, in all of the tree's nested sizes; none for a plain table.

    The shards are those that the tree's figures were made from.
    """
    tree = tree.unpruned
    if not tree.schema.points:
        return Profiles({}, "curve")
    if tree.predicts_classes:
        # A class tree's means are shares of classes, not curves.
        tree = replace(tree, nodes={n.id: replace(n, mean=n.mean_kw) for n in tree.walk()})
    segmenter = Segmenter(tree, RowWeighter(tree.settings, tree.typical_kw), start)
    shards, job = runner.reachable(shards), ProfilePass(segmenter)
    sums = runner.run(job, shards, 0.7)
    if job.unit == "week":
        job.add_weeks(sums)
    seasons = season_curves(segmenter, shards, runner) if has_seasons(tree) else {}

    sample = SampledRows.joined(sums.sample)
    by_leaf = sample.leaves.argsort(kind="stable")
    bounds = np.searchsorted(sample.leaves[by_leaf], np.arange(len(job.nodes) + 1))
    taken: dict[int, Array] = {}
    for index, node in reversed(list(enumerate(job.nodes))):
        children = [job.positions[child] for child in node.children]
        own = by_leaf[bounds[index] : bounds[index + 1]]
        offered = np.concatenate([own, *map(taken.__getitem__, children)])
        taken[index] = offered[sample.priorities[offered] * job.steps[index] < 1]
        if children:
            sums.moments[index] = sums.moments[children].sum(axis=0)
    margins = margin(np.moveaxis(sums.units, 2, 0))

    def profile(index: int, node: Node) -> Profile:
        def banded(mean: Array, rows: Array, factors: Array, margin: Array) -> CurveBand:
            weights = np.maximum(sample.weights[rows], job.steps[index])
            p10, p90 = band(sample.curves, rows, factors, weights)
            return CurveBand(mean, p10, p90, margin)

        rows = taken[index]
        trained = rows[sample.in_training[rows]]
        kw = shape = banded(node.mean, trained, sample.factors[trained], margins[0, index])
        if job.scaled:
            kw = banded(node.mean_kw, rows, np.ones(len(rows), np.float32), margins[1, index])
        children = [job.positions[child] for child in node.children]
        explains = _split_explains(sums.moments[index], sums.moments[children])
        return Profile(shape, kw, explains, seasons.get(node.id, ()))

    with ThreadPoolExecutor(available_cores()) as pool:
        profiles = pool.map(profile, range(len(job.nodes)), job.nodes)
        return Profiles(dict(zip(job.positions, profiles, strict=True)), job.unit)


@dataclass
class ProfileSums:
    """By a node's position in `ProfilePass.nodes`."""

    moments: Array
    # The sums of `confidence.py`, first for the shape and then for kW.
    units: Array
    sample: list[SampledRows] = field(default_factory=list)
    # A week's rows lie in several shards, so where weeks are the units, their weights and sums
    # are kept by leaf and week until the pass has ended.
    by_week: KeyedSums = field(default_factory=KeyedSums)


@dataclass(frozen=True, eq=False)
class ProfilePass(MergingPass):
    segmenter: Segmenter
    stage = "Profiling the segments"

    @property
    def tree(self) -> Tree:
        return self.segmenter.tree

    @cached_property
    def nodes(self) -> list[Node]:
        return list(self.tree.walk(self.segmenter.top))

    @cached_property
    def positions(self) -> dict[int, int]:
        return {node.id: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _position_of_id(self) -> Array:
        """By node id, its position in `nodes`. The last entry keeps NO_NODE as it is."""
        positions = np.full(max(self.tree.nodes) + 2, NO_NODE, np.int32)
        positions[list(self.positions)] = range(len(self.nodes))
        return positions

    @cached_property
    def _parents(self) -> Array:
        parents = (self.positions[self.tree.parents[node.id]] for node in self.nodes[1:])
        return np.array([NO_NODE, *parents])

    @cached_property
    def _means(self) -> Array:
        """The nodes' mean shapes, and then their mean kW."""
        means = [[node.mean for node in self.nodes], [node.mean_kw for node in self.nodes]]
        known: Array = np.nan_to_num(means)
        return known

    @cached_property
    def steps(self) -> Array:
        """By node, the weight that one sampled row stands for; 0 where every row is taken."""
        size = sample_size(sum(not node.children for node in self.nodes), self.tree.schema.points)
        weighted = self.tree.schema.has_weights and self.tree.settings.use_weights
        curves, weights = np.array([(node.curves, node.weight) for node in self.nodes]).T
        return np.where(curves <= size, 0, (weights if weighted else curves) / size)

    @property
    def scaled(self) -> bool:
        return self.tree.settings.scale != "none"

    @property
    def unit(self) -> IntervalUnit:
        schema, n_meters = self.tree.schema, self.tree.root.meters
        if schema.has_dates and (n_meters < FEW_METERS or not schema.has_meters):
            return "week"
        return "meter" if schema.has_meters else "curve"

    def start(self) -> ProfileSums:
        shape = (len(self.nodes), 3, self.tree.schema.points)
        return ProfileSums(np.zeros(shape), np.zeros((2, *shape)))

    def add(self, sums: ProfileSums, source: ShardSource) -> None:
        shard, weighted, leaf_ids = self.segmenter.route(source)
        assert shard.curves is not None
        # A class tree's load is that of all rows, whether or not their class is known.
        in_training = weighted.kept if self.tree.predicts_classes else weighted.in_training
        weights, ones = weighted.all_weights, np.ones(shard.n_rows, np.float32)
        factors = ones if weighted.factors is None else weighted.factors
        leaves = self._position_of_id[leaf_ids]
        leaves[weights == 0] = NO_NODE

        priorities = draws(shard) / np.where(weights > 0, weights, 1)
        rows = SampledRows(shard.curves, factors, weights, in_training, leaves, priorities)
        is_sampled = (leaves != NO_NODE) & (priorities * self.steps[leaves] < 1)
        sums.sample.append(rows.take(np.flatnonzero(is_sampled)))
        trained = np.where(in_training, leaves, np.int32(NO_NODE))
        centre = np.nan_to_num(self.tree.root.mean)
        add_moments(
            sums.moments, trained, shard.curves, weighted.fit_weights, weighted.factors, centre
        )
        views = [(trained, weighted.all_fit_weights, factors), (leaves, weights, ones)]
        views = views[: 1 + self.scaled]
        if self.unit == "week":
            assert shard.dates is not None
            keys, cells = day_cells(leaves, week_numbers(shard.dates).astype("datetime64[D]"))
            by_view = [
                curve_sums(shard, np.where(own == NO_NODE, own, cells), len(keys), *by_row)
                for own, *by_row in views
            ]
            sums.by_week.add(keys, np.stack(by_view, axis=1))
            return
        for units, means, (own, weights, scale) in zip(
            sums.units, self._means, views, strict=False
        ):
            by_row = frozen(own), frozen(shard.curves), frozen(weights), frozen(scale)
            add_units(units, frozen(shard.meter_starts()), *by_row, self._parents, means)

    def add_weeks(self, sums: ProfileSums) -> None:
        """Turn the sums by leaf and week into those of units, for every node."""
        leaves, weeks = groups_and_days(sums.by_week.keys)
        by_node = [KeyedSums() for _ in self.nodes]
        for index in reversed(range(len(self.nodes))):
            own = by_node.pop()
            own.add(weeks[leaves == index].view(np.int64), sums.by_week.sums[leaves == index])
            if len(own.keys):
                weights, totals = np.moveaxis(own.sums, 2, 0)
                n_views = weights.shape[1]
                residuals = totals - weights * self._means[:n_views, index]
                parts = (weights > 0, weights, residuals**2)
                sums.units[:n_views, index] = np.stack(parts, axis=2).sum(axis=0)
            if index:
                by_node[self._parents[index]].merge(own)


def _split_explains(moments: Array, children: Array) -> Array:
    mean = mean_of(moments)
    inertia = inertia_about(moments, mean)
    gain = np.zeros_like(inertia)
    for child in children:
        # An empty slot's NaN counts as 0.
        gain += np.fmax(child[WEIGHTS] * (mean_of(child) - mean) ** 2, 0)
    # Where all rows are alike, both are rounding error.
    varies = inertia > 1e-12 * moments[SQUARES]
    share: Array = np.divide(gain, inertia, out=np.zeros_like(gain), where=varies).clip(0, 1)
    return share
