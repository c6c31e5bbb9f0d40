"""The summing pass: many nodes' sums by attribute and bin, in one reading of the shards."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engine.growth.binned import BinnedShard, BinnedSource
from engine.growth.folds import trains
from engine.growth.kernels import add_rows, rows_with_codes
from engine.growth.layout import Layout
from engine.growth.witnesses import add_witnesses, merge_witnesses
from engine.jit import CACHE_LINE, Array, aligned_zeros

# A block of rows should stay in a core's own cache.
BLOCK_BYTES = 600_000
MAX_BLOCK_ROWS = 2048
# With very many codes, a larger block beats writing to a line for every row.
ROWS_A_CODE = 6


class RowChoice(Protocol):
    """The rows at the root of one tree."""

    def rows(self, shard: BinnedShard) -> Array:
        """Their positions in ascending order. A row that is listed twice counts twice."""


@dataclass(frozen=True)
class TrainingRows:
    """All rows that steer, less those that a fold holds out."""

    fold: int | None = None

    def rows(self, shard: BinnedShard) -> Array:
        if self.fold is None:
            return np.flatnonzero(shard.steers)
        return np.flatnonzero(shard.steers & trains(shard.folds, self.fold))


@dataclass(frozen=True, eq=False)
class Branch:
    """The rows of a parent that have certain codes of one attribute."""

    parent: "Branch | RowChoice"
    attribute: int
    wanted: Array


Place = Branch | RowChoice


@dataclass(frozen=True, eq=False)
class SumRequest:
    place: Place
    attributes: range
    # False when the sums will come from a subtraction, which cannot give the witnesses.
    with_sums: bool = True


@dataclass(eq=False)
class NodeSums:
    attributes: range
    sums: Array
    witnesses: Array
    n_witnesses: Array


@dataclass(frozen=True, eq=False)
class SumPass:
    layout: Layout
    # Those of one tree are best adjacent.
    requests: list[SumRequest]
    stage: str

    def start(self) -> list[NodeSums]:
        nodes = []
        for request in self.requests:
            n_lines = self.layout.n_lines(request.attributes)
            nodes.append(
                NodeSums(
                    request.attributes,
                    aligned_zeros((n_lines * request.with_sums, self.layout.width), np.int64),
                    np.zeros((n_lines, self.layout.n_witnesses), np.uint64),
                    np.zeros(n_lines, np.int64),
                )
            )
        return nodes

    def add(self, nodes: list[NodeSums], source: BinnedSource) -> None:
        self.add_requests(nodes, source.load(), range(len(nodes)))

    def add_requests(
        self, nodes: list[NodeSums], shard: BinnedShard, chosen: Iterable[int]
    ) -> None:
        layout = self.layout
        finder = RowFinder(layout, shard)
        block = _empty_block(layout)
        for index in chosen:
            request, node = self.requests[index], nodes[index]
            if not request.with_sums and not layout.n_witnesses:
                continue
            rows = finder.rows(request.place)
            if not len(rows):
                continue
            first, end = request.attributes.start, request.attributes.stop
            columns = (
                shard.codes,
                shard.meter_keys,
                shard.by_meter[first:end],
                layout.first_bytes[first : end + 1],
                layout.first_lines[first : end + 1] - layout.first_lines[first],
            )
            if request.with_sums:
                units = layout.fixed_point
                add_rows(
                    node.sums,
                    rows,
                    shard.curves,
                    shard.weights,
                    shard.factors,
                    *columns,
                    units.centre,
                    units.value_step,
                    units.weight_step,
                    block,
                )
            if layout.n_witnesses:
                add_witnesses(node.witnesses, node.n_witnesses, rows, *columns)

    def merge(self, nodes: list[NodeSums], others: list[NodeSums]) -> list[NodeSums]:
        for node, other in zip(nodes, others, strict=True):
            node.sums += other.sums
            merge_witnesses(node.witnesses, node.n_witnesses, other.witnesses, other.n_witnesses)
        return nodes


class RowFinder:
    """Works out a node's rows from the root, and remembers those along the latest path."""

    def __init__(self, layout: Layout, shard: BinnedShard) -> None:
        self._first_bytes = layout.first_bytes
        self._shard = shard
        self._known: dict[int, Array] = {}

    def rows(self, place: Place) -> Array:
        path = [place]
        while isinstance(path[-1], Branch):
            path.append(path[-1].parent)
        known: dict[int, Array] = {}
        for step in reversed(path):
            if id(step) in self._known:
                rows = self._known[id(step)]
            elif isinstance(step, Branch):
                first, end = self._first_bytes[step.attribute : step.attribute + 2]
                rows = rows_with_codes(self._shard.codes[first:end], rows, step.wanted)
            else:
                rows = step.rows(self._shard).astype(np.uint32)
            known[id(step)] = rows
        self._known = known
        return rows


def _empty_block(layout: Layout) -> Array:
    width = layout.points + -layout.points % (CACHE_LINE // 4)
    most_codes = max(binning.n_codes for binning in layout.binnings)
    n_rows = max(min(MAX_BLOCK_ROWS, BLOCK_BYTES // (4 * width)), ROWS_A_CODE * most_codes)
    return aligned_zeros((n_rows + 1, width), np.int32)
