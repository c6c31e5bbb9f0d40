"""The tables in the user's files, and what those of readings have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from engine.backends import Backend
from engine.dataset import files
from engine.errors import InputError
from engine.ingest.containers import Member, Source, Unpacker
from engine.ingest.green_button import rewrite_green_button
from engine.ingest.head import Head
from engine.ingest.mapping import DateOrder, Mapping, ask
from engine.ingest.nem12 import nem12_delimiter, rewrite_nem12
from engine.ingest.opening import open_like, open_table
from engine.ingest.plan import (
    Plan,
    with_units,
)
from engine.ingest.stamps import DateEvidence
from engine.ingest.tables import EmptyTable, Table
from engine.ingest.time_columns import date_texts
from engine.progress import Progress, silent

Files = Sequence[str | Path]
Opened = tuple[Table, Head]
Full = TypeVar("Full")
# Enough for the decimal mark and the form of the dates.
SHORT_HEAD_BYTES = 2**13


def open_tables(file: str | Path, unpacker: Unpacker, notes: list[str]) -> list[Opened]:
    """Every table of a file. Members and sheets that hold none are passed over."""
    found = [each for member in unpacker.members(file) for each in open_member(member, unpacker)]
    return without_empty(found, file, notes)


def open_member(
    member: Member, unpacker: Unpacker, like: Table | None = None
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


def _as_table(source: Source, unpacker: Unpacker) -> Source:
    if source.form == "xml":
        return rewrite_green_button(source, unpacker.new_path(), unpacker.sample)
    if source.form == "text" and (delimiter := nem12_delimiter(source)):
        return rewrite_nem12(source, delimiter, unpacker.new_path())
    return source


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
    assert plan.time
    evidence.add(date_texts(plan.table.head(), plan.time))
    for piece in plan.spans:
        if evidence.day_first or evidence.month_first:
            break
        progress(f"Checking the dates of {plan.name}", 0.0)
        for block in plan.table.blocks(piece, plan.values):
            evidence.add(date_texts(block.cells, plan.time))
    return evidence
