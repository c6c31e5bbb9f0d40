"""The tree model: nodes, splits, rules in words, routing and JSON."""

from engine.settings import RowFilter, TreeSettings
from engine.tree.model import (
    FittedSettings,
    LevelSplit,
    Node,
    Split,
    ThresholdSplit,
    Tree,
    Validation,
)

__all__ = [
    "FittedSettings",
    "LevelSplit",
    "Node",
    "RowFilter",
    "Split",
    "ThresholdSplit",
    "Tree",
    "TreeSettings",
    "Validation",
]
