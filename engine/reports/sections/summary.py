"""What a report says, and in which order."""

from collections.abc import Iterator

from engine.analysis.drift import Drift
from engine.formatting import count_of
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
)
from engine.reports.figures import Look
from engine.reports.figures_segments import overlay
from engine.reports.findings import Findings
from engine.reports.sections.background import (
    data_section,
    scores_of,
    settings_section,
    validation_section,
    worded_for,
)
from engine.reports.sections.segments import profiles_table, segment_figures, segment_section
from engine.tree.rules import branch_label, headline, rule
from engine.tree.uncertain_routing import is_fractional

SHARED_ROWS = (
    "A row with uncertain values is shared between segments. Means and mixes of classes follow "
    "those shares; counts, energy, bands and peaks put each row where its mean values lead."
)


def describe_report(findings: Findings, title: str) -> Report:
    tree = findings.tree
    look = Look(tree, wants_kw=tree.predicts_classes)
    looks = [look] if look.in_kw else [look, Look(tree, wants_kw=True)]
    sections = [
        _summary(look),
        _tree_section(look),
        *(segment_section(findings, looks, leaf) for leaf in tree.leaves),
        *([_drift(look, findings.drift)] if findings.drift else []),
        validation_section(look),
        data_section(findings),
        settings_section(findings),
    ]
    cautions = [*_validity(findings), *findings.protected.notes()]
    return Report(
        title,
        _subtitle(findings),
        headline(tree),
        cautions,
        sections,
        profiles_table(findings, look),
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
        _by_segment(look, "Segments", [segment_figures(look, leaf) for leaf in tree.leaves]),
    ]
    if tree.predicts_classes:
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
    if look.tree.predicts_classes:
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
