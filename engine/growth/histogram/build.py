"""The summing pass: many nodes' sums by attribute and bin, in one reading of the shards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby

import numpy as np

from engine.backends.base import MergingPass
from engine.growth.histogram.binned import BinnedShard, BinnedSource
from engine.growth.histogram.distinct_meters import add_witnesses, merge_witnesses
from engine.growth.histogram.kernels import Columns, add_rows, empty_block, read_codes, zero_sums
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT, Layout
from engine.growth.histogram.node_rows import Place, RowFinder, portion_finder
from engine.jit import Array, frozen, kernel
from engine.tree.uncertain_routing import NEGLIGIBLE, Portion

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

    def merge(self, other: "NodeSums") -> None:
        self.sums += other.sums
        merge_witnesses(self.witnesses, self.n_witnesses, other.witnesses, other.n_witnesses)


@dataclass(frozen=True, eq=False)
class SumPass(MergingPass):
    layout: Layout
    # Those of one tree are best adjacent.
    requests: list[SumRequest]
    stage: str
    _finders: dict[Sequence[int], RowFinder] = field(default_factory=dict, init=False)

    def start(self) -> tuple[NodeSums, ...]:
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
        return tuple(nodes)

    def add(self, nodes: tuple[NodeSums, ...], source: BinnedSource) -> None:
        self.add_requests(nodes, source.load(), range(len(nodes)))

    def add_requests(
        self, nodes: tuple[NodeSums, ...], shard: BinnedShard, chosen: Sequence[int]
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


def _block_for(layout: Layout, shard: BinnedShard) -> Array:
    n_rows = min(BLOCK_ROWS, len(shard.curves), BLOCK_BYTES // (4 * layout.points))
    return empty_block(max(1, n_rows), layout.points)


# How many of the rows' values are held in float64 at once.
VALUES_AT_ONCE = 2**16


def add_spread(
    lines: Array, layout: Layout, shard: BinnedShard, portion: Portion, attributes: range
) -> None:
    """`lines` are those of these attributes, which are all uncertain."""
    first_lines = layout.first_lines[attributes.start : attributes.stop + 1]
    first_lines = first_lines - first_lines[0]
    first_mass = layout.uncertain[attributes.start].start
    is_open = np.ones(len(lines), bool)
    for position, attribute in enumerate(attributes):
        cells = portion.open_cells.get(layout.binnings[attribute].attribute.name)
        if cells is not None:
            is_open[first_lines[position] : first_lines[position + 1]] = cells
    units, size = layout.fixed_point, max(1, VALUES_AT_ONCE // layout.points)
    for start in range(0, len(portion.rows), size):
        rows = portion.rows[start : start + size]
        vectors, weights = shard.explained(rows)
        weights = weights * portion.fractions[start : start + size] / units.weight_step
        vectors = (vectors - units.centre) * (units.weight_step / units.value_step)
        _add_spread(lines, first_lines, is_open, shard.masses, first_mass, rows, vectors, weights)


@kernel
def _add_spread(
    lines: Array,
    first_lines: Array,
    is_open: Array,
    masses: Array,
    first_mass: int,
    rows: Array,
    vectors: Array,
    weights: Array,
) -> None:
    """Each distribution is cut down to the open bins and scaled to add to 1."""
    points = vectors.shape[1]
    for attribute in range(len(first_lines) - 1):
        first, end = first_lines[attribute], first_lines[attribute + 1]
        own_lines, opened = lines[first:end], is_open[first:end]
        for index in range(len(rows)):
            own = masses[rows[index], first_mass + first :]
            total = 0.0
            for cell in range(len(opened)):
                if own[cell] and opened[cell]:
                    total += own[cell]
            scale, least = weights[index] / total, NEGLIGIBLE * total
            for cell in range(len(opened)):
                if own[cell] <= least or not opened[cell]:
                    continue
                weight = max(1.0, np.rint(own[cell] * scale))
                own_lines[cell, np.uint64(points + WEIGHT)] += np.int64(weight)
                for slot in range(points):
                    if np.isnan(vectors[index, slot]):
                        own_lines[cell, points + MISSING_WEIGHTS + slot] += np.int64(weight)
                    else:
                        own_lines[cell, slot] += np.int64(np.rint(vectors[index, slot] * weight))


@kernel
def count_rows(counts: Array, rows: Array, columns: Columns) -> None:
    """Add each row to one line of each attribute: that of its mean, or its likeliest level."""
    codes, _, _, first_bytes, first_lines = columns
    found = np.empty(len(rows), np.uint16)
    for attribute in range(len(first_bytes) - 1):
        read_codes(codes[first_bytes[attribute] : first_bytes[attribute + 1]], rows, found)
        for code in found:
            counts[first_lines[attribute] + code] += 1
