"""The tree model: nodes, splits, rules in words, routing and JSON."""

from engine.tree.model import Node, Tree, Validation
from engine.tree.settings import RowFilter, TreeSettings
from engine.tree.splits import LevelSplit, Split, ThresholdSplit

__all__ = [
    "LevelSplit",
    "Node",
    "RowFilter",
    "Split",
    "ThresholdSplit",
    "Tree",
    "TreeSettings",
    "Validation",
]
