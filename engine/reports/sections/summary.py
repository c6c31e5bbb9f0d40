"""What a report says, and in which order: findings, then the segments, and the method last."""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any

from engine.formatting import count_of, day_in_words
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.calendar import DailySegments
from engine.reports.analyses.compare import CompareDatasets
from engine.reports.analyses.study import ProtectedStudy, Study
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
    filled,
    printed,
)
from engine.reports.figures import ChartStyle
from engine.reports.figures_segments import overlay
from engine.reports.sections.background import method_sections, splits_section
from engine.reports.sections.facts import NodeFacts
from engine.reports.sections.findings import findings
from engine.reports.sections.handover import handover_tables
from engine.reports.sections.segments import numbers_column, profiles_table, segment_sections
from engine.tree.rules import branch_label, filter_in_words, rule
from engine.tree.scores import headline_score


def describe_report(
    study: ProtectedStudy, title: str, other: str = "", revision: int | None = None
) -> Report:
    """`other` refers to a dataset on which the tree's drift is shown.

    `revision` is that of a stored tree, with 0 for the tree as it was fitted. A file has none.
    """
    facts, analyses = NodeFacts(study), list[Analysis[Any]]()
    if study.dataset:
        reported = (kind() for kind in ANALYSES.values() if kind.in_reports)
        analyses += [each for each in reported if each.applies(study) and not each.obstacle(study)]
    analyses += [CompareDatasets(other)] if other else []
    sections = [
        _summary(facts),
        tree_section(study),
        *segment_sections(facts),
        *([splits_section(study.tree)] if study.tree.order and not study.dataset else []),
        *(Section(each.title, list(printed(study.blocks(each)))) for each in analyses),
        *method_sections(study, facts),
    ]
    return Report(
        title,
        [" · ".join(_scope(facts)), _origin(revision)],
        findings(facts),
        [*_validity(study), *study.protection.notes()],
        sections,
        profiles_table(study),
        partial(handover_tables, study),
    )


def _validity(study: ProtectedStudy) -> Iterator[str]:
    tree = study.tree
    if tree.schema.simulated:
        yield "The data is simulated."
    if tree.validation is not None or not tree.order:
        return
    why = ""
    if study.source.tree.validation:
        why = ": splits were folded, so the held-out score of the whole tree does not apply"
    elif not tree.settings.folds:
        why = f": it was fitted without holding any {study.noun}s out"
    yield f"This tree is not validated{why}. Expect it to do less well on new data."


def _scope(facts: NodeFacts) -> Iterator[str]:
    """Which rows the report is about."""
    root, schema = facts.tree.root, facts.tree.schema
    if period := _period(facts.study):
        yield period
    if facts.has_meters:
        yield count_of(root.meters, "meter")
    if not schema.points:
        yield count_of(root.curves, "row")
    elif schema.step_minutes is None:
        yield f"{count_of(root.curves, 'curve')} of {count_of(schema.points, 'point')}"
    else:
        noun = "weekly curve" if schema.period == "week" else "daily curve"
        yield f"{count_of(root.curves, noun)} in {schema.step_minutes:g}-minute steps"
    if kept := filter_in_words(facts.tree.settings.rows):
        yield f"Filter: {kept}"


def _period(study: Study) -> str:
    """That of the tree's own rows, which may be shorter than its filter and its dataset."""
    schema = study.tree.schema
    if not schema.has_dates:
        return "Undated" * bool(schema.step_minutes)
    dates = study.tree.dates
    if not dates and study.dataset:
        # A tree of format 1 does not hold them.
        dates = tuple(map(date.fromisoformat, study.result(DailySegments())["dates"]))
    if not dates:
        return ""
    first, last = dates[0], dates[-1]
    last += timedelta(days=6 * (schema.period == "week"))
    return " to ".join(map(day_in_words, sorted({first, last})))


def _origin(revision: int | None) -> str:
    source = {None: "a saved tree", 0: "the tree as it was fitted"}
    source_in_words = source.get(revision, f"revision {revision} of the tree")
    return f"Written on {day_in_words(date.today())} from {source_in_words}"


def _drawn(style: ChartStyle) -> str:
    """The findings are in kW, and the highest shape need not be the highest load."""
    return "curves" if style.in_kw else "shapes"


def _summary(facts: NodeFacts) -> Section:
    study, tree, style = facts.study, facts.tree, facts.study.style
    score = headline_score(tree)
    figures = {
        score.title: Cell(score.share, "share"),
        "Segments": Cell(len(tree.leaves), "count"),
        **facts.sizes(tree.root),
        **facts.energy(tree.root),
    }
    rows = [facts.for_table(leaf) for leaf in tree.leaves]
    columns = [
        numbers_column(style),
        Column("Name", [style.bare_names[leaf.id] for leaf in tree.leaves]),
        *(Column(name, [row[name] for row in rows], cell.kind) for name, cell in rows[0].items()),
    ]
    blocks: list[PrintedBlock] = [
        Facts(figures, large=True),
        *([Chart("segments", f"Mean {_drawn(style)}", overlay(style))] if style.slots else []),
        Table("Segments", filled(columns)),
    ]
    if remarks := " ".join(_remarks(facts)):
        blocks.append(Text(remarks, "small"))
    return Section("Summary", [*blocks, *printed(study.note_on_shared_rows())])


def _remarks(facts: NodeFacts) -> Iterator[str]:
    """What would otherwise look like a mistake in the table of segments."""
    tree = facts.tree
    if not facts.has_meters:
        return
    if sum(leaf.meters for leaf in tree.leaves) > tree.root.meters:
        yield f"A meter’s {facts.study.noun}s can fall in several segments, so meters overlap."
    has_share = [facts.peak_share(leaf) is not None for leaf in tree.leaves]
    if any(has_share) and not all(has_share) and not tree.predicts_classes:
        yield "No share of peak: no curve at the peak, or withheld for privacy."


def tree_section(study: Study) -> Section:
    tree, style, drawn = study.tree, study.style, dict[int, DrawnNode]()
    facts = NodeFacts(study)
    for node in reversed(list(tree.walk())):
        drawn[node.id] = DrawnNode(
            node.id,
            branch_label(tree, node.id) if node is not tree.root else style.names[node.id],
            style.names[node.id],
            style.colours[node.id].light,
            node.curves / (tree.root.curves or 1),
            node.meters if facts.has_meters else None,
            style.mean(node),
            tuple(drawn[child] for child in node.children),
        )
    key = f"A branch’s width shows its share of the {facts.study.noun}s."
    key += f" The segments’ mean {_drawn(style)} are on one scale." * bool(style.slots)
    blocks: list[PrintedBlock] = [TreeDrawing(drawn[tree.root.id], key)]
    if forks := [node for node in tree.walk() if node.children and (node.name or node.note)]:
        below = [[tree.numbers[n.id] for n in tree.walk(f.id) if not n.children] for f in forks]
        columns = [
            Column("Segments", [f"{numbers[0]} to {numbers[-1]}" for numbers in below]),
            Column("Name", [style.names[fork.id] for fork in forks]),
            Column("Rule", [rule(tree, fork.id) for fork in forks]),
            Column("Note", [fork.note or None for fork in forks]),
        ]
        blocks.append(Table("Names and notes on forks", filled(columns)))
    return Section("Tree", blocks)


def analysis_report(study: Study, analysis: Analysis[Any], cautions: list[str]) -> Report:
    """One analysis by itself, with the parameters that it was asked with."""
    dates = " to ".join(map(day_in_words, study.tree.dates))
    scope = " · ".join(filter(None, (count_of(study.tree.root.meters, "meter"), dates)))
    if study.own_dataset.schema.personal and not analysis.can_be_protected():
        cautions = ["This is customer data: no group in it is hidden for being small."]
    section = Section(analysis.title, list(printed(study.blocks(analysis))))
    return Report(analysis.title, [scope], [], cautions, [section], Table("", []))
