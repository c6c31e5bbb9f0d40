"""Figures of what a tree explains: by attribute, by size and by hour."""

import numpy as np

from engine.analysis.colours import PALETTE, Colour
from engine.analysis.drivers import Drivers
from engine.analysis.segmented import ratio
from engine.reports.figures import (
    FAINT,
    INK,
    MUTED,
    SUNKEN,
    Figure,
    Look,
    axis,
    figure,
    label,
    line,
    numbers,
    slot_axis,
    value_axis,
)
from engine.tree import Tree

HELD_OUT, FITTED = PALETTE[0], MUTED
EXPLAINED = "Variation explained"
SHARE = "%{y:.1%}"


def driver_colour(rank: int) -> Colour:
    return PALETTE[rank] if rank < len(PALETTE) else FAINT


def drivers_stacked(look: Look, drivers: Drivers) -> Figure:
    traces = [
        line(row["attribute"], look.slots, row["explained_by_slot"], colour, SHARE, width=0)
        | {"stackgroup": "attributes", "fillcolor": colour.light}
        for rank, row in enumerate(drivers["attributes"])
        for colour in [driver_colour(rank)]
    ]
    return figure(traces, slot_axis(look.tree.schema), value_axis(EXPLAINED, tickformat=".0%"))


def drivers_grid(look: Look, drivers: Drivers) -> Figure:
    """Each attribute's share of what is explained in each slot."""
    names = [row["attribute"] for row in drivers["attributes"]]
    explained = np.array([row["explained_by_slot"] for row in drivers["attributes"]])
    grid = {
        "type": "heatmap",
        "x": look.slots,
        "z": list(map(numbers, ratio(explained, explained.sum(axis=0)))),
        "customdata": [[label(name)] * len(look.slots) for name in names],
        "colorscale": [[0, SUNKEN.light], [1, HELD_OUT.light]],
        "zmin": 0,
        "xgap": int(len(look.slots) <= 96),
        "ygap": 3,
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0, "ypad": 2},
        "hoverongaps": False,
        "hovertemplate": "<b>%{customdata}</b><br>%{x}: %{z:.0%} of the gain<extra></extra>",
    }
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, 24) for name in names]}
    x_axis = slot_axis(look.tree.schema) | {"range": [-0.5, len(look.slots) - 0.5]}
    return figure([grid], x_axis, axis(autorange="reversed") | ticks)


def explained_by_size(tree: Tree) -> Figure:
    """Over all of the nested sizes, with the one in use marked."""
    whole = tree.grown or tree
    forks = [whole.nodes[fork] for fork in whole.order]
    sizes = np.cumsum([1, *(len(fork.children) - 1 for fork in forks)]).tolist()
    fitted = np.cumsum([0, *(fork.gain for fork in forks)]) / (whole.root.inertia or 1)
    traces = [line("Fitted curves", sizes, fitted, FITTED, SHARE, dash="dash")]
    if whole.validation is not None:
        traces.append(line("Held out", sizes, whole.validation.explained, HELD_OUT, SHARE))
    size = len(tree.leaves)
    for trace in traces:
        marks = [9 * (other == size) for other in sizes]
        trace |= {"mode": "lines+markers", "marker": {"size": marks, "opacity": 1}}
    ticks = {"dtick": 1} if sizes[-1] <= 16 else {}
    return figure(
        traces,
        axis("Segments", hoverformat="d", **ticks),
        value_axis(EXPLAINED, tickformat=".0%"),
        shapes=[
            {"type": "line", "x0": size, "x1": size, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"color": FAINT.light, "width": 1}, "layer": "below"}
        ],
    )


def explained_by_hour(look: Look, drivers: Drivers) -> Figure:
    tree = look.tree
    error, spread = np.array([drivers["error"], drivers["spread"]], float)
    fitted = 1 - ratio(error, spread) ** 2
    traces = [line("Fitted curves", look.slots, fitted, FITTED, SHARE, dash="dash")]
    if tree.validation is not None:
        inertia = tree.validation.slot_inertia
        held_out = 1 - ratio(inertia[len(tree.order)], inertia[0])
        traces.append(line("Held out", look.slots, held_out, HELD_OUT, SHARE))
    return figure(traces, slot_axis(tree.schema), value_axis(EXPLAINED, tickformat=".0%"))


def error_by_hour(look: Look, drivers: Drivers) -> Figure:
    """`look` shows what the tree explains."""
    traces = [
        look.line("One mean curve for all", drivers["spread"], MUTED, dash="dot"),
        look.line("The segments’ curves", drivers["error"], INK),
    ]
    return look.figure(traces, title=f"Error ({look.unit.label})")
