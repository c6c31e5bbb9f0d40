"""What a report says of each segment: its figures, its charts and its rows of profiles."""

from collections import defaultdict

from engine.analysis.classification import class_base
from engine.analysis.profiles import Profile
from engine.analysis.seasons import SeasonCurve
from engine.dataset.calendar import season_names
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Study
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
from engine.reports.sections.facts import NodeFacts
from engine.tree import Node
from engine.tree.rules import rule

KINDS: dict[str, CellKind] = {
    "segment": "id",
    "number": "id",
    "name": "text",
    "time": "text",
    "class": "text",
    "share": "share",
}


def numbers_column(style: ChartStyle) -> Column:
    cells = [Cell(n, "id", colour=style.colours[leaf]) for leaf, n in style.tree.numbers.items()]
    return Column("Segment", cells, "id")


def segment_sections(facts: NodeFacts) -> list[Section]:
    """Each has a chart of what the tree explains and, if that is a shape, one in kW."""
    style = facts.study.style
    styles = [style] if style.in_kw else [style, ChartStyle(facts.tree, wants_kw=True)]
    return [_segment_section(facts, styles, leaf) for leaf in facts.tree.leaves]


def _profile(study: Study, leaf: Node) -> Profile | None:
    return study.result(SegmentCurves()).nodes.get(leaf.id) if study.dataset else None


def _segment_section(facts: NodeFacts, styles: list[ChartStyle], leaf: Node) -> Section:
    style, tree, profile = styles[0], facts.tree, _profile(facts.study, leaf)
    blocks: list[PrintedBlock] = [Text(f"Rule: {rule(tree, leaf.id)}.")]
    blocks += [Text(leaf.note, "note")] * bool(leaf.note)
    blocks.append(Facts(facts.for_segment(leaf), large=True))
    if tree.predicts_classes:
        mix = [
            Column("Class", tree.settings.classes),
            Column("In this segment", leaf.mean.tolist(), "share"),
            Column("Overall", tree.root.mean.tolist(), "share"),
        ]
        base = class_base(tree, leaf)
        blocks.append(Table(base and f"Shares {base}", mix))
    if style.slots:
        blocks += [_mean_curve(view, leaf, profile) for view in styles]
    if profile and profile.seasons:
        blocks.append(_seasons(styles[-1], leaf, profile.seasons))
    return Section(style.names[leaf.id], blocks, leaf.id, style.colours[leaf.id].light)


def _mean_curve(style: ChartStyle, leaf: Node, profile: Profile | None) -> Chart:
    colour, around = (
        style.colours[leaf.id],
        profile and (profile.kw if style.in_kw else profile.shape),
    )
    band = style.band(around.p10, around.p90, colour) if around else []
    lines = [
        style.line("This segment", style.mean(leaf), colour, width=2.2),
        style.line("All curves", style.mean(style.tree.root), MUTED, width=1, dash="dot"),
    ]
    title = f"Mean {'load' if style.in_kw else 'shape'}{' and 10–90% of curves' * bool(band)}"
    name = f"segment-{leaf.id}{'' if style.in_kw else '-shape'}"
    return Chart(name, title, style.figure([*band, *lines]))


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
    return Chart(f"segment-{leaf.id}-seasons", "By season and day type", style.figure(lines))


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
        values["number"] += [study.tree.numbers[leaf.id]] * len(places)
    return Table(
        "Profiles", [Column(name, own, KINDS.get(name, "number")) for name, own in values.items()]
    )
