"""From the user's files to a plan for each table of readings in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from engine.backends import Backend
from engine.errors import InputError
from engine.ingest.containers import Source, Unpacker
from engine.ingest.green_button import rewrite_green_button
from engine.ingest.head import Head
from engine.ingest.mapping import DateOrder, Mapping, ask
from engine.ingest.nem12 import nem12_delimiter, rewrite_nem12
from engine.ingest.plan import (
    STANDARDS,
    NoReadings,
    Plan,
    find_times,
    fit_plan,
    make_plan,
    with_units,
)
from engine.ingest.stamps import DateEvidence
from engine.ingest.tables import EmptyTable, Table, open_table
from engine.ingest.time_columns import date_texts
from engine.progress import Progress, silent

Files = Sequence[str | Path]
Opened = tuple[Table, Head]
AGREEING_FILES = 10


def open_tables(file: str | Path, unpacker: Unpacker, notes: list[str]) -> Iterator[Opened]:
    """Every table of a file. Members and sheets that hold none are passed over."""
    failures = []
    sources = unpacker.open(file)
    for source in sources:
        try:
            table = open_table(_as_table(source, unpacker))
            yield table, Head(table.name, table.head())
        except EmptyTable as error:
            failures.append(error)
    if len(failures) == len(sources):
        raise failures[0]
    notes += [f"Passed over: {error}" for error in failures]


def _as_table(source: Source, unpacker: Unpacker) -> Source:
    if source.form == "xml":
        return rewrite_green_button(source, unpacker.new_path(), unpacker.sample)
    if source.form == "text" and (delimiter := nem12_delimiter(source)):
        return rewrite_nem12(source, delimiter, unpacker.new_path())
    return source


def make_plans(files: Iterable[Iterable[Opened]], mapping: Mapping, notes: list[str]) -> list[Plan]:
    """A plan for each table of readings. Every file must have one."""
    plans: list[Plan] = []
    for tables in files:
        before, failures = len(plans), []
        for table, head in tables:
            try:
                plans.append(_next_plan(plans, table, head, mapping))
            except NoReadings as error:
                failures.append((table.name, error))
        if len(plans) == before:
            raise failures[-1][1]
        notes += [f"Passed over: {name} holds no readings." for name, _ in failures]
    return plans


def _next_plan(plans: list[Plan], table: Table, head: Head, mapping: Mapping) -> Plan:
    """Of thousands of files from one system, only the first few need to be studied."""
    shapes = [
        (plan.table.columns, plan.time, plan.values, plan.meter, plan.registers, plan.extras)
        for plan in plans[-AGREEING_FILES:]
        if not plan.is_standard
    ]
    if len(shapes) == AGREEING_FILES and len(set(shapes)) == 1 and shapes[0][0] == table.columns:
        return fit_plan(plans[-1], table, head, mapping)
    if table.source.within and (mapping.time or mapping.value or mapping.meter):
        # A cover sheet is told by having no times, not by lacking the chosen columns.
        _check_has_times(table, head, mapping)
    return make_plan(table, head, mapping)


def _check_has_times(table: Table, head: Head, mapping: Mapping) -> None:
    if table.source.form not in STANDARDS and not set(mapping.time) & set(table.columns):
        find_times(table, head, Mapping(), set())


def settle(
    plans: Sequence[Plan],
    mapping: Mapping,
    progress: Progress = silent,
    backend: Backend | None = None,
) -> list[Plan]:
    """Decide what the files have in common."""
    dated = {plan.time is not None: plan.name for plan in plans}
    if len(dated) > 1:
        raise InputError(f"{dated[True]} has dates and {dated[False]} none. Import them apart.")
    if False in dated and mapping.period == "week":
        raise InputError(f"{dated[False]} has no dates, so its days cannot be put into weeks.")
    plans = with_units(plans, mapping)
    if mapping.dates:
        found = [DateEvidence() for _ in plans]
    elif backend and not backend.shares_memory:
        # Settling a file's dates may take all of its rows, which the driver must not read.
        by_number = backend.run(_CheckDates(), list(enumerate(plans)), progress)
        found = [by_number[number] for number in range(len(plans))]
    else:
        found = [_evidence(plan, progress) for plan in plans]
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
    """None if the order makes no difference."""
    order = mapping.dates or evidence.order or fallback
    if order or not (evidence.doubtful or evidence.day_first):
        return order
    problem = f"its dates, such as {evidence.doubtful}, can be read either way"
    if evidence.day_first:
        problem = f"it has both {evidence.day_first} and {evidence.month_first}"
    raise ask(
        "dates", f"{name}: {problem}. Does the day or the month come first?", evidence.choices
    )


def _evidence(plan: Plan, progress: Progress) -> DateEvidence:
    """Read on only for as long as the order is in doubt."""
    evidence = DateEvidence()
    if plan.time is None or plan.is_standard:
        return evidence
    first = date_texts(plan.table.head(), plan.time)
    evidence.add(first)
    for piece in plan.table.pieces():
        if not first or evidence.day_first or evidence.month_first:
            break
        progress(f"Checking the dates of {plan.name}", 0.0)
        for block in plan.table.blocks(piece, plan.values):
            evidence.add(date_texts(block.cells, plan.time))
    return evidence
