"""Fit trees.

A fit is a series of passes over shards, with all decisions taken between them:

1. `survey` finds the range of the curves, the meters and weeks, and a sample of the attributes.
2. `binned` turns every attribute into small integer codes.
3. `grower` asks `schedule` for many nodes' `sums` at once, and `search` finds their splits.
   The folds' trees grow in the same passes as the tree itself; `planner` keeps to the budget.
4. `validation` scores the folds and chooses a size; `describe` fills in each node's figures.

Sums are fixed-point integers, so no split depends on row order, shards, threads or backend.
"""

from engine.growth.checks import check_settings
from engine.growth.compute import Compute
from engine.growth.fit import Fit, fit_tree

__all__ = ["Compute", "Fit", "check_settings", "fit_tree"]
