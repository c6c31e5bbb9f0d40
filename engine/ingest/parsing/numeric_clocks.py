"""Read times of day that are written as bare numbers, in the form that their spacing shows."""

from typing import Literal

import numpy as np

from engine.ingest.parsing.timestamps import DAY, HOUR, NONE
from engine.jit import Array

# Half past nine is 930, 93000, 9.30, 0.3958, 9.5, 570 or 34200.
ClockForm = Literal["hhmm", "hhmmss", "hh.mm", "days", "hours", "minutes", "seconds"]
# What turns each form into the digits HHMM, or else into minutes.
_TO_DIGITS: dict[ClockForm, float] = {"hhmm": 1, "hhmmss": 0.01, "hh.mm": 100}
_TO_MINUTES: dict[ClockForm, float] = {"days": 1440, "hours": 60, "minutes": 1, "seconds": 1 / 60}


def clock_seconds(numbers: Array, form: ClockForm) -> Array:
    """Seconds since midnight, to the nearest minute; NONE for what is no time of day."""
    if form in _TO_DIGITS:
        hours, minutes = np.divmod(np.round(numbers * _TO_DIGITS[form]), 100)
        minutes = np.where(minutes < 60, hours * 60 + minutes, np.nan)
    else:
        minutes = np.round(numbers * _TO_MINUTES[form])
    return np.where((minutes >= 0) & (minutes * 60 <= DAY), minutes * 60, NONE).astype(np.int64)


def clock_form(numbers: Array) -> ClockForm | None:
    """The form in which the numbers run through a day in even steps, if there is one."""
    for form in (*_TO_DIGITS, *_TO_MINUTES):
        seconds = clock_seconds(numbers, form)
        times = np.unique(seconds[seconds != NONE])
        if len(times) < 12 or len(times) < 0.9 * len(numbers):
            continue
        step = np.median(gaps := np.diff(times))
        if (gaps == step).mean() > 0.9 and DAY % step == 0 and np.ptp(times) >= 22 * HOUR:
            return form
    return None
