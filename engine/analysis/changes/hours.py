"""Each meter's load by day and hour, whatever the step and the period of its curves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.dataset import Schema, Shard
from engine.dataset.calendar import weekday_numbers
from engine.jit import Array

HOURS = 24
# A meter is compared with this many days of its past, and needs readings on some of them.
DAYS_BEFORE, FEWEST_DAYS_BEFORE = 56, 14
# Meters are taken in batches of about this many days in all, which stay in a core's cache.
DAYS_A_BATCH = 4096


@dataclass(frozen=True)
class Span:
    """The days that are looked at. The first `before` of them are the past."""

    first: np.datetime64
    before: int
    n_days: int

    @property
    def dates(self) -> Array:
        return self.first + np.arange(self.n_days)

    def usual(self, values: Array) -> Array:
        """For each day, the past's mean on working days or at weekends, as that day is."""
        weekend = weekday_numbers(self.dates) >= 5
        past, at_weekends = values[:, : self.before], weekend[: self.before]
        means = np.hstack([day_mean(past[:, ~at_weekends]), day_mean(past[:, at_weekends])])
        return means[:, weekend.astype(int)]


@dataclass(frozen=True, eq=False)
class MeterHours:
    # Each meter's first row in its shard, and the hash of its id.
    rows: Array
    keys: Array
    # (meters, days, hours), with NaN where there is no reading.
    kw: Array

    @classmethod
    def joined(cls, batches: list["MeterHours"]) -> "MeterHours":
        parts = zip(*((each.rows, each.keys, each.kw) for each in batches), strict=True)
        return cls(*map(np.concatenate, parts))

    def select(self, meters: Array) -> "MeterHours":
        return MeterHours(self.rows[meters], self.keys[meters], self.kw[meters])

    @property
    def has_readings(self) -> Array:
        """By meter and day."""
        return np.asarray(~np.isnan(self.kw).all(axis=2))

    def has_past(self, span: Span) -> Array:
        """A few days of the shortest past may be missing."""
        days: Array = self.has_readings[:, : span.before].sum(axis=1)
        return days >= FEWEST_DAYS_BEFORE - 4


def days_a_curve(schema: Schema) -> int:
    return 7 if schema.period == "week" else 1


def read_hours(
    shard: Shard, schema: Schema, span: Span, below_key: np.uint64 | None = None
) -> Iterator[MeterHours]:
    """All of the shard's meters, or only those with a smaller hash."""
    assert shard.curves is not None
    assert shard.dates is not None
    starts, length = shard.meter_starts()[:-1], days_a_curve(schema)
    keys, days = shard.meter_keys()[starts], (shard.dates - span.first).astype(np.int64)
    wanted = np.ones(len(keys), bool) if below_key is None else keys < below_key
    starts, keys, numbers = starts[wanted], keys[wanted], shard.meter_numbers()
    rows = np.flatnonzero(wanted[numbers] & (days > -length) & (days < span.n_days))
    meters = (wanted.cumsum() - 1)[numbers[rows]]
    overlaps, step = _overlaps(schema.points // length), max(1, DAYS_A_BATCH // span.n_days)
    for first in range(0, len(keys), step):
        batch, own = slice(first, first + step), slice(*meters.searchsorted([first, first + step]))
        hourly = _hourly(shard.curves[rows[own]].reshape(-1, len(overlaps)), overlaps)
        day = (days[rows[own], None] + np.arange(length)).ravel()
        inside = (day >= 0) & (day < span.n_days)
        kw = np.full((len(keys[batch]), span.n_days, HOURS), np.nan, np.float32)
        kw[meters[own].repeat(length)[inside] - first, day[inside]] = hourly[inside]
        yield MeterHours(starts[batch], keys[batch], kw)


def _overlaps(slots: int) -> Array:
    """(slots, hours): the share of each hour that each slot of a day covers."""
    edges, hours = np.linspace(0, HOURS, slots + 1)[:, None], np.arange(HOURS)
    shares: Array = np.minimum(edges[1:], hours + 1) - np.maximum(edges[:-1], hours)
    return shares.clip(0).astype(np.float32)


def _hourly(curves: Array, overlaps: Array) -> Array:
    """An hour is known if half of it was read."""
    hourly: Array = curves @ overlaps
    gappy = np.isnan(hourly).any(axis=1)
    read = np.isfinite(curves[gappy]) @ overlaps
    hourly[gappy] = zeroed(curves[gappy]) @ overlaps / np.where(read > 0.49, read, np.nan)
    return hourly


def zeroed(values: Array) -> Array:
    """With 0 in place of NaN. It is several times as quick as `np.nan_to_num`."""
    return np.where(np.isnan(values), 0, values)


def day_mean(values: Array) -> Array:
    """The mean of the known values along the second axis, which is kept. NaN if there are none."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True, dtype=np.float32)
    mean: Array = zeroed(values).sum(axis=1, keepdims=True) / np.where(counts, counts, np.nan)
    return mean


def from_each_day(values: Array) -> Array:
    """The sums from each day to the last."""
    return values[:, ::-1].cumsum(axis=1, dtype=np.float32)[:, ::-1]
