"""Tariff windows: named hours of the week, and the energy that falls in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from engine.dataset.schema import MINUTES_A_DAY, Schema
from engine.errors import InputError
from engine.ingest.parsing.timestamps import NONE, parse_clock
from engine.jit import Array

Days = Literal["all", "weekdays", "weekends"]
DAY_NUMBERS = {"all": slice(0, 7), "weekdays": slice(0, 5), "weekends": slice(5, 7)}
DAY_NAMES = {"all": "Every day", "weekdays": "Mon-Fri", "weekends": "Sat-Sun"}
OTHER_HOURS = "Other hours"


@dataclass(frozen=True)
class TariffWindow:
    name: str
    # Minutes after midnight on the wall clock. An end at or before the start is on the next day.
    start: int
    end: int
    # The days on which the window opens.
    days: Days = "all"

    def __post_init__(self) -> None:
        if not (0 <= self.start < MINUTES_A_DAY and 0 <= self.end <= MINUTES_A_DAY):
            raise InputError(f"The window {self.name!r} must start and end at a time of day.")
        if self.days not in DAY_NUMBERS:
            raise InputError(f"Unknown days {self.days!r}: choose all, weekdays or weekends.")

    @property
    def hours(self) -> str:
        start, end = (f"{minute // 60:02}:{minute % 60:02}" for minute in (self.start, self.end))
        return f"{start}-{end}" + ("" if self.days == "all" else f", {DAY_NAMES[self.days]}")

    def minutes(self) -> Array:
        return week_minutes(self.start, self.end, np.arange(7)[DAY_NUMBERS[self.days]])


def week_minutes(start: int, end: int, days: Array) -> Array:
    """Whether each minute from Monday 00:00 is in a window that opens on these days."""
    length = (end - start) % MINUTES_A_DAY or MINUTES_A_DAY
    inside = np.zeros(7 * MINUTES_A_DAY, bool)
    inside[(days[:, None] * MINUTES_A_DAY + start + np.arange(length)) % len(inside)] = True
    return inside


def read_clock(text: str) -> int:
    """Minutes after midnight, from a time such as `16:30`."""
    is_time = re.fullmatch(r"(?i)\s*\d\d?([:.h]\d\d(:00)?)?\s*([ap]\.?m\.?)?\s*", text)
    if not is_time or (seconds := parse_clock(text)) == NONE:
        raise InputError(f"Cannot read {text!r} as a time of day, such as 16:30.")
    return seconds // 60


# These stand in until a dataset or a site has windows of its own.
EXAMPLE_WINDOWS = (TariffWindow("Night", 23 * 60, 7 * 60), TariffWindow("Peak", 16 * 60, 20 * 60))


def hours_of(name: str, windows: Sequence[TariffWindow]) -> str:
    """The hours of all windows of this name, in words. Empty for the hours in no window."""
    return "; ".join(window.hours for window in windows if window.name == name)


def why_unusable(schema: Schema, window: TariffWindow) -> str:
    if schema.step_minutes is None:
        return "The curves' points are not times of day."
    if window.days != "all" and schema.period == "day" and not schema.has_dates:
        return "The curves have no dates, so a window cannot be limited to some days of the week."
    return ""


def slot_shares(schema: Schema, windows: Sequence[TariffWindow]) -> dict[str, Array]:
    """By name, (7, points): the share of each slot in the window, by the curve's first weekday.

    Windows of one name count as one. The hours in no window, if any, come last.
    """
    by_name: dict[str, Array] = {}
    for window in windows:
        if reason := why_unusable(schema, window):
            raise InputError(reason)
        by_name[window.name] = window.minutes() | by_name.get(window.name, False)
    if not by_name or schema.step_minutes is None:
        return {}
    outside = ~np.any(list(by_name.values()), axis=0)
    if outside.any():
        by_name[OTHER_HOURS] = outside | by_name.get(OTHER_HOURS, False)
    return {name: shares_of_slots(schema, inside) for name, inside in by_name.items()}


def shares_of_slots(schema: Schema, by_minute: Array) -> Array:
    """(7, points): each slot's mean of a week of minutes, by the curve's first weekday."""
    assert schema.step_minutes is not None
    firsts = np.arange(7)[:, None] * MINUTES_A_DAY * (schema.period == "day")
    edges = firsts + np.arange(schema.points + 1) * schema.step_minutes
    sums = np.interp(edges, np.arange(len(by_minute) + 1), np.append(0, by_minute.cumsum()))
    means: Array = np.diff(sums) / schema.step_minutes
    return means


def repeated_slots(schema: Schema, day: np.datetime64) -> list[int]:
    """Those that the clock runs through twice, in the curve of this date."""
    if schema.timezone is None or schema.step_minutes is None:
        return []
    midnight = datetime.fromisoformat(str(day)).replace(tzinfo=ZoneInfo(schema.timezone))
    step = timedelta(minutes=schema.step_minutes)
    if midnight.utcoffset() == (midnight + schema.points * step).utcoffset():
        return []
    starts = (midnight + slot * step for slot in range(schema.points))
    return [
        slot
        for slot, start in enumerate(starts)
        if start.replace(fold=1).timestamp() > start.timestamp()
    ]


def window_energy(shares: dict[str, Array], slot_kwh: list[list[float]]) -> dict[str, float]:
    """kWh by window, from `slot_shares` and a segment's `slot_kwh`."""
    return {name: float((share * slot_kwh).sum()) for name, share in shares.items()}
