"""The method behind a report's result: validation, full rules, data and settings.

Of an import they tell only counts. Its file names, notes and examples can all name meters.
"""

from collections import Counter
from typing import Any

from engine.analysis.drivers import gain_shares
from engine.dataset import Attribute
from engine.dataset.habits import SHARE_OF, WINDOWS
from engine.ingest import Summary
from engine.reports.analyses.drivers import WhatDrives
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.analyses.validation import Scores
from engine.reports.document import Cell, Column, Facts, PrintedBlock, Section, Table, Text, printed
from engine.reports.sections.facts import NodeFacts
from engine.reports.sections.segments import numbers_column
from engine.settings import FILTERS, SETTINGS, Setting
from engine.tree import Tree
from engine.tree.rules import filter_in_words, rule
from engine.tree.uncertain_routing import is_fractional

COVERAGE = (
    "A segment’s coverage is the share of its meters that have a reading, on average over its "
    "time. Load factors allow for the absent meters. Energy and peaks are as metered."
)
LONGEST_RULE = 900
# The report tells of these elsewhere: in its tree, its table of attributes and its filter.
TOLD_ELSEWHERE = {"leaves", "use", "bands", "uncertain", *FILTERS}
# A confusion matrix of more than ten classes, after its two first columns, does not fit a page.
MOST_COLUMNS = 12


def method_sections(study: ProtectedStudy, facts: NodeFacts) -> list[Section]:
    rules = [_rules_section(study)] if study.tree.order else []
    inputs = Section("Data and settings", [*_data(facts), _settings(study)])
    return [_validation_section(study), *rules, inputs]


def splits_section(tree: Tree) -> Section:
    """What the tree alone tells of its drivers."""
    shares, splits = gain_shares(tree), Counter(n.split.attribute for n in tree.walk() if n.split)
    columns = [
        Column("Attribute", list(shares)),
        Column("Share of the gain", list(shares.values()), "bar"),
        Column("Splits", [splits[name] for name in shares], "count"),
    ]
    return Section(WhatDrives.title, [Table("What the splits use", columns)])


def _validation_section(study: Study) -> Section:
    blocks = [
        block
        for block in printed(study.blocks(Scores()))
        if not isinstance(block, Table) or len(block.columns) <= MOST_COLUMNS
    ]
    return Section(Scores.title, blocks)


def _rules_section(study: Study) -> Section:
    tree = study.tree

    def full_rule(leaf: int) -> str:
        text = rule(tree, leaf, in_full=True)
        return text if len(text) <= LONGEST_RULE else f"In short: {rule(tree, leaf)}"

    columns = [
        numbers_column(study.style),
        Column("Id", list(tree.numbers), "id"),
        Column("Rule", list(map(full_rule, tree.numbers))),
    ]
    key = "Files and SQL know a segment by its id, which stays when the tree is resized or edited."
    table = Table("In full, with where unknown values and new levels go", columns)
    return Section("Rules", [table, Text(key, "small")])


def _data(facts: NodeFacts) -> list[PrintedBlock]:
    tree, dataset, schema = facts.tree, facts.study.dataset, facts.tree.schema
    figures = facts.sizes(tree.root) | facts.energy(tree.root)
    if schema.step_minutes:
        figures["Time zone"] = Cell(schema.timezone or "Not given")
    figures["Personal data"] = Cell("Yes" if schema.personal else "No")
    if dataset and dataset.first_date:
        figures["Dates of the dataset"] = Cell(f"{dataset.first_date} to {dataset.last_date}")
    blocks: list[PrintedBlock] = [Facts(figures)]
    if dataset is None:
        blocks.append(Text("Made from the tree alone, without the dataset that it was fitted to."))
    elif summary := dataset.origin.get("summary"):
        blocks.append(_import_counts(summary))
    if any(map(facts.coverage, tree.leaves)):
        blocks.append(Text(COVERAGE, "small"))
    offered, varies_by = schema.attributes, _varies_by(facts.study)
    if n_windows := sum(item.name in WINDOWS for item in offered):
        windows = Attribute(f"{SHARE_OF}each of {n_windows} windows of the day", varies_by="meter")
        offered = (windows, *(item for item in offered if item.name not in WINDOWS))
    columns = [
        Column("Attribute", [item.name for item in offered]),
        Column("Kind", [item.kind + ", uncertain" * bool(item.uncertainty) for item in offered]),
        Column("Varies by", [varies_by[item.varies_by] for item in offered]),
        Column("Levels", [len(item.levels) or None for item in offered], "count"),
    ]
    return [*blocks, Table("Attributes offered to the tree", columns)]


def _varies_by(study: Study) -> dict[str, str]:
    """The words for each kind of attribute. They name only what the rows have."""
    schema, row = study.tree.schema, study.noun
    return {
        "meter": "meter" if schema.has_meters else row,
        "date": "date" if schema.has_dates else row,
        "row": "meter and date" if schema.has_meters and schema.has_dates else row,
    }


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


def _settings(study: ProtectedStudy) -> Table:
    """Under the names that the New tree form gives them."""
    tree, schema, policy = study.tree, study.tree.schema, study.protection.policy
    applies = {
        "": True,
        "dates": schema.has_dates,
        "meters": schema.has_meters,
        "weights": schema.has_weights,
        "curves": bool(schema.points) and not tree.predicts_classes,
        "classes": tree.predicts_classes,
        "uncertainty": is_fractional(tree.attributes) or tree.settings.approach == "average",
    }
    figures = {
        SETTINGS[name].title: _setting(SETTINGS[name], value)
        for name, value in tree.settings.values().items()
        if name not in TOLD_ELSEWHERE
        and applies[SETTINGS[name].needs]
        and value not in (None, "", ())
    }
    figures[f"{study.noun.capitalize()}s used"] = Cell(filter_in_words(tree.settings.rows) or "All")
    if policy:
        figures["Fewest meters in any group shown"] = Cell(policy.floor, "count")
        figures["One meter’s largest share"] = Cell(
            policy.cap if policy.cap < 1 else "No cap", "share"
        )
    values = [cell.text for cell in figures.values()]
    return Table("The fit", [Column("Setting", list(figures)), Column("Value", values)])


def _setting(setting: Setting, value: Any) -> Cell:
    if setting.choices:
        return Cell(setting.choices[value][0])
    if setting.type is bool:
        return Cell("Yes" if value else "No")
    if setting.type is int:
        return Cell(value, "id")
    return Cell(", ".join(value) if isinstance(value, tuple) else str(value))
