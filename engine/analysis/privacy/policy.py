"""The rules that a group of meters must meet before its load is shown."""

from dataclasses import dataclass, replace

from engine.errors import InputError
from engine.settings import check_count
from engine.tree import Tree

DEFAULT_MAX_SHARE = 0.5
# With fewer meters than this, the top or bottom tenth of a group's curves can be one meter's.
FEWEST_FOR_A_BAND = 20


@dataclass(frozen=True)
class Privacy:
    """The floor on a group's meters, which can raise a tree's own `min_meters` but never lower it,
    and the cap on one meter's share of its energy."""

    floor: int = 1
    # 0.15 gives the 15/15 rule, and 1 is no cap. None is the default cap wherever the dataset is
    # at hand to check it, and otherwise no cap.
    max_share: float | None = None

    def __post_init__(self) -> None:
        check_count("The fewest meters in a group", self.floor, 1)
        if self.max_share is not None and not 0 < self.max_share <= 1:
            raise InputError(
                f"One meter's largest share must be above 0 and at most 1, not {self.max_share}."
            )

    @property
    def cap(self) -> float:
        return self.max_share or DEFAULT_MAX_SHARE

    def for_tree(self, tree: Tree, least: int = 2) -> "Privacy":
        """With the floor that holds for this tree. One meter's curve is never a group's."""
        return replace(self, floor=max(self.floor, tree.settings.min_meters or 1, least))

    def objection(self, meters: int, largest_share: float = 0.0) -> str:
        """What is wrong with a group, in words that follow "it has". Empty if it may be shown."""
        if meters < self.floor:
            return f"fewer than {self.floor} meters that are not near-empty"
        if largest_share > self.cap * 1.000001:
            return f"one meter with over {100 * self.cap:g}% of its energy"
        return ""
