"""The Python interface, in scikit-learn's conventions."""

from engine.estimators.class_tree import ClassTree
from engine.estimators.curve_tree import CurveTree
from engine.estimators.ensembles import Bagging, Boosting

__all__ = ["Bagging", "Boosting", "ClassTree", "CurveTree"]
