"""Send rows down a tree by their raw attribute values."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Protocol

import numpy as np

from engine.dataset import Attribute, Shard
from engine.dataset.columns import MISSING, encode_lazily
from engine.jit import Array, frozen, kernel
from engine.tree.model import ROOT, Tree
from engine.tree.splits import LevelSplit, Split


class Fork(Protocol):
    """As much of a node as routing needs."""

    @property
    def split(self) -> Split | None: ...

    @property
    def children(self) -> tuple[int, ...]: ...


def child_of_level(split: LevelSplit, attribute: Attribute) -> Array:
    """A child for each level's code. UNSEEN and MISSING, being negative, index from the end."""
    listed = {level: child for child, group in enumerate(split.groups) for level in group}
    children = [listed.get(level, split.default_child) for level in attribute.levels]
    table = np.array([*children, split.default_child, split.default_child], np.int16)
    table[MISSING] = split.missing_child
    return table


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
        self._column = cache(lambda name: shard.column(attributes[name]))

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

    def leaf_of_rows(self, nodes: Mapping[int, Fork]) -> Array:
        """Sorts one list of rows in place, so that each node's are a run of it."""
        column = cache(lambda name: encode_lazily(self.shard.attributes, self.attributes[name]))
        # It also serves as spare room until the leaves are known.
        leaves = np.empty(self.shard.n_rows, np.int32)
        waiting, runs = [(ROOT, np.arange(self.shard.n_rows, dtype=np.uint32))], []
        while waiting:
            node_id, rows = waiting.pop()
            split, children = nodes[node_id].split, nodes[node_id].children
            if split is None or not len(rows):
                runs.append((node_id, rows))
                continue
            values, codes = column(split.attribute)
            for position, child in enumerate(children[:-1]):
                if isinstance(split, LevelSplit):
                    taken = child_of_level(split, self.attributes[split.attribute]) == position
                    taken = taken if codes is None else taken.take(codes)
                    count = _levels_first(rows, leaves, frozen(values), taken)
                else:
                    threshold = np.inf if split.threshold is None else float(split.threshold)
                    with_missing = split.missing_child == 0
                    count = _low_first(rows, leaves, frozen(values), threshold, with_missing)
                waiting.append((child, rows[:count]))
                rows = rows[count:]
            waiting.append((children[-1], rows))
        for node_id, rows in runs:
            _fill(leaves, rows, node_id)
        return leaves

    def rows_in(self, tree: Tree, node_id: int) -> Array:
        rows = np.arange(self.shard.n_rows)
        for fork, position in tree.path(node_id):
            assert fork.split is not None
            rows = rows.take(np.flatnonzero(self.children(fork.split, rows) == position))
        return rows

    def children(self, split: Split, rows: Array) -> Array:
        values = self._column(split.attribute).take(rows)
        return child_of_value(split, self.attributes[split.attribute], values)


def assign(tree: Tree, shard: Shard) -> Array:
    """Each row's segment id."""
    return Router(tree.attributes, shard).leaf_of_rows(tree.nodes)


# These move the rows that pass to the front and count them. Each row is written to both sides and
# one counter moves on, since a branch would be guessed wrong half of the time.
@kernel
def _low_first(
    rows: Array, spare: Array, values: Array, threshold: float, with_missing: bool
) -> int:
    count = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[np.uint64(count)] = spare[np.uint64(position - count)] = row
        count += (values[row] <= threshold) | (with_missing & (values[row] != values[row]))
    _append(rows, spare, count)
    return count


@kernel
def _levels_first(rows: Array, spare: Array, values: Array, passes: Array) -> int:
    count = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[np.uint64(count)] = spare[np.uint64(position - count)] = row
        count += passes[values[row]]
    _append(rows, spare, count)
    return count


@kernel
def _append(rows: Array, spare: Array, count: int) -> None:
    rest = rows[count:]
    for position in range(len(rest)):
        rest[position] = spare[position]


@kernel
def _fill(leaves: Array, rows: Array, leaf: int) -> None:
    for position in range(len(rows)):
        leaves[rows[position]] = leaf
