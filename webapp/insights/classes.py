"""What the tabs show of a class tree: mixes of classes, chains and confusion."""

from typing import Any

import numpy as np

from engine.analysis.class_scores import chain_divergences, confusion, fitted_accuracy
from engine.analysis.segmented import ratio
from engine.reports.colours import class_colour
from engine.reports.figures import Look, Values
from engine.reports.figures_quality import accuracy_by_size
from engine.tree.chains import chains
from webapp.insights.pages import Page

NAMED_CLASSES = 4
LISTED_CHAINS = 200


def mix(look: Look, shares: Values) -> dict[str, Any]:
    """For `insights/mix.html`: a part for each class that occurs, and the largest of them."""
    classes = enumerate(zip(look.tree.settings.classes, shares, strict=True))
    parts: list[dict[str, Any]] = [
        {"name": name, "colour": class_colour(position).css, "share": share}
        for position, (name, share) in classes
        if share and share > 1e-9
    ]
    return {"parts": parts, "largest": sorted(parts, key=lambda p: -p["share"])[:NAMED_CLASSES]}


def mixes_and_chains(page: Page) -> dict[str, Any]:
    tree, look = page.view.tree, page.look
    found = chains(tree)

    def row(node: int) -> dict[str, Any]:
        return page.segment(node, mix=mix(look, tree.nodes[node].mean))

    return {
        "overall": row(tree.root.id),
        "mixes": [row(leaf.id) for leaf in tree.leaves],
        "chains": [
            row(chain.node) | {"depth": len(chain.attributes)} for chain in found[:LISTED_CHAINS]
        ],
        "n_chains": len(found),
    }


def class_validation(page: Page) -> dict[str, Any]:
    tree = page.view.tree
    table, divergences = confusion(tree), chain_divergences(tree)
    shares = np.nan_to_num(ratio(table, table.sum(axis=1, keepdims=True)))
    folds = sorted({fold for chain in divergences for fold in chain.by_fold})

    def cell(by_fold: dict[int, float | None], fold: int) -> str:
        if fold not in by_fold:
            return ""
        return "–" if by_fold[fold] is None else f"{by_fold[fold]:z.3f}"

    return {
        "by_size": accuracy_by_size(tree),
        "fitted_accuracy": fitted_accuracy(tree)[-1],
        "baseline": tree.root.mean.max(),
        "confusion": [
            {"name": name, "cells": list(zip(weights.round().astype(int), parts, strict=True))}
            for name, weights, parts in zip(tree.settings.classes, table, shares, strict=True)
        ],
        "folds": folds,
        "divergences": [
            {"chain": chain, "cells": [cell(chain.by_fold, fold) for fold in folds]}
            for chain in divergences[:LISTED_CHAINS]
        ],
        "n_chains": len(divergences),
    }
