"""What a profile knows of a day: its day type, its weather and its time of year.

A segment's profile is, for every slot, a weighted sum of these terms.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, time
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, Shard
from engine.dataset.calendar import weekday_numbers
from engine.dataset.hashing import hash_integers, mix_into
from engine.dataset.schema import Period
from engine.intrinsics import zeros
from engine.jit import Array, check_shape, frozen, kernel

DAYS_A_YEAR = 366
CONSTANT, WORKING = "constant", "working day"
ON_WORKING_DAYS = ", on working days"
HARMONICS = tuple(f"{wave} {times} a year" for times in (1, 2) for wave in ("sine", "cosine"))
# Buildings follow the weather slowly. These weigh today and the three days before it.
RUNNING_WEIGHTS = (0.5, 0.25, 0.125, 0.125)
# This range holds weather in Celsius, Fahrenheit or kelvin, and leaves out codes such as -999.
PLAUSIBLE_DEGREES = (-90, 340)
# A profile is trusted this many days from a time of year that it was fitted to.
DAYS_OF_REACH = 31


@dataclass(frozen=True, eq=False)
class KnownDays:
    """What is known of some rows' days. An unknown number is NaN, and an unknown level negative."""

    dates: Array
    temperature: Array
    running_temperature: Array
    maximum: Array
    # (rows, attributes): the level of each of the terms' categories.
    levels: Array

    def select(self, rows: Array) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    def distinct(self) -> tuple[Self, Array]:
        """The days that differ, and each row's position among them. Meters share most days."""
        hashes = hash_integers(frozen(self.dates.view(np.uint64)))
        for degrees in (self.temperature, self.running_temperature, self.maximum):
            mix_into(hashes, frozen(degrees.view(np.uint64)))
        for codes in self.levels.T:
            mix_into(hashes, frozen(codes.astype(np.uint64)))
        rows, position_of_row = distinct_rows(hashes)
        return self.select(rows), position_of_row


@dataclass(frozen=True, eq=False)
class Weather:
    # The attributes that hold the day's mean temperature, and its maximum if there is one.
    mean: str
    maximum: str = ""
    heating_below: float = 0.0
    cooling_above: float = 0.0
    # These two are about the day's maximum: its threshold, and how far it is above the mean.
    hot_above: float = 0.0
    usual_rise: float = 0.0
    # The range of the mean temperatures that were fitted to.
    coldest: float = 0.0
    warmest: float = 0.0
    # The mean temperature by day of the year.
    normal: Array = field(default_factory=lambda: np.zeros(DAYS_A_YEAR))

    def degrees(self, mean: Array, running: Array | None, maximum: Array) -> dict[str, Array]:
        found = {}
        for name, values in ((self.mean, mean), (f"running {self.mean}", running)):
            if values is not None:
                found[f"{name} below {self.heating_below:g}"] = self.heating_below - values
                found[f"{name} above {self.cooling_above:g}"] = values - self.cooling_above
        if self.maximum:
            found[f"{self.maximum} above {self.hot_above:g}"] = maximum - self.hot_above
        return {name: values.clip(min=0) for name, values in found.items()}


@dataclass(frozen=True, eq=False)
class ProfileTerms:
    period: Period
    timezone: str | None
    weather: Weather | None
    # Attributes of the date, such as the school term. The first level of each has no term.
    categories: tuple[Attribute, ...]
    # The category whose second level marks public holidays, if there is one.
    holiday: str = ""
    # For each category, (days of the year, levels): the share of the fitted rows.
    normal_levels: tuple[Array, ...] = ()
    # The days of the year that were fitted to.
    covered: tuple[int, ...] = ()
    # The terms that the data supports, in the order of the coefficients, and their deviations.
    names: tuple[str, ...] = ()
    spreads: Array = field(default_factory=lambda: np.empty(0))

    @property
    def attributes(self) -> list[Attribute]:
        numbers = (self.weather.mean, self.weather.maximum) if self.weather else ()
        return [*map(Attribute, filter(None, numbers)), *self.categories]

    def read(self, shard: Shard, series: Array) -> KnownDays:
        """`series` numbers each row's meter. A column that the shard lacks is unknown."""
        assert shard.dates is not None
        present, unknown = shard.attributes.schema.names, np.full(shard.n_rows, np.nan)

        def degrees(name: str) -> Array:
            values = shard.column(Attribute(name)) if name in present else unknown
            low, high = PLAUSIBLE_DEGREES
            return np.where((values >= low) & (values <= high), values, np.nan)

        mean = running = maximum = unknown
        if self.weather:
            mean, maximum = degrees(self.weather.mean), degrees(self.weather.maximum)
            running = running_mean(mean, shard.dates, series)
        levels = np.full((shard.n_rows, len(self.categories)), -1)
        for position, attribute in enumerate(self.categories):
            if attribute.name in present:
                levels[:, position] = shard.column(attribute)
        return KnownDays(shard.dates, mean, running, maximum, levels)

    def matrix(self, days: KnownDays) -> Array:
        """(days, terms). What is unknown takes its normal for the time of year."""
        columns = self.columns(days)
        return np.column_stack([columns[name] for name in self.names])

    def columns(self, days: KnownDays) -> dict[str, Array]:
        """Every term that could be used, whether or not the data supports it."""
        in_year = day_of_year(days.dates)
        dates, date_of_row = np.unique(days.dates, return_inverse=True)
        plain = {name: values[date_of_row] for name, values in self._calendar(dates).items()}
        angle = 2 * np.pi * (in_year + 0.5) / 365.25
        waves = (wave(times * angle) for times in (1, 2) for wave in (np.sin, np.cos))
        # These may differ between working days and others, and so have a second term.
        doubled = dict(zip(HARMONICS, waves, strict=True))
        # Many places close from Christmas Eve until the first days of January.
        doubled["New Year"] = (
            day_of_year(days.dates + 8 + 3 * (self.period == "week")) <= 10
        ) * 1.0
        categories = zip(self.categories, days.levels.T, self.normal_levels, strict=True)
        for attribute, codes, normal in categories:
            for code, level in enumerate(attribute.levels[1:], start=1):
                share = np.where(codes < 0, normal[in_year, code], codes == code)
                is_holiday = attribute.name == self.holiday
                (plain if is_holiday else doubled)[f"{attribute.name} is {level}"] = share
                if is_holiday and WORKING in plain:
                    plain[WORKING] = plain[WORKING] * (1 - share)
        if weather := self.weather:
            mean = self.mean_temperatures(days)
            running = _or_else(days.running_temperature, mean) if self.period == "day" else None
            maximum = _or_else(days.maximum, mean + weather.usual_rise)
            doubled |= weather.degrees(mean, running, maximum)
        if WORKING not in plain:
            return plain | doubled
        working = {name + ON_WORKING_DAYS: each * plain[WORKING] for name, each in doubled.items()}
        return plain | doubled | working

    def mean_temperatures(self, days: KnownDays) -> Array:
        if not self.weather:
            return days.temperature
        return _or_else(days.temperature, self.weather.normal[day_of_year(days.dates)])

    def normal_year(self) -> KnownDays:
        """The times of year that the profiles reach, with nothing known but their dates."""
        dates = np.datetime64("2025-01-01") + np.arange(DAYS_A_YEAR - 1)
        dates = dates[self.reaches(dates)]
        return self.read(Shard(len(dates), pa.table({}), dates=dates), np.zeros(len(dates)))

    def at_temperature(self, usual: Array, degrees: Array) -> Array:
        """(degrees, terms): a day with the `usual` terms, in a spell of each mean temperature."""
        assert self.weather is not None
        rows, working = np.tile(usual, (len(degrees), 1)), self.share_of(WORKING, usual)
        weather = self.weather.degrees(degrees, degrees, degrees + self.weather.usual_rise)
        for position, name in enumerate(self.names):
            if (plain := name.removesuffix(ON_WORKING_DAYS)) in weather:
                rows[:, position] = weather[plain] * (1 if plain == name else working)
        return rows

    def share_of(self, name: str, usual: Array) -> float:
        return float(usual[self.names.index(name)]) if name in self.names else 0.0

    def reaches(self, dates: Array) -> Array:
        """Whether each date is near a time of year that was fitted to."""
        reached: Array = days_apart(np.array(self.covered)).min(axis=1) <= DAYS_OF_REACH
        return reached[day_of_year(dates)]

    def _calendar(self, dates: Array) -> dict[str, Array]:
        middle, weekday = dates + 3 * (self.period == "week"), weekday_numbers(dates)
        flags = {CONSTANT: weekday >= 0}
        if self.period == "day":
            flags |= {WORKING: weekday < 5, "Saturday": weekday == 5, "Sunday": weekday == 6}
            flags |= {"Monday": weekday == 0, "Friday": weekday == 4}
        if self.timezone:
            noon = time(12, tzinfo=ZoneInfo(self.timezone))
            shifted = [bool(datetime.combine(day, noon).dst()) for day in middle.tolist()]
            flags["summer time"] = np.array(shifted, bool)
        return {name: flag.astype(float) for name, flag in flags.items()}


@dataclass(frozen=True, eq=False)
class NodeProfile:
    # (terms, points): the load of a meter whose mean load is 1.
    coefficients: Array
    # The mean load of the node's meters, by which the coefficients give kW.
    meter_kw: float
    # The mean of each term on the node's rows.
    usual: Array


def running_mean(degrees: Array, dates: Array, series: Array) -> Array:
    """A day that the series lacks is taken to have been like the one after it."""
    keys = (series.astype(np.int64) << 32) + dates.view(np.int64)
    if (keys[1:] > keys[:-1]).all():
        before = np.arange(-1, len(keys) - 1)
    else:
        order = keys.argsort(kind="stable")
        before = order[np.searchsorted(keys[order], keys - 1)]
    check_shape("temperatures", degrees, len(keys))
    return _running_mean(frozen(degrees), keys, before)


@kernel
def _running_mean(degrees: Array, keys: Array, before: Array) -> Array:
    """`before` has for each row the one that holds the day before, if any does."""
    mean = zeros(len(keys), np.float64)
    for row in range(len(keys)):
        day = row
        for weight in RUNNING_WEIGHTS:
            mean[row] += weight * degrees[day]
            if keys[before[day]] == keys[day] - 1 and not np.isnan(degrees[before[day]]):
                day = before[day]
    return mean


def day_of_year(dates: Array) -> Array:
    """From 0 for the first of January."""
    return np.asarray(dates - dates.astype("datetime64[Y]"), np.int64)


def days_apart(days: Array) -> Array:
    """(days of the year, these days): how far apart they are, going round the year."""
    apart = np.abs(np.arange(DAYS_A_YEAR)[:, None] - days)
    return np.asarray(np.minimum(apart, DAYS_A_YEAR - apart))


def distinct_rows(keys: Array) -> tuple[Array, Array]:
    """One row for each distinct key, and each row's position among those. It does not sort."""
    encoded = pa.array(keys).dictionary_encode()
    position_of_row, rows = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    rows[position_of_row] = np.arange(len(keys))
    return rows, position_of_row


def _or_else(values: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(values), otherwise, values)
