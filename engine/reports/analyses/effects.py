"""Whether a trial worked: its group against the others, before and after."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.analysis.decisions.effects import Effect, Estimate, Trial, find_effect, is_clear
from engine.analysis.tariffs import read_clock, shares_of_slots, week_minutes
from engine.dataset import Attribute, Schema
from engine.errors import InputError
from engine.formatting import Unit, count_of, percent, significant
from engine.ingest.attributes.columns import folded
from engine.ingest.parsing.date_order import DateEvidence
from engine.ingest.parsing.timestamps import NONE, parse_date
from engine.reports import figures_decisions as figures
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.controls import Control
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Chart, Column, Empty, Facts, Table, Text

MOST_LEVELS_OFFERED, MOST_EVENTS = 30, 400
# An interval that holds zero and reaches beyond this cannot tell a useful effect from none.
USEFUL_EFFECT = 0.05


@dataclass(frozen=True)
class TrialEffect(Analysis[Effect]):
    """The effect of a trial or of event days on one group of meters, against the others."""

    name, title = "effect", "Effect of a trial"
    passes, needs_tree, has_own_report = 2, False, True

    group: str = option("", "COLUMN=LEVEL: the meters in the trial.")
    since: str = option("", "The first day of the trial.")
    events: str = option("", "In place of a start: the event days, with commas between them.")
    hours: str = option("", "Such as 16:00-19:00. By default, the whole day.")

    def applies(self, study: Study) -> bool:
        return study.has_customers

    def obstacle(self, study: Study) -> Empty | None:
        schema = study.tree.schema
        if not schema.has_dates or schema.period != "day":
            return Empty(
                "This needs daily curves with dates", "Days before and after are compared."
            )
        if not self.group or not (self.since or self.events):
            why = "The group’s change from then on is set against that of the other meters."
            return Empty("Give the trial’s group, and its start or its event days", why)
        return None

    def controls(self, study: Study) -> list[Control]:
        dataset, groups = study.own_dataset, {"": "Choose…"}
        first = dataset.shards[0].load()
        for each in _of_meters(dataset.schema):
            is_flag = not each.levels and set(np.nan_to_num(first.column(each))) <= {0, 1}
            levels = ("1",) if is_flag else each.levels
            if len(levels) <= MOST_LEVELS_OFFERED and not each.left_out:
                groups |= {f"{each.name}={level}": f"{each.name} is {level}" for level in levels}
        groups.setdefault(self.group, self.group)
        span = f"Data: {dataset.first_date} to {dataset.last_date}."
        return [
            Control("group", "In the trial", groups),
            Control("since", "First day", hint=span * bool(dataset.first_date)),
            Control("events", "Or event days", hint="With commas between them."),
            Control("hours", "Hours", hint="Such as 16:00-19:00, or all day."),
        ]

    def run(self, study: Study) -> Effect:
        self.check(study)
        dataset, events = study.own_dataset, read_days(self.events)
        if self.since and self.events:
            raise InputError("Give a first day or event days, not both.")
        if len(since := read_days(self.since)) > 1:
            raise InputError("Give one first day. Several days go under the events.")
        if not len(since) + len(events) or len(events) > MOST_EVENTS:
            raise InputError(f"Give a first day, or from 1 to {MOST_EVENTS} event days.")
        attribute, value = _group(self.group, dataset.schema)
        hours = _hours(self.hours, dataset.schema)
        trial = Trial(attribute, value, since[0] if len(since) else None, events, hours)
        first, last = np.array([dataset.first_date, dataset.last_date], "datetime64[D]")
        return find_effect(study.data, trial, np.arange(first, last + 1), study.runner)

    def blocks(self, result: Effect, study: Study) -> list[Block]:
        unit = Unit.fitting(max(kw or 0 for kw in result["before_kw"][0] + result["before_kw"][1]))
        drift, (trial, others) = result["drift"], result["meters"]
        facts = {
            f"Effect, {self.hours or 'whole day'}": _share(result),
            f"A meter, {unit.label}": _load(result, unit),
            "False effect before": _share(drift) if drift else Cell(None, note="too few days"),
            "Meters": Cell(trial, "count", note=f"against {others:,} others"),
            "Days": Cell(result["days_after"], "count", note=f"against {result['days_before']:,}"),
        }
        names = self.group.replace("=", " is ", 1), "The others"
        legend = [Cell(name, colour=hue) for name, hue in zip(names, figures.PAIR, strict=True)]
        marks = [str(day) for day in read_days(self.since or self.events)]
        after = "Event days" if self.events else "After"
        blocks: list[Block] = [
            Facts(facts, large=True),
            *_verdicts(result),
            Chart(
                "dates",
                "Both groups, date by date",
                figures.trial_dates(result, names, unit, marks),
                f"Mean load a meter, {self.hours or 'over the whole day'}.",
                legend=legend,
            ),
            Chart(
                "curves",
                "Both groups, before and after",
                figures.trial_curves(study.style, result, names, unit),
                keys={"dashed": "Before", "solid": after},
                half=True,
            ),
            Chart(
                "effect",
                "Effect by time of day",
                figures.effect_by_slot(study.style, result, unit),
                keys={"area": "95% interval, by meter"},
                half=True,
            ),
        ]
        if rows := result["segments"]:
            columns = [
                Column("Segment", [study.segment(row["node"]) for row in rows]),
                Column("In the trial", [row["meters"][0] for row in rows], "count"),
                Column("Others", [row["meters"][1] for row in rows], "count"),
                Column("Effect", list(map(_share, rows)), "share", "95% interval"),
                Column("A meter", [_load(row, unit) for row in rows], "number", unit.label),
            ]
            hint = "Against the segment’s own other meters. A dash marks too few of either."
            blocks.append(Table("Effect by segment", columns, hint))
        when = f"Event days: {', '.join(marks)}" if self.events else f"From {marks[0]}"
        question = f"In the trial: {names[0]}. {when}."
        return [*blocks, Text(" ".join([question, *_notes(result, study)]), "small")]


def _of_meters(schema: Schema) -> list[Attribute]:
    return [each for each in schema.attributes if each.varies_by == "meter"]


def _group(text: str, schema: Schema) -> tuple[Attribute, float]:
    for attribute in _of_meters(schema):
        *name, level = text.split("=", attribute.name.count("=") + 1)
        if folded("=".join(name)) != folded(attribute.name):
            continue
        if attribute.kind == "numeric" and re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", level):
            return attribute, float(level)
        levels = attribute.levels
        alike = [each for each in levels if folded(each) == folded(level)]
        if not alike:
            known = f" Its levels are: {', '.join(levels[:20])}." * bool(
                levels and not attribute.left_out
            )
            raise InputError(f"The trial group is empty: no meter has {text!r}.{known}")
        return attribute, levels.index(level if level in levels else alike[0])
    names = ", ".join(each.name for each in _of_meters(schema)) or "there are none"
    raise InputError(
        f"Cannot read {text!r} as COLUMN=LEVEL, with a column that describes meters ({names})."
    )


def read_days(text: str) -> Any:
    texts = [each.strip() for each in re.split(r"[,;\n]", text) if each.strip()]
    evidence = DateEvidence()
    evidence.add(texts)
    if evidence.doubtful and not evidence.order:
        raise InputError(f"{evidence.doubtful} can be read either way. Write it as 2024-03-01.")
    days = [parse_date(each, evidence.order or "dmy") for each in texts]
    if NONE in days:
        raise InputError(f"Cannot read {texts[days.index(NONE)]!r} as a date, such as 2024-03-01.")
    return np.unique(np.array(days, "datetime64[D]"))


def _hours(text: str, schema: Schema) -> Any:
    ends = re.split(r"[-–]| to ", text or "00:00-24:00")
    if len(ends) != 2:
        raise InputError(f"Cannot read {text!r} as hours, such as 16:00-19:00.")
    start, end = map(read_clock, ends)
    return shares_of_slots(schema, week_minutes(start, end, np.arange(7)))[0]


def _interval(low: float | None, high: float | None, write: Any) -> str:
    return "no interval" if low is None or high is None else f"{write(low)} to {write(high)}"


def _percent(share: float) -> str:
    return percent(share, 1, signed=True)


def _share(found: Estimate) -> Cell:
    if (effect := found["effect"]) is None:
        return Cell(None, "share")
    return Cell(effect, "share", _percent(effect), _interval(found["low"], found["high"], _percent))


def _load(found: Estimate, unit: Unit) -> Cell:
    def write(kw: float) -> str:
        return significant(kw / unit.divisor, True, abs(found["high_kw"] or 0) / unit.divisor)

    if (kw := found["kw"]) is None:
        return Cell(None, "number")
    interval = _interval(found["low_kw"], found["high_kw"], write)
    return Cell(kw / unit.divisor, "number", write(kw), interval)


def _verdicts(result: Effect) -> Iterator[Text]:
    low, high, drift = result["low"], result["high"], result["drift"]
    if drift and is_clear(drift):
        yield Text(
            "The groups were already drifting apart: the days before show a false effect of "
            f"{_share(drift).text}. The effect above may be more of the same.",
            "warning",
        )
    if low is None or high is None:
        yield Text("A group is too small for an interval, so this may be chance.", "warning")
    elif not is_clear(result):
        is_wide = max(-low, high) > USEFUL_EFFECT
        opening = "The interval is too wide to tell" if is_wide else "There is no clear effect"
        text = f"{opening}: anything from {_interval(low, high, _percent)} fits the readings."
        yield Text(text, "note")


def _notes(result: Effect, study: Study) -> Iterator[str]:
    yield (
        "The trial’s load is set against what it would have been if it had changed as that of "
        "other meters of the same size did. Intervals are 95%, with whole meters as the units."
    )
    if left_out := result["meters_left_out"]:
        yield (
            f"Left out: {count_of(left_out, 'meter')} with no value of the attribute, no weight, "
            "or no reading either before or after."
        )
    if not study.keeps_meters_whole:
        yield Study.SEGMENTS_CHANGE
