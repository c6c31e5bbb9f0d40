"""The tables in the user's files, and what those of readings have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from engine.backends import Backend
from engine.dataset import files
from engine.errors import InputError
from engine.ingest.detection.head import Head
from engine.ingest.detection.layouts import NoReadings, find_times
from engine.ingest.detection.plan import (
    STANDARDS,
    Plan,
    fit_plan,
    make_plan,
    with_units,
)
from engine.ingest.detection.time_columns import date_texts, is_time_word
from engine.ingest.formats.containers import ListedFile, SourceFile, Unpacker
from engine.ingest.formats.green_button import convert_green_button
from engine.ingest.formats.mscons import convert_mscons
from engine.ingest.formats.nem12 import convert_nem12, nem12_delimiter
from engine.ingest.formats.table import EmptyTable, SourceTable, open_like, open_table
from engine.ingest.mapping import DateOrder, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import BAR
from engine.ingest.parsing.timestamps import DateEvidence
from engine.progress import Progress, silent

Paths = Sequence[str | Path]
Opened = tuple[SourceTable, Head]
Full = TypeVar("Full")
# This much of a file shows its decimal mark and the form of its dates.
SHORT_HEAD_BYTES = 2**13

# Of thousands of files from one system, only the first few need to be inspected in full.
AGREEING_FILES = 10
# The caller opens these itself, to learn what is usual. The workers open the others.
FIRST_FILES = 12
LEAST_COLUMNS = 3


def open_tables(file: str | Path, unpacker: Unpacker, notes: list[str]) -> list[Opened]:
    """Every table of a file. Members and sheets that hold none are passed over."""
    found = [each for member in unpacker.members(file) for each in open_member(member, unpacker)]
    return without_empty(found, file, notes)


def open_member(
    member: ListedFile, unpacker: Unpacker, like: SourceTable | None = None
) -> Iterator[Opened | EmptyTable]:
    """Tables that start as `like` does are opened more quickly, and with a shorter head."""
    path = member[0].path
    if path not in unpacker.done:
        unpacker.done[path] = unpacker.unpack(member)
    sources = unpacker.done[path]
    for at, source in enumerate(sources):
        try:
            if table := like and open_like(source, like):
                yield table, Head(table.name, table.head(SHORT_HEAD_BYTES))
                continue
            sources[at] = _as_table(source, unpacker)
            table = open_table(sources[at])
            yield table, Head(table.name, table.head())
        except EmptyTable as error:
            yield error


def without_empty(
    found: Sequence[Full | EmptyTable], file: str | Path, notes: list[str]
) -> list[Full]:
    empty = [each for each in found if isinstance(each, EmptyTable)]
    if len(empty) == len(found):
        raise empty[0] if empty else InputError(f"{Path(files.absolute(file)).name} is empty.")
    notes += [f"Passed over: {error}" for error in empty]
    return [each for each in found if not isinstance(each, EmptyTable)]


def _as_table(source: SourceFile, unpacker: Unpacker) -> SourceFile:
    if source.form == "html":
        raise EmptyTable(f"{source.name} is a web page, not a table.")
    if source.form == "edifact":
        return convert_mscons(source, unpacker.new_path())
    if source.form == "xml":
        return convert_green_button(source, unpacker.new_path(), unpacker.sample)
    if source.form == "text" and (delimiter := nem12_delimiter(source)):
        return convert_nem12(source, delimiter, unpacker.new_path())
    return source


def resolve_across_files(
    plans: Sequence[Plan],
    mapping: Mapping,
    progress: Progress = silent,
    backend: Backend | None = None,
) -> list[Plan]:
    """Fill in each plan's unit and order of dates, which depend on the other files."""
    dated = {plan.time is not None: plan.name for plan in plans}
    if len(dated) > 1:
        raise InputError(f"{dated[True]} has dates and {dated[False]} none. Import them apart.")
    if False in dated and mapping.period == "week":
        raise InputError(f"{dated[False]} has no dates, so its days cannot be put into weeks.")
    plans = with_units(plans, mapping)
    unsure = [pair for pair in enumerate(plans) if pair[1].has_loose_dates and not mapping.dates]
    if unsure and backend and not backend.shares_memory:
        # Settling a file's dates may take all of its rows, which the driver must not read.
        by_number = backend.run(_CheckDates(), unsure, progress)
    else:
        by_number = {number: _evidence(plan, progress) for number, plan in unsure}
    found = [by_number.get(number, DateEvidence()) for number in range(len(plans))]
    return _with_date_orders(plans, found, mapping)


class _CheckDates:
    stage = "Checking the dates"

    def start(self) -> dict[int, DateEvidence]:
        return {}

    def add(self, found: dict[int, DateEvidence], item: tuple[int, Plan], /) -> None:
        found[item[0]] = _evidence(item[1], silent)

    def merge(
        self, found: dict[int, DateEvidence], other: dict[int, DateEvidence], /
    ) -> dict[int, DateEvidence]:
        return found | other


def _with_date_orders(plans: list[Plan], found: list[DateEvidence], mapping: Mapping) -> list[Plan]:
    orders: dict[tuple[str, ...], set[DateOrder]] = {}
    for plan, evidence in zip(plans, found, strict=True):
        if evidence.order:
            orders.setdefault(plan.table.columns, set()).add(evidence.order)
    settled = []
    for plan, evidence in zip(plans, found, strict=True):
        # Files with the same header come from the same system.
        alike = orders.get(plan.table.columns, set())
        fallback = next(iter(alike)) if len(alike) == 1 and not evidence.day_first else None
        settled.append(replace(plan, dates=date_order(evidence, mapping, plan.name, fallback)))
    return settled


def date_order(
    evidence: DateEvidence, mapping: Mapping, name: str, fallback: DateOrder | None = None
) -> DateOrder | None:
    """Whether the day or the month comes first; None if it makes no difference."""
    order = mapping.dates or evidence.order or fallback
    if order or not (evidence.doubtful or evidence.day_first):
        return order
    problem = f"its dates, such as {evidence.doubtful}, can be read either way"
    if evidence.day_first:
        problem = f"it has both {evidence.day_first} and {evidence.month_first}"
    raise open_question(
        "dates", f"{name}: {problem}. Does the day or the month come first?", evidence.choices
    )


def _evidence(plan: Plan, progress: Progress) -> DateEvidence:
    """Read on only for as long as the order is in doubt."""
    evidence = DateEvidence()
    assert plan.time
    evidence.add(date_texts(plan.table.head(), plan.time))
    for piece in plan.spans:
        if evidence.day_first or evidence.month_first:
            break
        progress(f"Checking the dates of {plan.name}", 0.0)
        for block in plan.table.blocks(piece, plan.values):
            evidence.add(date_texts(block.cells, plan.time))
    return evidence


@dataclass(frozen=True)
class InspectedTable:
    table: SourceTable
    spans: tuple[tuple[int, int], ...]
    plan: Plan | None = None
    # Why it has no plan, and whether its times may only have gone unrecognised.
    problem: NoReadings | None = None
    doubtful: bool = False


TablesByFile = dict[int, list[InspectedTable | EmptyTable]]


@dataclass(frozen=True)
class InspectFiles:
    unpacker: Unpacker
    mapping: Mapping
    earlier: tuple[Plan, ...] = ()
    stage = "Opening the files"

    def start(self) -> TablesByFile:
        return {}

    def add(self, found: TablesByFile, item: tuple[int, ListedFile], /) -> None:
        number, member = item
        found[number], plans, usual = [], list(self.earlier), _usual(self.earlier)
        # An unpacker keeps count of one file's bytes, so threads cannot share it.
        for opened in open_member(member, replace(self.unpacker), usual.table if usual else None):
            inspected = opened if isinstance(opened, EmptyTable) else self._inspect(*opened, plans)
            found[number].append(inspected)
            plans += _plans([inspected])

    def merge(self, found: TablesByFile, other: TablesByFile, /) -> TablesByFile:
        return found | other

    def _inspect(self, table: SourceTable, head: Head, earlier: Sequence[Plan]) -> InspectedTable:
        if _is_declared_table(self.mapping):
            return InspectedTable(table, tuple(table.pieces()))
        try:
            plan = _plan(table, head, _usual(earlier), self.mapping)
        except NoReadings as problem:
            # Its traceback would keep the head in memory.
            bare = problem.with_traceback(None)
            return InspectedTable(
                table, tuple(table.pieces()), None, bare, _may_hold_readings(head)
            )
        return InspectedTable(table, plan.spans, plan)


def inspect_files(
    files: Paths,
    unpacker: Unpacker,
    mapping: Mapping,
    notes: list[str],
    backend: Backend,
    progress: Progress = silent,
) -> tuple[list[Plan], list[InspectedTable]]:
    """The plans for the tables of readings; or none, and the parts of a plain table."""
    if mapping.samples_by and not _is_declared_table(mapping):
        raise InputError("Only the rows of a plain table can be samples of one case.")
    listed = [unpacker.members(file) for file in files]
    members = list(enumerate(member for of_file in listed for member in of_file))
    job, found = InspectFiles(unpacker, mapping), TablesByFile()
    for item in members[:FIRST_FILES]:
        progress(job.stage, 0.0)
        job.add(found, item)
        job = replace(job, earlier=(*job.earlier, *_plans(found[item[0]]))[-AGREEING_FILES:])
    if others := members[FIRST_FILES:]:
        job = replace(job, unpacker=replace(unpacker, progress=silent))
        found |= backend.run(job, others, progress)
    in_order = (found[number] for number, _ in members)
    by_file = [
        without_empty([each for _ in of_file for each in next(in_order)], file, notes)
        for file, of_file in zip(files, listed, strict=True)
    ]
    tables = [each for of_file in by_file for each in of_file]
    # Every file must have readings, though not every sheet or member.
    if lacking := next((of_file for of_file in by_file if not _plans(of_file)), None):
        if problem := lacking[-1].problem:
            _check_is_table(problem, tables, mapping)
        return [], tables
    notes += [
        f"Passed over: {each.table.name} holds no readings." for each in tables if not each.plan
    ]
    return _plans(tables), []


def _is_declared_table(mapping: Mapping) -> bool:
    return mapping.layout == "table" or bool(mapping.samples_by and not mapping.layout)


def _plans(tables: Sequence[InspectedTable | EmptyTable]) -> list[Plan]:
    return [each.plan for each in tables if isinstance(each, InspectedTable) and each.plan]


def _usual(plans: Sequence[Plan]) -> Plan | None:
    """The last plan, if enough of those before it agree with it."""
    shapes = [
        (plan.table.columns, plan.time, plan.series, plan.meter, [*plan.labels], plan.extras)
        for plan in plans[-AGREEING_FILES:]
        if not plan.is_standard
    ]
    return plans[-1] if shapes and shapes.count(shapes[0]) == AGREEING_FILES else None


def _plan(table: SourceTable, head: Head, usual: Plan | None, mapping: Mapping) -> Plan:
    if usual and usual.table.columns == table.columns:
        return fit_plan(usual, table, head, mapping)
    chosen = mapping.time or mapping.value or mapping.meter
    is_known = table.source.form in STANDARDS or set(mapping.time) & set(table.columns)
    if table.source.within and chosen and not is_known:
        # A cover sheet is told by having no times, not by lacking the chosen columns.
        find_times(table, head, Mapping(), set())
    return make_plan(table, head, mapping)


def _check_is_table(
    problem: NoReadings, tables: Sequence[InspectedTable], mapping: Mapping
) -> None:
    """No readings were found, but their times may only have gone unrecognised."""
    alike = len({frozenset(each.table.columns) for each in tables}) == 1
    if not alike or mapping.layout or mapping.time or mapping.value or mapping.unit:
        raise problem
    if any(each.doubtful or each.plan for each in tables):
        raise open_question(
            "layout",
            f"{problem} Is it a plain table without curves, or readings whose time columns "
            "need naming?",
            ("table", "readings"),
        )


def _may_hold_readings(head: Head) -> bool:
    def may_tell(column: str) -> bool:
        if any(
            says(column)
            for says in (is_time_word, vocabulary.measure_in, vocabulary.LOAD, vocabulary.VALUE)
        ):
            return True
        labels = head.coded(column).labels.drop_nulls()
        if not len(labels) or labels.str.contains(BAR, literal=True).any():
            return False
        stamp = r"^(19|20)\d{6,12}$|^1\d{9}(\d{3})?$|\d[:hT]\d\d|\d+\D+\d+\D+\d"
        written = labels.filter(~labels.str.contains(r"^[+-]?\d*[.,]\d+[eE][+-]?\d+$"))
        return bool(2 * written.str.contains(stamp).sum() > len(labels))

    columns = head.cells.column_names
    return len(columns) < LEAST_COLUMNS or any(map(may_tell, columns))
