"""Undo what a spreadsheet does to dates that are not in its own order of day and month.

Where that is month first, 03/04/2024 becomes the date 4 March, while 13/04/2024 stays text.
"""

import numpy as np
import polars as pl

from engine.ingest.parsing.date_order import DateEvidence
from engine.ingest.parsing.timestamps import parse_date

# The reader of workbooks writes a cell that holds a date in the first form.
_TYPED = r"^(\d{4})-(\d\d)-(\d\d)( \d\d:)"
_TEXT = r"^(\d\d?[./-]\d\d?[./-]\d{2,4})\b"
SEARCHED_COLUMNS = 30


def with_dates_unswapped(sheet: pl.DataFrame) -> pl.DataFrame:
    columns = (sheet[name].cast(pl.String) for name in sheet.columns[:SEARCHED_COLUMNS])
    return sheet.with_columns(_unswapped(cells) for cells in columns)


def _unswapped(cells: pl.Series) -> pl.Series:
    if not (cells.str.contains(_TYPED).any() and cells.str.contains(_TEXT).any()):
        return cells
    evidence = DateEvidence()
    evidence.add(cells.str.extract(_TEXT).drop_nulls().unique())
    days = cells.str.extract(_TYPED, 3).drop_nulls().cast(pl.Int8).to_numpy()
    if evidence.doubtful or not (order := evidence.order) or days.max() > 12:
        return cells

    def steps_of_a_day(column: pl.Series) -> int:
        dates = column.str.extract(r"^([\d./-]{6,})").drop_nulls().unique(maintain_order=True)
        return int((np.abs(np.diff([parse_date(date, order) for date in dates])) == 1).sum())

    return max(cells, cells.str.replace(_TYPED, "$1-$3-$2$4"), key=steps_of_a_day)
