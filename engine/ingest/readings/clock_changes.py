"""Find the time zones that fit the changes of the clock which the files' stamps show."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from engine.ingest.limits import LAST_YEAR
from engine.ingest.parsing.timestamps import DAY

ChangeSign = Literal["a repeated hour", "a skipped hour", "a short day", "a long day"]


class ClockChange(NamedTuple):
    # The last repeated stamp, the skipped one, or the day's midnight, in seconds on the wall clock.
    wall: int
    sign: ChangeSign
    # The number of the file that shows it.
    source: int

    def fits(self, zone: str, ending: bool) -> bool:
        """Whether the zone's clocks changed so. An `ending` stamp may close the repeated hour."""
        if self.sign == "a repeated hour":
            walls = (self.wall, self.wall - ending)
            return any(_offset(zone, wall) > _offset(zone, wall, fold=1) for wall in walls)
        if self.sign == "a skipped hour":
            return _is_skipped(zone, self.wall) or _is_skipped(zone, self.wall - ending)
        moved = _offset(zone, self.wall + DAY) - _offset(zone, self.wall - 1)
        return moved > 0 if self.sign == "a short day" else moved < 0


def fitting_zones(
    changes: Collection[tuple[ClockChange, bool]], spring_hours: Collection[int]
) -> tuple[str, ...]:
    """The zones that fit the most changes, and of those the ones that skip the fewest hours.

    Each change comes with whether its stamps are ending. The hours are known to have readings.
    """
    distinct = {(change._replace(source=0), ending) for change, ending in changes}
    places = sorted(_zones_in("zone.tab"))
    fits = {zone: sum(each.fits(zone, ending) for each, ending in distinct) for zone in places}
    best = max(1, *fits.values())
    # An ending stamp may stand at either edge of the skipped hour.
    edge = any(ending for _, ending in changes)
    skipped = {
        zone: sum(_is_skipped(zone, at) and _is_skipped(zone, at - edge) for at in spring_hours)
        for zone in fits
        if fits[zone] == best
    }
    return _likeliest_first([zone for zone in skipped if skipped[zone] == min(skipped.values())])


def _likeliest_first(zones: list[str]) -> tuple[str, ...]:
    """Only the first few may be shown, so each clock that several zones share gets a place there.

    The zone database names the most populous zone of each clock in `zonenow.tab`. The others
    follow, from the continent that has the most.
    """
    clocks = {
        zone: tuple(ZoneInfo(zone).utcoffset(datetime(LAST_YEAR, month, 1)) for month in (1, 7))
        for zone in zones
    }
    sharing = Counter(clocks.values())
    leading = [zone for zone in _zones_in("zonenow.tab") if sharing[clocks.get(zone, ())] > 1]
    leading.sort(key=lambda zone: -sharing[clocks[zone]])
    continents = Counter(zone.partition("/")[0] for zone in zones)
    others = sorted(zones, key=lambda zone: -continents[zone.partition("/")[0]])
    return tuple(dict.fromkeys([*leading, *others]))


def _is_skipped(zone: str, wall: int) -> bool:
    return _offset(zone, wall) < _offset(zone, wall, fold=1)


def _offset(zone: str, wall: int, fold: int = 0) -> float:
    moment = datetime(1970, 1, 1) + timedelta(seconds=wall)
    return (ZoneInfo(zone).utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds()


@cache
def _zones_in(table: str) -> list[str]:
    """The tables list zones that are named after a place, without aliases such as `GB-Eire`."""
    lines = files("tzdata.zoneinfo").joinpath(table).read_text("utf-8").splitlines()
    return [line.split("\t")[2] for line in lines if not line.startswith("#")]
