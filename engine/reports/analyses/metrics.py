"""Load metrics by segment, energy by tariff window, and load-duration curves."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from engine.analysis.metrics import (
    BASE_PERCENT,
    LoadMetrics,
    MeterCoverage,
    WeightedTotal,
    load_metrics,
)
from engine.analysis.privacy.results import protected_metrics
from engine.analysis.tariffs import EXAMPLE_WINDOWS, hours_of, slot_shares, window_energy
from engine.formatting import Unit, percent
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import ProtectedStudy, Study, needs_curves
from engine.reports.document import Block, Cell, Chart, Column, Empty, Table, Text, filled
from engine.reports.figures_segments import duration_curves

ALLOWED_FOR = (
    "Some meters have gaps, join late or leave early. Full peak, base load, load factor and the "
    "duration curves allow for them: the load is scaled up to all of a segment’s meters, and times "
    "with less than half of its best coverage are left out. The rest is as metered."
)
ONLY_TOGETHER = (
    "The segments’ members change from day to day, so this and the base load are of all together."
)


@dataclass(frozen=True)
class Metrics(Analysis[LoadMetrics]):
    """Each segment's energy, peaks, base load and response to temperature."""

    name, title = "metrics", "Load metrics"
    passes, version = 3.5, 4

    def run(self, study: Study) -> LoadMetrics:
        return load_metrics(study.data, study.runner)

    def run_protected(self, study: ProtectedStudy) -> LoadMetrics:
        return protected_metrics(study.protection, study.data, study.runner)

    def obstacle(self, study: Study) -> Empty | None:
        return needs_curves(study, "Load metrics come from meters’ readings.")

    def blocks(self, result: LoadMetrics, study: Study) -> list[Block]:
        schema, segments = study.tree.schema, study.segments(with_total=True)
        hint = "From the readings themselves, not from the mean curve."
        hint += (
            " Only the typical peak and the weighted energy take the weights." * schema.has_weights
        )
        columns = [segments, *filled(_metric_columns(result, study))]
        blocks: list[Block] = [Text(" ".join(result["unavailable"]), "note")]
        blocks = blocks * bool(result["unavailable"]) + [Table(self.title, columns, hint, True)]
        blocks += [Text(ALLOWED_FOR, "small")] * _has_absences(result)
        if schema.step_minutes:
            blocks += _tariff_blocks(result, study)
        rows = result["segments"] if study.keeps_meters_whole else [result["overall"]]
        if legend := [study.segment(row["node"]) for row in rows if row["load"]]:
            hint = "For how much of its time each segment draws at least a given load."
            hint = hint if study.keeps_meters_whole else ONLY_TOGETHER
            figure = duration_curves(study.style, rows)
            blocks.append(Chart("duration", "Load-duration curves", figure, hint, {}, legend, 400))
        return blocks + study.note_on_shared_rows()


def _has_absences(metrics: LoadMetrics) -> bool:
    loads = (row["load"] for row in (*metrics["segments"], metrics["overall"]))
    return any(load and "coverage" in load and load["coverage"]["mean"] < 1 for load in loads)


def _metric_columns(metrics: LoadMetrics, study: Study) -> list[Column]:
    """A row for each segment, and then one for all together."""
    rows: list[Any] = [*metrics["segments"], metrics["overall"]]

    has_times = study.tree.schema.step_minutes is not None

    def own(name: str) -> list[Any]:
        return [row[name] for row in rows]

    def load(name: str) -> list[Any]:
        return [row["load"] and row["load"].get(name) for row in rows]

    def unit(values: list[Any], base: str = "W") -> Unit:
        return Unit.fitting(max(abs(value or 0) for value in values[:-1]), base)

    def fractions(name: str) -> list[Cell]:
        return [Cell(share, "number", f"{share:z.2f}" if share else "") for share in load(name)]

    def slopes(side: str, word: str) -> Column:
        fits = [fit and fit[side] for fit in own("temperature")]
        values = [fit and fit["kwh_per_degree"] for fit in fits]
        notes = [fit and f"{word} {fit['threshold']:g}°" for fit in fits]
        energy = Unit.fitting(max(value or 0 for value in values), "Wh")
        hint = (
            f"A meter’s extra energy a day for each degree of “{metrics['temperature_attribute']}” "
            f"{word} the threshold, by its profile; a dash if that is under 2% of its energy"
        )
        per_degree = Unit(f"{energy.label}/day/°", energy.divisor)
        return Column.measured(side.capitalize(), values, per_degree, hint, notes)

    power, energy, typical = unit(load("peak_kw")), own("energy_kwh"), own("typical_peak_kw")
    peaks_at = [_moment(at) if at and has_times else at for at in load("peak_at")]
    bases = load("base_kw")
    if not study.keeps_meters_whole:
        bases = [None] * (len(rows) - 1) + bases[-1:]
    full_peaks = [curve and curve[0] for curve in load("duration_kw")]
    allowances = [
        Column(
            "Coverage",
            [found and _coverage(found) for found in load("coverage")],
            "share",
            hint="The share of the segment’s meters that have a reading, on average over its time",
        ),
        Column.measured("Full peak", full_peaks, power, "The peak if all meters had been read"),
    ] * _has_absences(metrics)
    return [
        Column("Meters", own("meters"), "count", hint="Meters with a curve in the segment"),
        Column("Curves", own("curves"), "count", hint="A curve is one meter’s day or week"),
        Column.measured("Energy", energy, unit(energy, "Wh"), "As metered"),
        _weighted_energy([row.get("weighted_energy") for row in rows]),
        Column("Share", own("energy_share"), "share", "of energy", "Of all segments’ energy"),
        Column.measured(
            "Typical peak",
            typical,
            unit(typical),
            "The highest point of the mean curve, for one meter",
            own("typical_peak_at"),
        ),
        Column.measured(
            "Group peak",
            load("peak_kw"),
            power,
            "The most that the segment’s meters ever drew together",
            peaks_at,
        ),
        *allowances,
        Column.measured(
            "Base load", bases, power, f"Exceeded {BASE_PERCENT}% of the segment’s time"
        ),
        Column(
            "Load factor",
            fractions("load_factor"),
            "number",
            hint=f"Mean load ÷ {'full' if allowances else 'group'} peak",
        ),
        Column.measured(
            "At overall peak",
            load("at_overall_peak_kw"),
            power,
            "The segment’s load when all segments together peaked; a dash if it had no curve then",
        ),
        Column(
            "Coincidence",
            fractions("coincidence"),
            "number",
            hint="Group peak ÷ the sum of the meters’ own peaks",
        ),
        slopes("heating", "below"),
        slopes("cooling", "above"),
    ]


def _weighted_energy(totals: list[WeightedTotal | None]) -> Column:
    kwh = [total["kwh"] if total else None for total in totals]
    notes = [
        f"± {percent(total['margin_kwh'] / abs(total['kwh']), 1)}"
        if total and total["kwh"] and total["margin_kwh"] is not None
        else ""
        for total in totals
    ]
    unit = Unit.fitting(max(abs(each or 0) for each in kwh), "Wh")
    hint = "Each meter’s energy times its weight, with a 95% interval by meter"
    return Column.measured("Weighted energy", kwh, unit, hint, notes)


def _coverage(coverage: MeterCoverage) -> Cell:
    hint = (
        f"{percent(coverage['at_peak'], 1)} at the group peak. "
        f"{percent(coverage['time_used'], 1)} of the segment’s time was covered well enough to use."
    )
    note = f"{percent(coverage['time_used'])} of time used" * (coverage["time_used"] < 0.995)
    return Cell(coverage["mean"], "share", note=note, hint=hint)


def _tariff_blocks(metrics: LoadMetrics, study: Study) -> list[Block]:
    rows = [*metrics["segments"], metrics["overall"]]
    shares = slot_shares(study.tree.schema, study.windows)
    energies = [window_energy(shares, row["slot_kwh"]) if row["slot_kwh"] else {} for row in rows]
    unit = Unit.fitting(max(abs(row["energy_kwh"] or 0) for row in metrics["segments"]), "Wh")
    columns = []
    for name in shares:
        kwh = [energy.get(name) for energy in energies]
        parts = [
            part / whole if (whole := row["energy_kwh"] or 0) > 0 and part is not None else None
            for part, row in zip(kwh, rows, strict=True)
        ]
        columns += [Column.measured(name, kwh, unit), Column(name, parts, "share", "share")]
    hours = " · ".join(f"{name}: {hours_of(name, study.windows) or 'the rest'}" for name in shares)
    table = Table("Energy by tariff window", [study.segments(True), *filled(columns)], hours, True)
    link = Cell("Set the windows", link=study.link("tariffs"))
    remark = "These windows are examples." * (study.windows == EXAMPLE_WINDOWS)
    remark = remark if shares else "No tariff windows are set."
    return [table] * bool(filled(columns)) + [Text(remark, "small", link)]


def _moment(text: str) -> str:
    moment = datetime.fromisoformat(text)
    return f"{moment.day} {moment:%b %Y %H:%M}"
