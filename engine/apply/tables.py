"""Read a table of attributes a block at a time, with the import's readers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow as pa

from engine.apply.matching import find_columns, holds_numbers, used_attributes
from engine.dataset.columns import contiguous
from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.ingest import Mapping
from engine.ingest.attributes.columns import folded
from engine.ingest.detection.head import Head
from engine.ingest.detection.sources import Opened, date_order, open_tables
from engine.ingest.detection.time_columns import (
    TimeColumns,
    date_texts,
    find_time,
    read_times,
    under_titles,
)
from engine.ingest.formats.containers import Unpacker
from engine.ingest.formats.header import is_unnamed, stated_measure
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import DateOrder, DecimalMark
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import (
    Coded,
    decimal_mark,
    infer_decimal_mark,
    parse_numbers,
    without_unit,
)
from engine.ingest.parsing.date_order import DateEvidence
from engine.ingest.parsing.distributions import (
    parts_of,
    placing_errors,
    read_probabilities,
    read_samples,
)
from engine.ingest.parsing.timestamps import DAY
from engine.ingest.parsing.typed_units import figures_in
from engine.ingest.parsing.vocabulary import Measure
from engine.ingest.parsing.zones import zone_named
from engine.jit import Array
from engine.tree import Tree

BLANK = r"^$|^[`=_-]{3,}\w{0,4}$"


@contextmanager
def opened_tables(files: Sequence[str | Path], mapping: Mapping) -> Iterator[list[Opened]]:
    with TemporaryDirectory(prefix="loadtree-") as scratch:
        unpacker = Unpacker(Path(scratch), encoding=mapping.encoding)
        yield [opened for file in files for opened in open_tables(file, unpacker, [])]


@dataclass(frozen=True, eq=False)
class TableBlock:
    cells: pa.Table
    lines: Array

    def text(self, column: str) -> pl.Series:
        return Coded.of(self.cells[column], keep_words=True).text().rename(column)

    def all_match(self, columns: Sequence[str], pattern: str) -> Array:
        matching = np.ones(len(self.lines), bool)
        for column in columns:
            if matching.any():
                coded = Coded.of(self.cells[column], keep_words=True)
                matching &= coded.labels.fill_null("").str.contains(pattern).to_numpy()[coded.codes]
        return matching


@dataclass
class TableReader:
    """Reads the columns that a tree uses, by a mapping's `meter`, `time`, `dates` and `decimal`."""

    tree: Tree
    table: SourceTable
    head: Head
    mapping: Mapping
    # By column: cells of text among its numbers, which count as missing.
    unreadable: Counter[str] = field(default_factory=Counter)
    _marks: dict[str, DecimalMark] = field(default_factory=dict)

    @classmethod
    def best_of(cls, tree: Tree, tables: Sequence[Opened], mapping: Mapping) -> list["TableReader"]:
        """Read the sheets or members with most of the tree's columns, which skips cover sheets."""
        readers = [cls(tree, table, head, mapping) for table, head in tables]
        best = max(readers, key=lambda reader: (len(reader.columns), len(reader.table.columns)))
        for name in filter(None, (mapping.meter, *mapping.time)):
            if name not in best.table.columns:
                raise InputError(f"{best.table.name} has no column {name!r}.")
        return [reader for reader in readers if reader.table.columns == best.table.columns]

    @cached_property
    def columns(self) -> dict[str, str]:
        return find_columns(self.tree, self.table.columns)

    @cached_property
    def meter(self) -> str | None:
        if self.mapping.meter is not None:
            return self.mapping.meter or None
        free = [name for name in self.table.columns if name not in self.tree.attributes]
        ranks = {name: rank for name in free if (rank := vocabulary.meter_rank(name)) is not None}
        first = self.table.columns[0]
        is_label = first in free and first not in self.columns.values() and not is_unnamed(first)
        is_label = is_label and not find_time(self.head.cells, [first], chosen=False)
        is_label = is_label and (vocabulary.LABEL(first) or not self.head.holds_numbers(first))
        return min(ranks, key=ranks.__getitem__, default=first if is_label else None)

    @cached_property
    def time(self) -> TimeColumns | None:
        taken = {self.meter, *self.columns.values()}
        chosen, others = self.mapping.time, [n for n in self.table.columns if n not in taken]
        return under_titles(find_time(self.head.cells, chosen or others, bool(chosen)), self.table)

    def blocks(self) -> Iterator[TableBlock]:
        """Yield the table's rows, except those that are blank, ruled lines, units or totals."""
        first_line = self.table.first_line
        for piece in self.table.pieces():
            end = 0
            for block in self.table.blocks(piece):
                lines, end = block.lines + first_line, block.end
                if len(block.overlong):
                    raise InputError(
                        f"{self.table.name}, line {lines[block.overlong[0]]}: "
                        "more cells than the header has names."
                    )
                rows = TableBlock(block.cells, lines)
                kept = ~(rows.all_match(self.table.columns, BLANK) | self._totals(rows))
                kept &= ~((lines == self.table.first_line) & self._has_row_of_units)
                if kept.any():
                    yield TableBlock(block.cells.filter(kept), lines[kept])
            first_line += end

    @cached_property
    def _has_row_of_units(self) -> bool:
        """Whether the first row has no number, but text above numbers, and a unit or no id."""
        below = Head(self.table.name, self.head.cells.slice(1))
        first = {name: self.head.coded(name).text()[0] or "" for name in self.table.columns}
        if not below.cells.num_rows or any(re.match(r"\W?\d", text) for text in first.values()):
            return False
        units = [
            text
            for name, text in first.items()
            if text and below.coded(name).text().str.contains(r"^\W?\d").any()
        ]
        is_plain = any(vocabulary.measure_in(text) or text[0] in "([°%" for text in units)
        return is_plain or bool(units and self.meter and not first[self.meter])

    def unit_of(self, column: str) -> Measure | None:
        """Find the unit that the header names, or else a row of units, or the first cells."""
        cells = self.head.coded(column).text().drop_nulls().head(2)
        written = (re.sub(r"^[^a-zA-Z]*", "", text) for text in cells)
        return next(filter(None, map(vocabulary.measure_in, (column, *written))), None)

    def kwh_in_a_unit(self, column: str) -> float:
        """For a column of energy or of its price. A title may name the unit, or else it is kWh."""
        unit = self.unit_of(column) or stated_measure(self.table.preamble)
        return unit.factor if unit and not unit.is_power else 1

    def _totals(self, rows: TableBlock) -> Array:
        """A customer may be called Total too, but then the row has other text."""
        first, *others = self.table.columns
        totals = rows.all_match([first], vocabulary.TOTAL_ROW)
        if totals.any():
            texts = [name for name in others if not self.head.holds_numbers(name)]
            self.refuse_any(totals & (not texts), rows, first, "surely a customer; remove totals")
            totals &= rows.all_match(texts, BLANK)
        return totals

    def attributes(self, rows: TableBlock) -> dict[str, pa.Array]:
        for name, column in self.columns.items():
            is_single = name.endswith(" (mean)") and "mean" not in column.lower()
            if is_single and self.time and self.time.has_clock:
                raise InputError(
                    f"The tree splits on {name!r}, but {self.table.name} has {column!r} by the "
                    "time of day. Import it, and apply the tree to the dataset."
                )
        found = {}
        for attribute in used_attributes(self.tree):
            if attribute.name not in self.columns:
                continue
            column = self.columns[attribute.name]
            if pa.types.is_nested(rows.cells[column].type):
                found[attribute.name] = contiguous(rows.cells[column])
            elif (uncertain := self._distributions(rows, column, attribute)) is not None:
                found[attribute.name] = uncertain.to_arrow()
            elif holds_numbers(attribute):
                numbers = self.numbers(rows, column)
                if codes := attribute.missing_codes:
                    numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
                found[attribute.name] = pa.array(numbers)
            else:
                found[attribute.name] = rows.text(column).to_arrow()
        return found

    def _distributions(
        self, rows: TableBlock, column: str, attribute: Attribute
    ) -> pl.Series | None:
        """Parse cells such as `1.2|1.4` or `gas:0.7|oil:0.3`, if the column has any."""
        if pa.types.is_floating(rows.cells[column].type):
            return None
        coded = Coded.of(rows.cells[column])
        odd = coded.labels.filter(coded.labels.str.contains(r"\||:\s*1([.,]0*|00\s*%)?$"))
        if odd.is_in(list(attribute.levels)).all():
            return None
        parts, cells = parts_of(coded.labels), coded.text().rename(column)
        with placing_errors(self.table.name, pl.Series(rows.lines)):
            if holds_numbers(attribute):
                mark = self.mapping.decimal or decimal_mark(parts["text"]) or "point"
                return read_samples(cells, mark)
            if parts_of(odd)["share"].has_nulls():
                return None
            own = {folded(level): level for level in attribute.levels}
            levels = {text: own.get(folded(text), text) for text in parts["level"].unique()}
            return read_probabilities(cells, levels)

    def numbers(self, rows: TableBlock, column: str) -> Array:
        cells = rows.cells[column]
        if cells.type == pa.float64() or pa.types.is_integer(cells.type):
            exact: Array = cells.cast(pa.float64(), safe=False).to_numpy()
            return exact
        coded = self._without_unit(cells, column)
        if column not in self._marks and coded.labels.str.contains("[.,]").any():
            self._marks[column] = self.mapping.decimal or self._decimal_mark(column)
        parsed = parse_numbers(coded.labels, self._marks.get(column, "point"))
        numbers, unreadable = (found[coded.codes] for found in parsed)
        # As on import, a word among numbers is a missing value. A figure in another form is not.
        has_digits = coded.labels.str.contains(r"\d").fill_null(False).to_numpy()[coded.codes]
        first = self.head.coded(column).labels
        is_text = first.count() and not first.str.contains(r"\d").any()
        wrong = unreadable if is_text else unreadable & has_digits
        self.refuse_any(wrong, rows, column, "a number")
        self.unreadable[column] += int(unreadable.sum())
        return numbers

    def _without_unit(self, cells: pa.ChunkedArray, column: str) -> Coded:
        coded = Coded.of(cells)
        # A unit that only an attribute's cells name may not be the one that the tree knows.
        name = next((name for name, own in self.columns.items() if own == column), None)
        unit = vocabulary.measure_in(column) if name else self.unit_of(column)
        known = self.tree.attributes.get(name or "")
        labels = figures_in(coded.labels, known.unit if known else "")
        return Coded(coded.codes, without_unit(labels, unit))

    def dates(self, rows: TableBlock) -> Array | None:
        """Each row's local day, or its week's Monday. NaT where the cell is empty."""
        if self.time is None:
            return None
        times = read_times(rows.cells, self.time, self.date_order)
        seconds, zone = times.seconds, self.tree.schema.timezone
        written = Coded.of(rows.cells[self.time.date[0]]).text().is_not_null().to_numpy()
        self.refuse_any(written & (seconds < 0), rows, self.time.date[0], "a date")
        if zone and self.time.has_clock:
            seconds = seconds + np.where(times.offset == 0, zone_named(zone).offset_at(seconds), 0)
        days = seconds // DAY
        if self.tree.schema.period == "week":
            days -= (days + 3) % 7
        return np.where(written, days.astype("datetime64[D]"), np.datetime64("NaT", "D"))

    def refuse_any(self, wrong: Array, rows: TableBlock, column: str, what: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{self.table.name}, line {rows.lines[row]}: "
                f"{rows.text(column)[row]!r} in {column!r} is not {what}."
            )

    def _cells_from_the_top(self) -> Iterator[pa.Table]:
        """Yield the head first, since it answers most questions without reading the file."""
        yield self.head.cells
        yield from (rows.cells for rows in self.blocks())

    def _decimal_mark(self, column: str) -> DecimalMark:
        """Find the column's decimal mark, reading on only for as long as it is in doubt."""
        if self.table.source.form != "text" and pa.types.is_floating(self.head.cells[column].type):
            return "point"
        marked = pl.Series(dtype=pl.String)
        for cells in self._cells_from_the_top():
            labels = self._without_unit(cells[column], column).labels
            if mark := decimal_mark(labels):
                return mark
            marked = pl.concat([marked, labels.filter(labels.str.contains("[.,]"))]).head(100)
        return infer_decimal_mark(marked, self.table.delimiter, f"{self.table.name}, {column!r}")

    @cached_property
    def date_order(self) -> DateOrder:
        assert self.time is not None
        if self.mapping.dates:
            return self.mapping.dates
        evidence = DateEvidence()
        for cells in self._cells_from_the_top():
            evidence.add(texts := date_texts(cells, self.time))
            if not texts or evidence.is_settled:
                break
        return date_order(evidence, self.mapping, self.table) or "dmy"
