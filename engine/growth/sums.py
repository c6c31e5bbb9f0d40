"""The summing pass: many nodes' sums by attribute and bin, in one reading of the shards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby

import numpy as np

from engine.growth.binned import BinnedShard, BinnedSource
from engine.growth.kernels import Columns, add_rows
from engine.growth.layout import ROWS, Layout
from engine.growth.rows_of_nodes import Place, RowFinder, portion_finder
from engine.growth.spreading import add_spread, count_rows
from engine.growth.tiles import empty_block, zero_sums
from engine.growth.witnesses import add_witnesses, merge_witnesses
from engine.jit import Array, frozen
from engine.tree.fractions import Portion

# A tile of so many rows stays in a core's own cache, and the whole block in the shared one.
BLOCK_ROWS = 4096
BLOCK_BYTES = 8 * 2**20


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
    _finders: dict[Sequence[int], RowFinder] = field(default_factory=dict, init=False)

    def start(self) -> list[NodeSums]:
        nodes = []
        for request in self.requests:
            n_lines = self.layout.n_lines(request.attributes)
            nodes.append(
                NodeSums(
                    request.attributes,
                    zero_sums(n_lines * request.with_sums, self.layout.width),
                    np.zeros((n_lines, self.layout.n_witnesses), np.uint64),
                    np.zeros(n_lines, np.int64),
                )
            )
        return nodes

    def add(self, nodes: list[NodeSums], source: BinnedSource) -> None:
        self.add_requests(nodes, source.load(), range(len(nodes)))

    def add_requests(
        self, nodes: list[NodeSums], shard: BinnedShard, chosen: Sequence[int]
    ) -> None:
        layout, block = self.layout, _block_for(self.layout, shard)
        chosen = tuple(at for at in chosen if self.requests[at].with_sums or layout.n_witnesses)
        if chosen not in self._finders:
            self._finders[chosen] = RowFinder(layout, (self.requests[at].place for at in chosen))
        portion_of = portion_finder(layout, shard)
        columns_of = cache(lambda attributes: self._columns(shard, attributes, attributes.start))
        for index, rows in zip(chosen, self._finders[chosen](shard), strict=True):
            request, node = self.requests[index], nodes[index]
            columns = columns_of(request.attributes)
            if layout.n_witnesses and len(rows):
                add_witnesses(node.witnesses, node.n_witnesses, rows, columns)
            if layout.uncertain:
                self._add_portion(node, shard, portion_of(request.place), rows, block)
            elif request.with_sums and len(rows):
                self._add(node, shard, rows, columns, block)

    def _add_portion(
        self, node: NodeSums, shard: BinnedShard, portion: Portion, rows: Array, block: Array
    ) -> None:
        """Sums are of fractions. Rows, like meters, count only where their mean values lead."""
        layout = self.layout
        counts = node.sums[:, layout.points + ROWS].copy()
        count_rows(counts, rows, self._columns(shard, node.attributes, node.attributes.start))
        for is_uncertain, group in groupby(node.attributes, layout.uncertain.__contains__):
            alike = list(group)
            attributes = range(alike[0], alike[-1] + 1)
            columns = self._columns(shard, attributes, node.attributes.start)
            if is_uncertain:
                first, *_, end = columns[-1]
                add_spread(node.sums[first:end], layout, shard, portion, attributes)
            else:
                weights = np.empty(len(shard.curves))
                whole = shard.weights.take(portion.rows) if len(shard.weights) else 1
                weights[portion.rows] = portion.fractions * whole
                weighted = replace(shard, weights=frozen(weights))
                self._add(node, weighted, portion.rows, columns, block)
        node.sums[:, layout.points + ROWS] = counts

    def _add(
        self, node: NodeSums, shard: BinnedShard, rows: Array, columns: Columns, block: Array
    ) -> None:
        units = self.layout.fixed_point
        add_rows(
            node.sums,
            rows,
            shard.curves,
            shard.weights,
            shard.factors,
            columns,
            units.centre,
            units.value_step,
            units.weight_step,
            block,
        )

    def _columns(self, shard: BinnedShard, attributes: range, node_start: int) -> Columns:
        """What kernels need to know of some attributes, in a node whose sums start at another."""
        first, end, first_lines = attributes.start, attributes.stop, self.layout.first_lines
        return (
            shard.codes,
            shard.meter_keys,
            shard.by_meter[first:end],
            self.layout.first_bytes[first : end + 1],
            first_lines[first : end + 1] - first_lines[node_start],
        )

    def merge(self, nodes: list[NodeSums], others: list[NodeSums]) -> list[NodeSums]:
        for node, other in zip(nodes, others, strict=True):
            node.sums += other.sums
            merge_witnesses(node.witnesses, node.n_witnesses, other.witnesses, other.n_witnesses)
        return nodes


def _block_for(layout: Layout, shard: BinnedShard) -> Array:
    n_rows = min(BLOCK_ROWS, len(shard.curves), BLOCK_BYTES // (4 * layout.points))
    return empty_block(max(1, n_rows), layout.points)
