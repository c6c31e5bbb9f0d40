"""The best split of a node on each attribute."""

from dataclasses import dataclass

from engine.analysis.segmented import CurveArray
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Column, Table
from engine.tree import Split
from engine.tree.edits import find_node
from engine.tree.model import ROOT
from engine.tree.rules import phrase


@dataclass(frozen=True, eq=False)
class OfferedSplit:
    """An `OtherSplit` of the editor, with its conditions in words."""

    split: Split
    explains: float
    merit: float
    labels: list[str]
    shares: tuple[float, ...]
    means: tuple[CurveArray, ...]


@dataclass(frozen=True)
class OtherSplits(Analysis[list[OfferedSplit]]):
    """The best split of a node on each attribute, best first."""

    name, title = "splits", "Other ways to split"
    passes, button = 1.5, "Read the dataset to find them"

    node: int = option(ROOT, "The id of the node to split. By default it is the root.")

    def run(self, study: Study) -> list[OfferedSplit]:
        found = study.editor().other_splits(study.tree, self.node)
        return [
            OfferedSplit(
                o.split, o.explains, o.merit, list(map(phrase, o.conditions)), o.shares, o.means
            )
            for o in found
        ]

    def depends_on(self, study: Study) -> object:
        find_node(study.tree, self.node)
        return [(fork.split, child) for fork, child in study.tree.path(self.node)], study.min_meters

    def blocks(self, result: list[OfferedSplit], study: Study) -> list[Block]:
        columns = [
            Column("First branch", [other.labels[0] for other in result]),
            Column(
                f"Its share of the {study.noun}s", [other.shares[0] for other in result], "share"
            ),
            Column("Explains", [other.explains for other in result], "share"),
        ]
        return [Table(self.title, columns)]
