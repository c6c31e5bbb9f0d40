"""Check that what the ids tell apart are meters, and that no two meters share an id."""

import re
from collections.abc import Sequence

from engine.errors import InputError
from engine.ingest.detection.doubts import are_few, may_name_commodities, may_name_directions
from engine.ingest.detection.ids import are_ids
from engine.ingest.detection.label_columns import MAX_LABELS
from engine.ingest.detection.layouts import by_column
from engine.ingest.detection.plan import Plan, stated_meter_column
from engine.ingest.mapping import FileScope, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.readings.copies import LEAST_CLASHES
from engine.ingest.readings.survey import ReadingStats


def check_meters(plans: Sequence[Plan], survey: ReadingStats, mapping: Mapping) -> None:
    _check_rounded_ids(survey)
    _check_clashes(plans, survey)
    _check_doubts(plans, survey)
    _check_totals(plans, survey, mapping)


def _check_rounded_ids(survey: ReadingStats) -> None:
    rounded = (each for each in survey.meters if re.fullmatch(r"\d[.,]\d+E\+\d\d", each))
    if survey.clashes >= LEAST_CLASHES and (example := min(rounded, default=None)):
        raise InputError(
            f"A spreadsheet has rounded ids such as {example}, so that different meters share "
            "one. Use the file as it was exported, or open its ids as text."
        )


def _check_clashes(plans: Sequence[Plan], survey: ReadingStats) -> None:
    """Where many readings clash, they are of meters or channels that have not been told apart."""
    if survey.clashes < max(LEAST_CLASHES, 0.05 * survey.readings):
        return
    plan = next((plan for plan in plans if not plan.meter), plans[0])
    problem = f"{plan.name} has many different readings for the same time"
    scope = FileScope(plan.table.header_key)
    is_most = survey.clashes >= 0.3 * survey.readings and plan.mapping.meter is None
    if is_most and plan.has_half_a_clock:
        raise InputError(
            f"{problem}. Its times run only from 1:00 to 12:59, as on a clock of twelve hours "
            "whose AM and PM are missing or in an unknown language. Save it with times up to 23:59."
        )
    if is_most and not plan.meter:
        # An id may have been taken for one more column of readings.
        taken = {*(plan.time.names if plan.time else ()), *plan.extras}
        taken |= set(plan.values) if plan.layout != "meters" else set()
        columns = [*plan.extras, *(name for name in plan.table.columns if name not in taken)]
        which = "Which column tells the meters apart?"
        if not columns:
            which = "No column tells meters apart: add one, or say that there is none."
        text = f"{problem}. {which} With none, they are averaged."
        raise open_question("meter", text, (*columns, "")).about(scope)
    # A column that keeps one value through the first rows may change further on.
    for name in plan.extras:
        stats = survey.facts[name]
        is_open = name not in by_column(plan.extras, plan.mapping.roles)
        if is_open and stats.varies and len(stats.spellings) <= MAX_LABELS:
            text = f"{problem}. Does {name!r} tell them apart? As an attribute, they are averaged."
            raise open_question("roles", text, ("label", "meter", "version", "attribute"), name)
    is_chosen = plan.is_standard or "meter" in plan.mapping.roles.values()
    if is_most and plan.meter and not is_chosen:
        text = f"{problem}. Which column tells the meters apart? Clashes that remain are averaged."
        raise open_question("meter", text, (*plan.extras, plan.meter)).about(scope)


def _check_doubts(plans: Sequence[Plan], survey: ReadingStats) -> None:
    """Ask about a column with a few labels that may be channels, though no readings clash."""
    meters = sorted(set(survey.meters))
    may_be_channels = are_few(meters) and not are_ids(meters)
    for plan in plans:
        scope = FileScope(plan.table.header_key)
        is_doubtful = plan.has_doubtful_meter or len(survey.sunlit) > 1
        is_open = may_be_channels and is_doubtful and not plan.is_standard
        if is_open and plan.meter and not stated_meter_column(plan.table, plan.mapping):
            text = (
                f"{plan.name} has only {', '.join(map(repr, meters))} in {plan.meter!r}. These may "
                "be meters, or channels of one meter. Which column holds the meters' ids?"
            )
            choices = (plan.meter, *plan.extras, "")
            raise open_question("meter", text, choices, plan.meter).about(scope)
        own = plan.mapping
        stated = {own.weight, *own.kinds, *own.orders, *by_column(plan.extras, own.roles)}
        for name in (name for name in plan.extras if name not in stated):
            stats = survey.facts[name]
            is_suspect = name in plan.sunlit or (stats.varies and name not in plan.timetabled)
            if not stats.varies and stats.spellings.total() <= len(meters):
                is_suspect |= may_name_commodities(name, stats.spellings, meters)
            if is_suspect and may_name_directions(name, stats.spellings, name in plan.sunlit):
                text = (
                    f"{plan.name} has {', '.join(map(repr, sorted(stats.spellings)))} in {name!r}. "
                    "If one marks exports or gas, it is a label. Otherwise all these rows count "
                    "as load. What does the column hold?"
                )
                choices = ("attribute", "label", "quality", "ignored")
                raise open_question("roles", text, choices, name).about(scope)


def _check_totals(plans: Sequence[Plan], survey: ReadingStats, mapping: Mapping) -> None:
    """Rows of totals among those of the meters would count all energy twice."""
    totals = sorted({meter for meter in survey.meters if re.match(vocabulary.TOTAL_ROW, meter)})
    if not set(totals) - set(mapping.leave_out) or len(totals) == len(set(survey.meters)):
        return
    for plan in plans:
        if plan.meter and not stated_meter_column(plan.table, plan.mapping):
            text = (
                f"{plan.name} has {totals[0]!r} among the ids in {plan.meter!r}, which may be the "
                "sum of the others. Leave it out or, to keep it, choose that column for the meters."
            )
            raise open_question("leave_out", text, totals)
