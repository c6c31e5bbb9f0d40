"""Every interval that the clock runs through between two dates."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from math import gcd

import numpy as np
import polars as pl

from engine.dataset import Schema
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.parsing.timestamps import DAY, HOUR, period_bounds
from engine.ingest.parsing.zones import zone_named
from engine.jit import Array

MOST_YEARS = 50


@dataclass(frozen=True, eq=False)
class ClockIntervals:
    """A day may have 23 or 25 hours."""

    first: date
    last: date
    points: int
    # The curves' dates, then for each interval its position among them and its slot.
    dates: Array
    curves: Array
    slots: Array
    hours: Array
    # ISO 8601, with the offset from UTC where the zone is known.
    starts: pl.Series

    @classmethod
    def of_year(cls, year: int, schema: Schema) -> "ClockIntervals":
        _check_year(year)
        return cls.between(date(year, 1, 1), date(year, 12, 31), schema)

    @classmethod
    def between(cls, first: date, last: date, schema: Schema) -> "ClockIntervals":
        assert schema.step_minutes is not None
        _check_year(first.year)
        _check_year(last.year)
        if first > last:
            raise InputError(f"The first date, {first}, is after the last, {last}.")
        if last.year - first.year > MOST_YEARS:
            raise InputError(f"The dates may span at most {MOST_YEARS} years.")
        step, zone = round(schema.step_minutes * 60), zone_named(schema.timezone or "UTC")
        bounds = np.array([first, last + timedelta(1)], "datetime64[s]").astype(np.int64)
        start, end = bounds - zone.offset_of_wall(bounds)
        instants = np.arange(start, end, gcd(step, HOUR // 4))
        walls = instants + zone.offset_at(instants)
        begins = (walls % step == 0) | (np.diff(walls // step, prepend=-1) != 0)
        instants, walls = instants[begins], walls[begins]
        origin, length = period_bounds(schema.period)
        within = (walls - origin) % length
        days, curves = np.unique((walls - within) // DAY, return_inverse=True)
        stamps = pl.from_epoch(pl.Series("start", instants)).dt.replace_time_zone("UTC")
        stamps = stamps.dt.convert_time_zone(schema.timezone or "UTC")
        return cls(
            first,
            last,
            schema.points,
            days.astype("datetime64[D]"),
            curves,
            within // step,
            np.diff(instants, append=end) / HOUR,
            stamps.dt.strftime("%Y-%m-%dT%H:%M" + ("%:z" if schema.timezone else "")),
        )

    @property
    def whole_years(self) -> int:
        """Their number if it ends on the eve of an anniversary, and otherwise 0."""
        after = self.last + timedelta(1)
        is_anniversary = (after.month, after.day) == (self.first.month, self.first.day)
        return (after.year - self.first.year) * is_anniversary

    @cached_property
    def slot_hours(self) -> Array:
        """(dates, points): how long each slot lasts."""
        hours = np.zeros((len(self.dates), self.points))
        np.add.at(hours, (self.curves, self.slots), self.hours)
        return hours


def _check_year(year: int) -> None:
    if not limits.FIRST_YEAR <= year < limits.LAST_YEAR:
        raise InputError(
            f"The year must be from {limits.FIRST_YEAR} to {limits.LAST_YEAR - 1}, not {year}."
        )
