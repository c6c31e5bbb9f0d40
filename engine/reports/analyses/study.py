"""The study that analyses are worked out in: a tree, its dataset, and the results so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from engine.analysis.editing import Editor
from engine.analysis.privacy.policy import Privacy
from engine.analysis.privacy.protection import Objection, Protected, protect
from engine.analysis.segmented import TreeData, keeps_meters_whole
from engine.analysis.tariffs import TariffWindow
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.analyses.base import Analysis, Result
from engine.reports.document import Block, Cell, Column, Empty, Text
from engine.reports.figures import ChartStyle
from engine.tree import FittedSettings, Node, Tree
from engine.tree.model import ROOT
from engine.tree.rules import rule
from engine.tree.uncertain_routing import is_fractional


@dataclass(frozen=True)
class Display:
    """Choices of how results are shown. None of them chooses meters, dates or hours."""

    unit: str = "shape"
    # Whether small multiples share "one" scale, or each has its "own".
    scale: str = "one"
    # The segment that is picked out.
    segment: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """A tree with its dataset, and the results of its analyses, each worked out when first needed.

    The web application's studies add a lasting cache, jobs and links.
    """

    SEGMENTS_CHANGE: ClassVar[str] = (
        "This tree’s meters change segment from day to day, so they are taken all together. "
        "For figures by segment, fit kinds of customer."
    )

    tree: Tree
    dataset: Dataset | None = None
    runner: Runner = field(default_factory=Runner)
    windows: Sequence[TariffWindow] = ()
    display: Display = Display()
    # The datasets that are open already, by what they are asked for by.
    others: Mapping[str, Dataset] = field(default_factory=dict)

    @classmethod
    def without_tree(cls, dataset: Dataset, runner: Runner | None = None) -> Self:
        """For the analyses that need no tree. All rows are one segment, whose curve is unknown."""
        blank = np.zeros(dataset.schema.points)
        sizes = dataset.n_curves, dataset.n_meters, dataset.energy_kwh
        nodes = {ROOT: Node(ROOT, blank, 0.0, 0.0, blank, *sizes)}
        tree = Tree(dataset.schema, FittedSettings(scale="none", min_meters=1), nodes)
        return cls(tree=tree, dataset=dataset, runner=runner or Runner())

    @cached_property
    def _results(self) -> dict[Analysis[Any], Any]:
        return {}

    def result(self, analysis: Analysis[Result]) -> Result:
        if analysis not in self._results:
            self._results[analysis] = self.work_out(analysis)
        found: Result = self._results[analysis]
        return found

    def work_out(self, analysis: Analysis[Result]) -> Result:
        return analysis.run(self)

    def blocks(self, analysis: Analysis[Any]) -> Sequence[Block]:
        obstacle = analysis.obstacle(self)
        return [obstacle] if obstacle else analysis.blocks(self.result(analysis), self)

    def protected(
        self, privacy: Privacy, with_curves: bool = True, further: Objection | None = None
    ) -> "ProtectedStudy":
        """The same study, as it may be shown to someone who has no access to the customers."""
        data = self.data if self.dataset else None
        found = protect(self.tree, privacy, data, self.runner, with_curves, further)
        shared = {each.name: getattr(self, each.name) for each in fields(Study)}
        shared["tree"] = found.tree
        return ProtectedStudy(**shared, protection=found, privacy=privacy, source=self)

    @property
    def own_dataset(self) -> Dataset:
        if self.dataset is None:
            raise InputError("This needs the dataset that the tree was fitted to.")
        return self.dataset

    @property
    def data(self) -> TreeData:
        return TreeData(self.tree, self.own_dataset.schema, self.own_dataset.shards)

    @cached_property
    def profiled(self) -> Tree:
        """The tree with its profiles, which are fitted now if it lacks them and has a dataset."""
        if self.tree.has_profiles or not self.dataset:
            return self.tree
        found = self.data.profiled(self.runner, self.floor)
        profiles = {at: node.profile for at, node in found.nodes.items()}
        return self.tree.with_profiles(found.profile_terms, profiles)

    @property
    def floor(self) -> int:
        """The fewest meters that a figure may rest on, beyond the tree's own minimum."""
        return 1

    @property
    def fitted(self) -> Tree:
        """The tree before any edits."""
        return self.tree

    @property
    def min_meters(self) -> int | None:
        """The fewest meters in a segment that an edit makes."""
        return self.tree.settings.min_meters

    def editor(self) -> Editor:
        settings = replace(self.tree.settings, min_meters=self.min_meters)
        return Editor(self.data.schema, self.data.shards, settings, self.runner)

    def other_dataset(self, reference: str) -> Dataset:
        return self.others.get(reference) or Dataset.open(reference)

    def other_datasets(self) -> Mapping[str, str]:
        """The names of the datasets on offer for a comparison, by reference."""
        return {}

    def price_table(self, reference: str) -> Path:
        return Path(reference)

    def price_tables(self) -> Sequence[str]:
        """The references of the tables of prices on offer."""
        return ()

    def link_to_file(self, analysis: Analysis[Any], file: str) -> str:
        """The address of its `each.csv` or `report.pdf`. Empty if there is none."""
        return ""

    def link(self, page: str, **query: object) -> str:
        """The address of one of PAGES, "tree", "tariffs", "prices" or "dataset changes", if any."""
        return ""

    @cached_property
    def style(self) -> ChartStyle:
        return ChartStyle(self.tree, self.display.unit == "kw" or self.tree.predicts_classes)

    @property
    def has_customers(self) -> bool:
        """Whether there are several meters, with curves over the time of day."""
        schema = self.tree.schema
        return bool(schema.step_minutes and schema.has_meters and self.tree.root.meters > 1)

    @cached_property
    def keeps_meters_whole(self) -> bool:
        return keeps_meters_whole(self.tree)

    @property
    def noun(self) -> str:
        return "curve" if self.tree.schema.points else "row"

    def segment(self, node: int, **more: Any) -> Cell:
        """A node's name in its colour, leading to its meters."""
        name, colour = self.style.names[node], self.style.colours[node]
        more = {"link": self.link("meters", node=node), "hint": rule(self.tree, node)} | more
        return Cell(name, colour=colour, **more)

    def segments(self, with_total: bool = False) -> Column:
        """The first column of a table with a row for each segment."""
        total = [Cell("All together")] * with_total
        return Column("Segment", [self.segment(leaf.id) for leaf in self.tree.leaves] + total)

    def note_on_shared_rows(self) -> list[Block]:
        text = (
            "A row with uncertain values is shared between segments. Means and mixes of classes "
            "follow those shares; counts, energy, bands and peaks put each row where its mean "
            "values lead."
        )
        return [Text(text, "small")] if is_fractional(self.tree.attributes) else []


@dataclass(frozen=True, eq=False, kw_only=True)
class ProtectedStudy(Study):
    protection: Protected
    # The rules as they were asked for, which other datasets are held to as well.
    privacy: Privacy
    # The analyst's own study, with the tree as it is.
    source: Study

    def work_out(self, analysis: Analysis[Result]) -> Result:
        return analysis.run_protected(self)

    @property
    def data(self) -> TreeData:
        """Passes need the whole row filter, whose meter ids the protected tree has lost."""
        tree = replace(self.tree, grown=None, settings=self.source.tree.settings)
        return replace(self.source.data, tree=tree)

    @property
    def floor(self) -> int:
        return self.protection.policy.floor if self.protection.policy else 1

    @property
    def fitted(self) -> Tree:
        return self.source.fitted

    def other_dataset(self, reference: str) -> Dataset:
        return self.source.other_dataset(reference)


def needs_curves(study: Study, why: str) -> Empty | None:
    return None if study.tree.schema.points else Empty("This table has no load curves", why)
