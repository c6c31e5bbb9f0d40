"""The first rows of a table, by which its columns are recognised."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from engine.ingest.cells import Coded, number_share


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
        coded = self.coded(column)
        if coded.labels.cast(pl.Float64, strict=False).null_count() == coded.labels.null_count():
            return True
        return number_share(coded.text()) >= 0.5

    def distinct(self, columns: Sequence[str]) -> int:
        codes = {str(at): self.coded(column).codes for at, column in enumerate(columns)}
        return pl.DataFrame(codes).n_unique() if codes else 1

    def tells_apart(self, column: str, keys: Sequence[str]) -> bool:
        """Whether many rows share their keys and differ in this column."""
        return self.distinct([*keys, column]) >= 1.3 * self.distinct(keys)
