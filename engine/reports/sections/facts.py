"""The figures that a report gives of a node, under the screen's names and each in one unit."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from engine.analysis.classification import class_base, classed_rows
from engine.analysis.metrics import GroupLoad
from engine.formatting import Unit
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.study import Study
from engine.reports.document import Cell
from engine.reports.figures import largest_kw
from engine.tree import Node, Tree

Figures = dict[str, Cell]


@dataclass(frozen=True, eq=False)
class NodeFacts:
    study: Study

    @property
    def tree(self) -> Tree:
        return self.study.tree

    @property
    def has_meters(self) -> bool:
        """A single series, and rows that belong to no meter, have none worth counting."""
        return self.tree.schema.has_meters and self.tree.root.meters > 1

    @property
    def has_energy(self) -> bool:
        return bool(self.tree.schema.points and self.tree.schema.step_minutes)

    @cached_property
    def group_loads(self) -> dict[int, GroupLoad]:
        """By id, for the segments and the root, where the dataset tells and privacy allows."""
        if not (self.study.dataset and self.has_energy and self.tree.schema.has_dates):
            return {}
        metrics = self.study.result(Metrics())
        rows = (*metrics["segments"], metrics["overall"])
        return {row["node"]: row["load"] for row in rows if row["load"]}

    @cached_property
    def energy_unit(self) -> Unit:
        return Unit.fitting(max(abs(leaf.energy_kwh) for leaf in self.tree.leaves), "Wh")

    @cached_property
    def meter_unit(self) -> Unit:
        """For the load of one meter, as in the charts."""
        return Unit.fitting(largest_kw(self.tree))

    @cached_property
    def group_unit(self) -> Unit:
        """For the load of many meters together."""
        if self.tree.root.meters == 1:
            return self.meter_unit
        loads = self.group_loads
        peaks = [load["peak_kw"] for node, load in loads.items() if node in self.tree.numbers]
        return Unit.fitting(max(peaks or [load["peak_kw"] for load in loads.values()], default=0))

    def energy_share(self, node: Node) -> float | None:
        whole = self.tree.root.energy_kwh
        return node.energy_kwh / whole if whole > 0 else None

    def peak_share(self, node: Node) -> float | None:
        """Its part of the load at the moment when all segments together peaked."""
        own, whole = self.group_loads.get(node.id), self.group_loads.get(self.tree.root.id)
        if own and whole and own["at_overall_peak_kw"] is not None and whole["peak_kw"] > 0:
            return own["at_overall_peak_kw"] / whole["peak_kw"]
        return None

    def coverage(self, node: Node) -> float | None:
        """The mean share of its meters that have a reading. None unless some lack one."""
        load = self.group_loads.get(node.id)
        share = load["coverage"]["mean"] if load and "coverage" in load else 1
        return share if share < 1 else None

    def typical_peak(self, node: Node) -> tuple[float, str] | None:
        """The highest kW of its mean curve, and the slot."""
        if np.isnan(node.mean_kw).all():
            return None
        slot = int(np.nanargmax(node.mean_kw))
        return float(node.mean_kw[slot]), self.study.style.slots[slot]

    def sizes(self, node: Node) -> Figures:
        meters = {"Meters": Cell(node.meters, "count")} if self.has_meters else {}
        return meters | {f"{self.study.noun.capitalize()}s": Cell(node.curves, "count")}

    def energy(self, node: Node) -> Figures:
        return _measured("Energy", node.energy_kwh, self.energy_unit) if self.has_energy else {}

    def for_table(self, node: Node) -> Figures:
        """What segments are compared by. Every node has the same names, though some lack values."""
        tree, share = self.tree, node.curves / (self.tree.root.curves or 1)
        figures = self.sizes(node) | {f"Share of {self.study.noun}s": Cell(share, "share")}
        if tree.predicts_classes:
            if class_base(tree, tree.root):
                figures["With a class"] = Cell(classed_rows(tree, node), "count")
            return figures | {
                "Likeliest class": Cell(tree.settings.classes[int(node.mean.argmax())]),
                "Share of that class": Cell(float(node.mean.max()), "share"),
            }
        peak = self.typical_peak(node)
        mean = peak and float(np.nanmean(node.mean_kw))
        return {
            **figures,
            "Share of energy": Cell(self.energy_share(node), "share"),
            "Share of peak": Cell(self.peak_share(node) if self.has_meters else None, "share"),
            **_measured("Mean load", mean, self.meter_unit),
            **_measured("Typical peak", peak and peak[0], self.meter_unit),
            "At": Cell(peak and peak[1], "number"),
        }

    def for_segment(self, node: Node) -> Figures:
        """What stands above a segment's own charts."""
        figures = self.sizes(node) | self.energy(node)
        if peak := self.typical_peak(node):
            figures |= _measured("Typical peak", peak[0], self.meter_unit, peak[1])
        if load := self.group_loads.get(node.id):
            moment = datetime.fromisoformat(load["peak_at"])
            when = f"{moment.day} {moment:%b %Y %H:%M}"
            figures |= _measured("Group peak", load["peak_kw"], self.group_unit, when)
            ratios = {"Load factor": load["load_factor"]}
            ratios |= {"Coincidence": load["coincidence"]} if self.has_meters else {}
            figures |= {
                name: Cell(ratio, "number", f"{ratio:z.2f}")
                for name, ratio in ratios.items()
                if ratio is not None
            }
        if coverage := self.coverage(node):
            figures["Coverage"] = Cell(coverage, "share")
        return figures


def _measured(title: str, value: float | None, unit: Unit, note: str = "") -> Figures:
    return {f"{title}, {unit.label}": Cell(value and value / unit.divisor, "number", note=note)}
