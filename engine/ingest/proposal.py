"""A quick look at the start of the files: what they hold, what is open, and the first curves."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from engine.backends import ThreadBackend
from engine.dataset.schema import MINUTES_A_DAY
from engine.errors import InputError
from engine.ingest.attributes.join_keys import JoinKeys
from engine.ingest.detection.contents import InspectedTable, inspect_files
from engine.ingest.detection.layouts import NoReadings
from engine.ingest.detection.plan import STANDARDS, Plan
from engine.ingest.detection.sources import (
    Paths,
    distinctly_named,
    resolve_across_files,
    sampler,
)
from engine.ingest.formats.containers import Unpacker
from engine.ingest.formats.table import SHORT_HEAD_BYTES
from engine.ingest.mapping import (
    CHOICES,
    FileScope,
    Flow,
    Mapping,
    OpenQuestion,
    Question,
    RoleName,
)
from engine.ingest.outcome import describe_columns, describe_size
from engine.ingest.parsing.cells import Coded
from engine.ingest.pipeline import check_holidays
from engine.ingest.readings.copies import ASKED_APART
from engine.ingest.readings.curves import choose_readings, make_curves, make_intervals
from engine.ingest.readings.inference import FarApart
from engine.ingest.readings.spill import load
from engine.ingest.rehearsal import Rehearsal, rehearse, rehearse_whole
from engine.ingest.results import ColumnRole, FileDescription, Preview, PreviewCurve, Proposal
from engine.ingest.summary import describe_reading
from engine.ingest.surveying import SurveyedReadings, read_and_survey, schema_of
from engine.progress import silent

Listed = TypeVar("Listed")
FIRST_ROWS = 8
PREVIEW_CURVES = 7
PREVIEW_TABLES = 8
# Of many files, so many of the first and of the last are looked at.
END_FILES = 12
# A sample may leave these fields open although the whole file decides them.
SETTLED_LATER = ("dates", "decimal", "cumulative", "step", "channel")
MAX_QUESTIONS = 20
# Unlike a column's name, the answers to these can hold for files with different headers.
ASKED_FOR_ALL = ("unit", "dates", "decimal", "holds")


def propose(files: Paths, attribute_files: Paths = (), mapping: Mapping | None = None) -> Proposal:
    """Raises `InputError` for a file that cannot be opened, or for what would stop the import."""
    proposal = examine(files, attribute_files, mapping or Mapping())
    if proposal.problem:
        raise InputError(proposal.problem)
    return proposal


def examine(files: Paths, attribute_files: Paths, given: Mapping) -> Proposal:
    """As `propose`, but a problem is part of the result, beside all that is known despite it."""
    with sampler(given.encoding) as unpacker:
        files, attribute_files = distinctly_named(files, attribute_files)
        trial = _Trial(files, attribute_files, given, unpacker)
        trial.run()
        questions, plans, surveyed = trial.questions, trial.plans, trial.surveyed
        is_ready = not questions and not trial.problem
        if trial.is_table and not questions:
            given = replace(given, layout="table")
        preview, size = (
            _first_curves(surveyed, trial.partial) if surveyed and is_ready else (None, [])
        )
        reading = describe_columns(plans)
        if surveyed and is_ready:
            reading = describe_reading(surveyed.plans, surveyed.recipe, surveyed.survey)
        outcome = (*size, *reading, *trial.rehearsal.sentences, *trial.notes)
        by_name = {plan.name: plan for plan in plans}
        return Proposal(
            files=tuple(
                _describe_readings(each, by_name.get(each.table.name), given, questions)
                for each in trial.tables
                if each.holds in ("readings", None)
            ),
            attribute_files=tuple(
                _describe_attributes(each, trial.rehearsal.keys.get(each.table.name), given)
                for each in trial.tables
                if each.holds in ("attributes", "nothing")
            ),
            mapping=_filled(given, plans, surveyed, trial.partial, {q.field for q in questions}),
            questions=tuple(questions),
            preview=preview,
            outcome=outcome if is_ready else (),
            problem=trial.problem,
            doubt=trial.rehearsal.doubt,
        )


@dataclass
class _Trial:
    """An import of the sample, taken as far as it goes."""

    files: Paths
    attribute_files: Paths
    given: Mapping
    unpacker: Unpacker
    # The tables as the given mapping sorts them, before any provisional answer.
    tables: list[InspectedTable] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    surveyed: SurveyedReadings | None = None
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    questions: list[Question] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str = ""
    is_table: bool = False

    @property
    def partial(self) -> bool:
        """Whether some readings were not looked at."""
        tables = [each.table for each in self.tables if each.holds == "readings"]
        return len(tables) > PREVIEW_TABLES or any(table.source.partial for table in tables)

    def run(self) -> None:
        """Each question gets a provisional answer, so that the questions after it are found too."""
        assumed = self.given
        for _ in range(MAX_QUESTIONS):
            try:
                return self._attempt(assumed)
            except OpenQuestion as error:
                question = self._widened(error.question)
                is_new = all(_subject(question) != _subject(each) for each in self.questions)
                if is_new and not self._may_settle_itself(question):
                    self.questions.append(question)
                if (answer := _provisional(question)) is None:
                    return None
                before, assumed = assumed, assumed.answered(question, answer)
                if assumed == before:
                    return None
            except NoReadings as error:
                text = f"{error} Which columns tell the time?"
                table = next(t.table for t in self.tables if t.table.columns == error.columns)
                scope = FileScope(table.header_key)
                return self.questions.append(Question("time", text, error.columns, scope=scope))
            except InputError as error:
                # The start of a file in no order has only a few readings of each meter.
                is_harmless = isinstance(error, FarApart) and self.partial
                # After a provisional answer, the error may be that answer's fault.
                self.problem = "" if is_harmless or self.questions else str(error)
                return None
        return None

    def _widened(self, question: Question) -> Question:
        """Ask once for all, where file after file has a header of its own and the same gap."""
        alike = [each for each in self.questions if each.field == question.field]
        if question.field not in ASKED_FOR_ALL or len(alike) < ASKED_APART:
            return question
        self.questions = [each for each in self.questions if each not in alike]
        return replace(alike[0], text=f"{alike[0].text} Answer for all such files.", scope=None)

    def _may_settle_itself(self, question: Question) -> bool:
        scope = question.scope or FileScope()
        about = [t for t in self.tables if scope.covers(t.table.name, t.table.header_key)]
        is_cut = any(each.table.source.partial for each in about)
        is_cut |= self.partial and any(each.holds == "readings" for each in about)
        return is_cut and question.field in SETTLED_LATER

    def _attempt(self, assumed: Mapping) -> None:
        backend, self.notes, folder = ThreadBackend(), [], self.unpacker.new_path()
        files = _ends(self.files, END_FILES)
        contents = inspect_files(
            files, self.attribute_files, self.unpacker, assumed, self.notes, backend
        )
        self.tables = self.tables or contents.tables
        self.plans = contents.plans()
        self.is_table = not self.plans
        Path(folder).mkdir()
        if self.plans:
            self.plans = resolve_across_files(self.plans, assumed)
            plans = _ends(self.plans, PREVIEW_TABLES // 2)
            self.surveyed = read_and_survey(plans, assumed, folder, backend, silent)
        if self.questions:
            return
        check_holidays(assumed)
        try:
            self.rehearsal = rehearse(contents, self.surveyed, folder, self.partial)
        except OpenQuestion:
            raise
        except InputError as error:
            if not self.partial and not any(each.table.source.partial for each in self.tables):
                raise
            self.rehearsal = rehearse_whole(
                self.files, self.attribute_files, assumed, folder, error
            )


def _subject(question: Question) -> Question:
    """A provisional zone that does not fit brings the same question in other words."""
    return replace(question, text="", choices=(), words=())


def _ends(items: Sequence[Listed], count: int) -> list[Listed]:
    """The first and the last few, since the last are those that have just been added."""
    return [*items[:count], *items[count:][-count:]]


def _provisional(question: Question) -> str | None:
    """None where a guess would bring questions that the true answer does not."""
    if question.field == "encoding" or (question.field == "timezone" and question.choices):
        return None
    usual = {"unit": "kWh", "holds": "attributes", "timezone": "UTC"}
    return usual.get(question.field) or question.choices[0]


def _describe_readings(
    inspected: InspectedTable, plan: Plan | None, given: Mapping, questions: Sequence[Question]
) -> FileDescription:
    table, plan = inspected.table, plan or inspected.plan
    name = (table.name, table.header_key)
    if given.layout == "table":
        own = given.for_table(*name)
        kinds: dict[str, RoleName] = {own.meter or "": "meter", **own.roles}
        return _describe(
            inspected, "table", [ColumnRole(kinds.get(c, "attribute")) for c in table.columns]
        )
    if plan is None or not inspected.holds:
        stated = given.for_table(*name).roles
        return _describe(inspected, "unknown", [ColumnRole(stated.get(c)) for c in table.columns])
    questions = [each for each in questions if not each.scope or each.scope.covers(*name)]
    roles: dict[str, RoleName | None] = {**plan.roles()}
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
    return _describe(inspected, plan.layout, shown)


def _describe_attributes(
    inspected: InspectedTable, keys: JoinKeys | None, given: Mapping
) -> FileDescription:
    table = inspected.table
    roles: dict[str | None, RoleName] = dict.fromkeys(table.columns if keys else (), "attribute")
    if keys:
        roles |= dict.fromkeys(keys.time.unused if keys.time else (), "ignored")
        roles |= dict.fromkeys(keys.time.names if keys.time else (), "time")
        roles[keys.meter] = "meter"
    roles.update(given.choices_for(table.name, table.header_key).roles.items())
    return _describe(inspected, "attributes", [ColumnRole(roles.get(c)) for c in table.columns])


def _describe(
    inspected: InspectedTable, layout: Any, roles: Sequence[ColumnRole]
) -> FileDescription:
    table, plan = inspected.table, inspected.plan
    columns = [
        _shown(column) for column in table.head(SHORT_HEAD_BYTES).slice(0, FIRST_ROWS).columns
    ]
    layout = table.source.form if table.source.form in STANDARDS else layout
    measures = {*plan.row_measures, *plan.measures} if plan and plan.names_unit else ()
    return FileDescription(
        table.name,
        layout,
        table.columns,
        tuple(zip(*columns, strict=True)),
        tuple(roles),
        table.header_key,
        inspected.holds,
        tuple(sorted(measure.name for measure in measures if measure)),
    )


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
        and not any(name in own.options.chosen() for own in given.by_file)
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
