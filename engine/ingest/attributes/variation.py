"""Find out whether each attribute varies by meter, by date or by curve."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl
import pyarrow as pa

from engine.dataset.schema import Attribute
from engine.dataset.slabs import ATTRIBUTE_PREFIX
from engine.ingest.attributes.columns import DATE, METER


@dataclass
class Variation:
    """Whether an attribute has gaps, and whether it is fixed by the meter or by the date."""

    has_missing: bool = False
    by_meter: bool = True
    # Its value on each date, for as long as there is only one.
    by_date: pl.DataFrame | None = field(default_factory=pl.DataFrame)

    def add(self, frame: pl.DataFrame, name: str, same_meter: pl.Series | None = None) -> None:
        """`frame` holds whole meters, each in adjacent rows."""
        values, by_meter = frame[name], False
        if self.by_meter and METER in frame.columns:
            same_meter = _same_meter(frame) if same_meter is None else same_meter
            by_meter = not (values.ne_missing(values.shift()) & same_meter).any()
        dated = self.by_date is not None and DATE in frame.columns
        self.merge(
            Variation(values.has_nulls(), by_meter, frame.select(DATE, name) if dated else None)
        )

    def merge(self, other: "Variation") -> None:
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


def add_variations(
    variations: dict[str, Variation], frame: pl.DataFrame, names: Sequence[str]
) -> None:
    same_meter = _same_meter(frame) if METER in frame.columns else None
    for name in names:
        variations.setdefault(name, Variation()).add(frame, name, same_meter)


def _same_meter(frame: pl.DataFrame) -> pl.Series:
    return frame[METER] == frame[METER].shift()


def values_by_date(variations: dict[str, Variation]) -> pa.Table:
    """The attributes that the date fixes, for `stored_variations`."""
    columns: dict[str, pl.Series] = {}
    for name, variation in variations.items():
        if variation.by_date is not None and len(values := variation.by_date):
            values = values.sort(DATE)
            columns |= {"date": values[DATE], ATTRIBUTE_PREFIX + name: values[name]}
    return pl.DataFrame(columns).to_arrow()


def stored_variations(attributes: Iterable[Attribute], by_date: pa.Table) -> dict[str, Variation]:
    values, found = pl.DataFrame(by_date), {}
    for each in attributes:
        name, dated = ATTRIBUTE_PREFIX + each.name, None
        if name in values.columns:
            dated = pl.DataFrame({DATE: values["date"], each.name: values[name]})
        found[each.name] = Variation(each.has_missing, each.varies_by == "meter", dated)
    return found
