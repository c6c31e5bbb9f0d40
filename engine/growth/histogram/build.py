"""Add up many nodes' histograms in one reading of the shards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby

import numpy as np

from engine.backends.base import MergingPass
from engine.growth.histogram.binned import BinnedShard, BinnedSource
from engine.growth.histogram.distinct_dates import add_dates
from engine.growth.histogram.distinct_meters import add_to_sketch, merge_sketches
from engine.growth.histogram.kernels import (
    Columns,
    add_rows,
    add_wide_rows,
    empty_block,
    read_codes,
    zero_sums,
)
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT, HistogramLayout
from engine.growth.histogram.node_rows import RowFinder, RowSelector, fraction_finder
from engine.jit import Array, frozen, kernel
from engine.tree.uncertain_routing import NEGLIGIBLE, FractionalRows

# A tile of so many rows stays in a core's own cache, and the whole block in the shared one.
BLOCK_ROWS = 4096
BLOCK_BYTES = 8 * 2**20
# How many of the uncertain rows' values are held in float64 at once.
VALUES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class HistogramRequest:
    selector: RowSelector
    attributes: range
    # False if the sums will come from a subtraction. Meters and dates still need the rows.
    with_sums: bool = True


@dataclass(eq=False)
class Histogram:
    attributes: range
    sums: Array
    meter_sketch: Array
    # How many meters each entry of the sketch holds.
    sketch_counts: Array
    date_sets: Array

    @classmethod
    def empty(cls, layout: HistogramLayout, request: HistogramRequest) -> "Histogram":
        n_entries = layout.n_entries(request.attributes)
        sums = zero_sums(n_entries * request.with_sums, layout.width)
        sketch = np.zeros((n_entries, layout.sketch_size), np.uint64)
        date_sets = np.zeros((n_entries, layout.date_words), np.uint64)
        return cls(request.attributes, sums, sketch, np.zeros(n_entries, np.int64), date_sets)

    def merge(self, other: "Histogram") -> None:
        self.sums += other.sums
        self.date_sets |= other.date_sets
        merge_sketches(
            self.meter_sketch, self.sketch_counts, other.meter_sketch, other.sketch_counts
        )


@dataclass(frozen=True, eq=False)
class HistogramPass(MergingPass):
    layout: HistogramLayout
    # It is quickest if the requests of one tree are adjacent.
    requests: list[HistogramRequest]
    stage: str
    _finders: dict[Sequence[int], RowFinder] = field(default_factory=dict, init=False)

    def start(self) -> tuple[Histogram, ...]:
        return tuple(Histogram.empty(self.layout, request) for request in self.requests)

    def add(self, nodes: tuple[Histogram, ...], source: BinnedSource) -> None:
        self.add_requests(nodes, source.load(), range(len(nodes)))

    def add_requests(
        self, nodes: tuple[Histogram, ...], shard: BinnedShard, chosen: Sequence[int]
    ) -> None:
        shard.check(self.layout)
        layout = self.layout
        block_rows = min(BLOCK_ROWS, len(shard.curves), BLOCK_BYTES // (4 * layout.points))
        block = empty_block(max(1, block_rows), layout.points)
        counts_distinct = layout.sketch_size or layout.date_words
        chosen = tuple(at for at in chosen if self.requests[at].with_sums or counts_distinct)
        if chosen not in self._finders:
            self._finders[chosen] = RowFinder(layout, (self.requests[at].selector for at in chosen))
        fractions_of = fraction_finder(layout, shard)
        columns_of = cache(lambda attributes: self._columns(shard, attributes, attributes.start))
        for index, rows in zip(chosen, self._finders[chosen](shard), strict=True):
            request, node = self.requests[index], nodes[index]
            columns = columns_of(request.attributes)
            if layout.sketch_size and len(rows):
                counted = rows.compress(shard.counted.take(rows)) if len(shard.counted) else rows
                add_to_sketch(node.meter_sketch, node.sketch_counts, counted, columns)
            if layout.date_words and len(rows):
                by_date = layout.by_date[request.attributes.start : request.attributes.stop]
                add_dates(node.date_sets, rows, shard.days, columns, by_date, layout.min_dates)
            if layout.uncertain:
                self._add_fractions(node, shard, fractions_of(request.selector), rows, block)
            elif request.with_sums and len(rows):
                self._add(node, shard, rows, columns, block)

    def _add_fractions(
        self, node: Histogram, shard: BinnedShard, part: FractionalRows, rows: Array, block: Array
    ) -> None:
        """Add fractions of rows. Rows and meters are counted only where their mean values lead."""
        layout = self.layout
        counts = node.sums[:, layout.points + ROWS].copy()
        count_rows(counts, rows, self._columns(shard, node.attributes, node.attributes.start))
        for is_uncertain, group in groupby(node.attributes, layout.uncertain.__contains__):
            alike = list(group)
            attributes = range(alike[0], alike[-1] + 1)
            columns = self._columns(shard, attributes, node.attributes.start)
            if is_uncertain:
                first, *_, end = columns[-1]
                add_spread(node.sums[first:end], layout, shard, part, attributes)
            else:
                weights = np.empty(len(shard.curves))
                whole = shard.weights.take(part.rows) if len(shard.weights) else 1
                weights[part.rows] = part.fractions * whole
                weighted = replace(shard, weights=frozen(weights))
                self._add(node, weighted, part.rows, columns, block)
        node.sums[:, layout.points + ROWS] = counts

    def _add(
        self, node: Histogram, shard: BinnedShard, rows: Array, columns: Columns, block: Array
    ) -> None:
        units, by_row = self.layout.fixed_point, (shard.curves, shard.weights, shard.factors)
        steps = units.value_step, units.weight_step
        if units.wide:
            add_wide_rows(node.sums, rows, *by_row, columns, *steps)
        else:
            add_rows(node.sums, rows, *by_row, columns, units.centre, *steps, block)

    def _columns(self, shard: BinnedShard, attributes: range, node_start: int) -> Columns:
        """Describe these attributes to a kernel, for a histogram that starts at `node_start`."""
        first, end, first_entries = attributes.start, attributes.stop, self.layout.first_entries
        return (
            shard.codes,
            shard.meter_keys,
            shard.by_meter[first:end],
            self.layout.first_bytes[first : end + 1],
            first_entries[first : end + 1] - first_entries[node_start],
        )


def add_spread(
    entries: Array,
    layout: HistogramLayout,
    shard: BinnedShard,
    part: FractionalRows,
    attributes: range,
) -> None:
    """Add each row to every bin that it may lie in. `entries` belong to these attributes alone."""
    first_entries = layout.first_entries[attributes.start : attributes.stop + 1]
    first_entries = first_entries - first_entries[0]
    first_mass = layout.uncertain[attributes.start].start
    is_open = np.ones(len(entries), bool)
    for position, attribute in enumerate(attributes):
        cells = part.open_cells.get(layout.binnings[attribute].attribute.name)
        if cells is not None:
            is_open[first_entries[position] : first_entries[position + 1]] = cells
    units, size = layout.fixed_point, max(1, VALUES_AT_ONCE // layout.points)
    for start in range(0, len(part.rows), size):
        rows = part.rows[start : start + size]
        vectors, weights = shard.explained(rows)
        weights = weights * part.fractions[start : start + size] / units.weight_step
        vectors = (vectors - units.centre) * (units.weight_step / units.value_step)
        _add_spread(
            entries, first_entries, is_open, shard.masses, first_mass, rows, vectors, weights
        )


@kernel
def _add_spread(
    entries: Array,
    first_entries: Array,
    is_open: Array,
    masses: Array,
    first_mass: int,
    rows: Array,
    vectors: Array,
    weights: Array,
) -> None:
    """Each distribution is cut down to the open bins and scaled to add to 1."""
    points = vectors.shape[1]
    for attribute in range(len(first_entries) - 1):
        first, end = first_entries[attribute], first_entries[attribute + 1]
        own_entries, opened = entries[first:end], is_open[first:end]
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
                own_entries[cell, np.uint64(points + WEIGHT)] += np.int64(weight)
                for slot in range(points):
                    if np.isnan(vectors[index, slot]):
                        own_entries[cell, points + MISSING_WEIGHTS + slot] += np.int64(weight)
                    else:
                        own_entries[cell, slot] += np.int64(np.rint(vectors[index, slot] * weight))


@kernel
def count_rows(counts: Array, rows: Array, columns: Columns) -> None:
    """Count each row in one bin of each attribute: that of its mean, or of its likeliest level."""
    codes, _, _, first_bytes, first_entries = columns
    found = np.empty(len(rows), np.uint16)
    for attribute in range(len(first_bytes) - 1):
        read_codes(codes[first_bytes[attribute] : first_bytes[attribute + 1]], rows, found)
        for code in found:
            counts[first_entries[attribute] + code] += 1
