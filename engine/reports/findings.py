"""All that a report may say, gathered once and already cut down to what privacy allows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.analysis.drift import Drift, find_drift
from engine.analysis.metrics import GroupLoad, load_metrics
from engine.analysis.privacy import Privacy, Protected, protect
from engine.analysis.privacy_groups import MomentGroups, NodeGroups
from engine.analysis.profiles import Profile, Spread, profile_tree
from engine.analysis.segmented import TreeData
from engine.dataset import Dataset, ShardSource
from engine.growth.compute import Runner
from engine.growth.describe import describe
from engine.growth.weighing import Weighing, passes_filter
from engine.jit import Array
from engine.tree import RowFilter, Tree
from engine.tree.settings import DEFAULT_MIN_METERS


@dataclass(frozen=True, eq=False)
class Findings:
    protected: Protected
    # The rest needs the dataset that the tree was fitted to. Both dicts are by segment id.
    dataset: Dataset | None = None
    profiles: dict[int, Profile] = field(default_factory=dict)
    peaks: dict[int, GroupLoad] = field(default_factory=dict)
    # How another dataset differs.
    drift: Drift | None = None

    @property
    def tree(self) -> Tree:
        return self.protected.tree


@dataclass(frozen=True)
class CountRows:
    rows: RowFilter
    stage = "Checking the dataset"

    def start(self) -> Array:
        return np.zeros(2)

    def add(self, totals: Array, source: ShardSource) -> None:
        shard = source.load()
        kept = passes_filter(self.rows, shard)
        totals += kept.sum(), 0 if shard.energy_kwh is None else np.nansum(shard.energy_kwh[kept])

    def merge(self, totals: Array, other: Array) -> Array:
        totals += other
        return totals


def own_data(tree: Tree, dataset: Dataset | None, runner: Runner) -> TreeData | None:
    """None unless the dataset holds the very rows that the tree was fitted to."""
    rows = tree.settings.rows
    if dataset is None or rows.meters_withheld or dataset.schema.points != tree.schema.points:
        return None
    if not {*tree.attributes, *rows.levels} <= {item.name for item in dataset.schema.attributes}:
        return None
    curves, energy = runner.run(CountRows(rows), dataset.shards, 0.05)
    is_same = curves == tree.root.curves and np.isclose(energy, tree.root.energy_kwh, rtol=1e-6)
    if is_same and not tree.schema.points:
        is_same = _has_same_classes(tree, dataset, runner)
    return TreeData(tree, dataset.schema, dataset.shards) if is_same else None


def _has_same_classes(tree: Tree, dataset: Dataset, runner: Runner) -> bool:
    """A plain table has no energy to be known by."""
    if tree.settings.target not in (item.name for item in dataset.schema.attributes):
        return False
    weighing, near = Weighing(tree.settings), tree.root.mean
    found = describe(tree.schema, dataset.shards, weighing, tree.nodes, tree.order, near, runner)
    return all(
        leaf.curves == found.nodes[leaf.id].curves
        and np.allclose(leaf.mean, found.nodes[leaf.id].mean)
        for leaf in tree.leaves
    )


def gather(tree: Tree, datasets: Sequence[Dataset], privacy: Privacy, runner: Runner) -> Findings:
    """Of the datasets, one may be the tree's own and one another, whose drift is shown."""
    own = other = data = None
    for dataset in datasets:
        if data is None and (data := own_data(tree, dataset, runner)):
            own = dataset
        else:
            other = dataset
    protected = protect(tree, privacy, data, runner)
    floor = protected.policy.floor if protected.policy else tree.settings.min_meters
    # Only the passes see this tree: it still has the filter's meter ids.
    shown = replace(protected.tree, grown=None, settings=replace(tree.settings, min_meters=floor))
    drift = _drift(shown, other, privacy, runner) if other else None
    if data is None or not tree.schema.points:
        return Findings(protected, own, drift=drift)
    data = replace(data, tree=shown)
    profiles, peaks = _profiles(data, protected, runner), _peaks(data, protected.policy, runner)
    return Findings(protected, own, profiles, peaks, drift)


def _profiles(data: TreeData, protected: Protected, runner: Runner) -> dict[int, Profile]:
    def without_band(spread: Spread) -> Spread:
        unknown = np.full_like(spread.mean, np.nan)
        return replace(spread, p10=unknown, p90=unknown)

    found, profiles = profile_tree(data.tree, data.shards, runner).nodes, {}
    for leaf in data.tree.leaves:
        profile = found[leaf.id]
        if not protected.allows_band(leaf):
            profile = replace(
                profile, shape=without_band(profile.shape), kw=without_band(profile.kw)
            )
        # Seasons are checked against the floor where they are made, but not against the cap.
        if protected.policy and protected.policy.max_share:
            profile = replace(profile, seasons=())
        profiles[leaf.id] = profile
    return profiles


def _peaks(data: TreeData, policy: Privacy | None, runner: Runner) -> dict[int, GroupLoad]:
    if not data.schema.has_dates or data.schema.step_minutes is None:
        return {}
    segments = load_metrics(data, runner)["segments"]
    loads = {place: found["load"] for place, found in enumerate(segments) if found["load"]}
    if policy:
        moments = [(place, np.datetime64(load["peak_at"])) for place, load in loads.items()]
        groups = runner.run(MomentGroups(data.segmenter, moments), data.shards)
        loads = {place: loads[place] for n, place in enumerate(loads) if policy.allows(groups, n)}
    return {data.tree.leaves[place].id: load for place, load in loads.items()}


def _drift(tree: Tree, other: Dataset, privacy: Privacy, runner: Runner) -> Drift:
    """The other dataset may be personal even where the tree's own is not."""
    settings = replace(tree.settings, rows=RowFilter(levels=tree.settings.rows.levels))
    unhidden = replace(tree, settings=replace(settings, min_meters=1))
    drift = find_drift(TreeData(unhidden, tree.schema, ()), other.schema, other.shards, runner)
    if other.schema.personal:
        floor = max(privacy.floor, settings.min_meters or 1, DEFAULT_MIN_METERS)
        groups = runner.run(NodeGroups(tree, Weighing(settings, tree.typical_kw)), other.shards)
        for segment in drift["segments"]:
            if not replace(privacy, floor=floor).allows(groups, segment["node"]):
                segment["other"] = None
    return drift
