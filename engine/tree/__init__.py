"""The tree model: nodes, splits, rules in words, routing and JSON."""

from engine.tree.model import LevelSplit, Node, Split, ThresholdSplit, Tree, Validation
from engine.tree.settings import RowFilter, TreeSettings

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
