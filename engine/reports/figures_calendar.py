"""Figures of the dates that segments fall on."""

from typing import Any

import numpy as np

from engine.analysis.calendar import SegmentCalendar
from engine.dataset.calendar import weekday_numbers
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.jit import Array
from engine.reports.colours import PALETTE
from engine.reports.figures import (
    FAINT,
    SUNKEN,
    ChartStyle,
    Figure,
    Trace,
    axis,
    figure,
    key_entry,
    label,
    numbers,
    value_axis,
)

STACKED_SEGMENTS = 16
WEEKS_A_YEAR = 54
MS_A_DAY = 86_400_000


def year_grids(
    style: ChartStyle, calendar: SegmentCalendar, node: int | None = None
) -> dict[int, Figure]:
    """By year, a square a day: the colour of its commonest segment, or one segment's share."""
    dates, shares = _daily_shares(style, calendar)
    nodes = np.array(calendar["nodes"])
    if node is None:
        shown, share = nodes[shares.argmax(axis=0)], shares.max(axis=0)
        values = np.array([PALETTE.index(style.colours[leaf]) + 0.5 for leaf in shown])
        steps = len(PALETTE)
        scale = [[(n + end) / steps, PALETTE[n].light] for n in range(steps) for end in (0, 1)]
        colouring = {"colorscale": scale, "zmin": 0, "zmax": steps}
        in_view = nodes[np.isin(nodes, shown)]
        key = [key_entry(style.names[leaf], style.colours[leaf].light) for leaf in in_view]
    else:
        shown, share = np.full(len(dates), node), shares[calendar["nodes"].index(node)]
        shades = SUNKEN.light, style.colours[node].light
        scale = [[0, shades[0]], [1, shades[1]]]
        values, colouring = share, {"colorscale": scale, "zmin": 0, "zmax": float(share.max())}
        key = [
            key_entry(f"{end * share.max():.0%} of the curves", shade)
            for end, shade in zip((0, 1), shades, strict=True)
        ]
    names = {leaf: label(style.names[leaf]) for leaf in calendar["nodes"]}
    texts = np.array(
        [
            f"<b>{names[leaf]}</b><br>{day:%a} {day.day} {day:%b %Y}: {part:.0%} of the curves"
            for leaf, day, part in zip(shown, dates.tolist(), share, strict=True)
        ]
    )
    years = dates.astype("datetime64[Y]")
    return {
        year.item().year: _year_grid(
            year, colouring, key, *(of[years == year] for of in (dates, values, texts))
        )
        for year in np.unique(years)
    }


def shares_by_date(style: ChartStyle, calendar: SegmentCalendar) -> Figure:
    """The largest segments stacked, and the rest as one."""
    dates, shares = _daily_shares(style, calendar)
    days = (dates - dates[0]).astype(int)
    largest = np.sort(np.argsort(-shares.sum(axis=1), kind="stable")[:STACKED_SEGMENTS])
    nodes = [calendar["nodes"][position] for position in largest]
    layers = [(style.names[node], style.colours[node]) for node in nodes]
    stacked = list(shares[largest])
    if rest := len(shares) - len(largest):
        layers.append((f"{rest} smaller segments", FAINT))
        stacked.append(np.delete(shares, largest, axis=0).sum(axis=0))
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": label(name),
            "x0": str(dates[0]),
            "dx": MS_A_DAY,
            "y": numbers(np.bincount(days, share).round(4)),
            "stackgroup": "dates",
            "fillcolor": colour.light,
            "line": {"width": 0, "shape": "hvh"},
            "hoveron": "fills",
            "hoverinfo": "text",
            "text": label(name),
        }
        for (name, colour), share in zip(layers, stacked, strict=True)
    ]
    y_axis = value_axis("Share of the date’s curves", tickformat=".0%", range=[0, 1])
    return figure(traces[::-1], axis(type="date"), y_axis)


def _daily_shares(style: ChartStyle, calendar: SegmentCalendar) -> tuple[Array, Array]:
    """A weekly curve fills its seven days."""
    days = 7 if style.tree.schema.period == "week" else 1
    dates = np.array(calendar["dates"], "datetime64[D]")[:, None] + np.arange(days)
    curves = np.array(calendar["curves"])
    return dates.ravel(), (curves / curves.sum(axis=0)).repeat(days, axis=1)


def _year_grid(
    year: np.datetime64,
    colouring: dict[str, Any],
    key: list[Trace],
    dates: Array,
    values: Array,
    texts: Array,
) -> Figure:
    firsts = (year.astype("datetime64[M]") + np.arange(12)).astype("datetime64[D]")
    monday = firsts[0] - weekday_numbers(firsts[:1])[0]
    weeks, weekdays = np.divmod((dates - monday).astype(int), 7)
    grid, hovers = np.full((7, WEEKS_A_YEAR), np.nan), np.full((7, WEEKS_A_YEAR), "", object)
    grid[weekdays, weeks], hovers[weekdays, weeks] = values, texts
    squares = {
        "type": "heatmap",
        "z": list(map(numbers, grid)),
        "text": hovers.tolist(),
        "hoverinfo": "text",
        "hoverongaps": False,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        **colouring,
    }
    middles = ((firsts - monday).astype(int) + 12) / 7
    return figure(
        [squares, *key],
        axis(tickvals=middles.round(2).tolist(), ticktext=list(MONTHS), tickangle=0),
        axis(tickvals=list(range(7)), ticktext=list(WEEKDAYS), autorange="reversed"),
    )
