"""The first pass: pieces of files become readings on disk, ordered by meter."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from engine.ingest import ledger, words
from engine.ingest.cells import Coded, parse_numbers, settle_decimal, without_unit
from engine.ingest.groups import make_groups
from engine.ingest.ledger import Ledger
from engine.ingest.mapping import Mapping
from engine.ingest.plan import Plan
from engine.ingest.spill import OVERLONG_VALUE, UNREADABLE_VALUE, Spills
from engine.ingest.stamps import DAY
from engine.ingest.tables import Block
from engine.ingest.time_columns import COUNTED, NAIVE, Times, read_times
from engine.jit import Array

# Rows without a date each get a day of their own, numbered by where they stand.
UNDATED_DAYS_A_PIECE = 2**26


@dataclass(frozen=True)
class Piece:
    # Among the pieces of all files.
    number: int
    source: int
    plan: Plan
    span: tuple[int, int]


@dataclass
class Seen:
    """What a file's stamps have shown."""

    has_2400: bool = False
    has_utc: bool = False
    periods: set[int] = field(default_factory=set)
    # Local offsets in seconds, each with a month (0 to 11) in which it was seen.
    offsets: set[tuple[int, int]] = field(default_factory=set)


@dataclass
class Read:
    spills: Spills = field(default_factory=Spills)
    # The lines in each piece.
    lengths: dict[int, int] = field(default_factory=dict)
    seen: dict[int, Seen] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)


@dataclass(frozen=True)
class ReadPieces:
    folder: str
    mapping: Mapping
    stage = "Reading the files"

    def start(self) -> Read:
        return Read()

    def add(self, read: Read, piece: Piece, /) -> None:
        plan = piece.plan
        for number, block in enumerate(plan.table.blocks(piece.span, plan.values, plan.decimal)):
            read.lengths[piece.number] = block.end
            if block.cells.num_rows:
                self._spill(read, piece, block, f"{self.folder}/{piece.number:09}.{number:06}")

    def merge(self, read: Read, other: Read, /) -> Read:
        read.spills.merge(other.spills)
        read.lengths |= other.lengths
        read.ledger.merge(other.ledger)
        for source, theirs in other.seen.items():
            seen = read.seen.setdefault(source, Seen())
            seen.has_2400 |= theirs.has_2400
            seen.has_utc |= theirs.has_utc
            seen.periods |= theirs.periods
            seen.offsets |= theirs.offsets
        return read

    def _spill(self, read: Read, piece: Piece, block: Block, path: str) -> None:
        plan, cells = piece.plan, block.cells
        width = len(plan.values)
        times = _times(piece, block)
        values, unreadable = _values(plan, cells)
        group, groups, status = make_groups(plan, cells, times, self.mapping)
        groups.records["source"], groups.records["piece"] = piece.source, piece.number
        seconds = _each_value(times.seconds, width)
        if plan.slots:
            seconds = (times.seconds[:, None] + np.array(plan.slots.times)).ravel()
        lines = _each_value(
            cells["line"].to_numpy() - 1 if plan.is_standard else block.lines, width
        )

        status = status[group] if status.any() else np.zeros(len(group), np.int8)
        status[seconds < 0] = ledger.BAD_TIME
        # These keep their place in the series, where a hole could change what its stamps mean.
        values[unreadable] = UNREADABLE_VALUE
        values.reshape(-1, width)[block.overlong] = OVERLONG_VALUE
        if len(dropped := np.flatnonzero(status)):
            group = group.copy()
            group[dropped] = len(groups.records)
            dropped = dropped[_has_content(cells, dropped // width, status[dropped])]
            read.ledger.enter(status[dropped], ledger.places(piece.number, lines[dropped]))

        seen = read.seen.setdefault(piece.source, Seen())
        seen.has_2400 |= times.has_2400
        seen.has_utc |= bool((times.offset == 0).any())
        seen.offsets |= _local_offsets(times)
        if times.offset[0] == COUNTED:
            seen.periods.update(np.flatnonzero(np.bincount(seconds[seconds >= 0] % DAY)).tolist())
        extras = pa.table({name: _extra(cells[name], width) for name in plan.extras})
        readings = {"seconds": seconds, "value": values, "line": lines}
        read.spills.write(path, groups, group, readings, extras)


def _local_offsets(times: Times) -> set[tuple[int, int]]:
    local = (times.offset > COUNTED) & (times.offset != 0)
    if not local.any():
        return set()
    days, offsets = np.broadcast_arrays(times.seconds // DAY, times.offset)
    firsts = np.flatnonzero(local & (np.diff(days, prepend=-1) | np.diff(offsets, prepend=0) != 0))
    months = days[firsts].astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    return set(zip(offsets[firsts].tolist(), months.tolist(), strict=True))


def _extra(column: pa.ChunkedArray, width: int) -> pa.DictionaryArray:
    coded = Coded.of(column)
    # An empty label stands for a missing cell.
    labels = coded.labels.to_arrow().fill_null("")
    return pa.DictionaryArray.from_arrays(_each_value(coded.codes, width), labels)


def _each_value(by_row: Array, width: int) -> Array:
    return by_row if width == 1 else np.repeat(by_row, width)


def _times(piece: Piece, block: Block) -> Times:
    plan, none = piece.plan, np.zeros(1, np.int64)
    if plan.time is None:
        # Two days a row, since its last slot may be stamped with the next midnight.
        seconds = (piece.number * UNDATED_DAYS_A_PIECE + 2 * block.lines.astype(np.int64) + 2) * DAY
        return Times(seconds, np.array([COUNTED if plan.slots and plan.slots.counted else 0]), none)
    times = read_times(block.cells, plan.time, plan.dates or "dmy")
    if plan.is_standard:
        return Times(times.seconds, times.offset, block.cells["seconds"].to_numpy())
    if plan.slots:
        utc = words.UTC(plan.time.header)
        offset = COUNTED if plan.slots.counted else 0 if utc else NAIVE
        return Times(times.seconds // DAY * DAY, np.array([offset]), none)
    return times


def _values(plan: Plan, cells: pa.Table) -> tuple[Array, Array]:
    """Row after row: the numbers, and where a cell is not one."""
    numbers = np.empty((len(plan.values), cells.num_rows))
    unreadable = np.zeros(numbers.shape, bool)
    written = {}
    for at, name in enumerate(plan.values):
        column = cells[name]
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            numbers[at] = column.to_numpy()
        else:
            written[at] = column.cast(pa.string()).chunks
    if written:
        text = pl.Series(
            pa.chunked_array([chunk for chunks in written.values() for chunk in chunks])
        )
        if not plan.unit and text.str.contains_any(["W", "w"]).any():
            columns = zip(written, range(0, len(text), cells.num_rows), strict=True)
            text = pl.concat(
                without_unit(text.slice(first, cells.num_rows), plan.measures[at])
                for at, first in columns
            )
        mark = plan.decimal or settle_decimal(text, plan.table.delimiter, plan.name)
        parsed = (array.reshape(len(written), -1) for array in parse_numbers(text, mark))
        numbers[list(written)], unreadable[list(written)] = parsed
    # Nothing is metered in such numbers, and a curve could not hold them.
    unreadable |= np.abs(numbers) > 1e18
    return numbers.T.ravel(), unreadable.T.ravel()


def _has_content(cells: pa.Table, rows: Array, statuses: Array) -> Array:
    """Blank rows are no readings. Only a row without a time or a meter can be blank."""
    content = ~np.isin(statuses, (ledger.BAD_TIME, ledger.NO_METER))
    for column in cells.columns:
        doubtful = np.flatnonzero(~content)
        if not len(doubtful):
            break
        content[doubtful] = (
            Coded.of(column.take(rows[doubtful]), True).text().is_not_null().to_numpy()
        )
    return content
