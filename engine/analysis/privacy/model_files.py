"""What the file of a freshly fitted model leaves out: ids, and slots of too few meters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.analysis.privacy.census import Census, thin_slots
from engine.analysis.privacy.hiding import with_siblings, without_means, without_slots
from engine.analysis.privacy.identifiers import (
    id_attributes,
    refuse_ids,
    tree_without_ids,
    without_ids,
)
from engine.analysis.privacy.protection import prune_for_privacy
from engine.analysis.segmented import Segmenter, split_on
from engine.dataset import Schema, Shard, ShardSource
from engine.dataset.shard import ShardFile
from engine.growth.compute import Compute, Runner
from engine.growth.fit import Fit
from engine.growth.habits.columns import with_habits
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import Node, Tree
from engine.tree.ensemble import Ensemble, EnsembleMember
from engine.tree.model import ROOT

PIECE_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class Withheld:
    """It is found while the rows are at hand, and used when the model is saved."""

    # These two describe the whole dataset, not only what the model was offered.
    schema: Schema
    n_meters: int
    # The unpruned tree, or each tree of an ensemble, without its hidden slots. There are none
    # where nothing can need hiding.
    trees: tuple[Tree, ...] = ()

    @classmethod
    def find(
        cls, fit: Fit | Ensemble, schema: Schema, shards: Sequence[ShardSource], compute: Compute
    ) -> "Withheld":
        found = cls(schema, sum(map(_meters_in, shards)))
        if isinstance(fit, Fit) and not fit.may_have_gaps:
            return found
        model = fit.tree if isinstance(fit, Fit) else fit
        n_meters = model.root.meters if isinstance(model, Tree) else found.n_meters
        # A class tree's nodes may be single meters by default, and it predicts without its curves.
        least = DEFAULT_MIN_METERS if model.settings.predicts_classes else 1
        floor = min(max(model.settings.min_meters or 1, least), n_meters)
        # So few meters are customer data as a whole, and hiding their gaps would gain nothing.
        if floor == 1 or n_meters < DEFAULT_MIN_METERS or not (schema.personal and schema.points):
            return found
        trees = [model.unpruned] if isinstance(model, Tree) else _curve_trees(model)
        weighter = RowWeighter(model.settings, model.typical_kw)
        runner = Runner(compute)
        if isinstance(shards[0], Shard):
            # Threads will do. Small pieces let the count end after the first few.
            runner, shards = (
                Runner(),
                [part for one in shards for part in one.load().cut(PIECE_ROWS)],
            )

        def shown(tree: Tree) -> Tree:
            census = Census(Segmenter(tree, weighter), with_habits(tree, schema, shards), runner)
            hidden = with_siblings(tree, thin_slots(census.slot_meters(floor), floor))
            if isinstance(model, Ensemble):
                return _member_without_slots(tree, hidden)
            tree = without_slots(tree, hidden, census)
            return _without_small_nodes_energy(tree) if tree.predicts_classes else tree

        return replace(found, trees=tuple(map(shown, trees)))

    @cached_property
    def ids(self) -> set[str]:
        return id_attributes(self.schema, self.n_meters)

    def from_tree(self, tree: Tree) -> Tree:
        """The tree as it is saved. One that needs an id is refused, and larger sizes are cut."""

        def objection(fork: Node) -> str:
            return "would name meters" * (not self.ids.isdisjoint(split_on([fork])))

        refuse_ids([tree.settings.target, *split_on(tree.walk())], self.ids)
        tree = self.trees[0].resized(len(tree.leaves)) if self.trees else tree
        if not self.ids.isdisjoint(tree.attributes):
            tree, _ = prune_for_privacy(tree, objection, has_ids=True)
        return tree_without_ids(tree, self.ids, self.schema)

    def from_ensemble(self, ensemble: Ensemble) -> Ensemble:
        used = [name for member in ensemble.members for name in split_on(member.nodes.values())]
        refuse_ids([ensemble.settings.target, *used], self.ids)
        if self.trees:
            pairs = zip(self.trees, ensemble.members, strict=True)
            ensemble = replace(
                ensemble,
                members=tuple(EnsembleMember(tree.nodes, member.weight) for tree, member in pairs),
                baseline=np.where(np.isnan(self.trees[0].root.mean), np.nan, ensemble.baseline),
            )
        schema, settings = without_ids(ensemble.schema, ensemble.settings, self.ids, self.schema)
        return replace(ensemble, schema=schema, settings=settings)


def _member_without_slots(tree: Tree, hidden: Array) -> Tree:
    """A member's only totals are its gains, which lose the part that lay in the hidden slots."""
    if not hidden.any():
        return tree
    shown = without_means(tree, hidden)

    def between_children(of: Tree, fork: int) -> float:
        mean, children = of.nodes[fork].mean, map(of.nodes.__getitem__, of.nodes[fork].children)
        return float(sum(child.weight * np.nansum((child.mean - mean) ** 2) for child in children))

    nodes = dict(shown.nodes)
    for fork in tree.order:
        kept = between_children(shown, fork) / (between_children(tree, fork) or 1)
        nodes[fork] = replace(nodes[fork], gain=nodes[fork].gain * kept)
    return replace(shown, nodes=nodes)


def _without_small_nodes_energy(tree: Tree) -> Tree:
    """They and their siblings take their parent's energy per curve, as they take its mean."""
    nodes, small = dict(tree.nodes), np.zeros(max(tree.nodes) + 1, bool)
    small[list(nodes)] = [0 < node.meters < DEFAULT_MIN_METERS for node in nodes.values()]
    hidden = with_siblings(tree, small)
    for node in tree.walk():
        if hidden[node.id] and node.id != ROOT:
            parent = nodes[tree.parents[node.id]]
            share = node.curves / (parent.curves or 1)
            nodes[node.id] = replace(node, energy_kwh=parent.energy_kwh * share)
    return replace(tree, nodes=nodes)


def _meters_in(shard: ShardSource) -> int:
    return shard.n_meters if isinstance(shard, ShardFile) else len(shard.load().meter_starts()) - 1


def _curve_trees(ensemble: Ensemble) -> list[Tree]:
    """Its members as trees without figures. Those of classes hold no curves."""

    def as_tree(member: EnsembleMember) -> Tree:
        nodes = {
            at: Node(at, n.mean, n.weight, 0, n.mean, 0, 0, 0, n.split, n.children, n.gain)
            for at, n in member.nodes.items()
        }
        forks = tuple(at for at in sorted(nodes) if nodes[at].children)
        return Tree(ensemble.schema, ensemble.settings, nodes, forks)

    return [] if ensemble.settings.predicts_classes else list(map(as_tree, ensemble.members))
