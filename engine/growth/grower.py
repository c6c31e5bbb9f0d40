"""Best-first growth of several trees at once, in about as many passes as they are deep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log2

import numpy as np

from engine.growth.growing_node import Family, Sprout
from engine.growth.histogram.layout import Layout
from engine.growth.histogram.node_rows import Place
from engine.growth.prepare import Prepared
from engine.growth.schedule import Scheduler
from engine.growth.splitting.criteria import TIE
from engine.jit import Array
from engine.tree.model import ROOT, Twig


@dataclass(frozen=True, eq=False)
class Grown:
    nodes: dict[int, Twig]
    order: tuple[int, ...]
    floor: int


def grow(
    data: Prepared,
    row_choices: Sequence[Place],
    max_leaves: int,
    max_depth: int | None,
    together: bool = False,
) -> list[Grown]:
    """One tree for each choice of rows. `together`, they share the splits of one such tree."""
    scheduler = Scheduler(data)
    roots = [Sprout(rows, scheduler.dataset, data.layout.floor) for rows in row_choices]
    families = [Family(None, [root]) for root in roots]
    groups = [roots] if together else [[root] for root in roots]
    expected_rounds = max_depth or 2 * log2(max_leaves)
    depth = 0
    while families:
        scheduler.search(families, 1 / max(2, expected_rounds - depth + 1))
        replays = [_replay(group, max_leaves, max_depth) for group in groups]
        families = [family for _, waiting in replays for family in waiting]
        nodes = (node for root in roots for node in _walk(root))
        scheduler.free_stores({node.store for node in nodes if families and node.needs_its_store})
        depth += 1
    forks = [fork for found, _ in replays for fork in found]
    return [
        _finish(root, list(filter(set(_walk(root)).__contains__, forks)), data.layout)
        for root in roots
    ]


def _replay(
    roots: list[Sprout], max_leaves: int, max_depth: int | None
) -> tuple[list[Sprout], list[Family]]:
    """Split the best leaf again and again, as far as is known.

    Returns the forks in order, and the children among theirs that must still be searched. Those
    may later push other forks out of the tree, which wastes some sums but saves many passes.
    """
    forks: list[Sprout] = []
    waiting: list[Family] = []
    n_leaves = 1
    leaves = [root for root in roots if root.choice and max_depth != 0]
    merits = [leaf.choice.merit for leaf in leaves if leaf.choice]
    while leaves and n_leaves < max_leaves:
        good_enough = max(merits) / (1 + TIE)
        best = next(index for index, merit in enumerate(merits) if merit >= good_enough)
        fork = leaves.pop(best)
        del merits[best]
        if not fork.children:
            fork.make_children()
        if n_leaves + len(fork.children) - 1 > max_leaves:
            continue
        forks.append(fork)
        n_leaves += len(fork.children) - 1
        if n_leaves == max_leaves or fork.depth + 1 == max_depth:
            continue
        if not fork.children[0].searched:
            waiting.append(Family(fork, fork.children, last=fork.depth + 2 == max_depth))
        for child in fork.children:
            if child.choice:
                leaves.append(child)
                merits.append(child.choice.merit)
    # Top to bottom, so that finding one node's rows can start from those of the last.
    sprouts = (sprout for root in roots for sprout in _walk(root))
    position = {sprout: index for index, sprout in enumerate(sprouts)}
    return forks, sorted(waiting, key=lambda family: position[family.children[0]])


def _walk(root: Sprout) -> list[Sprout]:
    found, waiting = [], [root]
    while waiting:
        found.append(waiting.pop())
        waiting += found[-1].children
    return found


def _finish(root: Sprout, forks: list[Sprout], layout: Layout) -> Grown:
    """Number the nodes in the order of their making, so that ids do not depend on the size."""
    units = layout.fixed_point
    gain_step = units.value_step if layout.by_entropy else units.inertia(1)

    def leaf(sprout: Sprout, fallback: Array | float) -> Twig:
        assert sprout.total is not None
        mean = units.mean(*sprout.total.reshape(2, -1))
        weight = float(sprout.total[len(mean) :].max()) * units.weight_step
        return Twig(np.where(np.isnan(mean), fallback, mean), weight=weight)

    ids = {root: ROOT}
    nodes = {ROOT: leaf(root, np.nan)}
    for fork in forks:
        assert fork.choice is not None
        mean = nodes[ids[fork]].mean
        for child in fork.children:
            ids[child] = len(ids)
            nodes[ids[child]] = leaf(child, mean)
        nodes[ids[fork]] = replace(
            nodes[ids[fork]],
            split=fork.choice.split(),
            children=tuple(ids[child] for child in fork.children),
            gain=fork.choice.gain * gain_step,
        )
    return Grown(nodes, tuple(map(ids.__getitem__, forks)), root.floor)
