"""Open the files and find how each table is read: as readings, or as part of a plain table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.backends import Backend
from engine.errors import InputError
from engine.ingest import words
from engine.ingest.cells import BAR
from engine.ingest.containers import Member, Unpacker
from engine.ingest.head import Head
from engine.ingest.mapping import Mapping, ask
from engine.ingest.plan import STANDARDS, NoReadings, Plan, find_times, fit_plan, make_plan
from engine.ingest.sources import Files, open_member, without_empty
from engine.ingest.tables import EmptyTable, Table
from engine.ingest.time_columns import is_time_word
from engine.progress import Progress, silent

# Of thousands of files from one system, only the first few need to be studied in full.
AGREEING_FILES = 10
# The caller opens these itself, to learn what is usual. The workers open the others.
FIRST_FILES = 12
LEAST_COLUMNS = 3


@dataclass(frozen=True)
class Studied:
    table: Table
    spans: tuple[tuple[int, int], ...]
    plan: Plan | None = None
    # Why it has no plan, and whether its times may only have gone unrecognised.
    problem: NoReadings | None = None
    doubtful: bool = False


Found = dict[int, list[Studied | EmptyTable]]


@dataclass(frozen=True)
class StudyFiles:
    unpacker: Unpacker
    mapping: Mapping
    earlier: tuple[Plan, ...] = ()
    stage = "Opening the files"

    def start(self) -> Found:
        return {}

    def add(self, found: Found, item: tuple[int, Member], /) -> None:
        number, member = item
        found[number], plans, usual = [], list(self.earlier), _usual(self.earlier)
        # An unpacker keeps count of one file's bytes, so threads cannot share it.
        for opened in open_member(member, replace(self.unpacker), usual.table if usual else None):
            studied = opened if isinstance(opened, EmptyTable) else self._study(*opened, plans)
            found[number].append(studied)
            plans += _plans([studied])

    def merge(self, found: Found, other: Found, /) -> Found:
        return found | other

    def _study(self, table: Table, head: Head, earlier: Sequence[Plan]) -> Studied:
        if _is_declared_table(self.mapping):
            return Studied(table, tuple(table.pieces()))
        try:
            plan = _plan(table, head, _usual(earlier), self.mapping)
        except NoReadings as problem:
            # Its traceback would keep the head in memory.
            bare = problem.with_traceback(None)
            return Studied(table, tuple(table.pieces()), None, bare, _may_hold_readings(head))
        return Studied(table, plan.spans, plan)


def study_files(
    files: Files,
    unpacker: Unpacker,
    mapping: Mapping,
    notes: list[str],
    backend: Backend,
    progress: Progress = silent,
) -> tuple[list[Plan], list[Studied]]:
    """The plans for the tables of readings; or none, and the parts of a plain table."""
    if mapping.samples_by and not _is_declared_table(mapping):
        raise InputError("Only the rows of a plain table can be samples of one case.")
    listed = [unpacker.members(file) for file in files]
    members = list(enumerate(member for of_file in listed for member in of_file))
    job, found = StudyFiles(unpacker, mapping), Found()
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


def _plans(tables: Sequence[Studied | EmptyTable]) -> list[Plan]:
    return [each.plan for each in tables if isinstance(each, Studied) and each.plan]


def _usual(plans: Sequence[Plan]) -> Plan | None:
    """The last plan, if enough of those before it agree with it."""
    shapes = [
        (plan.table.columns, plan.time, plan.values, plan.meter, plan.registers, plan.extras)
        for plan in plans[-AGREEING_FILES:]
        if not plan.is_standard
    ]
    return plans[-1] if shapes and shapes.count(shapes[0]) == AGREEING_FILES else None


def _plan(table: Table, head: Head, usual: Plan | None, mapping: Mapping) -> Plan:
    if usual and usual.table.columns == table.columns:
        return fit_plan(usual, table, head, mapping)
    chosen = mapping.time or mapping.value or mapping.meter
    is_known = table.source.form in STANDARDS or set(mapping.time) & set(table.columns)
    if table.source.within and chosen and not is_known:
        # A cover sheet is told by having no times, not by lacking the chosen columns.
        find_times(table, head, Mapping(), set())
    return make_plan(table, head, mapping)


def _check_is_table(problem: NoReadings, tables: Sequence[Studied], mapping: Mapping) -> None:
    """No readings were found, but their times may only have gone unrecognised."""
    alike = len({frozenset(each.table.columns) for each in tables}) == 1
    if not alike or mapping.layout or mapping.time or mapping.value or mapping.unit:
        raise problem
    if any(each.doubtful or each.plan for each in tables):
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
