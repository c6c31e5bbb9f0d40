"""What each attribute explains, and what is left unexplained at each hour."""

from dataclasses import dataclass

import numpy as np

from engine.analysis.drivers import Drivers, find_drivers
from engine.reports import figures_quality as figures
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.analyses.validation import score_keys
from engine.reports.document import Block, Cell, Chart, Column, Empty, Table, Text
from engine.reports.figures import ChartStyle

NAMED_UNUSED = 12


@dataclass(frozen=True)
class WhatDrives(Analysis[Drivers]):
    """Each attribute's share of the gain, in all and by hour or by class."""

    name, title = "drivers", "Drivers"
    passes, in_reports = 1.5, True

    def run(self, study: Study) -> Drivers:
        return find_drivers(study.data, study.runner)

    def run_protected(self, study: ProtectedStudy) -> Drivers:
        return find_drivers(study.data, study.runner, study.protection.hidden)

    def obstacle(self, study: Study) -> Empty | None:
        why = "Once the tree has a split, this shows what each attribute explains."
        return None if study.tree.order else Empty("No drivers yet", why)

    def blocks(self, result: Drivers, study: Study) -> list[Block]:
        tree, style, rows = study.tree, study.style, result["attributes"]
        places = tree.settings.classes or style.slots
        names = [
            Cell(row["attribute"], colour=figures.driver_colour(n)) for n, row in enumerate(rows)
        ]
        strongest = [places[np.argmax(row["explained_by_slot"])] for row in rows]
        columns = [
            Column("Attribute", names),
            Column("Share of the gain", [row["gain_share"] for row in rows], "bar"),
            Column("Explains", [row["explained"] for row in rows], "share"),
            Column("Splits", [row["splits"] for row in rows], "count"),
            Column("Most for", strongest)
            if tree.predicts_classes
            else Column("Most at", strongest, "number"),
        ]
        subject = f"“{tree.settings.target}”" if tree.predicts_classes else "the load"
        table = Table(f"What drives {subject}", columns, f"On the fitted {study.noun}s", half=True)
        if tree.predicts_classes:
            title, hint = "Explained of each class, by attribute", "Of being in the class or not"
            figure, height = (
                figures.drivers_by_class(style, result),
                max(200, 70 + 30 * len(places)),
            )
            charts = [Chart("by_class", title, figure, hint, height=height, half=True)]
        else:
            stacked, grid = (
                figures.drivers_stacked(style, result),
                figures.drivers_grid(style, result),
            )
            title, hint = (
                "Each attribute’s share of the gain, by hour",
                "Each hour adds up to 100%.",
            )
            charts = [
                Chart(
                    "stacked",
                    "Explained at each hour, by attribute",
                    stacked,
                    height=400,
                    half=True,
                ),
                Chart("grid", title, grid, hint, height=max(140, 60 + 30 * len(rows))),
            ]
        unused, more = result["unused"][:NAMED_UNUSED], len(result["unused"]) - NAMED_UNUSED
        remark = f"Not used: {', '.join(unused)}{f' and {more} more' * (more > 0)}. " * bool(unused)
        remark += (
            "Of attributes that say much the same, such as month and temperature, the one that is "
            "split on gets all the credit."
        )
        link = Cell("See which would do nearly as well", link=study.link("validation"))
        return [table, *charts, Text(remark, "small", link)]


@dataclass(frozen=True)
class ErrorByHour(Analysis[Drivers]):
    """What is explained at each hour, and the error that is left."""

    name, title = "errors", "Error by hour"
    passes = 0

    def run(self, study: Study) -> Drivers:
        return study.result(WhatDrives())

    run_protected = run

    def applies(self, study: Study) -> bool:
        return not study.tree.predicts_classes

    def blocks(self, result: Drivers, study: Study) -> list[Block]:
        # Errors are in what the tree explains, whichever unit the other tabs show.
        style, keys = ChartStyle(study.tree), {"solid": "Segments", "dotted": "One mean for all"}
        explained, error = (
            figures.explained_by_hour(style, result),
            figures.error_by_hour(style, result),
        )
        return [
            Chart("by_hour", "Explained by hour", explained, keys=score_keys(study), half=True),
            Chart("error", self.title, error, "Root mean square, as fitted", keys, half=True),
        ]
