"""Figures of segments' curves and of their meters."""

from collections.abc import Sequence

import numpy as np

from engine.analysis.meters import MeterDays, MeterRow, MeterSegment
from engine.analysis.metrics import SegmentMetrics
from engine.analysis.profiles import CurveBand, Profiles
from engine.analysis.seasons import SeasonCurve
from engine.formatting import Unit
from engine.reports.colours import PALETTE, Colour
from engine.reports.figures import (
    INK,
    MUTED,
    ChartStyle,
    Figure,
    Trace,
    axis,
    figure,
    label,
    line,
    numbers,
    value_axis,
)

MANY_LINES = 16


def overlay(style: ChartStyle) -> Figure:
    """A line for each segment, in the order of the leaves."""
    leaves = style.tree.leaves
    width = 1.2 if len(leaves) > MANY_LINES else 2.2
    return style.figure(
        [
            style.line(style.names[leaf.id], style.mean(leaf), style.colours[leaf.id], width=width)
            for leaf in leaves
        ]
    )


def small_multiples(
    style: ChartStyle, profiles: Profiles, one_scale: bool = True
) -> dict[int, Figure]:
    """By leaf: its mean and 10-90% band, against the mean of all curves."""
    leaves, root = style.tree.leaves, style.tree.root
    spreads = [_spread(style, profiles, leaf.id) for leaf in leaves]
    curves = [curve for spread in spreads for curve in (spread.p10, spread.p90, spread.mean)]
    scale = {"range": style.common_range(curves)} if one_scale else {}
    overall = style.line(style.names[root.id], style.mean(root), MUTED, width=1, dash="dot")
    return {
        leaf.id: style.figure(
            [*_banded(style, leaf.id, spread, style.colours[leaf.id]), overall], small=True, **scale
        )
        for leaf, spread in zip(leaves, spreads, strict=True)
    }


def season_panels(
    style: ChartStyle, profiles: Profiles, one_scale: bool = True
) -> dict[int, dict[str, Figure]]:
    """By leaf and season: a line for weekdays, and a dashed one for weekends."""

    def values(curve: SeasonCurve) -> np.ndarray:
        return curve.kw if style.in_kw else curve.shape

    seasons = {leaf.id: profiles.nodes[leaf.id].seasons for leaf in style.tree.leaves}
    every_curve = [values(curve) for curves in seasons.values() for curve in curves]
    common = style.common_range(every_curve)
    panels = {}
    for node, curves in seasons.items():
        scale = common if one_scale else style.common_range(list(map(values, curves)))
        traces: dict[str, list[Trace]] = {}
        for curve in curves:
            dash = "dash" if curve.day_type.startswith("Sat") else "solid"
            name = curve.day_type or curve.season
            traces.setdefault(curve.season or "All year", []).append(
                style.line(name, values(curve), style.colours[node], dash=dash)
            )
        panels[node] = {
            season: style.figure(lines, small=True, range=scale) for season, lines in traces.items()
        }
    return panels


def duration_curves(style: ChartStyle, rows: Sequence[SegmentMetrics]) -> Figure:
    loads = {row["node"]: row["load"] for row in rows if row["load"]}
    unit = Unit.fitting(max((load["peak_kw"] for load in loads.values()), default=0))
    traces = [
        line(
            style.names[node],
            range(len(load["duration_kw"])),
            np.divide(load["duration_kw"], unit.divisor),
            style.colours[node],
            f"%{{y:,.3~r}} {unit.label} or more",
            width=1.2 if len(loads) > MANY_LINES else 2.2,
        )
        for node, load in loads.items()
    ]
    x_axis = axis("Share of the segment’s time", ticksuffix="%", range=[0, 100])
    return figure(traces, x_axis, value_axis(f"Load of the whole segment ({unit.label})"))


def meters_against_segment(
    style: ChartStyle, profiles: Profiles, node: int, meters: Sequence[MeterRow]
) -> Figure:
    """Meters' mean curves, in what the tree explains. They take the palette's colours in turn."""
    lines = [
        style.line(row["meter"], row["mean"], colour, width=1.6)
        for row, colour in zip(meters, PALETTE, strict=False)
    ]
    return style.figure([*_banded(style, node, profiles.nodes[node].shape, INK), *lines])


def meter_in_segment(style: ChartStyle, profiles: Profiles, segment: MeterSegment) -> Figure:
    node, colour = segment["node"], style.colours[segment["node"]]
    days = np.array(segment["days"], float)
    if not style.in_kw:
        days *= np.array(segment["factors"])[:, None]
    own_mean = segment["mean_kw"] if style.in_kw else segment["mean"]
    *band, mean = _banded(style, node, _spread(style, profiles, node), colour)
    lines = [
        style.line(name, day, MUTED, width=0.8, opacity=0.35)
        for name, day in zip(segment["labels"], days, strict=True)
    ]
    own = style.line("This meter’s mean", own_mean, INK, dash="dash")
    return style.figure([*band, *lines, mean, own], small=True)


def meter_timeline(style: ChartStyle, meter: MeterDays) -> Figure:
    """Each curve's mean load, in the colour of its segment."""
    mean_kw = np.array(meter["mean_kw"], float)
    unit = Unit.fitting(np.nan_to_num(mean_kw).max(initial=0))
    bars = {
        "type": "bar",
        "x": meter["dates"],
        "y": numbers(mean_kw / unit.divisor),
        "customdata": [label(style.names[node]) for node in meter["nodes"]],
        "marker": {
            "color": [style.colours[node].light for node in meter["nodes"]],
            "line": {"width": 0},
        },
        "hovertemplate": "<b>%{customdata}</b><br>%{x|%a %-d %b %Y}: "
        f"%{{y:,.3~r}} {unit.label}<extra></extra>",
    }
    y_axis = value_axis(f"Mean load ({unit.label})")
    return figure([bars], axis(type="date"), y_axis, bargap=0.1, hovermode="x")


def _spread(style: ChartStyle, profiles: Profiles, node: int) -> CurveBand:
    return profiles.nodes[node].kw if style.in_kw else profiles.nodes[node].shape


def _banded(style: ChartStyle, node: int, spread: CurveBand, colour: Colour) -> list[Trace]:
    mean = style.line(style.names[node], spread.mean, colour, width=2.2)
    return [*style.band(spread.p10, spread.p90, colour), mean]
