"""How well a class tree tells its classes apart: confusion, and each chain's divergence."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from engine.jit import Array
from engine.tree import Node, Tree


@dataclass(frozen=True)
class ChainDivergence:
    rule: str
    # In bits, for the folds whose tree has the chain. None if no held-out row reached it.
    by_fold: dict[int, float | None]

    @property
    def mean(self) -> float | None:
        known = [bits for bits in self.by_fold.values() if bits is not None]
        return fmean(known) if known else None


def confusion(tree: Tree) -> Array:
    """(true class, predicted class): weight that was held out, or else of the fitted rows."""
    if tree.validation is not None:
        held_out: Array = tree.validation.confusion[len(tree.order)]
        return held_out
    table = np.zeros((len(tree.settings.classes),) * 2)
    for leaf in tree.leaves:
        table[:, leaf.mean.argmax()] += leaf.weight * leaf.mean
    return table


def fitted_accuracy(tree: Tree) -> Array:
    """After 0, 1... all of the tree's splits."""

    def right(nodes: Iterable[Node]) -> float:
        return sum(node.weight * float(node.mean.max()) for node in nodes)

    forks = [tree.nodes[fork] for fork in tree.order]
    gains = [right(map(tree.nodes.__getitem__, fork.children)) - right([fork]) for fork in forks]
    shares: Array = np.cumsum([right([tree.root]), *gains]) / (tree.root.weight or 1)
    return shares


def chain_divergences(tree: Tree) -> list[ChainDivergence]:
    """Of the folds' trees with as many splits as this one. Those in most folds come first."""
    found: dict[str, dict[int, float | None]] = {}
    scores = tree.validation.chains if tree.validation else ()
    for score in sorted(scores, key=lambda score: score.splits):
        if score.splits <= len(tree.order):
            found.setdefault(score.rule, {}).setdefault(score.fold, score.divergence)
    chains = [ChainDivergence(rule, by_fold) for rule, by_fold in found.items()]
    return sorted(chains, key=lambda chain: -len(chain.by_fold))
