"""The sortable tables of figures by segment, as `insights/table.html` shows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from engine.analysis.metrics import BASE_PERCENT, LoadMetrics, SegmentMetrics
from engine.analysis.tariffs import TariffWindow, hours_of, slot_shares, window_energy
from engine.dataset import Schema
from engine.formatting import Unit, significant
from webapp.site.filters import NOISE, percent


@dataclass(frozen=True)
class Cell:
    text: str = "–"
    # What the column sorts by. Cells without it come last.
    key: str = ""
    note: str = ""


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    hint: str
    cells: list[Cell]


def column(
    title: str,
    unit: str,
    hint: str,
    values: Sequence[float | None],
    show: Callable[[Any], str] = significant,
    notes: Sequence[str | None] = (),
) -> Column:
    cells = [
        Cell() if value is None else Cell(show(value), repr(value), note or "")
        for value, note in zip(values, notes or [""] * len(values), strict=True)
    ]
    return Column(title, unit, hint, cells)


def measured(
    title: str,
    hint: str,
    values: Sequence[float | None],
    unit: Unit,
    notes: Sequence[str | None] = (),
) -> Column:
    least = max((abs(value or 0) for value in values), default=0) / unit.divisor / 100

    def show(value: float) -> str:
        text = significant(value / unit.divisor, at_least=least)
        # A small segment beside large ones must not seem to draw nothing.
        return f"<{text[:-1]}1" if value > NOISE and not text.strip("0.") else text

    return column(title, unit.label, hint, values, show, notes)


def share(value: float) -> str:
    return percent(value, 1)


def table(segments: list[dict[str, Any]], columns: list[Column]) -> dict[str, Any]:
    """Columns with nothing in them are left out."""
    columns = [column for column in columns if any(cell.key for cell in column.cells)]
    rows = [
        segment | {"cells": [column.cells[index] for column in columns]}
        for index, segment in enumerate(segments)
    ]
    return {"columns": columns, "rows": rows}


def metric_columns(metrics: LoadMetrics) -> list[Column]:
    """For each segment, and then for all together."""
    rows: list[Any] = [*metrics["segments"], metrics["overall"]]

    def own(name: str) -> list[Any]:
        return [row[name] for row in rows]

    def load(name: str) -> list[Any]:
        return [row["load"] and row["load"][name] for row in rows]

    def unit(values: list[Any], base: str = "W") -> Unit:
        return Unit.fitting(max(abs(value or 0) for value in values[:-1]), base)

    power, count, fraction = unit(load("peak_kw")), "{:,}".format, "{:z.2f}".format
    return [
        column("Meters", "", "Meters with a curve in the segment", own("meters"), count),
        column("Curves", "", "A curve is one meter’s day or week", own("curves"), count),
        measured("Energy", "As metered", own("energy_kwh"), unit(own("energy_kwh"), "Wh")),
        column("Share", "of energy", "Of all segments’ energy", own("energy_share"), share),
        measured(
            "Typical peak",
            "The highest point of the mean curve, for one meter",
            own("typical_peak_kw"),
            unit(own("typical_peak_kw")),
            own("typical_peak_at"),
        ),
        measured(
            "Group peak",
            "The most that the segment’s meters ever drew together",
            load("peak_kw"),
            power,
            [moment and _moment(moment) for moment in load("peak_at")],
        ),
        measured(
            "Base load", f"Exceeded {BASE_PERCENT}% of the segment’s time", load("base_kw"), power
        ),
        column("Load factor", "", "Mean load ÷ group peak", load("load_factor"), fraction),
        measured(
            "At overall peak",
            "The segment’s load when all segments together peaked; a dash if it had no curve then",
            load("at_overall_peak_kw"),
            power,
        ),
        column(
            "Coincidence",
            "",
            "Group peak ÷ the sum of the meters’ own peaks",
            load("coincidence"),
            fraction,
        ),
        _temperature_column("heating", "below", rows),
        _temperature_column("cooling", "above", rows),
    ]


def tariff_columns(
    metrics: LoadMetrics, schema: Schema, windows: Sequence[TariffWindow]
) -> list[Column]:
    rows, shares = [*metrics["segments"], metrics["overall"]], slot_shares(schema, windows)
    energies = [window_energy(shares, row["slot_kwh"]) if row["slot_kwh"] else {} for row in rows]
    unit = Unit.fitting(max(abs(row["energy_kwh"] or 0) for row in metrics["segments"]), "Wh")
    columns = []
    for name in shares:
        hours = hours_of(name, windows)
        kwh = [energy.get(name) for energy in energies]
        parts = [
            part / whole if (whole := row["energy_kwh"] or 0) > 0 and part is not None else None
            for part, row in zip(kwh, rows, strict=True)
        ]
        columns += [
            measured(name, hours or "the rest", kwh, unit),
            column(name, "share", "", parts, share),
        ]
    return columns


def _temperature_column(side: str, word: str, rows: list[SegmentMetrics]) -> Column:
    fits: list[Any] = [row["temperature"] for row in rows]
    slopes = [fit and fit[side] for fit in fits]
    values = [slope and slope["kwh_per_degree"] for slope in slopes]
    unit = Unit.fitting(max(value or 0 for value in values), "Wh")
    return measured(
        side.capitalize(),
        f"A meter’s extra energy a day for each degree {word} the fitted threshold",
        values,
        Unit(f"{unit.label}/day/°", unit.divisor),
        [
            slope
            and ("on all days" if slope["threshold"] is None else f"{word} {slope['threshold']:g}°")
            for slope in slopes
        ],
    )


def _moment(text: str) -> str:
    if "point" in text:
        return text
    moment = datetime.fromisoformat(text)
    return f"{moment.day} {moment:%b %Y %H:%M}"
