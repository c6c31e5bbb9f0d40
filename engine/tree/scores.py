"""The score to quote for a tree, at each of its nested sizes, and the words that go with it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from engine.tree.model import Node, Tree

ScoreKind = Literal["accuracy", "customers", "variation"]
# For each measure: its title, and the words that follow its percentage.
MEASURES: dict[ScoreKind, tuple[str, str]] = {
    "accuracy": ("Accuracy", "right"),
    "customers": (
        "Customer differences explained",
        "of the differences between customers explained",
    ),
    "variation": ("Explained", "of the variation explained"),
}
# Below this share of the variation, what lies between the meters is only rounding.
NOISE = 1e-9


@dataclass(frozen=True)
class Score:
    """The one figure that pages, lists, commands and reports lead with."""

    share: float
    measure: ScoreKind
    # An edited tree's score is "flattered": its means were fitted without the held-out rows, but
    # its splits were chosen with all of them in view.
    basis: Literal["held out", "flattered", "not validated"]

    @property
    def title(self) -> str:
        """To stand above the figure, as in "Explained, held out"."""
        basis = "flattered by the choice of splits" if self.basis == "flattered" else self.basis
        return f"{MEASURES[self.measure][0]}, {basis}"

    @property
    def words(self) -> str:
        """To follow the figure, as in "42% of the variation explained"."""
        return MEASURES[self.measure][1]


@dataclass(frozen=True)
class ScoresBySize:
    """Each list has an entry for the tree of no split, then for that of one split, and so on."""

    leaves: list[int]
    fitted: list[float]
    held_out: list[float] | None

    @property
    def quoted(self) -> list[float]:
        """The scores to show where there is room for only one: held out, if there are any."""
        return self.held_out or self.fitted


def headline_score(tree: Tree) -> Score:
    """At the tree's present size."""
    share, measure = scores_by_size(tree).quoted[len(tree.order)], measure_of(tree)
    if tree.validation is None:
        return Score(share, measure, "not validated")
    return Score(share, measure, "flattered" if tree.validation.fixed_splits else "held out")


def measure_of(tree: Tree) -> ScoreKind:
    """Kinds of customer cannot explain how a meter's days differ, so they are not asked to."""
    if tree.predicts_classes:
        return "accuracy"
    between = tree.root.inertia - tree.within_meters.sum()
    is_known = len(tree.within_meters) and between > NOISE * tree.root.inertia
    return "customers" if is_known else "variation"


def ceiling(tree: Tree, held_out: bool = False) -> float:
    """The share of the variation that the tree's measure counts as all there is to explain.

    For kinds of customer, it is what one segment for each meter would explain.
    """
    if measure_of(tree) != "customers":
        return 1.0
    inertia = tree.root.inertia
    if held_out and tree.validation:
        # The folds hold out whole meters, whose days are as far from their own means as ever.
        # Habits are scored on half of the weeks, in which the meters may differ less than in all.
        scored = tree.validation.fold_inertia[:, 0].sum()
        inertia = scored if tree.settings.uses_habits else max(inertia, scored)
    return float(1 - tree.within_meters.sum() / inertia)


def scores_by_size(tree: Tree) -> ScoresBySize:
    """In the tree's own measure."""
    whole = tree.unpruned
    forks = [whole.nodes[fork] for fork in whole.order]
    leaves = list(accumulate((len(fork.children) - 1 for fork in forks), initial=1))
    if tree.predicts_classes:
        gains = [sum(_right(whole.nodes[c]) for c in f.children) - _right(f) for f in forks]
        fitted = np.cumsum([_right(whole.root), *gains]) / (whole.root.weight or 1)
    else:
        fitted = np.cumsum([0, *(fork.gain for fork in forks)]) / (whole.root.inertia or 1)
    held_out = None
    if scores := whole.validation:
        shares = scores.accuracy if tree.predicts_classes else scores.explained
        held_out = (shares / ceiling(tree, held_out=True)).clip(max=1)[: len(leaves)].tolist()
    return ScoresBySize(leaves, (fitted / ceiling(tree)).clip(max=1).tolist(), held_out)


def _right(node: Node) -> float:
    """The weight of the node's rows that are of its likeliest class."""
    return node.weight * float(node.mean.max())
