"""Open a text or Parquet file as a table: find its delimiter, its header and its first row."""

import re
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.containers import Source, as_utf8
from engine.ingest.header import Row, find_delimiter, find_header, split_line, unique_names
from engine.ingest.tables import EmptyTable, Table, read_line

HEADER_LINES = 120


def open_table(source: Source) -> Table:
    return _with_constants(_open_text(source) if source.form == "text" else _open_parquet(source))


def open_like(source: Source, known: Table) -> Table | None:
    """The quick way, for a text file that is the same as a known one down to its first row."""
    if source.form != "text" or not known.above.endswith(b"\n"):
        return None
    with files.open_file(source.path) as file:
        if file.read(len(known.above)) != known.above:
            return None
    return _with_constants(replace(known.without_constants(), source=source))


def _with_constants(table: Table) -> Table:
    more = {name: value for name, value in table.source.constants if name not in table.columns}
    columns = unique_names([*table.columns, *more])
    return replace(table, columns=columns, constants=tuple(more.values()))


def _open_parquet(source: Source) -> Table:
    with files.open_for_arrow(source.path) as stream:
        names = pq.read_schema(stream).names
    _check_width(source.name, len(names))
    return Table(
        source, unique_names(["" if name.startswith("__index") else name for name in names])
    )


def first_lines(source: Source) -> list[bytes]:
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


def _open_text(source: Source) -> Table:
    raw = first_lines(source)
    start = b"".join(raw)
    if start[:4096].count(b"\0") > len(start[:4096]) // 100 or start.startswith(b"%PDF"):
        raise EmptyTable(f"{source.name} is not a table: it is no text, workbook or Parquet file.")
    parts = iter(as_utf8(start, source.name).decode().split("\n"))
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
    return Table(source, columns, header.preamble, delimiter, width, above)


def _trimmed(row: Row) -> Row:
    cells = [cell.strip(" \t\xa0\ufeff\u200b").removeprefix('="').strip('"') for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_width(name: str, columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns. The limit is {limits.MAX_COLUMNS:,}.")
