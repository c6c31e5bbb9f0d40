"""The profiles' error on the summed load of rows that they have not seen."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from engine.analysis.backtest import Backtest, Errors, WorstWeek, backtest
from engine.formatting import Unit
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.colours import PALETTE
from engine.reports.document import Block, Cell, Chart, Column, Table, Text
from engine.reports.figures import INK, Figure, axis, figure, line, slot_axis, value_axis
from engine.tree.model import ROOT

OURS, BASELINE = "Profiles", "Mean by month and day type"
COLOURS = {"Metered": INK, OURS: PALETTE[0], BASELINE: PALETTE[1]}


@dataclass(frozen=True)
class ProfileBacktest(Analysis[Backtest]):
    """How well do the profiles predict the summed load of unseen meters, or of a later period?"""

    name, title = "backtest", "Back-test of the profiles"
    passes, button = 12, "Run the back-test"

    since: date | None = option(None, "The first date to test on, in place of held-out meters.")

    def run(self, study: Study) -> Backtest:
        return backtest(study.data, study.runner, self.since)

    def run_protected(self, study: ProtectedStudy) -> Backtest:
        found = self.run(study)
        if study.protection.policy:
            # One date's sum may be that of a few meters.
            found["worst_week"] = None
        if study.protection.hidden[ROOT].any():
            # The error in a hidden slot would follow from the others and their mean.
            for errors in (found, found["baseline"]):
                errors["nmae_by_slot"] = [None] * len(errors["nmae_by_slot"])
        return found

    @classmethod
    def can_be_published(cls) -> bool:
        """A copy holds the default test alone."""
        return True

    def applies(self, study: Study) -> bool:
        if study.tree.settings.uses_habits:
            # The habits would be worked out from the very load that is to be predicted.
            return False
        schema = study.tree.schema
        return bool(schema.has_dates and schema.points) and not study.tree.predicts_classes

    def blocks(self, result: Backtest, study: Study) -> list[Block]:
        models: dict[str, Errors] = {OURS: result, BASELINE: result["baseline"]}
        tested = "The summed load of held-out meters, each scaled to its own energy."
        if since := result["since"]:
            tested = f"The summed load from {_day(since)} on, fitted on the dates before it."

        def column(title: str, name: str, hint: str) -> Column:
            return Column(title, [dict(each)[name] for each in models.values()], "share", hint=hint)  # type: ignore[misc]

        columns = [
            Column("Model", list(models)),
            column("Mean error", "nmae", "The mean absolute error ÷ the mean load"),
            column("Bias", "bias", "The median signed error ÷ the mean load"),
            column(
                "Error of the peak", "peak_error", "The highest predicted load against the metered"
            ),
        ]
        blocks: list[Block] = [Table(self.title, columns, tested)]
        if result["fixed_splits"]:
            blocks.append(
                Text(
                    "The splits were chosen with the tested rows in view, which flatters them.",
                    "small",
                )
            )
        legend = [Cell(name, colour=COLOURS[name]) for name in models]
        for name, title, x, x_axis in (
            ("nmae_by_slot", "by time of day", study.style.slots, slot_axis(study.tree.schema)),
            (
                "nmae_by_month",
                "by month",
                result["months"],
                axis("Month", type="category", categoryarray=result["months"]),
            ),
        ):
            lines = [
                line(model, x, dict(errors)[name], COLOURS[model], "%{y:.1%}")  # type: ignore[arg-type]
                for model, errors in models.items()
            ]
            drawn = figure(lines, x_axis, value_axis("Mean error", tickformat=".0%"))
            blocks.append(
                Chart(
                    name.removeprefix("nmae_"),
                    f"Back-test error {title}",
                    drawn,
                    "",
                    {},
                    legend,
                    half=True,
                )
            )
        if week := result["worst_week"]:
            title = f"The worst week, from {_day(week['dates'][0])}"
            key = [Cell(name, colour=colour) for name, colour in COLOURS.items()]
            # A file of personal data never holds the week, so it is not offered as one.
            name = "" if study.tree.schema.personal else "week"
            blocks.append(Chart(name, title, _week(week, study), "", {}, key))
        return blocks


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _week(week: WorstWeek, study: Study) -> Figure:
    curves = np.array([week["actual"], week["profile"], week["baseline"]], float).reshape(3, -1)
    unit = Unit.fitting(float(np.nanmax(np.abs(curves))))
    x = [f"{day:%a} {day.day} {slot}" for day in week["dates"] for slot in study.style.slots]
    ticks = x[:: len(study.style.slots)]
    lines = [
        line(name, x, kw / unit.divisor, colour, f"%{{y:,.3~r}} {unit.label}")
        for (name, colour), kw in zip(COLOURS.items(), curves, strict=True)
    ]
    days = [f"{day:%a} {day.day}" for day in week["dates"]]
    x_axis = axis(type="category", categoryarray=x, tickvals=ticks, ticktext=days, tickangle=0)
    return figure(lines, x_axis, value_axis(f"Load ({unit.label})"))
