"""A node while its tree grows."""

from dataclasses import dataclass, field

from engine.growth.histogram.build import NodeSums
from engine.growth.histogram.node_rows import Branch, Place
from engine.growth.splitting.search import Choice
from engine.growth.stores import Store
from engine.jit import Array


@dataclass(eq=False)
class Sprout:
    place: Place
    store: Store
    # The fewest meters that a child may have.
    floor: int
    depth: int = 0
    n_rows: int = 0
    # Its sums and weights as the criteria take them. A root has none until it is searched.
    total: Array | None = None
    searched: bool = False
    choice: Choice | None = None
    children: list["Sprout"] = field(default_factory=list)
    # Kept while memory allows, so that the largest child can be had by subtraction.
    sums: NodeSums | None = None

    @property
    def needs_its_store(self) -> bool:
        """Whether its rows may have to be read again, other than from its children's stores."""
        return not self.searched or (self.choice is not None and not self.children)

    def make_children(self) -> None:
        choice = self.choice
        assert choice is not None
        child_of_code = choice.sides.repeat(choice.binning.codes_a_bin)
        self.children = [
            Sprout(
                Branch(self.place, choice.attribute, child_of_code == child),
                self.store,
                self.floor,
                self.depth + 1,
                int(n_rows),
                choice.totals[child],
            )
            for child, n_rows in enumerate(choice.rows)
        ]


@dataclass(frozen=True)
class Family:
    """Siblings that are searched together. A root has no parent."""

    parent: Sprout | None
    children: list[Sprout]
    # Whether their own children will be at the greatest depth, and need no sums.
    last: bool = False
