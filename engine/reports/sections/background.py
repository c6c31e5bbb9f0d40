"""The sections behind a report's result: validation, data and settings.

Of an import they tell only counts. Its file names, notes and examples can all name meters.
"""

from collections import Counter, defaultdict

from engine.analysis.class_scores import confusion, fitted_accuracy
from engine.analysis.segmented import ratio
from engine.formatting import Unit
from engine.ingest import Summary
from engine.reports.document import Block, Cell, Chart, Facts, Kind, Section, Table, Text, Value
from engine.reports.figures import Look, largest_kw
from engine.reports.figures_quality import accuracy_by_size, explained_by_size
from engine.reports.findings import Findings
from engine.tree import RowFilter, Tree
from engine.tree.uncertain_routing import is_fractional

SCALES = {
    "meter": "Shapes: each curve divided by its meter's mean load",
    "day": "Shapes: each curve divided by its own mean load",
    "none": "Load in kW",
}
EXPLAINED = (
    "Explained is the share of their variation about the overall mean that goes when each curve "
    "is compared with its segment's mean instead."
)
ACCURACY = "Accuracy is the share of rows whose class is their segment's likeliest."
BLENDED = (
    "A held-out row is predicted by a blend of the segments that it may fall in. As fitted, each "
    "of its parts is scored in its own segment, which is harsher."
)
VARIES_BY = {"meter": "meter", "date": "date", "row": "meter and date"}


# Figures that mean nothing for a table without curves.
OF_CURVES = {
    "Energy, kWh",
    "Points a curve",
    "Time zone",
    "Near-empty meters steer splits",
    "Change of curve",
}
CRITERIA = {"entropy": "Entropy", "gain_ratio": "Gain ratio", "gini": "Gini"}
# Beyond this many classes, a confusion matrix does not fit across a page.
CONFUSED_CLASSES = 10


def worded_for(tree: Tree, cells: dict[str, Cell]) -> dict[str, Cell]:
    """In units that suit the load. A plain table has rows, not curves, and may have no meters."""
    if tree.schema.points:
        return dict(_in_fitting_unit(tree, name, cell) for name, cell in cells.items())
    return {
        name.replace("Curves", "Rows").replace("curves", "rows"): cell
        for name, cell in cells.items()
        if name not in OF_CURVES and (tree.schema.has_meters or not name.startswith("Meters"))
    }


def _in_fitting_unit(tree: Tree, name: str, cell: Cell) -> tuple[str, Cell]:
    """Loads of all segments share a unit, so that they can stand in one column."""
    title, _, given = name.rpartition(", ")
    if given not in ("kW", "kWh"):
        return name, cell
    shared = largest_kw(tree) if given == "kW" else 0
    unit = Unit.fitting(max(shared, abs(cell.number or 0)), given.removeprefix("k"))
    if unit.label == given:
        return name, cell
    return f"{title}, {unit.label}", Cell(cell.number and cell.number / unit.divisor, "number")


def scores_of(tree: Tree) -> tuple[str, Cell, Cell]:
    """The name of the tree's score, and its value on the fitted and on the held-out rows."""
    if not tree.predicts_classes:
        return "Explained", Cell(tree.explained, "share"), Cell(tree.explained_heldout, "share")
    right = float(fitted_accuracy(tree)[-1])
    return "Accuracy", Cell(right, "share"), Cell(tree.accuracy_heldout, "share")


def validation_section(look: Look) -> Section:
    tree, scores, classes = look.tree, look.tree.validation, look.tree.settings.classes
    name, fitted, held_out = scores_of(tree)
    figures = {f"{name}, as fitted": fitted}
    method = "This tree has no held-out score. A score on what it was fitted to is too hopeful."
    if scores is not None:
        folds = Cell(len(scores.fold_inertia), "count")
        figures = {f"{name}, held out": held_out, **figures, "Folds": folds}
        method = (
            f"Each fold grows a tree of its own and is scored on {scores.held_out} that it has not "
            f"seen. {ACCURACY if classes else EXPLAINED}"
        )
    blocks: list[Block] = [Text(method), Facts(figures, large=True)]
    if scores is not None and is_fractional(tree.attributes):
        blocks.append(Text(BLENDED))
    by_size = accuracy_by_size(tree) if classes else explained_by_size(tree)
    blocks.append(Chart("validation", f"{name}, by the number of segments", by_size))
    if 0 < len(classes) <= CONFUSED_CLASSES:
        blocks.append(_confusion(tree))
    return Section("Validation", blocks + [_drivers(tree)] * bool(tree.order))


def _confusion(tree: Tree) -> Table:
    classes, weights = tree.settings.classes, confusion(tree)
    shares = ratio(weights, weights.sum(axis=1, keepdims=True)).tolist()
    columns: dict[str, Kind] = {f"Predicted {name}": "share" for name in classes}
    return Table(
        f"What each class is taken for, {'held out' if tree.validation else 'as fitted'}",
        {"True class": "text", **columns},
        [[name, *row] for name, row in zip(classes, shares, strict=True)],
    )


def _drivers(tree: Tree) -> Table:
    gains, splits = defaultdict[str, float](float), Counter[str]()
    for node in tree.walk():
        if node.split:
            gains[node.split.attribute] += node.gain
            splits[node.split.attribute] += 1
    total = sum(gains.values()) or 1
    return Table(
        "What the splits use",
        {"Attribute": "text", "Splits": "count", "Share of the gain": "share"},
        [
            [name, splits[name], gains[name] / total]
            for name in sorted(gains, key=lambda n: -gains[n])
        ],
    )


def data_section(findings: Findings) -> Section:
    tree, dataset, schema = findings.tree, findings.dataset, findings.tree.schema
    facts = {
        "Meters": Cell(tree.root.meters, "count"),
        "Curves": Cell(tree.root.curves, "count"),
        "Points a curve": Cell(schema.points, "count"),
        "Energy, kWh": Cell(tree.root.energy_kwh or None, "count"),
        "Time zone": Cell(schema.timezone or "Not given"),
        "Personal data": Cell("Yes" if schema.personal else "No"),
    }
    if dataset and dataset.first_date:
        facts["Dates of the dataset"] = Cell(f"{dataset.first_date} to {dataset.last_date}")
    blocks: list[Block] = [Facts(worded_for(tree, facts))]
    if dataset is None:
        blocks.append(Text("Made from the tree alone, without the dataset that it was fitted to."))
    elif summary := dataset.origin.get("summary"):
        blocks.append(_import_counts(summary))
    varies_by = VARIES_BY if schema.has_meters or schema.has_dates else {}
    rows: list[list[Value]] = [
        [
            item.name,
            item.kind + ", uncertain" * bool(item.uncertainty),
            varies_by.get(item.varies_by, "row"),
            len(item.levels) or None,
        ]
        for item in schema.attributes
    ]
    table = Table(
        "Attributes offered to the tree",
        {"Attribute": "text", "Kind": "text", "Varies by": "text", "Levels": "count"},
        rows,
    )
    return Section("Data", [*blocks, table])


def _import_counts(summary: Summary) -> Table:
    rows: list[list[Value]] = [
        [f"Readings: {outcome['label'].lower()}", outcome["readings"]]
        for outcome in summary["outcomes"]
        if outcome["readings"]
    ]
    rows.append(["Curves with gaps", summary["incomplete_curves"]])
    rows += [
        [f"Meters flagged: {flag['label'].lower()}", len(flag["meters"])]
        for flag in summary["flags"]
    ]
    return Table("The import", {"What": "text", "Count": "count"}, rows)


def settings_section(findings: Findings) -> Section:
    settings, policy = findings.tree.settings, findings.protected.policy
    limits = {
        f"{settings.leaves} segments": settings.leaves,
        f"depth {settings.depth}": settings.depth,
    }
    size = ", ".join(text for text, limit in limits.items() if limit is not None)
    weighted = findings.tree.schema.has_weights and settings.use_weights
    facts = {
        "Question": Cell(f"Kinds of {settings.question.removesuffix('s')}"),
        "What is explained": Cell(settings.target or SCALES[settings.scale or "none"]),
        "Size asked for": Cell(f"At most {size}" if size else "Left open"),
        "Fewest meters in a segment": Cell(settings.min_meters, "count"),
        "Curves used": Cell(_filter(settings.rows)),
        "Attributes ignored": Cell(", ".join(settings.ignore) or "None"),
        "Survey weights": Cell("Used" if weighted else "None"),
        "Near-empty meters steer splits": Cell("Yes" if settings.near_empty_steer else "No"),
        "Folds": Cell(settings.folds, "count"),
        "Bins for each number": Cell(settings.bins, "count"),
        "Seed": Cell(settings.seed, "id"),
    }
    if settings.predicts_classes:
        facts["Question"] = Cell("Which class")
        facts["Splits are chosen by"] = Cell(CRITERIA[settings.criterion])
    if settings.multiway:
        facts["Children of a split"] = Cell("One for each level or band")
    if is_fractional(findings.tree.attributes):
        facts["Uncertain values"] = Cell("Distribution-based")
    elif settings.approach == "average":
        facts["Uncertain values"] = Cell("Averaged")
    if policy:
        facts["Fewest meters in any group shown"] = Cell(policy.floor, "count")
        facts["One meter's largest share"] = Cell(policy.max_share or "No cap", "share")
    return Section("Settings", [Facts(worded_for(findings.tree, facts))])


def _filter(rows: RowFilter) -> str:
    parts = [f"{name} is {' or '.join(levels)}" for name, levels in rows.levels.items()]
    parts += [f"from {rows.first_date}"] * bool(rows.first_date)
    parts += [f"to {rows.last_date}"] * bool(rows.last_date)
    parts += ["a selection of meters"] * rows.meters_withheld
    return "; ".join(parts) or "All"
