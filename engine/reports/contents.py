"""What a report says, and in which order."""

from collections.abc import Iterator

import numpy as np

from engine.analysis.colours import PALETTE
from engine.analysis.drift import Drift
from engine.analysis.seasons import SeasonCurve
from engine.dataset.calendar import season_names
from engine.reports.contents_background import (
    data_section,
    scores_of,
    settings_section,
    validation_section,
    worded_for,
)
from engine.reports.document import (
    Block,
    Branch,
    Cell,
    Chart,
    Facts,
    Kind,
    Report,
    Section,
    Table,
    Text,
    TreeDrawing,
    Value,
)
from engine.reports.figures import MUTED, Look
from engine.reports.figures_segments import overlay
from engine.reports.findings import Findings
from engine.tree import Node, Tree
from engine.tree.fractions import is_fractional
from engine.tree.rules import branch_label, headline, rule
from engine.wording import count_of

LONGEST_RULE = 900
SHARED_ROWS = (
    "A row with uncertain values is shared between segments. Means and mixes of classes follow "
    "those shares; counts, energy, bands and peaks put each row where its mean values lead."
)


def describe_report(findings: Findings, title: str) -> Report:
    tree = findings.tree
    look = Look(tree, wants_kw=bool(tree.settings.classes))
    looks = [look] if look.in_kw else [look, Look(tree, wants_kw=True)]
    sections = [
        _summary(look),
        _tree_section(look),
        *(_segment(findings, looks, leaf) for leaf in tree.leaves),
        *([_drift(look, findings.drift)] if findings.drift else []),
        validation_section(look),
        data_section(findings),
        settings_section(findings),
    ]
    cautions = [*_validity(findings), *findings.protected.notes()]
    return Report(
        title, _subtitle(findings), headline(tree), cautions, sections, _profiles(findings, look)
    )


def _validity(findings: Findings) -> Iterator[str]:
    tree = findings.tree
    if tree.schema.simulated:
        yield "The data is simulated."
    if tree.validation is not None:
        return
    if findings.protected.folded:
        why = "splits were folded, so the held-out score of the whole tree does not apply"
    elif tree.settings.folds:
        why = "it was edited or folded after it was fitted, or too little data could be held out"
    else:
        why = "it was fitted without holding any curves out"
    yield f"This tree is not validated: {why}. Expect it to explain less of new data."


def _subtitle(findings: Findings) -> str:
    root, schema = findings.tree.root, findings.tree.schema
    parts = [count_of(root.meters, "meter")] if schema.has_meters else []
    if not schema.points:
        return " · ".join([*parts, f"{root.curves:,} rows"])
    if schema.step_minutes is None:
        return " · ".join([*parts, f"{root.curves:,} curves", f"{schema.points} points"])
    curves = f"{root.curves:,} {'weekly' if schema.period == 'week' else 'daily'} curves"
    return " · ".join([*parts, curves, f"{schema.step_minutes:g}-minute steps"])


def _figures(look: Look, node: Node) -> dict[str, Cell]:
    """The same for the summary's table and for the segment's own page."""
    root, is_known = look.tree.root, not np.isnan(node.mean_kw).all()
    if classes := look.tree.settings.classes:
        return {
            "Meters": Cell(node.meters, "count"),
            "Curves": Cell(node.curves, "count"),
            "Share of curves": Cell(node.curves / (root.curves or 1), "share"),
            "Likeliest class": Cell(classes[int(node.mean.argmax())]),
            "Share of that class": Cell(float(node.mean.max()), "share"),
        }
    energy_share = node.energy_kwh / root.energy_kwh if root.energy_kwh > 0 else None
    peak = int(np.nanargmax(node.mean_kw)) if is_known else 0
    return {
        "Meters": Cell(node.meters, "count"),
        "Curves": Cell(node.curves, "count"),
        "Share of curves": Cell(node.curves / (root.curves or 1), "share"),
        "Share of energy": Cell(energy_share, "share"),
        "Mean, kW": Cell(float(np.nanmean(node.mean_kw)) if is_known else None, "number"),
        "Top of mean curve, kW": Cell(float(node.mean_kw[peak]), "number"),
        "Time of top": Cell(look.slots[peak] if is_known else None, "number"),
    }


def _by_segment(look: Look, title: str, rows: list[dict[str, Cell]]) -> Table:
    leaves, rows = look.tree.leaves, [worded_for(look.tree, row) for row in rows]
    columns: dict[str, Kind] = {"Segment": "id", "Name": "text"}
    return Table(
        title,
        columns | {name: cell.kind for name, cell in rows[0].items()},
        [
            [leaf.id, look.names[leaf.id], *(cell.value for cell in row.values())]
            for leaf, row in zip(leaves, rows, strict=True)
        ],
        tuple(look.colours[leaf.id].light for leaf in leaves),
    )


def _summary(look: Look) -> Section:
    tree, root = look.tree, look.tree.root
    name, fitted, held_out = scores_of(tree)
    score = (
        {f"{name}, held out": held_out} if tree.validation else {f"{name}, not validated": fitted}
    )
    figures = score | {
        "Segments": Cell(len(tree.leaves), "count"),
        "Meters": Cell(root.meters, "count"),
        "Energy, kWh": Cell(root.energy_kwh or None, "count"),
    }
    blocks: list[Block] = [
        Facts(worded_for(tree, figures), large=True),
        *([Chart("segments", "Each segment's mean curve", overlay(look))] if look.slots else []),
        _by_segment(look, "Segments", [_figures(look, leaf) for leaf in tree.leaves]),
    ]
    if tree.settings.classes:
        blocks.insert(0, Text(f"The tree predicts the class of “{tree.settings.target}”."))
    if is_fractional(tree.attributes):
        blocks.append(Text(SHARED_ROWS))
    if sum(leaf.meters for leaf in tree.leaves) > root.meters:
        blocks.append(Text("A meter's days can fall in several segments, so the counts overlap."))
    return Section("Summary", blocks)


def _tree_section(look: Look) -> Section:
    tree, branches = look.tree, dict[int, Branch]()
    for node in reversed(list(tree.walk())):
        branches[node.id] = Branch(
            node.id,
            branch_label(tree, node.id),
            look.names[node.id],
            look.colours[node.id].light,
            node.curves / (tree.root.curves or 1),
            node.meters if tree.schema.points or tree.schema.has_meters else None,
            look.mean(node),
            tuple(branches[child] for child in node.children),
        )
    rules = [{"Rule": Cell(rule(tree, leaf.id))} for leaf in tree.leaves]
    key = "Branch width shows the share of rows."
    if look.slots:
        key = "Branch width shows the share of curves. The segments' mean curves are on one scale."
    return Section(
        "Tree", [Text(key), TreeDrawing(branches[tree.root.id]), _by_segment(look, "Rules", rules)]
    )


def _full_rule(tree: Tree, leaf: Node) -> str:
    """With where unknown values and new levels go, unless that makes it too long to read."""
    text = rule(tree, leaf.id, in_full=True)
    return text if len(text) <= LONGEST_RULE else rule(tree, leaf.id)


def _segment(findings: Findings, looks: list[Look], leaf: Node) -> Section:
    look, profile = looks[0], findings.profiles.get(leaf.id)
    tree, colour, name = look.tree, look.colours[leaf.id], look.names[leaf.id]
    figures = _figures(look, leaf) | {"Energy, kWh": Cell(leaf.energy_kwh or None, "count")}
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


def _drift(look: Look, drift: Drift) -> Section:
    rows = []
    for segment in drift["segments"]:
        other = segment["other"]
        rows.append(
            {
                "Share, as fitted": Cell(segment["fitted_share"], "share"),
                "Share, other data": Cell(other["share"] if other else None, "share"),
                "Meters, other data": Cell(other["meters"] if other else None, "count"),
                "Change of curve": Cell(other["change"] if other else None, "share"),
            }
        )
    figures = {
        "Explained of the other data": Cell(drift["explained"], "share"),
        "Meters": Cell(drift["meters"], "count"),
        "Curves": Cell(drift["curves"], "count"),
    }
    if look.tree.settings.classes:
        figures = {"Accuracy on the other data": Cell(drift["accuracy"], "share"), **figures}
    figures = worded_for(look.tree, figures)
    strays = [
        Text(
            f"Curves with a value of {stray['attribute']} that the tree never saw: "
            f"{stray['unseen']:,} new, {stray['missing']:,} unknown."
        )
        for stray in drift["strays"]
    ]
    key = (
        "The change is the root mean square of the difference between the two mean curves, over "
        "that of the fitted one. "
    ) * bool(look.slots) + "A dash marks a segment that is empty or too small to show."
    table = _by_segment(look, "How the segments have moved", rows)
    return Section("On other data", [Facts(figures, large=True), table, Text(key), *strays])


def _profiles(findings: Findings, look: Look) -> Table:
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
