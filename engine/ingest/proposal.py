"""A quick look at the start of the files: what they hold, what is open, and the first curves."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from engine.backends import ThreadBackend
from engine.dataset.schema import MINUTES_A_DAY
from engine.errors import InputError
from engine.ingest.detection.head import Head
from engine.ingest.detection.layouts import NoReadings, find_times
from engine.ingest.detection.plan import STANDARDS, Plan
from engine.ingest.detection.sources import (
    Opened,
    Paths,
    inspect_files,
    open_tables,
    resolve_across_files,
)
from engine.ingest.formats.containers import Unpacker
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import CHOICES, Flow, Mapping, OpenQuestion, Question, Role
from engine.ingest.outcome import describe_columns, describe_size
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import Coded
from engine.ingest.pipeline import SurveyedReadings, read_and_survey, schema_of
from engine.ingest.readings.curves import choose_readings, make_curves, make_intervals
from engine.ingest.readings.inference import FarApart
from engine.ingest.readings.spill import load
from engine.ingest.results import ColumnRole, FileDescription, Preview, PreviewCurve, Proposal
from engine.progress import silent

File = TypeVar("File", str, Path)
FIRST_ROWS = 8
PREVIEW_CURVES = 7
PREVIEW_TABLES = 8
# Of many files, so many of the first and of the last are looked at.
END_FILES = 12
# A sample may leave these fields open although the whole file decides them.
SETTLED_LATER = ("dates", "decimal", "cumulative", "step", "channel")
# An answer to one of these leaves the columns' roles as they are.
AFTER_PLANNING = ("unit", "dates", "timezone", "source_timezone", "step", "channel", "cumulative")
MAX_QUESTIONS = 12


@contextmanager
def _sampler(encoding: str | None = None) -> Iterator[Unpacker]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Unpacker(Path(scratch), sample=True, encoding=encoding)


def propose(files: Paths, attribute_files: Paths = (), mapping: Mapping | None = None) -> Proposal:
    """Raises `InputError` only for a file that cannot be opened, or a choice that cannot be met."""
    given = mapping or Mapping()
    if not files:
        raise InputError("There are no files of readings to import.")
    with _sampler(given.encoding) as unpacker:
        if len(files) > 2 * END_FILES:
            files = [*files[:END_FILES], *files[-END_FILES:]]
        tables = [table for file in files for table in open_tables(file, unpacker, [])]
        partial = len(tables) > PREVIEW_TABLES or any(table.source.partial for table, _ in tables)
        questions: list[Question] = []
        assumed, plans, surveyed = given, list[Plan](), None
        # Each question gets a provisional answer, so that the questions after it are found too.
        while surveyed is None:
            try:
                plans = plans or inspect_files(files, unpacker, assumed, [], ThreadBackend())[0]
                if not plans:
                    given = given if questions else replace(given, layout="table")
                    break
                settled = resolve_across_files(plans, assumed)[:PREVIEW_TABLES]
                surveyed = read_and_survey(
                    settled, assumed, str(unpacker.scratch), ThreadBackend(), silent
                )
            except OpenQuestion as error:
                question = error.question
                if not partial or question.field not in SETTLED_LATER:
                    questions.append(question)
                before, assumed = assumed, assumed.answered(question, _provisional(question))
                if assumed == before or len(questions) >= MAX_QUESTIONS:
                    break
                plans = plans if question.field in AFTER_PLANNING else []
            except FarApart:
                # The start of a file in no order has only a few readings of each meter.
                if not partial:
                    raise
                break
            except NoReadings as error:
                text = f"{error} Which columns tell the time?"
                questions.append(Question("time", text, error.columns))
                break
        filled = _filled(
            given, plans, surveyed, partial, {question.field for question in questions}
        )
        by_name = {plan.name: plan for plan in plans}
        preview, outcome = (
            _first_curves(surveyed, partial) if surveyed and not questions else (None, [])
        )
        return Proposal(
            files=tuple(
                _describe_readings(each, by_name.get(each[0].name), given, questions)
                for each in tables
            ),
            attribute_files=tuple(
                _describe(table, "attributes")
                for file in attribute_files
                for table in open_tables(file, unpacker, [])
            ),
            mapping=filled,
            questions=tuple(questions),
            preview=preview,
            outcome=() if questions else (*outcome, *describe_columns(plans, given)),
        )


def _provisional(question: Question) -> str:
    usual = {"unit": "kWh", "roles": "import", "timezone": "UTC", "source_timezone": "UTC"}
    return usual.get(question.field) or question.choices[0]


def split_files(files: Sequence[File]) -> tuple[list[File], list[File]]:
    """The files of readings, and the tables of attributes. What cannot be opened is the former."""
    readings: list[File] = []
    attributes: list[File] = []
    # Headers that have been found above readings, which need no second look.
    known: set[tuple[str, ...]] = set()
    with _sampler() as unpacker:
        for file in files:
            found = readings
            with suppress(InputError):
                tables = open_tables(file, unpacker, [])
                if held := [
                    t for t, head in tables if t.columns in known or _holds_readings(t, head)
                ]:
                    known.update(table.columns for table in held)
                else:
                    found = attributes
            found.append(file)
    return readings, attributes


def _holds_readings(table: SourceTable, head: Head) -> bool:
    if table.source.form in STANDARDS:
        return True
    try:
        time, slots = find_times(table, head, Mapping(), set())
    except NoReadings:
        return False
    if slots or time is None:
        return True
    numeric = [
        name for name in table.columns if name not in time.names and head.holds_numbers(name)
    ]
    possible = [name for name in numeric if not vocabulary.is_other_quantity(name)]
    plainly = any(vocabulary.is_load(name) or vocabulary.VALUE(name) for name in possible)
    return plainly or 2 * len(possible) > len(numeric)


def _describe_readings(
    opened: Opened, plan: Plan | None, given: Mapping, questions: Sequence[Question]
) -> FileDescription:
    table = opened[0]
    if plan is None:
        described = _describe(opened, "table" if given.layout == "table" else "unknown")
        if given.layout == "table":
            return described
        return replace(
            described, roles=tuple(ColumnRole(given.roles.get(c)) for c in table.columns)
        )
    roles: dict[str, Role | None] = {**plan.roles()}
    labels: dict[str, dict[str, Flow | None]] = {c: {**plan.labels[c]} for c in plan.labels}
    # The plan rests on provisional answers, which must not be shown as if they were known.
    for question in questions:
        column = question.column or ""
        if question.field in ("roles", "meter") and column in roles:
            roles[column] = None
        elif question.field == "value":
            roles |= dict.fromkeys(question.choices)
        elif column in labels:
            labels[column] |= dict.fromkeys(
                [question.label] if question.label else question.choices
            )
    shown = tuple(ColumnRole(roles[column], labels.get(column, {})) for column in table.columns)
    return replace(_describe(opened, plan.layout), roles=shown)


def _describe(opened: Opened, layout: Any) -> FileDescription:
    table, head = opened
    first = head.cells.slice(0, FIRST_ROWS)
    columns = [_shown(column) for column in first.columns]
    layout = table.source.form if table.source.form in STANDARDS else layout
    rows, roles = tuple(zip(*columns, strict=True)), (ColumnRole("attribute"),) * len(columns)
    return FileDescription(table.name, layout, table.columns, rows, roles)


def _shown(column: pa.ChunkedArray) -> list[str]:
    cells = column.to_pylist()
    if all(isinstance(cell, str) for cell in cells):
        return [cell.strip() for cell in cells]
    return Coded.of(column, keep_words=True).text().fill_null("").to_list()


def _filled(
    given: Mapping,
    plans: Sequence[Plan],
    surveyed: SurveyedReadings | None,
    partial: bool,
    asked: set[str],
) -> Mapping:
    """A field is filled only where every file gives it the same value."""
    found: dict[str, set[Any]] = {}
    for plan in plans:
        units = {measure and measure.name for measure in plan.measures}
        unit = units.pop() if len(units) == 1 and not plan.unit else None
        own = {
            "layout": plan.layout,
            "meter": plan.meter,
            "time": plan.time.names if plan.time else (),
            "value": plan.values if plan.layout == "readings" else (),
            "unit": unit if unit in CHOICES["unit"] else None,
        }
        for name, value in own.items():
            found.setdefault(name, set()).add(None if plan.is_standard else value)
    if surveyed and not partial and not asked:
        recipe = surveyed.recipe
        found["dates"] = {plan.dates for plan in surveyed.plans}
        found["cumulative"] = {recipe.cumulative}
        found["timezone"] = {recipe.clocks.zone}
        if not recipe.cumulative:
            found["stamps"] = {"end" if ending else "start" for ending in recipe.clocks.ending}
    settled = {
        name: value
        for name, (value, *others) in found.items()
        if not others
        and value is not None
        and name not in asked
        and getattr(given, name) in (None, ())
    }
    return replace(given, **settled)


def _first_curves(surveyed: SurveyedReadings, partial: bool) -> tuple[Preview | None, list[str]]:
    """A few curves to draw, and the size of all that the sample gives."""
    schema, shown = schema_of(surveyed), list[PreviewCurve]()
    meters, n_curves, kwh, slots, kw_sum = 0, 0, 0.0, 0, 0.0
    for partition in surveyed.partitions():
        found = make_intervals(load(surveyed.read.spills, partition), surveyed.recipe)
        choose_readings(found, surveyed.recipe.mapping)
        curves, _ = make_curves(found, surveyed.recipe)
        meters, n_curves = meters + len(np.unique(curves.meter)), n_curves + len(curves.kw)
        kwh += float(curves.energy_kwh.sum())
        slots += int(np.isfinite(curves.kw).sum())
        kw_sum += float(np.nansum(curves.kw, dtype=np.float64))
        shown += [
            PreviewCurve(
                curves.readings.meters[int(curves.meter[row])],
                str(curves.dates[row]) if schema.has_dates else None,
                tuple(None if np.isnan(kw) else float(str(kw)) for kw in curves.kw[row]),
            )
            for row in range(min(PREVIEW_CURVES - len(shown), len(curves.kw)))
        ]
    if not shown:
        return None, ["None of the first rows gives a reading."]
    step = surveyed.recipe.step // 60
    days = n_curves * schema.points * step / MINUTES_A_DAY
    # A sample may end after a few hours of each meter's day.
    kwh_a_day = 24 * kw_sum / max(1, slots) if partial else kwh / days
    size = describe_size(meters, step, kwh_a_day, partial)
    return Preview(tuple(schema.slot_labels()), tuple(shown)), [size]
