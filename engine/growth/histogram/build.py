"""Add up many nodes' histograms in one reading of the shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from engine.backends.base import MergingPass
from engine.growth.histogram.binned import BinnedShard, BinnedSource
from engine.growth.histogram.columns import (
    BY_DATE,
    BY_METER,
    BY_ROW,
    END_ENTRY,
    FIRST_ENTRY,
    column_at,
    entry_of,
)
from engine.growth.histogram.coverage import add_coverage, merge_sketches
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT, HistogramLayout
from engine.growth.histogram.node_rows import (
    REQUEST,
    RowSelector,
    TreeRows,
    by_tree,
    fraction_finder,
)
from engine.growth.histogram.shared_sums import add_through_totals
from engine.growth.histogram.tiled_sums import add_in_tiles, empty_block, zero_sums
from engine.jit import Array, aligned, frozen, kernel
from engine.tree.uncertain_routing import NEGLIGIBLE, FractionalRows

# Three tiles of so many rows stay in a core's own cache, and the whole block in the shared one.
BLOCK_ROWS = 3072
BLOCK_BYTES = 8 * 2**20
# How many of the uncertain rows' values are held in float64 at once.
VALUES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class HistogramRequest:
    selector: RowSelector
    # False if the sums will come from a subtraction. Meters and dates still need the rows.
    with_sums: bool = True


@dataclass(frozen=True, eq=False)
class Histogram:
    attributes: range
    sums: Array
    meter_sketch: Array
    date_sets: Array


@dataclass(eq=False)
class Histograms:
    """One for each request of a pass. Each node's sums are an array that can be kept alone."""

    attributes: range
    sums: list[Array]
    meter_sketches: Array
    # How many meters each entry's sketch holds.
    sketch_counts: Array
    date_sets: Array

    def __getitem__(self, request: int) -> Histogram:
        own = self.sums[request], self.meter_sketches[request], self.date_sets[request]
        return Histogram(self.attributes, *own)

    def __iter__(self) -> Iterator[Histogram]:
        return map(self.__getitem__, range(len(self.sums)))

    @cached_property
    def addresses(self) -> Array:
        """Those of the sums, so that one call of a kernel can add to many nodes."""
        return np.array([sums.ctypes.data for sums in self.sums], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "addresses"}

    def merge(self, other: "Histograms") -> None:
        for own, theirs in zip(self.sums, other.sums, strict=True):
            own += theirs
        self.date_sets |= other.date_sets
        merge_sketches(
            self.meter_sketches, self.sketch_counts, other.meter_sketches, other.sketch_counts
        )


@dataclass(frozen=True, eq=False)
class HistogramPass(MergingPass):
    layout: HistogramLayout
    # No node may lie below another.
    requests: list[HistogramRequest]
    attributes: range
    stage: str
    _trees: dict[Sequence[int], list[TreeRows]] = field(default_factory=dict, init=False)

    @cached_property
    def _columns(self) -> Array:
        return self.layout.columns(self.attributes)

    @cached_property
    def _with_sums(self) -> Array:
        return np.array([request.with_sums for request in self.requests])

    def start(self) -> Histograms:
        layout = self.layout
        shape = len(self.requests), layout.n_entries(self.attributes)
        return Histograms(
            self.attributes,
            [zero_sums(shape[1] * each.with_sums, layout.width) for each in self.requests],
            np.zeros((*shape, layout.sketch_size), np.uint64),
            np.zeros(shape, np.int64),
            np.zeros((*shape, layout.date_words), np.uint64),
        )

    def add(self, found: Histograms, source: BinnedSource) -> None:
        self.add_requests(found, source.load(), range(len(self.requests)))

    def add_requests(self, found: Histograms, shard: BinnedShard, chosen: Sequence[int]) -> None:
        """`chosen` are positions among the requests, as a range or a tuple."""
        layout = self.layout
        shard.check(layout)
        counts_distinct = layout.sketch_size or layout.date_words
        if chosen not in self._trees:
            needed = (at for at in chosen if self.requests[at].with_sums or counts_distinct)
            self._trees[chosen] = by_tree(layout, {at: self.requests[at].selector for at in needed})
        follows = shard.follows[self.attributes.start : self.attributes.stop]
        add_sums, fractions_of = self._adder(shard, self.attributes), fraction_finder(layout, shard)
        for tree in self._trees[chosen]:
            nodes, rows = tree(shard)
            if counts_distinct:
                covered = found.meter_sketches, found.sketch_counts, found.date_sets
                by_row = shard.meter_keys, shard.counted, shard.days, shard.day_bits
                attributes = shard.codes, self._columns, follows
                add_coverage(*covered, nodes, rows, *attributes, *by_row, layout.min_dates)
            if not layout.uncertain:
                add_sums(found.addresses, nodes[self._with_sums[nodes[:, REQUEST]]], rows)
                continue
            for start, end, request in nodes.tolist():
                part = fractions_of(self.requests[request].selector)
                self._add_fractions(found, request, shard, part, rows[start:end])

    def _add_fractions(
        self, found: Histograms, request: int, shard: BinnedShard, part: FractionalRows, rows: Array
    ) -> None:
        """Add fractions of rows. Rows and meters are counted only where their mean values lead."""
        layout, sums = self.layout, found.sums[request]
        counts = sums[:, layout.points + ROWS].copy()
        _count_rows(counts, rows, shard.codes, self._columns)
        for is_uncertain, group in groupby(self.attributes, layout.uncertain.__contains__):
            alike = list(group)
            attributes = range(alike[0], alike[-1] + 1)
            if is_uncertain:
                columns = self._columns[self._positions(attributes)]
                entries = sums[columns[0, FIRST_ENTRY] : columns[-1, END_ENTRY]]
                add_spread(entries, layout, shard, part, attributes)
            else:
                weights = np.empty(len(shard.curves))
                whole = shard.weights.take(part.rows) if len(shard.weights) else 1
                weights[part.rows] = part.fractions * whole
                add_sums = self._adder(replace(shard, weights=frozen(weights)), attributes)
                add_sums(found.addresses, np.array([[0, len(part.rows), request]]), part.rows)
        sums[:, layout.points + ROWS] = counts

    def _positions(self, attributes: range) -> slice:
        first = self.attributes.start
        return slice(attributes.start - first, attributes.stop - first)

    def _adder(
        self, shard: BinnedShard, attributes: range
    ) -> Callable[[Array, Array, Array], None]:
        """What adds some nodes' rows to the sums at their addresses, for these attributes."""
        layout, units = self.layout, self.layout.fixed_point
        columns = self._columns[self._positions(attributes)]
        follows, meter_keys = shard.follows[attributes.start : attributes.stop], shard.meter_keys
        if units.wide and (follows == BY_ROW).any():
            # Tiles hold only 32 bits, so each row is handed on like a meter's total.
            follows, meter_keys = np.where(follows == BY_ROW, BY_METER, follows), meter_keys[:0]
        of_rows, of_meters, of_dates = (
            columns[follows == at] for at in (BY_ROW, BY_METER, BY_DATE)
        )
        by_row = shard.curves, shard.weights, shard.factors, shard.codes
        common = *by_row, units.centre, units.value_step, units.weight_step
        n_totals = 1 + (len(shard.day_bits) if len(of_dates) else 1)
        totals = aligned(np.zeros, (n_totals, layout.width), np.int64)
        block_rows = min(BLOCK_ROWS, len(shard.curves), BLOCK_BYTES // (4 * layout.points))
        block = empty_block(max(1, block_rows if len(of_rows) else 0), layout.points)

        def add(addresses: Array, nodes: Array, rows: Array) -> None:
            if len(of_rows):
                add_in_tiles(addresses, nodes, rows, *common, of_rows, layout.width, block)
            if len(of_rows) < len(columns):
                shared = meter_keys, of_meters, shard.days, of_dates, totals
                add_through_totals(addresses, nodes, rows, *common, *shared)

        return add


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
def _count_rows(counts: Array, rows: Array, codes: Array, columns: Array) -> None:
    """Count each row in one bin of each attribute: that of its mean, or of its likeliest level."""
    for at in range(len(columns)):
        column = column_at(columns, at)
        for row in rows:
            counts[entry_of(codes, column, row)] += 1
