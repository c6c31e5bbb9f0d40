"""An import from end to end: read, survey, decide, build and account."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.backends import Backend, ThreadBackend
from engine.dataset import Attribute, Dataset, DatasetWriter, Schema, files
from engine.dataset.calendar import calendar_attributes
from engine.errors import InputError
from engine.ingest.allocator import reusing_memory
from engine.ingest.attributes.columns import make_column, resolve_attributes
from engine.ingest.attributes.join_keys import JoinTargets
from engine.ingest.attributes.joins import join_tables
from engine.ingest.detection.contents import Contents, inspect_files
from engine.ingest.detection.plan import Plan
from engine.ingest.detection.sources import (
    Opened,
    Paths,
    resolve_across_files,
)
from engine.ingest.formats.containers import Unpacker
from engine.ingest.ledger import REASONS, Ledger
from engine.ingest.mapping import FileScope, Mapping
from engine.ingest.plain_table.build import write_table
from engine.ingest.plain_table.rows import stage_rows
from engine.ingest.readings import spill
from engine.ingest.readings.build import BuildResult, BuildShards
from engine.ingest.readings.curves import CurveSettings
from engine.ingest.readings.inference import infer_clocks, infer_curve_settings
from engine.ingest.readings.read import Piece, Read, ReadPieces, StampEvidence, in_batches
from engine.ingest.readings.survey import ReadingStats, SurveyPartitions, usable_steps
from engine.ingest.results import REJECTED_FILE, Summary
from engine.ingest.summary import (
    MAX_NOTES,
    FetchRows,
    RowTexts,
    describe_reading,
    list_outcomes,
    listed_rows,
    rejected_csv,
)
from engine.progress import Progress, part, silent


@dataclass(frozen=True)
class SurveyedReadings:
    """Readings on disk, and all that is needed to make curves of them."""

    plans: Sequence[Plan]
    pieces: list[Piece]
    read: Read
    survey: ReadingStats
    recipe: CurveSettings

    def partitions(self) -> list[spill.Partition]:
        # Slots finer than the readings take more memory a reading.
        finer = max(1, self.recipe.usual_step // self.recipe.step)
        return self.read.spills.partitions(spill.PARTITION_READINGS // finer)


@reusing_memory()
def import_dataset(
    files: Paths,
    out: str | Path,
    mapping: Mapping | None = None,
    attribute_files: Paths = (),
    progress: Progress = silent,
    backend: Backend | None = None,
    scratch: str | Path | None = None,
) -> Dataset:
    """Write the dataset `out`, with `origin["mapping"]` and `origin["summary"]`.

    Each of `files` is a file or a folder of them, by its path or URI.
    Raises `OpenQuestion` if the files leave something open. Nothing is left after any failure.
    """
    mapping, backend = mapping or Mapping(), backend or ThreadBackend()
    check_holidays(mapping)
    with (
        DatasetWriter(out, for_executors=not backend.on_this_machine) as writer,
        _scratch_for(writer, backend, scratch) as scratch,
    ):
        notes: list[str] = []
        unpacker = Unpacker(scratch, progress=part(progress, 0, 0), encoding=mapping.encoding)
        contents = inspect_files(
            files, attribute_files, unpacker, mapping, notes, backend, part(progress, 0, 0.05)
        )
        if not (plans := contents.plans()):
            return publish_table(contents, writer, scratch, notes, backend, part(progress, 0.05, 1))
        plans = resolve_across_files(plans, mapping, part(progress, 0.05, 0.05), backend)
        surveyed = read_and_survey(plans, mapping, scratch, backend, part(progress, 0.05, 0.7))
        job, attributes = build_job(surveyed, contents.attribute_tables, writer.staging, notes)
        rest = part(progress, 0.7, 1)
        return publish_curves(surveyed, job, attributes, writer, notes, backend, rest)


def check_holidays(mapping: Mapping) -> None:
    """Refuse an unknown country, which need not wait until the files are read."""
    calendar_of(mapping, None, [])


def publish_table(
    contents: Contents,
    writer: DatasetWriter,
    scratch: str,
    notes: list[str],
    backend: Backend,
    progress: Progress,
) -> Dataset:
    parts, tables = contents.holding("readings"), contents.attribute_tables
    rows = stage_rows(parts, contents.mapping, scratch, notes, backend, part(progress, 0, 0.4))
    return write_table(rows, tables, writer, notes, backend, part(progress, 0.4, 1))


def publish_curves(
    surveyed: SurveyedReadings,
    job: BuildShards,
    attributes: Sequence[Attribute],
    writer: DatasetWriter,
    notes: list[str],
    backend: Backend,
    progress: Progress,
) -> Dataset:
    built = backend.run(job, surveyed.partitions(), part(progress, 0, 0.9))
    built.ledger.merge(surveyed.read.ledger)
    fetch = FetchRows.of(built.ledger, surveyed.pieces, surveyed.read.lengths)
    pieces = [surveyed.pieces[number] for number in fetch.wanted]
    found = backend.run(fetch, pieces, part(progress, 0.9, 1)) if pieces else {}
    _check_usable(built, found, surveyed.plans)
    built.output.hand_to(writer)
    summary = _summarise(surveyed, job, built, found, notes)
    summary["rejected_rows"] = _write_rejected(writer, built.ledger, found)
    origin = {"mapping": _reusable(surveyed).to_dict(), "summary": summary}
    return writer.publish(schema_of(surveyed, built.output.described(attributes)), origin)


def read_and_survey(
    plans: Sequence[Plan], mapping: Mapping, scratch: str, backend: Backend, progress: Progress
) -> SurveyedReadings:
    pieces: list[Piece] = []
    for at, plan in enumerate(plans):
        # Each piece travels with its plan, and must not list all the others.
        bare = replace(plan, spans=())
        pieces += [Piece(n, at, bare, span) for n, span in enumerate(plan.spans, len(pieces))]
    read = backend.run(ReadPieces(scratch), in_batches(pieces), part(progress, 0.0, 0.75))
    seen = [read.seen.get(source, StampEvidence()) for source in range(len(plans))]
    clocks = infer_clocks(plans, seen, mapping)
    extras = tuple(dict.fromkeys(name for plan in plans for name in plan.extras))
    partitions = read.spills.partitions(spill.PARTITION_READINGS)
    job = SurveyPartitions(read.spills, mapping, clocks, extras)
    survey = backend.run(job, partitions, part(progress, 0.75, 1.0)) if partitions else job.start()
    return SurveyedReadings(
        plans, pieces, read, survey, infer_curve_settings(plans, seen, clocks, survey, mapping)
    )


def schema_of(surveyed: SurveyedReadings, attributes: tuple[Attribute, ...] = ()) -> Schema:
    recipe, has_dates = surveyed.recipe, surveyed.plans[0].time is not None
    has_meters = has_dates or any(plan.has_meter_ids for plan in surveyed.plans)
    return Schema(
        attributes,
        points=recipe.points,
        step_minutes=recipe.step // 60,
        period=recipe.mapping.period,
        timezone=recipe.clocks.zone,
        has_meters=has_meters or bool(recipe.mapping.meter_per_file),
        has_dates=has_dates,
        has_weights=bool(recipe.mapping.weight),
        personal=recipe.mapping.personal,
        southern=recipe.clocks.southern,
    )


@contextmanager
def _scratch_for(
    writer: DatasetWriter, backend: Backend, parent: str | Path | None
) -> Iterator[str]:
    """Make the scratch folder, by default beside the dataset, where executors can reach it."""
    if not parent and files.is_remote(writer.staging):
        parent = tempfile.gettempdir() if backend.on_this_machine else writer.staging
    parent = files.absolute(parent or Path(writer.staging).parent)
    outer = f"{parent}/.import-{uuid.uuid4().hex}.partial"
    try:
        folder = files.make_private_folder(outer, for_executors=not backend.on_this_machine)
    except OSError as error:
        raise InputError(f"The scratch folder {parent} cannot be written: {error}") from error
    try:
        yield folder
    finally:
        files.remove_folder(outer)


def build_job(
    surveyed: SurveyedReadings, opened: Sequence[Opened], folder: str, notes: list[str]
) -> tuple[BuildShards, list[Attribute]]:
    mapping, schema = surveyed.recipe.mapping, schema_of(surveyed)
    made = (make_column(*named, mapping, notes) for named in surveyed.survey.facts.items())
    columns = tuple(filter(None, made))
    attributes = [attribute for column in columns for attribute in column.summaries()]
    known = JoinTargets(
        surveyed.survey.meters, surveyed.plans[0].meter, schema.has_dates, attributes
    )
    tables = tuple(join_tables(opened, known, mapping, notes)) if known.meters else ()
    attributes += [attribute for table in tables for attribute in table.attributes]
    calendar = calendar_of(mapping, schema.southern, attributes) if schema.has_dates else {}
    attributes += calendar.values()
    job = BuildShards(
        surveyed.read.spills, folder, surveyed.recipe, columns, tables, calendar, schema.has_meters
    )
    return job, resolve_attributes(attributes, mapping)


def calendar_of(
    mapping: Mapping, southern: bool | None, others: Sequence[Attribute]
) -> dict[str, Attribute]:
    day = np.array(["2020-01-01"], "datetime64[D]")
    taken = {attribute.name.casefold() for attribute in others}
    return {
        made.name: replace(made, name=f"{made.name} (calendar)") if made.name in taken else made
        for made in calendar_attributes(day, mapping.holidays, southern, mapping.period)[1]
    }


def _check_usable(built: BuildResult, found: RowTexts, plans: Sequence[Plan]) -> None:
    """A file that is mostly unreadable has been misunderstood, and its few curves would mislead."""
    ledger = built.ledger
    counts = {status: n for status, n in ledger.readings.items() if n}
    unreadable = sum(n for status, n in counts.items() if REASONS[status][0] == "unreadable")
    if built.output.shards and unreadable <= max(built.counts["accepted"], 5):
        return
    if not counts:
        raise InputError(f"{plans[0].name} has too few readings to make a curve.")
    worst = max(
        counts,
        key=lambda status: (unreadable and REASONS[status][0] == "unreadable", counts[status]),
    )
    only = Ledger(places={worst: ledger.places[worst][:1]})
    row = listed_rows(only, found, [REASONS[worst][0]])[0]
    raise InputError(
        f"{'Most' if built.output.shards else 'All'} readings are unusable. {row['file']}, line "
        f"{row['line']}: {row['reason']}: {row['text'][:120]!r}"
    )


def _summarise(
    surveyed: SurveyedReadings,
    job: BuildShards,
    built: BuildResult,
    found: RowTexts,
    notes: list[str],
) -> Summary:
    recipe, written = surveyed.recipe, built.output
    energy = sum(shard.energy_kwh for shard in written.in_order)
    outcomes = list_outcomes(built.ledger, found, built.counts["accepted"], energy)
    steps = list(usable_steps(surveyed.survey))
    return Summary(
        files=[plan.name for plan in surveyed.plans],
        meters=written.n_meters,
        curves=written.n_rows,
        points=recipe.points,
        step_minutes=recipe.step // 60,
        energy_kwh=energy,
        channels_kwh=built.channels_kwh,
        incomplete_curves=built.counts["incomplete"],
        readings=sum(outcome["readings"] for outcome in outcomes),
        outcomes=outcomes,
        estimated_readings=built.counts["estimated"],
        rejected_rows=0,
        flags=built.meters.flags(),
        joins=written.checked_joins(job.tables),
        notes=(describe_reading(surveyed.plans, recipe, steps) + notes)[:MAX_NOTES],
    )


def _write_rejected(writer: DatasetWriter, ledger: Ledger, found: RowTexts) -> int:
    content, rows = rejected_csv(ledger, found)
    with files.create_file(f"{writer.staging}/{REJECTED_FILE}") as stream:
        stream.write(content)
    return rows


def _reusable(surveyed: SurveyedReadings) -> Mapping:
    """Add to the user's choices what next month's file might not show by itself."""
    mapping = surveyed.recipe.mapping
    orders = {plan.dates for plan in surveyed.plans} - {None}
    if len(orders) == 1 and not any(own.options.dates for own in mapping.by_file):
        mapping = replace(mapping, dates=orders.pop())
    if surveyed.recipe.cumulative and not all(plan.mapping.cumulative for plan in surveyed.plans):
        mapping = replace(mapping, cumulative=True)
    # What `unit` does depends on the other files, so what it did to these is written out.
    unit, mapping = mapping.unit, replace(mapping, unit=None)
    given = [plan for plan in surveyed.plans if unit and plan.mapping.unit == unit]
    corrected = (plan.table.header_key for plan in given if plan.corrected_measure)
    for scope in map(FileScope, dict.fromkeys(corrected)):
        mapping = mapping.with_choices(scope, replace(mapping.within(scope), unit=unit))
    is_default = any(not plan.corrected_measure for plan in given)
    return replace(mapping, default_unit=unit) if is_default else mapping
