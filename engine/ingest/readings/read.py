"""The first pass: pieces of files become readings on disk, ordered by meter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from engine.backends.base import MergingPass
from engine.errors import InputError
from engine.ingest import ledger
from engine.ingest.detection import flows
from engine.ingest.detection.ids import without_unit_suffix
from engine.ingest.detection.plan import ONE_METER, Plan
from engine.ingest.detection.time_columns import COUNTED, NAIVE, Times, read_times
from engine.ingest.formats.standards import DIRECTIONS
from engine.ingest.formats.table import RowBlock
from engine.ingest.ledger import Ledger
from engine.ingest.mapping import Flow, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import (
    Coded,
    infer_decimal_mark,
    is_number,
    parse_numbers,
    without_unit,
)
from engine.ingest.parsing.timestamps import DAY, parse_stamps
from engine.ingest.parsing.zones import zone_names, zone_number
from engine.ingest.readings.evidence import FileEvidence
from engine.ingest.readings.spill import (
    DROPPED,
    GROUP,
    OVERLONG_VALUE,
    UNREADABLE_VALUE,
    ReadingBlock,
    ReadingGroups,
    Spills,
)
from engine.jit import Array

# Rows without a date each get a day of their own, numbered by where they stand.
UNDATED_DAYS_A_PIECE = 2**26
# Small files share a spill, until it has so many readings. So many pieces go to a worker at most.
SPILL_READINGS, BATCH_PIECES = 600_000, 100
_DIRECTIONS: dict[Flow, int] = {
    "import": vocabulary.IMPORT,
    "export": vocabulary.EXPORT,
    "net": vocabulary.NET,
    "ignored": vocabulary.REACTIVE,
}


@dataclass(frozen=True)
class Piece:
    # Among the pieces of all files.
    number: int
    source: int
    plan: Plan
    span: tuple[int, int]


def in_batches(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Put small pieces with their neighbours."""
    batches: list[list[Piece]] = []
    filled = 1.0
    for piece in pieces:
        if filled >= 1:
            batches.append([])
            filled = 0.0
        batches[-1].append(piece)
        filled += max(piece.plan.table.share_of_piece(piece.span), 1 / BATCH_PIECES)
    return batches


@dataclass
class Read:
    spills: Spills = field(default_factory=Spills)
    # The lines in each piece.
    lengths: dict[int, int] = field(default_factory=dict)
    seen: dict[int, FileEvidence] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)


@dataclass(frozen=True)
class _TimedRows:
    """Rows of one piece or of several that are alike, with their times and values read."""

    pieces: list[Piece]
    cells: pa.Table
    # Fields of GROUP by row, or one value for all rows.
    fields: dict[str, Array]
    is_timed: Array
    # These are by reading, row after row.
    seconds: Array
    value: Array
    line: Array

    def is_like(self, other: "_TimedRows") -> bool:
        mine, theirs = self.pieces[0].plan, other.pieces[0].plan
        own = {name: getattr(mine, name) for name in ("table", "meter_id", "decimal")}
        return self.cells.schema == other.cells.schema and replace(theirs, **own) == mine

    def by_row(self, name: str) -> Array:
        return np.broadcast_to(self.fields[name], len(self.cells))

    def piece_at(self, rows: Array) -> Array:
        """For each of these rows, the position in `pieces` of the one that it is from."""
        return np.searchsorted([piece.number for piece in self.pieces], self.by_row("piece")[rows])


def _joined(blocks: Sequence[_TimedRows]) -> _TimedRows:
    """Grouping a few rows takes as long as thousands, so small files are grouped together."""
    if len(blocks) == 1:
        return blocks[0]
    arrays = ((each.is_timed, each.seconds, each.value, each.line) for each in blocks)
    return _TimedRows(
        [each.pieces[0] for each in blocks],
        pa.concat_tables(each.cells for each in blocks),
        {name: np.concatenate([each.by_row(name) for each in blocks]) for name in blocks[0].fields},
        *map(np.concatenate, zip(*arrays, strict=True)),
    )


@dataclass(frozen=True)
class ReadPieces(MergingPass):
    folder: str
    stage = "Reading the files"

    def start(self) -> Read:
        return Read()

    def add(self, read: Read, batch: Sequence[Piece], /) -> None:
        for number, blocks in enumerate(_spillfuls(read, batch)):
            path = f"{self.folder}/{batch[0].number:09}.{number:06}"
            read.spills.write(path, _grouped(read, _joined(blocks)))


def _spillfuls(read: Read, batch: Sequence[Piece]) -> Iterator[list[_TimedRows]]:
    waiting, size = list[_TimedRows](), 0
    for block in _timed_blocks(read, batch):
        if waiting and not block.is_like(waiting[0]):
            yield waiting
            waiting, size = [], 0
        waiting.append(block)
        if (size := size + len(block.value)) >= SPILL_READINGS:
            yield waiting
            waiting, size = [], 0
    if waiting:
        yield waiting


def _timed_blocks(read: Read, batch: Sequence[Piece]) -> Iterator[_TimedRows]:
    for piece in batch:
        for block in piece.plan.table.blocks(piece.span, piece.plan.values, piece.plan.decimal):
            read.lengths[piece.number] = block.end
            if block.cells.num_rows:
                yield _timed(read, piece, block)


def _timed(read: Read, piece: Piece, block: RowBlock) -> _TimedRows:
    """Each file's stamps and numbers are read apart, as each may write them in its own way."""
    plan, cells, width = piece.plan, block.cells, len(piece.plan.values)
    times, values, lines = _times(piece, block), _values(plan, block), block.lines
    seconds = _each_value(times.seconds, width)
    if plan.slots:
        seconds = (times.seconds[:, None] + np.array(plan.slots.times)).ravel()
    seen = read.seen.setdefault(piece.source, FileEvidence())
    seen.add(times, seconds, values)
    fields = {"piece": np.array([piece.number]), "offset": times.offset, "duration": times.duration}
    if plan.version:
        fields["version"] = _versions(cells[plan.version], plan)
    if plan.is_standard:
        fields["rank"], lines = cells["rank"].to_numpy(), cells["line"].to_numpy() - 1
    if plan.zone:
        fields["zone"] = _zones(cells[plan.zone], plan, times)
        seen.zones |= {zone_names()[at] for at in np.unique(fields["zone"]) if at}
    lines = _each_value(lines, width)
    return _TimedRows([piece], cells, fields, times.seconds >= 0, seconds, values, lines)


def _grouped(read: Read, rows: _TimedRows) -> ReadingBlock:
    """Give each reading its group, and enter those that belong to none in the ledger."""
    plan, cells = rows.pieces[0].plan, rows.cells
    width = len(plan.values)
    group, groups, status = _make_groups(rows)
    status = status[group] if status.any() else np.zeros(len(group), np.int8)
    status[rows.seconds < 0] = ledger.BAD_TIME
    if len(dropped := np.flatnonzero(status)):
        listed = dropped[_has_content(cells, dropped // width, status[dropped])]
        pieces = groups.records["piece"][group[listed]]
        read.ledger.enter(status[listed], ledger.places(pieces, rows.line[listed]))
        group = np.where(status, DROPPED, group)
    extras = pa.table({name: _extra(cells[name], width) for name in plan.extras})
    return ReadingBlock(groups, group, rows.seconds, rows.value, rows.line, extras)


def _extra(column: pa.ChunkedArray, width: int) -> pa.DictionaryArray:
    coded = Coded.of(column)
    # An empty label stands for a missing cell.
    labels = coded.labels.to_arrow().fill_null("")
    return pa.DictionaryArray.from_arrays(_each_value(coded.codes, width), labels)


def _each_value(by_row: Array, width: int) -> Array:
    return by_row if width == 1 else np.repeat(by_row, width)


def _times(piece: Piece, block: RowBlock) -> Times:
    plan, none = piece.plan, np.zeros(1, np.int64)
    if plan.time is None:
        # Two days a row, since its last slot may be stamped with the next midnight.
        seconds = (piece.number * UNDATED_DAYS_A_PIECE + 2 * block.lines.astype(np.int64) + 2) * DAY
        return Times(seconds, np.array([COUNTED if plan.slots and plan.slots.counted else 0]), none)
    times = read_times(block.cells, plan.time, plan.dates or "dmy")
    if plan.is_standard:
        return Times(times.seconds, times.offset, block.cells["seconds"].to_numpy())
    if plan.slots:
        offset = COUNTED if plan.slots.counted else 0 if plan.time.in_utc else NAIVE
        return Times(times.seconds // DAY * DAY, np.array([offset]), none)
    return times


def _values(plan: Plan, block: RowBlock) -> Array:
    """Row after row: the numbers, or the marks of those that cannot be read."""
    cells = block.cells
    numbers = np.empty((len(plan.values), cells.num_rows))
    unreadable = np.zeros(numbers.shape, bool)
    written = {}
    for at, name in enumerate(plan.values):
        column = cells[name]
        if is_number(column.type):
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
                without_unit(
                    text.slice(first, cells.num_rows), plan.measures[at // plan.series[0].columns]
                )
                for at, first in columns
            )
        mark = plan.decimal or infer_decimal_mark(text, plan.table.delimiter, plan.name)
        parsed = (array.reshape(len(written), -1) for array in parse_numbers(text, mark))
        numbers[list(written)], unreadable[list(written)] = parsed
    if plan.slots:
        # The column for a repeated hour may be filled with zeros on the other days.
        width = plan.series[0].columns
        firsts = np.unique(plan.slots.times[:width], return_index=True)[1]
        again = np.flatnonzero(~np.isin(np.arange(len(numbers)) % width, firsts))
        numbers[again] = np.where(numbers[again] == 0, np.nan, numbers[again])
    # Nothing is metered in such numbers, and a curve could not hold them.
    unreadable |= np.abs(numbers) > 1e18
    # These keep their place in the series, where a hole could change what its stamps mean.
    numbers[unreadable] = UNREADABLE_VALUE
    numbers[:, block.overlong] = OVERLONG_VALUE
    return numbers.T.ravel()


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


class _Meaning(NamedTuple):
    """What a row's labels and a column's header say of a reading."""

    register: str
    direction: int
    factor: float
    is_power: bool
    estimated: bool
    status: int


def _make_groups(timed: _TimedRows) -> tuple[Array, ReadingGroups, Array]:
    """The group of each reading, row after row; the groups; and the status of each."""
    plan, cells, mapping = timed.pieces[0].plan, timed.cells, timed.pieces[0].plan.mapping
    names = [series.name for series in plan.series]
    labelling = filter(None, (*(each.unit for each in plan.series), plan.quality, *plan.labels))
    # As a label, `-` is a direction and not a missing cell.
    signed = plan.labels.keys() - {each.unit for each in plan.series}
    labels = {name: Coded.of(cells[name], keep_words=name in signed) for name in labelling}
    ids = Coded.of(cells[plan.meter], keep_words=True) if plan.meter else None
    wording, worded_rows = _combine([coded.codes for coded in labels.values()], len(cells))
    own = [ids.codes] if ids else []
    kind, rows = _combine([*own, wording, *timed.fields.values()], len(cells))

    texts = {name: coded.at(worded_rows) for name, coded in labels.items()}
    meanings: list[_Meaning] = []
    for at in range(len(worded_rows)):
        row = {name: texts[name][at] for name in texts}
        row_flows = {name: _label_flow(plan, name, row[name], mapping) for name in plan.labels}
        for name in (name for name, flow in row_flows.items() if flow is None):
            # A footer's words are no label.
            if len(first := np.flatnonzero((wording == at) & timed.is_timed)[:1]):
                seen = dict.fromkeys([*plan.labels[name], *labels[name].at(first)])
                file = timed.pieces[timed.piece_at(first)[0]].plan.name
                raise flows.which_labels(file, name, list(seen), row[name], mapping)
        flow = flows.combined_flow(filter(None, row_flows.values()))
        meanings += _meanings(plan, row, flow, mapping)
    said = dict(zip(_Meaning._fields, zip(*meanings, strict=True), strict=True))
    meaning = _by_column(wording[rows], len(names))
    rows = np.repeat(rows, len(names))
    records = np.zeros(len(rows), GROUP)
    for name in ("direction", "factor", "is_power", "estimated"):
        records[name] = np.take(said[name], meaning)
    for name in timed.fields:
        records[name] = timed.by_row(name)[rows]
    piece = timed.piece_at(rows)
    records["source"] = np.take([each.source for each in timed.pieces], piece)
    if ids:
        meters = ids.labels.to_arrow().take(ids.codes[rows])
    else:
        every = np.array([_meters_without_ids(each.plan, names) for each in timed.pieces], object)
        meters = pa.array(every[piece, meaning % every.shape[1]], pa.large_string())
    status = np.array(said["status"], np.int8)[meaning]
    status[meters.is_null().to_numpy(zero_copy_only=False)] = ledger.NO_METER
    registers = pa.array(said["register"], pa.large_string()).take(meaning)
    group = _each_value(_by_column(kind, len(names)), plan.series[0].columns)
    return group, ReadingGroups(records, meters.fill_null(""), registers), status


def _versions(column: pa.ChunkedArray, plan: Plan) -> Array:
    """Read a column of version numbers, or of the times at which rows were revised."""
    coded = Coded.of(column)
    stamps = parse_stamps(coded.labels, plan.dates or "dmy")
    offsets = np.where(np.abs(stamps.offset) < DAY, stamps.offset, 0)
    moments = stamps.day * DAY + np.maximum(stamps.clock, 0) - offsets
    numbers = np.nan_to_num(parse_numbers(coded.labels, "point")[0])
    versions: Array = np.where(stamps.day >= 0, moments, numbers).clip(0, 2**32 - 1)
    return versions.astype(np.int64)[coded.codes]


def _zones(column: pa.ChunkedArray, plan: Plan, times: Times) -> Array:
    coded = Coded.of(column)
    names = coded.labels.fill_null(plan.mapping.timezone or "")
    zones = np.array([zone_number(name) for name in names])[coded.codes]
    if len(unknown := np.flatnonzero((zones == 0) & (times.seconds >= 0))):
        if name := names[int(coded.codes[unknown[0]])]:
            raise InputError(f"{plan.name}: {name!r} in {plan.zone!r} is not a time zone.")
        problem = f"{plan.name} has rows without a zone in {plan.zone!r}"
        raise open_question("timezone", f"{problem}. Which time zone are those meters in?")
    return zones


def _by_column(kinds: Array, columns: int) -> Array:
    """A number for each kind of row and each column."""
    if columns == 1:
        return kinds
    numbers: Array = kinds[:, None] * columns + np.arange(columns, dtype=np.int32)
    return numbers.ravel()


def _combine(columns: Sequence[Array], n_rows: int) -> tuple[Array, Array]:
    """A number for each row's combination of values, and a row that has each."""
    kind, count = np.zeros(n_rows, np.int32), 1
    for values in columns:
        low, high = int(values.min()), int(values.max())
        if low == high:
            continue
        if count == 1 and low == 0 and high < n_rows and values.dtype == np.int32:
            kind, count = values, high + 1
        else:
            encoded = pa.array(values.astype(np.int64) * count + kind).dictionary_encode()
            kind, count = encoded.indices.to_numpy(), len(encoded.dictionary)
    rows = np.zeros(count, np.int32)
    if count > 1:
        rows[kind] = np.arange(n_rows, dtype=np.int32)
    return kind, rows


def _meanings(
    plan: Plan, row: dict[str, str | None], flow: Flow, mapping: Mapping
) -> Iterator[_Meaning]:
    """For each series, in a row with these labels, whose flow is `flow`."""
    labels = {name: row[name] or "" for name in plan.labels}
    register = " ".join(
        label.lower()
        for name, label in labels.items()
        if plan.is_standard or flows.is_own_register(name, label, plan.labels[name], mapping)
    )
    flag = row.get(plan.quality or "")
    estimated = bool(flag and _is_estimated(plan, flag))
    several = len(plan.series) > 1 and plan.layout != "meters"
    for series, own in zip(plan.series, plan.measures, strict=True):
        unit = row.get(series.unit or "")
        in_label = next(filter(None, map(vocabulary.exact_measure_in, labels.values())), None)
        measure = vocabulary.exact_measure_in(unit) if unit else in_label or own
        measure = measure and (plan.corrected_measure or measure)
        direction = _DIRECTIONS[flows.combined_flow([flow, series.flow])]
        status = ledger.ACCEPTED if measure else ledger.BAD_UNIT
        if direction == vocabulary.REACTIVE or (unit and vocabulary.NOT_ACTIVE(unit)):
            status = ledger.NOT_ACTIVE
        if unit and vocabulary.is_unit(unit) and not (measure or vocabulary.NOT_ACTIVE(unit)):
            status = ledger.OTHER_UNIT
        scale = (measure.factor, measure.is_power) if measure else (np.nan, False)
        yield _Meaning(register + series.name * several, direction, *scale, estimated, status)


def _label_flow(plan: Plan, column: str, label: str | None, mapping: Mapping) -> Flow | None:
    if not label:
        return "import"
    if plan.is_standard:
        direction = DIRECTIONS[label.split()[0]]
        return next(flow for flow in _DIRECTIONS if _DIRECTIONS[flow] == direction)
    known = plan.labels[column]
    return known.get(label) or flows.later_flow(column, label, known, mapping)


def _meters_without_ids(plan: Plan, names: Sequence[str]) -> Sequence[str]:
    """One for each column, or one for the file."""
    if plan.layout != "meters":
        return [plan.meter_id or ONE_METER]
    bare = [without_unit_suffix(name) for name in names]
    return bare if len(set(bare)) == len(bare) else names


def _is_estimated(plan: Plan, flag: str) -> bool:
    if plan.quality and vocabulary.ESTIMATED(plan.quality):
        return flag.casefold() in ("1", "y", "yes", "true", "x") or vocabulary.ESTIMATED(flag)
    return vocabulary.ESTIMATED(flag)
