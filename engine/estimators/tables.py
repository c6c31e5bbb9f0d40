"""Frames and arrays of attributes as Arrow tables, and what kind of attribute each column is."""

from calendar import day_name, month_name
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute
from engine.dataset.columns import as_text, contiguous
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.dataset.uncertain import holds_samples, sample_means
from engine.errors import InputError
from engine.jit import Array
from engine.settings import Uncertainty, check_count

MAX_PERIOD = 366
ROWS_TO_TRANSPOSE = 2048


def has_names(table: Any) -> bool:
    return hasattr(table, "columns")


def is_spark_frame(table: Any) -> bool:
    return hasattr(type(table), "mapInArrow")


def require_pandas() -> None:
    if find_spec("pandas") is None:
        raise InputError(
            "Spark needs pandas on every machine to hand over a DataFrame's rows. "
            "Install it with `pip install pandas`."
        )


def as_table(data: Any, names: Sequence[str] | None = None) -> pa.Table:
    """`names` are for an array's columns, which otherwise become x0, x1 and so on."""
    if is_spark_frame(data):
        raise InputError(
            "This method takes no Spark DataFrame; `fit`, `predict` and `apply` do. "
            "Give it a dataset's folder, or a sample of the rows from `toArrow()`."
        )
    if has_names(data):
        keys = list(getattr(data, "column_names", data.columns))
        own_names = [str(key) for key in keys]
        if len(set(own_names)) < len(own_names):
            repeated = next(name for name in own_names if own_names.count(name) > 1)
            raise InputError(f"X has two columns named {repeated!r}.")
        columns = {name: data[key] for name, key in zip(own_names, keys, strict=True)}
    else:
        matrix = np.asarray(data, dtype=None if hasattr(data, "dtype") else object)
        if matrix.ndim != 2:
            raise InputError(f"X must be a table of rows and columns, not of shape {matrix.shape}.")
        if names is not None and len(names) != matrix.shape[1]:
            raise InputError(f"X has {matrix.shape[1]} columns, but the tree had {len(names)}.")
        names = names or [f"x{index}" for index in range(matrix.shape[1])]
        columns = dict(zip(names, _transposed(matrix), strict=True))
    if not columns:
        raise InputError("X has no columns.")
    return pa.table(
        {name: as_column(values, f"Column {name!r}") for name, values in columns.items()}
    )


def as_column(values: Any, what: str) -> pa.Array:
    try:
        if isinstance(values, pa.ChunkedArray):
            return contiguous(values)
        if hasattr(values, "to_arrow"):
            return values.to_arrow()
        if hasattr(values, "cat") and (codes := values.array.codes).min(initial=0) >= 0:
            # A categorical of pandas without gaps needs no copy.
            levels, ordered = pa.array(values.dtype.categories), values.dtype.ordered
            return pa.DictionaryArray.from_arrays(
                pa.array(codes), levels, ordered=ordered, safe=False
            )
        # NaN may stay as it is among numbers, which saves a pass; among text it means missing.
        is_float = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "f"
        column = pa.array(np.asarray(values) if is_float else values, from_pandas=not is_float)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{what} must hold values of one type: {error}") from error
    return contiguous(column) if isinstance(column, pa.ChunkedArray) else column


def describe_column(name: str, column: pa.Array, period: int | None) -> tuple[Attribute, pa.Array]:
    """The attribute that a column is, and the column in the form that is quickest to encode."""
    kind = column.type
    if holds_samples(kind):
        missing = bool(np.isnan(sample_means(column, name)).any())
        return Attribute(name, has_missing=missing, uncertainty=Uncertainty("samples")), column
    if pa.types.is_struct(kind):
        levels, way = tuple(sorted(field.name for field in kind)), Uncertainty("probabilities")
        missing = column.null_count > 0
        return Attribute(name, "category", levels, has_missing=missing, uncertainty=way), column
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
        raise InputError(
            f"Column {name!r} holds {kind}, which a tree cannot split on. "
            "Give numbers or categories, such as the month; dates go in `dates`."
        )
    has_missing = column.null_count > 0
    if pa.types.is_floating(kind) and not has_missing:
        has_missing = bool(np.isnan(column.to_numpy().min()))
    if (is_number or pa.types.is_null(kind)) and period is None:
        return Attribute(name, has_missing=has_missing), column
    if not pa.types.is_dictionary(kind):
        column = column.dictionary_encode()
    labels = as_text(column.dictionary).drop_null().to_pylist()
    ordered = pa.types.is_dictionary(kind) and kind.ordered
    if period is not None:
        levels = _cycle(name, labels, period, pa.types.is_dictionary(kind))
        return Attribute(name, "cyclic", levels, has_missing=has_missing), column
    if ordered:
        return Attribute(name, "ordered", tuple(labels), has_missing=has_missing), column
    return Attribute(name, "category", tuple(sorted(labels)), has_missing=has_missing), column


def column_name(key: Any, names: Sequence[str], parameter: str) -> str:
    """The column that a parameter means by a name or a position."""
    name = str(key) if str(key) in names else dict(enumerate(names)).get(key)
    if name is None:
        raise InputError(
            f"There is no attribute {key!r} for `{parameter}`: it is not a column of X."
        )
    return name


def column_names(keys: Any, names: Sequence[str], parameter: str) -> tuple[str, ...]:
    """The columns that a parameter means, by one name or by any collection of them."""
    keys = () if keys is None else [keys] if isinstance(keys, str) else keys
    return tuple(column_name(key, names, parameter) for key in keys)


def periods_by_name(cyclic: Mapping[Any, int] | None, names: Sequence[str]) -> dict[str, int]:
    periods: dict[str, int] = {}
    for key, period in (cyclic or {}).items():
        name = column_name(key, names, "cyclic")
        check_count(f"The period of {key!r}", period, 2, MAX_PERIOD)
        periods[name] = int(period)
    return periods


def _cycle(name: str, labels: list[str], period: int, in_order: bool) -> tuple[str, ...]:
    """The levels of a cyclic attribute in their order."""
    first = 0 if "0" in labels else 1
    numbers = tuple(str(value) for value in range(first, first + period))
    for cycle in (numbers, MONTHS, WEEKDAYS, tuple(month_name[1:]), tuple(day_name)):
        spelled = {label.casefold(): label for label in labels}
        levels = tuple(spelled.get(level.casefold(), level) for level in cycle)
        if len(levels) == period and set(labels) <= set(levels):
            return levels
    if in_order and len(labels) == period:
        return tuple(labels)
    raise InputError(
        f"The cyclic column {name!r} must hold whole numbers from 0 to {period - 1} or 1 to "
        f"{period}, names of months or weekdays, or a categorical with {period} levels in order."
    )


def _transposed(matrix: Array) -> Array:
    """Transpose a few rows at a time, so that they stay in the cache."""
    if matrix.flags.f_contiguous:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), ROWS_TO_TRANSPOSE):
        columns[:, start : start + ROWS_TO_TRANSPOSE] = matrix[start : start + ROWS_TO_TRANSPOSE].T
    return columns
