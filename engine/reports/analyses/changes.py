"""The meters that no longer behave like themselves. It is customer data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import numpy as np
import polars as pl

from engine.analysis.changes.hours import DAYS_BEFORE, FEWEST_DAYS_BEFORE, HOURS
from engine.analysis.changes.ranking import (
    Changes,
    MeanDays,
    MeterChange,
    days_of,
    find_changes,
    usual_since,
)
from engine.dataset import Schema
from engine.errors import InputError
from engine.formatting import Unit, count_of, day_in_words, significant
from engine.reports import figures
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.controls import Control
from engine.reports.analyses.effects import read_days
from engine.reports.analyses.study import Study
from engine.reports.colours import PALETTE
from engine.reports.document import (
    Block,
    Cell,
    Chart,
    Column,
    Empty,
    Panel,
    Panels,
    Table,
    Text,
    filled,
)

LISTED, DRAWN = 500, 24
KEYS = {"dashed fitted": "Before", "dotted": "Expected, from similar meters", "held-out": "Since"}
BY_HOUR = Schema(points=HOURS, step_minutes=60)
COLUMNS = {"meter": pl.String, "score": pl.Float64, "since": pl.String, "cause": pl.String}


@dataclass(frozen=True)
class ChangedMeters(Analysis[Changes]):
    """The meters that no longer behave like themselves, beyond what similar meters did."""

    name, title = "changes", "Meters that changed"
    needs_tree, names_meters, prints_meters = False, True, True

    since: str = option("", "The first day to judge. By default, three weeks from the end.")

    def applies(self, study: Study) -> bool:
        return bool(study.tree.schema.step_minutes and study.tree.schema.has_meters)

    def obstacle(self, study: Study) -> Empty | None:
        if not study.tree.schema.has_dates:
            return Empty("This needs curves with dates", "Each meter is compared with its past.")
        first, last = days_of(study.own_dataset)
        earliest = first + timedelta(FEWEST_DAYS_BEFORE)
        why = f"Each meter is compared with at least {FEWEST_DAYS_BEFORE} days of its past."
        if earliest > last:
            return Empty("There are too few days", why)
        if self.since and not str(earliest) <= self.since <= str(last):
            return Empty(f"Choose a date from {earliest} to {last}", why)
        return None

    def __post_init__(self) -> None:
        """A date has one spelling, so that its result is kept once."""
        if self.since:
            if len(days := read_days(self.since)) != 1:
                raise InputError("Give one first day, such as 2024-03-01.")
            object.__setattr__(self, "since", str(days[0]))

    def completed(self, study: Study) -> Self:
        if self.since or self.obstacle(study):
            return self
        return replace(self, since=str(usual_since(study.own_dataset)))

    def controls(self, study: Study) -> list[Control]:
        if ChangedMeters().obstacle(study):
            return []
        return [
            Control("since", "Since", hint="Data: {} to {}.".format(*days_of(study.own_dataset)))
        ]

    def cost(self, study: Study) -> float:
        """It follows the days that are looked at, and not the number of readings."""
        if self.obstacle(study):
            return 0
        data = study.own_dataset
        since = date.fromisoformat(self.completed(study).since)
        days = DAYS_BEFORE + (days_of(data)[1] - since).days
        return data.n_values / 10 + 1000.0 * days * (data.n_meters + 2 * min(data.n_meters, 1000))

    def run(self, study: Study) -> Changes:
        self.check(study)
        since = date.fromisoformat(self.completed(study).since)
        return find_changes(study.own_dataset, since, study.runner, study.tree)

    def each_meter(self, study: Study) -> Iterator[pl.DataFrame]:
        yield changes_frame(study.result(self))

    def blocks(self, result: Changes, study: Study) -> list[Block]:
        rows = result["changes"][:LISTED]
        if not rows:
            return [summary(result), *notes(result)]

        def meter(row: MeterChange) -> Cell:
            return Cell(row["meter"], link=study.link("meter", id=row["meter"]))

        def move(row: MeterChange) -> str | None:
            nodes = row["segments"]
            return " → ".join(study.style.names[node] for node in nodes) if nodes else None

        unit = Unit.fitting(max(row["before_kw"] for row in rows))
        columns = [
            Column("Meter", list(map(meter, rows))),
            Column("Likely cause", [row["cause"].capitalize() for row in rows]),
            Column("Since", [row["since"] for row in rows]),
            Column.measured("Mean before", [row["before_kw"] for row in rows], unit),
            Column.measured("Expected", [row["expected_kw"] for row in rows], unit),
            Column.measured("Mean since", [row["after_kw"] for row in rows], unit),
            Column("Score", [row["score"] for row in rows], "number"),
            Column("Moved to another segment", list(map(move, rows))),
        ]
        hint = f"The first {LISTED} are listed." * (len(result["changes"]) > LISTED)
        more = Cell(
            "All curves, to work through", link=study.link("dataset changes", since=self.since)
        )
        panels = [Panel(meter(row), in_words(row), charts(row)) for row in rows[:DRAWN]]
        return [
            summary(result),
            Table(self.title, filled(columns), hint),
            Panels("The strongest changes", panels, KEYS, more),
            *notes(result),
        ]


def changes_frame(result: Changes) -> pl.DataFrame:
    return pl.DataFrame(result["changes"], COLUMNS)


def summary(result: Changes) -> Text:
    found = f"{len(result['changes']):,} of {count_of(result['meters'], 'meter')}"
    return Text(
        f"{found} changed by more than chance would explain. The days from "
        f"{day_in_words(result['since'])} to {day_in_words(result['last'])} are set against "
        f"those from {day_in_words(result['first'])}."
    )


def notes(result: Changes) -> Sequence[Text]:
    alone = (
        "There are too few meters to tell what similar ones did, so a change may be the season’s."
    )
    new = f" Too new to judge: {count_of(result['new_meters'], 'meter')}."
    method = (
        "A score is the size of a change in units of the meter’s own noise, after what similar "
        f"meters did. The list ends at {result['chance']:.1f}, which chance seldom reaches."
    )
    return [
        *[Text(alone, "note")] * (not result["has_peers"]),
        Text(method + new * bool(result["new_meters"]), "small"),
    ]


def in_words(row: MeterChange) -> str:
    return f"{row['cause'].capitalize()}, since {day_in_words(row['since'])}"


def loads_in_words(row: MeterChange) -> str:
    unit = Unit.fitting(row["before_kw"])
    loads = {"before": row["before_kw"], "expected": row["expected_kw"], "since": row["after_kw"]}
    return "Mean " + ", ".join(
        f"{significant(kw / unit.divisor)} {unit.label} {when}"
        for when, kw in loads.items()
        if kw is not None
    )


def charts(row: MeterChange) -> list[Chart]:
    return [Chart("", "", _figure(row["curves"]), height=150)] if row["curves"] else []


def _figure(curves: MeanDays) -> figures.Figure:
    kw = np.array([curves["before"], curves["expected"], curves["after"]], float)
    unit, hours = Unit.fitting(np.nanmax(np.abs(kw), initial=0)), BY_HOUR.slot_labels()
    before, expected, after = kw / unit.divisor
    value = f"%{{y:,.3~r}} {unit.label}"
    lines = [
        figures.line("Before", hours, before, figures.MUTED, value, width=1.5, dash="dash"),
        figures.line("Expected", hours, expected, figures.MUTED, value, width=1.5, dash="dot"),
        figures.line("Since", hours, after, PALETTE[0], value),
    ]
    loads = figures.value_axis("", ticksuffix=f" {unit.label}", nticks=4)
    return figures.figure(lines, figures.slot_axis(BY_HOUR, small=True), loads)
