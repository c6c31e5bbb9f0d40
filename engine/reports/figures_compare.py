"""Figures of two groups of meters, and of one tree on two datasets."""

import numpy as np

from engine.analysis.compare import Comparison
from engine.analysis.drift import Drift
from engine.reports.colours import PALETTE
from engine.reports.figures import INK, MUTED, Figure, Look

GROUP_COLOURS = PALETTE[:2]


def group_curves(look: Look, comparison: Comparison, names: tuple[str, str]) -> Figure:
    curves = comparison["slots"]["first"], comparison["slots"]["second"]
    return look.figure(list(map(look.line, names, curves, GROUP_COLOURS)))


def group_difference(look: Look, comparison: Comparison) -> Figure:
    """The first group less the second, in its 95% confidence interval."""
    slots = comparison["slots"]
    difference, margin = np.array([slots["difference"], slots["margin"]], float)
    traces = [
        *look.band(difference - margin, difference + margin, MUTED),
        look.line("Difference", difference, INK),
    ]
    return look.figure(traces, title=f"Difference ({look.unit.label})", zerolinecolor=MUTED.light)


def drift_curves(look: Look, drift: Drift, other_name: str) -> dict[int, Figure]:
    """By leaf, for those that can be shown: the other dataset's curve against the fitted one."""
    pairs = {
        row["node"]: (
            look.mean(look.tree.nodes[row["node"]]),
            other["mean_kw" if look.in_kw else "mean"],
        )
        for row in drift["segments"]
        if (other := row["other"])
    }
    scale = look.common_range([curve for pair in pairs.values() for curve in pair])
    return {
        node: look.figure(
            [
                look.line("As fitted", fitted, MUTED, width=1.5, dash="dash"),
                look.line(other_name, other, look.colours[node]),
            ],
            small=True,
            range=scale,
        )
        for node, (fitted, other) in pairs.items()
    }
