"""How an attribute's values lie over meters and dates."""

from dataclasses import dataclass, field, replace

import polars as pl

from engine.dataset.schema import Attribute
from engine.ingest.attributes import DATE, METER


@dataclass
class Spread:
    """Whether an attribute has gaps, and whether it is fixed by the meter or by the date."""

    has_missing: bool = False
    by_meter: bool = True
    # Its value on each date, for as long as there is only one.
    by_date: pl.DataFrame | None = field(default_factory=pl.DataFrame)

    def add(self, frame: pl.DataFrame, name: str) -> None:
        """`frame` holds whole meters, each in adjacent rows."""
        self.has_missing |= frame[name].has_nulls()
        same_meter = frame[METER] == frame[METER].shift()
        changes = (frame[name].ne_missing(frame[name].shift()) & same_meter).any()
        dated = frame.select(DATE, name) if DATE in frame.columns else None
        self.merge(Spread(False, not changes, dated))

    def merge(self, other: "Spread") -> None:
        self.has_missing |= other.has_missing
        self.by_meter &= other.by_meter
        if self.by_date is None or other.by_date is None:
            self.by_date = None
        elif found := [frame for frame in (self.by_date, other.by_date) if len(frame)]:
            values = pl.concat(found).unique()
            self.by_date = values if values[DATE].is_unique().all() else None

    def describe(self, attribute: Attribute) -> Attribute:
        attribute = replace(attribute, has_missing=self.has_missing)
        if self.by_meter and attribute.varies_by != "date":
            return replace(attribute, varies_by="meter")
        return replace(attribute, varies_by="row" if self.by_date is None else "date")
