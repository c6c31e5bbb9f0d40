"""Turn an Arrow column into the numbers or level codes that an attribute calls for."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import uncertain
from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.jit import Array, frozen
from engine.settings import Band

MISSING = -1
UNSEEN = -2
FEW_ENTRIES = 64


def encode(table: pa.Table, attribute: Attribute) -> Array:
    """Float64 with NaN if the attribute is numeric; else int32 level codes, MISSING or UNSEEN.

    An uncertain value gives its mean, or its likeliest level.
    """
    values, codes = encode_lazily(table, attribute)
    return values if codes is None else codes.take(values)


def encode_lazily(table: pa.Table, attribute: Attribute) -> tuple[Array, Array | None]:
    """What `encode` gives and None; or a dictionary's indices, and the code of each entry."""
    if attribute.name not in table.schema.names:
        raise InputError(f"The column {attribute.name!r} is missing.")
    column = contiguous(table[attribute.name])
    if attribute.kind == "numeric":
        return _numbers(column, attribute.name), None
    if attribute.bands:
        return band_codes(_numbers(column, attribute.name), attribute.bands), None
    if pa.types.is_struct(column.type):
        chances = uncertain.probabilities_of(column, attribute)
        codes = np.append(np.arange(len(attribute.levels)), UNSEEN).take(chances.argmax(axis=1))
        return np.where(chances.any(axis=1), codes, MISSING).astype(np.int32), None
    if pa.types.is_nested(column.type):
        raise InputError(f"The column {attribute.name!r} should hold one value a row.")
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    entries, indices = column.dictionary, column.indices
    if len(entries) <= FEW_ENTRIES and entries.type in (pa.string(), pa.large_string()):
        codes = _codes_of_few(tuple(entries.to_pylist()), attribute.levels)
    else:
        codes = _codes_of(entries, attribute.levels)
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(entries))
    return indices.to_numpy(), codes


def _codes_of(entries: pa.Array, levels: tuple[str, ...]) -> Array:
    """The level code of each entry, followed by MISSING for the nulls."""
    labels = as_text(entries)
    positions = pc.index_in(labels, _level_array(levels)).fill_null(UNSEEN).to_numpy()
    positions = np.where(labels.is_null().to_numpy(zero_copy_only=False), MISSING, positions)
    return frozen(np.append(positions, MISSING).astype(np.int32))


@lru_cache(maxsize=1024)
def _codes_of_few(entries: tuple[str | None, ...], levels: tuple[str, ...]) -> Array:
    """Cached, since shard after shard has the same few weekdays or tariffs."""
    return _codes_of(pa.array(entries, pa.string()), levels)


def band_codes(values: Array, bands: tuple[Band, ...]) -> Array:
    """The position of each value's band. Values in no band get the code after the last."""
    codes = np.where(np.isnan(values), MISSING, len(bands)).astype(np.int32)
    for code, (low, high) in enumerate(band.ends for band in bands):
        codes[(values == low) | ((values > low) & (values < high))] = code
    return codes


def contiguous(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_text(values: pa.Array) -> pa.Array:
    """Values as the labels of levels: 3.0 is `3`, true is `yes`, NaN is missing."""
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "yes", "no")
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
        # Arrow would write a long code as 1.2e+10, which is not the level of the same integer.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        digits = pc.if_else(whole, values, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(digits, values.cast(pa.string()))
    return values.cast(pa.string())


@lru_cache(maxsize=1024)
def _level_array(levels: tuple[str, ...]) -> pa.Array:
    return pa.array(levels, pa.string())


def _numbers(column: pa.Array, name: str) -> Array:
    if uncertain.holds_samples(column.type):
        return uncertain.sample_means(column, name)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    try:
        numbers: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The column {name!r} should hold numbers: {error}") from error
    return numbers
