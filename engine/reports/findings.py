"""All that a report may say, gathered once and already cut down to what privacy allows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.analysis.drift import Drift, find_drift
from engine.analysis.metrics import GroupLoad
from engine.analysis.privacy.policy import Privacy, Protected, protect
from engine.analysis.privacy.results import protected_loads, protected_profiles
from engine.analysis.profiles import Profile, profile_tree
from engine.analysis.segmented import ArrayPass, TreeData
from engine.dataset import Dataset, ShardSource
from engine.growth.compute import Runner
from engine.growth.node_stats import describe
from engine.growth.rows.weights import RowWeighter, passes_filter
from engine.jit import Array
from engine.tree import RowFilter, Tree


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
class CountRows(ArrayPass):
    rows: RowFilter
    stage = "Checking the dataset"

    def start(self) -> Array:
        return np.zeros(2)

    def add(self, totals: Array, source: ShardSource) -> None:
        shard = source.load()
        kept = passes_filter(self.rows, shard)
        totals += kept.sum(), 0 if shard.energy_kwh is None else np.nansum(shard.energy_kwh[kept])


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
    weighter, near = RowWeighter(tree.settings), tree.root.mean
    found = describe(tree.schema, dataset.shards, weighter, tree.nodes, near, runner)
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
    floor = protected.policy.floor if protected.policy else tree.settings.min_meters or 1
    # Only the passes see this tree: it still has the filter's meter ids.
    shown = replace(protected.tree, grown=None, settings=replace(tree.settings, min_meters=floor))
    applied = TreeData(shown, tree.schema, ())
    if other and not other.schema.personal:
        applied = applied.with_floor(1)
    drift = find_drift(applied, other.schema, other.shards, runner, privacy) if other else None
    if data is None or not tree.schema.points:
        return Findings(protected, own, drift=drift)
    profiles = protected_profiles(protected, profile_tree(shown, data.shards, runner), floor)
    peaks = _peaks(replace(data, tree=shown), protected.policy, runner)
    return Findings(protected, own, profiles.nodes, peaks, drift)


def _peaks(data: TreeData, policy: Privacy | None, runner: Runner) -> dict[int, GroupLoad]:
    if not data.schema.has_dates or data.schema.step_minutes is None:
        return {}
    segments = protected_loads(data, runner, policy)["segments"]
    return {found["node"]: found["load"] for found in segments if found["load"]}
