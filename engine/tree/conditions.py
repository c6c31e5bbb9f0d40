"""What the splits on a path add up to: one condition for each attribute."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import inf

from engine.dataset import Attribute
from engine.tree.model import ROOT, LevelSplit, Split, Tree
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
    # The levels that every split on the path saw rows of. The others pass only by default.
    met: tuple[str, ...] = ()

    @classmethod
    def anything(cls, attribute: Attribute) -> "Condition":
        return cls(attribute, levels=attribute.levels, met=attribute.levels)

    def narrowed(self, split: Split, child: int) -> "Condition":
        missing = self.missing and split.missing_child == child
        if isinstance(split, LevelSplit):
            children = child_of_level(split, self.attribute)
            child_of = dict(zip(self.attribute.levels, children, strict=False))
            return Condition(
                self.attribute,
                missing,
                levels=tuple(level for level in self.levels if child_of[level] == child),
                unseen=self.unseen and split.default_child == child,
                met=tuple(filter(set(split.groups[child]).__contains__, self.met)),
            )
        threshold = inf if split.threshold is None else split.threshold
        if child == 0:
            return Condition(self.attribute, missing, self.above, min(self.up_to, threshold))
        return Condition(self.attribute, missing, max(self.above, threshold), self.up_to)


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
                found[child] = above | {name: so_far.narrowed(fork.split, position)}
    return found
