"""Figures of what a tree explains: by attribute, by size, by hour and by class."""

from collections.abc import Mapping

import numpy as np

from engine.analysis.alternatives import ScoresBySize, nested_sizes
from engine.analysis.class_scores import fitted_accuracy
from engine.analysis.drivers import Drivers
from engine.analysis.segmented import ratio
from engine.jit import Array
from engine.reports.colours import PALETTE, Colour
from engine.reports.figures import (
    FAINT,
    INK,
    MUTED,
    SUNKEN,
    Figure,
    Look,
    Trace,
    axis,
    figure,
    key_entry,
    label,
    line,
    numbers,
    slot_axis,
    value_axis,
)
from engine.settings import Approach
from engine.tree import Tree

HELD_OUT, FITTED = PALETTE[0], MUTED
EXPLAINED = "Variation explained"
ACCURACY = "Accuracy"
SHARE = "%{y:.1%}"
APPROACH_LINES: dict[Approach, tuple[str, Colour]] = {
    "average": ("Averaging", PALETTE[1]),
    "distribution": ("Distribution-based", PALETTE[0]),
}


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
    shares = ratio(explained, explained.sum(axis=0))
    most = float(np.nanmax(shares, initial=0.01))
    grid = {
        "type": "heatmap",
        "x": look.slots,
        "z": list(map(numbers, shares)),
        "customdata": [[label(name)] * len(look.slots) for name in names],
        "colorscale": [[0, SUNKEN.light], [1, HELD_OUT.light]],
        "zmin": 0,
        "zmax": most,
        "xgap": int(len(look.slots) <= 96),
        "ygap": 3,
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0, "ypad": 2},
        "hoverongaps": False,
        "hovertemplate": "<b>%{customdata}</b><br>%{x}: %{z:.0%} of the gain<extra></extra>",
    }
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, 24) for name in names]}
    x_axis = slot_axis(look.tree.schema) | {"range": [-0.5, len(look.slots) - 0.5]}
    key = [key_entry("None of the gain", SUNKEN.light), key_entry(f"{most:.0%}", HELD_OUT.light)]
    return figure([grid, *key], x_axis, axis(autorange="reversed") | ticks)


def drivers_by_class(look: Look, drivers: Drivers) -> Figure:
    classes = look.tree.settings.classes
    places = list(range(len(classes)))
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "name": label(row["attribute"]),
            "x": numbers(row["explained_by_slot"]),
            "y": places,
            "customdata": list(map(label, classes)),
            "marker": {"color": driver_colour(rank).light, "line": {"width": 0}},
            "hovertemplate": "<b>%{fullData.name}</b><br>%{customdata}: %{x:.1%}<extra></extra>",
        }
        for rank, row in enumerate(drivers["attributes"])
    ]
    ticks = {"tickvals": places, "ticktext": [label(name, 24) for name in classes]}
    y_axis = axis(range=[len(classes) - 0.5, -0.5]) | ticks
    return figure(bars, value_axis(EXPLAINED, tickformat=".0%"), y_axis, barmode="stack")


def explained_by_size(tree: Tree) -> Figure:
    """Over all of the nested sizes, with the one in use marked."""
    whole = tree.unpruned
    gains = np.cumsum([0, *(whole.nodes[fork].gain for fork in whole.order)])
    held_out = whole.validation.explained if whole.validation else None
    return _fitted_and_held_out(tree, EXPLAINED, gains / (whole.root.inertia or 1), held_out)


def accuracy_by_size(tree: Tree) -> Figure:
    whole = tree.unpruned
    held_out = whole.validation.accuracy if whole.validation else None
    return _fitted_and_held_out(tree, ACCURACY, fitted_accuracy(whole), held_out)


def approaches_by_size(tree: Tree, found: Mapping[Approach, ScoresBySize]) -> Figure:
    traces = [
        line(name, found[approach]["leaves"], found[approach]["scores"], colour, SHARE)
        for approach, (name, colour) in APPROACH_LINES.items()
    ]
    # The lines are often close, so one shows through the other and the scale need not reach 0.
    traces[-1]["line"]["dash"] = "dash"
    drawn = _by_size(tree, ACCURACY if tree.predicts_classes else EXPLAINED, traces)
    drawn["layout"]["yaxis"]["rangemode"] = "normal"
    return drawn


def _fitted_and_held_out(tree: Tree, title: str, fitted: Array, held_out: Array | None) -> Figure:
    sizes, name = nested_sizes(tree.unpruned), "curves" if tree.schema.points else "rows"
    traces = [line(f"Fitted {name}", sizes, fitted, FITTED, SHARE, dash="dash")]
    if held_out is not None:
        traces.append(line("Held out", sizes, held_out, HELD_OUT, SHARE))
    return _by_size(tree, title, traces)


def _by_size(tree: Tree, title: str, traces: list[Trace]) -> Figure:
    size = len(tree.leaves)
    for trace in traces:
        marks = [9 * (other == size) for other in trace["x"]]
        trace |= {"mode": "lines+markers", "marker": {"size": marks, "opacity": 1}}
    ticks = {"dtick": 1} if max(trace["x"][-1] for trace in traces) <= 16 else {}
    return figure(
        traces,
        axis("Segments", hoverformat="d", **ticks),
        value_axis(title, tickformat=".0%"),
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
