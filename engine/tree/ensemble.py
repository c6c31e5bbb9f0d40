"""Many trees that predict together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from engine.dataset import Schema, Shard
from engine.dataset.store import check_format, schema_from_dict
from engine.errors import InputError
from engine.jit import Array
from engine.tree import storage
from engine.tree.model import BareNode, Node, Tree
from engine.tree.routing import Router
from engine.tree.settings import TreeSettings
from engine.tree.uncertain_routing import blend

FORMAT = "loadtree-ensemble"
VERSION = 1

EnsembleKind = Literal["bagging", "boosting"]


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    nodes: Mapping[int, BareNode | Node]
    # Its weight in the ensemble.
    weight: float = 1.0

    def predict(self, router: Router) -> Array:
        return blend(router, self.nodes, {at: node.mean for at, node in self.nodes.items()})


@dataclass(frozen=True, eq=False)
class Ensemble:
    kind: EnsembleKind
    schema: Schema
    settings: TreeSettings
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
        router = Router({attribute.name: attribute for attribute in self.schema.attributes}, shard)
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


def save_ensemble(ensemble: Ensemble, path: str | Path) -> None:
    def plain(node_id: int, node: BareNode | Node) -> dict[str, object]:
        return {
            "id": node_id,
            "mean": storage.curve_to_list(node.mean),
            "split": node.split and asdict(node.split),
            "children": node.children,
            "gain": node.gain,
        }

    document = {
        "format": FORMAT,
        "version": VERSION,
        "kind": ensemble.kind,
        "schema": asdict(ensemble.schema),
        "settings": storage.settings_to_dict(storage.without_meter_ids(ensemble.settings)),
        "baseline": storage.curve_to_list(ensemble.baseline),
        "typical_kw": ensemble.typical_kw,
        "members": [
            {"say": member.weight, "nodes": [plain(*item) for item in member.nodes.items()]}
            for member in ensemble.members
        ],
    }
    storage.write_json(document, path)


def load_ensemble(path: str | Path) -> Ensemble:
    document = storage.read_json(path)
    check_format(document, FORMAT, VERSION, str(path))
    try:
        members = []
        for member in document["members"]:
            nodes = {
                node["id"]: BareNode(
                    np.array(node["mean"], float),
                    node["split"] and storage.split_from_dict(node["split"]),
                    tuple(node["children"]),
                    gain=node["gain"],
                )
                for node in member["nodes"]
            }
            if any(
                child <= at or child not in nodes for at in nodes for child in nodes[at].children
            ):
                raise ValueError("the nodes do not form a tree")
            members.append(EnsembleMember(nodes, member["say"]))
        return Ensemble(
            document["kind"],
            schema_from_dict(document["schema"]),
            storage.settings_from_dict(document["settings"]),
            tuple(members),
            np.array(document["baseline"], float),
            document["typical_kw"],
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a damaged ensemble file: {error!r}") from error
