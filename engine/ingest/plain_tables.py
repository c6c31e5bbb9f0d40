"""Tables without curves, which class trees take: a row is a case, and a column an attribute."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl
import pyarrow as pa

from engine.dataset import Attribute, Dataset, DatasetWriter, Schema, Shard
from engine.errors import InputError
from engine.ingest import words
from engine.ingest.attributes import METER, make_column, settle_attributes
from engine.ingest.cells import BAR, Coded, settle_decimal
from engine.ingest.column_facts import Facts
from engine.ingest.distributions import parts_of, placing_errors
from engine.ingest.head import Head
from engine.ingest.header import is_unnamed
from engine.ingest.join_keys import LINE, Known
from engine.ingest.joins import join_tables, load_text
from engine.ingest.mapping import Mapping, ask
from engine.ingest.plan import NoReadings, Plan, column_named
from engine.ingest.results import Summary
from engine.ingest.sources import Opened, make_plans
from engine.ingest.spread import Spread
from engine.ingest.summary import MAX_NOTES, check_joins, describe_join
from engine.ingest.time_columns import is_time_word
from engine.progress import Progress

# With the suffix that a repeated header gets.
_NUMBER = r"[+-]?\d*[.,]?\d+( \(\d+\))?$"
FILE = "\0file"
DECIMAL_ROWS = 2000
LEAST_COLUMNS = 3
# Fewer values under `meter` are likelier the kinds of meter than their ids.
LEAST_METERS = 20


def plans_unless_table(
    open_files: Callable[[], Iterable[Iterable[Opened]]], mapping: Mapping, notes: list[str]
) -> list[Plan]:
    """The plans for files of readings; none for a plain table."""
    if mapping.layout == "table" or (mapping.samples_by and not mapping.layout):
        return []
    if mapping.samples_by:
        raise InputError("Only the rows of a plain table can be samples of one case.")
    try:
        return make_plans(open_files(), mapping, notes)
    except NoReadings as problem:
        tables: list[Opened] = []
        for opened in chain.from_iterable(open_files()):
            tables.append(opened)
            if set(opened[0].columns) != set(tables[0][0].columns):
                raise
        _check_is_table(problem, tables, mapping)
        return []


def _check_is_table(problem: NoReadings, tables: Sequence[Opened], mapping: Mapping) -> None:
    """No readings were found, but their times may only have gone unrecognised."""
    if mapping.layout or mapping.time or mapping.value or mapping.unit:
        raise problem
    if any(_may_hold_readings(head) for _, head in tables):
        raise ask(
            "layout",
            f"{problem} Is it a plain table without curves, or readings whose time columns "
            "need naming?",
            ("table", "readings"),
        )


def _may_hold_readings(head: Head) -> bool:
    def may_tell(column: str) -> bool:
        if any(says(column) for says in (is_time_word, words.measure_in, words.LOAD, words.VALUE)):
            return True
        labels = head.coded(column).labels.drop_nulls()
        if not len(labels) or labels.str.contains(BAR, literal=True).any():
            return False
        stamp = r"^(19|20)\d{6,12}$|^1\d{9}(\d{3})?$|\d[:hT]\d\d|\d+\D+\d+\D+\d"
        written = labels.filter(~labels.str.contains(r"^[+-]?\d*[.,]\d+[eE][+-]?\d+$"))
        return bool(2 * written.str.contains(stamp).sum() > len(labels))

    columns = head.cells.column_names
    return len(columns) < LEAST_COLUMNS or any(map(may_tell, columns))


def write_table(
    tables: Sequence[Opened],
    attribute_tables: Sequence[Opened],
    mapping: Mapping,
    writer: DatasetWriter,
    notes: list[str],
    progress: Progress,
) -> Dataset:
    cells, meter = _load(tables, mapping, notes)
    frame = cells.select(FILE, LINE, *[METER] * bool(meter))
    attributes: list[Attribute] = []
    names = [name for name in cells.columns if name not in frame.columns]
    if not mapping.decimal and names:
        # For the columns whose own numbers do not show it.
        some = pl.concat([cells[name].head(DECIMAL_ROWS).rename("") for name in names])
        mark = settle_decimal(parts_of(some)["text"], tables[0][0].delimiter, tables[0][0].name)
        mapping = replace(mapping, decimal=mark) if mark == "comma" else mapping
    for number, name in enumerate(names):
        progress("Reading the table", number / len(names))
        facts = Facts()
        facts.add(cells[name])
        if column := make_column(name, facts, mapping, notes):
            with placing_errors(cells[FILE], cells[LINE]):
                frame = frame.with_columns(column.clean(cells[name]))
            attributes.append(column.attribute)
    known = Known(frame[METER].unique().to_list() if meter else (), meter, False, attributes)
    joins = []
    for table in join_tables(attribute_tables, known, mapping, notes):
        frame, unmatched = table.join(frame)
        joins.append(describe_join(table, len(unmatched), table.examples(unmatched)))
        attributes = [*attributes, *table.attributes]
    check_joins(joins, len(frame))
    attributes = [_described(frame, each) for each in settle_attributes(attributes, mapping)]
    if not attributes:
        raise InputError(f"{tables[0][0].name} has no column that can be an attribute.")
    rows = _as_shard(frame, attributes, mapping.weight)
    writer.add(rows)
    summary = Summary(
        files=[table.name for table, _ in tables],
        meters=len(rows.meter_starts()) - 1,
        curves=len(frame),
        points=0,
        step_minutes=0,
        energy_kwh=0.0,
        channels_kwh={},
        incomplete_curves=0,
        readings=0,
        outcomes=[],
        estimated_readings=0,
        rejected_rows=0,
        flags=[],
        joins=joins,
        notes=notes[:MAX_NOTES],
    )
    schema = Schema(
        tuple(attributes),
        has_meters=bool(meter),
        has_weights=bool(mapping.weight),
        personal=mapping.personal,
        default_scale="none",
    )
    origin = {"mapping": replace(mapping, layout="table").to_dict(), "summary": summary}
    return writer.publish(schema, origin)


def _load(
    tables: Sequence[Opened], mapping: Mapping, notes: list[str]
) -> tuple[pl.DataFrame, str | None]:
    """The cells as text, a row a case and ordered by meter; and the column of the meters."""
    first = tables[0][0]
    for table, _ in tables:
        if 2 * sum(bool(re.match(_NUMBER, name)) for name in table.columns) > len(table.columns):
            raise InputError(
                f"{table.name} starts with numbers. Put the columns' names in its first row."
            )
        if different := set(table.columns) ^ set(first.columns):
            raise InputError(
                f"Only one of {first.name} and {table.name} has the column {min(different)!r}. "
                "The parts of a table need the same columns; join others as attribute tables."
            )
    frames = [load_text(table).with_columns(pl.lit(table.name).alias(FILE)) for table, _ in tables]
    cells = pl.concat(frames, how="diagonal")
    key = mapping.samples_by and column_named(first, mapping.samples_by)
    meter = column_named(first, mapping.meter) if mapping.meter else None
    if mapping.meter is None:
        meter = next((name for name in first.columns if _holds_meters(cells[name])), key)
    for name in filter(None, (key, meter)):
        for file, line in cells.filter(pl.col(name).is_null()).select(FILE, LINE).iter_rows():
            raise InputError(f"{file}, line {line}: {name!r} is empty.")
    others = [name for name in first.columns if name not in (key, meter)]
    # A frame's index, as pandas saves it. Rows are often sorted by class, which it would give away.
    unnamed = [name for name in others if is_unnamed(name)]
    notes += [f"Not kept: {name!r} has no header." for name in unnamed if cells[name].count()]
    cells = cells.drop(unnamed).with_columns(
        Coded.of(cells.select(name).to_arrow()[0]).text().rename(name)
        for name in others
        if name not in unnamed
    )
    if key:
        cells = _gather_samples(cells, key, meter, mapping, notes)
    if meter:
        cells = cells.rename({meter: METER}).filter(~pl.col(METER).is_in(list(mapping.leave_out)))
        cells = cells.sort(METER, maintain_order=True)
        notes.append(f"Rows with the same {meter!r} count as one meter.")
    if cells.is_empty():
        raise InputError(f"{first.name} has no rows to import.")
    return cells.drop(key or [], strict=False), meter


def _holds_meters(cells: pl.Series) -> bool:
    enough = cells.n_unique() >= min(LEAST_METERS, len(cells)) and not cells.has_nulls()
    is_measured = cells.str.contains(r"^-?\d*[.,]\d+$").any()
    return words.meter_rank(cells.name) == 0 and enough and not is_measured


def _gather_samples(
    cells: pl.DataFrame, key: str, meter: str | None, mapping: Mapping, notes: list[str]
) -> pl.DataFrame:
    """One row a key. Numbers that differ among its rows become samples; nothing else may differ."""
    gathered = [pl.col(FILE, LINE).first()]
    for name in cells.drop(FILE, LINE, key).columns:
        cell, facts = pl.col(name), Facts()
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


def _described(frame: pl.DataFrame, attribute: Attribute) -> Attribute:
    if METER not in frame.columns:
        return replace(attribute, has_missing=frame[attribute.name].has_nulls())
    spread = Spread()
    spread.add(frame, attribute.name)
    return spread.describe(attribute)


def _as_shard(frame: pl.DataFrame, attributes: list[Attribute], weight: str | None) -> Shard:
    if weight:
        for file, line in frame.filter(pl.col(weight).is_null()).select(FILE, LINE).iter_rows():
            raise InputError(f"{file}, line {line}: the weight {weight!r} is missing.")
    return Shard(
        len(frame),
        pa.table({each.name: frame[each.name].to_arrow() for each in attributes}),
        meters=frame[METER].rename("").to_arrow().dictionary_encode()
        if METER in frame.columns
        else None,
        weights=frame[weight].to_numpy() if weight else None,
    )
