"""Open a text or Parquet file as a table, and read its rows a piece at a time."""

import csv
import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.formats.containers import SourceFile, damage_as_error
from engine.ingest.formats.header import (
    Row,
    find_delimiter,
    find_header,
    split_line,
    stated_measure,
    unique_names,
)
from engine.ingest.formats.parquet import open_parquet, read_batches, row_bounds
from engine.ingest.formats.text import as_utf8
from engine.ingest.mapping import DecimalMark
from engine.ingest.parsing.cells import Coded, is_number
from engine.jit import Array

PIECE_BYTES = 16 * 2**20
BLOCK_CELLS = 2_000_000
# Smaller blocks of Parquet gain nothing from its dictionaries, which hold other rows' texts too.
CODED_ROWS = 10_000
HEAD_BYTES = 2**17
# This much of a file shows its decimal mark and the form of its dates.
SHORT_HEAD_BYTES = 2**13
_CODED = pa.dictionary(pa.int32(), pa.string())

HEADER_LINES = 120


class EmptyTable(InputError):
    """The file holds no rows."""


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows of a piece."""

    cells: pa.Table
    # Each row's line, counted from 0 at the start of the piece.
    lines: Array
    # How many lines the piece has up to the end of this block.
    end: int
    # Rows that have more cells than the header has names.
    overlong: Array


@dataclass(frozen=True)
class SourceTable:
    source: SourceFile
    columns: tuple[str, ...]
    preamble: tuple[Row, ...] = ()
    delimiter: str = ","
    # The number of cells in a line, counting the empty ones that trailing delimiters leave.
    width: int = 0
    # The bytes above the first row: titles, metadata and the header.
    above: bytes = b""
    # The values of the last columns, which are not in the file.
    constants: tuple[str, ...] = ()
    # In Parquet: the columns that hold numbers or times as such, and the rows that bound pieces.
    typed: tuple[str, ...] = ()
    cuts: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def header_key(self) -> str:
        """The same for tables from one system, which have the same columns and state one unit."""
        header = json.dumps([self.columns, getattr(stated_measure(self.preamble), "name", None)])
        return hashlib.sha256(header.encode()).hexdigest()[:12]

    @property
    def first_line(self) -> int:
        return self.above.count(b"\n") + 1

    def without_constants(self) -> "SourceTable":
        own = len(self.columns) - len(self.constants)
        return replace(self, columns=self.columns[:own], constants=())

    def pieces(self, size: int | None = None) -> Iterator[tuple[int, int]]:
        """Cut the table into ranges that workers read apart: of bytes, or in Parquet of rows."""
        if self.source.form != "text":
            yield from pairwise(self.cuts)
            return
        start, total = len(self.above), files.info(self.source.path).size
        with files.open_file(self.source.path) as file:
            while start < total:
                file.seek(min(total, start + (size or PIECE_BYTES)))
                read_line(file, self.name)
                # A line with an odd number of quotes is part of a cell that goes on.
                for _ in range(100):
                    if read_line(file, self.name).count(b'"') % 2 == 0:
                        break
                end = min(total, file.tell())
                yield start, end
                start = end

    def share_of_piece(self, span: tuple[int, int]) -> float:
        """How large a range is, where 1 is a worker's usual portion."""
        usual = PIECE_BYTES if self.source.form == "text" else BLOCK_CELLS / len(self.columns)
        return (span[1] - span[0]) / usual

    def blocks(
        self,
        piece: tuple[int, int],
        numbers: Sequence[str] = (),
        mark: DecimalMark | None = None,
        cells: int = BLOCK_CELLS,
    ) -> Iterator[RowBlock]:
        """Read a piece's rows, with text other than that of `numbers` mostly dictionary-encoded.

        Given `mark`, the columns of `numbers` come as floats if all their cells are plain numbers.
        """
        if self.constants:
            for block in self.without_constants().blocks(piece, numbers, mark, cells):
                more = [pa.repeat(value, block.cells.num_rows) for value in self.constants]
                yield replace(block, cells=pa.table(block.cells.columns + more, self.columns))
            return
        if self.source.form == "text":
            yield self._parse(self._bytes(piece), set(numbers), mark)
            return
        line, rows = 0, max(100, cells // len(self.columns))
        plain = set(numbers) if min(rows, piece[1] - piece[0]) >= CODED_ROWS else ()
        try:
            with open_parquet(self.source.path, plain) as file:
                for columns in read_batches(file, rows, piece):
                    lines = np.arange(line, line := line + len(columns[0]), dtype=np.int32)
                    yield RowBlock(pa.table(columns, self.columns), lines, line, lines[:0])
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name} is damaged: {error}") from error

    def head(self, size: int = HEAD_BYTES) -> pa.Table:
        size = max(size, 200 * len(self.columns))
        return next(self.blocks(self.first_piece(size), cells=size // 8)).cells

    def first_piece(self, size: int = 1) -> tuple[int, int]:
        for piece in self.pieces(size):
            return piece
        raise EmptyTable(f"{self.name} has a header but no rows.")

    def text_of(self, piece: tuple[int, int], lines: Sequence[int]) -> list[str]:
        """Return the rows at these ascending lines of a piece, as the file has them."""
        if self.source.form == "text":
            every = self._bytes(piece).split(b"\n", lines[-1] + 1)
            return [every[min(line, len(every) - 1)].decode().rstrip() for line in lines]
        found: list[str] = []
        for block in self.blocks(piece):
            # A converted standard keeps its original's line numbers, and rows may share one.
            own = (
                block.lines if self.source.form == "parquet" else block.cells["line"].to_numpy() - 1
            )
            numbers, firsts = np.unique(own, return_index=True)
            rows = block.cells.take(firsts[np.isin(numbers, lines[len(found) :])])
            texts = [Coded.of(column, True).text().fill_null("") for column in rows.columns]
            found += map(",".join, zip(*texts, strict=True))
            if len(found) == len(lines):
                break
        return found

    def _bytes(self, piece: tuple[int, int]) -> bytes:
        with files.open_file(self.source.path) as file:
            file.seek(piece[0])
            return as_utf8(file.read(piece[1] - piece[0]), self.source)

    def _parse(self, data: bytes, numbers: set[str], mark: DecimalMark | None) -> RowBlock:
        try:
            cells = self._read_csv(data, numbers, mark)
            lines = np.arange(end := cells.num_rows, dtype=np.int32)
            regular = b'"' not in data or end == data.count(b"\n") + (not data.endswith(b"\n"))
        except pa.ArrowInvalid:
            if mark:
                return self._parse(data, numbers, None)
            regular = False
        if not regular:
            data, lines, end = self._squared(data.decode())
            cells = replace(self, width=len(self.columns) + 1)._read_csv(data, numbers, None)
        named = len(self.columns)
        overlong = np.zeros(cells.num_rows, bool)
        for spare in cells.columns[named:]:
            coded = Coded.of(spare, keep_words=True)
            overlong |= coded.labels.is_not_null().to_numpy()[coded.codes]
        cells = pa.table(cells.columns[:named], self.columns)
        return RowBlock(cells, lines, end, np.flatnonzero(overlong))

    def _read_csv(self, data: bytes, numbers: set[str], mark: DecimalMark | None) -> pa.Table:
        plain = {str(at) for at, name in enumerate(self.columns) if name in numbers}
        names, number = [str(at) for at in range(self.width)], pa.float64() if mark else pa.string()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                null_values=["", "NA", "N/A", "Null", "null", "NULL"],
                decimal_point="," if mark == "comma" else ".",
                column_types={name: number if name in plain else _CODED for name in names},
            ),
        ).combine_chunks()

    def _squared(self, text: str) -> tuple[bytes, Array, int]:
        """Pad ragged rows to the header's width, plus one cell that marks any surplus."""
        lines = text.removesuffix("\n").split("\n")
        reader = csv.reader(
            (line + "\n" for line in lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            rows = [(row, reader.line_num) for row in reader]
        except csv.Error:
            # A stray quote must not swallow the lines that follow it.
            rows = [(split_line(line, self.delimiter), at) for at, line in enumerate(lines, 1)]
        named, squared = len(self.columns), io.StringIO()
        csv.writer(squared, delimiter=self.delimiter).writerows(
            [
                *(" ".join(cell.splitlines()) for cell in row[:named]),
                *[""] * (named - len(row)),
                "".join(row[named:]).strip()[:1],
            ]
            for row, _ in rows
        )
        starts = np.array([0, *(end for _, end in rows[:-1])], np.int32)
        return squared.getvalue().encode(), starts, len(lines)


def read_line(file: io.BufferedReader, name: str) -> bytes:
    line = file.readline(limits.MAX_LINE_BYTES + 1)
    if len(line) > limits.MAX_LINE_BYTES:
        raise InputError(f"{name} has a line of over {limits.MAX_LINE_BYTES:,} bytes, the limit.")
    return line


def open_table(source: SourceFile) -> SourceTable:
    return _with_constants(_open_text(source) if source.form == "text" else _open_parquet(source))


def open_like(source: SourceFile, known: SourceTable) -> SourceTable | None:
    """Reuse a known table's header if this file starts with the very same bytes."""
    if source.form != "text" or not known.above.endswith(b"\n"):
        return None
    with files.open_file(source.path) as file:
        if file.read(len(known.above)) != known.above:
            return None
    return _with_constants(replace(known.without_constants(), source=source))


def _with_constants(table: SourceTable) -> SourceTable:
    more = {name: value for name, value in table.source.constants if name not in table.columns}
    columns = unique_names([*table.columns, *more])
    return replace(table, columns=columns, constants=tuple(more.values()))


def _open_parquet(source: SourceFile) -> SourceTable:
    with damage_as_error(source.name), open_parquet(source.path) as file:
        schema, bounds = file.schema_arrow, row_bounds(file.metadata)
    _check_width(source.name, len(schema))
    columns = unique_names(["" if name.startswith("__index") else name for name in schema.names])
    kinds = zip(columns, schema.types, strict=True)
    typed = tuple(name for name, kind in kinds if is_number(kind) or pa.types.is_temporal(kind))
    cuts = [0]
    for row in bounds:
        # Small row groups are read together.
        if 2 * (row - cuts[-1]) * len(columns) > BLOCK_CELLS or cuts[-1] < row == bounds[-1]:
            cuts.append(row)
    return SourceTable(source, columns, typed=typed, cuts=tuple(cuts))


def first_entries(source: SourceFile) -> list[bytes]:
    lines: list[bytes] = []
    size = 0
    with files.open_file(source.path) as file:
        while len(lines) < HEADER_LINES and (size < 2**18 or len(lines) < 20):
            line = read_line(file, source.name)
            if not line:
                break
            # A header's cell may hold a line break.
            if line.count(b'"') % 2 and re.search(rb'(^|[,;\t|])"[^"]*$', line):
                position, more = file.tell(), read_line(file, source.name)
                if more.count(b'"') % 2:
                    line += more
                else:
                    file.seek(position)
            lines.append(line)
            size += len(line)
    return lines


def _open_text(source: SourceFile) -> SourceTable:
    raw = first_entries(source)
    start = b"".join(raw)
    if start[:4096].count(b"\0") > len(start[:4096]) // 100 or start.startswith(b"%PDF"):
        raise EmptyTable(f"{source.name} is not a table: it is no text, workbook or Parquet file.")
    parts = iter(as_utf8(start, source).decode().split("\n"))
    lines = [" ".join(next(parts) for _ in range(max(1, line.count(b"\n")))) for line in raw]
    lines = [line.replace("\r", "") for line in lines]
    delimiter = find_delimiter(lines)
    cut = [split_line(line, delimiter) for line in lines]
    rows = [_trimmed(row) for row in cut]
    if not any(rows):
        raise EmptyTable(f"{source.name} is empty.")
    _check_width(source.name, max(map(len, rows)))
    header = find_header(rows)
    above = b"".join(raw[: header.first_data_row])
    widths = Counter(len(row) for row in cut[header.first_data_row :] if row)
    width = max(len(header.names), widths.most_common(1)[0][0] if widths else 0)
    _check_width(source.name, width)
    columns = unique_names(header.names)
    return SourceTable(source, columns, header.preamble, delimiter, width, above)


def _trimmed(row: Row) -> Row:
    cells = [cell.strip(" \t\xa0\ufeff\u200b").removeprefix('="').strip('"') for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_width(name: str, columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns. The limit is {limits.MAX_COLUMNS:,}.")
