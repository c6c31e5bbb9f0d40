"""What follows from the mixes of classes in a class tree's nodes."""

import numpy as np

from engine.analysis.class_scores import fitted_accuracy
from engine.jit import Array
from engine.settings import Criterion
from engine.tree import Node, Tree


def accuracy_by_size(tree: Tree) -> list[float]:
    """By the number of splits: held out where the tree was validated, else on the fitted rows."""
    whole = tree.unpruned
    scores = fitted_accuracy(whole) if whole.validation is None else whole.validation.accuracy
    return list(map(float, scores))


def guessing(tree: Tree) -> float:
    """The accuracy of always guessing the commonest class."""
    return float(tree.root.mean.max())


def impurity_removed(criterion: Criterion, weights: Array, mixes: Array) -> float:
    """The share of a node's entropy (or Gini impurity) that is gone in these children."""

    def impurity(mix: Array) -> float:
        mix = mix[mix > 0]
        return float(mix @ (1 - mix if criterion == "gini" else -np.log(mix)))

    shares = weights / weights.sum()
    before, after = impurity(shares @ mixes), shares @ [impurity(mix) for mix in mixes]
    return float(np.clip(1 - after / before, 0, 1)) if before > 1e-12 else 0.0


def split_explains(tree: Tree, node: Node) -> float:
    """The share of a node's variation, or of its impurity, that its split removes."""
    if not tree.predicts_classes or not node.children:
        return min(1.0, node.gain / node.inertia) if node.inertia > 0 else 0.0
    children = [tree.nodes[child] for child in node.children]
    weights, mixes = np.array([c.weight for c in children]), np.array([c.mean for c in children])
    return impurity_removed(tree.settings.criterion, weights, mixes)
