"""A node while its tree grows."""

from dataclasses import dataclass, field

from engine.growth.histogram.build import Histogram
from engine.growth.histogram.node_rows import BranchRows, RowSelector
from engine.growth.splitting.search import SplitCandidate
from engine.growth.stores import Store
from engine.jit import Array


@dataclass(eq=False)
class GrowingNode:
    selector: RowSelector
    store: Store
    # The fewest meters that a child may have.
    min_meters: int
    depth: int = 0
    n_rows: int = 0
    # Its sums and weights as the criteria take them. A root has none until it is searched.
    total: Array | None = None
    searched: bool = False
    candidate: SplitCandidate | None = None
    children: list["GrowingNode"] = field(default_factory=list)
    # Kept while memory allows, so that the largest child can be had by subtraction.
    sums: Histogram | None = None

    @property
    def needs_its_store(self) -> bool:
        """Whether its rows may have to be read again, other than from its children's stores."""
        return not self.searched or (self.candidate is not None and not self.children)

    def make_children(self) -> None:
        candidate = self.candidate
        assert candidate is not None
        child_of_code = candidate.sides.repeat(candidate.binning.codes_a_bin)
        self.children = [
            GrowingNode(
                BranchRows(self.selector, candidate.attribute, child_of_code == child),
                self.store,
                self.min_meters,
                self.depth + 1,
                int(n_rows),
                candidate.totals[child],
            )
            for child, n_rows in enumerate(candidate.rows)
        ]


@dataclass(frozen=True)
class Siblings:
    """Siblings that are searched together. A root has no parent."""

    parent: GrowingNode | None
    children: list[GrowingNode]
    # Whether their own children will be at the greatest depth, and need no sums.
    last: bool = False
