"""Work out each meter's habits from its own readings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.dataset import Attribute, Schema, Shard, habits
from engine.dataset.calendar import weekday_numbers
from engine.dataset.habits import FEWEST_DAYS, HOURS, WINDOWS
from engine.intrinsics import zeros
from engine.jit import Array, check_shape, frozen, summing_kernel
from engine.tree.weather import find_weather

# Figures of a whole day, such as its peak, come only from days with this share of their readings.
WHOLE_DAY = 0.9
HEATING_BELOW, COOLING_ABOVE = 15, 18
# A response needs days whose temperatures have at least this standard deviation.
LEAST_SPREAD = 1.0
FAHRENHEIT = re.compile(r"(?i)fahrenheit|(°|deg|[_ (])f\b")
WINTER, SUMMER = (11, 0, 1), (5, 6, 7)


@dataclass(frozen=True, eq=False)
class MeterHabits:
    """The habits of one shard's meters, from the rows that are `kept`."""

    schema: Schema
    shard: Shard
    kept: Array
    fewest_days: int = FEWEST_DAYS

    @cached_property
    def known(self) -> Array:
        """Whether each meter has habits."""
        days = self._hours[1].min(axis=1) * (self.schema.step_minutes or 0) / 60
        return np.asarray((days >= self.fewest_days) & (self._energy > 0))

    def columns(self, names: Sequence[str]) -> dict[str, Array]:
        """float64 by meter, and NaN where a habit is not known."""
        with np.errstate(all="ignore"):
            # Rounding keeps the last bits of a sum from deciding a side of a threshold.
            found = {name: self._habit(name).round(6) for name in names}
        for values in found.values():
            values[~(np.isfinite(values) & self.known)] = np.nan
        return found

    def _habit(self, name: str) -> Array:
        if name in WINDOWS:
            start, length = WINDOWS[name]
            return np.asarray(self._share_until[start + length] - self._share_until[start])
        if name == habits.DAILY_KWH:
            return np.asarray(self._hourly_kw.sum(axis=1))
        mean, lowest, highest, square, step = self._days
        percent = 100 * HOURS / self._energy
        figures: dict[str, Callable[[], Array]] = {
            habits.BASE_LOAD: lambda: self._mean(lowest),
            habits.DAILY_PEAK: lambda: self._mean(highest),
            habits.LOAD_FACTOR: lambda: self._mean(mean) / self._mean(highest),
            habits.SMOOTHNESS: lambda: (
                1 - self._mean(step) / 2 / (self._mean(square) - self._mean(mean) ** 2)
            ),
            habits.DAY_TO_DAY: lambda: percent * np.sqrt(self._mean(self._centred(mean) ** 2)),
            habits.WEEKEND_RATIO: self._weekend_ratio,
            habits.WINTER_RATIO: self._winter_ratio,
            habits.HEATING: lambda: -percent * self._slope(self._degrees < HEATING_BELOW),
            habits.COOLING: lambda: percent * self._slope(self._degrees > COOLING_ABOVE),
        }
        return figures[name]()

    @property
    def _days_a_row(self) -> int:
        return 7 if self.schema.period == "week" else 1

    @cached_property
    def _curves(self) -> Array:
        """A row for each day, also where the dataset has one for each week."""
        assert self.shard.curves is not None
        check_shape("curves", self.shard.curves, len(self.kept), self.schema.points)
        return frozen(self.shard.curves.reshape(-1, self.schema.points // self._days_a_row))

    @cached_property
    def _starts(self) -> Array:
        return self.shard.meter_starts() * self._days_a_row

    @cached_property
    def _hours(self) -> tuple[Array, Array]:
        """(meters, hours): the sum of the readings, and their number."""
        by_slot = _sum_slots(self._curves, self.kept.repeat(self._days_a_row), self._starts)
        sums, counts = (each.reshape(len(each), HOURS, -1).sum(axis=2) for each in by_slot)
        return sums, counts

    @cached_property
    def _hourly_kw(self) -> Array:
        """Each hour is averaged over the readings that it has, so a gap is not taken for zero."""
        return np.asarray(self._hours[0] / self._hours[1].clip(min=1))

    @cached_property
    def _energy(self) -> Array:
        """A day's kWh in either direction, so that the shares of a net meter stay within bounds."""
        return np.asarray(np.abs(self._hourly_kw).sum(axis=1))

    @cached_property
    def _share_until(self) -> Array:
        """(hours of two days, meters): the percentage of a day's energy that is used by then."""
        shares = 100 * self._hourly_kw.T / self._energy
        return np.vstack([np.zeros(len(self._energy)), shares, shares]).cumsum(axis=0)

    @cached_property
    def _days(self) -> Array:
        """Each whole day's mean, lowest and highest kW, its mean square, and that of its steps."""
        return _describe_days(self._curves, self.kept.repeat(self._days_a_row), WHOLE_DAY)

    @cached_property
    def _dates(self) -> Array:
        assert self.shard.dates is not None
        return (self.shard.dates[:, None] + np.arange(self._days_a_row)).ravel()

    @cached_property
    def _degrees(self) -> Array:
        weather = find_weather(self.schema.attributes)
        assert weather is not None
        degrees = self.shard.column(Attribute(weather.mean)).repeat(self._days_a_row)
        return (degrees - 32) / 1.8 if FAHRENHEIT.search(weather.mean) else degrees

    def _mean(self, by_day: Array, fewest: int = 1) -> Array:
        """By meter, over the days that have a value."""
        known = ~np.isnan(by_day)
        sums, counts = (
            np.add.reduceat(each, self._starts[:-1])
            for each in (np.where(known, by_day, 0), +1 * known)
        )
        return np.where(counts >= fewest, sums / counts, np.nan)

    def _centred(self, by_day: Array) -> Array:
        return np.asarray(by_day - self._mean(by_day).repeat(np.diff(self._starts)))

    def _ratio(self, these: Array, those: Array, fewest: int) -> Array:
        above, below = (
            self._mean(np.where(days, self._days[0], np.nan), fewest) for days in (these, those)
        )
        return np.where(below > 0, above / below, np.nan)

    def _weekend_ratio(self) -> Array:
        is_weekend = weekday_numbers(self._dates) >= 5
        return self._ratio(is_weekend, ~is_weekend, 2)

    def _winter_ratio(self) -> Array:
        months = self._dates.astype("datetime64[M]").view(np.int64) % 12
        winter, summer = (SUMMER, WINTER) if self.schema.southern else (WINTER, SUMMER)
        return self._ratio(np.isin(months, winter), np.isin(months, summer), self.fewest_days)

    def _slope(self, days: Array) -> Array:
        """The kW for each degree, by least squares over these days."""
        load = self._days[0]
        degrees = self._centred(np.where(days & ~np.isnan(load), self._degrees, np.nan))
        variance = self._mean(degrees**2, self.fewest_days)
        return np.where(variance >= LEAST_SPREAD**2, self._mean(degrees * load) / variance, np.nan)


@summing_kernel
def _sum_slots(curves: Array, kept: Array, starts: Array) -> tuple[Array, Array]:
    sums = zeros((len(starts) - 1, curves.shape[1]), np.float64)
    counts = zeros((len(starts) - 1, curves.shape[1]), np.int32)
    for meter in range(len(sums)):
        total, count = sums[meter], counts[meter]
        for row in range(starts[meter], starts[meter + 1]):
            if kept[row]:
                curve = curves[row]
                for slot in range(len(curve)):
                    total[slot] += curve[slot] if curve[slot] == curve[slot] else 0.0
                    count[slot] += curve[slot] == curve[slot]
    return sums, counts


@summing_kernel
def _describe_days(curves: Array, kept: Array, least_share: float) -> Array:
    days = np.full((5, len(curves)), np.nan)
    for row in range(len(curves)):
        if not kept[row]:
            continue
        curve = curves[row]
        total = squares = steps = 0.0
        count = n_steps = 0
        for slot in range(len(curve)):
            value = np.float64(curve[slot]) if curve[slot] == curve[slot] else 0.0
            total += value
            squares += value * value
            count += curve[slot] == curve[slot]
        for slot in range(len(curve) - 1):
            step = curve[slot + 1] - curve[slot]
            steps += step * step if step == step else 0.0
            n_steps += step == step
        lowest, highest = np.float32(np.inf), np.float32(-np.inf)
        for slot in range(len(curve)):
            lowest = curve[slot] if curve[slot] < lowest else lowest
            highest = curve[slot] if curve[slot] > highest else highest
        if count >= least_share * len(curve):
            days[0, row], days[1, row], days[2, row] = total / count, lowest, highest
            days[3, row], days[4, row] = squares / count, steps / n_steps
    return days
