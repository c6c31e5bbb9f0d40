"""Find the time zones that fit the changes of the clock which the files' stamps show."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from engine.ingest.parsing.timestamps import DAY

ChangeSign = Literal["a repeated hour", "a short day", "a long day"]


class ClockChange(NamedTuple):
    # The last repeated stamp, or the day's midnight, in seconds on the wall clock.
    wall: int
    sign: ChangeSign
    # The number of the file that shows it.
    source: int

    def fits(self, zone: str, ending: bool) -> bool:
        """Whether the zone's clocks changed so. An `ending` stamp may close the repeated hour."""
        if self.sign == "a repeated hour":
            walls = (self.wall, self.wall - ending)
            return any(_offset(zone, wall) > _offset(zone, wall, fold=1) for wall in walls)
        moved = _offset(zone, self.wall + DAY) - _offset(zone, self.wall - 1)
        return moved > 0 if self.sign == "a short day" else moved < 0


def fitting_zones(
    changes: Collection[tuple[ClockChange, bool]], spring_hours: Collection[int]
) -> tuple[str, ...]:
    """The zones that fit the most changes, and of those the ones that skip the fewest hours.

    Each change comes with whether its stamps are ending. The hours are known to have readings.
    """
    distinct = {(change._replace(source=0), ending) for change, ending in changes}
    fits = {zone: sum(each.fits(zone, ending) for each, ending in distinct) for zone in _places()}
    best = max(1, *fits.values())
    # An ending stamp may stand at the very start of the skipped hour.
    walls = [wall - any(ending for _, ending in changes) for wall in spring_hours]
    skipped = {
        zone: sum(_offset(zone, wall) < _offset(zone, wall, fold=1) for wall in walls)
        for zone in fits
        if fits[zone] == best
    }
    zones = [zone for zone in skipped if skipped[zone] == min(skipped.values())]
    # The continent with the most of them comes first, as only the first few may be shown.
    continents = Counter(zone.partition("/")[0] for zone in zones)
    return tuple(sorted(zones, key=lambda zone: -continents[zone.partition("/")[0]]))


def _offset(zone: str, wall: int, fold: int = 0) -> float:
    moment = datetime(1970, 1, 1) + timedelta(seconds=wall)
    return (ZoneInfo(zone).utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds()


@cache
def _places() -> list[str]:
    """The zones that are named after a place, without aliases such as `GB-Eire`."""
    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    return sorted(line.split("\t")[2] for line in lines if not line.startswith("#"))
