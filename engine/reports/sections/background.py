"""The sections behind a report's result: validation, data and settings.

Of an import they tell only counts. Its file names, notes and examples can all name meters.
"""

from collections import Counter

from engine.analysis.drivers import gain_shares
from engine.ingest import Summary
from engine.reports.analyses.base import ProtectedStudy, Study
from engine.reports.analyses.validation import Scores
from engine.reports.document import Cell, Column, Facts, PrintedBlock, Section, Table, Text, printed
from engine.reports.sections import facts
from engine.settings import CRITERIA
from engine.tree import RowFilter, Tree
from engine.tree.uncertain_routing import is_fractional

SCALES = {
    "meter": "Shapes: each curve divided by its meter's mean load",
    "day": "Shapes: each curve divided by its own mean load",
    "none": "Load in kW",
}
VARIES_BY = {"meter": "meter", "date": "date", "row": "meter and date"}
# A confusion matrix of more than ten classes does not fit across a page.
MOST_COLUMNS = 11


def validation_section(study: Study) -> Section:
    blocks = [
        block
        for block in printed(study.blocks(Scores()))
        if not isinstance(block, Table) or len(block.columns) <= MOST_COLUMNS
    ]
    return Section(Scores.title, blocks + [_splits_table(study.tree)] * bool(study.tree.order))


def _splits_table(tree: Tree) -> Table:
    shares, splits = gain_shares(tree), Counter(n.split.attribute for n in tree.walk() if n.split)
    columns = [
        Column("Attribute", list(shares)),
        Column("Splits", [splits[name] for name in shares], "count"),
        Column("Share of the gain", list(shares.values()), "share"),
    ]
    return Table("What the splits use", columns)


def data_section(study: Study) -> Section:
    tree, dataset, schema = study.tree, study.dataset, study.tree.schema
    figures = facts.sizes(tree, tree.root)
    if schema.points:
        figures |= {"Points a curve": Cell(schema.points, "count"), **facts.energy(tree, tree.root)}
        figures["Time zone"] = Cell(schema.timezone or "Not given")
    figures["Personal data"] = Cell("Yes" if schema.personal else "No")
    if dataset and dataset.first_date:
        figures["Dates of the dataset"] = Cell(f"{dataset.first_date} to {dataset.last_date}")
    blocks: list[PrintedBlock] = [Facts(figures)]
    if dataset is None:
        blocks.append(Text("Made from the tree alone, without the dataset that it was fitted to."))
    elif summary := dataset.origin.get("summary"):
        blocks.append(_import_counts(summary))
    offered, varies_by = (
        schema.attributes,
        VARIES_BY if schema.has_meters or schema.has_dates else {},
    )
    columns = [
        Column("Attribute", [item.name for item in offered]),
        Column("Kind", [item.kind + ", uncertain" * bool(item.uncertainty) for item in offered]),
        Column("Varies by", [varies_by.get(item.varies_by, "row") for item in offered]),
        Column("Levels", [len(item.levels) or None for item in offered], "count"),
    ]
    return Section("Data", [*blocks, Table("Attributes offered to the tree", columns)])


def _import_counts(summary: Summary) -> Table:
    outcomes = (outcome for outcome in summary["outcomes"] if outcome["readings"])
    counts = {f"Readings: {outcome['label'].lower()}": outcome["readings"] for outcome in outcomes}
    counts["Curves with gaps"] = summary["incomplete_curves"]
    counts |= {
        f"Meters flagged: {flag['label'].lower()}": len(flag["meters"]) for flag in summary["flags"]
    }
    return Table(
        "The import",
        [Column("What", list(counts)), Column("Count", list(counts.values()), "count")],
    )


def settings_section(study: ProtectedStudy) -> Section:
    tree, settings, policy = study.tree, study.tree.settings, study.protection.policy
    limits = {
        f"{settings.leaves} segments": settings.leaves,
        f"depth {settings.depth}": settings.depth,
    }
    size = ", ".join(text for text, limit in limits.items() if limit is not None)
    weighted = tree.schema.has_weights and settings.use_weights
    near_empty = {
        "Near-empty meters steer splits": Cell("Yes" if settings.near_empty_steer else "No")
    }
    figures = {
        "Question": Cell(f"Kinds of {settings.question.removesuffix('s')}"),
        "What is explained": Cell(settings.target or SCALES[settings.scale or "none"]),
        "Size asked for": Cell(f"At most {size}" if size else "Left open"),
        "Fewest meters in a segment": Cell(settings.min_meters, "count"),
        f"{facts.rows_noun(tree).capitalize()} used": Cell(_filter(settings.rows)),
        "Attributes ignored": Cell(", ".join(settings.ignore) or "None"),
        "Survey weights": Cell("Used" if weighted else "None"),
        **(near_empty if tree.schema.points else {}),
        "Folds": Cell(settings.folds, "count"),
        "Bins for each number": Cell(settings.bins, "count"),
        "Seed": Cell(settings.seed, "id"),
    }
    if tree.predicts_classes:
        figures["Question"] = Cell("Which class")
        figures["Splits are chosen by"] = Cell(CRITERIA[settings.criterion][0])
    if settings.multiway:
        figures["Children of a split"] = Cell("One for each level or band")
    if is_fractional(tree.attributes):
        figures["Uncertain values"] = Cell("Distribution-based")
    elif settings.approach == "average":
        figures["Uncertain values"] = Cell("Averaged")
    if policy:
        figures["Fewest meters in any group shown"] = Cell(policy.floor, "count")
        figures["One meter's largest share"] = Cell(
            policy.cap if policy.cap < 1 else "No cap", "share"
        )
    return Section("Settings", [Facts(figures)])


def _filter(rows: RowFilter) -> str:
    parts = [f"{name} is {' or '.join(levels)}" for name, levels in rows.levels.items()]
    parts += [f"from {rows.first_date}"] * bool(rows.first_date)
    parts += [f"to {rows.last_date}"] * bool(rows.last_date)
    parts += ["a selection of meters"] * rows.meters_withheld
    return "; ".join(parts) or "All"
