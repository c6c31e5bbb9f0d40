"""A tree's score at each of its nested sizes: accuracy for classes, else the share explained."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from engine.tree import Node, Tree


@dataclass(frozen=True)
class ScoresBySize:
    """Each list has an entry for the tree of no split, then for that of one split, and so on."""

    leaves: list[int]
    fitted: list[float]
    held_out: list[float] | None

    @property
    def quoted(self) -> list[float]:
        """The scores to show where there is room for only one: held out, if there are any."""
        return self.held_out or self.fitted


def scores_by_size(tree: Tree) -> ScoresBySize:
    whole = tree.unpruned
    forks = [whole.nodes[fork] for fork in whole.order]
    leaves = list(accumulate((len(fork.children) - 1 for fork in forks), initial=1))
    if tree.predicts_classes:
        gains = [sum(_right(whole.nodes[c]) for c in f.children) - _right(f) for f in forks]
        fitted = np.cumsum([_right(whole.root), *gains]) / (whole.root.weight or 1)
    else:
        fitted = np.cumsum([0, *(fork.gain for fork in forks)]) / (whole.root.inertia or 1)
    held_out = None
    if scores := whole.validation:
        held_out = (scores.accuracy if tree.predicts_classes else scores.explained).tolist()
    return ScoresBySize(leaves, fitted.clip(max=1).tolist(), held_out and held_out[: len(leaves)])


def held_out_score(tree: Tree) -> float | None:
    return tree.accuracy_heldout if tree.predicts_classes else tree.explained_heldout


def _right(node: Node) -> float:
    """The weight of the node's rows that are of its likeliest class."""
    return node.weight * float(node.mean.max())
