"""A segment's meters, and one meter's days. Both are customer data."""

from dataclasses import dataclass
from typing import Any, get_args

from engine.analysis.meters import (
    DRAWN_DAYS,
    MeterDays,
    MeterList,
    MeterOrder,
    list_meters,
    meter_days,
)
from engine.analysis.segmented import split_on
from engine.formatting import Unit, count_of
from engine.reports import figures_segments as figures
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.controls import Control
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Study, needs_curves
from engine.reports.colours import PALETTE
from engine.reports.document import (
    Block,
    Cell,
    Chart,
    Column,
    Empty,
    Facts,
    Heading,
    Panel,
    Panels,
    Table,
    Text,
    filled,
)
from engine.reports.figures import ChartStyle
from engine.tree.model import ROOT
from engine.tree.rules import rule

BY_THEIR_CURVES = "Meters are ranked and drawn by their curves."
ORDERS = ("Least typical", "Most typical", "Largest", "Smallest", "By id")
SEGMENT_KEYS = {"solid": "The segment’s mean", "area": "10–90% of its curves"}


@dataclass(frozen=True)
class SegmentMeters(Analysis[MeterList]):
    """A segment's meters, the least typical first."""

    name, title = "meters", "Meters"
    passes, names_meters = 2, True

    node: int = option(ROOT, "The id of the node whose meters are listed. By default, all are.")
    order: MeterOrder = option("unusual", "One of unusual, typical, largest, smallest or id.")
    search: str = option("", "List only the meters whose id holds this text.")

    def run(self, study: Study) -> MeterList:
        return list_meters(study.data, self.node, study.runner, self.order, self.search.strip())

    def obstacle(self, study: Study) -> Empty | None:
        if self.node not in study.tree.nodes:
            return Empty("The tree has no such segment", "It may have had one at another size.")
        return needs_curves(study, BY_THEIR_CURVES)

    def controls(self, study: Study) -> list[Control]:
        return [
            Control("node", "Segment", {n.id: study.style.names[n.id] for n in study.tree.walk()}),
            Control("order", "Order", dict(zip(get_args(MeterOrder), ORDERS, strict=True))),
            Control("search", "Meter id"),
        ]

    def blocks(self, result: MeterList, study: Study) -> list[Block]:
        def linked(meter: str, **more: Any) -> Cell:
            return Cell(meter, link=study.link("meter", id=meter), **more)

        tree, style, rows = study.tree, ChartStyle(study.tree), result["meters"]
        node, strangest = tree.nodes[self.node], study.result(SegmentMeters(self.node))["meters"]
        strangest = [
            row for row in strangest if row["mean"] and row["distance"] and node.meters > 1
        ]
        legend = [linked(row["meter"], colour=PALETTE[rank]) for rank, row in enumerate(strangest)]
        figure = figures.meters_against_segment(
            style, study.result(SegmentCurves()), node.id, strangest
        )
        hint = "The segment has one meter, so there is none to compare it with." * (
            node.meters == 1
        )
        energy, power = [row["energy_kwh"] for row in rows], [row["mean_kw"] for row in rows]
        distance = "The root mean square from the meter’s mean curve here to the segment’s"
        columns = [
            Column(
                "Meter",
                [linked(row["meter"], note="Near-empty" * row["near_empty"]) for row in rows],
            ),
            Column("Curves here", [row["curves"] for row in rows], "count"),
            Column.measured(
                "Energy", energy, Unit.fitting(max(filter(None, energy), default=0), "Wh")
            ),
            Column.measured("Mean load", power, Unit.fitting(max(filter(None, power), default=0))),
            Column.measured("Distance", [row["distance"] for row in rows], style.unit, distance),
        ]
        title = count_of(result["matching"], "meter") + f" matching “{self.search}”" * bool(
            self.search
        )
        listed = f"The first {len(rows):,} are listed: search for any other."
        sizes = f"{count_of(node.meters, 'meter')} · {count_of(node.curves, 'curve')}"
        return [
            Heading(
                study.segment(node.id, link=""), f"{rule(tree, node.id, in_full=True)} · {sizes}"
            ),
            Chart("", "Least typical meters", figure, hint, SEGMENT_KEYS, legend),
            Table(title, filled(columns), listed * (len(rows) < result["matching"]))
            if rows
            else Empty("No such meter in this segment", "Choose the whole tree as the segment."),
        ]


@dataclass(frozen=True)
class OneMeter(Analysis[MeterDays | None]):
    """One meter's curves, against each of the segments that they fall in."""

    name, title = "meter", "One meter"
    passes, has_units, names_meters = 0.1, True, True

    id: str = option("", "The meter’s id.")

    def run(self, study: Study) -> MeterDays | None:
        return meter_days(study.data, self.id, study.runner)

    def obstacle(self, study: Study) -> Empty | None:
        return needs_curves(study, BY_THEIR_CURVES)

    def blocks(self, result: MeterDays | None, study: Study) -> list[Block]:
        if result is None:
            why = ", or the meter has too few days for habits" * study.tree.settings.uses_habits
            return [Empty("No such meter", f"The tree has no curve of a meter with this id{why}.")]
        style, profiles, used = (
            study.style,
            study.result(SegmentCurves()),
            split_on(study.tree.walk()),
        )
        n_curves = sum(segment["curves"] for segment in result["segments"])
        blocks: list[Block] = [Heading(Cell(f"Meter {self.id}"), count_of(n_curves, "curve"))]
        if result["near_empty"]:
            blocks.append(Text("This meter is near-empty, so its shape means little.", "warning"))
        if attributes := sorted(result["attributes"].items(), key=lambda item: item[0] not in used):
            blocks.append(Facts({name: Cell(value or "unknown") for name, value in attributes}))
        if result["dates"]:
            hint = f"Each {study.tree.schema.period} has the colour of its segment."
            blocks.append(
                Chart("", "Over time", figures.meter_timeline(style, result), hint, height=210)
            )
        panels = [
            Panel(
                study.segment(segment["node"]),
                f"{count_of(segment['curves'], 'curve')} of this meter",
                [Chart("", "", figures.meter_in_segment(style, profiles, segment), height=210)],
            )
            for segment in result["segments"]
        ]
        keys = SEGMENT_KEYS | {
            "dashed": "This meter’s mean",
            "thin": f"Its curves, up to {DRAWN_DAYS}",
        }
        return [*blocks, Panels("Against its segments", panels, keys)]
