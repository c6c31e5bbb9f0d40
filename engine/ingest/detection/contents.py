"""Open the files, and tell the tables of readings from those that describe meters or days.

A member of an archive, a file in a folder and a sheet of a workbook are tables like any other.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from engine.backends import Backend
from engine.backends.base import MergingPass
from engine.errors import InputError
from engine.ingest.detection.cancellations import Cancellation, cancellations_in, cancelled_messages
from engine.ingest.detection.head import Head
from engine.ingest.detection.layouts import NoReadings, check_columns, find_times
from engine.ingest.detection.plan import (
    STANDARDS,
    Plan,
    fit_plan,
    make_plan,
)
from engine.ingest.detection.sources import (
    Opened,
    Paths,
    distinctly_named,
    open_member,
    open_tables,
    without_empty,
)
from engine.ingest.detection.time_columns import TimeColumns, is_time_word
from engine.ingest.formats.containers import ListedFile, SourceFile, Unpacker
from engine.ingest.formats.header import stated_measure
from engine.ingest.formats.mscons import NothingStands, convert_mscons
from engine.ingest.formats.table import EmptyTable, SourceTable, open_table
from engine.ingest.mapping import FileScope, Holds, Mapping, OpenQuestion, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import BAR
from engine.progress import Progress, silent

# Of thousands of files from one system, only the first few need to be inspected in full.
AGREEING_FILES = 10
# The caller opens these itself, to learn what is usual. The workers open the others.
FIRST_FILES = 12
LEAST_COLUMNS = 3


@dataclass(frozen=True)
class Signs:
    """What a table shows by itself of what it holds."""

    # "load" for readings, "context" for series of other things such as the weather, "series"
    # for numbers that could be either, and "untimed" for a table without times of day.
    kind: Literal["load", "context", "series", "untimed"]
    # The columns of numbers that may be readings, and the column that may name meters.
    series: frozenset[str] = frozenset()
    ids: str | None = None
    says_load: bool = False

    @property
    def may_be_readings(self) -> bool:
        return self.kind in ("load", "series")

    def is_like(self, other: "Signs") -> bool:
        """Whether the two have the same meters or series, or are both one meter's export."""
        if self.ids or other.ids:
            return self.ids == other.ids or bool(self.ids and other.ids and self.says_load)
        return bool(self.series & other.series) or len(self.series) == 1


@dataclass(frozen=True)
class InspectedTable:
    table: SourceTable
    spans: tuple[tuple[int, int], ...]
    signs: Signs
    # None while it is in doubt.
    holds: Holds | None = None
    # How it would be read if it held readings, or why it could not be.
    plan: Plan | None = None
    problem: InputError | None = None
    # Whether it may have times that have gone unrecognised.
    doubtful: bool = False


@dataclass(frozen=True)
class Contents:
    """Every table of the files, in order, with what it holds."""

    tables: list[InspectedTable]
    mapping: Mapping
    attribute_tables: list[Opened]
    cancellations: Sequence[Cancellation] = ()

    def holding(self, holds: Holds | None) -> list[InspectedTable]:
        return [each for each in self.tables if each.holds == holds]

    def plans(self) -> list[Plan]:
        """A plan for each table of readings, or none if they are the parts of a plain table."""
        for each in self.holding(None):
            text = f"Does {each.table.name} hold readings, or describe the days, as weather does?"
            raise open_question("holds", text).about(FileScope(each.table.header_key))
        check_columns([each.table for each in self.tables], self.mapping)
        if not (tables := self.holding("readings")):
            cause = " Their messages are cancelled, or cancel others." * bool(self.cancellations)
            raise InputError(f"There are no files of readings to import.{cause}")
        for each in tables:
            if isinstance(each.problem, NoReadings):
                _check_is_table(each.problem, tables, self.mapping)
                return []
            if isinstance(each.problem, OpenQuestion):
                raise each.problem.about(FileScope(each.table.header_key))
            if each.problem:
                raise each.problem
        return _plans(tables)


TablesByFile = dict[int, list[InspectedTable | EmptyTable]]


@dataclass(frozen=True)
class InspectFiles(MergingPass):
    unpacker: Unpacker
    mapping: Mapping
    earlier: tuple[InspectedTable, ...] = ()
    stage = "Opening the files"

    def start(self) -> TablesByFile:
        return {}

    def add(self, found: TablesByFile, item: tuple[int, ListedFile], /) -> None:
        number, member = item
        found[number], earlier, usual = [], list(self.earlier), _usual(self.earlier)
        # An unpacker keeps count of one file's bytes, so threads cannot share it.
        for table in open_member(member, replace(self.unpacker), usual.table if usual else None):
            if isinstance(table, EmptyTable):
                found[number].append(table)
            else:
                found[number].append(inspected := self._inspect(table, _usual(earlier)))
                earlier += _planned([inspected])

    def standing(
        self, found: Sequence[InspectedTable | EmptyTable], cancelled: set[tuple[str, int]]
    ) -> list[InspectedTable | EmptyTable]:
        """Convert again the files that have cancelled messages. Those left bare are dropped."""
        kept: list[InspectedTable | EmptyTable] = []
        for each in (each for each in found if not isinstance(each, NothingStands)):
            source = _source_of(each)
            if source and source.interchange and cancelled.intersection(source.interchange.sent):
                original = replace(source, path=source.interchange.path)
                with suppress(NothingStands):
                    source = convert_mscons(original, self.unpacker.new_path(), cancelled)
                    kept.append(self._inspect(open_table(source), None))
            else:
                kept.append(each)
        return kept

    def _inspect(self, table: SourceTable, usual: InspectedTable | None) -> InspectedTable:
        own = self.mapping.for_table(table.name, table.header_key)
        holds = self.mapping.choices_for(table.name, table.header_key).holds
        if _is_declared_table(self.mapping) or holds in ("attributes", "nothing"):
            return InspectedTable(table, tuple(table.pieces()), Signs("untimed"), holds)
        if (
            usual
            and usual.plan
            and (usual.table.columns, usual.plan.mapping) == (table.columns, own)
        ):
            fitted = fit_plan(usual.plan, table, None, own)
            return InspectedTable(table, fitted.spans, usual.signs, holds, fitted)
        head, plan, problem = Head(table.name, table.head()), None, None
        try:
            plan = replace(make_plan(table, head, own), mapping=own)
        except InputError as error:
            # Its traceback would keep the head in memory.
            problem = error.with_traceback(None)
        signs = signs_of(table, head, plan)
        is_timed = bool(plan) or isinstance(problem, OpenQuestion)
        if is_timed and (own.value or signs.kind == "untimed"):
            # It has the columns that the user has named.
            signs = replace(signs, kind="load")
        doubtful = isinstance(problem, NoReadings) and _may_hide_times(head)
        spans = plan.spans if plan else tuple(table.pieces())
        return InspectedTable(table, spans, signs, holds, plan, problem, doubtful)


def inspect_files(
    files: Paths,
    attribute_files: Paths,
    unpacker: Unpacker,
    mapping: Mapping,
    notes: list[str],
    backend: Backend,
    progress: Progress = silent,
    earlier: Sequence[Cancellation] = (),
) -> Contents:
    """`earlier` are the cancellations in a dataset that these files are added to."""
    if mapping.samples_by and not _is_declared_table(mapping):
        raise InputError("Only the rows of a plain table can be samples of one case.")
    files, attribute_files = distinctly_named(files, attribute_files)
    given = [table for file in attribute_files for table in open_tables(file, unpacker, notes)]
    listed = [unpacker.members(file) for file in files]
    members = list(enumerate(member for of_file in listed for member in of_file))
    job, found = InspectFiles(unpacker, mapping), TablesByFile()
    for item in members[:FIRST_FILES]:
        progress(job.stage, 0.0)
        job.add(found, item)
        job = replace(job, earlier=(*job.earlier, *_planned(found[item[0]]))[-AGREEING_FILES:])
    if others := members[FIRST_FILES:]:
        job = replace(job, unpacker=replace(unpacker, progress=silent))
        found = found | backend.run(job, others, progress)
    sources = [*filter(None, (_source_of(each) for at, _ in members for each in found[at]))]
    cancellations = [*earlier, *cancellations_in(sources)]
    cancelled = cancelled_messages(sources, cancellations, notes)
    in_order = (found[number] for number, _ in members)
    tables: list[InspectedTable] = []
    for file, of_file in zip(files, listed, strict=True):
        own = [each for _ in of_file for each in next(in_order)]
        if (standing := job.standing(own, cancelled)) or not own:
            tables += without_empty(standing, file, notes)
    tables = _sorted_out(tables, mapping)
    for table, _ in given:
        is_unwanted = mapping.choices_for(table.name, table.header_key).holds == "nothing"
        holds: Holds = "nothing" if is_unwanted else "attributes"
        tables.append(InspectedTable(table, (), Signs("untimed"), holds))
    notes += [f"Passed over, as chosen: {t.table.name}." for t in tables if t.holds == "nothing"]
    attribute_tables = (each.table for each in tables if each.holds == "attributes")
    opened = [(table, Head(table.name, table.head())) for table in attribute_tables]
    return Contents(tables, mapping, opened, cancellations)


def _source_of(found: InspectedTable | EmptyTable) -> SourceFile | None:
    if isinstance(found, InspectedTable):
        return found.table.source
    return found.source if isinstance(found, NothingStands) else None


def signs_of(table: SourceTable, head: Head, plan: Plan | None = None) -> Signs:
    if table.source.form in STANDARDS:
        return Signs("load")
    try:
        time, slots = (plan.time, plan.slots) if plan else find_times(table, head, Mapping(), ())
    except InputError:
        return Signs("untimed")
    if slots or time is None:
        return Signs("load")
    others = [name for name in table.columns if name not in time.names]
    ranked = [
        (vocabulary.meter_rank(name), name) for name in others if _may_be_ids(head, name, time)
    ]
    ids = min(((rank, name) for rank, name in ranked if rank is not None), default=(0, None))[1]
    numeric = [name for name in others if name != ids and head.holds_numbers(name)]
    series = [name for name in numeric if not vocabulary.is_other_quantity(name)]
    has_unit = any(map(vocabulary.measure_in, series)) or any(map(vocabulary.UNIT, others))
    says_load = any(vocabulary.is_load(name) or vocabulary.VALUE(name) for name in series)
    if series and (has_unit or stated_measure(table.preamble)):
        return Signs("load", frozenset(series), ids)
    is_context = not says_load and 2 * len(series) <= len(numeric)
    return Signs("context" if is_context else "series", frozenset(series), ids, says_load)


def _may_be_ids(head: Head, column: str, time: TimeColumns) -> bool:
    """A column such as `home 17` holds that home's readings, whatever its name suggests."""
    if vocabulary.meter_rank(column) is None:
        return False
    if not head.holds_numbers(column):
        return True
    labels, has_others = head.labels(column), len(head.cells.columns) > len(time.names) + 1
    names_rows = len(labels) <= 2 or head.tells_apart(column, time.names)
    return has_others and names_rows and all(map(str.isdecimal, labels))


def _sorted_out(tables: list[InspectedTable], mapping: Mapping) -> list[InspectedTable]:
    """Say what each table holds. Series that are unlike the readings stay in doubt."""
    possible = [each for each in tables if each.holds in (None, "readings")]
    known = [each for each in possible if each.holds or each.signs.kind == "load"]
    # Failing any that plainly holds readings, the likeliest table sets the pattern for them.
    for kind in ("series", "context"):
        of_kind = [each for each in possible if each.signs.kind == kind]
        if of_kind and not known:
            known = [max(of_kind, key=lambda each: (bool(each.signs.ids), each.spans[-1][1]))]
    headers, patterns = {each.table.columns for each in known}, {each.signs for each in known}

    def holds(each: InspectedTable) -> Holds | None:
        if not known or each.table.columns in headers:
            return "readings"
        if each.signs.kind == "context" and not any(
            signs.kind == "load" or signs.ids for signs in patterns
        ):
            # Only words speak against it, and no unit speaks for the others.
            return mapping.holds
        if not each.signs.may_be_readings:
            return "attributes"
        return "readings" if any(map(each.signs.is_like, patterns)) else mapping.holds

    return [replace(each, holds=each.holds or holds(each)) for each in tables]


def _is_declared_table(mapping: Mapping) -> bool:
    return mapping.layout == "table" or bool(mapping.samples_by and not mapping.layout)


def _planned(tables: Sequence[InspectedTable | EmptyTable]) -> list[InspectedTable]:
    return [each for each in tables if isinstance(each, InspectedTable) and each.plan]


def _plans(tables: Sequence[InspectedTable]) -> list[Plan]:
    return [each.plan for each in tables if each.plan]


def _usual(tables: Sequence[InspectedTable]) -> InspectedTable | None:
    """The last table, if the plans of enough of those before it agree with its own."""
    shapes = [
        (plan.table.columns, plan.time, plan.series, plan.meter, [*plan.labels], plan.extras)
        for plan in _plans(tables[-AGREEING_FILES:])
        if not plan.is_standard
    ]
    return tables[-1] if shapes and shapes.count(shapes[0]) == AGREEING_FILES else None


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


def _may_hide_times(head: Head) -> bool:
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
