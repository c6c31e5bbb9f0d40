"""Read a table with a column for each stamp or date as if it had a row for each reading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa

from engine.ingest.formats.header import FIRST_CELLS, stamp_columns, unique_names
from engine.ingest.formats.table import BLOCK_CELLS, RowBlock, SourceTable
from engine.ingest.mapping import DecimalMark
from engine.ingest.parsing.cells import Coded
from engine.ingest.parsing.timestamps import looks_like_date


@dataclass(frozen=True)
class UnpivotedTable(SourceTable):
    """Its columns are the file's other ones, and then the date and the value."""

    # The file's own columns, and those among them that are stamps.
    header: tuple[str, ...] = ()
    stamps: tuple[str, ...] = ()

    def blocks(
        self,
        piece: tuple[int, int],
        numbers: Sequence[str] = (),
        mark: DecimalMark | None = None,
        cells: int = BLOCK_CELLS,
    ) -> Iterator[RowBlock]:
        if self.constants:
            yield from super().blocks(piece, numbers, mark, cells)
            return
        wide, width = replace(self, columns=self.header), len(self.stamps)
        # The hour that the clocks repeat gives two equal headers, of which one was renamed.
        stamps = pa.array([re.sub(r" \(\d+\)$", "", name) for name in self.stamps])
        for block in SourceTable.blocks(wide, piece, self.stamps, None, cells):
            rows, stamp = np.divmod(np.arange(len(block.lines) * width, dtype=np.int32), width)
            texts = [block.cells[name].cast(pa.string()) for name in self.stamps]
            values = pa.concat_arrays([chunk for text in texts for chunk in text.chunks])
            columns = block.cells.drop_columns(list(self.stamps)).take(rows).columns
            columns += [pa.DictionaryArray.from_arrays(stamp, stamps)]
            columns += [values.take(stamp.astype(np.int64) * len(block.lines) + rows)]
            overlong = np.flatnonzero(np.isin(rows, block.overlong))
            yield RowBlock(pa.table(columns, self.columns), block.lines[rows], block.end, overlong)


def unpivot(table: SourceTable) -> SourceTable:
    """The table itself, unless its headers are stamps."""
    header = table.without_constants().columns
    if not looks_like_date(header[-2:][0]):
        return table
    firsts = Coded.of(table.head()[0][:FIRST_CELLS]).text().fill_null("").to_list()
    stamps = stamp_columns(header, firsts)
    if not stamps:
        return table
    known = set(stamps)
    others = [name for name in header if name not in known]
    columns = unique_names([*others, "date", "value", *table.columns[len(header) :]])
    own = {field.name: getattr(table, field.name) for field in fields(table)}
    return replace(UnpivotedTable(**own, header=header, stamps=stamps), columns=columns, typed=())
