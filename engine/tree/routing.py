"""Send rows down a tree by their raw attribute values."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

import numpy as np

from engine.dataset import Attribute, Shard
from engine.dataset.columns import encode_lazily
from engine.jit import Array
from engine.tree.model import ROOT, Tree
from engine.tree.routes import NO_NODE, Fork, Routes, child_of_level
from engine.tree.splits import LevelSplit, Split


def child_of_value(split: Split, attribute: Attribute, values: Array) -> Array:
    """The position of the child that each encoded value goes to."""
    if isinstance(split, LevelSplit):
        return child_of_level(split, attribute).take(values)
    threshold = np.inf if split.threshold is None else split.threshold
    # NaN fails both comparisons.
    return ~(values <= threshold) if split.missing_child else values > threshold


class Router:
    """Routes one shard's rows, encoding each column at most once. Uncertain values go by mean."""

    def __init__(self, attributes: Mapping[str, Attribute], shard: Shard) -> None:
        self.attributes, self.shard = attributes, shard
        self._column = cache(lambda name: encode_lazily(shard.attributes, attributes[name]))

    def rows_by_node(
        self, nodes: Mapping[int, Fork], rows: Array | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Every node's id with its rows in ascending order, parents first."""
        waiting = [(ROOT, np.arange(self.shard.n_rows) if rows is None else rows)]
        while waiting:
            node_id, node_rows = waiting.pop()
            yield node_id, node_rows
            node = nodes[node_id]
            if node.split is not None:
                taken = self.children(node.split, node_rows)
                for position, child in enumerate(node.children):
                    waiting.append((child, node_rows.take(np.flatnonzero(taken == position))))

    def leaf_of_rows(self, routes: Routes, rows: Array | None = None) -> Array:
        """For every row of the shard; NO_NODE for those that are not among `rows`."""
        return self._follow(routes, rows)[0]

    def rows_by_leaf(self, routes: Routes, rows: Array) -> dict[int, Array]:
        _, by_leaf, bounds = self._follow(routes, rows)
        return {leaf: by_leaf[bounds[leaf, 0] : bounds[leaf, 1]] for leaf in routes.leaves}

    def _follow(self, routes: Routes, rows: Array | None) -> tuple[Array, Array, Array]:
        n_rows = self.shard.n_rows
        by_leaf = np.arange(n_rows, dtype=np.uint32) if rows is None else rows.astype(np.uint32)
        leaves = np.full(n_rows, NO_NODE, np.int32)
        bounds = routes.follow(list(map(self._column, routes.columns)), by_leaf, leaves)
        return leaves, by_leaf, bounds

    def rows_in(self, tree: Tree, node_id: int) -> Array:
        rows = np.arange(self.shard.n_rows)
        for fork, position in tree.path(node_id):
            assert fork.split is not None
            rows = rows.take(np.flatnonzero(self.children(fork.split, rows) == position))
        return rows

    def children(self, split: Split, rows: Array) -> Array:
        column, codes = self._column(split.attribute)
        values = column.take(rows) if codes is None else codes.take(column.take(rows))
        return child_of_value(split, self.attributes[split.attribute], values)


def assign(tree: Tree, shard: Shard) -> Array:
    """Each row's segment id."""
    return Router(tree.attributes, shard).leaf_of_rows(routes_of(tree))


@lru_cache(maxsize=2)
def routes_of(tree: Tree) -> Routes:
    """Kept, since a pass asks for them with every shard."""
    return Routes(tree.attributes, tree.nodes)
