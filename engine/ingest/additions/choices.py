"""The choices that an addition starts from, and those that it cannot change."""

from copy import copy
from dataclasses import replace

from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest.kept.history import HISTORY, History
from engine.ingest.mapping import FILE_OPTIONS, FileScope, Mapping
from engine.ingest.readings.survey import usable_steps

# These bear on what is taken from a file, so the kept readings cannot follow a change.
READING_OPTIONS = ("weight", "channel", "meter_per_file")
# The whole of a dataset's readings may raise a question that its first files did not.
LATE_ANSWERS = ("cumulative", "source_timezone")


class NeedsFiles(InputError):
    """Only an import of all the dataset's files can give what is asked for."""

    def __str__(self) -> str:
        return f"{self.args[0]} Import all the files together instead."


def choices_of(dataset: Dataset) -> Mapping:
    """The dataset's mapping, less what its files showed by themselves and others might not."""
    if "mapping" not in dataset.origin:
        raise InputError(f"{dataset.location} was not imported, so it cannot be added to.")
    mapping = Mapping.from_dict(dataset.origin["mapping"])
    if HISTORY not in dataset.storage.kept:
        return mapping
    history = History.of(dataset)
    if not all(plan.mapping.cumulative for plan in history.plans):
        mapping = replace(mapping, cumulative=mapping.cumulative and None)
    # The earlier readings' order of dates still decides for a file like them that casts no doubt
    # on it. Tables of attributes are read again, so they keep the order that was chosen.
    for scope in dict.fromkeys(FileScope(plan.table.header_key) for plan in history.plans):
        mapping = mapping.with_choices(scope, replace(mapping.within(scope), dates=None))
    if mapping.dates and any(plan.mapping.dates or not plan.dates for plan in history.plans):
        for scope in dict.fromkeys(FileScope(header) for _, header in history.others):
            own = mapping.within(scope)
            mapping = mapping.with_choices(scope, replace(own, dates=own.dates or mapping.dates))
    if _shows_its_stamps(history, mapping):
        mapping = replace(mapping, stamps=None)
    # Which of two files counts was said of those two.
    return replace(mapping, copies=None, dates=None)


def _shows_its_stamps(history: History, mapping: Mapping) -> bool:
    """Whether all files would have been read alike without the choice of starts or ends."""
    steps, ending = usable_steps(history.survey), mapping.stamps == "end"
    stated = {plan.ending for plan in history.plans} - {None}
    return stated <= {ending} and all(file.seen.frame(steps) == ending for file in history.files)


def check_choices(dataset: Dataset, mapping: Mapping) -> None:
    if "mapping" not in dataset.origin:
        raise InputError(f"{dataset.location} was not imported, so it cannot be added to.")
    if not dataset.schema.points or mapping.layout == "table":
        raise NeedsFiles("A plain table cannot be added to.")
    stored = Mapping.from_dict(dataset.origin["mapping"])
    for name in READING_OPTIONS:
        was, now = (getattr(each, name) or None for each in (stored, mapping))
        if was != now and {was, now} != {None, "import"}:
            raise NeedsFiles(f"An addition cannot change the {name.replace('_', ' ')}.")


def with_answers(history: History, mapping: Mapping) -> History:
    """A copy of the history in which the earlier files have any answer that they lacked."""
    plans = []
    for plan in history.plans:
        own = mapping.for_table("", plan.table.header_key)
        lacking = [name for name in LATE_ANSWERS if getattr(plan.mapping, name) is None]
        answered = replace(plan.mapping, **{name: getattr(own, name) for name in lacking})
        plans.append(replace(plan, mapping=answered))
    lists = ("files", "pieces", "notes", "tables", "others")
    return replace(history, plans=plans, **{name: copy(getattr(history, name)) for name in lists})


def is_read_alike(dataset: Dataset, mapping: Mapping) -> bool:
    """Whether the dataset keeps the readings that this mapping would take from its files."""
    if HISTORY not in dataset.storage.kept:
        return False
    history, stored = History.of(dataset), Mapping.from_dict(dataset.origin["mapping"])

    def options(of: Mapping, name: str, header: str) -> list[object]:
        own = of.for_table(name, header)
        own = replace(own, unit=own.unit or own.default_unit)
        return [getattr(own, option) for option in (*FILE_OPTIONS, "encoding")]

    headers = [plan.table.header_key for plan in history.plans]
    named = {file for own in (*stored.by_file, *mapping.by_file) for file in own.scope.files}
    # Files that no choice names are read like any other with their header.
    tables = {
        (file.name if file.name.partition("/")[0] in named or file.name in named else "", header)
        for file in history.files
        for header in [headers[file.plan]]
    }
    has_zones = any(plan.zone for plan in history.plans)
    return (
        all(options(stored, *table) == options(mapping, *table) for table in tables)
        and all(
            stored.choices_for(*table).holds == mapping.choices_for(*table).holds
            for table in history.others
        )
        and not (has_zones and stored.timezone != mapping.timezone)
    )
