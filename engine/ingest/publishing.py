"""The last step of an import or an addition: account for the readings, and publish the dataset."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from engine.backends import Backend
from engine.dataset import Dataset, DatasetWriter
from engine.dataset.slabs import StoredFile
from engine.errors import InputError
from engine.ingest.attributes.variation import values_by_date
from engine.ingest.building.whole import BuiltCurves
from engine.ingest.detection.contents import Contents
from engine.ingest.detection.plan import Plan
from engine.ingest.kept.history import DATES, HISTORY, RULES, History, TableMark
from engine.ingest.ledger import REASONS, Ledger
from engine.ingest.mapping import FileScope, Mapping
from engine.ingest.results import REJECTED_FILE, Summary
from engine.ingest.summary import (
    MAX_NOTES,
    FetchRows,
    RowTexts,
    describe_meter_ids,
    describe_reading,
    first_lines,
    list_outcomes,
    listed_rows,
    rejected_csv,
)
from engine.ingest.surveying import SurveyedReadings, schema_of
from engine.progress import Progress


def publish_curves(
    built: BuiltCurves,
    contents: Contents,
    history: History,
    writer: DatasetWriter,
    backend: Backend,
    progress: Progress,
    **origin: object,
) -> Dataset:
    """`contents` are the files that have just been read, which join the `history`."""
    surveyed, kept = built.surveyed, built.storage.kept
    n_earlier = len(history.files)
    history.add_files(surveyed.plans[n_earlier:], surveyed.seen[n_earlier:])
    history.pieces += first_lines(surveyed.pieces, surveyed.read.lengths)
    ledger = deepcopy(built.tally.ledger)
    ledger.merge(surveyed.read.ledger)
    texts = _row_texts(ledger, history, surveyed, backend, progress)
    _check_usable(built, ledger, texts, surveyed.plans)
    summary = _summarise(built, history, ledger, texts)
    rejected, summary["rejected_rows"] = rejected_csv(ledger, texts, history.carried.rejected)

    kept = kept | history.add_others(contents, writer.staging)
    history = replace(
        history,
        rules=RULES,
        counts=surveyed.read.spills.counts,
        survey=surveyed.survey,
        dropped=surveyed.read.ledger,
        tally=built.tally,
        texts=texts,
        cancellations=list(contents.cancellations),
        marks=[TableMark.of(table) for table in built.maker.tables],
    )
    by_date = values_by_date(built.output.variations)
    kept |= {
        HISTORY: history.write(writer.staging),
        DATES: StoredFile.of_table(writer.staging, DATES, by_date, packed=True),
        REJECTED_FILE: writer.keep(REJECTED_FILE, rejected, kept.get(REJECTED_FILE)),
    }
    dataset = Dataset(
        writer.location,
        schema_of(surveyed, built.output.described(built.attributes)),
        shards=(),
        energy_kwh=built.energy_kwh,
        first_date=min(built.dates, default=None),
        last_date=max(built.dates, default=None),
        origin={"mapping": _reusable(surveyed).to_dict(), "summary": summary, **origin},
        storage=replace(built.storage, kept=kept),
    )
    return writer.publish_like(dataset)


def _row_texts(
    ledger: Ledger,
    history: History,
    surveyed: SurveyedReadings,
    backend: Backend,
    progress: Progress,
) -> RowTexts:
    """A row of an earlier file that is listed only now has its place, but no text."""
    listed = {place for where in ledger.places.values() for place in where.tolist()}
    fetch = FetchRows.of(listed, history.pieces)
    pieces = [piece for piece in surveyed.pieces if piece.number in fetch.wanted]
    found = history.texts | (backend.run(fetch, pieces, progress) if pieces else {})
    for place in listed - found.keys():
        source, first_line = history.pieces[place >> 32]
        found[place] = (history.files[source].name, first_line + (place & 2**32 - 1), "")
    return {place: found[place] for place in listed}


def _check_usable(
    built: BuiltCurves, ledger: Ledger, found: RowTexts, plans: Sequence[Plan]
) -> None:
    """A file that is mostly unreadable has been misunderstood, and its few curves would mislead."""
    counts = {status: n for status, n in ledger.readings.items() if n}
    unreadable = sum(n for status, n in counts.items() if REASONS[status][0] == "unreadable")
    if built.storage.n_rows and unreadable <= max(built.tally.counts["accepted"], 5):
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
        f"{'Most' if built.storage.n_rows else 'All'} readings are unusable. {row['file']}, line "
        f"{row['line']}: {row['reason']}: {row['text'][:120]!r}"
    )


def _summarise(built: BuiltCurves, history: History, ledger: Ledger, found: RowTexts) -> Summary:
    surveyed, counts, carried = built.surveyed, built.tally.counts, history.carried
    recipe, n_rows = surveyed.recipe, built.storage.n_rows
    outcomes = list_outcomes(ledger, found, counts["accepted"], built.energy_kwh)
    described = describe_reading(surveyed.plans, recipe, surveyed.survey)
    described += describe_meter_ids(surveyed.plans, surveyed.survey.meters)
    summary = Summary(
        files=[plan.name for plan in surveyed.plans],
        meters=sum(shard.n_meters for shard in built.storage.shards),
        curves=n_rows,
        points=recipe.points,
        step_minutes=recipe.step // 60,
        energy_kwh=built.energy_kwh,
        channels_kwh=built.tally.channels_kwh,
        incomplete_curves=counts["incomplete"],
        readings=sum(outcome["readings"] for outcome in outcomes),
        outcomes=outcomes,
        estimated_readings=counts["estimated"],
        rejected_rows=0,
        flags=built.flagger.flags(),
        joins=built.output.checked_joins(built.maker.tables, n_rows),
        notes=(described + history.notes + built.notes)[:MAX_NOTES],
    )
    return carried.added_to(summary)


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
