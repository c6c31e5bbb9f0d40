"""What a report says, and in which order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from engine.analysis.seasons import has_seasons
from engine.formatting import count_of
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.base import Analysis, ProtectedStudy, Study
from engine.reports.analyses.compare import CompareDatasets
from engine.reports.document import (
    Cell,
    Chart,
    Column,
    DrawnNode,
    Facts,
    PrintedBlock,
    Report,
    Section,
    Table,
    Text,
    TreeDrawing,
    printed,
)
from engine.reports.figures import ChartStyle
from engine.reports.figures_segments import overlay
from engine.reports.sections import facts
from engine.reports.sections.background import data_section, settings_section, validation_section
from engine.reports.sections.segments import (
    SEASONS_TITLE,
    profiles_table,
    seasons_chart_name,
    segment_figures,
    segment_section,
)
from engine.tree.rules import branch_label, headline, rule
from engine.tree.scores import headline_score


def describe_report(study: ProtectedStudy, title: str, other: str = "") -> Report:
    """`other` refers to a dataset on which the tree's drift is shown."""
    tree, style = study.tree, study.style
    styles = [style] if style.in_kw else [style, ChartStyle(tree, wants_kw=True)]
    analyses: list[Analysis[Any]] = [CompareDatasets(other)] if other else []
    if study.dataset:
        reported = (kind() for kind in ANALYSES.values() if kind.in_reports)
        analyses += [each for each in reported if each.applies(study) and not each.obstacle(study)]
    sections = [
        _summary(study),
        _tree_section(style),
        *(segment_section(study, styles, leaf) for leaf in tree.leaves),
        *(Section(each.title, list(printed(study.blocks(each)))) for each in analyses),
        validation_section(study),
        data_section(study),
        settings_section(study),
    ]
    cautions = [*_validity(study), *study.protection.notes()]
    return Report(
        title, _subtitle(study), headline(tree), cautions, sections, profiles_table(study)
    )


def chart_titles(study: ProtectedStudy) -> dict[str, str]:
    """The report's pictures by name, found without reading the rows."""
    titles = {"tree": "The tree"}
    for section in describe_report(replace(study, dataset=None), "").sections:
        lead = "" if section.segment is None else f"{section.title}: "
        titles |= {
            each.name: lead + each.title for each in section.blocks if isinstance(each, Chart)
        }
        leaf = None if section.segment is None else study.tree.nodes[section.segment]
        if leaf and has_seasons(study.tree) and not study.protection.hidden_seasons[leaf.id].all():
            titles[seasons_chart_name(leaf)] = lead + SEASONS_TITLE
    return titles


def _validity(study: ProtectedStudy) -> Iterator[str]:
    tree = study.tree
    if tree.schema.simulated:
        yield "The data is simulated."
    if tree.validation is not None:
        return
    if study.protection.n_folded:
        why = "splits were folded, so the held-out score of the whole tree does not apply"
    elif tree.settings.folds:
        why = "it was edited or folded after it was fitted, or too little data could be held out"
    else:
        why = "it was fitted without holding any curves out"
    yield f"This tree is not validated: {why}. Expect it to explain less of new data."


def _subtitle(study: Study) -> str:
    root, schema = study.tree.root, study.tree.schema
    parts = [count_of(root.meters, "meter")] if schema.has_meters else []
    if not schema.points:
        return " · ".join([*parts, f"{root.curves:,} rows"])
    if schema.step_minutes is None:
        return " · ".join([*parts, f"{root.curves:,} curves", f"{schema.points} points"])
    curves = f"{root.curves:,} {'weekly' if schema.period == 'week' else 'daily'} curves"
    return " · ".join([*parts, curves, f"{schema.step_minutes:g}-minute steps"])


def _by_segment(style: ChartStyle, title: str, rows: list[facts.Figures]) -> Table:
    leaves = style.tree.leaves
    columns = [
        Column(
            "Segment", [Cell(leaf.id, "id", colour=style.colours[leaf.id]) for leaf in leaves], "id"
        ),
        Column("Name", [style.bare_names[leaf.id] for leaf in leaves]),
        *(Column(name, [row[name] for row in rows], cell.kind) for name, cell in rows[0].items()),
    ]
    return Table(title, columns)


def _summary(study: Study) -> Section:
    tree, root, style = study.tree, study.tree.root, study.style
    score = headline_score(tree)
    figures = {
        score.title: Cell(score.share, "share"),
        "Segments": Cell(len(tree.leaves), "count"),
        **facts.meters(tree, root),
        **facts.energy(tree, root),
    }
    blocks: list[PrintedBlock] = [
        Facts(figures, large=True),
        *([Chart("segments", "Each segment's mean curve", overlay(style))] if style.slots else []),
        _by_segment(style, "Segments", [segment_figures(style, leaf) for leaf in tree.leaves]),
        *printed(study.note_on_shared_rows()),
    ]
    if tree.predicts_classes:
        blocks.insert(0, Text(f"The tree predicts the class of “{tree.settings.target}”."))
    if sum(leaf.meters for leaf in tree.leaves) > root.meters:
        blocks.append(Text("A meter's days can fall in several segments, so the counts overlap."))
    return Section("Summary", blocks)


def _tree_section(style: ChartStyle) -> Section:
    tree, branches = style.tree, dict[int, DrawnNode]()
    for node in reversed(list(tree.walk())):
        branches[node.id] = DrawnNode(
            node.id,
            branch_label(tree, node.id),
            style.names[node.id],
            style.colours[node.id].light,
            node.curves / (tree.root.curves or 1),
            node.meters if tree.schema.points or tree.schema.has_meters else None,
            style.mean(node),
            tuple(branches[child] for child in node.children),
        )
    rules = [{"Rule": Cell(rule(tree, leaf.id))} for leaf in tree.leaves]
    key = "Branch width shows the share of rows."
    if style.slots:
        key = "Branch width shows the share of curves. The segments' mean curves are on one scale."
    return Section(
        "Tree", [Text(key), TreeDrawing(branches[tree.root.id]), _by_segment(style, "Rules", rules)]
    )
