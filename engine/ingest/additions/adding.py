"""Add files to a dataset, or change its choices, from end to end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path

from engine.backends import Backend, ThreadBackend
from engine.backends.base import MapPass
from engine.dataset import Dataset, DatasetWriter
from engine.dataset.compaction import compacted
from engine.dataset.slabs import Layer, Slab, as_layer
from engine.errors import InputError
from engine.ingest.additions.choices import NeedsFiles, check_choices, choices_of, with_answers
from engine.ingest.additions.increment import Increment, NeedsAllReadings
from engine.ingest.additions.old_datasets import (
    check_additions,
    from_curves,
    keeping_levels,
    refuse_overlaps,
)
from engine.ingest.additions.sizes import check_size
from engine.ingest.allocator import reusing_memory
from engine.ingest.building.whole import BuiltCurves, build_all
from engine.ingest.detection.contents import Contents, InspectedTable, inspect_files
from engine.ingest.detection.head import Head
from engine.ingest.detection.plan import Plan
from engine.ingest.detection.sources import Opened, Paths, named_after_files, resolve_across_files
from engine.ingest.formats.containers import NamedFile, Unpacker, named_file
from engine.ingest.kept.history import HISTORY, History
from engine.ingest.kept.readings import KeptReadings, keep_readings
from engine.ingest.mapping import Holds, Mapping
from engine.ingest.pipeline import check_holidays, scratch_for
from engine.ingest.publishing import publish_curves
from engine.ingest.readings import spill
from engine.ingest.readings.read import Read
from engine.ingest.surveying import ReadFiles, read_files
from engine.progress import Progress, part, silent


@reusing_memory()
def add_to_dataset(
    dataset: Dataset | str | Path,
    files: Paths,
    out: str | Path,
    mapping: Mapping | None = None,
    attribute_files: Paths = (),
    progress: Progress = silent,
    backend: Backend | None = None,
    scratch: str | Path | None = None,
) -> Dataset:
    """Write the version `out`, as one import of the dataset's files and these would give it.

    The dataset stays as it is, and its files need not be at hand. `mapping` takes the place of
    `choices_of(dataset)`, but the earlier files stay as they were read. If all curves had to be
    made again, `origin["rebuilt"]` says why. If the new curves are far larger or smaller than the
    others, `origin["warning"]` says so. Raises `NeedsFiles` for what only an import can do.
    """
    base = dataset if isinstance(dataset, Dataset) else Dataset.open(dataset)
    mapping, backend = mapping or choices_of(base), backend or ThreadBackend()
    check_holidays(mapping)
    check_choices(base, mapping)
    with (
        DatasetWriter(out, for_executors=not backend.on_this_machine) as writer,
        scratch_for(writer, backend, scratch) as scratch,
    ):
        is_old = HISTORY not in base.storage.kept
        history = History() if is_old else History.of(base)
        mapping = keeping_levels(base.schema, mapping) if is_old else mapping
        unpacker = Unpacker(scratch, progress=part(progress, 0, 0), encoding=mapping.encoding)
        files, attribute_files = _newly_named(history, files, attribute_files)
        notes: list[str] = []
        opening, known = part(progress, 0, 0.05), history.cancellations
        contents = inspect_files(
            files, attribute_files, unpacker, mapping, notes, backend, opening, known
        )
        _check_cancellations(history, contents)
        if is_old:
            base, history, contents = from_curves(
                base, contents, scratch, backend, part(progress, 0.05, 0.3)
            )
            progress = part(progress, 0.3, 1)
        tables = history.earlier_tables(base.storage.kept)
        contents = _sorted_by(history, tables, contents)
        tables += contents.attribute_tables

        later = with_answers(history, mapping)
        later.notes += notes
        plans = _plans(later, base.last_date, tables, contents, backend, part(progress, 0.05, 0.05))
        read, added = _read(later, plans, mapping, base, writer.staging, scratch, backend, progress)
        check = refuse_overlaps if history.carried.files else None
        increment = Increment(base, history, read, added, writer.staging, scratch, backend, check)
        built, origin = _build(increment, tables, part(progress, 0.4, 0.97))
        if history.carried.files:
            check_additions(base, history.carried, built)
        if warning := check_size(base, built, plans[len(history.files) :]):
            origin["warning"] = warning
        rest = part(progress, 0.97, 1)
        return publish_curves(built, contents, later, writer, backend, rest, **origin)


def _check_cancellations(history: History, contents: Contents) -> None:
    """The kept readings do not tell which message each came in, so none can be taken away."""
    known = {(each.message, each.sent) for each in history.cancellations}
    if any(plan.table.source.form == "mscons" for plan in history.plans):
        for file, message, sent in contents.cancellations:
            if (message, sent) not in known:
                raise NeedsFiles(
                    f"{file} cancels the message {message}, whose readings may be in the dataset."
                )


def _build(
    increment: Increment, tables: Sequence[Opened], progress: Progress
) -> tuple[BuiltCurves, dict[str, str]]:
    try:
        return increment.build(tables, part(progress, 0, 0.3)), {}
    except NeedsAllReadings as cause:
        rebuilt = str(cause)
    folder, backend, earlier = increment.folder, increment.backend, increment.base.storage
    surveyed = increment.read.survey_all(backend, part(progress, 0.3, 0.5))
    built = build_all(surveyed, tables, folder, backend, part(progress, 0.5, 0.95), increment.check)
    readings = tuple(filter(None, (*earlier.readings, increment.added)))
    storage = replace(built.storage, readings=readings, kept=earlier.kept)
    storage = compacted(storage, folder, backend, part(progress, 0.95, 1))
    return replace(built, storage=storage), {"rebuilt": rebuilt}


def _newly_named(history: History, *lists: Paths) -> tuple[list[NamedFile], ...]:
    """Number a file that has the name of an earlier one. More of a folder keeps its name."""
    names = (*(file.name for file in history.files), *(name for name, _ in history.others))
    taken = {name.partition("/")[0] for name in names}

    def free(file: NamedFile) -> NamedFile:
        if file.only is None and file.name in taken:
            numbered = (f"{file.name} ({number})" for number in count(2))
            file = file._replace(name=next(name for name in numbered if name not in taken))
        taken.add(file.name)
        return file

    return tuple([free(named_file(file)) for file in files] for files in lists)


def _sorted_by(history: History, tables: Sequence[Opened], contents: Contents) -> Contents:
    """Say what each table holds, now that the earlier files have set the pattern for readings."""
    readings = {plan.table.columns for plan in history.plans}
    attributes = {table.columns for table, _ in tables}
    given = {table.name for table, _ in contents.attribute_tables}

    def holds(each: InspectedTable) -> Holds | None:
        table, mapping = each.table, contents.mapping
        is_chosen = mapping.choices_for(table.name, table.header_key).holds
        if is_chosen or (table.name in given and each.signs.kind == "untimed"):
            return each.holds
        if table.columns in readings or each.signs.kind == "load":
            return "readings"
        if table.columns in attributes or not each.signs.may_be_readings:
            return "attributes"
        return "readings" if each.signs.says_load else mapping.holds

    inspected = [replace(each, holds=holds(each)) for each in contents.tables]
    heads = {table.name: head for table, head in contents.attribute_tables}
    opened = [
        (table, heads.get(table.name) or Head(table.name, table.head()))
        for table in (each.table for each in inspected if each.holds == "attributes")
    ]
    return replace(contents, tables=inspected, attribute_tables=opened)


def _plans(
    history: History,
    last_date: date | None,
    tables: Sequence[Opened],
    contents: Contents,
    backend: Backend,
    progress: Progress,
) -> list[Plan]:
    """The plans of the earlier files, and then of the new ones."""
    mapping = contents.mapping
    earlier = history.earlier_plans(mapping)
    if not (contents.holding("readings") or contents.holding(None)):
        return earlier
    # Choices for the columns of earlier files are no mistake.
    known = [*(plan.table for plan in history.plans), *(table for table, _ in tables)]
    gone = {name for table in known for name in table.columns}
    own = replace(
        mapping,
        roles={name: role for name, role in mapping.roles.items() if name not in gone},
        labels={name: flows for name, flows in mapping.labels.items() if name not in gone},
    )
    if not (found := replace(contents, mapping=own).plans()):
        raise InputError(f"{contents.holding('readings')[0].table.name} has no readings to add.")
    not_by_file = replace(mapping, meter_per_file=None)
    plans = resolve_across_files(found, not_by_file, progress, backend, earlier, last_date)
    if (plans[0].time is None) != (earlier[0].time is None):
        has = (
            "no dates, and the dataset has"
            if earlier[0].time
            else "dates, and the dataset has none"
        )
        raise InputError(f"{plans[0].name} has {has}. Import it apart.")
    if not mapping.meter_per_file:
        return [*earlier, *plans]
    pairs = zip(earlier, history.files, strict=True)
    unnamed = [replace(plan, meter_id=None) if file.lacks_ids else plan for plan, file in pairs]
    named = named_after_files([*unnamed, *plans], mapping)
    for was, now in zip(earlier, named, strict=False):
        if was.meter_id != now.meter_id:
            raise NeedsFiles(f"The meter of {was.name} would now be called {now.meter_id!r}.")
    return named


def _read(
    history: History,
    plans: list[Plan],
    mapping: Mapping,
    base: Dataset,
    folder: str,
    scratch: str,
    backend: Backend,
    progress: Progress,
) -> tuple[ReadFiles, Layer]:
    """Read the new files, and keep their readings as a layer."""
    n_files, n_pieces = len(history.files), len(history.pieces)
    reading = part(progress, 0.05, 0.3)
    pieces, new = read_files(plans[n_files:], scratch, backend, reading, n_files, n_pieces)
    added: Layer = ()
    if partitions := list(enumerate(new.spills.partitions(spill.PARTITION_READINGS))):
        job = MapPass("Keeping the readings", partial(_keep, new.spills, folder))
        slabs = backend.run(job, partitions, part(progress, 0.3, 0.4))
        added = as_layer(slabs)
    counts, layers = history.counts + new.spills.counts, (*base.storage.readings, added)
    new.ledger.merge(history.dropped)
    seen = {at: file.seen for at, file in enumerate(history.files)} | new.seen
    read = Read(KeptReadings(counts=counts, layers=layers), new.lengths, seen, new.ledger)
    return ReadFiles(plans, pieces, read, mapping), added


def _keep(spills: spill.Spills, folder: str, partition: spill.Partition) -> Slab:
    return keep_readings(folder, partition, spills.read(partition))
