"""Best-first growth of several trees at once, in about as many passes as they are deep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log2

import numpy as np

from engine.growth.growing_node import GrowingNode, Siblings
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.histogram.node_rows import RowSelector
from engine.growth.prepare import TrainingData
from engine.growth.schedule import Scheduler
from engine.growth.splitting.criteria import TIE
from engine.jit import Array
from engine.tree.model import ROOT, BareNode


@dataclass(frozen=True, eq=False)
class GrownTree:
    nodes: dict[int, BareNode]
    order: tuple[int, ...]
    min_meters: int
    # For each leaf that could be split further: the attribute, and the number of its branches.
    unused: dict[int, tuple[str, int]]


def grow(
    data: TrainingData,
    selectors: Sequence[RowSelector],
    max_leaves: int,
    max_depth: int | None,
    together: bool = False,
) -> list[GrownTree]:
    """Grow a tree on each selection of rows. With `together`, they share one `max_leaves`."""
    scheduler = Scheduler(data)
    roots = [GrowingNode(rows, scheduler.dataset, data.layout.min_meters) for rows in selectors]
    waiting = [Siblings(None, [root]) for root in roots]
    groups = [roots] if together else [[root] for root in roots]
    expected_rounds = max_depth or 2 * log2(max_leaves)
    depth = 0
    while waiting:
        scheduler.search(waiting, 1 / max(2, expected_rounds - depth + 1))
        replays = [_replay(group, max_leaves, max_depth) for group in groups]
        waiting = [siblings for _, unsearched in replays for siblings in unsearched]
        nodes = (node for root in roots for node in _walk(root))
        scheduler.free_stores({node.store for node in nodes if waiting and node.needs_its_store})
        depth += 1
    forks = [fork for found, _ in replays for fork in found]
    return [
        _finish(root, list(filter(set(_walk(root)).__contains__, forks)), data.layout)
        for root in roots
    ]


def _replay(
    roots: list[GrowingNode], max_leaves: int, max_depth: int | None
) -> tuple[list[GrowingNode], list[Siblings]]:
    """Replay best-first growth with the splits that are known so far.

    Returns the forks in order, and those of their children that must still be searched. These may
    later push other forks out of the tree, which wastes some work but saves many passes.
    """
    forks: list[GrowingNode] = []
    waiting: list[Siblings] = []
    n_leaves = 1
    leaves = [root for root in roots if root.candidate and max_depth != 0]
    scores = [leaf.candidate.score for leaf in leaves if leaf.candidate]
    while leaves and n_leaves < max_leaves:
        good_enough = max(scores) / (1 + TIE)
        best = next(index for index, score in enumerate(scores) if score >= good_enough)
        fork = leaves.pop(best)
        del scores[best]
        if not fork.children:
            fork.make_children()
        if n_leaves + len(fork.children) - 1 > max_leaves:
            continue
        forks.append(fork)
        n_leaves += len(fork.children) - 1
        if n_leaves == max_leaves or fork.depth + 1 == max_depth:
            continue
        if not fork.children[0].searched:
            waiting.append(Siblings(fork, fork.children, last=fork.depth + 2 == max_depth))
        for child in fork.children:
            if child.candidate:
                leaves.append(child)
                scores.append(child.candidate.score)
    # In the order of the tree, the search for a node's rows can reuse its neighbour's path.
    nodes = (node for root in roots for node in _walk(root))
    position = {node: index for index, node in enumerate(nodes)}
    return forks, sorted(waiting, key=lambda siblings: position[siblings.children[0]])


def _walk(root: GrowingNode) -> list[GrowingNode]:
    found, waiting = [], [root]
    while waiting:
        found.append(waiting.pop())
        waiting += found[-1].children
    return found


def _finish(root: GrowingNode, forks: list[GrowingNode], layout: HistogramLayout) -> GrownTree:
    """Number the nodes in the order of their making, so that ids do not depend on the size."""
    units = layout.fixed_point
    gain_step = units.value_step if layout.by_entropy else units.inertia(1)

    def leaf(node: GrowingNode, fallback: Array | float) -> BareNode:
        assert node.total is not None
        mean = units.mean(*node.total.reshape(2, -1))
        weight = float(node.total[len(mean) :].max()) * units.weight_step
        return BareNode(np.where(np.isnan(mean), fallback, mean), weight=weight)

    ids = {root: ROOT}
    nodes = {ROOT: leaf(root, np.nan)}
    for fork in forks:
        assert fork.candidate is not None
        mean = nodes[ids[fork]].mean
        for child in fork.children:
            ids[child] = len(ids)
            nodes[ids[child]] = leaf(child, mean)
        nodes[ids[fork]] = replace(
            nodes[ids[fork]],
            split=fork.candidate.split(),
            children=tuple(ids[child] for child in fork.children),
            gain=fork.candidate.gain * gain_step,
        )
    unused = {
        at: (node.candidate.binning.attribute.name, len(node.candidate.rows))
        for node, at in ids.items()
        if node.candidate and not nodes[at].children
    }
    return GrownTree(nodes, tuple(map(ids.__getitem__, forks)), root.min_meters, unused)
