"""Whether a dataset is the one that a tree was fitted to. A tree's file does not name it."""

import numpy as np

from engine.dataset import Dataset
from engine.dataset.habits import HABITS
from engine.dataset.targets import load_unit
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.habits.columns import with_habits
from engine.growth.node_stats import describe
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.tree import Node, Tree


def is_own_dataset(tree: Tree, dataset: Dataset, runner: Runner) -> bool:
    """True if its rows give every node the tree's own number of curves, mean and spread."""
    settings, schema = tree.settings, dataset.schema
    needed = {*tree.attributes, *settings.rows.levels} - set(HABITS if settings.uses_habits else ())
    if tree.predicts_classes and not load_unit(schema, settings.target):
        needed.add(settings.target)
    has_columns = needed <= {attribute.name for attribute in schema.attributes}
    if settings.rows.meters_withheld or schema.points != tree.schema.points or not has_columns:
        return False
    try:
        shards = runner.reachable(with_habits(tree, schema, dataset.shards))
    except InputError:
        return False
    weighter = RowWeighter(settings, tree.typical_kw)
    with runner.step(0.1):
        found = describe(tree.schema, shards, weighter, tree.nodes, tree.root.mean, runner).nodes
    noise = 1e-9 * np.nanmax(np.abs(tree.root.mean_kw), initial=0)

    def hidden_slots(node: Node) -> Array:
        """Where a file hides a slot, it holds the parent's value, or none."""
        above = tree.nodes[tree.parents[node.id]].mean_kw if node.id in tree.parents else np.nan
        hidden: Array = np.isnan(node.mean_kw) | (node.mean_kw == above)
        return hidden

    def agrees(node: Node) -> bool:
        own = found[node.id]
        same_kw = np.isclose(node.mean_kw, own.mean_kw, 1e-6, noise) | hidden_slots(node)
        # A correction may move load between a meter's days, which leaves every mean as it was.
        same_spread = hidden_slots(node).any() or np.isclose(
            node.inertia, own.inertia, 1e-6, 1e-12 * node.weight * np.nansum(node.mean**2)
        )
        same_classes = not tree.predicts_classes or np.allclose(node.mean, own.mean)
        return bool(node.curves == own.curves and same_kw.all() and same_spread and same_classes)

    return all(map(agrees, tree.walk()))
