"""Bills under two tariffs: who wins and who loses."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from engine.analysis.decisions.bills import (
    TARIFF_NAMES,
    BillChange,
    Biller,
    Bills,
    compare_bills,
    each_bill,
)
from engine.analysis.decisions.prices import PricedWindow, Tariff, WrittenTariff
from engine.apply.price_table import read_prices
from engine.errors import InputError
from engine.formatting import count_of, percent, significant
from engine.reports import figures_decisions as figures
from engine.reports.analyses.base import Analysis, adapter, first_fault, option
from engine.reports.analyses.controls import Control, Entry, Grid
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Cell, Chart, Column, Empty, Facts, Table, Text

WINDOW_BOXES = {
    "name": "Name",
    "start": "From",
    "end": "To",
    "days": "Days",
    "months": "Months",
    "price": "Price a kWh",
}
WINDOW_HINT = "Such as 16:00, Mon-Fri and Nov-Feb. Without days or months, it holds on all."
CHARGES = {
    "price": "Price a kWh",
    "standing_charge": "Standing charge a day",
    "demand_charge": "Demand charge a kW and month",
}
NO_TARIFF = Tariff()


def read_tariff(file: str | Path) -> Tariff:
    """A tariff's JSON file. Its table of prices is looked for beside it."""
    try:
        written = json.loads(Path(file).read_bytes())
        tariff: Tariff = adapter(WrittenTariff).validate_python(written)
    except ValidationError as error:
        raise InputError(f"{file}: {first_fault(error)}") from error
    except ValueError as error:
        raise InputError(f"{file} is not JSON: {error}.") from error
    return replace(tariff, table=tariff.table and str(Path(file).parent / tariff.table))


@dataclass(frozen=True)
class CompareBills(Analysis[Bills]):
    """Each segment's bills under a new tariff, against those under the old one."""

    name, title = "bills", "Bills"
    has_own_report = True

    tariff: WrittenTariff = option(NO_TARIFF, "The new tariff, as JSON.", read=read_tariff)
    against: WrittenTariff = option(NO_TARIFF, "The old tariff.", read=read_tariff)
    revenue_neutral: bool = option(False, "Scale the new tariff to raise what the old one does.")

    def applies(self, study: Study) -> bool:
        return bool(study.tree.schema.step_minutes and study.tree.schema.has_meters)

    def obstacle(self, study: Study) -> Empty | None:
        why = "Every meter is billed under both, to show who would pay more and who less."
        lacks_one = NO_TARIFF in (self.tariff, self.against)
        return Empty("Give a new tariff and an old one", why) if lacks_one else None

    def controls(self, study: Study) -> list[Control | Grid]:
        tables = {name: name for name in study.price_tables()}
        columns = ["Tariff", *CHARGES.values(), *["Table of prices"] * bool(tables)]
        hint = "The price holds outside the windows. Use one currency throughout."
        upload = Cell("Add a table of dynamic prices", link=study.link("prices"))
        charges, windows = [], []
        for title, name in (("New", "tariff"), ("Old", "against")):
            tariff: Tariff = getattr(self, name)
            row = [Entry(f"{name}.price", tariff.price)]
            row += [Entry(f"{name}.{key}", getattr(tariff, key) or None) for key in [*CHARGES][1:]]
            table = Entry(f"{name}.table", tariff.table, choices={"": "None", **tables})
            prices = [[Cell(title), *row, *[table] * bool(tables)]]
            whose, row_at = f"of the {title.lower()} tariff", partial(_window_row, name)
            charges.append(Grid(f"Prices {whose}", columns, prices, hint, upload))
            rows = [row_at(*each) for each in enumerate([*tariff.windows, None, None])]
            headings = ["No.", *WINDOW_BOXES.values()]
            windows.append(Grid(f"Windows {whose}", headings, rows, WINDOW_HINT, row_at=row_at))
        neutral = Control("revenue_neutral", "Scale the new tariff to equal revenue")
        return [*charges, *windows, neutral]

    def run(self, study: Study) -> Bills:
        return compare_bills(study.data, self._biller(study), study.runner, self.revenue_neutral)

    def each_meter(self, study: Study) -> Iterator[pl.DataFrame]:
        return each_bill(study.data, self._biller(study), study.result(self)["scale"])

    def _biller(self, study: Study) -> Biller:
        self.check(study)
        dataset, tariffs = study.own_dataset, (self.tariff, self.against)
        # Without dates, no price depends on the day, so any Monday serves.
        ends = [day or "2024-01-01" for day in (dataset.first_date, dataset.last_date)]
        first, last = np.array(ends, "datetime64[D]")
        dates, prices = np.arange(first, last + 1), []
        for name, tariff in zip(TARIFF_NAMES, tariffs, strict=True):
            try:
                tariff.check(dataset.schema)
                prices.append(
                    read_prices(study.price_table(tariff.table), study.tree, dates)
                    if tariff.table
                    else tariff.slot_prices(dataset.schema, dates)
                )
            except InputError as error:
                raise InputError(f"The {name} tariff: {error}") from error
        return Biller.of(study.data, tariffs, dates, np.array(prices))

    def blocks(self, result: Bills, study: Study) -> list[Block]:
        rows: list[BillChange] = [*result["segments"], result]
        names = [study.segment(row["node"]) for row in result["segments"]] + [Cell("All together")]
        kwh = result["mean_kwh"]
        facts = {
            "Revenue": _signed(result["change"]),
            "Pay over 5% more": Cell(
                result["share_over_5_percent"],
                "share",
                note=count_of(result["over_5_percent"], "meter"),
            ),
            "Median change": _signed(result["p50"]),
            "Paid a kWh": Cell(
                result["mean_bill"] / kwh if kwh > 0 else None,
                "number",
                note=f"was {significant(result['mean_old_bill'] / kwh)}" if kwh > 0 else "",
            ),
        }
        if self.revenue_neutral:
            facts["New tariff scaled by"] = Cell(
                result["scale"], "number", f"{result['scale']:.4f}"
            )
        curves = [
            (name, row["percentiles"])
            for name, row in zip(names, rows, strict=True)
            if row["p50"] is not None
        ]
        chart = Chart(
            "changes",
            "From the greatest gain to the greatest loss",
            figures.bill_changes(curves),
            keys={"dashed": "All together"},
            legend=[name for name, _ in curves if name.colour],
            height=340,
        )
        each = Cell("Download each meter’s bill", link=study.link_to_file(self, "each.csv"))
        return [
            Facts(facts, large=True),
            _table(rows, names),
            Text(" ".join(_notes(result, study)), "small", each),
            *[chart] * bool(curves),
            Text(f"New: {_in_words(self.tariff)}. Old: {_in_words(self.against)}.", "small"),
        ]


def _window_row(tariff: str, at: int, window: PricedWindow | None = None) -> list[Any]:
    boxes = (
        Entry(f"{tariff}.windows.{at}.{key}", getattr(window, key, None)) for key in WINDOW_BOXES
    )
    return [Cell(str(at + 1)), *boxes]


def _in_words(tariff: Tariff) -> str:
    parts = [f"prices from {Path(tariff.table).name}"] * bool(tariff.table)
    parts += [] if tariff.price is None else [f"{tariff.price:g} a kWh"]
    for window in tariff.windows:
        when = filter(None, (f"{window.start}-{window.end}", window.days, window.months))
        parts.append(f"{window.price:g} at {' '.join(when)}")
    parts += [f"{tariff.standing_charge:g} a day"] * bool(tariff.standing_charge)
    parts += [f"{tariff.demand_charge:g} a kW and month"] * bool(tariff.demand_charge)
    return "; ".join(parts)


def _signed(change: float | None) -> Cell:
    return Cell(change, "share", "" if change is None else percent(change, 2, signed=True))


def _table(rows: list[Any], names: list[Cell]) -> Table:
    def bills(name: str) -> list[Cell]:
        return [Cell(row[name], "number", f"{row[name]:,.2f}") for row in rows]

    def changes(title: str, name: str, hint: str) -> Column:
        return Column(title, [_signed(row[name]) for row in rows], "share", hint=hint)

    columns = [
        Column("Segment", names),
        Column("Meters", [row["meters"] for row in rows], "count"),
        Column("Old bill", bills("mean_old_bill"), "number", "mean"),
        Column("New bill", bills("mean_bill"), "number", "mean"),
        changes("Change", "change", "Of the segment’s bills together"),
        changes("P5", "p5", "One meter in twenty has a lower change"),
        changes("P50", "p50", "The median meter’s change"),
        changes("P95", "p95", "One meter in twenty has a higher change"),
        Column("Over 5% more", [row["over_5_percent"] for row in rows], "count", "meters"),
        Column("Over 5% more", [row["share_over_5_percent"] for row in rows], "share", "share"),
    ]
    return Table("Change of bill", columns, has_total=len(rows) > 1)


def _notes(result: Bills, study: Study) -> Iterator[str]:
    yield "Behaviour is taken as unchanged: nobody moves load in answer to the new prices."
    yield f"A bill covers the days that were metered, {result['mean_days']:,.0f} on average."
    if result["coverage"] < 0.999:
        yield f"Gaps, {percent(1 - result['coverage'], 1)} of those days, are not billed."
    if without := result["meters"] - result["compared"]:
        yield f"The spread leaves out {count_of(without, 'meter')} with no old bill to pay."
    if study.tree.schema.has_weights and study.tree.settings.use_weights:
        yield "All but the counts of meters are weighted."
    if not study.keeps_meters_whole:
        yield Study.SEGMENTS_CHANGE
