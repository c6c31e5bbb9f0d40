"""A tree as flat arrays, so that one call sends all of a shard's rows to their leaves."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numba import carray

from engine.dataset import Attribute
from engine.dataset.columns import MISSING
from engine.intrinsics import pointer_to
from engine.jit import Array, kernel
from engine.tree.model import ROOT
from engine.tree.splits import LevelSplit, Split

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


def below(nodes: Mapping[int, Fork], top: int) -> list[int]:
    """A node and all below it, parents first."""
    found = [top]
    for node in found:
        found += nodes[node].children
    return found


class Routes:
    """To the leaves at or below `top`. Rows that go elsewhere are left without one."""

    def __init__(
        self, attributes: Mapping[str, Attribute], nodes: Mapping[int, Fork], top: int = ROOT
    ) -> None:
        # By node id.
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
    spare = np.empty(len(rows), np.uint32)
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
    found = np.empty(len(codes), np.bool_)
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
