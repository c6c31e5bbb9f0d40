"""What each attribute explains, and what is left unexplained, at each hour or of each class."""

from typing import TypedDict

import numpy as np

from engine.analysis.segmented import TreeData, ratio
from engine.growth.compute import Runner
from engine.growth.node_stats import WEIGHTS, NodeTotalsPass, add_up, inertia_about, mean_of
from engine.jit import Array
from engine.tree.model import ROOT
from engine.tree.storage import curve_to_list


class Driver(TypedDict):
    attribute: str
    splits: int
    # Of all that the tree explains.
    gain_share: float
    # Of the variation: in all, and in each slot, or for each class of a class tree.
    explained: float
    explained_by_slot: list[float]


class Drivers(TypedDict):
    # Largest first.
    attributes: list[Driver]
    unused: list[str]
    # By slot, on the fitted rows: the root mean square about the overall mean, and the segments'.
    spread: list[float | None]
    error: list[float | None]


def find_drivers(data: TreeData, runner: Runner, hidden: Array | None = None) -> Drivers:
    """A pass is needed because, with gaps, each slot has its own weight.

    A split explains nothing in the slots that are `hidden`, by node id, in its children.
    """
    tree = data.tree
    job = NodeTotalsPass(
        tree.attributes, tree.nodes, data.segmenter.weighter, np.nan_to_num(tree.root.mean)
    )
    moments = runner.run(job, runner.reachable(data.shards), 1).explained
    add_up(moments, tree.nodes, tree.order)
    inertia = {node: inertia_about(moments[node], mean_of(moments[node])) for node in tree.nodes}
    if hidden is None or tree.predicts_classes:
        hidden = np.zeros_like(moments[:, WEIGHTS], bool)
    weights = moments[ROOT, WEIGHTS] * ~hidden[ROOT]
    gains: dict[str, list[Array]] = {}
    for fork in map(tree.nodes.__getitem__, tree.order):
        assert fork.split is not None
        gain = inertia[fork.id] - sum(inertia[child] for child in fork.children)
        gains.setdefault(fork.split.attribute, []).append(
            gain.clip(min=0) * ~hidden[fork.children[0]]
        )
    totals = {name: np.sum(found, axis=0) for name, found in gains.items()}
    whole, gained = float(inertia[ROOT].sum()), float(sum(map(np.sum, totals.values())))
    left = (inertia[ROOT] - sum(totals.values())).clip(min=0)
    return {
        "attributes": [
            {
                "attribute": name,
                "splits": len(gains[name]),
                "gain_share": float(total.sum()) / gained if gained else 0.0,
                "explained": float(total.sum()) / whole if whole else 0.0,
                "explained_by_slot": np.nan_to_num(ratio(total, inertia[ROOT])).tolist(),
            }
            for name, total in sorted(totals.items(), key=lambda item: -item[1].sum())
        ],
        "unused": [name for name in tree.attributes if name not in gains],
        "spread": curve_to_list(np.sqrt(ratio(inertia[ROOT], weights))),
        "error": curve_to_list(np.sqrt(ratio(left, weights))),
    }
