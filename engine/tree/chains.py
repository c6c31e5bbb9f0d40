"""A class tree as a list of paths from the root, each with its mix of classes."""

from dataclasses import dataclass

import numpy as np

from engine.jit import Array
from engine.tree.model import ROOT, Tree
from engine.tree.rules import rule

# Each class is given this much of an average row, so that a divergence is always finite.
SMOOTHING = 0.5


@dataclass(frozen=True)
class Chain:
    node: int
    rule: str
    # The attributes along the path, from the root.
    attributes: tuple[str, ...]
    rows: int
    distribution: dict[str, float]


def chains(tree: Tree) -> list[Chain]:
    """A chain for every node but the root, shortest first."""
    found = [
        Chain(
            node.id,
            rule(tree, node.id),
            tuple(fork.split.attribute for fork, _ in tree.path(node.id) if fork.split),
            node.curves,
            dict(zip(tree.settings.classes, node.mean.tolist(), strict=True)),
        )
        for node in tree.walk()
        if node.id != ROOT
    ]
    return sorted(found, key=lambda chain: len(chain.attributes))


def divergence(trained: Array, tested: Array) -> float:
    """The Kullback-Leibler divergence in bits of the trained classes from the tested ones."""
    p, q = ((counts + SMOOTHING) / (counts + SMOOTHING).sum() for counts in (trained, tested))
    return float((p * np.log2(p / q)).sum())
