"""Draw our Plotly figures as SVG, with no browser: lines, bands, stacks, bars and heat maps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from html import unescape
from math import ceil, floor, log10
from typing import Any

import numpy as np

from engine.jit import Array
from engine.reports.document import Chart
from engine.reports.figures import Figure, Trace
from engine.reports.writers import svg
from engine.reports.writers.svg import element, label

SIZE, LEGEND_ROW, CELL_HEIGHT = 11, 15, 18
LONGEST_LEGEND = 20
DASHES = {"dash": "6 4", "dot": "1.5 3"}
MS_A_DAY = 86_400_000


@dataclass(frozen=True)
class Scale:
    """An axis, from its low to its high value and their places on the page."""

    axis: dict[str, Any]
    low: float
    high: float
    start: float = 0
    end: float = 1
    most_ticks: int = 7

    @classmethod
    def fitting(cls, axis: dict[str, Any], values: list[Array]) -> "Scale":
        known = np.concatenate([[], *values, [0] * (axis.get("rangemode") == "tozero")])
        known = known[np.isfinite(known)]
        low, high = axis.get("range") or ((known.min(), known.max()) if len(known) else (0, 1))
        if axis.get("showgrid") and "range" not in axis:
            low, high = low * (1.05 if low < 0 else 1), high + 0.05 * (high - low)
        return cls(axis, float(low), float(high if high != low else low + 1))

    def between(self, start: float, end: float) -> "Scale":
        if self.axis.get("autorange") == "reversed":
            start, end = end, start
        return replace(self, start=start, end=end)

    def __call__(self, values: Any) -> Any:
        return self.start + (values - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        if "tickvals" in self.axis:
            values = _numbers(self.axis, self.axis["tickvals"]).tolist()
            return list(zip(values, map(unescape, self.axis["ticktext"]), strict=True))
        if self.axis.get("type") == "date":
            days = np.unique(np.linspace(ceil(self.low), floor(self.high), 6).astype(int)).tolist()
            return [(day, str(np.datetime64(day, "D"))) for day in days]
        rough = (self.high - self.low) / self.most_ticks
        power = 10.0 ** floor(log10(rough))
        step = self.axis.get("dtick") or next(
            n * power for n in (1, 2, 5, 10) if n * power >= rough
        )
        is_share = self.axis.get("tickformat", "").endswith("%")
        digits = max(0, -floor(log10(step) + 1e-9) - 2 * is_share)
        form, suffix = f"z,.{digits}{'%' if is_share else 'f'}", self.axis.get("ticksuffix", "")
        counts = range(ceil(self.low / step), floor(self.high / step + 1e-9) + 1)
        return [(count * step, format(count * step, form) + suffix) for count in counts]

    def spaced_ticks(self) -> list[tuple[float, str]]:
        """Every tick, or every second or third, so that labels side by side do not touch."""
        ticks = self.ticks()
        if len(ticks) < 2:
            return ticks
        widest = max(svg.text_width(text, SIZE) for _, text in ticks)
        return ticks[:: ceil((widest + 4) / abs(self(ticks[1][0]) - self(ticks[0][0])))]


def figure_svg(
    figure: Figure,
    width: float = 720,
    plot_height: float = 260,
    title: str = "",
    longest_legend: int | None = None,
) -> str:
    layout = figure["layout"]
    traces = [trace for trace in figure["data"] if trace.get("visible", True)]
    if traces and traces[0]["type"] == "heatmap":
        plot_height = CELL_HEIGHT * len(traces[0]["z"])
    points = list(_points(traces, layout["xaxis"]))
    x = Scale.fitting(layout["xaxis"], [xs for xs, _ in points])
    y = Scale.fitting(layout["yaxis"], [ys for _, ys in points])
    y = replace(y, most_ticks=min(y.most_ticks, ceil(plot_height / (2 * SIZE))))
    x_title, y_title = (unescape(each.axis.get("title", {}).get("text", "")) for each in (x, y))
    heading = svg.wrapped(title, width - 40, 13, 4)
    top = 8 + 13 * bool(title) + 17 * len(heading)
    bottom = top + plot_height
    left = 26 + max((svg.text_width(text, SIZE) for _, text in y.ticks()), default=0)
    x, y = x.between(left, width - 16), y.between(bottom, top)

    parts = [
        label(line, 6, 16 + 17 * row, 13, svg.INK, font_weight="bold")
        for row, line in enumerate(heading)
    ]
    for value, text in y.ticks():
        parts.append(label(text, left - 6, y(value), SIZE, text_anchor="end"))
        if y.axis.get("showgrid"):
            across = svg.path((x.start, x.end), [y(value)] * 2)
            parts.append(element("path", d=across, stroke=svg.GRID if value else svg.EDGE))
    parts += [
        label(text, x(at), bottom + 12, SIZE, text_anchor="middle") for at, text in x.spaced_ticks()
    ]
    parts.append(label(x_title, (x.start + x.end) / 2, bottom + 28, SIZE, text_anchor="middle"))
    turned = {"text_anchor": "middle", "transform": "rotate(-90)"}
    middle = max(top + bottom, svg.text_width(y_title, SIZE)) / 2
    parts.append(label(y_title, -middle, 8, SIZE, svg.MUTED, **turned))
    for shape in layout.get("shapes", ()):
        mark = svg.path(x(_numbers(x.axis, [shape["x0"]] * 2)), (top, bottom))
        parts.append(element("path", d=mark, stroke=svg.EDGE))
    # Each layer of a stack is filled down to zero, so the highest goes first.
    drawn = list(zip(traces, points, strict=True))
    is_stack = any("stackgroup" in trace or _lies_flat(trace) for trace in traces)
    for trace, (xs, ys) in reversed(drawn) if is_stack else drawn:
        parts += _marks(trace, x(xs), y(ys), (x(0), y(0)))
    named = legend_of(figure["data"], longest_legend)
    legend, height = _legend(named, 6, bottom + 47, width - 6)
    paper = element("rect", width="100%", height="100%", fill="#fff")
    return svg.canvas(width, bottom + 44 + height, [paper, *parts, *legend])


def printed_charts(charts: list[Chart], in_segment: bool) -> list[str]:
    """Drawings that fill the width of a page together. A segment's are low, to share the page."""
    width = svg.PAGE_WIDTH / len(charts)
    heights = (116 if in_segment else 150 if chart.half else 200 for chart in charts)
    return [
        figure_svg(chart.figure, width, height, longest_legend=LONGEST_LEGEND)
        for chart, height in zip(charts, heights, strict=True)
    ]


def _numbers(axis: dict[str, Any], values: list[Any]) -> Array:
    if "categoryarray" in axis:
        places = {name: place for place, name in enumerate(axis["categoryarray"])}
        return np.array([places[value] for value in values], float)
    if axis.get("type") == "date":
        return np.array(values, "datetime64[D]").astype(float)
    return np.array(values, float)


def _points(traces: list[Trace], x_axis: dict[str, Any]) -> Iterator[tuple[Array, Array]]:
    """Each trace's values; for a heat map, the edges of its cells."""
    stacked: Any = 0
    for trace in traces:
        if trace["type"] == "heatmap":
            yield np.arange(len(trace["z"][0]) + 1) - 0.5, np.arange(len(trace["z"]) + 1) - 0.5
            continue
        ys = np.array(trace["y"], float)
        if _lies_flat(trace):
            stacked = stacked + np.nan_to_num(np.array(trace["x"], float))
            yield stacked, ys
            continue
        if "stackgroup" in trace:
            ys = stacked = stacked + np.nan_to_num(ys)
        if "x0" in trace:
            yield _numbers(x_axis, [trace["x0"]]) + np.arange(len(ys)) * trace["dx"] / MS_A_DAY, ys
        else:
            yield _numbers(x_axis, trace["x"]), ys


def _lies_flat(trace: Trace) -> bool:
    return trace.get("orientation") == "h"


def _marks(trace: Trace, xs: Array, ys: Array, origin: tuple[float, float]) -> list[str]:
    left, zero = origin
    if trace["type"] == "heatmap":
        return _cells(trace, xs, ys)
    if _lies_flat(trace):
        thickness = 0.7 * float(np.diff(ys).min(initial=40))
        bars = "".join(svg.path((left, x), (y, y)) for x, y in zip(xs, ys, strict=True))
        return [element("path", d=bars, stroke=trace["marker"]["color"], stroke_width=thickness)]
    if trace["type"] == "bar":
        thickness = float(np.diff(np.unique(xs)).min(initial=20))
        colours = np.broadcast_to(trace["marker"]["color"], len(xs))
        return [
            element("path", d=svg.path((x, x), (zero, y)), stroke=colour, stroke_width=thickness)
            for x, y, colour in zip(xs, ys, colours, strict=True)
        ]
    if "stackgroup" in trace:
        xs, ys = np.append(xs, xs[[-1, 0]]), np.append(ys, [zero, zero])
    if "fillcolor" in trace:
        return [element("path", d=svg.path(xs, ys) + "Z", fill=trace["fillcolor"])]
    sizes = trace.get("marker", {}).get("size", 6 * ("markers" in trace["mode"]))
    dots = [
        element("circle", cx=x, cy=y, r=size / 2, fill=trace["line"]["color"])
        for x, y, size in zip(xs, ys, np.broadcast_to(sizes, len(xs)), strict=True)
        if size and y == y
    ]
    return [_line(trace, svg.path(xs, ys)), *dots]


def _line(trace: Trace, path: str) -> str:
    style: Trace = trace.get("line") or {"color": trace["marker"]["color"], "width": 0}
    return element(
        "path",
        d=path,
        fill="none",
        stroke=trace.get("fillcolor") or style["color"],
        stroke_width=style["width"] or 8,
        stroke_dasharray=DASHES.get(style.get("dash", "")),
        stroke_linejoin="round",
        opacity=trace.get("opacity"),
    )


def _cells(trace: Trace, xs: Array, ys: Array) -> list[str]:
    z = np.array(trace["z"], float)
    shares = z / (trace["zmax"] or 1)
    stops = [stop for stop, _ in trace["colorscale"]]
    channels = np.array([list(bytes.fromhex(colour[1:])) for _, colour in trace["colorscale"]]).T
    return [
        element(
            "rect",
            x=xs[column],
            y=min(ys[row : row + 2]),
            width=0.92 * (xs[1] - xs[0]),
            height=0.92 * abs(ys[1] - ys[0]),
            fill="#"
            + bytes(round(np.interp(shares[row, column], stops, c)) for c in channels).hex(),
        )
        for row, column in np.argwhere(np.isfinite(z))
    ]


def legend_of(traces: list[Trace], longest: int | None = LONGEST_LEGEND) -> list[Trace]:
    """The traces to name beside a chart. Of too many, it names none."""
    named = [trace for trace in traces if trace.get("name") and trace.get("opacity", 1) == 1]
    return [] if longest and len(named) > longest else named


def _legend(named: list[Trace], left: float, top: float, width: float) -> tuple[list[str], float]:
    names = [unescape(trace["name"]) for trace in named]
    widest = max((svg.text_width(name, SIZE - 1) for name in names), default=0)
    columns = max(3 if len(named) > 12 else 2, int(width // (widest + 28)))
    parts = []
    for index, (trace, name) in enumerate(zip(named, names, strict=True)):
        x, y = left + index % columns * width / columns, top + index // columns * LEGEND_ROW
        parts.append(_line(trace, svg.path((x, x + 17), (y, y))))
        lines = svg.wrapped(name, width / columns - 26, SIZE - 1, 1)
        parts += [label(line, x + 22, y, SIZE - 1, svg.INK) for line in lines]
    return parts, ceil(len(named) / columns) * LEGEND_ROW
