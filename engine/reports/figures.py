"""What the Plotly figures share. A figure is a plain dict, ready for JSON.

Figures have the colours for a light background; DARK gives those to swap in for a dark one. They
have no legend, since long names wrap better in the page around them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from html import escape
from typing import Any

import numpy as np

from engine.analysis.segmented import ratio
from engine.dataset import Schema
from engine.formatting import Unit
from engine.jit import Array
from engine.reports.colours import PALETTE, Colour, segment_colours
from engine.tree import Node, Tree
from engine.tree.names import segment_names

Figure = dict[str, Any]
Trace = dict[str, Any]
Values = Array | Sequence[float | None]

INK = Colour("#1a2233", "#e7ebf2")
MUTED = Colour("#5a657b", "#9da8bc")
FAINT = Colour("#c6ccd8", "#434f65")
GRID = Colour("#e1e5eb", "#2a3343")
SUNKEN = Colour("#eef0f4", "#232b3a")
SURFACE = Colour("#ffffff", "#181e29")
DARK = {shade.light: shade.dark for shade in (*PALETTE, INK, MUTED, FAINT, GRID, SUNKEN, SURFACE)}
FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, "Liberation Sans", Arial, sans-serif'
SHAPE_UNITS = {"meter": "× meter’s mean", "day": "× curve’s mean"}
LONGEST_LABEL = 48
# The most points that a small picture of a curve has.
SKETCH_POINTS = 144


@dataclass(frozen=True, eq=False)
class ChartStyle:
    """How a tree is shown: its segments' names and colours, and shapes or kW."""

    tree: Tree
    wants_kw: bool = False
    # How many slots make one point of a curve.
    stride: int = 1

    def sketched(self) -> "ChartStyle":
        """The style of small charts, in which long curves show the means of neighbouring slots."""
        stride = sketch_stride(self.tree.schema.points)
        return replace(self, stride=stride) if stride > 1 else self

    @property
    def in_kw(self) -> bool:
        return self.wants_kw or self.tree.settings.scale == "none"

    @cached_property
    def bare_names(self) -> Mapping[int, str]:
        return segment_names(self.tree)

    @cached_property
    def names(self) -> Mapping[int, str]:
        """By id. A segment's name starts with its number; a fork has none."""
        bare = self.bare_names
        return {**bare, **{leaf: f"{n}. {bare[leaf]}" for leaf, n in self.tree.numbers.items()}}

    @cached_property
    def colours(self) -> Mapping[int, Colour]:
        return segment_colours(self.tree)

    @cached_property
    def slots(self) -> list[str]:
        return self.tree.schema.slot_labels()[:: self.stride]

    @cached_property
    def unit(self) -> Unit:
        if not self.in_kw:
            return Unit(SHAPE_UNITS[str(self.tree.settings.scale)])
        return Unit.fitting(largest_kw(self.tree))

    def mean(self, node: Node) -> Array:
        return node.mean_kw if self.in_kw else node.mean

    def points(self, values: Values) -> Array:
        return run_means(values, self.stride) / self.unit.divisor

    def line(self, name: str, values: Values, colour: Colour, **style: Any) -> Trace:
        """A curve of kW or of a shape."""
        points = self.points(values)
        return line(name, self.slots, points, colour, f"%{{y:,.3~r}} {self.unit.label}", **style)

    def band(self, low: Values, high: Values, colour: Colour) -> list[Trace]:
        """A shape for each run of known slots, so that a gap stays empty."""
        edges = np.array([self.points(low), self.points(high)])
        known = np.flatnonzero(np.isfinite(edges).all(axis=0))
        return [
            {
                "type": "scatter",
                "mode": "lines",
                "x": [self.slots[slot] for slot in (*run, *run[::-1])],
                "y": numbers(np.append(edges[1, run], edges[0, run[::-1]])),
                "fill": "toself",
                "fillcolor": translucent(colour),
                "line": {"width": 0},
                "hoverinfo": "skip",
            }
            for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
            if len(run)
        ]

    def figure(self, traces: list[Trace], small: bool = False, **y_axis: Any) -> Figure:
        """Curves over the slots."""
        short = "×" if self.unit.label.startswith("×") else f" {self.unit.label}"
        y_axis = (
            value_axis("", ticksuffix=short, nticks=4, **y_axis)
            if small
            else value_axis(**{"title": f"Load ({self.unit.label})", **y_axis})
        )
        return figure(traces, slot_axis(self.tree.schema, small, self.stride), y_axis)

    def common_range(self, curves: Sequence[Values]) -> list[float]:
        """One scale for small multiples."""
        values = np.nan_to_num([self.points(curve) for curve in curves])
        return [1.05 * float(values.min(initial=0)), 1.05 * float(values.max(initial=0)) or 1.0]


@lru_cache(maxsize=1)
def largest_kw(tree: Tree) -> float:
    return float(np.nanmax(np.abs([leaf.mean_kw for leaf in tree.leaves]), initial=0))


def sketch_stride(points: int) -> int:
    """How many slots make a point of a sketch. It divides a day, so ticks stay on whole hours."""
    least = max(1, -(-points // SKETCH_POINTS))
    per_day = points // 7 if points % 7 == 0 else points
    return next((n for n in range(least, 2 * least) if per_day % n == 0), least)


def run_means(values: Values, stride: int) -> Array:
    """The mean of the known values in each run of slots."""
    curve = np.array(values, float)
    if stride == 1:
        return curve
    parts = [np.nan_to_num(curve), np.isfinite(curve)]
    return ratio(*np.add.reduceat(parts, np.arange(0, len(curve), stride), axis=1))


def label(text: str, longest: int = LONGEST_LABEL) -> str:
    """Shorten and escape users' text: Plotly renders HTML, `%{...}` and `$...$` in labels."""
    # Long names often differ only at their end.
    head = longest // 2
    short = text if len(text) <= longest else f"{text[:head]}…{text[head + 1 - longest :]}"
    return escape(short, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def numbers(values: Values) -> list[float | None]:
    """Five significant digits are more than a screen shows, and JSON has no NaN."""
    floats = np.array(values, float)
    return [float(f"{value:.5g}") if value - value == 0 else None for value in floats.tolist()]


def translucent(colour: Colour) -> str:
    return colour.light + "30"


def line(name: str, x: Sequence[Any], y: Values, colour: Colour, value: str, **style: Any) -> Trace:
    """`value` is the template of a point's value. `style` may also give an `opacity`."""
    return {
        "type": "scatter",
        "mode": "lines" if len(x) > 1 else "markers",
        "name": label(name),
        "x": list(x),
        "y": numbers(y),
        "opacity": style.pop("opacity", 1),
        "line": {"color": colour.light, "width": 2, **style},
        "hovertemplate": f"<b>%{{fullData.name}}</b><br>%{{x}}: {value}<extra></extra>",
    }


def key_entry(name: str, colour: str) -> Trace:
    """Draws nothing. It names a heat map's colour in the legend of a saved picture."""
    hidden = {"type": "scatter", "mode": "lines", "visible": False, "x": [], "y": []}
    return hidden | {"name": label(name), "line": {"color": colour, "width": 8}}


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        **({"title": {"text": title, "standoff": 10, "font": {"size": 12}}} if title else {}),
        "ticks": "",
        "showgrid": False,
        "zeroline": False,
        "automargin": True,
        "fixedrange": True,
        "ticklabelstandoff": 5,
        **more,
    }


def value_axis(title: str, **more: Any) -> dict[str, Any]:
    lines = {"showgrid": True, "gridcolor": GRID.light, "zeroline": True}
    numbering = {"rangemode": "tozero", "exponentformat": "none", "separatethousands": True}
    return axis(title, **{**lines, **numbering, "zerolinecolor": FAINT.light, **more})


def slot_axis(schema: Schema, small: bool = False, stride: int = 1) -> dict[str, Any]:
    """A tick every three or six hours, or for each day of a weekly curve."""
    slots, weekly = schema.slot_labels()[::stride], schema.period == "week"
    n_ticks = 7 if weekly else 4 if small else 8
    ticks = slots[:: max(1, round(len(slots) / n_ticks))]
    title = "Point" if schema.step_minutes is None else f"Time of {schema.period}"
    return axis(
        "" if small else title,
        type="category",
        categoryorder="array",
        categoryarray=slots,
        range=[0, len(slots) - 1] if len(slots) > 1 else [-1, 1],
        tickvals=ticks,
        ticktext=[tick.split(" ")[0] for tick in ticks],
        tickangle=0,
    )


def figure(
    traces: list[Trace], x_axis: dict[str, Any], y_axis: dict[str, Any], **more: Any
) -> Figure:
    return {
        "data": traces,
        "layout": {
            "xaxis": x_axis,
            "yaxis": y_axis,
            "margin": {"l": 28, "r": 10, "t": 8, "b": 24},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"family": FONT, "size": 11, "color": MUTED.light},
            "hoverlabel": {
                "bgcolor": SURFACE.light,
                "bordercolor": FAINT.light,
                "font": {"family": FONT, "size": 12, "color": INK.light},
                "align": "left",
            },
            "hovermode": "closest",
            "showlegend": False,
            "dragmode": False,
            **more,
        },
    }
