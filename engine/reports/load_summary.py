"""The figures and charts that go with the load of new customers."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from engine.analysis.segmented import CurveArray
from engine.apply.portfolio import Portfolio
from engine.formatting import Unit, count_of, significant
from engine.jit import Array
from engine.reports.colours import PALETTE
from engine.reports.document import Block, Cell, Chart, Facts, Text
from engine.reports.figures import (
    SUNKEN,
    axis,
    figure,
    line,
    numbers,
    run_means,
    sketch_stride,
    value_axis,
)

NOT_A_DESIGN_PEAK = (
    "This is the expected load, and not a design peak: real customers peak higher, and more so the "
    "fewer they are."
)


@dataclass(frozen=True, eq=False)
class LoadSummary:
    """All customers together."""

    n_customers: int
    energy_column: str
    total_kwh: float
    peak_kw: float
    peak_at: str
    dates: list[date]
    # By date: the mean and the highest kW, and a sketch of the curve at the times `slots`.
    mean_kw: CurveArray
    highest_kw: CurveArray
    slots: list[str]
    curves: list[CurveArray]

    @property
    def sentence(self) -> str:
        return (
            f"{count_of(self.n_customers, 'customer')}, sized by {self.energy_column!r}: "
            f"{_amount(self.total_kwh, 'Wh')}, with a peak of {_amount(self.peak_kw)} at "
            f"{self.peak_at}. {NOT_A_DESIGN_PEAK}"
        )

    def blocks(self) -> list[Block]:
        unit, days = Unit.fitting(abs(self.peak_kw)), list(map(str, self.dates))
        facts = {
            "Customers": Cell(self.n_customers, "count"),
            "Energy": Cell(_amount(self.total_kwh, "Wh")),
            "From the column": Cell(self.energy_column),
            "Peak": Cell(_amount(self.peak_kw)),
            "Time of the peak": Cell(self.peak_at),
        }
        series = {"Highest": self.highest_kw, "Mean": self.mean_kw}
        lines = [
            line(name, days, kw / unit.divisor, colour, f"%{{y:,.3~r}} {unit.label}", width=1.5)
            for (name, kw), colour in zip(series.items(), PALETTE, strict=False)
        ]
        by_date = figure(lines, axis(type="date"), value_axis(f"Load ({unit.label})"))
        legend = [Cell(name, colour=colour) for name, colour in zip(series, PALETTE, strict=False)]
        squares = {
            "type": "heatmap",
            "x": days,
            "y": self.slots,
            "z": [numbers(kw / unit.divisor) for kw in np.transpose(self.curves)],
            "colorscale": [[0, SUNKEN.light], [1, PALETTE[0].light]],
            "colorbar": {"thickness": 10, "outlinewidth": 0, "ticksuffix": f" {unit.label}"},
            "hovertemplate": f"%{{x}} %{{y}}: %{{z:,.3~r}} {unit.label}<extra></extra>",
        }
        times = axis(type="category", autorange="reversed", nticks=9)
        return [
            Facts(facts, large=True),
            Text(NOT_A_DESIGN_PEAK, "note"),
            Chart("", "Load by date", by_date, legend=legend),
            Chart("", "Load by date and time", figure([squares], axis(type="date"), times)),
        ]


def summarise(portfolio: Portfolio, kw: Array) -> LoadSummary:
    line, schema = portfolio.intervals, portfolio.tree.schema
    in_turn, stride = kw[line.curves, line.slots], sketch_stride(line.points)
    return LoadSummary(
        len(portfolio.customers.names),
        portfolio.customers.energy_column,
        float(in_turn @ line.hours),
        float(in_turn.max()),
        line.starts[int(in_turn.argmax())][:16].replace("T", " "),
        line.dates.tolist(),
        kw.mean(axis=1),
        kw.max(axis=1),
        schema.slot_labels()[::stride],
        [run_means(curve, stride) for curve in kw],
    )


def _amount(value: float, base: str = "W") -> str:
    unit = Unit.fitting(abs(value), base)
    return f"{significant(value / unit.divisor)} {unit.label}"
