"""The rows of a plain table in the scratch folder, in partitions that hold whole meters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pyarrow as pa

from engine.backends import Backend
from engine.backends.base import MergingPass
from engine.dataset.store import rows_a_shard
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.attributes.columns import METER, ColumnStats
from engine.ingest.attributes.join_keys import FILE, LINE
from engine.ingest.detection.contents import InspectedTable
from engine.ingest.detection.layouts import by_column, column_named
from engine.ingest.detection.plan import stated_meter_column
from engine.ingest.formats.header import is_unnamed
from engine.ingest.formats.table import RowBlock, SourceTable
from engine.ingest.mapping import Mapping
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import BAR, Coded, tidy
from engine.ingest.readings.spill import (
    BUCKETS,
    GROUP,
    Partition,
    ReadingBlock,
    ReadingGroups,
    Spills,
    load,
)
from engine.jit import Array
from engine.progress import Progress, part

# A header that is a number, with or without the suffix that a repeated header gets.
_NUMBER = r"[+-]?\d*[.,]?\d+( \(\d+\))?$"
_FOOTER = r"(?i)((grand )?total[se]?|totaal|sum|summe|gesamt):?|```"
# Fewer values under `meter` are likelier the kinds of meter than their ids.
LEAST_METERS = 20

# A piece's number among those of all files, its table and its span.
TablePiece = tuple[int, SourceTable, tuple[int, int]]


@dataclass(frozen=True)
class TableRows:
    first: SourceTable
    mapping: Mapping
    # The columns of the meters, and of the cases whose rows are samples.
    meter: str | None
    key: str | None
    spills: Spills
    # By piece: its file, and its first line there.
    places: pl.DataFrame

    def partitions(self) -> list[Partition]:
        # Which columns hold samples depends on all rows, so one worker takes them all.
        every = int(self.spills.counts.sum()) + 1
        return self.spills.partitions(
            every if self.key else rows_a_shard(0, len(self.first.columns)), growth=1
        )

    def load(self, partition: Partition, notes: list[str]) -> pl.DataFrame:
        """The cells as text, a row a case and ordered by meter, with FILE and LINE."""
        stored = load(self.spills, partition)
        places = self.places[np.array(stored.of("piece"))]
        lines = places[LINE] + pl.Series(stored.lines[stored.position])
        cells = pl.DataFrame(stored.extras)
        cells = (cells[stored.position] if self.meter else cells).with_columns(places[FILE], lines)
        for name in filter(None, (self.key, self.meter)):
            for file, line in cells.filter(pl.col(name).is_null()).select(FILE, LINE).iter_rows():
                raise InputError(f"{file}, line {line}: {name!r} is empty.")
        if self.key and self.meter:
            cells = gather_samples(cells, self.key, self.meter, self.mapping, notes)
            cells = cells.sort(self.meter, maintain_order=True)
        if self.meter:
            left_out = pl.col(METER).is_in(list(self.mapping.leave_out))
            cells = cells.rename({self.meter: METER}).filter(~left_out)
        return cells.drop(self.key or [], strict=False)


def stage_rows(
    parts: Sequence[InspectedTable],
    mapping: Mapping,
    scratch: str,
    notes: list[str],
    backend: Backend,
    progress: Progress,
) -> TableRows:
    first, mapping = parts[0].table, replace(mapping, layout="table")
    _check_headers([each.table for each in parts])
    spans = [(each.table, span) for each in parts for span in each.spans]
    pieces = [(number, *span) for number, span in enumerate(spans)]
    key = column_named(first, mapping.samples_by) if mapping.samples_by else None
    own = mapping.for_table(first.name, first.header_key)
    roles = by_column(first.columns, own.roles)
    for name in (name for name in roles if roles[name] not in ("meter", "attribute", "ignored")):
        raise InputError(f"{first.name} is a plain table, so {name!r} cannot be {roles[name]!r}.")
    meter = stated_meter_column(first, replace(own, roles=roles))
    if meter is None:
        meter = _find_meter(first, pieces, backend, part(progress, 0, 0))
        meter = None if meter in roles else meter
    meter = meter or key
    kept = tuple(name for name in first.columns if roles.get(name) != "ignored" or name == key)
    job = StageRows(scratch, kept, meter, key, len(pieces))
    staged = backend.run(job, pieces, progress)
    lines: list[int] = []
    for each in parts:
        lengths = (staged.lengths.get(len(lines) + at, 0) for at in range(len(each.spans)))
        lines += np.cumsum([each.table.first_line, *lengths])[:-1].tolist()
    places = pl.DataFrame({FILE: [table.name for table, _ in spans], LINE: lines})

    def in_words(found: dict[int, int]) -> list[str]:
        return [
            f"{places[FILE][at]}, line {lines[at] + line}" for at, line in sorted(found.items())
        ]

    for place in in_words(staged.overlong):
        raise InputError(f"{place}: more cells than the header has names.")
    notes += [
        f"Passed over: {place}, which closes the table." for place in in_words(staged.footers)
    ]
    notes += [f"Not kept: {name!r} has no header." for name in sorted(staged.unnamed)]
    return TableRows(first, mapping, meter, key, staged.spills, places)


def _check_headers(tables: Sequence[SourceTable]) -> None:
    first = tables[0]
    if len(first.columns) > limits.MAX_ATTRIBUTES:
        raise InputError(f"{first.name} has over {limits.MAX_ATTRIBUTES:,} columns, the limit.")
    for table in tables:
        if 2 * sum(bool(re.match(_NUMBER, name)) for name in table.columns) > len(table.columns):
            raise InputError(
                f"{table.name} starts with numbers. Put the columns' names in its first row."
            )
        if different := set(table.columns) ^ set(first.columns):
            raise InputError(
                f"Only one of {first.name} and {table.name} has the column {min(different)!r}. "
                "The parts of a table need the same columns; join others as attribute tables."
            )


def _cases(block: RowBlock) -> tuple[dict[str, Coded], Array, int | None]:
    """Return the rows that are not blank, their lines, and the line of a closing total if any.

    Words such as NA are kept, since they may be ids.
    """
    cells = {name: Coded.of(block.cells[name], True) for name in block.cells.column_names}
    filled, footer = np.zeros(len(block.lines), bool), None
    for coded in cells.values():
        if not filled.all():
            filled |= tidy(coded.labels).is_not_null().to_numpy()[coded.codes]
    first = next(iter(cells.values()))
    for last in np.flatnonzero(filled)[-1:]:
        is_alone = (first.codes == first.codes[last]).sum() == 1
        if is_alone and re.fullmatch(_FOOTER, first.labels[int(first.codes[last])] or ""):
            filled[last], footer = False, int(block.lines[last])
    kept = {name: Coded(coded.codes[filled], coded.labels) for name, coded in cells.items()}
    return kept, block.lines[filled], footer


@dataclass
class IdEvidence:
    """Whether a column could hold meters' ids."""

    some: set[str] = field(default_factory=set)
    rows: int = 0
    unfit: bool = False

    def merge(self, other: "IdEvidence") -> None:
        self.some = set(sorted(self.some | other.some)[:LEAST_METERS])
        self.rows += other.rows
        self.unfit |= other.unfit


@dataclass(frozen=True)
class FindIds(MergingPass):
    columns: list[str]
    stage = "Looking for the meters"

    def start(self) -> dict[str, IdEvidence]:
        return {name: IdEvidence() for name in self.columns}

    def add(self, found: dict[str, IdEvidence], piece: TablePiece, /) -> None:
        for block in piece[1].blocks(piece[2]):
            cells, lines, _ = _cases(block)
            for name, ids in found.items():
                texts = cells[name].text().unique()
                unfit = texts.has_nulls() or texts.str.contains(r"^-?\d*[.,]\d+$").any()
                ids.merge(IdEvidence(set(texts.drop_nulls().head(LEAST_METERS)), len(lines), unfit))


def _find_meter(
    first: SourceTable, pieces: Sequence[TablePiece], backend: Backend, progress: Progress
) -> str | None:
    named = [name for name in first.columns if vocabulary.meter_rank(name) == 0]
    found = backend.run(FindIds(named), pieces, progress) if named else {}
    for name, ids in found.items():
        if not ids.unfit and len(ids.some) >= min(LEAST_METERS, ids.rows):
            return name
    return None


@dataclass
class StagedRows:
    spills: Spills = field(default_factory=Spills)
    # By piece: its number of lines, one that has too many cells, and one that is a total.
    lengths: dict[int, int] = field(default_factory=dict)
    overlong: dict[int, int] = field(default_factory=dict)
    footers: dict[int, int] = field(default_factory=dict)
    # Columns that have cells but no header.
    unnamed: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class StageRows(MergingPass):
    folder: str
    columns: tuple[str, ...]
    meter: str | None
    key: str | None
    n_pieces: int
    stage = "Reading the table"

    def start(self) -> StagedRows:
        return StagedRows()

    def add(self, staged: StagedRows, piece: TablePiece, /) -> None:
        number, table, span = piece
        for at, block in enumerate(table.blocks(span)):
            staged.lengths[number] = block.end
            if len(block.overlong):
                staged.overlong[number] = int(block.lines[block.overlong[0]])
            cells, lines, footer = _cases(block)
            if footer is not None:
                staged.footers[number] = footer
            if len(lines):
                self._spill(staged, number, cells, lines, f"{self.folder}/{number:09}.{at:06}")

    def _spill(
        self, staged: StagedRows, piece: int, cells: dict[str, Coded], lines: Array, path: str
    ) -> None:
        texts = {}
        for name in self.columns:
            coded = cells[name]
            if name in (self.meter, self.key):
                texts[name] = coded.text().to_arrow()
            elif not is_unnamed(name):
                texts[name] = tidy(coded.labels).to_arrow().take(coded.codes)
            elif coded.text().count():
                # An index, as pandas saves it, would give away the class of sorted rows.
                staged.unnamed.add(name)
        # Without meters to bring together, rows keep their order.
        ids, bucket = Coded(np.zeros_like(lines), pl.Series([""])), piece * BUCKETS // self.n_pieces
        by_meter = self.meter and not self.key
        if self.meter and by_meter:
            ids = cells[self.meter]
        meters = ids.labels.to_arrow().fill_null("")
        groups = ReadingGroups(
            np.zeros(len(meters), GROUP), meters, pa.repeat("", len(meters)).cast(meters.type)
        )
        groups.records["piece"] = piece
        none = np.zeros(len(lines))
        rows = ReadingBlock(groups, ids.codes, none, none, lines, pa.table(texts))
        staged.spills.write(path, rows, None if by_meter else bucket)


def gather_samples(
    cells: pl.DataFrame, key: str, meter: str | None, mapping: Mapping, notes: list[str]
) -> pl.DataFrame:
    """Merge the rows of each key. Numbers that differ become samples; nothing else may differ."""
    gathered = [pl.col(FILE, LINE).first()]
    for name in cells.drop(FILE, LINE, key).columns:
        cell, facts = pl.col(name), ColumnStats()
        others = cells.filter(cell != cell.drop_nulls().first().over(key))
        if others.is_empty():
            gathered.append(cell.drop_nulls().first())
            continue
        facts.add(cells[name])
        first = cell.cast(pl.Int64, strict=False) - pl.int_range(pl.len()).over(key)
        if set(cells.select(first.unique().head(2)).to_series()) in ({0}, {1}):
            notes.append(f"Not kept: {name!r} only numbers the samples.")
        elif facts.looks_numeric and name not in (meter, mapping.weight, *mapping.kinds):
            gathered.append(pl.when(cell.count() > 0).then(cell.str.join(BAR)))
        else:
            file, line, value = others.select(FILE, LINE, key).row(0)
            raise InputError(
                f"{file}, line {line}: {name!r} differs from an earlier row whose {key!r} is "
                f"{value!r}. Only measured numbers may differ among the samples of one case."
            )
    return cells.group_by(key, maintain_order=True).agg(gathered)
