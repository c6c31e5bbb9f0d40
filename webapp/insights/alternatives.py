"""The tree beside other models on its folds, as the Validation and Drivers tabs show it."""

from bisect import bisect_right
from typing import Any

from engine.analysis.alternatives import (
    EnsembleScore,
    held_out_score,
    recipes_for,
    uncertain_attributes,
)
from engine.analysis.drivers import Driver
from engine.reports.figures_quality import APPROACH_LINES, approaches_by_size
from webapp.insights.work import APPROACHES, ENSEMBLES, saved_alternative
from webapp.trees.viewing import TreeView


def ensemble_offer(view: TreeView) -> dict[str, Any]:
    bagging, boosting = recipes_for(view.tree)
    return {
        "has_folds": view.stored.fitted.validation is not None,
        "bagged": bagging.n_trees,
        "boosted": boosting.n_trees,
    }


def ensemble_scores(view: TreeView) -> dict[str, Any] | None:
    found: list[EnsembleScore] | None = saved_alternative(view, ENSEMBLES)
    if not found:
        return None
    own, best = held_out_score(view.tree), max(found, key=lambda row: row["score"])
    return {
        "own": own,
        "best": best,
        "lead": None if own is None else round(100 * (best["score"] - own), 1),
        "rows": [
            {**row, "change": None if own is None else _points(row["score"] - own)} for row in found
        ],
    }


def importances(view: TreeView, drivers: list[Driver]) -> list[dict[str, Any]]:
    """By attribute: its share of the gain in the tree, and in each ensemble."""
    found: list[EnsembleScore] = saved_alternative(view, ENSEMBLES) or []
    own = {row["attribute"]: row["gain_share"] for row in drivers}
    shares = {
        name: [ensemble["importances"].get(name, 0) for ensemble in found]
        for name in (view.tree.attributes if found else ())
    }
    return [
        {"name": name, "shares": [own.get(name, 0), *shares[name]]}
        for name in sorted(shares, key=lambda name: -sum(shares[name]))
    ]


def approach_scores(view: TreeView) -> dict[str, Any] | None:
    """None without uncertain attributes."""
    if not (names := uncertain_attributes(view.tree_data)):
        return None
    shown: dict[str, Any] = {
        "attributes": names,
        "banded": [name for name in names if name in view.settings.bands],
    }
    if not (found := saved_alternative(view, APPROACHES)):
        return shown
    rows = []
    for approach, (name, colour) in APPROACH_LINES.items():
        sizes = list(zip(found[approach]["leaves"], found[approach]["scores"], strict=True))
        rows.append(
            {
                "name": name,
                "colour": colour.css,
                "is_own": approach == view.settings.approach,
                "here": sizes[bisect_right(found[approach]["leaves"], view.size) - 1],
                "best": max(sizes, key=lambda size: size[1]),
            }
        )
    return shown | {"rows": rows, "figure": approaches_by_size(view.tree, found)}


def _points(change: float) -> str:
    return f"{100 * change:+z.1f}".replace("-", "−")
