"""How an analysis is declared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, get_args

import polars as pl
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from engine.errors import InputError
from engine.reports.analyses.controls import Control, Grid
from engine.reports.document import Block, Empty
from engine.tree import Tree

if TYPE_CHECKING:
    from engine.reports.analyses.study import ProtectedStudy, Study

Result = TypeVar("Result")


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
