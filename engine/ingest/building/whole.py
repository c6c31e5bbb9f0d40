"""Make all curves of a dataset, from all its readings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from engine.backends import Backend
from engine.dataset import Attribute
from engine.dataset.calendar import calendar_attributes
from engine.dataset.slabs import as_layer
from engine.dataset.storage import Storage, tiled
from engine.ingest.attributes.columns import AttributeColumn, make_column, resolve_attributes
from engine.ingest.attributes.join_keys import JoinTargets
from engine.ingest.attributes.joins import join_tables
from engine.ingest.building.flags import MeterFlagger
from engine.ingest.building.rows import RowAttributes
from engine.ingest.building.shards import BuildShards
from engine.ingest.detection.plan import Plan
from engine.ingest.detection.sources import Opened
from engine.ingest.kept.history import Tally
from engine.ingest.mapping import DecimalMark, Mapping
from engine.ingest.output import ShardOutput
from engine.ingest.readings.curves import Watcher
from engine.ingest.readings.survey import ReadingStats
from engine.ingest.surveying import SurveyedReadings, schema_of
from engine.progress import Progress


@dataclass(frozen=True)
class BuiltCurves:
    """All curves of a dataset, in files that are not yet published."""

    surveyed: SurveyedReadings
    maker: RowAttributes
    attributes: Sequence[Attribute]
    # What there is to say of the attributes.
    notes: list[str]
    storage: Storage
    energy_kwh: float
    # Among them are the first and the last.
    dates: Collection[date]
    output: ShardOutput
    tally: Tally
    flagger: MeterFlagger


def build_all(
    surveyed: SurveyedReadings,
    tables: Sequence[Opened],
    folder: str,
    backend: Backend,
    progress: Progress,
    check: Watcher | None = None,
) -> BuiltCurves:
    maker, attributes, notes = attributes_of(surveyed, tables)
    job = BuildShards(surveyed.read.spills, folder, maker, check)
    built = backend.run(job, surveyed.partitions(), progress)
    shards = built.output.in_order
    storage = Storage(
        tiled([shard.stored for shard in shards]),
        readings=(as_layer(built.readings),),
        meters=(as_layer(built.meters),),
    )
    return BuiltCurves(
        *(surveyed, maker, attributes, notes, storage),
        energy_kwh=sum(shard.energy_kwh for shard in shards),
        dates=[day for shard in shards for day in shard.date_range],
        output=built.output,
        tally=built.tally,
        flagger=built.flagger,
    )


def own_columns(
    survey: ReadingStats, plans: Sequence[Plan], mapping: Mapping, notes: list[str]
) -> tuple[AttributeColumn, ...]:
    ways = {(plan.table.source.form, plan.decimal) for plan in plans if plan.extras}
    mark: DecimalMark = "comma" if ways == {("text", "comma")} else "point"
    made = (make_column(*named, mapping, notes, mark) for named in survey.facts.items())
    return tuple(filter(None, made))


def attributes_of(
    surveyed: SurveyedReadings, opened: Sequence[Opened]
) -> tuple[RowAttributes, list[Attribute], list[str]]:
    """How rows get their attributes, which those are, and notes on them."""
    mapping, schema, notes = surveyed.mapping, schema_of(surveyed), list[str]()
    columns = own_columns(surveyed.survey, surveyed.plans, mapping, notes)
    attributes = [attribute for column in columns for attribute in column.summaries()]
    known = JoinTargets(
        surveyed.survey.meters, surveyed.plans[0].meter, schema.has_dates, attributes
    )
    tables = tuple(join_tables(opened, known, mapping, notes)) if known.meters else ()
    attributes += [attribute for table in tables for attribute in table.attributes]
    calendar = calendar_of(mapping, schema.southern, attributes) if schema.has_dates else {}
    attributes += calendar.values()
    maker = RowAttributes(surveyed.recipe, columns, tables, calendar, schema.has_meters)
    return maker, resolve_attributes(attributes, mapping), notes


def calendar_of(
    mapping: Mapping, southern: bool | None, others: Sequence[Attribute]
) -> dict[str, Attribute]:
    day = np.array(["2020-01-01"], "datetime64[D]")
    taken = {attribute.name.casefold() for attribute in others}
    return {
        made.name: replace(made, name=f"{made.name} (calendar)") if made.name in taken else made
        for made in calendar_attributes(day, mapping.holidays, southern, mapping.period)[1]
    }
