"""Splits. They hold raw values, never bins, and give every possible value a child."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ThresholdSplit:
    """Values up to and including the threshold go to child 0, greater ones to child 1."""

    attribute: str
    # None sends every known value to child 0, which sets the missing ones apart.
    threshold: float | None
    missing_child: int


@dataclass(frozen=True)
class LevelSplit:
    """Each child takes a group of levels."""

    attribute: str
    groups: tuple[tuple[str, ...], ...]
    missing_child: int
    # Takes the levels that no group lists. Growth chooses the heaviest child.
    default_child: int


Split = ThresholdSplit | LevelSplit
