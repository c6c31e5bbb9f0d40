"""Score a tree whose splits are given: each fold fits only the segments' means."""

from dataclasses import dataclass, replace

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import Attribute
from engine.growth.compute import curve_bytes
from engine.growth.grower import GrownTree
from engine.growth.node_stats import WEIGHTS, add_moments, add_up, mean_of
from engine.growth.prepare import Sources, TrainingData
from engine.growth.validation import validate
from engine.jit import Array
from engine.tree import Tree, Validation
from engine.tree.model import ROOT, BareNode
from engine.tree.routing import NO_NODE, Router, Routes
from engine.tree.uncertain_routing import fractions_by_node, is_fractional

# What rounding can leave of a weight, when all of it is subtracted again.
NOISE = 1e-12


@dataclass(frozen=True, eq=False)
class FoldMomentsPass(MergingPass):
    """By fold and leaf: the moments of the fold's meters, and of other meters in its weeks."""

    attributes: dict[str, Attribute]
    nodes: dict[int, BareNode]
    n_folds: int
    centre: Array
    stage = "Fitting the segments on each fold"

    def start(self) -> Array:
        return np.zeros((2, self.n_folds, len(self.nodes), 3, len(self.centre)))

    def add(self, moments: Array, sources: Sources) -> None:
        router, binned = Router(self.attributes, sources[0].load()), sources[1].load()
        training = np.flatnonzero(binned.in_training)

        def add(rows: slice | Array, leaves: Array | int, weights: Array) -> None:
            by_meter, by_week = binned.folds[:, rows].astype(np.int32)
            factors = binned.factors[rows] if len(binned.factors) else None
            folds = by_meter, np.where(by_week == by_meter, NO_NODE, by_week)
            for sums, fold in zip(moments, folds, strict=True):
                cells = fold * len(self.nodes) + leaves
                cells[(fold == NO_NODE) | (leaves == NO_NODE)] = NO_NODE
                flat = sums.reshape(-1, *sums.shape[2:])
                add_moments(flat, cells, binned.curves[rows], weights, factors, self.centre)

        if not is_fractional(self.attributes):
            routes = Routes(self.attributes, self.nodes)
            add(slice(None), router.leaf_of_rows(routes, training), binned.weights)
            return
        for node, part in fractions_by_node(router, self.nodes, training):
            if not self.nodes[node].children:
                weights = binned.weights[part.rows] if len(binned.weights) else 1
                add(part.rows, node, part.fractions * weights)


def validate_fixed_splits(data: TrainingData, tree: Tree) -> Validation | None:
    """None if the data has no folds."""
    if data.folds is None:
        return None
    # Scoring wants ids without holes, and edits leave some.
    ids = {node.id: position for position, node in enumerate(tree.walk())}
    nodes = {
        ids[node.id]: BareNode(node.mean, node.split, tuple(ids[child] for child in node.children))
        for node in tree.walk()
    }
    order = tuple(ids[fork] for fork in tree.order)
    # Without a centre, classes that tie stay exactly equal.
    centre = np.nan_to_num(tree.root.mean) * (not tree.predicts_classes)
    job = FoldMomentsPass(data.schema.by_name, nodes, data.folds.count, centre)
    moments = data.runner.run(job, data.sources, 0.3, curve_bytes(data.schema, data.shards))
    everything = moments[0].sum(axis=0)

    def fitted_without(left_out: Array) -> GrownTree:
        trained = everything - left_out
        trained[:, WEIGHTS] *= trained[:, WEIGHTS] > NOISE * everything[:, WEIGHTS]
        add_up(trained, nodes, order)
        means = {ROOT: centre + mean_of(trained[ROOT])}
        for fork in order:
            for child in nodes[fork].children:
                mean = centre + mean_of(trained[child])
                means[child] = np.where(np.isnan(mean), means[fork], mean)
        fitted = {
            at: replace(node, mean=means[at], weight=float(trained[at, WEIGHTS].max()))
            for at, node in nodes.items()
        }
        return GrownTree(fitted, order, data.layout.min_meters, {})

    trees = list(map(fitted_without, moments.sum(axis=0)))
    validation = validate(data, trees, len(order), tree.root.mean)
    return validation and replace(validation, fixed_splits=True)
