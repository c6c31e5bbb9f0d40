"""What the file of a freshly fitted model leaves out: ids, and slots of too few meters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.analysis.privacy.identifiers import (
    id_attributes,
    refuse_ids,
    tree_without_ids,
    without_ids,
)
from engine.analysis.privacy.policy import fold
from engine.analysis.privacy.slots import SlotPass, hidden_slots, with_siblings, without_slots
from engine.analysis.segmented import split_on
from engine.dataset import Schema, Shard, ShardSource
from engine.dataset.shard import ShardFile
from engine.growth.compute import Compute, Runner
from engine.growth.fit import Fit
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import Node, Tree
from engine.tree.ensemble import Ensemble, EnsembleMember
from engine.tree.model import ROOT

PIECE_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class Withheld:
    """Found while the rows are at hand, for when the model is saved."""

    # The whole dataset's.
    schema: Schema
    n_meters: int
    # For the tree, or each of an ensemble's: by node id and slot. Empty if there are none.
    slots: tuple[Array, ...] = ()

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
        counts = (runner.run(SlotPass(tree, weighter, floor), shards) for tree in trees)
        slots = (hidden_slots(*each, floor) for each in zip(trees, counts, strict=True))
        return replace(found, slots=tuple(slots))

    @cached_property
    def ids(self) -> set[str]:
        return id_attributes(self.schema, self.n_meters)

    def from_tree(self, tree: Tree) -> Tree:
        """Refuses one that needs an id. Larger sizes that do are cut."""
        refuse_ids([tree.settings.target, *split_on(tree.walk())], self.ids)
        if not self.ids.isdisjoint(tree.attributes):
            tree = fold(tree, lambda fork: getattr(fork.split, "attribute", "") in self.ids, True)
        if self.slots:
            tree = without_slots(tree, self.slots[0])
            tree = _without_small_nodes_energy(tree) if tree.predicts_classes else tree
        return tree_without_ids(tree, self.ids, self.schema)

    def from_ensemble(self, ensemble: Ensemble) -> Ensemble:
        used = [name for member in ensemble.members for name in split_on(member.nodes.values())]
        refuse_ids([ensemble.settings.target, *used], self.ids)
        if self.slots:
            trees = map(without_slots, _curve_trees(ensemble), self.slots)
            pairs = zip(trees, ensemble.members, strict=True)
            ensemble = replace(
                ensemble,
                members=tuple(EnsembleMember(tree.nodes, member.weight) for tree, member in pairs),
                baseline=np.where(self.slots[0][ROOT], np.nan, ensemble.baseline),
            )
        schema, settings = without_ids(ensemble.schema, ensemble.settings, self.ids, self.schema)
        return replace(ensemble, schema=schema, settings=settings)


def _without_small_nodes_energy(tree: Tree) -> Tree:
    """They and their siblings take their parent's energy per curve, as they take its mean."""
    grown = tree.unpruned
    nodes, small = dict(grown.nodes), np.zeros(max(grown.nodes) + 1, bool)
    small[list(nodes)] = [0 < node.meters < DEFAULT_MIN_METERS for node in nodes.values()]
    hidden = with_siblings(grown, small)
    for node in grown.walk():
        if hidden[node.id] and node.id != ROOT:
            parent = nodes[grown.parents[node.id]]
            share = node.curves / (parent.curves or 1)
            nodes[node.id] = replace(node, energy_kwh=parent.energy_kwh * share)
    return replace(grown, nodes=nodes).resized(len(tree.leaves))


def _meters_in(shard: ShardSource) -> int:
    return shard.n_meters if isinstance(shard, ShardFile) else len(shard.load().meter_starts()) - 1


def _curve_trees(ensemble: Ensemble) -> list[Tree]:
    """Its members as trees without figures. Those of classes hold no curves."""

    def as_tree(member: EnsembleMember) -> Tree:
        nodes = {
            at: Node(at, twig.mean, 0, 0, twig.mean, 0, 0, 0, twig.split, twig.children, twig.gain)
            for at, twig in member.nodes.items()
        }
        forks = tuple(at for at in sorted(nodes) if nodes[at].children)
        return Tree(ensemble.schema, ensemble.settings, nodes, forks)

    return [] if ensemble.settings.predicts_classes else list(map(as_tree, ensemble.members))
