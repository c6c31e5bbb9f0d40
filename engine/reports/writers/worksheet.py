"""A worksheet that is filled from the top down and prints one page wide.

Text is always written as text, so none becomes a formula. Sizes are in pixels.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from math import ceil, isfinite
from typing import Any

from engine.formatting import decimals
from engine.reports.document import Cell, CellKind, Table, Value, printable
from engine.reports.figures import MUTED

MOST_ROWS = 1_048_000
NUMBER_FORMATS = {"id": "0", "count": "#,##0", "share": "0.0%", "bar": "0%"}
ROW, HIGHEST_ROW, LETTER, FONT_SIZE = 20, 545, 7, 11
NARROWEST_COLUMN, WIDEST_COLUMN, NARROWEST_PAGE = 77, 630, 860
A4, MARGIN_INCHES = 9, 0.5
# A page's height over its width, less a little, since programs round sizes differently.
PAGE_SHAPE = 1.38


class Sheet:
    def __init__(self, book: Any, name: str) -> None:
        self.cells, self._row = book.add_worksheet(name), 0
        self._style = cache(lambda **style: book.add_format({"valign": "top", **style}))
        self._widths = defaultdict[int, int](lambda: NARROWEST_COLUMN)
        # These wait until the columns' widths are known.
        self._lines: list[tuple[int, str, dict[str, Any]]] = []
        self._charts: list[tuple[int, list[Any], int]] = []
        # By their first row and their column, the values, whose texts may need several lines.
        self._values: dict[tuple[int, int], Sequence[Value]] = {}
        self._breaks: list[int] = []
        self.cells.hide_gridlines(2)
        self.cells.set_paper(A4)
        self.cells.set_margins(MARGIN_INCHES, MARGIN_INCHES, MARGIN_INCHES, 0.7)
        self.cells.fit_to_pages(1, 0)
        self.cells.set_footer("&L&A&R&P / &N")

    def skip(self) -> None:
        self._row += 1

    def allow_break(self) -> None:
        """A new page may start here."""
        self._breaks.append(self._row)

    def line(self, text: str, **style: Any) -> None:
        """Words that run across the page."""
        self._lines.append((self._row, text, style))
        self._row += 1

    def figures(self, cells: Mapping[str, Cell]) -> None:
        """Side by side, each under its name and above its note."""
        for column, (name, cell) in enumerate(cells.items()):
            self._heading(column, name, font_color=MUTED.light)
            # Names that wrapped would fill their columns, and read as one line with the next.
            self._widen(column, len(name))
            self._down(self._row + 1, column, [cell.value], cell.kind, bold=True, align="left")
            self._down(self._row + 2, column, [cell.note or None], font_color=MUTED.light)
        self._row += 3

    def pairs(self, cells: Mapping[str, Cell]) -> None:
        for name, cell in cells.items():
            self._down(self._row, 0, [name], font_color=MUTED.light)
            self._down(self._row, 1, [cell.value], cell.kind, align="left")
            self._down(self._row, 2, [cell.note or None], font_color=MUTED.light)
            self._row += 1
        self.skip()

    def table(self, table: Table) -> int:
        """Returns the row of its headings."""
        if table.title:
            self.line(table.title, bold=True)
        top, n_rows = self._row, len(table.columns[0].entries)
        for at, column in enumerate(table.columns):
            side = "left" if column.kind in ("text", "id") else "right"
            # The indent parts words from the numbers to their left.
            place = {"align": side, "indent": int(at > 0 and side == "left")}
            self._heading(at, column.heading, bold=True, bottom=1, valign="bottom", **place)
            self._down(top + 1, at, column.values[:MOST_ROWS], column.kind, **place)
        self._row += 1 + min(n_rows, MOST_ROWS)
        if n_rows > MOST_ROWS:
            self.line("A sheet holds no more rows. Export a CSV file for all of them.")
        self.skip()
        return top

    def charts(self, charts: list[Any], n_rows: int) -> None:
        """Side by side, across the page."""
        if charts:
            self._charts.append((self._row, charts, n_rows))
            self._row += n_rows

    def as_list(self, table: Table, on_paper: bool = True) -> None:
        """Make the sheet one long table, to filter and pivot. At most its first page is printed."""
        self.table(Table("", table.columns))
        last_row, last_column = self._row - 2, len(table.columns) - 1
        self.cells.freeze_panes(1, 0)
        self.cells.autofilter(0, 0, last_row, last_column)
        printed = int(PAGE_SHAPE * self._set_widths() / ROW) - 4
        if not on_paper:
            # An empty cell, for which no page is printed.
            self.cells.print_area(last_row + 2, 0, last_row + 2, 0)
            return
        self.cells.print_area(0, 0, min(printed, last_row), max(self._widths))
        if last_row > printed:
            self.cells.set_footer(f"&L&A: the first {printed} of {last_row:,} rows&R&P / &N")

    def finish(self) -> None:
        width = self._write_lines()
        heights = self._set_heights(width)
        for row, charts, n_rows in self._charts:
            each = (width - 10) // len(charts)
            for place, chart in enumerate(charts):
                chart.set_size({"width": each, "height": n_rows * ROW})
                self.cells.insert_chart(row, 0, chart, {"x_offset": place * each})
        self.cells.print_area(0, 0, self._row - 1, max(self._widths))
        self.cells.set_h_pagebreaks(self._page_starts(heights, PAGE_SHAPE * width))

    def hide(self) -> None:
        """Finish a sheet that is not to be read or printed, so its rows need no heights."""
        self._write_lines()
        self.cells.hide()

    def _write_lines(self) -> int:
        """Returns the width of the page that they run across."""
        width = self._set_widths()
        for row, text, style in self._lines:
            form = self._style(text_wrap=True, **style)
            self.cells.merge_range(row, 0, row, max(self._widths), "", form)
            self.cells.write_string(row, 0, printable(text), form)
        return width

    def _set_heights(self, width: int) -> list[int]:
        heights = [ROW] * self._row
        for (top, column), values in self._values.items():
            for row, value in enumerate(values, top):
                if isinstance(value, str):
                    heights[row] = max(heights[row], _height(value, self._widths[column]))
        for row, text, style in self._lines:
            heights[row] = _height(text, width, style.get("font_size", FONT_SIZE))
        for row, height in enumerate(heights):
            self.cells.set_row_pixels(row, height)
        return heights

    def _set_widths(self) -> int:
        """Returns their sum. A last, empty column makes up the page, so type keeps its size."""
        widths = self._widths
        n_columns = max(widths, default=0) + 1
        widths[n_columns] = max(1, NARROWEST_PAGE - sum(widths[at] for at in range(n_columns)))
        for column, width in widths.items():
            self.cells.set_column_pixels(column, column, width)
        return sum(widths.values())

    def _page_starts(self, heights: list[int], page: float) -> list[int]:
        tops, starts = [0, *accumulate(heights)], [0]
        for start, end in pairwise([*self._breaks, self._row]):
            # What is higher than a page is divided anyway.
            if tops[end] - tops[starts[-1]] > page >= tops[end] - tops[start]:
                starts.append(start)
        return starts[1:]

    def _heading(self, column: int, text: str, **style: Any) -> None:
        """It wraps, so only its longest word widens the column."""
        form = self._style(text_wrap=True, **style)
        self.cells.write_string(self._row, column, printable(text), form)
        self._values[self._row, column] = [text]
        self._widen(column, 1 + max(map(len, text.split()), default=0))

    def _down(
        self, top: int, column: int, values: Sequence[Value], kind: CellKind = "text", **style: Any
    ) -> None:
        @cache
        def with_decimals(count: int) -> Any:
            form = NUMBER_FORMATS.get(kind) or f"#,##0.{'0' * count}".rstrip(".")
            return self._style(num_format=form, **style)

        # A column can have tens of thousands of cells, so all that can be is done once for it.
        texts = {value: printable(value) for value in set(values) if isinstance(value, str)}
        for_text, numbers = self._style(text_wrap=True, **style), list[float]()
        for row, value in enumerate(values, top):
            if isinstance(value, str):
                self.cells.write_string(row, column, texts[value], for_text)
            elif value is not None and isfinite(value):
                self.cells.write_number(row, column, value, with_decimals(decimals(value)))
                numbers.append(value)
        extremes = [f"{pick(numbers):,.0f}" for pick in (min, max) if numbers]
        for text in (*texts, *extremes):
            self._widen(column, len(text))
        self._values[top, column] = values

    def _widen(self, column: int, letters: int) -> None:
        self._widths[column] = min(WIDEST_COLUMN, max(self._widths[column], LETTER * (letters + 3)))


def _height(text: str, width: int, size: float = FONT_SIZE) -> int:
    """Spreadsheets do not fit a row to merged cells, and page breaks need every row's height."""
    letters = (width / LETTER - 3) * FONT_SIZE / size
    n_lines = sum(ceil(len(line) / letters) or 1 for line in text.split("\n"))
    return min(HIGHEST_ROW, ceil(n_lines * ROW * size / FONT_SIZE))
