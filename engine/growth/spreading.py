"""Add rows to the sums of uncertain attributes, where each row lies partly in many bins."""

import numpy as np

from engine.growth.binned import BinnedShard
from engine.growth.kernels import Columns, read_codes
from engine.growth.layout import MISSING_WEIGHTS, WEIGHT, Layout
from engine.jit import Array, kernel
from engine.tree.fractions import NEGLIGIBLE, Portion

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
