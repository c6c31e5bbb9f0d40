"""Figures of what a tree explains: by attribute, by size, by hour and by class."""

from collections.abc import Mapping

import numpy as np

from engine.analysis.drivers import Drivers
from engine.analysis.segmented import ratio
from engine.reports.colours import PALETTE, Colour
from engine.reports.figures import (
    FAINT,
    INK,
    MUTED,
    SUNKEN,
    ChartStyle,
    Figure,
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
from engine.tree.scores import MEASURES, ScoresBySize, measure_of

HELD_OUT, FITTED = PALETTE[0], MUTED
EXPLAINED = "Variation explained"
SHARE = "%{y:.1%}"
APPROACH_LINES: dict[Approach, tuple[str, Colour]] = {
    "average": ("Averaging", PALETTE[1]),
    "distribution": ("Distribution-based", PALETTE[0]),
}


def driver_colour(rank: int) -> Colour:
    return PALETTE[rank] if rank < len(PALETTE) else FAINT


def drivers_stacked(style: ChartStyle, drivers: Drivers) -> Figure:
    traces = [
        line(row["attribute"], style.slots, row["explained_by_slot"], colour, SHARE, width=0)
        | {"stackgroup": "attributes", "fillcolor": colour.light}
        for rank, row in enumerate(drivers["attributes"])
        for colour in [driver_colour(rank)]
    ]
    return figure(traces, slot_axis(style.tree.schema), value_axis(EXPLAINED, tickformat=".0%"))


def drivers_grid(style: ChartStyle, drivers: Drivers) -> Figure:
    """Each attribute's share of what is explained in each slot."""
    names = [row["attribute"] for row in drivers["attributes"]]
    explained = np.array([row["explained_by_slot"] for row in drivers["attributes"]])
    shares = ratio(explained, explained.sum(axis=0))
    most = float(np.nanmax(shares, initial=0.01))
    grid = {
        "type": "heatmap",
        "x": style.slots,
        "z": list(map(numbers, shares)),
        "customdata": [[label(name)] * len(style.slots) for name in names],
        "colorscale": [[0, SUNKEN.light], [1, HELD_OUT.light]],
        "zmin": 0,
        "zmax": most,
        "xgap": int(len(style.slots) <= 96),
        "ygap": 3,
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0, "ypad": 2},
        "hoverongaps": False,
        "hovertemplate": "<b>%{customdata}</b><br>%{x}: %{z:.0%} of the gain<extra></extra>",
    }
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, 24) for name in names]}
    x_axis = slot_axis(style.tree.schema) | {"range": [-0.5, len(style.slots) - 0.5]}
    key = [key_entry("None of the gain", SUNKEN.light), key_entry(f"{most:.0%}", HELD_OUT.light)]
    return figure([grid, *key], x_axis, axis(autorange="reversed") | ticks)


def drivers_by_class(style: ChartStyle, drivers: Drivers) -> Figure:
    classes = style.tree.settings.classes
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


def held_out_name(tree: Tree) -> str:
    return "Folds, splits fixed" if tree.validation and tree.validation.fixed_splits else "Held out"


def score_by_size(tree: Tree, scores: ScoresBySize) -> Figure:
    """Over all of the nested sizes, with the one in use marked."""
    name = "Fitted curves" if tree.schema.points else "Fitted rows"
    traces = [line(name, scores.leaves, scores.fitted, FITTED, SHARE, dash="dash")]
    if scores.held_out:
        traces.append(line(held_out_name(tree), scores.leaves, scores.held_out, HELD_OUT, SHARE))
    return _by_size(tree, traces)


def approaches_by_size(tree: Tree, found: Mapping[Approach, ScoresBySize]) -> Figure:
    traces = [
        line(name, found[approach].leaves, found[approach].quoted, colour, SHARE)
        for approach, (name, colour) in APPROACH_LINES.items()
    ]
    # The lines are often close, so one shows through the other and the scale need not reach 0.
    traces[-1]["line"]["dash"] = "dash"
    drawn = _by_size(tree, traces)
    drawn["layout"]["yaxis"]["rangemode"] = "normal"
    return drawn


def _by_size(tree: Tree, traces: list[Trace]) -> Figure:
    size, measure = len(tree.leaves), measure_of(tree)
    title = EXPLAINED if measure == "variation" else MEASURES[measure][0]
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


def explained_by_hour(style: ChartStyle, drivers: Drivers) -> Figure:
    tree = style.tree
    error, spread = np.array([drivers["error"], drivers["spread"]], float)
    fitted = 1 - ratio(error, spread) ** 2
    traces = [line("Fitted curves", style.slots, fitted, FITTED, SHARE, dash="dash")]
    if tree.validation is not None:
        inertia = tree.validation.slot_inertia
        held_out = 1 - ratio(inertia[len(tree.order)], inertia[0])
        traces.append(line(held_out_name(tree), style.slots, held_out, HELD_OUT, SHARE))
    return figure(traces, slot_axis(tree.schema), value_axis(EXPLAINED, tickformat=".0%"))


def error_by_hour(style: ChartStyle, drivers: Drivers) -> Figure:
    """`style` shows what the tree explains."""
    traces = [
        style.line("One mean curve for all", drivers["spread"], MUTED, dash="dot"),
        style.line("The segments’ curves", drivers["error"], INK),
    ]
    return style.figure(traces, title=f"Error ({style.unit.label})")
