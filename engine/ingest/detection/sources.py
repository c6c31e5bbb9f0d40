"""The tables in the user's files, and what those of readings have in common."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TypeVar

from engine.backends import Backend
from engine.backends.base import MapPass
from engine.errors import InputError
from engine.ingest.detection.head import Head
from engine.ingest.detection.layouts import by_column
from engine.ingest.detection.plan import Plan
from engine.ingest.detection.time_columns import date_texts
from engine.ingest.formats.containers import ListedFile, NamedFile, SourceFile, Unpacker, named_file
from engine.ingest.formats.green_button import convert_green_button
from engine.ingest.formats.mscons import convert_mscons
from engine.ingest.formats.nem12 import convert_nem12, nem12_delimiter
from engine.ingest.formats.sections import flatten_sections
from engine.ingest.formats.stamp_headers import unpivot
from engine.ingest.formats.table import EmptyTable, SourceTable, open_like, open_table
from engine.ingest.mapping import DateOrder, FileScope, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.date_order import DateEvidence
from engine.progress import Progress, silent

Paths = Sequence[str | Path | NamedFile]
Opened = tuple[SourceTable, Head]
Full = TypeVar("Full")


@contextmanager
def sampler(encoding: str | None = None) -> Iterator[Unpacker]:
    """An unpacker that takes only the start of each file."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Unpacker(Path(scratch), sample=True, encoding=encoding)


def distinctly_named(*lists: Paths) -> list[list[NamedFile]]:
    """Number the files that share a name, so that messages and choices can tell them apart."""
    seen, result = Counter[str](), [[named_file(file) for file in files] for files in lists]
    for files in result:
        for at, file in enumerate(files):
            seen[file.name] += 1
            if seen[file.name] > 1:
                files[at] = file._replace(name=f"{file.name} ({seen[file.name]})")
    return result


def open_tables(file: str | Path | NamedFile, unpacker: Unpacker, notes: list[str]) -> list[Opened]:
    """Every table of a file. Members and sheets that hold none are passed over."""
    found = [each for member in unpacker.members(file) for each in open_member(member, unpacker)]
    return [(table, Head(table.name, table.head())) for table in without_empty(found, file, notes)]


def open_member(
    member: ListedFile, unpacker: Unpacker, like: SourceTable | None = None
) -> Iterator[SourceTable | EmptyTable]:
    """Tables that start as `like` does are opened more quickly."""
    path = member[0].path
    if path not in unpacker.done:
        unpacker.done[path] = unpacker.unpack(member)
    sources = unpacker.done[path]
    for at, source in enumerate(sources):
        try:
            if not (table := like and open_like(source, like)):
                sources[at] = _as_table(source, unpacker)
                table = unpivot(open_table(sources[at]))
            table.first_piece()
            yield table
        except EmptyTable as error:
            yield error


def without_empty(
    found: Sequence[Full | EmptyTable], file: str | Path | NamedFile, notes: list[str]
) -> list[Full]:
    empty = [each for each in found if isinstance(each, EmptyTable)]
    if len(empty) == len(found):
        raise empty[0] if empty else InputError(f"{named_file(file).name} is empty.")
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
    return flatten_sections(source, unpacker.new_path()) if source.form == "text" else source


def resolve_across_files(
    plans: Sequence[Plan],
    mapping: Mapping,
    progress: Progress = silent,
    backend: Backend | None = None,
    earlier: Sequence[Plan] = (),
    last_date: date | None = None,
) -> list[Plan]:
    """Fill in each plan's unit and order of dates, which depend on the other files.

    `earlier` are the settled plans of a dataset up to `last_date` that these files are added to.
    """
    dated = {plan.time is not None: plan.name for plan in plans}
    if len(dated) > 1:
        raise InputError(f"{dated[True]} has dates and {dated[False]} none. Import them apart.")
    if False in dated and mapping.period == "week":
        raise InputError(f"{dated[False]} has no dates, so its days cannot be put into weeks.")
    _check_meter_columns(plans, earlier)
    plans = _with_units(plans, mapping, earlier)
    plans = named_after_files(plans, mapping) if mapping.meter_per_file else plans
    latest = {plan.table.columns: plan.dates for plan in earlier if plan.dates}
    plans = [replace(p, dates=p.mapping.dates or latest.get(p.table.columns)) for p in plans]
    unsure = [(at, plan) for at, plan in enumerate(plans) if plan.has_loose_dates]
    if unsure and backend and not backend.shares_memory:
        # Settling a file's dates may take all of its rows, which the driver must not read.
        by_number = backend.run(MapPass("Checking the dates", _evidence), unsure, progress)
    else:
        by_number = {number: _evidence(plan, progress) for number, plan in unsure}
    found = [by_number.get(at) or DateEvidence(plan.dates) for at, plan in enumerate(plans)]
    return _with_date_orders(plans, found, last_date)


def _check_meter_columns(plans: Sequence[Plan], earlier: Sequence[Plan]) -> None:
    """One short file whose ids are missed has too few clashes to stand out among the others."""
    ids = {plan.meter.casefold(): plan.name for plan in (*earlier, *plans) if plan.meter}
    for plan in plans:
        if plan.has_meter_ids or plan.mapping.meter is not None:
            continue
        for column in plan.extras:
            if column.casefold() in ids and column not in plan.mapping.roles:
                text = (
                    f"{column!r} tells the meters of {ids[column.casefold()]} apart, but in "
                    f"{plan.name} it does not look like ids. Which column holds the ids there?"
                )
                question = open_question("meter", text, (column, ""))
                raise question.about(FileScope(plan.table.header_key))


def _column_names(plan: Plan) -> frozenset[str]:
    """What stays of a header when its columns are moved or are written in another case."""
    return frozenset(map(str.casefold, plan.table.columns))


def _doubt_of_unit(plan: Plan) -> str:
    """Why the unit must be asked for, if it must."""
    which = "What does a reading of 1 stand for, such as kWh, 40 kWh or 0.001 W?"
    if plan.names_unit:
        factor = _multiplier(plan)
        return factor and f"{plan.name} has {factor}, which may not have been applied. {which}"
    if odd := [each.name for each in plan.series if vocabulary.is_qualified(each.name)]:
        return f"{plan.name} has {odd[0]!r}, which is no plain unit. {which}"
    return f"{plan.name} does not say what unit its readings are in."


def _multiplier(plan: Plan) -> str:
    """A transformer's ratio or the like, in a row of metadata or in a column that has no role."""
    pairs = [(row[0], cell) for row in plan.table.preamble for cell in row[1:2]]
    stated = by_column(plan.table.columns, plan.mapping.roles)
    for name in filter(vocabulary.MULTIPLIER, plan.table.columns):
        if name not in stated:
            pairs += [(name, cell) for cell in Head(plan.name, plan.table.head()).labels(name)]
    for name, cell in pairs:
        if vocabulary.MULTIPLIER(name) and re.fullmatch(r"(?!1([.,]0*)?$)[\d.,]+", cell):
            return f"{name!r} of {cell}"
    return ""


def _with_units(plans: Sequence[Plan], mapping: Mapping, earlier: Sequence[Plan]) -> list[Plan]:
    own = [mapping.choices_for(plan.name, plan.table.header_key).unit for plan in plans]
    units = units_for([plan.names_unit for plan in plans], own, mapping)
    corrected = {
        _column_names(plan): plan
        for plan in earlier
        if plan.corrected_measure and plan.corrected_measure not in plan.row_measures
    }
    result = []
    for plan, unit in zip(plans, units, strict=True):
        like = corrected.get(_column_names(plan)) if corrected and not unit else None
        if like and like.table.columns != plan.table.columns:
            problem = (
                f"{plan.name} has the columns of {like.name}, whose unit was corrected to "
                f"{like.mapping.unit}. What unit is it in?"
            )
            raise open_question("unit", problem).about(FileScope(plan.table.header_key))
        if not unit and (problem := _doubt_of_unit(plan)):
            raise open_question("unit", problem).about(FileScope(plan.table.header_key))
        unit = None if plan.is_standard else unit
        plan = replace(plan, mapping=replace(plan.mapping, unit=unit))
        if unit:
            given = vocabulary.named_measure(unit)
            if len(plan.row_measures) > 1:
                named = " and ".join(sorted(measure.name for measure in plan.row_measures))
                raise InputError(
                    f"{plan.name} has readings in {named}, so they cannot all be in {unit}. "
                    f"Choose no unit, or have {plan.unit!r} ignored."
                )
            measures = tuple(given if plan.names_unit else said or given for said in plan.measures)
            plan = replace(
                plan, measures=measures, corrected_measure=given if plan.names_unit else None
            )
        result.append(plan)
    return result


def units_for(
    names_unit: Sequence[bool], own: Sequence[str | None], mapping: Mapping
) -> list[str | None]:
    """The chosen unit of each table, given whether it names one and the choice for it alone.

    The mapping's unit goes to the tables that need it most: those with no unit at all, else
    those with no choice of their own, else all.
    """
    lacking = [not named and not unit for named, unit in zip(names_unit, own, strict=True)]
    if any(lacking):
        general = mapping.unit or mapping.default_unit
        return [general if lacks else unit for lacks, unit in zip(lacking, own, strict=True)]
    return [mapping.unit or unit if all(own) else unit or mapping.unit for unit in own]


def named_after_files(plans: Sequence[Plan], mapping: Mapping) -> list[Plan]:
    """Name each meter after its file, with only as much of the path as tells the files apart."""
    ending = r"(?i)(\.(csv|tsv|txt|xlsx?|parquet|gz|zip))+( \(\d+\))?$"
    paths = {
        plan.name: [re.sub(ending, "", part) for part in plan.name.split("/")]
        for plan in plans
        if not plan.has_meter_ids
    }
    places = {(name.partition("/")[0], parts[-1]) for name, parts in paths.items()}
    names = {name: parts[-1] for name, parts in paths.items()}
    if len(places) < len(paths) or len(set(names.values())) == 1 < len(paths):
        # Each file has a folder or a workbook of its own, and the last names say nothing.
        common = set.intersection(*map(set, paths.values()))
        own = {
            name: [part for part in parts if part not in common] for name, parts in paths.items()
        }
        names = {name: "/".join(parts) or names[name] for name, parts in own.items()}
    # Stored mappings may leave a meter out by the whole path of its file.
    whole = {name: re.sub(ending, "", name) for name in paths}
    names |= {name: path for name, path in whole.items() if path in mapping.leave_out}
    return [replace(plan, meter_id=names.get(plan.name, plan.meter_id)) for plan in plans]


def _with_date_orders(
    plans: list[Plan], found: list[DateEvidence], last_date: date | None
) -> list[Plan]:
    orders: dict[tuple[str, ...], set[DateOrder]] = {}
    pooled = {plan.table.columns: DateEvidence() for plan in plans}
    for plan, evidence in zip(plans, found, strict=True):
        pooled[plan.table.columns].texts |= evidence.texts
        pooled[plan.table.columns].short |= evidence.short
    for plan, evidence in zip(plans, found, strict=True):
        # A file of one day cannot show where its year stands, but a run of such files does.
        if evidence.short and evidence.year_leads is None:
            evidence.short = pooled[plan.table.columns].short
        if evidence.order:
            orders.setdefault(plan.table.columns, set()).add(evidence.order)
    settled = []
    for plan, evidence in zip(plans, found, strict=True):
        # Files with the same header come from the same system, though its settings may change.
        alike, fallback = orders.get(plan.table.columns), evidence.expected
        if alike:
            fallback = next(iter(alike)) if len(alike) == 1 else None
        elif fallback and last_date:
            is_doubted = pooled[plan.table.columns].continues_otherwise(fallback, last_date)
            fallback = None if is_doubted else fallback
        if fallback and (evidence.day_first or evidence.scatters(fallback)):
            fallback = None
        settled.append(
            replace(plan, dates=date_order(evidence, plan.mapping, plan.table, fallback))
        )
    return settled


def date_order(
    evidence: DateEvidence, mapping: Mapping, table: SourceTable, fallback: DateOrder | None = None
) -> DateOrder | None:
    """Whether the day, the month or the year comes first; None if it makes no difference."""
    if evidence.order == "ymd":
        return "ymd"
    if evidence.year_leads and not mapping.dates:
        text = f"{table.name}: does the year come first in dates such as {min(evidence.short)}?"
        raise open_question("dates", text, ("ymd", "dmy", "mdy")).about(FileScope(table.header_key))
    chosen, fallback = (None if each == "ymd" else each for each in (mapping.dates, fallback))
    # A choice may have been made for other files. It yields to dates that fit only the other
    # order, unless these would scatter the rest over the months, as a slip of the pen does.
    shown = evidence.order
    if shown and chosen and evidence.scatters(shown):
        shown = None
    order = shown or chosen or fallback
    if order or not (evidence.doubtful or evidence.day_first):
        return order
    problem = f"its dates, such as {evidence.doubtful}, can be read either way"
    if evidence.day_first:
        problem = f"it has both {evidence.day_first} and {evidence.month_first}"
    raise open_question(
        "dates", f"{table.name}: {problem}. Does the day or the month come first?", evidence.choices
    ).about(FileScope(table.header_key))


def _evidence(plan: Plan, progress: Progress = silent) -> DateEvidence:
    """Read on only for as long as the order is in doubt."""
    evidence = DateEvidence(plan.dates)
    assert plan.time
    evidence.add(date_texts(plan.table.head(), plan.time))
    for piece in plan.spans:
        if evidence.is_settled:
            break
        progress(f"Checking the dates of {plan.name}", 0.0)
        for block in plan.table.blocks(piece, plan.values):
            evidence.add(date_texts(block.cells, plan.time))
    return evidence
