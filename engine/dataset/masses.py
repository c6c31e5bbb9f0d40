"""Spread each row's uncertain value over cells."""

import numpy as np
import pyarrow as pa

from engine.dataset import uncertain
from engine.dataset.columns import MISSING, contiguous, encode
from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.jit import Array, frozen


def masses(table: pa.Table, attribute: Attribute, thresholds: Array) -> Array:
    """(rows, cells) float32 probabilities. Cell 0 is for missing values.

    A number's other cells lie between the thresholds. A category's are its levels, and then one
    for any other level. A column of plain values is certain, whatever the attribute says.
    """
    values = encode(table, attribute)
    column = contiguous(table[attribute.name])
    if attribute.kind == "numeric":
        if uncertain.holds_samples(column.type):
            return uncertain.sample_masses(column, attribute.name, thresholds)
        gaussian = attribute.uncertainty is not None and attribute.uncertainty.kind == "gaussian"
        spread = frozen(spreads(table, attribute))
        return uncertain.spread_masses(frozen(values), spread, frozen(thresholds), gaussian)
    cells = np.zeros((len(column), len(attribute.levels) + 2), np.float32)
    if pa.types.is_struct(column.type):
        cells[:, 1:] = uncertain.probabilities_of(column, attribute)
        cells[:, 0] = values == MISSING
    else:
        # MISSING becomes the first cell and UNSEEN the last.
        cells[np.arange(len(column)), values + 1] = 1
    return cells


def spreads(table: pa.Table, attribute: Attribute) -> Array:
    """Each row's standard deviation or half-width; where it is missing, the value is certain."""
    spread = attribute.uncertainty.spread if attribute.uncertainty else 0.0
    if isinstance(spread, str):
        values = encode(table, Attribute(spread))
    else:
        values = np.full(table.num_rows, float(spread))
    if (values < 0).any() or np.isinf(values).any():
        raise InputError(f"The spread of {attribute.name!r} must be finite and not negative.")
    return values


def has_spread(table: pa.Table, attribute: Attribute) -> bool:
    """Whether any row's number is truly uncertain."""
    column = contiguous(table[attribute.name])
    if not uncertain.holds_samples(column.type):
        return bool((spreads(table, attribute) > 0).any())
    values, rows = uncertain.samples_of(column, attribute.name)
    return bool(((rows[1:] == rows[:-1]) & (values[1:] != values[:-1])).any())
