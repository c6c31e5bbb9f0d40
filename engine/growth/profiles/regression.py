"""Fit every node's profile from one pass's sums, each as a correction of its parent's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.backends.base import MergingPass, merge
from engine.backends.blas import one_blas_thread
from engine.dataset import Attribute, Schema, ShardSource
from engine.growth.compute import Runner
from engine.growth.profiles.floor import MeterCounts
from engine.growth.profiles.rows import ProfileReader, ProfileRows, sum_curves
from engine.growth.profiles.survey import choose_terms
from engine.growth.rows.folds import Folds, trains
from engine.jit import Array, frozen, kernel
from engine.tree import Tree
from engine.tree.model import ROOT
from engine.tree.profile_terms import NodeProfile, ProfileTerms, distinct_rows
from engine.tree.routing import NO_NODE, RoutableNode, Router, Routes

# The ridge penalties, in dates: a node needs about this many to move halfway from its parent.
ROOT_PENALTY, PENALTY = 2, 16
# Coefficients are near 1 or below, and a tree's file holds thousands of them.
DECIMALS = 6

Nodes = Mapping[int, RoutableNode]


@dataclass
class Products:
    """A node's sums for least squares, where x holds a day's terms."""

    # (terms, terms): x times x, weighted by the rows' weights and their meters' sizes.
    gram: Array
    # (terms, points): x times the load, weighted by the rows' weights.
    with_load: Array
    weight: float
    dates: set[int]
    # (points, terms, terms): the part of `gram` that lacks each slot. None without gaps.
    missing: Array | None


@dataclass
class TreeSums:
    by_leaf: dict[int, Products]
    counts: MeterCounts | None


@dataclass(frozen=True, eq=False)
class RegressionPass(MergingPass):
    reader: ProfileReader
    attributes: dict[str, Attribute]
    routes: Sequence[Routes]
    points: int
    floor: int
    # If there are folds, each tree gets the rows that its fold trains on.
    folds: Folds | None
    stage = "Fitting the profiles"

    def start(self) -> tuple[TreeSums, ...]:
        return tuple(
            TreeSums(
                {}, MeterCounts.empty(len(each.parents), self.points) if self.floor > 1 else None
            )
            for each in self.routes
        )

    def add(self, sums: tuple[TreeSums, ...], source: ShardSource) -> None:
        rows, terms = self.reader.read(source), self.reader.terms
        router, matrix = Router(self.attributes, rows.shard), terms.matrix(rows.days)
        folds = self.folds.of_rows(rows.shard) if self.folds else None
        for fold, (routes, own) in enumerate(zip(self.routes, sums, strict=True)):
            chosen = rows.used if folds is None else rows.used & trains(folds, fold)
            leaves = router.leaf_of_rows(routes, np.flatnonzero(chosen))
            merge(own.by_leaf, _products(rows, matrix, leaves))
            if own.counts:
                own.counts.add(terms, rows, matrix, leaves, routes.parents, self.floor)


def _products(rows: ProfileRows, matrix: Array, leaves: Array) -> dict[int, Products]:
    # The rows of one leaf on one day are added up first, which leaves little to multiply.
    examples, cells = distinct_rows(leaves.astype(np.int64) * len(matrix) + rows.day_of_row)
    sized = rows.weights * rows.sizes
    weights, sized_weights = np.bincount(cells, rows.weights), np.bincount(cells, sized)
    cells = np.where(leaves == NO_NODE, NO_NODE, cells)
    loads, has_gap = sum_curves(cells, len(examples), rows.curves, rows.weights)
    leaf_of_cell, day_of_cell, gappy = (
        leaves[examples],
        rows.day_of_row[examples],
        np.flatnonzero(has_gap),
    )
    found = {}
    for leaf in set(np.unique(leaf_of_cell).tolist()) - {NO_NODE}:
        own, missing = np.flatnonzero(leaf_of_cell == leaf), None
        x = matrix[day_of_cell[own]]
        if len(at := gappy[leaves[gappy] == leaf]):
            missing = np.zeros((loads.shape[1], x.shape[1], x.shape[1]))
            _add_missing(missing, matrix, rows.day_of_row[at], frozen(rows.curves[at]), sized[at])
        dates = set(rows.days.dates[day_of_cell[own]].view(np.int64).tolist())
        gram = x.T @ (x * sized_weights[own, None])
        found[leaf] = Products(gram, x.T @ loads[own], weights[own].sum(), dates, missing)
    return found


@kernel
def _add_missing(missing: Array, matrix: Array, days: Array, curves: Array, weights: Array) -> None:
    for row in range(len(days)):
        x = matrix[days[row]]
        for slot in range(curves.shape[1]):
            if np.isnan(curves[row, slot]):
                for first in range(len(x)):
                    part = weights[row] * x[first]
                    for second in range(len(x) if part else 0):
                        missing[slot, first, second] += part * x[second]


def add_profiles(
    tree: Tree, schema: Schema, shards: Sequence[ShardSource], runner: Runner, floor: int = 1
) -> Tree:
    """The tree with a profile for each node of its present size, if it has dated curves.

    `schema` is the dataset's. The floor on meters is the tree's own, or `floor` if that is higher.
    """
    shards = runner.reachable(shards)
    return with_terms(tree, choose_terms(tree, schema, shards, runner), shards, runner, floor)


def with_terms(
    tree: Tree,
    terms: ProfileTerms | None,
    shards: Sequence[ShardSource],
    runner: Runner,
    floor: int = 1,
) -> Tree:
    """As `add_profiles`, once the terms have been chosen."""
    if terms is None:
        return tree
    reader = ProfileReader(terms, tree.settings, tree.typical_kw)
    floor = max(floor, tree.settings.min_meters or 1)
    (found,) = fit_profiles(reader, tree.schema, [tree.profiled_part.nodes], shards, runner, floor)
    return tree.with_profiles(terms, found)


@one_blas_thread()
def fit_profiles(
    reader: ProfileReader,
    schema: Schema,
    trees: Sequence[Nodes],
    shards: Sequence[ShardSource],
    runner: Runner,
    floor: int,
    folds: Folds | None = None,
) -> list[dict[int, NodeProfile]]:
    """For each tree, the profiles by node. With `folds`, there is one tree for each."""
    routes = [Routes(schema.by_name, nodes) for nodes in trees]
    job = RegressionPass(reader, schema.by_name, routes, schema.points, floor, folds)
    sums = runner.run(job, shards, 0.5)
    return [_solve_tree(job, nodes, own) for nodes, own in zip(trees, sums, strict=True)]


def _solve_tree(job: RegressionPass, nodes: Nodes, sums: TreeSums) -> dict[int, NodeProfile]:
    terms, profiles = job.reader.terms, dict[int, NodeProfile]()
    size, order = len(terms.names), [ROOT]
    for node in order:
        order += nodes[node].children
    products = dict(sums.by_leaf)
    for node in reversed(order):
        if node not in products:
            products[node] = Products(
                np.zeros((size, size)), np.zeros((size, job.points)), 0, set(), None
            )
            for child in (products[child] for child in nodes[node].children):
                # Merging may reuse an array, and the child still needs its own.
                missing = None if child.missing is None else child.missing.copy()
                merge(products[node], replace(child, missing=missing))

    def solve(siblings: Sequence[int], parent: NodeProfile, fixed: Array, penalty: float) -> None:
        for node in siblings if sums.counts else ():
            fixed = fixed | sums.counts.thin_terms(terms, node, job.floor)  # type: ignore[union-attr]
        for node in siblings:
            profiles[node] = _solve(products[node], parent, fixed, penalty * terms.spreads**2)
            if nodes[node].children:
                solve(nodes[node].children, profiles[node], fixed, PENALTY)

    # In a slot that nobody reported, a meter is taken to be at its mean load.
    flat = NodeProfile(np.eye(size, 1).repeat(job.points, axis=1), 0.0, np.eye(size)[0])
    solve([ROOT], flat, np.zeros((job.points, size), bool), ROOT_PENALTY)
    return profiles


def _solve(products: Products, parent: NodeProfile, fixed: Array, penalties: Array) -> NodeProfile:
    """Ridge regression on what the parent leaves over. `fixed` terms stay as the parent's."""
    total = products.gram[0, 0]
    if total <= 0:
        return parent
    grams = products.gram[None] if products.missing is None else products.gram - products.missing
    left_over = products.with_load.T[..., None] - grams @ parent.coefficients.T[..., None]
    # Meters share their days, so the evidence is counted in dates and not in rows.
    scale = len(products.dates) / total
    is_free = ~fixed & (grams[:, :1, 0] > 1e-9 * total)
    system = (scale * grams + np.diag(penalties)) * is_free[:, None] * is_free[..., None]
    system += np.eye(len(penalties)) * ~is_free[..., None]
    change = np.linalg.solve(system, scale * left_over * is_free[..., None])[..., 0].T
    coefficients, usual = parent.coefficients + change, products.gram[0] / total
    return NodeProfile(coefficients.round(DECIMALS), total / products.weight, usual.round(DECIMALS))
