"""The first pass: pieces of files become readings on disk, ordered by meter."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from engine.ingest import ledger, words
from engine.ingest.cells import Coded, parse_numbers, settle_decimal
from engine.ingest.ledger import Ledger
from engine.ingest.mapping import Mapping
from engine.ingest.plan import ONE_METER, Plan
from engine.ingest.spill import EXTRA_PREFIX, Spill, write_spill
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
    has_local_offsets: bool = False
    periods: set[int] = field(default_factory=set)


@dataclass
class Read:
    spills: dict[tuple[int, int], Spill] = field(default_factory=dict)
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
        for number, block in enumerate(piece.plan.table.blocks(piece.span, piece.plan.values)):
            read.lengths[piece.number] = block.end
            if block.cells.num_rows:
                path = f"{self.folder}/{piece.number}.{number}"
                read.spills[piece.number, number] = self._spill(read, piece, block, path)

    def merge(self, read: Read, other: Read, /) -> Read:
        read.spills |= other.spills
        read.lengths |= other.lengths
        read.ledger.merge(other.ledger)
        for source, theirs in other.seen.items():
            seen = read.seen.setdefault(source, Seen())
            seen.has_2400 |= theirs.has_2400
            seen.has_utc |= theirs.has_utc
            seen.has_local_offsets |= theirs.has_local_offsets
            seen.periods |= theirs.periods
        return read

    def _spill(self, read: Read, piece: Piece, block: Block, path: str) -> Spill:
        plan, cells = piece.plan, block.cells
        width = len(plan.values)
        times = _times(piece, block)
        values, unreadable = _values(plan, cells)
        kind, kinds = _kinds_of_row(plan, cells, times)
        groups = _groups(plan, kinds, self.mapping).with_columns(
            source=piece.source, piece=piece.number
        )
        apart = len(groups) > len(kinds)
        group = (
            (kind[:, None] * width + np.arange(width)).ravel()
            if apart
            else _each_value(kind, width)
        )
        seconds = _each_value(times.seconds, width)
        if plan.slots:
            seconds = (times.seconds[:, None] + np.array(plan.slots.times)).ravel()
        lines = _each_value(
            cells["line"].to_numpy() - 1 if plan.is_standard else block.lines, width
        )

        status = groups["status"].to_numpy()[group]
        status[unreadable] = ledger.BAD_NUMBER
        status[seconds < 0] = ledger.BAD_TIME
        status.reshape(-1, width)[block.overlong] = ledger.OVERLONG
        if len(dropped := np.flatnonzero(status)):
            group = group.copy()
            group[dropped] = len(groups)
            dropped = dropped[_has_content(cells, dropped // width, status[dropped])]
            read.ledger.enter(status[dropped], ledger.places(piece.number, lines[dropped]))

        seen = read.seen.setdefault(piece.source, Seen())
        seen.has_2400 |= times.has_2400
        seen.has_utc |= bool((times.offset == 0).any())
        seen.has_local_offsets |= bool(((times.offset > COUNTED) & (times.offset != 0)).any())
        if times.offset[0] == COUNTED:
            seen.periods.update(np.flatnonzero(np.bincount(seconds[seconds >= 0] % DAY)).tolist())
        columns = {
            "seconds": pa.array(seconds),
            "value": pa.array(values),
            "line": pa.array(lines.astype(np.int32, copy=False)),
        }
        for name in plan.extras:
            coded = Coded.of(cells[name])
            absent = coded.labels.is_null().to_numpy()[coded.codes]
            indices = pa.array(_each_value(coded.codes, width), mask=_each_value(absent, width))
            labels = coded.labels.fill_null("").to_arrow()
            columns[EXTRA_PREFIX + name] = pa.DictionaryArray.from_arrays(indices, labels)
        return write_spill(path, groups.drop("status"), group, columns)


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
        mark = plan.decimal or settle_decimal(text, plan.table.delimiter, plan.name)
        parsed = (array.reshape(len(written), -1) for array in parse_numbers(text, mark))
        numbers[list(written)], unreadable[list(written)] = parsed
    # Nothing is metered in such numbers, and a curve could not hold them.
    unreadable |= np.abs(numbers) > 1e18
    return numbers.T.ravel(), unreadable.T.ravel()


def _kinds_of_row(plan: Plan, cells: pa.Table, times: Times) -> tuple[Array, pl.DataFrame]:
    """Each row's kind, and the kinds: all that a row says besides its time and its values."""
    names = {"meter": plan.meter, "unit": plan.unit, "quality": plan.quality}
    names |= {f"register {at}": name for at, name in enumerate(plan.registers)}
    coded = {key: Coded.of(cells[name], key == "meter") for key, name in names.items() if name}
    numbers = {"offset": times.offset, "duration": times.duration}
    kind, count = np.zeros(cells.num_rows, np.int32), 1
    for codes in (*(column.codes for column in coded.values()), *numbers.values()):
        if codes.min() != codes.max():
            both = codes if count == 1 else codes.astype(np.int64) * count + kind
            encoded = pa.array(both).dictionary_encode()
            kind, count = encoded.indices.to_numpy(), len(encoded.dictionary)
    example = np.empty(count, np.int64)
    example[kind] = np.arange(len(kind))
    kinds = {key: column.labels.gather(column.codes[example]) for key, column in coded.items()}
    for key, values in numbers.items():
        kinds[key] = pl.Series(np.broadcast_to(values, kind.shape)[example], dtype=pl.Int64)
    absent = {key: pl.lit(None, pl.String) for key, name in names.items() if not name}
    return kind, pl.DataFrame(kinds).with_columns(**absent)


def _groups(plan: Plan, kinds: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """A group for each kind of row and, where columns are meters or registers, each column."""
    names = plan.values[:1] if plan.slots else plan.values
    each_a_meter = plan.layout == "meters"
    columns = pl.DataFrame(
        {
            "column": [_without_unit(name) for name in names] if each_a_meter else names,
            "own_direction": [_column_direction(plan, name, mapping) for name in names],
            "own_unit": [measure and measure.name for measure in plan.measures[: len(names)]],
        },
        schema_overrides={"own_direction": pl.Int64, "own_unit": pl.String},
    )
    if not columns["column"].is_unique().all():
        columns = columns.with_columns(column=pl.Series(names))
    labels = [pl.col(f"register {at}").fill_null("") for at in range(len(plan.registers))]
    groups = kinds.join(columns, how="cross", maintain_order="left_right").with_columns(
        label=pl.concat_str(labels or [pl.lit("")], separator=" ").str.to_lowercase(),
        unit=pl.coalesce(pl.when(pl.col("unit") != "").then("unit"), "own_unit"),
    )
    units = groups["unit"].drop_nulls().unique()
    measures = {unit: found for unit in units if (found := words.measure_in(unit))}
    said = {label: words.direction_of(label) for label in groups["label"].unique()}
    for at in range(len(labels) if len(labels) > 1 else 0):
        for label, part in groups.select("label", labels[at]).unique().iter_rows():
            said[label] = max(said[label] or 0, words.direction_of(part) or 0)
    direction = pl.coalesce(_lookup("label", said, pl.Int64), "own_direction")
    factor = _lookup("unit", {unit: found.factor for unit, found in measures.items()}, pl.Float64)
    reactive = pl.col("unit").is_in([unit for unit in units if words.NOT_ACTIVE(unit)])
    flags = groups["quality"].drop_nulls().unique()
    meter = (
        pl.col("column")
        if each_a_meter
        else pl.col("meter")
        if plan.meter
        else pl.lit(_only_meter(plan, mapping))
    )
    several = len(names) > 1 and not each_a_meter
    return groups.select(
        "offset",
        "duration",
        meter=meter.fill_null(""),
        register=pl.col("label") + (pl.col("column") if several else ""),
        direction=direction,
        factor=factor,
        is_power=pl.col("unit")
        .is_in([unit for unit, found in measures.items() if found.is_power])
        .fill_null(False),
        estimated=pl.col("quality")
        .is_in([flag for flag in flags if _is_estimated(plan, flag)])
        .fill_null(False),
        status=pl.when(meter.is_null())
        .then(ledger.NO_METER)
        .when((direction == words.REACTIVE) | reactive)
        .then(ledger.NOT_ACTIVE)
        .when(factor.is_null())
        .then(ledger.BAD_UNIT)
        .otherwise(ledger.ACCEPTED)
        .cast(pl.Int8),
    )


def _lookup(
    column: str, values: dict[str, float] | dict[str, int | None], dtype: type[pl.DataType]
) -> pl.Expr:
    keys = pl.Series(list(values), dtype=pl.String)
    return pl.col(column).replace_strict(
        keys, pl.Series(list(values.values()), dtype=dtype), default=None
    )


def _column_direction(plan: Plan, name: str, mapping: Mapping) -> int:
    """A column that the user singles out is the load, whatever it is called."""
    singled_out = len(mapping.value) == 1 and mapping.channel is None
    if plan.layout != "readings" or singled_out:
        return words.IMPORT
    return words.direction_of(name) or words.IMPORT


def _without_unit(name: str) -> str:
    return re.sub(r"(?i)[\s_]*[(\[][km]?wh?[)\]]$|[\s_][km]wh?$", "", name) or name


def _only_meter(plan: Plan, mapping: Mapping) -> str:
    if mapping.meter_per_file and not plan.meter_id:
        return re.sub(r"(?i)(\.(csv|tsv|txt|xlsx?|parquet|gz|zip))+$", "", plan.name)
    return plan.meter_id or ONE_METER


def _is_estimated(plan: Plan, flag: str) -> bool:
    if plan.quality and words.ESTIMATED(plan.quality):
        return flag.casefold() in ("1", "y", "yes", "true", "x") or words.ESTIMATED(flag)
    return words.ESTIMATED(flag)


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
