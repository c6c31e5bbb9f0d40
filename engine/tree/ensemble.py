"""Many trees that predict together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.dataset import Schema, Shard
from engine.jit import Array
from engine.tree.model import FittedSettings, Tree
from engine.tree.routing import RoutableNode, Router
from engine.tree.uncertain_routing import blend

EnsembleKind = Literal["bagging", "boosting"]


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    nodes: Mapping[int, RoutableNode]
    weight: float = 1.0

    def predict(self, router: Router) -> Array:
        return blend(router, self.nodes, {at: node.mean for at, node in self.nodes.items()})


@dataclass(frozen=True, eq=False)
class Ensemble:
    kind: EnsembleKind
    schema: Schema
    settings: FittedSettings
    members: tuple[EnsembleMember, ...]
    # The training mean.
    baseline: Array
    typical_kw: float = 0.0

    @classmethod
    def of_one(cls, tree: Tree) -> "Ensemble":
        members = (EnsembleMember(tree.nodes),)
        return cls("bagging", tree.schema, tree.settings, members, tree.root.mean, tree.typical_kw)

    def predict(self, shard: Shard) -> Array:
        """Curves in the unit that is explained, or shares of the classes (boosted: of the vote)."""
        router = Router(self.schema.by_name, shard)
        votes = self.kind == "boosting" and self.settings.predicts_classes
        total = np.zeros((shard.n_rows, len(self.baseline)))
        for member in self.members:
            predicted = member.predict(router)
            if votes:
                total[np.arange(shard.n_rows), predicted.argmax(axis=1)] += member.weight
            else:
                total += member.weight * predicted
        if self.kind == "boosting" and not votes:
            return total + self.baseline
        return total / sum(member.weight for member in self.members)

    def importances(self) -> dict[str, float]:
        """Each attribute's share of the gain of all splits."""
        gains = dict.fromkeys((attribute.name for attribute in self.schema.attributes), 0.0)
        for member in self.members:
            for node in member.nodes.values():
                if node.split:
                    gains[node.split.attribute] += member.weight * node.gain
        total = sum(gains.values()) or 1.0
        return {name: gain / total for name, gain in gains.items()}
