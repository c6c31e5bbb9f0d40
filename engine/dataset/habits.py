"""The habits: attributes of a meter that are worked out from its own readings."""

from collections.abc import Iterable

from engine.dataset.schema import Attribute

HOURS = 24
# A meter needs a reading at each hour on this many days, and some load, to have habits.
FEWEST_DAYS = 7
SHARE_OF = "% of energy at "
# Two windows differ if at most this share of the hours in either are in both.
MOST_OVERLAP = 1 / 3


def window_name(start: int, length: int) -> str:
    return f"{SHARE_OF}{start:02}:00-{(start + length - 1) % HOURS + 1:02}:00"


# The first hour and the length of each window. A half of the day stands for the other half too.
# Of windows that divide the meters alike, the first wins, and a long one is the steadiest.
WINDOWS = {
    window_name(start, length): (start, length)
    for length in range(12, 1, -1)
    for start in range(HOURS if length < 12 else 12)
}

DAILY_KWH = "daily kWh"
BASE_LOAD, DAILY_PEAK, LOAD_FACTOR = "base load (kW)", "daily peak (kW)", "load factor"
# The correlation of each reading with the next. It is low where a compressor starts and stops.
SMOOTHNESS = "smoothness"
DAY_TO_DAY = "day-to-day variation (%)"
WEEKEND_RATIO, WINTER_RATIO = "weekend ratio", "winter ratio"
HEATING, COOLING = "heating response (%/°C)", "cooling response (%/°C)"
# These change with the interval of the readings.
BY_INTERVAL = (BASE_LOAD, DAILY_PEAK, LOAD_FACTOR, SMOOTHNESS)
BY_DATE = (WEEKEND_RATIO, WINTER_RATIO)
BY_WEATHER = (HEATING, COOLING)
FIGURES = (DAILY_KWH, *BY_INTERVAL, DAY_TO_DAY, *BY_DATE, *BY_WEATHER)
HABITS = {
    name: Attribute(name, varies_by="meter", has_missing=name in (*BY_DATE, *BY_WEATHER))
    for name in (*WINDOWS, *FIGURES)
}


def without_like_windows(names: Iterable[str], most: int, kept: Iterable[str] = ()) -> list[str]:
    """The names, with at most `most` windows beside those `kept`, each unlike all before it."""
    kept = set(kept)
    chosen, found = [_hours(name) for name in kept if name in WINDOWS], []
    most += len(chosen)
    for name in names:
        if name in WINDOWS and name not in kept:
            own = _hours(name)
            if len(chosen) == most or any(_are_alike(own, other) for other in chosen):
                continue
            chosen.append(own)
        found.append(name)
    return found


def _hours(window: str) -> set[int]:
    start, length = WINDOWS[window]
    return {hour % HOURS for hour in range(start, start + length)}


def _are_alike(own: set[int], other: set[int]) -> bool:
    """Much energy in a window is little in the rest of the day, so that is compared too."""
    sides = other, set(range(HOURS)) - other
    return any(len(own & side) > MOST_OVERLAP * len(own | side) for side in sides)
