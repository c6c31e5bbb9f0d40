"""Score the folds' trees at every size on the rows that they did not see."""

from dataclasses import dataclass, replace

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import Attribute
from engine.growth.compute import curve_bytes
from engine.growth.grower import GrownTree
from engine.growth.node_stats import add_moments, add_up, inertia_about
from engine.growth.prepare import Sources, TrainingData
from engine.growth.rows.folds import is_scored
from engine.jit import Array
from engine.tree import Node, Tree, Validation
from engine.tree.chains import divergence
from engine.tree.model import ROOT, ChainScore
from engine.tree.routing import NO_NODE, Router, Routes
from engine.tree.rules import rule
from engine.tree.uncertain_routing import fractions_by_node, is_fractional


@dataclass
class BlendedScores:
    # (folds, sizes, points): held-out inertia, as its change from the size before.
    inertia: Array
    # (folds, sizes, true class, predicted class): the change in held-out weight.
    confusion: Array
    # (folds, nodes, classes): held-out weight in each node.
    class_weights: Array


@dataclass(frozen=True, eq=False)
class BlendedScorePass(MergingPass):
    attributes: dict[str, Attribute]
    trees: list[GrownTree]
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

    def add(self, scores: BlendedScores, sources: Sources) -> None:
        shard, binned = sources[0].load(), sources[1].load()
        for fold, tree in enumerate(self.trees):
            scored = np.flatnonzero(binned.in_training & is_scored(binned.folds, fold))
            if len(scored) and not np.isnan(tree.nodes[ROOT].mean).all():
                router = Router(self.attributes, shard.select(scored))
                truth, weights = binned.explained(scored)
                self._add_fold(scores, fold, router, truth, weights)

    def _add_fold(
        self, scores: BlendedScores, fold: int, router: Router, truth: Array, weights: Array
    ) -> None:
        nodes = self.trees[fold].nodes
        reached = dict(fractions_by_node(router, nodes))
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
                    # The leaf's mean is copied exactly, so that tied classes resolve as in
                    # `predict`.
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


@dataclass(frozen=True, eq=False)
class ScorePass(MergingPass):
    """The moments of each fold's held-out rows, by the leaf of that fold's tree."""

    attributes: dict[str, Attribute]
    routes: list[Routes]
    n_nodes: int
    centre: Array
    stage = "Scoring on held-out curves"

    def start(self) -> Array:
        return np.zeros((len(self.routes), self.n_nodes, 3, len(self.centre)))

    def add(self, moments: Array, sources: Sources) -> None:
        shard, binned = sources[0].load(), sources[1].load()
        router = Router(self.attributes, shard)
        # No row is scored in two folds, so one reading of the curves serves them all.
        cell_of_row = np.full(shard.n_rows, NO_NODE, np.int32)
        for fold, routes in enumerate(self.routes):
            scored = np.flatnonzero(binned.in_training & is_scored(binned.folds, fold))
            cell_of_row[scored] = fold * self.n_nodes + router.leaf_of_rows(routes, scored)[scored]
        cells = moments.reshape(-1, *moments.shape[2:])
        add_moments(cells, cell_of_row, binned.curves, binned.weights, binned.factors, self.centre)


def validate(
    data: TrainingData, trees: list[GrownTree], n_splits: int, near: Array
) -> Validation | None:
    """Scores for 0 to `n_splits` splits, or None if no fold had rows both to train on and to score.

    A fold's tree that has fewer splits stays as it is. Sums are taken about the curve `near`.
    """
    assert data.folds is not None
    attributes, n_classes = data.schema.by_name, len(data.weighter.settings.classes)
    n_bytes = curve_bytes(data.schema, data.shards)
    if n_classes or is_fractional(attributes):
        job = BlendedScorePass(attributes, trees, n_splits, n_classes)
        found = data.runner.run(job, data.sources, 0.3, n_bytes)
        changes = found.inertia[found.inertia[:, 0].any(axis=1)]
    else:
        routes, centre = [Routes(attributes, tree.nodes) for tree in trees], np.nan_to_num(near)
        scoring = ScorePass(attributes, routes, max(len(tree.nodes) for tree in trees), centre)
        scored = data.readings.unseen if data.readings else data.sources
        moments = data.runner.run(scoring, scored, 0.3, n_bytes)
        changes = np.array(
            [
                _changes_of_inertia(tree, held_out, centre, n_splits)
                for tree, held_out in zip(trees, moments, strict=True)
                if held_out.any() and not np.isnan(tree.nodes[ROOT].mean).all()
            ]
        )
    if not len(changes):
        return None
    scores = changes.cumsum(axis=1).clip(min=0)
    held_out = data.folds.held_out
    if data.readings and not n_classes:
        # Like every other tree's, the inertia is to be that of the curves and not of their means.
        scores += data.readings.within_meters / len(scores)
        held_out = "meters and weeks"
    validation = Validation(held_out, scores.sum(axis=2), scores.sum(axis=0))
    if not n_classes:
        return validation
    chains = tuple(
        chain
        for fold, tree in enumerate(trees)
        for chain in _score_chains(data, fold, tree, found.class_weights[fold])
    )
    confusion = found.confusion.sum(axis=0).cumsum(axis=0).clip(min=0)
    return replace(validation, confusion=confusion, chains=chains)


def _changes_of_inertia(tree: GrownTree, moments: Array, centre: Array, n_splits: int) -> Array:
    """(sizes, points): the root's held-out inertia, and then what each split adds to it."""
    add_up(moments, tree.nodes, tree.order)
    inertia = {
        at: inertia_about(moments[at], node.mean - centre) for at, node in tree.nodes.items()
    }
    changes = np.zeros((n_splits + 1, len(centre)))
    changes[0] = inertia[ROOT]
    for size, fork in enumerate(tree.order[:n_splits], start=1):
        changes[size] = sum(inertia[child] for child in tree.nodes[fork].children) - inertia[fork]
    return changes


def _score_chains(
    data: TrainingData, fold: int, grown: GrownTree, held_out: Array
) -> list[ChainScore]:
    # Rules need only the splits, so the other figures are left empty.
    nodes = {
        node_id: Node(node_id, node.mean, 0, 0, np.empty(0), 0, 0, 0, node.split, node.children)
        for node_id, node in grown.nodes.items()
    }
    tree = Tree(data.schema, data.weighter.settings, nodes, grown.order)
    row_weight = data.scan.total_weight / data.scan.n_rows
    scores = []
    for size, fork in enumerate(grown.order, start=1):
        for child in grown.nodes[fork].children:
            trained, tested = grown.nodes[child].mean * grown.nodes[child].weight, held_out[child]
            bits = divergence(trained / row_weight, tested / row_weight) if tested.any() else None
            scores.append(ChainScore(fold, size, rule(tree, child), bits))
    return scores
