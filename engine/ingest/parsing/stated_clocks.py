"""The clock that the header of a column of times names, as in `Time (UTC+1)` or `Start CET`."""

import re
from dataclasses import dataclass

import numpy as np

from engine.ingest.parsing.timestamps import HOUR, ZONE_HOURS, parse_offset
from engine.ingest.parsing.zones import zone_named
from engine.jit import Array

# These also stand for their regions' local time, summer time included.
REGIONAL = ("WET", "CET", "EET")
_CLOCK = re.compile(
    rf"(?i:UTC|GMT) ?[+-]\d+(?::\d\d)?|(?<![A-Za-z])(?:{'|'.join(ZONE_HOURS)})(?![A-Za-z])"
)


@dataclass(frozen=True)
class StatedClock:
    name: str

    @classmethod
    def of(cls, header: str) -> "StatedClock | None":
        """A pair such as `GMT/BST` only says local time, unless it names a region."""
        names = [name for name in _CLOCK.findall(header) if abs(parse_offset(name)) <= 14 * HOUR]
        return cls(names[0]) if names and (len(names) == 1 or names[0] in REGIONAL) else None

    @property
    def is_regional(self) -> bool:
        return self.name in REGIONAL

    @property
    def zone(self) -> str | None:
        """None for an offset of half an hour, for which there is no fixed zone."""
        hours, rest = divmod(parse_offset(self.name), HOUR)
        return self.name if self.is_regional else None if rest else f"Etc/GMT{-hours:+}"

    def differs_from(self, zone: str, walls: Array) -> bool:
        """Whether any of these wall times is another moment on this clock than in the zone."""
        own: Array | int = parse_offset(self.name)
        if self.is_regional:
            own = zone_named(self.name).offset_of_wall(walls)
        return bool(np.any(zone_named(zone).offset_of_wall(walls) != own))
