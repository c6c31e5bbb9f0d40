"""Tables without curves, which class trees take: a row is a case, and a column an attribute."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl
import pyarrow as pa

from engine.backends import Backend
from engine.dataset import Dataset, DatasetWriter, Schema, Shard
from engine.errors import InputError
from engine.ingest.attributes.columns import (
    METER,
    AttributeColumn,
    ColumnStats,
    make_column,
    resolve_attributes,
)
from engine.ingest.attributes.join_keys import FILE, LINE, JoinTargets
from engine.ingest.attributes.joins import AttributeTable, join_tables
from engine.ingest.attributes.variation import add_variations
from engine.ingest.detection.sources import Opened
from engine.ingest.mapping import DecimalMark
from engine.ingest.output import ShardOutput
from engine.ingest.parsing.cells import DECIMAL_ROWS, infer_decimal_mark
from engine.ingest.parsing.distributions import parts_of, placing_errors
from engine.ingest.plain_table.rows import TableRows
from engine.ingest.readings.spill import Partition
from engine.ingest.readings.survey import add_known_meters
from engine.ingest.results import Join, Summary
from engine.ingest.summary import MAX_NOTES
from engine.progress import Progress, part


def write_table(
    rows: TableRows,
    attribute_tables: Sequence[Opened],
    writer: DatasetWriter,
    notes: list[str],
    backend: Backend,
    progress: Progress,
) -> Dataset:
    job, partitions = SurveyTable(rows), rows.partitions()
    survey = backend.run(job, partitions, part(progress, 0, 0.5)) if partitions else job.start()
    if not survey.n_rows:
        raise InputError(f"{rows.first.name} has no rows to import.")
    notes += survey.notes
    if rows.meter:
        notes.append(f"Rows with the same {rows.meter!r} count as one meter.")
    mapping = replace(rows.mapping, decimal="comma") if survey.mark == "comma" else rows.mapping
    made = (
        make_column(*named, mapping, notes, mapping.decimal or "point")
        for named in survey.facts.items()
    )
    columns = tuple(filter(None, made))
    attributes = [column.attribute for column in columns]
    known = JoinTargets(survey.meters, rows.meter, False, attributes)
    tables = tuple(join_tables(attribute_tables, known, mapping, notes))
    attributes = [*attributes, *(each for table in tables for each in table.attributes)]
    attributes = resolve_attributes(attributes, mapping)
    if not attributes:
        raise InputError(f"{rows.first.name} has no column that can be an attribute.")
    build = BuildTable(rows, writer.staging, columns, tables, [each.name for each in attributes])
    written = backend.run(build, partitions, part(progress, 0.5, 1))
    written.hand_to(writer)
    schema = Schema(
        written.described(attributes),
        has_meters=bool(rows.meter),
        has_weights=bool(mapping.weight),
        personal=mapping.personal,
        default_scale="none",
    )
    summary = _summarise(rows, written, written.checked_joins(tables, written.n_rows), notes)
    return writer.publish(schema, {"mapping": mapping.to_dict(), "summary": summary})


@dataclass
class TableSurvey:
    n_rows: int = 0
    facts: dict[str, ColumnStats] = field(default_factory=dict)
    meters: list[str] = field(default_factory=list)
    # The table's decimal mark, for the columns whose own numbers do not show one.
    mark: DecimalMark | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SurveyTable:
    rows: TableRows
    stage = "Checking the columns"

    def start(self) -> TableSurvey:
        return TableSurvey()

    def add(self, survey: TableSurvey, partition: Partition, /) -> None:
        cells, first = self.rows.load(partition, survey.notes), self.rows.first
        columns = cells.drop(FILE, LINE, METER, strict=False).get_columns()
        survey.n_rows += len(cells)
        for column in columns:
            survey.facts.setdefault(column.name, ColumnStats()).add(column)
        if self.rows.meter:
            add_known_meters(survey.meters, cells[METER].unique())
        if columns and partition.number == 0 and not self.rows.mapping.decimal:
            some = pl.concat([column.head(DECIMAL_ROWS).rename("") for column in columns]).unique(
                maintain_order=True
            )
            survey.mark = infer_decimal_mark(parts_of(some)["text"], first.delimiter, first.name)

    def merge(self, survey: TableSurvey, other: TableSurvey, /) -> TableSurvey:
        survey.n_rows += other.n_rows
        for name, facts in other.facts.items():
            survey.facts.setdefault(name, ColumnStats()).merge(facts)
        add_known_meters(survey.meters, other.meters)
        survey.mark = survey.mark or other.mark
        survey.notes += other.notes
        return survey


@dataclass(frozen=True)
class BuildTable:
    rows: TableRows
    folder: str
    columns: tuple[AttributeColumn, ...]
    tables: tuple[AttributeTable, ...]
    names: list[str]
    stage = "Writing the table"

    def start(self) -> ShardOutput:
        return ShardOutput()

    def add(self, written: ShardOutput, partition: Partition, /) -> None:
        cells, weight = self.rows.load(partition, []), self.rows.mapping.weight
        if cells.is_empty():
            return
        with placing_errors(cells[FILE], cells[LINE]):
            cleaned = [column.clean(cells[column.name]) for column in self.columns]
        own = cells.select(FILE, LINE, *[METER] * bool(self.rows.meter))
        frame = written.join(own.hstack(cleaned), self.tables)
        add_variations(written.variations, frame, self.names)
        if weight:
            for file, line in frame.filter(pl.col(weight).is_null()).select(FILE, LINE).iter_rows():
                raise InputError(f"{file}, line {line}: the weight {weight!r} is missing.")
        ids = frame[METER].rename("").to_arrow().dictionary_encode() if self.rows.meter else None
        attributes = pa.table({name: frame[name].to_arrow() for name in self.names})
        weights = frame[weight].to_numpy() if weight else None
        shard = Shard(len(frame), attributes, meters=ids, weights=weights)
        written.write(self.folder, partition.number, shard)

    def merge(self, written: ShardOutput, other: ShardOutput, /) -> ShardOutput:
        written.merge(other)
        return written


def _summarise(
    rows: TableRows, written: ShardOutput, joins: list[Join], notes: list[str]
) -> Summary:
    return Summary(
        files=rows.places[FILE].unique(maintain_order=True).to_list(),
        meters=written.n_meters,
        curves=written.n_rows,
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
