"""A time zone's changes of the clock, for whole arrays of times."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from engine.ingest.parsing.timestamps import DAY, FIRST_DAY, LAST_DAY
from engine.jit import Array

NEVER = 2**61


@dataclass(frozen=True)
class Zone:
    # Seconds since 1970 in UTC; the last change is NEVER.
    changes: Array
    # Seconds east of UTC, on either side of each change.
    before: Array
    after: Array

    def offset_at(self, instants: Array) -> Array:
        offsets: Array = self.before[np.searchsorted(self.changes, instants, "right")]
        return offsets

    @property
    def windows(self) -> tuple[Array, Array]:
        """Where on the wall clock each skipped or repeated hour starts and ends."""
        return (
            self.changes + np.minimum(self.before, self.after),
            self.changes + np.maximum(self.before, self.after),
        )

    def offset_of_wall(self, walls: Array) -> Array:
        """Return wall times' offsets. A skipped or repeated hour takes that before the change."""
        offsets: Array = self.before[np.searchsorted(self.windows[1], walls, "right")]
        return offsets


@cache
def zone_names() -> tuple[str, ...]:
    """List all zones after an empty name, in an order that every worker shares."""
    return ("", *files("tzdata").joinpath("zones").read_text("utf-8").split())


@cache
def _zone_numbers() -> dict[str, int]:
    return {name.casefold(): number for number, name in enumerate(zone_names())}


def zone_number(name: str) -> int:
    """Return the zone's position in `zone_names`, or 0 if there is no such zone."""
    return _zone_numbers().get(name.casefold().replace(" ", "_"), 0)


@cache
def zone_named(name: str) -> Zone:
    zone = ZoneInfo(name)

    def offset(instant: int) -> int:
        ahead = datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()
        return int(ahead.total_seconds())

    week = 7 * DAY
    changes, offsets = [], [offset(FIRST_DAY * DAY)]
    for start in range(FIRST_DAY * DAY, LAST_DAY * DAY, week):
        if offset(start + week) != offsets[-1]:
            seconds = range(start, start + week + 1)
            changes.append(
                start + bisect_left(seconds, True, key=lambda at: offset(at) != offsets[-1])
            )
            offsets.append(offset(start + week))
    return Zone(
        np.array([*changes, NEVER]),
        np.array(offsets, np.int32),
        np.array([*offsets[1:], offsets[-1]], np.int32),
    )
