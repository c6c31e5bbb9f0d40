"""Send a fraction of each row down every branch, by the distributions of its uncertain values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from engine.dataset import Attribute, Shard
from engine.dataset.columns import MISSING, UNSEEN
from engine.dataset.masses import masses
from engine.jit import Array
from engine.tree.model import ROOT, ThresholdSplit, Tree
from engine.tree.routing import RoutableNode, Router, Routes, assign, child_of_value

# A smaller part of a row is left out of a node. It is near the precision of the probabilities.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class FractionalRows:
    """The parts of rows that reach a node."""

    rows: Array
    fractions: Array
    # For each uncertain attribute, the cells that the splits above have left open.
    open_cells: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def whole(cls, rows: Array) -> "FractionalRows":
        return cls(rows, np.ones(len(rows)))

    def where(self, chosen: Array) -> "FractionalRows":
        positions = np.flatnonzero(chosen)
        return FractionalRows(
            self.rows.take(positions), self.fractions.take(positions), self.open_cells
        )

    def within(self, name: str, cell_masses: Array, wanted: Array) -> "FractionalRows":
        """The parts that lie in the `wanted` cells, as shares of the cells that are still open."""
        masses = cell_masses[self.rows].astype(np.float64)
        masses *= self.open_cells.get(name, True)
        fractions = self.fractions * (masses * wanted).sum(axis=1) / masses.sum(axis=1)
        open_cells = {**self.open_cells, name: wanted & self.open_cells.get(name, True)}
        return FractionalRows(self.rows, fractions, open_cells).where(fractions > NEGLIGIBLE)


def is_fractional(attributes: Mapping[str, Attribute]) -> bool:
    return any(attribute.uncertainty for attribute in attributes.values())


def fractions_by_node(
    router: Router, nodes: Mapping[int, RoutableNode], rows: Array | None = None
) -> Iterator[tuple[int, FractionalRows]]:
    """Every node's id with what reaches it, parents first."""
    cells: dict[str, tuple[Array, Array]] = {}
    waiting = [
        (ROOT, FractionalRows.whole(np.arange(router.shard.n_rows) if rows is None else rows))
    ]
    while waiting:
        node_id, portion = waiting.pop()
        yield node_id, portion
        split, children = nodes[node_id].split, nodes[node_id].children
        if split is None:
            continue
        name, attribute = split.attribute, router.attributes[split.attribute]
        if attribute.uncertainty is None:
            taken = router.children(split, portion.rows)
            waiting += [(child, portion.where(taken == at)) for at, child in enumerate(children)]
            continue
        if name not in cells:
            cells[name] = _cells(router.shard, attribute, nodes)
        values, cell_masses = cells[name]
        taken = child_of_value(split, attribute, values)
        waiting += [
            (child, portion.within(name, cell_masses, taken == at))
            for at, child in enumerate(children)
        ]


def fractions_by_leaf(
    router: Router, nodes: Mapping[int, RoutableNode]
) -> Iterator[tuple[int, FractionalRows]]:
    return (
        (node, part) for node, part in fractions_by_node(router, nodes) if not nodes[node].children
    )


def predict(tree: Tree, shard: Shard, in_kw: bool = False) -> Array:
    """Each row's shape or mix of classes; or its curve in kW."""
    means = {leaf.id: leaf.mean_kw if in_kw else leaf.mean for leaf in tree.leaves}
    return blend(Router(tree.attributes, shard), tree.nodes, means)


def blend(router: Router, nodes: Mapping[int, RoutableNode], means: Mapping[int, Array]) -> Array:
    """Each row's mix of the means of the leaves that it reaches."""
    values = np.zeros((max(nodes) + 1, len(next(iter(means.values())))))
    values[list(means)] = list(means.values())
    if not is_fractional(router.attributes):
        return values.take(router.leaf_of_rows(Routes(router.attributes, nodes)), axis=0)
    mixed = np.zeros((router.shard.n_rows, values.shape[1]))
    for leaf, portion in fractions_by_leaf(router, nodes):
        mixed[portion.rows] += portion.fractions[:, None] * values[leaf]
    return mixed


def likeliest(tree: Tree, shard: Shard) -> Array:
    """Each row's segment id: the leaf that gets most of it."""
    if not is_fractional(tree.attributes):
        return assign(tree, shard)
    segments, most = np.empty(shard.n_rows, np.int32), np.zeros(shard.n_rows)
    for leaf, portion in fractions_by_leaf(Router(tree.attributes, shard), tree.nodes):
        better = portion.where(portion.fractions > most.take(portion.rows))
        segments[better.rows], most[better.rows] = leaf, better.fractions
    return segments


def _cells(
    shard: Shard, attribute: Attribute, nodes: Mapping[int, RoutableNode]
) -> tuple[Array, Array]:
    """An encoded value in each of the cells that the tree tells apart, and the rows' masses."""
    own = (node.split for node in nodes.values() if isinstance(node.split, ThresholdSplit))
    cuts = {split.threshold for split in own if split.attribute == attribute.name}
    thresholds = np.array(sorted(cut for cut in cuts if cut is not None), float)
    if attribute.kind == "numeric":
        values = np.array([np.nan, *thresholds, np.finfo(float).max])
    else:
        values = np.array([MISSING, *range(len(attribute.levels)), UNSEEN])
    return values, masses(shard.attributes, attribute, thresholds)
