"""Choose among the nested sizes of a tree by their held-out scores."""

from collections.abc import Sequence

import numpy as np

from engine.growth.grower import GrownTree
from engine.growth.prepare import TrainingData
from engine.growth.profiles.backtest import summed_loads
from engine.growth.profiles.rows import ProfileReader
from engine.settings import READABLE_LEAVES
from engine.tree import Tree, Validation
from engine.tree.profile_terms import ProfileTerms

# A readable tree keeps this share of the best held-out score, if so few segments can.
SHARE_OF_BEST = 0.9


def choose_size(tree: Tree, validation: Validation) -> int:
    """The number of leaves, by the tree's setting `size`."""
    branches = [len(tree.nodes[fork].children) for fork in tree.order]
    sizes = np.cumsum([1, *(count - 1 for count in branches)])
    n_splits, explained = choose_splits(validation), validation.explained
    if not n_splits:
        # No split has been shown to be more than chance.
        return 1
    if tree.settings.size == "accurate" and tree.predicts_classes:
        # Equal accuracies go to the larger tree, which has more rows than the folds' trees had.
        return int(sizes[::-1][validation.accuracy[::-1].round(9).argmax()])
    if tree.settings.size == "accurate":
        return int(sizes[explained.round(9).argmax()])
    n_splits = max(n_splits, int(np.argmax(explained >= SHARE_OF_BEST * explained.max())))
    # A first split with many branches is still better than none.
    most = max(READABLE_LEAVES, sizes[1])
    return int(sizes[n_splits if sizes[n_splits] <= most else explained[sizes <= most].argmax()])


def choose_size_by_summed_load(
    tree: Tree, fold_trees: Sequence[GrownTree], terms: ProfileTerms, data: TrainingData
) -> int:
    """The readable size whose profiles best predict the summed load of held-out meters."""
    readable = tree.resized(READABLE_LEAVES)
    reader, n_splits = ProfileReader(terms, tree.settings, tree.typical_kw), len(readable.order)
    loads = summed_loads(
        tree, fold_trees, range(n_splits + 1), reader, reader, data.folds, data.shards, data.runner
    )
    best = int(np.argmin([round(loads.error(each), 4) for each in loads.profiles]))
    return 1 + sum(len(tree.nodes[fork].children) - 1 for fork in tree.order[:best])


def choose_splits(validation: Validation) -> int:
    """The fewest splits that score within one standard error of the best size.

    The error is that of the fold-by-fold differences, since folds differ far more than sizes do.
    """
    inertia = validation.fold_inertia
    if len(inertia) < 2:
        return 0
    excess = inertia - inertia[:, [inertia.sum(axis=0).argmin()]]
    error = excess.std(axis=0, ddof=1) / np.sqrt(len(inertia))
    rounding = 1e-9 * inertia[:, 0].mean()
    return int(np.argmax(excess.mean(axis=0) <= error + rounding))
