"""A node while its tree grows."""

from dataclasses import dataclass, field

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
    # The node's rows as one group (see `criteria`). A root has none until it is searched.
    total: Array | None = None
    searched: bool = False
    candidate: SplitCandidate | None = None
    children: list["GrowingNode"] = field(default_factory=list)
    # The sums are kept if there is room, since they give the largest child's by subtraction.
    sums: Array | None = None

    @property
    def needs_its_store(self) -> bool:
        """Whether its rows may have to be read again, other than from its children's stores."""
        return not self.searched or (self.candidate is not None and not self.children)

    def make_children(self) -> None:
        candidate = self.candidate
        assert candidate is not None
        child_of_code = candidate.sides.repeat(candidate.binning.codes_a_bin)
        for position, total in enumerate(candidate.totals):
            wanted = child_of_code == position
            rows = BranchRows(self.selector, candidate.attribute, wanted, len(candidate.rows))
            depth, n_rows = self.depth + 1, int(candidate.rows[position])
            self.children.append(
                GrowingNode(rows, self.store, self.min_meters, depth, n_rows, total)
            )


@dataclass(frozen=True)
class Siblings:
    """Siblings that are searched together. A root has no parent."""

    parent: GrowingNode | None
    children: list[GrowingNode]
    # True if their own children will be at the greatest depth, and so need no histograms.
    last: bool = False
