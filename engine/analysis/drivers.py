"""What each attribute explains, and what is left unexplained, at each hour or of each class."""

from collections import defaultdict

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import TreeData, ratio
from engine.growth.compute import Runner
from engine.growth.node_stats import WEIGHTS, NodeTotalsPass, add_up, inertia_about, mean_of
from engine.jit import Array
from engine.tree import Tree
from engine.tree.model import ROOT
from engine.tree.storage import curve_to_list


class Driver(TypedDict):
    attribute: str
    splits: int
    # Its share of all that the tree explains.
    gain_share: float
    # Its share of the variation: in all, and in each slot or, for a class tree, of each class.
    explained: float
    explained_by_slot: list[float]


class Drivers(TypedDict):
    # The one that explains most comes first.
    attributes: list[Driver]
    unused: list[str]
    # By slot, on the fitted rows: the root mean square about the overall mean, and the segments'.
    spread: list[float | None]
    error: list[float | None]


def gain_shares(tree: Tree) -> dict[str, float]:
    """Each attribute's share of the gain of all splits, the largest first."""
    gains = defaultdict[str, float](float)
    for node in tree.walk():
        if node.split:
            gains[node.split.attribute] += node.gain
    total = sum(gains.values()) or 1
    return {name: gains[name] / total for name in sorted(gains, key=lambda name: -gains[name])}


def find_drivers(data: TreeData, runner: Runner, hidden: Array | None = None) -> Drivers:
    """Read the rows again, since with gaps each slot has a weight that the tree does not keep.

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
    weights, at_root = moments[ROOT, WEIGHTS] * ~hidden[ROOT], inertia[ROOT] * ~hidden[ROOT]
    gains: dict[str, list[Array]] = {}
    for fork in map(tree.nodes.__getitem__, tree.order):
        assert fork.split is not None
        gain = inertia[fork.id] - sum(inertia[child] for child in fork.children)
        gains.setdefault(fork.split.attribute, []).append(
            gain.clip(min=0) * ~hidden[fork.children[0]]
        )
    totals = {name: np.sum(found, axis=0) for name, found in gains.items()}
    whole, gained = float(at_root.sum()), float(sum(map(np.sum, totals.values())))
    left = (at_root - sum(totals.values())).clip(min=0)
    return {
        "attributes": [
            {
                "attribute": name,
                "splits": len(gains[name]),
                "gain_share": float(total.sum()) / gained if gained else 0.0,
                "explained": float(total.sum()) / whole if whole else 0.0,
                "explained_by_slot": np.nan_to_num(ratio(total, at_root)).tolist(),
            }
            for name, total in sorted(totals.items(), key=lambda item: -item[1].sum())
        ],
        "unused": [name for name in tree.attributes if name not in gains],
        "spread": curve_to_list(np.sqrt(ratio(at_root, weights))),
        "error": curve_to_list(np.sqrt(ratio(left, weights))),
    }
