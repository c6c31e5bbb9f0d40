"""How weather services name a temperature, and how they mark a missing value."""

import re

MISSING_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, 999.9, 9999, 9999.9)
_TEMPERATURE = re.compile(r"temp[eé]rat|(?<![a-z])t?temp(?![a-z])|°[cf]|^t_?(avg|mean|min|max)$")


def names_temperature(name: str) -> bool:
    """`MISSING_CODES` are never a real temperature, though one may be a real longitude."""
    return bool(_TEMPERATURE.search(name.lower()))
