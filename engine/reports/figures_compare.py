"""Figures of two groups of meters, and of one tree on two datasets."""

from typing import Literal

import numpy as np

from engine.analysis.compare import Comparison
from engine.analysis.drift import Drift
from engine.reports.colours import PALETTE
from engine.reports.figures import INK, MUTED, ChartStyle, Figure, Values

GROUP_COLOURS = PALETTE[:2]


def group_curves(style: ChartStyle, comparison: Comparison, names: tuple[str, str]) -> Figure:
    curves = comparison["slots"]["first"], comparison["slots"]["second"]
    return style.figure(list(map(style.line, names, curves, GROUP_COLOURS)))


def group_difference(style: ChartStyle, comparison: Comparison) -> Figure:
    """The first group less the second, in its 95% confidence interval."""
    slots = comparison["slots"]
    difference, margin = np.array([slots["difference"], slots["margin"]], float)
    traces = [
        *style.band(difference - margin, difference + margin, MUTED),
        style.line("Difference", difference, INK),
    ]
    return style.figure(traces, title=f"Difference ({style.unit.label})", zerolinecolor=MUTED.light)


def drift_curves(style: ChartStyle, drift: Drift, other_name: str) -> dict[int, Figure]:
    """By leaf, for those that can be shown: the other dataset's curve against the fitted one."""
    name: Literal["mean_kw", "mean"] = "mean_kw" if style.in_kw else "mean"
    curves: dict[int, list[Values]] = {}
    for row in drift["segments"]:
        if other := row["other"]:
            band = row["band"][name] if "band" in row else None
            edges = [band["low"], band["high"]] if band else []
            curves[row["node"]] = [style.mean(style.tree.nodes[row["node"]]), other[name], *edges]
    scale = style.common_range([curve for own in curves.values() for curve in own])
    return {
        node: style.figure(
            [
                *(style.band(edges[0], edges[1], MUTED) if edges else ()),
                style.line("As fitted", fitted, MUTED, width=1.5, dash="dash"),
                style.line(other_name, other, style.colours[node]),
            ],
            small=True,
            range=scale,
        )
        for node, (fitted, other, *edges) in curves.items()
    }
