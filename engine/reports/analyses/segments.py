"""The segments' curves, and a class tree's mixes of classes."""

from dataclasses import dataclass, replace

from engine.analysis.classification import classed_rows
from engine.analysis.privacy.results import protected_profiles
from engine.analysis.profiles import Profiles, profile_tree
from engine.formatting import count_of, percent
from engine.reports import figures_segments as figures
from engine.reports.analyses.base import Analysis, splits_of
from engine.reports.analyses.study import ProtectedStudy, Study
from engine.reports.colours import class_colour
from engine.reports.document import Block, Cell, Chart, Column, Panel, Panels, Table
from engine.reports.figures import Values
from engine.tree import Node, Tree
from engine.tree.chains import Chain, chains
from engine.tree.rules import rule

LISTED_CHAINS = 200
SMALL_CHART = 140


@dataclass(frozen=True)
class SegmentCurves(Analysis[Profiles]):
    """Each segment's mean curve, with its band and its curves by season."""

    name, title = "segments", "Mean curves"
    passes = 1.5
    has_units = True

    def run(self, study: Study) -> Profiles:
        return profile_tree(study.tree, study.data.shards, study.runner)

    def run_protected(self, study: ProtectedStudy) -> Profiles:
        found = profile_tree(study.data.tree, study.data.shards, study.runner)
        return protected_profiles(study.protection, found)

    def applies(self, study: Study) -> bool:
        return bool(study.tree.schema.points)

    def cost(self, study: Study) -> float:
        return super().cost(study) if study.tree.schema.points else 0

    def depends_on(self, study: Study) -> object:
        return splits_of(study.tree.unpruned)

    def blocks(self, result: Profiles, study: Study) -> list[Block]:
        tree, sketch, one_scale = study.tree, study.style.sketched(), study.display.scale != "own"
        names = [study.segment(leaf.id) for leaf in tree.leaves]
        multiples = figures.small_multiples(sketch, result, one_scale)
        panels = [
            Panel(
                name,
                rule(tree, leaf.id),
                [Chart("", "", multiples[leaf.id], height=SMALL_CHART)],
                f"{percent(leaf.curves / tree.root.curves, 1)} of curves · "
                + count_of(leaf.meters, "meter"),
            )
            for name, leaf in zip(names, tree.leaves, strict=True)
        ]
        rescale = Cell(
            "Give each its own scale" if one_scale else "Put all on one scale",
            link=study.link("segments", scale="own" if one_scale else "one"),
        )
        keys = {"solid": "Mean", "area": "10–90% of curves", "dotted": "All curves"}
        blocks: list[Block] = [
            Chart("segments", self.title, figures.overlay(study.style), legend=names, height=400),
            Panels(count_of(len(panels), "segment"), panels, keys, rescale),
        ]
        seasons = figures.season_panels(sketch, result, one_scale)
        if any(seasons.values()):
            rows = [
                Panel(
                    name,
                    "" if charts else "Too few of its meters have readings in some season.",
                    [
                        Chart("", season, figure, height=SMALL_CHART)
                        for season, figure in charts.items()
                    ],
                )
                for name, charts in zip(names, seasons.values(), strict=True)
            ]
            keys = {"solid": "Mon–Fri", "dashed": "Sat–Sun"}
            blocks.append(Panels("By season and day type", rows, keys, wide=True))
        return blocks + study.note_on_shared_rows()


@dataclass(frozen=True)
class ClassMixes(Analysis[list[Chain]]):
    """The mix of classes in each segment, and along every path from the root."""

    name, title = "classes", "Mixes of classes"
    passes = 0

    def run(self, study: Study) -> list[Chain]:
        return chains(study.tree)

    run_protected = run

    def applies(self, study: Study) -> bool:
        return study.tree.predicts_classes

    def blocks(self, result: list[Chain], study: Study) -> list[Block]:
        tree, rows = study.tree, f"{study.noun.capitalize()}s"
        nodes, listed = [*tree.leaves, tree.root], result[:LISTED_CHAINS]
        # Here colours stand for classes, so the segments go without theirs.
        names = [replace(cell, colour=None) for cell in study.segments(with_total=True).cells]
        mixes = [
            Column("Segment", names),
            Column(rows, [node.curves for node in nodes], "count"),
            Column("Share", [node.curves / tree.root.curves for node in nodes], "share"),
            *_classes_with_base(tree, nodes),
        ]
        paths = [
            Column("Rule", [chain.rule for chain in listed]),
            Column("Splits", [len(chain.attributes) for chain in listed], "count"),
            Column(rows, [chain.rows for chain in listed], "count"),
            *_classes_with_base(tree, [tree.nodes[chain.node] for chain in listed]),
        ]
        known = f"On the fitted {study.noun}s whose class is known"
        order = "Every path from the root, shortest first"
        order += f". The first {len(listed)} are listed" * (len(listed) < len(result))
        return [
            Table(f"Each segment’s mix of “{tree.settings.target}”", mixes, known, has_total=True),
            *[Table(count_of(len(result), "chain"), paths, order)] * bool(result),
            *([] if tree.schema.points else study.note_on_shared_rows()),
        ]


def _classes_with_base(tree: Tree, nodes: list[Node]) -> list[Column]:
    """The nodes' mixes, after what they are shares of if some rows have no class."""

    def base(node: Node) -> Cell:
        has_meters = node.classed_meters is not None and tree.root.meters < tree.root.curves
        meters = count_of(node.classed_meters or 0, "meter") * has_meters
        return Cell(classed_rows(tree, node), "count", note=meters)

    mixes = Column("Classes", [mix(tree, node.mean) for node in nodes])
    if classed_rows(tree, tree.root) == tree.root.curves:
        return [mixes]
    hint = "The classes’ shares are of these alone"
    return [Column("With a class", list(map(base, nodes)), "count", hint=hint), mixes]


def mix(tree: Tree, shares: Values, note: str = "") -> Cell:
    """A bar with a part for each class that occurs, above the names of the largest."""
    parts = tuple(
        Cell(share, "share", note=name, colour=class_colour(position))
        for position, (name, share) in enumerate(zip(tree.settings.classes, shares, strict=True))
        if share and share > 1e-9
    )
    bar = Cell("None has a class", note=note, mix=parts)
    return replace(bar, shown=", ".join(f"{part.note}: {part.text}" for part in bar.largest_parts))
