"""Tables of attributes, joined on the meter, on the date, or on other attributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.attributes.columns import (
    DATE,
    HOURS,
    METER,
    AttributeColumn,
    ColumnStats,
    folded,
    make_column,
)
from engine.ingest.attributes.continuations import KeyedRows, continued
from engine.ingest.attributes.join_keys import FILE, LINE, JoinKeys, JoinTargets, find_keys
from engine.ingest.detection.head import Head
from engine.ingest.detection.sources import date_order
from engine.ingest.detection.time_columns import COUNTED, TimeColumns, date_texts, read_times
from engine.ingest.formats.header import is_unnamed
from engine.ingest.formats.table import SourceTable
from engine.ingest.ledger import EXAMPLES
from engine.ingest.mapping import DecimalMark, FileScope, Mapping, OpenQuestion, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import (
    DECIMAL_ROWS,
    Coded,
    decimal_mark,
    infer_decimal_mark,
    parse_numbers,
    tidy,
)
from engine.ingest.parsing.date_order import DateEvidence
from engine.ingest.parsing.distributions import placing_errors
from engine.ingest.parsing.timestamps import DAY, HOUR, period_bounds
from engine.ingest.parsing.typed_units import figures_in, split_units
from engine.ingest.parsing.zones import zone_named

_TIME = "\0time"


@dataclass(frozen=True)
class AttributeTable:
    # How each of the files that it is made of is keyed, by the file's name.
    files: dict[str, JoinKeys]
    # METER, DATE or names of attributes.
    keys: list[str]
    # One row a key.
    frame: pl.DataFrame
    attributes: list[Attribute]

    @property
    def name(self) -> str:
        return " + ".join(self.files)

    @property
    def headers(self) -> list[str]:
        """The table's own names for its keys."""
        return next(iter(self.files.values())).headers

    def join(self, curves: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The curves with this table's attributes, and the keys of those that it lacks."""
        keys = pl.DataFrame([_as_key(curves[key]) for key in self.keys])
        found = keys.join(
            self.frame.with_columns(pl.lit(True).alias(LINE)),
            self.keys,
            "left",
            maintain_order="left",
        )
        unmatched = curves.select(self.keys).filter(found[LINE].is_null())
        return curves.hstack(found.drop(*self.keys, LINE)), unmatched

    def examples(self, unmatched: pl.DataFrame) -> list[str]:
        keys = unmatched.unique().sort(self.keys).head(EXAMPLES).iter_rows()
        return [
            ", ".join("(missing)" if part is None else str(part) for part in key) for key in keys
        ]


def _as_key(values: pl.Series) -> pl.Series:
    if values.name == METER or values.dtype != pl.String:
        return values
    keys = {text: folded(text) for text in values.drop_nulls().unique()}
    return values.replace_strict(keys, default=None, return_dtype=pl.String) if keys else values


def join_tables(
    tables: Sequence[tuple[SourceTable, Head]],
    known: JoinTargets,
    mapping: Mapping,
    notes: list[str],
) -> list[AttributeTable]:
    """Prepare the tables in an order that gives each its keys: sites before their weather."""
    waiting = [(table, head, _load(table, head, known)) for table, head in tables]
    joined: list[AttributeTable] = []
    while waiting:
        keyed = [
            (table, head, frame, _keys(table, head, frame, known, mapping))
            for table, head, frame in waiting
        ]
        at = min(range(len(keyed)), key=lambda at: _turn(keyed[at][3]))
        table, _, frame, found = keyed.pop(at)
        if not found.headers:
            break
        rows, waiting = _keyed_rows(table, frame, found, mapping, notes), []
        for other, head, cells, own in keyed:
            own, longer = found if {*other.columns} == {*table.columns} else own, None
            part_notes: list[str] = []
            if own.targets == found.targets:
                copies = mapping.for_table(other.name, other.header_key).copies
                longer = continued(
                    rows, _keyed_rows(other, cells, own, mapping, part_notes), copies
                )
            if longer:
                rows = longer
                notes += part_notes
            else:
                waiting.append((other, head, cells))
        joined.append(_condense(rows, known, mapping, notes))
        known = replace(known, attributes=[*known.attributes, *joined[-1].attributes])
    for table, _, _ in waiting:
        if not _is_member(table.name):
            raise InputError(
                f"{table.name} cannot be joined: no column holds the readings' meter ids (such as "
                f"{min(known.meters, default='')!r}) or dates, or is named like another attribute."
            )
        notes.append(passed_over(table.name))
    return joined


def passed_over(name: str) -> str:
    return f"Passed over: {name} has no readings, and nothing to join them on."


def way_out(name: str) -> str:
    """A file that does not fit can be left out, but a member needs an option."""
    return " To pass over it, set holds to nothing for it." * _is_member(name)


def _is_member(name: str) -> bool:
    """A folder, an archive or a workbook may well hold a cover sheet, a legend or a manifest."""
    return "/" in name


def _turn(keys: JoinKeys) -> tuple[bool, ...]:
    return not keys.meter, not keys.headers, bool(keys.time)


def _load(table: SourceTable, head: Head, known: JoinTargets) -> pl.DataFrame:
    """A member that is no proper table, such as a page of notes, is given no rows."""
    try:
        frame = load_text(table)
    except InputError as error:
        cells = {name: Coded.of(head.cells[name], True).text() for name in table.columns}
        first = pl.DataFrame(cells).with_row_index(LINE).select(*cells, LINE)
        if _is_member(table.name) and not find_keys(table, head, first, known, {}).headers:
            return first.clear()
        raise InputError(f"{error}{way_out(table.name)}") from error
    # A last row of totals describes no meter, and its sums are unlike the other cells.
    last = frame[-1, 0] or "" if len(frame) > 1 else ""
    is_total = re.match(vocabulary.TOTAL_ROW, last) and last not in known.meters
    return frame[:-1] if is_total else frame


def _keys(
    table: SourceTable, head: Head, frame: pl.DataFrame, known: JoinTargets, mapping: Mapping
) -> JoinKeys:
    none = JoinKeys(None, None, {})
    if _is_member(table.name) and frame.is_empty():
        return none
    keys = find_keys(table, head, frame, known, _own(table, mapping).roles)
    # One date in a manifest is that of the export, and describes no day.
    is_manifest = keys.targets == [DATE] and frame.select(keys.headers).n_unique() == 1
    return none if _is_member(table.name) and is_manifest else keys


def _own(table: SourceTable, mapping: Mapping) -> Mapping:
    """The mapping's general roles are of the readings' columns, so only a table's own count."""
    return mapping.choices_for(table.name, table.header_key)


def load_text(table: SourceTable) -> pl.DataFrame:
    """Read every row that is not blank as text, keeping words such as `NA` as they stand."""
    if len(table.columns) > limits.MAX_ATTRIBUTES:
        raise InputError(f"{table.name} has over {limits.MAX_ATTRIBUTES:,} columns, the limit.")
    frames, first_line = [], table.first_line
    for piece in table.pieces():
        end = 0
        for block in table.blocks(piece):
            if len(block.overlong):
                line = first_line + block.lines[block.overlong[0]]
                raise InputError(
                    f"{table.name}, line {line}: more cells than the header has names."
                )
            cells = {name: Coded.of(block.cells[name], True).text() for name in table.columns}
            frames.append(pl.DataFrame({**cells, LINE: block.lines + first_line}))
            end = block.end
        first_line += end
        if first_line > limits.MAX_ATTRIBUTE_ROWS:
            raise InputError(
                f"{table.name} has over {limits.MAX_ATTRIBUTE_ROWS:,} rows, the limit."
            )
    return pl.concat(frames).filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))


def _keyed_rows(
    table: SourceTable, frame: pl.DataFrame, found: JoinKeys, mapping: Mapping, notes: list[str]
) -> KeyedRows:
    columns = [frame[LINE]]
    if found.meter:
        columns.append(frame[found.meter].rename(METER))
    for name, attribute in found.shared.items():
        key = figures_in(frame[name].rename(attribute.name), attribute.unit)
        numeric = attribute.kind == "numeric"
        columns.append(
            pl.Series(key.name, parse_numbers(key, "point")[0]) if numeric else _as_key(key)
        )
    keys = found.targets
    if found.time:
        columns += _times(table, frame, found.time, mapping.for_table(table.name, table.header_key))
    used = {*found.headers, *(found.time.unused if found.time else ())}
    used |= {name for name, role in _own(table, mapping).roles.items() if role == "ignored"}
    names = [name for name in table.columns if name not in used and not is_unnamed(name)]
    # A key may have the name of one of the table's other columns, which then gives way.
    cells = [
        tidy(frame[name]).rename(f"{name} ({table.name})" if name in keys else name)
        for name in names
    ]
    rows = pl.DataFrame(columns + cells)
    keyed = rows.drop_nulls(keys)
    if len(keyed) < len(rows):
        line = rows.filter(pl.any_horizontal(pl.col(keys).is_null()))[LINE][0]
        notes.append(
            f"{table.name}: {len(rows) - len(keyed):,} rows, first on line {line}, "
            f"have no readable {' or '.join(found.headers)}."
        )
    identity = [*keys, _TIME] if found.time else keys
    rows = _without_repeats(table, keyed, identity, found).with_columns(
        pl.lit(table.name).alias(FILE)
    )
    mark = _decimal_mark(table, cells, mapping)
    return KeyedRows({table.name: found}, identity, [cell.name for cell in cells], rows, mark)


def _decimal_mark(table: SourceTable, columns: list[pl.Series], mapping: Mapping) -> DecimalMark:
    """Semicolons are used where commas are decimal marks, and there `3.500` is in doubt."""
    if table.delimiter != ";" or not columns:
        return (mapping.layout == "table" and mapping.decimal) or "point"
    cells = pl.concat([column.head(DECIMAL_ROWS).rename("") for column in columns])
    figures = split_units(cells.unique(maintain_order=True))["figure"].drop_nulls()
    known = _own(table, mapping).decimal or decimal_mark(figures) or mapping.decimal
    try:
        return known or infer_decimal_mark(figures, table.delimiter, table.name)
    except OpenQuestion as question:
        raise question.about(FileScope(table.header_key)) from None


def _condense(
    table: KeyedRows, known: JoinTargets, mapping: Mapping, notes: list[str]
) -> AttributeTable:
    """Make attributes of the table's columns, with one value for each key."""
    keys, rows = table.keys.targets, table.rows
    result = rows.select(keys).unique(maintain_order=True)
    taken = {attribute.name for attribute in known.attributes}
    made, attributes = list[pl.Series](), list[Attribute]()
    for name in table.columns:
        stats = ColumnStats(varies=len(result) < len(rows) and _varies(rows, keys, name))
        stats.add(rows[name])
        parts = (f"{name} (mean)", f"{name} (hours ") if stats.varies else ()
        if name in taken or any(other.startswith(parts) for other in taken):
            distinct = f"{name} ({table.name})"
            rows, name = rows.rename({name: distinct}), distinct
        if column := make_column(name, stats, mapping, notes, table.decimal):
            with placing_errors(rows[FILE], rows[LINE]):
                made += _condensed(rows, keys, column)
            attributes += column.summaries()
    return AttributeTable(table.files, keys, result.hstack(made), attributes)


def _varies(rows: pl.DataFrame, keys: list[str], name: str) -> bool:
    distinct = pl.col(name).str.to_lowercase().drop_nulls().n_unique()
    return bool((rows.group_by(keys).agg(distinct)[name] > 1).any())


def _condensed(rows: pl.DataFrame, keys: list[str], column: AttributeColumn) -> list[pl.Series]:
    """Reduce the column to one value a key, in the order in which the keys first appear."""
    cleaned = column.clean(rows[column.name])
    if HOURS not in rows.columns:
        return [cleaned]
    timed = rows.select(*keys, HOURS).with_columns(cleaned)
    return column.condense(timed, keys).drop(keys).get_columns()


def _without_repeats(
    table: SourceTable, rows: pl.DataFrame, identity: list[str], found: JoinKeys
) -> pl.DataFrame:
    """Rows repeated exactly count once. Others with the same keys would multiply the curves."""
    rows = rows.unique(
        [name for name in rows.columns if name != LINE], keep="first", maintain_order=True
    )
    clashes = rows.filter(pl.struct(identity).is_duplicated())
    # Weather stations repeat a stamp now and then, if only when the clocks go back.
    allowed = max(2, 0.05 * len(rows)) if found.time and found.time.has_clock else 0
    if len(clashes) > allowed:
        first, second = clashes.join(clashes.head(1), identity, "semi")[LINE].sort()[:2]
        raise InputError(
            f"{table.name}, lines {first} and {second}: two different rows have the same "
            f"{' and '.join(map(repr, found.headers))}, so the join would multiply curves. "
            "Keep one row of each, or add a table that tells which belongs to which meter."
            + way_out(table.name)
        )
    return rows


def _times(
    table: SourceTable, frame: pl.DataFrame, time: TimeColumns, mapping: Mapping
) -> list[pl.Series]:
    """Each row's curve date, its own time, and the hours that it lasts."""
    cells = frame.select(time.names).to_arrow()
    evidence = DateEvidence(mapping.dates)
    evidence.add(date_texts(cells, time))
    order = date_order(evidence, mapping, table)
    times = read_times(cells, time, order or "dmy")
    seconds, readable = times.seconds, times.seconds >= 0
    step = DAY
    if time.has_clock:
        if times.offset[0] == COUNTED:
            numbers = seconds[readable] % DAY
            distance = DAY // max(24, (int(numbers.max()) + 1) // 24 * 24)
            seconds = seconds // DAY * DAY + np.minimum(
                (seconds % DAY - min(1, numbers.min())) * distance, DAY - 1
            )
        elif (times.offset[readable if len(times.offset) > 1 else 0] == 0).all():
            if not mapping.timezone:
                raise open_question(
                    "timezone", f"{table.name} has stamps in UTC. Which zone are the meters in?"
                )
            seconds = seconds + zone_named(mapping.timezone).offset_at(seconds)
        distances, counts = np.unique(np.diff(np.unique(seconds[readable])), return_counts=True)
        step = min(DAY, int(distances[counts.argmax()])) if len(counts) else DAY
        if times.has_2400 or (vocabulary.END(time.header) and times.offset[0] != COUNTED):
            seconds = seconds - step
    origin, length = period_bounds(mapping.period)
    days = np.where(readable, ((seconds - origin) // length * length + origin) // DAY, 0)
    dates = pl.Series(DATE, days).cast(pl.Date).set(pl.Series(~readable), None)
    instants = times.seconds - np.where(times.offset > COUNTED, times.offset, 0)
    return [dates, pl.Series(_TIME, instants), pl.Series(HOURS, np.full(len(days), step / HOUR))]
