"""Two groups of meters on the same dates, and one tree on two datasets."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import FiniteFloat

from engine.analysis.classification import classed_rows
from engine.analysis.compare import (
    Comparison,
    GroupChoice,
    comparable_attributes,
    compare_groups,
    likely_level,
)
from engine.analysis.drift import Drift, SegmentDrift, find_drift
from engine.analysis.segmented import TreeData
from engine.analysis.tariffs import hours_of
from engine.dataset import Attribute
from engine.formatting import count_of, percent, points, significant
from engine.reports import figures_compare as figures
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.controls import Control
from engine.reports.analyses.segments import SMALL_CHART, mix
from engine.reports.analyses.study import ProtectedStudy, Study, needs_curves
from engine.reports.document import (
    Block,
    Cell,
    Chart,
    Column,
    Empty,
    Facts,
    Panel,
    Panels,
    Table,
    Text,
    filled,
)
from engine.tree import RowFilter
from engine.tree.conditions import Condition
from engine.tree.model import ROOT
from engine.tree.rules import phrase, rule

# Shares are shown to a tenth of a point, and marked once they are a point beyond their band.
LEAST_MOVE, LEAST_BEYOND = 0.0005, 0.01


@dataclass(frozen=True)
class CompareGroups(Analysis[Comparison]):
    """Two groups of meters on the same dates, with their difference and its interval."""

    name, title = "compare", "Two groups of meters"
    passes, has_units, version = 4, True, 2

    attribute: str = option("", "The attribute that divides the meters into two groups.")
    node: int = option(ROOT, "Compare only the curves in the node with this id.")
    threshold: FiniteFloat | None = option(None, "For a number: the most in the first group.")
    first: tuple[str, ...] = option((), "A level of the first group. It can be repeated.")
    second: tuple[str, ...] = option((), "A level of the second. By default, all others.")

    def run(self, study: Study) -> Comparison:
        in_kw = study.display.unit == "kw"
        chosen = GroupChoice(
            self.attribute, self.first, self.second, self.threshold, self.node, in_kw
        )
        return compare_groups(study.data, chosen, study.runner, study.windows)

    def depends_on(self, study: Study) -> object:
        return super().depends_on(study), study.display.unit == "kw", study.windows

    def completed(self, study: Study) -> Self:
        """Left to itself, it compares one level of the likeliest attribute with the rest."""
        if not (offered := _groupings(study)):
            return self
        name = self.attribute or min(offered.values(), key=_least_likely).name
        levels = offered[name].levels if name in offered else ()
        first, free = self.first, [level for level in levels if level not in self.second]
        if free and not first:
            first = (likely_level(study.data, offered[name], free),)
        # The slider may have taken the segment away.
        node = self.node if self.node in study.tree.nodes else ROOT
        return replace(self, attribute=name, node=node, first=first)

    def obstacle(self, study: Study) -> Empty | None:
        if not (offered := _groupings(study)):
            why = "Import several meters, with a table that describes each, such as its tariff."
            no_groups = Empty("There are no groups of meters to compare", why)
            return needs_curves(study, "Groups of meters are compared by their load.") or no_groups
        if self.attribute in offered and not self.first and self.threshold is None:
            return Empty("Form two groups", "Give the threshold at which to divide the meters.")
        return None

    def controls(self, study: Study) -> list[Control]:
        if not (offered := _groupings(study)):
            return []
        names = {name: name for name in offered}
        controls = [
            Control(
                "attribute", "Group the meters by", names, clears=("threshold", "first", "second")
            ),
            Control("node", "Within", {n.id: study.style.names[n.id] for n in study.tree.walk()}),
        ]
        if self.attribute in offered and (levels := offered[self.attribute].levels):
            choices, rest = (
                dict(zip(levels, levels, strict=True)),
                "With none, it takes all the others.",
            )
            groups = (
                Control("first", "First group", choices),
                Control("second", "Second group", choices, rest),
            )
            return [*controls, *groups]
        hint = "The first group is up to and including this."
        return [*controls, Control("threshold", "Threshold", hint=hint)]

    def blocks(self, result: Comparison, study: Study) -> list[Block]:
        attribute, style = _groupings(study)[self.attribute], study.style

        def words(**test: Any) -> str:
            return phrase(Condition(attribute, missing=False, unseen=False, **test))

        rest = self.second or tuple(level for level in attribute.levels if level not in self.first)
        if self.threshold is None:
            names = words(levels=self.first), words(levels=rest)
        else:
            names = words(up_to=self.threshold), words(above=self.threshold)
        groups = [
            Cell(name, note=count_of(meters, "meter"), colour=colour)
            for name, meters, colour in zip(
                names, result["meters"], figures.GROUP_COLOURS, strict=True
            )
        ]
        dates = "These curves have no dates, so the groups may cover different days."
        if result["dates"]:
            left_out = (
                f", leaving out {result['dates_left_out']:,} on which a group had too few meters"
            )
            dates = f"Compared on the same {count_of(result['dates'], 'date')}"
            dates += left_out * bool(result["dates_left_out"]) + "."
        caution = (
            " The groups may differ in other ways too, so a difference is no proof of a cause."
        )
        curves, difference = (
            figures.group_curves(style, result, names),
            figures.group_difference(style, result),
        )
        keys = {"area": "95% confidence interval, by meter"}
        return [
            Facts(dict(zip(("First group", "Second group"), groups, strict=True))),
            *_left_out(result, self.attribute),
            Chart("curves", "Mean curves of the two groups", curves, half=True),
            Chart("difference", "First less second", difference, keys=keys, half=True),
            Text(dates + caution, "small"),
            _window_table(result, study),
        ]


def _left_out(comparison: Comparison, attribute: str) -> list[Block]:
    counts = comparison["left_out"]
    reasons = {
        f"with a level of “{attribute}” that is in neither group": counts["other_level"],
        f"with no value of “{attribute}”": counts["no_value"],
        "near-empty, without a shape to compare (in kW they count)": counts["near_empty"],
        "with a weight of 0": counts["no_weight"],
        "with no reading at the times that are compared": counts["no_reading"],
    }
    listed = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    total = count_of(comparison["other_meters"], "meter")
    return [Text(f"{total} left out: {listed}.", "note")] if listed else []


def _filter_elsewhere(rows: RowFilter, drift: Drift, noun: str) -> list[Block]:
    """What the tree's filter does to the other dataset, and what it does not."""
    notes = []
    if drift["filtered_curves"]:
        notes.append(
            f"The tree’s filter on {' and '.join(f'“{name}”' for name in rows.levels)} leaves out "
            f"{count_of(drift['filtered_curves'], noun)} of the other data"
            + f", among them all of {count_of(drift['filtered_meters'], 'meter')}"
            * bool(drift["filtered_meters"])
            + "."
        )
    lists_meters = bool(rows.meters or rows.excluded_meters or rows.meters_withheld)
    unused = ["dates"] * bool(rows.first_date or rows.last_date) + ["list of meters"] * lists_meters
    if unused:
        notes.append(
            f"The other data is not limited by the tree’s {' or '.join(unused)}, so a change may "
            f"come from which {noun}s are counted."
        )
    if drift["near_empty_meters"]:
        notes.append(
            f"Near-empty meters count in the shares, but not in the shapes or the score: "
            f"{drift['near_empty_meters']:,} of the other data."
        )
    return [Text(" ".join(notes), "note")] if notes else []


def _groupings(study: Study) -> dict[str, Attribute]:
    schema = study.data.schema
    usable = schema.points and schema.has_meters
    return {each.name: each for each in comparable_attributes(schema) if usable}


def _least_likely(attribute: Attribute) -> tuple[bool, bool, int]:
    """Tariffs are what people compare most; after them, attributes of few levels."""
    return "tarif" not in attribute.name.lower(), not attribute.levels, len(attribute.levels)


def _window_table(comparison: Comparison, study: Study) -> Table:
    contrast, unit = comparison["windows"], study.style.unit
    least = max(abs(value or 0) for value in contrast["first"] + contrast["second"]) / 10

    def load(value: float, signed: bool = False, note: str = "") -> Cell:
        text = significant(value / unit.divisor, signed, least / unit.divisor)
        return Cell(value / unit.divisor, "number", text, note)

    rows = []
    for index, name in enumerate(comparison["window_names"]):
        first, second, margin = (contrast[part][index] for part in ("first", "second", "margin"))
        if first is None or second is None:
            continue
        change, interval = first - second, "None, with one meter"
        verdict = Cell("Not clearly different", badge="neutral")
        if margin is not None:
            interval = f"{load(change - margin, True).text} to {load(change + margin, True).text}"
            # Over all hours, shapes are alike but for their rounding.
            if abs(change) > max(margin, least / 100):
                verdict = Cell("Higher" if change > 0 else "Lower", badge="running")
        relative = percent(change / second, 1, signed=True) if second > 0 else ""
        hours = Cell(name, note=hours_of(name, study.windows) if index else "")
        rows.append(
            (
                hours,
                load(first),
                load(second),
                load(change, True, relative),
                Cell(interval),
                verdict,
            )
        )
    titles = ("Hours", "First", "Second", "Difference", "95% interval", "The first is")
    columns = [
        Column(title, cells, cells[0].kind) for title, *cells in zip(titles, *rows, strict=True)
    ]
    return Table(f"Mean load by tariff window ({unit.label})", columns)


def _unless_zero(moves: list[Cell | None]) -> list[Cell | None]:
    """A column of moves that all round to zero says nothing."""
    return moves if any(move and abs(move.number or 0) >= LEAST_MOVE for move in moves) else []


def _share_move(row: SegmentDrift, share: float | None) -> Cell | None:
    if share is None:
        return None
    move = Cell(share - row["fitted_share"], "number", points(share - row["fitted_share"]))
    if "band" not in row or not row["band"]["share"]:
        return move
    low, high = row["band"]["share"]
    note = " to ".join(points(end - row["fitted_share"]) for end in (low, high))
    is_beyond = not low - LEAST_BEYOND <= share <= high + LEAST_BEYOND
    return _with_band(move, note if high - low >= LEAST_MOVE else "none", is_beyond)


def _curve_move(row: Any, curve: str, change: float | None) -> Cell | None:
    if change is None:
        return None
    if not (band := row.get("band", {}).get(curve)):
        return Cell(change, "share")
    note = f"up to {percent(band['change'], 1)}"
    return _with_band(Cell(change, "share"), note, change > band["change"] + LEAST_BEYOND)


def _with_band(move: Cell, note: str, is_beyond: bool) -> Cell:
    if is_beyond:
        return replace(move, note=f"beyond chance: {note}", badge="warning")
    return replace(move, note=f"chance: {note}")


@dataclass(frozen=True)
class CompareDatasets(Analysis[Drift]):
    """The tree's rules on another dataset: how the segments' shares and curves have moved."""

    name, title = "drift", "On other data"
    has_units, version = True, 5

    dataset: str = option("", "The other dataset’s folder or, on a server, its id.")

    def run(self, study: Study) -> Drift:
        other = study.other_dataset(self.dataset)
        return find_drift(study.data, other.schema, other.shards, study.runner)

    def run_protected(self, study: ProtectedStudy) -> Drift:
        other, tree = study.other_dataset(self.dataset), study.tree
        # Protection may have removed levels from the filter, so the original settings are used.
        # If the other dataset is not personal, the tree's floor does not apply to it.
        settings = study.source.tree.settings
        settings = settings if other.schema.personal else replace(settings, min_meters=1)
        applied = TreeData(replace(tree, grown=None, settings=settings), tree.schema, ())
        return find_drift(applied, other.schema, other.shards, study.runner, study.privacy)

    def cost(self, study: Study) -> float:
        return 2 * study.other_dataset(self.dataset).n_values + 4 * study.own_dataset.n_values

    def obstacle(self, study: Study) -> Empty | None:
        why = "Another year or region with the same attributes shows how the segments have moved."
        return None if self.dataset else Empty("Choose another dataset", why)

    def controls(self, study: Study) -> list[Control]:
        hint = f"The rules stay as they are: only the {study.noun}s change."
        offered = study.other_datasets()
        return [Control("dataset", "Apply this tree to", offered, hint)] if offered else []

    def blocks(self, result: Drift, study: Study) -> list[Block]:
        tree, noun, style = study.tree, study.noun, study.style.sketched()
        rows: list[Any] = result["segments"]

        def other(name: str, if_empty: float | None = 0) -> list[Any]:
            return [
                r["other"][name] if r["other"] else if_empty if r["empty"] else None for r in rows
            ]

        has_meters = study.other_dataset(self.dataset).schema.has_meters
        # The tree's headline may be another measure, so its figure for this one stands beside it.
        own = "" if tree.predicts_classes else f"{tree.explained:.1%} on the tree’s own data"
        facts = {
            "Accuracy on the other data": Cell(result["accuracy"], "share"),
            "Variation explained": Cell(result["explained"], "share", note=own),
            "Meters": Cell(result["meters"] if has_meters else None, "count"),
            f"{noun.capitalize()}s": Cell(result["curves"], "count"),
        }
        if shared := result.get("shared_meters"):
            facts[f"Moved segment, of {count_of(shared, 'meter')} in both"] = Cell(
                result["moved_meters"], "count"
            )
        fitted, shares = [row["fitted_share"] for row in rows], other("share")
        curve = "mean_kw" if style.in_kw else "mean"
        changes = other("change_kw" if style.in_kw else "change", None)
        moves = _unless_zero(list(map(_share_move, rows, shares)))
        changes = _unless_zero(
            [_curve_move(r, curve, c) for r, c in zip(rows, changes, strict=True)]
        )
        columns = [
            Column("Share", fitted, "share", "as fitted" * bool(moves)),
            Column("Share", shares if moves else [], "share", "other data"),
            Column("Change", moves, "number", "points"),
            Column("Meters" if has_meters else "Rows", other("meters"), "count", "other data"),
            Column("Curve moved by", changes, "share"),
        ]
        key = (
            "A curve’s move is the root mean square of its change, over that of the fitted curve. "
        ) * bool(changes) + "A dash marks a segment that is empty or too small to show."
        if has_bands := "band" in rows[0]:
            key += (
                " Under each move is what chance, the season and weather like that of the tree’s "
                "own days would give. A move beyond that is marked."
            )
        elif not isinstance(study, ProtectedStudy):
            key += " The tree’s own days are too few, or of another season, to give a band."
        warnings = [
            Text(
                f"{noun.capitalize()}s with a value of “{row['attribute']}” that the tree has "
                f"never seen: {row['unseen']:,} new, {row['missing']:,} unknown. They follow each "
                "split’s default branch.",
                "warning",
            )
            for row in result["unseen_values"]
        ]
        curves = figures.drift_curves(style, result, "Other data") if tree.schema.points else {}

        def with_base(title: str, count: int | None) -> str:
            return title if count is None else f"{title}, of {count_of(count, noun)} with a class"

        def panel(row: Any) -> Panel:
            node, name = tree.nodes[row["node"]], study.segment(row["node"])
            parts: list[Chart | Cell] = []
            if row["other"] and tree.predicts_classes:
                parts += [
                    mix(tree, node.mean, with_base("As fitted", classed_rows(tree, node))),
                    mix(
                        tree, row["other"]["mean"], with_base("Other data", row["other"]["classed"])
                    ),
                ]
            if node.id in curves:
                parts.append(Chart(f"segment-{node.id}", "", curves[node.id], height=SMALL_CHART))
            why = f"No {noun} falls here." if row["empty"] else "Withheld: the group is too small."
            return Panel(name, rule(tree, node.id), parts, "" if parts else why)

        keys = {"solid": "Other data", "dashed fitted": "As fitted"} if curves else {}
        keys |= {"area": "Chance and weather"} if curves and has_bands else {}
        return [
            *warnings,
            *_filter_elsewhere(tree.settings.rows, result, noun),
            Facts(
                {name: cell for name, cell in facts.items() if cell.value is not None}, large=True
            ),
            Table("How the segments moved", [study.segments(), *filled(columns)]),
            Text(key, "small"),
            Panels("Segment by segment", list(map(panel, rows)), keys),
        ]
