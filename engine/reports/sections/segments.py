"""What a report says of each segment: its figures, its page and its rows of profiles."""

from collections import defaultdict

import numpy as np

from engine.analysis.profiles import Profile
from engine.analysis.seasons import SeasonCurve
from engine.dataset.calendar import season_names
from engine.reports.analyses.base import Study
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.colours import PALETTE
from engine.reports.document import (
    Cell,
    CellKind,
    Chart,
    Column,
    Facts,
    PrintedBlock,
    Section,
    Table,
    Text,
    Value,
)
from engine.reports.figures import MUTED, ChartStyle
from engine.reports.sections import facts
from engine.tree import Node, Tree
from engine.tree.rules import rule

LONGEST_RULE = 900
KINDS: dict[str, CellKind] = {
    "segment": "id",
    "name": "text",
    "time": "text",
    "class": "text",
    "share": "share",
}
SEASONS_TITLE = "By season and day type"


def _full_rule(tree: Tree, leaf: Node) -> str:
    """With where unknown values and new levels go, unless that makes it too long to read."""
    text = rule(tree, leaf.id, in_full=True)
    return text if len(text) <= LONGEST_RULE else rule(tree, leaf.id)


def _profile(study: Study, leaf: Node) -> Profile | None:
    return study.result(SegmentCurves()).nodes.get(leaf.id) if study.dataset else None


def _group_peak(study: Study, leaf: Node) -> facts.Figures:
    tree = study.tree
    if not (
        study.dataset and tree.schema.points and tree.schema.has_dates and tree.schema.step_minutes
    ):
        return {}
    load = next(row for row in study.result(Metrics())["segments"] if row["node"] == leaf.id)[
        "load"
    ]
    if load is None:
        return {}
    return facts.load(tree, "Peak of the group", load["peak_kw"]) | {
        "Time of that peak": Cell(load["peak_at"]),
        "Load factor": Cell(load["load_factor"], "number"),
        "Coincidence factor": Cell(load["coincidence"], "number"),
    }


def segment_section(study: Study, styles: list[ChartStyle], leaf: Node) -> Section:
    """It has a chart in each of the styles: what the tree explains, and then kW."""
    style, profile = styles[0], _profile(study, leaf)
    tree, colour, name = style.tree, style.colours[leaf.id], style.names[leaf.id]
    figures = segment_figures(style, leaf) | facts.energy(tree, leaf) | _group_peak(study, leaf)
    blocks: list[PrintedBlock] = [Text(f"Segment {leaf.id}: {rule(tree, leaf.id)}.")]
    blocks += [Text(leaf.note)] * bool(leaf.note) + [Facts(figures, large=True)]
    if tree.predicts_classes:
        mix = [
            Column("Here", leaf.mean.tolist(), "share"),
            Column("Overall", tree.root.mean.tolist(), "share"),
        ]
        blocks.append(Table("Classes", [Column("Class", tree.settings.classes), *mix]))
    for view in styles if style.slots else ():
        around = profile and (profile.kw if view.in_kw else profile.shape)
        band = view.band(around.p10, around.p90, colour) if around else []
        lines = [
            view.line(name, view.mean(leaf), colour, width=2.2),
            view.line(style.names[tree.root.id], view.mean(tree.root), MUTED, width=1, dash="dot"),
        ]
        title = (
            f"Mean {'load' if view.in_kw else 'shape'}{', and 10–90% of the curves' * bool(band)}"
        )
        key = f"segment-{leaf.id}{'' if view.in_kw else '-shape'}"
        blocks.append(Chart(key, title, view.figure([*band, *lines])))
    if profile and profile.seasons:
        blocks.append(_seasons(styles[-1], leaf, profile.seasons))
    if (in_full := _full_rule(tree, leaf)) != rule(tree, leaf.id):
        blocks.append(Text(f"The rule in full, with unknown values and new levels: {in_full}."))
    return Section(name, blocks, leaf.id, colour.light)


def seasons_chart_name(leaf: Node) -> str:
    return f"segment-{leaf.id}-seasons"


def _seasons(style: ChartStyle, leaf: Node, curves: tuple[SeasonCurve, ...]) -> Chart:
    names = season_names(style.tree.schema.southern)
    colours = dict(zip(names, (PALETTE[0], PALETTE[2], PALETTE[4], PALETTE[1]), strict=True))
    lines = [
        style.line(
            f"{curve.season} {curve.day_type}".strip(),
            curve.kw,
            colours.get(curve.season, style.colours[leaf.id]),
            width=1.5,
            dash="dash" if curve.day_type.startswith("Sat") else "solid",
        )
        for curve in curves
    ]
    return Chart(seasons_chart_name(leaf), SEASONS_TITLE, style.figure(lines))


def segment_figures(style: ChartStyle, node: Node) -> facts.Figures:
    """The figures that stand both in the summary's table and on the segment's own page."""
    tree, root = style.tree, style.tree.root
    share = Cell(node.curves / (root.curves or 1), "share")
    sizes = facts.sizes(tree, node) | {f"Share of {facts.rows_noun(tree)}": share}
    if tree.predicts_classes:
        return sizes | {
            "Likeliest class": Cell(tree.settings.classes[int(node.mean.argmax())]),
            "Share of that class": Cell(float(node.mean.max()), "share"),
        }
    energy_share = node.energy_kwh / root.energy_kwh if root.energy_kwh > 0 else None
    peak = None if np.isnan(node.mean_kw).all() else int(np.nanargmax(node.mean_kw))
    return {
        **sizes,
        "Share of energy": Cell(energy_share, "share"),
        **facts.load(tree, "Mean", None if peak is None else float(np.nanmean(node.mean_kw))),
        **facts.load(
            tree, "Top of mean curve", None if peak is None else float(node.mean_kw[peak])
        ),
        "Time of top": Cell(None if peak is None else style.slots[peak], "number"),
    }


def profiles_table(study: Study) -> Table:
    """A row for each segment and slot or, for a plain table, for each segment and class."""
    style, values = study.style, defaultdict[str, list[Value]](list)
    places = style.slots or list(study.tree.settings.classes)
    for leaf in study.tree.leaves:
        curves = {"mean_kw": leaf.mean_kw} if style.slots else {"share": leaf.mean}
        curves |= {} if style.in_kw else {"shape": leaf.mean}
        if profile := _profile(study, leaf):
            curves |= {"p10_kw": profile.kw.p10, "p90_kw": profile.kw.p90}
        values["segment"] += [leaf.id] * len(places)
        values["name"] += [style.bare_names[leaf.id]] * len(places)
        values["time" if style.slots else "class"] += places
        for name, curve in curves.items():
            values[name] += curve.tolist()
    return Table(
        "Profiles", [Column(name, own, KINDS.get(name, "number")) for name, own in values.items()]
    )
