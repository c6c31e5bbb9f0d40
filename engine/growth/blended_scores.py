"""Score the folds' trees row by row: for classes, and for rows that reach several leaves."""

from dataclasses import dataclass

import numpy as np

from engine.dataset import Attribute, ShardSource
from engine.growth.binned import BinnedSource
from engine.growth.folds import is_scored
from engine.growth.grower import Grown
from engine.jit import Array
from engine.tree.fractions import portions
from engine.tree.model import ROOT
from engine.tree.routing import Router


@dataclass
class BlendedScores:
    # (folds, sizes, points): held-out inertia, as its change from the size before.
    inertia: Array
    # (folds, sizes, true class, predicted class): held-out weight, likewise.
    confusion: Array
    # (folds, nodes, classes): held-out weight in each node.
    class_weights: Array


@dataclass(frozen=True, eq=False)
class BlendedScorePass:
    attributes: dict[str, Attribute]
    trees: list[Grown]
    n_splits: int
    n_classes: int
    stage = "Scoring on held-out rows"

    def start(self) -> BlendedScores:
        shape = len(self.trees), self.n_splits + 1
        n_nodes = max(len(tree.nodes) for tree in self.trees)
        return BlendedScores(
            np.zeros((*shape, len(self.trees[0].nodes[ROOT].mean))),
            np.zeros((*shape, self.n_classes, self.n_classes)),
            np.zeros((len(self.trees), n_nodes, self.n_classes)),
        )

    def add(self, scores: BlendedScores, sources: tuple[ShardSource, BinnedSource]) -> None:
        shard, binned = sources[0].load(), sources[1].load()
        for fold, tree in enumerate(self.trees):
            scored = np.flatnonzero(binned.steers & is_scored(binned.folds, fold))
            if len(scored) and not np.isnan(tree.nodes[ROOT].mean).all():
                router = Router(self.attributes, shard.select(scored))
                truth, weights = binned.explained(scored)
                self._add_fold(scores, fold, router, truth, weights)

    def merge(self, scores: BlendedScores, other: BlendedScores) -> BlendedScores:
        for name, values in vars(scores).items():
            values += getattr(other, name)
        return scores

    def _add_fold(
        self, scores: BlendedScores, fold: int, router: Router, truth: Array, weights: Array
    ) -> None:
        nodes = self.trees[fold].nodes
        reached = dict(portions(router, nodes))
        predicted = np.tile(nodes[ROOT].mean, (len(truth), 1))
        true_classes, n_classes = truth.argmax(axis=1), self.n_classes

        def count(rows: Array, size: int, sign: int) -> None:
            guesses, row_weights = predicted[rows], sign * weights[rows]
            errors = np.nan_to_num(truth[rows] - guesses) ** 2
            scores.inertia[fold, size] += np.einsum("r,rp->p", row_weights, errors)
            if n_classes:
                cells = true_classes[rows] * n_classes + guesses.argmax(axis=1)
                counts = np.bincount(cells, row_weights, n_classes**2)
                scores.confusion[fold, size] += counts.reshape(n_classes, n_classes)

        count(reached[ROOT].rows, 0, 1)
        for size, fork in enumerate(self.trees[fold].order[: self.n_splits], start=1):
            count(reached[fork].rows, size, -1)
            for child in nodes[fork].children:
                part = reached[child]
                if (part.fractions == 1).all():
                    # Exactly the leaf's mean, so that tied classes resolve as in prediction.
                    predicted[part.rows] = nodes[child].mean
                else:
                    change = nodes[child].mean - nodes[fork].mean
                    predicted[part.rows] += part.fractions[:, None] * change
            count(reached[fork].rows, size, 1)
        for node, part in reached.items() if n_classes else ():
            shares = part.fractions * weights[part.rows]
            scores.class_weights[fold, node] += np.bincount(
                true_classes[part.rows], shares, n_classes
            )
