"""What a report says of each segment: its figures, its page and its rows of profiles."""

import numpy as np

from engine.analysis.seasons import SeasonCurve
from engine.dataset.calendar import season_names
from engine.reports.colours import PALETTE
from engine.reports.document import (
    Block,
    Cell,
    Chart,
    Facts,
    Kind,
    Section,
    Table,
    Text,
    Value,
)
from engine.reports.figures import MUTED, Look
from engine.reports.findings import Findings
from engine.reports.sections.background import (
    worded_for,
)
from engine.tree import Node, Tree
from engine.tree.rules import rule

LONGEST_RULE = 900


def _full_rule(tree: Tree, leaf: Node) -> str:
    """With where unknown values and new levels go, unless that makes it too long to read."""
    text = rule(tree, leaf.id, in_full=True)
    return text if len(text) <= LONGEST_RULE else rule(tree, leaf.id)


def segment_section(findings: Findings, looks: list[Look], leaf: Node) -> Section:
    look, profile = looks[0], findings.profiles.get(leaf.id)
    tree, colour, name = look.tree, look.colours[leaf.id], look.names[leaf.id]
    figures = segment_figures(look, leaf) | {"Energy, kWh": Cell(leaf.energy_kwh or None, "count")}
    if load := findings.peaks.get(leaf.id):
        figures |= {
            "Peak of the group, kW": Cell(load["peak_kw"], "number"),
            "Time of that peak": Cell(load["peak_at"]),
            "Load factor": Cell(load["load_factor"], "number"),
            "Coincidence factor": Cell(load["coincidence"], "number"),
        }
    blocks: list[Block] = [Text(f"Segment {leaf.id}: {rule(tree, leaf.id)}.")]
    blocks += [Text(leaf.note)] * bool(leaf.note) + [Facts(worded_for(tree, figures), large=True)]
    if classes := tree.settings.classes:
        mix: list[list[Value]] = [
            list(row) for row in zip(classes, leaf.mean, tree.root.mean, strict=True)
        ]
        blocks.append(Table("Classes", {"Class": "text", "Here": "share", "Overall": "share"}, mix))
    for view in looks if look.slots else ():
        spread = profile and (profile.kw if view.in_kw else profile.shape)
        band = view.band(spread.p10, spread.p90, colour) if spread else []
        lines = [
            view.line(name, view.mean(leaf), colour, width=2.2),
            view.line(look.names[tree.root.id], view.mean(tree.root), MUTED, width=1, dash="dot"),
        ]
        title = (
            f"Mean {'load' if view.in_kw else 'shape'}{', and 10–90% of the curves' * bool(band)}"
        )
        key = f"segment-{leaf.id}{'' if view.in_kw else '-shape'}"
        blocks.append(Chart(key, title, view.figure([*band, *lines])))
    if profile and profile.seasons:
        blocks.append(_seasons(looks[-1], leaf, profile.seasons))
    if (in_full := _full_rule(tree, leaf)) != rule(tree, leaf.id):
        blocks.append(Text(f"The rule in full, with unknown values and new levels: {in_full}."))
    return Section(name, blocks, leaf.id, colour.light)


def _seasons(look: Look, leaf: Node, curves: tuple[SeasonCurve, ...]) -> Chart:
    names = season_names(look.tree.schema.southern)
    colours = dict(zip(names, (PALETTE[0], PALETTE[2], PALETTE[4], PALETTE[1]), strict=True))
    lines = [
        look.line(
            f"{curve.season} {curve.day_type}".strip(),
            curve.kw,
            colours.get(curve.season, look.colours[leaf.id]),
            width=1.5,
            dash="dash" if curve.day_type.startswith("Sat") else "solid",
        )
        for curve in curves
    ]
    return Chart(f"segment-{leaf.id}-seasons", "By season and day type", look.figure(lines))


def segment_figures(look: Look, node: Node) -> dict[str, Cell]:
    """The same for the summary's table and for the segment's own page."""
    root, is_known = look.tree.root, not np.isnan(node.mean_kw).all()
    sizes = {
        "Meters": Cell(node.meters, "count"),
        "Curves": Cell(node.curves, "count"),
        "Share of curves": Cell(node.curves / (root.curves or 1), "share"),
    }
    if classes := look.tree.settings.classes:
        return sizes | {
            "Likeliest class": Cell(classes[int(node.mean.argmax())]),
            "Share of that class": Cell(float(node.mean.max()), "share"),
        }
    energy_share = node.energy_kwh / root.energy_kwh if root.energy_kwh > 0 else None
    peak = int(np.nanargmax(node.mean_kw)) if is_known else 0
    return sizes | {
        "Share of energy": Cell(energy_share, "share"),
        "Mean, kW": Cell(float(np.nanmean(node.mean_kw)) if is_known else None, "number"),
        "Top of mean curve, kW": Cell(float(node.mean_kw[peak]), "number"),
        "Time of top": Cell(look.slots[peak] if is_known else None, "number"),
    }


def profiles_table(findings: Findings, look: Look) -> Table:
    rows: list[list[Value]] = []
    if not look.slots:
        for leaf in look.tree.leaves:
            mix = zip(look.tree.settings.classes, leaf.mean.tolist(), strict=True)
            rows += [[leaf.id, look.names[leaf.id], *row] for row in mix]
        return Table(
            "Profiles", {"segment": "id", "name": "text", "class": "text", "share": "share"}, rows
        )
    for leaf in look.tree.leaves:
        curves = {"mean_kw": leaf.mean_kw} | ({} if look.in_kw else {"shape": leaf.mean})
        if profile := findings.profiles.get(leaf.id):
            curves |= {"p10_kw": profile.kw.p10, "p90_kw": profile.kw.p90}
        values = zip(look.slots, *(curve.tolist() for curve in curves.values()), strict=True)
        rows += [[leaf.id, look.names[leaf.id], *row] for row in values]
    columns: dict[str, Kind] = {"segment": "id", "name": "text", "time": "text"}
    return Table("Profiles", columns | dict.fromkeys(curves, "number"), rows)
