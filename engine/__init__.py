"""Trees that explain load curves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.estimators import Bagging, Boosting, ClassTree, CurveTree

__all__ = ["Bagging", "Boosting", "ClassTree", "CurveTree"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line and Spark's workers start quickly.
    if name in __all__:
        return getattr(import_module("engine.estimators"), name)
    raise AttributeError(f"module 'engine' has no attribute {name!r}")
