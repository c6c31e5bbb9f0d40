"""The Python interface, in scikit-learn's conventions."""

from engine.estimators.curve_tree import CurveTree

__all__ = ["CurveTree"]
