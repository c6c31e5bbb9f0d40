"""Numbers and units as people read them."""

from dataclasses import dataclass
from datetime import date
from math import floor, log10

PREFIXES = ("k", "M", "G", "T")
# What rounding in sums can leave of a zero.
NOISE = 5e-7


@dataclass(frozen=True)
class Unit:
    label: str
    # What a value in kW or kWh is divided by.
    divisor: float = 1.0

    @classmethod
    def fitting(cls, largest: float | None, base: str = "W") -> "Unit":
        """kW, MW... or kWh, MWh..., whichever keeps the largest value below 10,000."""
        step = 0
        while abs(largest or 0) >= 10_000 * 1000**step and step + 1 < len(PREFIXES):
            step += 1
        return cls(PREFIXES[step] + base, 1000.0**step)


def decimals(value: float) -> int:
    """The number of decimals that shows three significant digits."""
    return min(6, max(0, 2 - floor(log10(abs(value))))) if value else 0


def significant(value: float, signed: bool = False, at_least: float = 0.0) -> str:
    """Three significant digits, or all of a larger whole number's, and never an exponent.

    A value below `at_least` gets no more decimals than that would.
    """
    size = float(f"{max(abs(value), at_least):.3g}")
    places = decimals(size) if size > NOISE else 0
    return f"{value:{'+' * signed}z,.{places}f}".replace("-", "−")


def percent(share: float, digits: int = 0, signed: bool = False) -> str:
    """With decimals, a share that is small but not zero says so."""
    if digits and not signed and NOISE < share < 10**-digits / 200:
        return f"<{10**-digits}%"
    return f"{share:{'+' * signed}z.{digits}%}".replace("-", "−")


def points(change: float) -> str:
    """The difference between two shares, in percentage points."""
    return percent(change, 1, signed=True).removesuffix("%")


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def day_in_words(when: date | str) -> str:
    day = date.fromisoformat(str(when))
    return f"{day.day} {day:%B %Y}"
