"""Send rows down a tree by their raw attribute values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from numba import carray

from engine.dataset import Attribute, Shard
from engine.dataset.columns import MISSING, encode_lazily
from engine.intrinsics import empty, pointer_to
from engine.jit import Array, check_indices, check_shape, kernel
from engine.tree.model import ROOT, BareNode, LevelSplit, Node, Split, Tree

NO_NODE = -1
# A step takes one child's rows out of those that its fork has left. The last child takes them all.
STEP = np.dtype(
    [
        ("fork", np.int32),
        ("child", np.int32),
        ("is_last", bool),
        ("is_leaf", bool),
        ("column", np.int32),
        ("threshold", np.float64),
        ("with_missing", bool),
        # The step's part of `Routes.passes`; empty for a threshold.
        ("first_level", np.int32),
        ("end_level", np.int32),
    ],
    align=True,
)


RoutableNode = Node | BareNode


def child_of_level(split: LevelSplit, attribute: Attribute) -> Array:
    """A child for each level's code. UNSEEN and MISSING, being negative, index from the end."""
    listed = {level: child for child, group in enumerate(split.groups) for level in group}
    children = [listed.get(level, split.default_child) for level in attribute.levels]
    table = np.array([*children, split.default_child, split.default_child], np.int16)
    table[MISSING] = split.missing_child
    return table


def below(nodes: Mapping[int, RoutableNode], top: int) -> list[int]:
    """A node and all below it, parents first."""
    found = [top]
    for node in found:
        found += nodes[node].children
    return found


class Routes:
    """A tree as flat arrays, so that one call routes a shard to the leaves at or below `top`."""

    def __init__(
        self,
        attributes: Mapping[str, Attribute],
        nodes: Mapping[int, RoutableNode],
        top: int = ROOT,
    ) -> None:
        # The parent of each node, by id.
        self.parents = np.full(max(nodes) + 1, NO_NODE)
        for fork in below(nodes, ROOT):
            self.parents[list(nodes[fork].children)] = fork
        reached = below(nodes, top)
        self.leaves = {node for node in reached if nodes[node].split is None}
        while reached[0] != ROOT:
            reached.insert(0, int(self.parents[reached[0]]))
        steps, passes, columns = [], list[bool](), dict[str, int]()
        for fork in reached:
            split, children = nodes[fork].split, nodes[fork].children
            if split is None:
                continue
            column = columns.setdefault(split.attribute, len(columns))
            table, threshold = np.empty(0), np.inf
            if isinstance(split, LevelSplit):
                table = child_of_level(split, attributes[split.attribute])
            elif split.threshold is not None:
                threshold = split.threshold
            for position, child in enumerate(children):
                ends = (child == children[-1], child in self.leaves)
                first_level = len(passes)
                passes += (table == position).tolist()
                test = (column, threshold, split.missing_child == 0, first_level, len(passes))
                steps.append((fork, child, *ends, *test))
        # The attributes that it splits on.
        self.columns = list(columns)
        self._steps, self._passes = np.array(steps, STEP), np.array(passes, bool)

    def follow(
        self, columns: Sequence[tuple[Array, Array | None]], rows: Array, leaves: Array
    ) -> Array:
        """Write each row's leaf, and sort `rows` by leaf. Returns each leaf's start and end there.

        Columns are as `encode_lazily` gives them. `rows` is uint32, and keeps its order in a leaf.
        """
        bounds = np.zeros((len(self.parents), 2), np.int64)
        bounds[ROOT, 1] = len(rows)
        if not self.columns:
            leaves[rows] = ROOT
            return bounds
        # The addresses are good for as long as these arrays are held.
        values = [
            np.ascontiguousarray(own, np.float64 if own.dtype.kind == "f" else np.int32)
            for own, _ in columns
        ]
        check_indices("rows", rows, len(leaves))
        for own in values:
            check_shape("attributes", own, len(leaves))
        addresses = np.array([own.ctypes.data for own in values], np.uint64)
        codes = [np.empty(0, np.int32) if own is None else own for _, own in columns]
        first_codes = np.cumsum([0, *map(len, codes)])
        all_codes = np.concatenate(codes)
        _follow(self._steps, self._passes, addresses, all_codes, first_codes, rows, bounds, leaves)
        return bounds


@kernel
def _follow(
    steps: Array,
    passes: Array,
    addresses: Array,
    codes: Array,
    first_codes: Array,
    rows: Array,
    bounds: Array,
    leaves: Array,
) -> None:
    spare = empty(len(rows), np.uint32)
    for step in steps:
        start, end = bounds[step.fork, 0], bounds[step.fork, 1]
        left, count = rows[start:end], end - start
        if count and not step.is_last:
            column = pointer_to(addresses[step.column])
            if step.first_level == step.end_level:
                numbers = carray(column, len(leaves), np.float64)
                count = _low_first(left, spare, numbers, step.threshold, step.with_missing)
            else:
                taken = passes[step.first_level : step.end_level]
                entries = codes[first_codes[step.column] : first_codes[step.column + 1]]
                if len(entries):
                    taken = _by_entry(taken, entries)
                count = _levels_first(left, spare, carray(column, len(leaves), np.int32), taken)
            rest = left[count:]
            for position in range(len(rest)):
                rest[position] = spare[position]
        bounds[step.child, 0], bounds[step.child, 1] = start, start + count
        bounds[step.fork, 0] += count
        if step.is_leaf:
            for position in range(count):
                leaves[left[position]] = step.child


@kernel
def _by_entry(passes: Array, codes: Array) -> Array:
    found = empty(len(codes), np.bool_)
    for entry in range(len(codes)):
        found[entry] = passes[codes[entry]]
    return found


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
    return count


@kernel
def _levels_first(rows: Array, spare: Array, values: Array, passes: Array) -> int:
    count = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[np.uint64(count)] = spare[np.uint64(position - count)] = row
        count += passes[values[row]]
    return count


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
        self, nodes: Mapping[int, RoutableNode], rows: Array | None = None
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
        """The leaf of each of the shard's rows, or NO_NODE for those that are not among `rows`."""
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

    def values(self, name: str) -> Array:
        """An attribute's column, as `encode` gives it."""
        column, codes = self._column(name)
        return column if codes is None else codes.take(column)

    def children(self, split: Split, rows: Array) -> Array:
        column, codes = self._column(split.attribute)
        values = column.take(rows) if codes is None else codes.take(column.take(rows))
        return child_of_value(split, self.attributes[split.attribute], values)


def assign(tree: Tree, shard: Shard) -> Array:
    """Each row's segment id."""
    return Router(tree.attributes, shard).leaf_of_rows(routes_of(tree))


@lru_cache(maxsize=2)
def routes_of(tree: Tree) -> Routes:
    """Cached, since a pass asks for them with every shard."""
    return Routes(tree.attributes, tree.nodes)
