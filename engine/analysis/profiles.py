"""What lies around each node's mean curve: its band, its confidence interval, its split's hours."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from engine.analysis.bands import Rows, band, draws, sample_size
from engine.analysis.confidence import add_units, margin
from engine.analysis.seasons import SeasonCurve, season_curves
from engine.backends.threads import available_cores
from engine.dataset import ShardSource
from engine.growth.compute import Runner
from engine.growth.node_stats import SQUARES, WEIGHTS, add_moments, inertia_about, mean_of
from engine.growth.prepare import FEW_METERS
from engine.growth.rows.scan import week_numbers
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array, frozen
from engine.tree import Node, Tree
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE, Router, Routes
from engine.tree.storage import curve_to_list

Unit = Literal["meter", "week", "curve"]


@dataclass(frozen=True, eq=False)
class Spread:
    """Curves, NaN where they are unknown."""

    mean: Array
    p10: Array
    p90: Array
    # The 95% confidence interval of the mean is `mean ± margin`.
    margin: Array


@dataclass(frozen=True, eq=False)
class Profile:
    # What the tree explains, from the rows that steer; and kW, from all rows.
    shape: Spread
    kw: Spread
    # By slot: the share of the node's variation that its split removes. Zeros for a leaf.
    split_explains: Array
    # Only for kinds of customer.
    seasons: tuple[SeasonCurve, ...] = ()


@dataclass(frozen=True, eq=False)
class Profiles:
    nodes: dict[int, Profile]
    # What the confidence intervals treat as independent.
    interval_by: Unit


def profile_tree(
    tree: Tree,
    shards: Sequence[ShardSource],
    runner: Runner,
    weighter: RowWeighter | None = None,
    start: int = ROOT,
) -> Profiles:
    """Every node from `start` down, in all of the tree's nested sizes; none for a plain table.

    The shards are those that the tree's figures were made from. Give `weighing` where the tree's
    own settings lack the filter's meters, as they do once it has been saved.
    """
    tree = tree.unpruned
    if not tree.schema.points:
        return Profiles({}, "curve")
    if tree.predicts_classes:
        # A class tree's means are shares of classes, not curves.
        tree = replace(tree, nodes={n.id: replace(n, mean=n.mean_kw) for n in tree.walk()})
    weighter = weighter or RowWeighter(tree.settings, tree.typical_kw)
    shards = runner.reachable(shards)
    job = ProfilePass(tree, weighter, start)
    sums = runner.run(job, shards, 0.7)
    if job.unit == "week":
        rows = Rows.joined(sums.by_week)
        rows = rows.take(rows.keys.argsort(kind="stable"))
        starts = np.append(np.unique(rows.keys, return_index=True)[1], len(rows.keys))
        job.add_units(sums, rows, starts)
    by_season = tree.settings.question == "customers" and tree.schema.has_meters
    seasons = season_curves(tree, shards, weighter, runner) if by_season else {}

    sample = Rows.joined(sums.sample)
    by_leaf = sample.leaves.argsort(kind="stable")
    bounds = np.searchsorted(sample.leaves[by_leaf], np.arange(len(job.nodes) + 1))
    taken: dict[int, Array] = {}
    for index, node in reversed(list(enumerate(job.nodes))):
        children = [job.positions[child] for child in node.children]
        own = by_leaf[bounds[index] : bounds[index + 1]]
        offered = np.concatenate([own, *map(taken.__getitem__, children)])
        taken[index] = offered[sample.keys[offered] * job.steps[index] < 1]
        if children:
            sums.moments[index] = sums.moments[children].sum(axis=0)
    margins = margin(np.moveaxis(sums.units, 2, 0))

    def profile(index: int, node: Node) -> Profile:
        def spread(mean: Array, rows: Array, factors: Array, margin: Array) -> Spread:
            weights = np.maximum(sample.weights[rows], job.steps[index])
            p10, p90 = band(sample.curves, rows, factors, weights)
            return Spread(mean, p10, p90, margin)

        rows = taken[index]
        steering = rows[sample.in_training[rows]]
        kw = shape = spread(node.mean, steering, sample.factors[steering], margins[0, index])
        if job.scaled:
            kw = spread(node.mean_kw, rows, np.ones(len(rows), np.float32), margins[1, index])
        children = [job.positions[child] for child in node.children]
        explains = _split_explains(sums.moments[index], sums.moments[children])
        return Profile(shape, kw, explains, seasons.get(node.id, ()))

    with ThreadPoolExecutor(available_cores()) as pool:
        profiles = pool.map(profile, range(len(job.nodes)), job.nodes)
        return Profiles(dict(zip(job.positions, profiles, strict=True)), job.unit)


def profiles_to_dict(profiles: Profiles) -> dict[str, Any]:
    """Plain data for JSON."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return curve_to_list(value)
        if isinstance(value, tuple):
            return list(map(plain, value))
        if isinstance(value, str):
            return value
        return {name: plain(part) for name, part in vars(value).items()}

    nodes = {str(node): plain(profile) for node, profile in profiles.nodes.items()}
    return {"interval_by": profiles.interval_by, "nodes": nodes}


def profiles_from_dict(plain: dict[str, Any]) -> Profiles:
    def arrays(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            name: np.array(value, float) if isinstance(value, list) else value
            for name, value in fields.items()
        }

    nodes = {
        int(node): Profile(
            Spread(**arrays(profile["shape"])),
            Spread(**arrays(profile["kw"])),
            np.array(profile["split_explains"], float),
            tuple(SeasonCurve(**arrays(curve)) for curve in profile["seasons"]),
        )
        for node, profile in plain["nodes"].items()
    }
    return Profiles(nodes, plain["interval_by"])


@dataclass
class ProfileSums:
    """By a node's position in `ProfilePass.nodes`."""

    moments: Array
    # For the shape and for kW.
    units: Array
    sample: list[Rows] = field(default_factory=list)
    # A week's rows lie in several shards. Few meters have few rows, so they are simply gathered.
    by_week: list[Rows] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class ProfilePass:
    tree: Tree
    weighter: RowWeighter
    top: int
    stage = "Profiling the segments"

    @cached_property
    def nodes(self) -> list[Node]:
        return list(self.tree.walk(self.top))

    @cached_property
    def positions(self) -> dict[int, int]:
        return {node.id: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _position_of_id(self) -> Array:
        """One longer than the ids, so that NO_NODE stays as it is."""
        positions = np.full(max(self.tree.nodes) + 2, NO_NODE, np.int32)
        positions[list(self.positions)] = range(len(self.nodes))
        return positions

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self.tree.attributes, self.tree.nodes, self.top)

    @cached_property
    def _parents(self) -> Array:
        parents = (self.positions[self.tree.parents[node.id]] for node in self.nodes[1:])
        return np.array([NO_NODE, *parents])

    @cached_property
    def _means(self) -> Array:
        """Of the shapes, and in kW."""
        means = [[node.mean for node in self.nodes], [node.mean_kw for node in self.nodes]]
        known: Array = np.nan_to_num(means)
        return known

    @cached_property
    def steps(self) -> Array:
        """By node, the weight that one sampled row stands for; 0 where every row is taken."""
        size = sample_size(sum(not node.children for node in self.nodes), self.tree.schema.points)
        weighted = self.tree.schema.has_weights and self.weighter.settings.use_weights
        curves, weights = np.array([(node.curves, node.weight) for node in self.nodes]).T
        return np.where(curves <= size, 0, (weights if weighted else curves) / size)

    @property
    def scaled(self) -> bool:
        return self.weighter.settings.scale != "none"

    @property
    def unit(self) -> Unit:
        schema, n_meters = self.tree.schema, self.tree.root.meters
        if schema.has_dates and (n_meters < FEW_METERS or not schema.has_meters):
            return "week"
        return "meter" if schema.has_meters else "curve"

    def start(self) -> ProfileSums:
        shape = (len(self.nodes), 3, self.tree.schema.points)
        return ProfileSums(np.zeros(shape), np.zeros((2, *shape)))

    def add(self, sums: ProfileSums, source: ShardSource) -> None:
        shard = source.load()
        assert shard.curves is not None
        weighed = self.weighter.weigh(shard)
        if self.tree.predicts_classes:
            # The load is that of all rows, whether or not their class is known.
            weighed = replace(weighed, in_training=weighed.kept)
        leaves = self._position_of_id[
            Router(self.tree.attributes, shard).leaf_of_rows(self._routes)
        ]
        weights = weighed.all_weights
        factors = np.ones(shard.n_rows, np.float32) if weighed.factors is None else weighed.factors
        leaves[~weighed.kept | (weights == 0)] = NO_NODE

        priorities = draws(shard) / np.where(weights > 0, weights, 1)
        rows = Rows(shard.curves, factors, weights, weighed.in_training, leaves, priorities)
        counted = leaves != NO_NODE
        sums.sample.append(
            rows.take(np.flatnonzero(counted & (priorities * self.steps[leaves] < 1)))
        )
        steering = np.where(weighed.in_training, leaves, np.int32(NO_NODE))
        centre = np.nan_to_num(self.tree.root.mean)
        add_moments(sums.moments, steering, shard.curves, weighed.weights, weighed.factors, centre)
        if self.unit == "week":
            assert shard.dates is not None
            weekly = replace(rows, keys=week_numbers(shard.dates))
            sums.by_week.append(weekly.take(np.flatnonzero(counted)))
        else:
            self.add_units(sums, rows, shard.meter_starts())

    def add_units(self, sums: ProfileSums, rows: Rows, starts: Array) -> None:
        views = [(np.where(rows.in_training, rows.leaves, np.int32(NO_NODE)), rows.factors)]
        if self.scaled:
            views.append((rows.leaves, np.ones_like(rows.factors)))
        for units, means, (leaves, factors) in zip(sums.units, self._means, views, strict=False):
            add_units(
                units,
                frozen(starts),
                frozen(leaves),
                frozen(rows.curves),
                frozen(rows.weights),
                frozen(factors),
                self._parents,
                means,
            )

    def merge(self, sums: ProfileSums, other: ProfileSums) -> ProfileSums:
        for name, values in vars(sums).items():
            values += getattr(other, name)
        return sums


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
