"""How well a class tree tells its classes apart: impurity, confusion and chains' divergence."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from engine.formatting import count_of
from engine.jit import Array
from engine.settings import Criterion
from engine.tree import Node, Tree
from engine.tree.uncertain_routing import is_fractional


@dataclass(frozen=True)
class ChainDivergence:
    rule: str
    # In bits, for the folds whose tree has the chain. None if no held-out row reached it.
    by_fold: dict[int, float | None]

    @property
    def mean(self) -> float | None:
        known = [bits for bits in self.by_fold.values() if bits is not None]
        return fmean(known) if known else None


def guessing(tree: Tree) -> float:
    """The accuracy of always guessing the commonest class."""
    return float(tree.root.mean.max())


def classed_rows(tree: Tree, node: Node) -> int | None:
    """How many of a node's rows have a class. Format 1 tells it only if each weighs 1."""
    is_weighted = tree.schema.has_weights and tree.settings.use_weights
    if node.classed_rows is not None or is_weighted or is_fractional(tree.attributes):
        return node.classed_rows
    return round(node.weight)


def class_base(tree: Tree, node: Node) -> str:
    """What a node's shares of classes are shares of. Empty if that is all of its rows."""
    rows = classed_rows(tree, node)
    if rows == node.curves:
        return ""
    noun = "curve" if tree.schema.points else "row"
    base = f"{noun}s" if rows is None else count_of(rows, noun)
    if node.classed_meters is not None and tree.root.meters < tree.root.curves:
        base += f" ({count_of(node.classed_meters, 'meter')})"
    return f"of the {base} with a class"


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


def confusion(tree: Tree) -> Array:
    """Weight by true and by predicted class: of the held-out rows, or else of the fitted ones."""
    if tree.validation is not None:
        held_out: Array = tree.validation.confusion[len(tree.order)]
        return held_out
    table = np.zeros((len(tree.root.mean),) * 2)
    for leaf in tree.leaves:
        table[:, leaf.mean.argmax()] += leaf.weight * leaf.mean
    return table


def chain_divergences(tree: Tree) -> list[ChainDivergence]:
    """The chains of the folds' trees of this tree's size. Those in most folds come first."""
    found: dict[str, dict[int, float | None]] = {}
    scores = tree.validation.chains if tree.validation else ()
    for score in sorted(scores, key=lambda score: score.splits):
        if score.splits <= len(tree.order):
            found.setdefault(score.rule, {}).setdefault(score.fold, score.divergence)
    chains = [ChainDivergence(rule, by_fold) for rule, by_fold in found.items()]
    return sorted(chains, key=lambda chain: -len(chain.by_fold))
