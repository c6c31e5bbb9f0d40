"""Fit trees.

A fit is a series of passes over shards, with all decisions taken between them:

1. `rows` weighs the rows, finds the range of the curves, and deals meters and weeks into folds.
2. `histogram` turns each attribute into small codes, and adds up a node's rows by code.
3. `splitting` chooses a node's best split from its histogram.
4. `grower` splits the best leaves of the tree and of its folds' trees, in the same passes.
   `schedule` fits those passes into the memory budget.
5. `validation` scores the folds, `sizing` chooses a size, and `node_stats` measures each node.
6. `profiles` fits how each node's curve follows the calendar and the weather.

A tree on habits is grown on a row for each meter, which `habits` makes first.

Histograms hold integers, so no split depends on row order, shards, threads or backend.
"""

from engine.growth.checks import check_settings
from engine.growth.compute import Compute
from engine.growth.fit import Fit, fit_tree

__all__ = ["Compute", "Fit", "check_settings", "fit_tree"]
