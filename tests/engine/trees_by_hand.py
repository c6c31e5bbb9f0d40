"""Trees with given splits and no data behind them."""

from itertools import count

import numpy as np

from engine.dataset import Schema
from engine.tree import FittedSettings, Node, Tree


def tree_of(splits, attributes, pick=lambda n_leaves: -1):
    """Each split takes the leaf that `pick` chooses: by default, the newest."""

    def node(number, split=None, children=()):
        return Node(number, np.ones(1), 1, 0, np.ones(1), 1, 1, 0, split, children)

    nodes, leaves, order, ids = {0: node(0)}, [0], [], count(1)
    for split in splits:
        order.append(leaves.pop(pick(len(leaves))))
        children = tuple(next(ids) for _ in getattr(split, "groups", range(2)))
        nodes |= {child: node(child) for child in children}
        nodes[order[-1]] = node(order[-1], split, children)
        leaves += children
    return Tree(Schema(attributes, 1), FittedSettings(), nodes, tuple(order))
