"""What reading a file shows of its clock and its signs, from which the settings are inferred."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from engine.ingest.detection.time_columns import COUNTED, Times
from engine.ingest.parsing.timestamps import DAY
from engine.ingest.parsing.zones import zone_named
from engine.ingest.readings.spill import OVERLONG_VALUE, UNREADABLE_VALUE
from engine.jit import Array


@dataclass
class FileEvidence:
    has_2400: bool = False
    has_utc: bool = False
    periods: set[int] = field(default_factory=set)
    # The meters' own zones, where a column gives them.
    zones: set[str] = field(default_factory=set)
    # Local offsets in seconds, each with a month (0 to 11) in which it was seen.
    offsets: set[tuple[int, int]] = field(default_factory=set)
    # The stamps of each block's first and last row, as they are written.
    edges: set[int] = field(default_factory=set)
    positives: int = 0
    negatives: int = 0

    def frame(self, steps: Collection[int], zone: str | None = None) -> bool | None:
        """Whether the stamps cover whole days as ends, or as starts. None if they do neither.

        Given `zone`, they are in UTC, and may cover whole days there or in that zone.
        """
        if not self.edges:
            return None
        edges = np.array([min(self.edges), max(self.edges)])
        local = edges + zone_named(zone).offset_at(edges) if zone else edges
        for first, last in (local % DAY, edges % DAY):
            if first in steps and not last:
                return True
            if not first and DAY - last in steps:
                return False
        return None

    def add(self, times: Times, seconds: Array, values: Array) -> None:
        self.positives += int(np.count_nonzero((values > 0) & (values != UNREADABLE_VALUE)))
        self.negatives += int(np.count_nonzero((values < 0) & (values != OVERLONG_VALUE)))
        self.has_2400 |= times.has_2400
        self.has_utc |= bool((times.offset == 0).any())
        self.offsets |= _local_offsets(times)
        if times.offset[0] == COUNTED:
            self.periods.update(np.flatnonzero(np.bincount(seconds[seconds >= 0] % DAY)).tolist())
        elif (is_timed := seconds >= 0).any():
            last = -1 if is_timed[-1] else np.flatnonzero(is_timed)[-1]
            self.edges |= {int(seconds[is_timed.argmax()]), int(seconds[last])}


def _local_offsets(times: Times) -> set[tuple[int, int]]:
    local = (times.offset > COUNTED) & (times.offset != 0)
    if not local.any():
        return set()
    days, offsets = np.broadcast_arrays(times.seconds // DAY, times.offset)
    firsts = np.flatnonzero(local & (np.diff(days, prepend=-1) | np.diff(offsets, prepend=0) != 0))
    months = days[firsts].astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    return set(zip(offsets[firsts].tolist(), months.tolist(), strict=True))
