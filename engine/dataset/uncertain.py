"""Values that are distributions: their means, and their probability in each cell."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.intrinsics import zeros
from engine.jit import Array, frozen, kernel

# Probabilities as people type them, such as three times 0.333, add up to 1 within this.
SUM_TOLERANCE = 0.005


def holds_samples(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def samples_of(column: pa.Array, name: str) -> tuple[Array, Array]:
    """Every known sample, and its row."""
    try:
        values = column.flatten().cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise InputError(f"The lists in {name!r} should hold numbers: {error}") from error
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    known = ~np.isnan(values)
    return values[known], np.arange(len(column)).repeat(sizes)[known]


def sample_means(column: pa.Array, name: str) -> Array:
    values, rows = samples_of(column, name)
    sums, counts = (np.bincount(rows, weights, len(column)) for weights in (values, None))
    means: Array = np.divide(sums, counts, out=np.full(len(column), np.nan), where=counts > 0)
    return means


def probabilities_of(column: pa.StructArray, attribute: Attribute) -> Array:
    """(rows, levels + 1), the last for levels that the attribute lacks. All 0 where missing."""
    position = {level: index for index, level in enumerate(attribute.levels)}
    matrix = np.zeros((len(column), len(position) + 1))
    for field, values in zip(column.type, column.flatten(), strict=True):
        try:
            shares = values.cast(pa.float64()).fill_null(0).to_numpy()
        except pa.ArrowException as error:
            raise InputError(f"{attribute.name!r} should hold probabilities: {error}") from error
        if not (shares >= 0).all():
            raise InputError(f"{attribute.name!r} has a probability that is negative or NaN.")
        matrix[:, position.get(field.name, -1)] += shares
    totals = matrix.sum(axis=1)
    known = column.is_valid().to_numpy(zero_copy_only=False)
    if (wrong := known & (np.abs(totals - 1) > SUM_TOLERANCE)).any():
        raise InputError(
            f"The probabilities of {attribute.name!r} must add up to 1 in each row, "
            f"but one row's add up to {totals[wrong][0]:.4g}."
        )
    return matrix / np.where(known, totals, 1)[:, None]


@kernel
def spread_masses(means: Array, spreads: Array, thresholds: Array, gaussian: bool) -> Array:
    """(rows, thresholds + 2): the probability of missing, then of each interval."""
    masses = zeros((len(means), len(thresholds) + 2), np.float32)
    for row in range(len(means)):
        mean, spread = means[row], spreads[row]
        if mean != mean:
            masses[row, 0] = 1
            continue
        below = 0.0
        for cut in range(len(thresholds)):
            distance = thresholds[cut] - mean
            if not spread > 0 or abs(distance) > 6 * spread:
                up_to = 1.0 if distance >= 0 else 0.0
            elif gaussian:
                up_to = 0.5 * math.erfc(-distance / (spread * math.sqrt(2)))
            else:
                up_to = min(1.0, max(0.0, (distance + spread) / (2 * spread)))
            masses[row, cut + 1] = up_to - below
            below = up_to
        masses[row, -1] = 1 - below
    return masses


def sample_masses(column: pa.Array, name: str, thresholds: Array) -> Array:
    """As `spread_masses`, with each of a row's samples equally likely."""
    values, rows = samples_of(column, name)
    n_cells = len(thresholds) + 2
    cells = rows * n_cells + 1 + np.searchsorted(thresholds, values)
    counts = np.bincount(cells, minlength=len(column) * n_cells).reshape(-1, n_cells)
    counts[:, 0] = ~counts.any(axis=1)
    return frozen((counts / counts.sum(axis=1, keepdims=True)).astype(np.float32))
