"""The first rows of a table, by which its columns are recognised."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from engine.dataset.columns import contiguous
from engine.ingest.parsing.cells import Coded, number_share, without_unit
from engine.ingest.parsing.vocabulary import measure_in


@dataclass
class Head:
    name: str
    cells: pa.Table
    _known: dict[str, Coded] = field(default_factory=dict)

    def coded(self, column: str) -> Coded:
        if column not in self._known:
            self._known[column] = Coded.of(self.cells[column])
        return self._known[column]

    def labels(self, column: str) -> list[str]:
        return self.coded(column).labels.drop_nulls().to_list()

    def holds_numbers(self, column: str) -> bool:
        """A column that is still empty may well."""
        cells = contiguous(self.cells[column])
        values = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        # Quicker, for files with thousands of columns.
        with suppress(pa.ArrowException):
            values.cast(pa.float64(), safe=False)
            return not pa.types.is_boolean(values.type)
        if not any(map(str.isdigit, "".join(self.labels(column)[:50]))):
            return not self.labels(column)
        return number_share(without_unit(self.coded(column).text(), measure_in(column))) >= 0.5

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
