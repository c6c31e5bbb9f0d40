"""The first rows of a table, by which its columns are recognised."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset.columns import contiguous
from engine.ingest.parsing.cells import (
    Coded,
    decimal_mark,
    number_share,
    parse_numbers,
    without_unit,
)
from engine.ingest.parsing.vocabulary import measure_in
from engine.jit import Array


@dataclass
class Head:
    name: str
    cells: pa.Table
    _known: dict[str, Coded] = field(default_factory=dict)
    _numeric: dict[str, bool] = field(default_factory=dict)
    _numbers: dict[str, Array] = field(default_factory=dict)

    def only(self, rows: Array) -> "Head":
        """The chosen rows, without the labels that only the others have."""
        columns = [
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
            for column in self.cells.filter(rows).columns
        ]
        return Head(self.name, pa.table(columns, self.cells.column_names))

    def coded(self, column: str) -> Coded:
        if column not in self._known:
            self._known[column] = Coded.of(self.cells[column])
        return self._known[column]

    def labels(self, column: str) -> list[str]:
        return self.coded(column).labels.drop_nulls().to_list()

    def holds_numbers(self, column: str) -> bool:
        """Whether most of its cells are numbers. An empty column may yet have some."""
        if column not in self._numeric:
            self._numeric[column] = self._is_numeric(column)
        return self._numeric[column]

    def _is_numeric(self, column: str) -> bool:
        cells = contiguous(self.cells[column])
        values = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        # Quicker, for files with thousands of columns.
        with suppress(pa.ArrowException):
            values.cast(pa.float64(), safe=False)
            return not pa.types.is_boolean(values.type)
        if not any(map(str.isdigit, "".join(self.labels(column)[:50]))):
            return not self.labels(column)
        return number_share(without_unit(self.coded(column).text(), measure_in(column))) >= 0.5

    def numbers(self, column: str) -> Array:
        """Each row's number, or NaN."""
        if column not in self._numbers:
            coded = self.coded(column)
            text = without_unit(coded.labels, measure_in(column))
            numbers, _ = parse_numbers(text, decimal_mark(text) or "point")
            self._numbers[column] = numbers[coded.codes]
        return self._numbers[column]

    def active(self, columns: Sequence[str]) -> Array:
        """The rows in which any of these columns has a number other than zero."""
        rows: Array = np.any([np.abs(self.numbers(column)) > 0 for column in columns], axis=0)
        return rows

    def has(self, column: str, labels: Sequence[str]) -> Array:
        """The rows that have one of these labels."""
        coded = self.coded(column)
        return coded.labels.is_in(list(labels)).fill_null(False).to_numpy()[coded.codes]

    def groups(self, columns: Sequence[str]) -> Array:
        """A number for each row, which is the same where these columns are."""
        codes = [self.coded(column).codes for column in columns] or [np.zeros(len(self.cells))]
        return np.unique(np.array(codes), axis=1, return_inverse=True)[1].ravel()

    def holds_long_ids(self, column: str) -> bool:
        first = str(self.cells[column][0].as_py()).strip()
        return (
            len(first) >= 12
            and first.isdecimal()
            and len(self.labels(column)) * 2 <= len(self.cells)
        )

    def distinct(self, columns: Sequence[str]) -> int:
        codes = {str(at): self.coded(column).codes for at, column in enumerate(columns)}
        return pl.DataFrame(codes).n_unique() if codes else 1

    def tells_apart(self, column: str, keys: Sequence[str]) -> bool:
        """Whether many rows share their keys and differ in this column."""
        return self.distinct([*keys, column]) >= 1.3 * self.distinct(keys)
