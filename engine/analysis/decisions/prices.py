"""A tariff as its user writes it, and the price that it gives each slot of each date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field

from engine.analysis.tariffs import read_clock, shares_of_slots, week_minutes
from engine.dataset.calendar import weekday_numbers
from engine.dataset.schema import MINUTES_A_DAY, Schema
from engine.errors import InputError
from engine.jit import Array

DAY_WORDS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
MONTH_WORDS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
MOST_WINDOWS = 100


def _tidy_keys(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {
        re.sub(r"[ -]", "_", key.strip().lower()): value
        for key, value in given.items()
        if value is not None
    }


def _listed(given: Any) -> Any:
    """A form gives the windows by their numbers."""
    return list(given.values()) if isinstance(given, dict) else given


def _joined(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list) else given


Money = Annotated[float, Field(allow_inf_nan=False, gt=-1e12, lt=1e12)]
Names = Annotated[str, BeforeValidator(_joined)]
STRICT_KEYS = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


@dataclass(frozen=True)
class PricedWindow:
    __pydantic_config__ = STRICT_KEYS

    price: Money
    start: Annotated[str, Field(validation_alias=AliasChoices("from", "start"))]
    end: Annotated[str, Field(validation_alias=AliasChoices("to", "end"))]
    name: str = ""
    # The days on which it opens, such as `Mon-Fri`, and its months, such as `Nov-Feb`.
    days: Names = ""
    months: Names = ""

    @property
    def title(self) -> str:
        return self.name or f"{self.start}-{self.end}"

    def minutes(self) -> Array:
        words = {"weekdays": "Mon-Fri", "weekends": "Sat-Sun", "weekend": "Sat-Sun"}
        days = words.get(self.days.strip().lower(), self.days)
        if re.search(r"\d", days):
            raise InputError(f"Name the days, such as Mon-Fri, in place of {days!r}.")
        opens = _chosen(days, DAY_WORDS, "days, such as Mon-Fri").nonzero()[0]
        return week_minutes(read_clock(self.start), read_clock(self.end), opens)

    def in_month(self) -> Array:
        return _chosen(self.months, MONTH_WORDS, "months, such as Nov-Feb")


@dataclass(frozen=True)
class Tariff:
    __pydantic_config__ = STRICT_KEYS

    # For a kWh in no window.
    price: Money | None = None
    windows: Annotated[
        tuple[Annotated[PricedWindow, BeforeValidator(_tidy_keys)], ...],
        Field(max_length=MOST_WINDOWS),
        BeforeValidator(_listed),
    ] = ()
    # For each day, and for each kW of a month's highest interval.
    standing_charge: Money = 0.0
    demand_charge: Money = 0.0
    # A table with a price for each interval: a file or, on a server, the name of an upload.
    table: str = ""
    name: str = ""

    def check(self, schema: Schema) -> None:
        if self.table and (self.price is not None or self.windows):
            raise InputError("It has a table of prices, so it cannot have a price or windows too.")
        spans = [(each, each.minutes(), each.in_month()) for each in self.windows]
        for (one, minutes, months), (other, its_minutes, its_months) in combinations(spans, 2):
            if (both := minutes & its_minutes).any() and (months & its_months).any():
                day, minute = divmod(int(both.argmax()), MINUTES_A_DAY)
                raise InputError(
                    f"The windows “{one.title}” and “{other.title}” overlap, as on "
                    f"{DAY_WORDS[day].title()} at {minute // 60:02}:{minute % 60:02}."
                )
        if not self.table and np.isnan(self._by_minute()).any():
            raise InputError("It needs a price for the hours that are in no window.")
        dated = [
            not months.all() or (schema.period == "day" and np.diff(minutes.reshape(7, -1).T).any())
            for _, minutes, months in spans
        ]
        if not schema.has_dates and (self.table or self.demand_charge or any(dated)):
            raise InputError(
                "The curves have no dates, which days, months, a demand charge and a table need."
            )

    def _by_minute(self) -> Array:
        """(months, minutes of the week)"""
        prices = np.full((12, 7 * MINUTES_A_DAY), np.nan if self.price is None else self.price)
        for window in self.windows:
            prices[np.ix_(window.in_month(), window.minutes())] = window.price
        return prices

    def slot_prices(self, schema: Schema, dates: Array) -> Array:
        """(dates, points). A window that cuts a slot prices its part of it."""
        by_month = np.array([shares_of_slots(schema, prices) for prices in self._by_minute()])
        months, weekdays = slot_months(schema, dates) % 12, weekday_numbers(dates)[:, None]
        prices: Array = by_month[months, weekdays, np.arange(schema.points)]
        return prices


WrittenTariff = Annotated[Tariff, BeforeValidator(_tidy_keys)]


def slot_months(schema: Schema, dates: Array) -> Array:
    """(dates, points): months since January 1970. A weekly curve may lie in two."""
    days = (np.arange(schema.points) * (schema.step_minutes or 0) // MINUTES_A_DAY).astype(int)
    months: Array = (dates[:, None] + days).astype("datetime64[M]").astype(np.int64)
    return months


def _chosen(text: str, words: Sequence[str], what: str) -> Array:
    """Names or numbers, and ranges of them, which may run round the end."""

    def position(word: str) -> int:
        for at, name in enumerate(words):
            if word.lstrip("0") == str(at + 1) or (len(word) > 2 and name.startswith(word)):
                return at
        raise InputError(f"Cannot read {text!r} as {what}.")

    tidy = re.sub(r"\s*[-–]\s*|\s+to\s+", "-", text.strip().lower())
    if tidy in ("", "all", "every day"):
        return np.ones(len(words), bool)
    chosen = np.zeros(len(words), bool)
    for part in re.split(r"[,;\s]+", tidy):
        first, last = position(part.partition("-")[0]), position(part.split("-", 1)[-1])
        chosen[(first + np.arange((last - first) % len(words) + 1)) % len(words)] = True
    return chosen
