"""What the splits on a path add up to: one condition for each attribute."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf

from engine.dataset import Attribute
from engine.tree.model import ROOT, HeldValues, LevelSplit, Split, Tree
from engine.tree.routing import child_of_level


@dataclass(frozen=True)
class Condition:
    attribute: Attribute
    # Whether rows without a value pass.
    missing: bool = True
    # Numbers pass when above < value <= up_to.
    above: float = -inf
    up_to: float = inf
    # The attribute's levels that pass, in their order, and whether any other level does.
    levels: tuple[str, ...] = ()
    unseen: bool = True
    # What the node's rows hold or, where that was not measured, may hold. Words keep to this.
    held: HeldValues | None = None

    @classmethod
    def anything(cls, attribute: Attribute) -> "Condition":
        return cls(attribute, levels=attribute.levels)

    @property
    def holds(self) -> HeldValues:
        if self.held:
            return self.held
        has_values = self.above < self.up_to if self.attribute.kind == "numeric" else self.levels
        if not has_values:
            return HeldValues((), "all")
        return HeldValues(
            self.levels, "some" if self.missing and self.attribute.has_missing else "none"
        )

    def narrowed(self, split: Split, child: int) -> "Condition":
        """The condition for one child of a further split."""
        passing = replace(self, missing=self.missing and split.missing_child == child, held=None)
        levels: tuple[str, ...] = ()
        if isinstance(split, LevelSplit):
            children = child_of_level(split, self.attribute)
            child_of = dict(zip(self.attribute.levels, children, strict=False))
            passing = replace(
                passing,
                levels=tuple(level for level in self.levels if child_of[level] == child),
                unseen=self.unseen and split.default_child == child,
            )
            levels = tuple(filter(set(split.groups[child]).__contains__, self.holds.levels))
        else:
            threshold = inf if split.threshold is None else split.threshold
            above, up_to = (threshold, inf) if child else (-inf, threshold)
            passing = replace(passing, above=max(self.above, above), up_to=min(self.up_to, up_to))
        unknown = passing.holds.unknown
        if unknown == "some" and self.holds.unknown == "none":
            unknown = "none"
        return replace(passing, held=HeldValues(levels or passing.levels, unknown))


def conditions(tree: Tree, node_id: int) -> Mapping[str, Condition]:
    """The node's condition on each attribute, in the order in which its path asks about them."""
    return _by_node(tree)[node_id]


@lru_cache(maxsize=4)
def _by_node(tree: Tree) -> dict[int, dict[str, Condition]]:
    """Cached, since names, rules and labels each ask about every node."""
    found: dict[int, dict[str, Condition]] = {ROOT: {}}
    for fork in tree.walk():
        if fork.split:
            name, above = fork.split.attribute, found[fork.id]
            so_far = above.get(name) or Condition.anything(tree.attributes[name])
            for position, child in enumerate(fork.children):
                own = above | {name: so_far.narrowed(fork.split, position)}
                held = tree.nodes[child].held
                found[child] = {
                    key: replace(each, held=held[key]) if key in held else each
                    for key, each in own.items()
                }
    return found
