"""Attributes that follow from a date: weekday, month, season and public holiday."""

from functools import cache
from importlib.resources import files

import numpy as np
import pyarrow as pa

from engine.dataset.schema import MONTHS, WEEKDAYS, Attribute, Period
from engine.errors import InputError
from engine.jit import Array

SEASONS = ("Winter", "Spring", "Summer", "Autumn")
MONTHS_OF_SEASONS = ("Dec–Feb", "Mar–May", "Jun–Aug", "Sep–Nov")
# Where regions set many of the holidays, a country alone stands for the region of the time zone,
# or else for its most populous one.
POPULOUS_REGIONS = {
    **{"AU": "NSW", "BR": "SP", "CA": "ON", "CH": "ZH"},
    **{"DE": "NW", "ES": "AN", "GB": "ENG", "NZ": "AUK"},
}
REGIONS_OF_ZONES = {
    "AU": {
        **{"Canberra": "ACT", "Melbourne": "VIC", "Brisbane": "QLD", "Adelaide": "SA"},
        **{"Perth": "WA", "Hobart": "TAS", "Darwin": "NT", "Lindeman": "QLD", "Eucla": "WA"},
    },
    "CA": {
        **{"Vancouver": "BC", "Edmonton": "AB", "Regina": "SK", "Winnipeg": "MB"},
        **{"Montreal": "QC", "Moncton": "NB", "Halifax": "NS", "St_Johns": "NL"},
        **{"Whitehorse": "YT", "Yellowknife": "NT", "Iqaluit": "NU"},
    },
    "ES": {"Canary": "CN", "Ceuta": "CE"},
    "GB": {"Belfast": "NIR"},
    "NZ": {"Chatham": "CIT"},
}
# In place of a region, this asks for the holidays that the whole country shares.
NATIONAL = "national"


def season_names(southern: bool | None) -> tuple[str, ...]:
    """Seasons are named by their months if the hemisphere is unknown."""
    return MONTHS_OF_SEASONS if southern is None else SEASONS


def calendar_attributes(
    dates: Array, country: str | None = None, southern: bool | None = False, period: Period = "day"
) -> tuple[pa.Table, tuple[Attribute, ...]]:
    """A row for each `datetime64[D]` date, and the description of the columns.

    `country` (`FR`, or `GB-SCT` for a region) adds the column `holiday`. A week is dated by its
    Monday, and has the month and season of its Thursday.
    """
    days = dates.astype("datetime64[D]")
    middle = days + 3 if period == "week" else days
    month = middle.astype("datetime64[M]").astype(np.int64) % 12
    season = ((month + 1) // 3 + 2 * bool(southern)) % 4
    cycles = {"month": (month, MONTHS), "season": (season, season_names(southern))}
    if period == "day":
        cycles = {"weekday": (weekday_numbers(days), WEEKDAYS), **cycles}
    columns = {name: _labelled(codes, levels) for name, (codes, levels) in cycles.items()}
    attributes = [Attribute(name, "cyclic", levels, "date") for name, (_, levels) in cycles.items()]
    if country:
        first_days = public_holidays(country, days)
        if period == "week":
            first_days = first_days - weekday_numbers(first_days)
        columns["holiday"] = _labelled(np.isin(days, first_days), ("no", "yes"))
        attributes.append(Attribute("holiday", "category", ("no", "yes"), "date"))
    return pa.table(columns), tuple(attributes)


def weekday_numbers(days: Array) -> Array:
    """0 for Monday to 6 for Sunday."""
    return (days.astype(np.int64) + 3) % 7


def holiday_region(place: str, timezone: str | None = None) -> str:
    """Spell out whose holidays are meant: `gb` is `GB-ENG`, and `AU` in Perth is `AU-WA`."""
    import holidays

    code, _, region = (part.strip() for part in place.partition("-"))
    try:
        country = holidays.country_holidays(code.upper())
    except NotImplementedError as error:
        raise InputError(
            f"No public holidays are known for {place!r}. "
            "Give a country code such as FR, or one with a region such as GB-SCT."
        ) from error
    code, city = getattr(country, "country", code.upper()), (timezone or "").rpartition("/")[2]
    region = region or REGIONS_OF_ZONES.get(code, {}).get(city) or POPULOUS_REGIONS.get(code, "")
    if not region:
        return code
    names = {**country.subdivisions_aliases, **{own: own for own in country.subdivisions}}
    for name, own in {**names, NATIONAL: NATIONAL}.items():
        if name.casefold() == region.casefold():
            return f"{code}-{own}"
    choices = ", ".join([*country.subdivisions, NATIONAL])
    raise InputError(f"No public holidays are known for {place!r}. After {code}- give: {choices}.")


def public_holidays(country: str, days: Array) -> Array:
    """The holidays of the years that these days, and the weeks that they begin, fall in."""
    import holidays

    code, _, region = holiday_region(country).removesuffix(NATIONAL).partition("-")
    years = np.concatenate((days, days + 6)).astype("datetime64[Y]").astype(np.int64) + 1970
    found = holidays.country_holidays(code, region or None, years=np.unique(years).tolist())
    return np.array(sorted(found), "datetime64[D]")


def is_southern(country: str | None, timezone: str | None) -> bool | None:
    """Whether the place lies south of the equator. None if that is unknown, as for UTC."""
    places = _southern_places()
    if timezone in places:
        return places[timezone]
    if timezone and timezone.startswith(("Australia/", "Brazil/", "Chile/", "NZ")):
        return True
    return places.get((country or "").upper().partition("-")[0])


@cache
def _southern_places() -> dict[str, bool]:
    """Whether each zone, and most of each country's zones, lie south of the equator."""
    votes: dict[str, list[bool]] = {}
    for line in files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            country, position, zone = line.split("\t")[:3]
            for place in (country, zone):
                votes.setdefault(place, []).append(position.startswith("-"))
    return {place: 2 * sum(south) > len(south) for place, south in votes.items()}


def _labelled(codes: Array, levels: tuple[str, ...]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32)), pa.array(levels))
