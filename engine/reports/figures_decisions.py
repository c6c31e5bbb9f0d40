"""Figures of design peaks, bills and effects."""

from collections.abc import Sequence

import numpy as np

from engine.analysis.decisions.effects import Effect
from engine.analysis.decisions.peaks import MixPeak
from engine.formatting import Unit, percent
from engine.reports.colours import PALETTE, Colour
from engine.reports.document import Cell
from engine.reports.figures import (
    INK,
    MUTED,
    ChartStyle,
    Figure,
    axis,
    figure,
    line,
    slot_axis,
    value_axis,
)

PAIR = PALETTE[:2]


def peak_day(
    style: ChartStyle,
    peak: MixPeak,
    layers: Sequence[tuple[str, Colour]],
    unit: Unit,
    rating: float | None,
) -> Figure:
    """The segments' loads, one on top of the other."""
    value, slots = f"%{{y:,.3~r}} {unit.label}", style.slots
    traces = [
        line(name, slots, np.array(part["day_kw"], float) / unit.divisor, colour, value, width=0)
        | {"stackgroup": "segments", "fillcolor": colour.light}
        for part, (name, colour) in zip(peak["parts"], layers, strict=True)
    ]
    y_axis = value_axis(f"Load ({unit.label})")
    if rating is not None:
        level = [rating / unit.divisor] * len(slots)
        mark = line("Rating", slots, level, INK, value, dash="dash", width=1.5)
        # A saved picture draws a stack's first trace last.
        traces.insert(0, mark | {"zorder": 1})
    return figure(traces, slot_axis(style.tree.schema), y_axis)


def diversity_curves(peaks: dict[str, MixPeak], unit: Unit) -> Figure:
    """Sizes stand at equal steps, which is close to a logarithmic scale."""
    value, traces = f"%{{y:,.3~r}} {unit.label} a customer", []
    sizes = sorted({size for peak in peaks.values() for size in peak["diversity"]["customers"]})
    for (name, peak), colour in zip(peaks.items(), PAIR, strict=False):
        curve = peak["diversity"]
        x = [f"{size:,}" for size in curve["customers"]]
        for level, kw, dash in (
            ("mean", curve["mean_kw"], "solid"),
            ("P90", curve["p90_kw"], "dash"),
        ):
            y = np.array(kw) / unit.divisor
            traces.append(line(f"{name}, {level}", x, y, colour, value, dash=dash))
    ticks = [f"{size:,}" for size in sizes]
    x_axis = axis(
        "Customers",
        type="category",
        categoryorder="array",
        categoryarray=ticks,
        tickvals=ticks,
        ticktext=ticks,
    )
    return figure(traces, x_axis, value_axis(f"Peak ({unit.label} a customer)"))


def bill_changes(curves: Sequence[tuple[Cell, list[float]]]) -> Figure:
    """Each group's change of bill at the percentiles from 1 to 99."""
    shares = [step / 100 for step in range(1, 100)]
    traces = [
        line(
            name.text,
            shares,
            changes,
            name.colour or INK,
            "%{y:+.1%}",
            dash="solid" if name.colour else "dash",
        )
        for name, changes in curves
    ]
    y_axis = value_axis("Change of bill", tickformat=".1~%", zerolinecolor=MUTED.light)
    return figure(traces, axis("Share of meters", tickformat=".0%", range=[0, 1]), y_axis)


def trial_dates(found: Effect, names: Sequence[str], unit: Unit, marks: Sequence[str]) -> Figure:
    """`marks` are the first day, or the event days."""
    value = f"%{{y:,.3~r}} {unit.label}"
    traces = [
        line(name, found["dates"], np.array(kw, float) / unit.divisor, colour, value, width=1.5)
        for name, kw, colour in zip(names, found["daily_kw"], PAIR, strict=True)
    ]
    upright = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    style = {"color": MUTED.light, "width": 1, "dash": "dot"}
    shapes = [upright | {"x0": day, "x1": day, "line": style} for day in marks]
    return figure(traces, axis(type="date"), value_axis(f"Load ({unit.label})"), shapes=shapes)


def trial_curves(style: ChartStyle, found: Effect, names: Sequence[str], unit: Unit) -> Figure:
    value, slots = f"%{{y:,.3~r}} {unit.label}", style.slots
    periods = ("before", found["before_kw"], "dash"), ("after", found["after_kw"], "solid")
    traces = [
        line(f"{name}, {when}", slots, np.array(kw, float) / unit.divisor, colour, value, dash=dash)
        for when, curves, dash in periods
        for name, kw, colour in zip(names, curves, PAIR, strict=True)
    ]
    return figure(traces, slot_axis(style.tree.schema), value_axis(f"Load ({unit.label})"))


def effect_by_slot(style: ChartStyle, found: Effect, unit: Unit) -> Figure:
    rows = [(slot["kw"], slot["low_kw"], slot["high_kw"]) for slot in found["slots"]]
    kw, low, high = np.array(rows, float).T / unit.divisor
    shares = [percent(slot["effect"] or 0, 1, signed=True) for slot in found["slots"]]
    curve = line("Effect", style.slots, kw, INK, f"%{{y:,.3~r}} {unit.label}, %{{text}}")
    # A band is divided by the tree's own unit, which may be that of shapes.
    band = style.band(low * style.unit.divisor, high * style.unit.divisor, MUTED)
    y_axis = value_axis(f"Effect ({unit.label} a meter)", zerolinecolor=MUTED.light)
    return figure([*band, curve | {"text": shares}], slot_axis(style.tree.schema), y_axis)
