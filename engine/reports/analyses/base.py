"""How an analysis is declared, and the study that it is worked out in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from engine.analysis.editing import Editor
from engine.analysis.privacy.policy import Privacy
from engine.analysis.privacy.protection import Objection, Protected, protect
from engine.analysis.segmented import TreeData, keeps_meters_whole
from engine.analysis.tariffs import TariffWindow
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.document import Block, Cell, Column, Empty, Text
from engine.reports.figures import ChartStyle
from engine.tree import FittedSettings, Node, Tree
from engine.tree.model import ROOT
from engine.tree.rules import rule
from engine.tree.uncertain_routing import is_fractional

Result = TypeVar("Result")


@dataclass(frozen=True)
class Control:
    """How a page asks for one parameter of an analysis."""

    name: str
    label: str
    # Labels by value. Without any, the value is typed.
    choices: Mapping[Any, str] = field(default_factory=dict)
    hint: str = ""
    # The parameters that lose their meaning when this one changes.
    clears: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One box of a Grid. Its name leads into a parameter by dots, as in `tariff.price`."""

    name: str
    value: object = None
    choices: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


@dataclass(frozen=True)
class Grid:
    """How a page asks for a parameter of many parts. Each row is a title and then entries."""

    label: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    hint: str = ""
    # It follows the hint if it leads anywhere.
    link: Cell | None = None
    # If it can grow, this gives a blank row for a position.
    row_at: Callable[[int], Sequence[Any]] | None = None

    @property
    def labelled_rows(self) -> list[tuple[Cell, list[tuple[str, Entry]]]]:
        def labels(title: Cell) -> list[str]:
            return [f"{self.label}, {title.text}, {heading}" for heading in self.headings[1:]]

        return [(title, [*zip(labels(title), row, strict=True)]) for title, *row in self.rows]


def option(default: Any, help: str, **more: Any) -> Any:
    """A parameter with help for its command. `read` makes its value from the file that is named."""
    return field(default=default, metadata={"help": help, **more})


@dataclass(frozen=True)
class Analysis(Generic[Result]):
    """One question about a tree. A subclass is a frozen dataclass whose fields are the question's
    parameters, each with a default. `Result` is any type that pydantic can write as JSON."""

    # Its name in commands, addresses and files.
    name: ClassVar[str]
    title: ClassVar[str]
    # Raise it whenever the result changes, so that results kept by older versions are not used.
    version: ClassVar[int] = 1
    # About how many light passes over the rows it is worth. With 0, it only reads the tree.
    passes: ClassVar[float] = 1
    # If there is a label, the work waits for this button unless it is quick.
    button: ClassVar[str] = ""
    # Whether it can be shown either in kW or as shapes.
    has_units: ClassVar[bool] = False
    # Whether it names single meters, which needs the permission for customer data.
    names_meters: ClassVar[bool] = False
    # If not, its command takes a dataset, which a tree may follow.
    needs_tree: ClassVar[bool] = True
    # Whether its command prints `each_meter` without being asked.
    prints_meters: ClassVar[bool] = False
    # Whether reports have a section for it.
    in_reports: ClassVar[bool] = False
    # Whether its page offers a report of its own, as the tree's cannot know its parameters.
    has_own_report: ClassVar[bool] = False

    def run(self, study: "Study") -> Result:
        raise NotImplementedError

    def blocks(self, result: Result, study: "Study") -> Sequence[Block]:
        """What is shown of the result. In a published copy, the study has no dataset."""
        raise NotImplementedError

    def run_protected(self, study: "ProtectedStudy") -> Result:
        """The result under the privacy rules. An analysis that leaves this out is never in a
        published copy or a report, and on personal data its files are customer data."""
        raise NotImplementedError

    def each_meter(self, study: "Study") -> Iterator[pl.DataFrame]:
        """A row for each meter, for a file of customer data. Most analyses have none."""
        raise NotImplementedError

    def applies(self, study: "Study") -> bool:
        """Whether it makes sense for this kind of tree. If not, it is not mentioned."""
        return True

    def obstacle(self, study: "Study") -> Empty | None:
        """What it lacks, if it cannot be worked out for this data or with these parameters."""
        return None

    def completed(self, study: "Study") -> Self:
        """With the parameters that were left open filled in from the data."""
        return self

    def controls(self, study: "Study") -> Sequence[Control | Grid]:
        return ()

    def cost(self, study: "Study") -> float:
        """About how many values it reads, which decides whether someone can wait for it."""
        return self.passes and self.passes * study.own_dataset.n_values

    def depends_on(self, study: "Study") -> object:
        """What its result depends on, besides its parameters, the dataset and the settings."""
        return splits_of(study.tree)

    def check(self, study: "Study") -> None:
        """Refuse what a page would only explain."""
        if not self.applies(study):
            raise InputError(f"The analysis {self.name!r} does not apply to this kind of tree.")
        if obstacle := self.obstacle(study):
            raise InputError(f"{obstacle.title}. {obstacle.text}")

    def to_json(self, result: Result) -> bytes:
        """One object, as commands print it and the API gives it."""
        plain = self.result_adapter().dump_python(result, mode="json")
        return to_json(
            plain if isinstance(plain, dict) else {self.name: plain}, inf_nan_mode="null"
        )

    @classmethod
    def can_be_protected(cls) -> bool:
        return cls.run_protected is not Analysis.run_protected

    @classmethod
    def lists_meters(cls) -> bool:
        return cls.each_meter is not Analysis.each_meter

    @classmethod
    def can_be_published(cls) -> bool:
        """Readers must have nothing to choose, or they could choose groups to subtract."""
        return cls.can_be_protected() and not fields(cls)

    @classmethod
    def parse(cls, parameters: Mapping[str, Any]) -> Self:
        try:
            parsed: Self = adapter(cls).validate_python(parameters)
        except ValidationError as error:
            raise InputError(first_fault(error)) from error
        return parsed

    @classmethod
    def result_adapter(cls) -> TypeAdapter[Result]:
        """Writes the result as JSON, and reads it back."""
        return adapter(get_args(cls.__orig_bases__[0])[0])  # type: ignore[attr-defined]


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def first_fault(error: ValidationError) -> str:
    """Its place and its cause. The items of a list are counted from 1."""
    fault = error.errors()[0]
    place = ", ".join(str(step + 1 if isinstance(step, int) else step) for step in fault["loc"])
    cause = fault["msg"].removeprefix("Value error, ").removesuffix(".")
    plainer = {
        "unexpected_keyword_argument": "there is no such key",
        "float_parsing": "it should be a valid number, written like 1234.5",
    }
    cause = plainer.get(fault["type"], cause)
    return f"{place}: {cause}.".removeprefix(": ")


def splits_of(tree: Tree) -> object:
    """Tells a tree from its other sizes and revisions. Names and notes do not count."""
    return [(node.id, node.split) for node in tree.walk()]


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
