"""Account for every reading and every kWh."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from engine.ingest import limits
from engine.jit import Array

# What became of a reading. Compiled kernels are cached with these numbers, so new ones go last.
(
    ACCEPTED,
    MISSING,
    NEW_REGISTER,
    DUPLICATE,
    CONFLICT,
    BAD_TIME,
    BAD_NUMBER,
    BAD_UNIT,
    NO_METER,
    OVERLONG,
    SKIPPED_TIME,
    TOO_FAR_APART,
    GLITCH,
    OTHER_DIRECTION,
    NOT_ACTIVE,
    ESTIMATED,
    METER_LEFT_OUT,
    LONG_GAP,
    REPLACED,
    IMPLAUSIBLE,
    OTHER_UNIT,
) = range(21)

REASONS = {
    MISSING: ("missing", "No value"),
    NEW_REGISTER: ("missing", "The register starts again after this reading"),
    DUPLICATE: ("duplicate", "Repeats an earlier reading"),
    CONFLICT: ("conflicting", "Differs from another reading of the same time; their mean is used"),
    REPLACED: ("replaced", "A later version or a better reading covers the same time"),
    IMPLAUSIBLE: ("implausible", "An error code, or far beyond this meter's and the others' peaks"),
    BAD_TIME: ("unreadable", f"No date and time from {limits.FIRST_YEAR} to {limits.LAST_YEAR}"),
    BAD_NUMBER: ("unreadable", "The value is not a number"),
    BAD_UNIT: ("unreadable", "The unit is not one of power or energy"),
    NO_METER: ("unreadable", "No meter id"),
    OVERLONG: ("unreadable", "More cells than the header has names"),
    SKIPPED_TIME: ("unreadable", "The day has no such time"),
    TOO_FAR_APART: ("unreadable", "The meter's readings are too far apart to show a day's shape"),
    GLITCH: ("unreadable", "The register jumps and comes back"),
    OTHER_DIRECTION: ("other_channel", "Of the other direction"),
    NOT_ACTIVE: ("other_channel", "Reactive, or of another channel"),
    OTHER_UNIT: ("other_channel", "Its unit is not one of electricity"),
    ESTIMATED: ("left_out", "Estimated"),
    METER_LEFT_OUT: ("left_out", "The meter is left out"),
    LONG_GAP: ("left_out", "The register is next read over a day later"),
}
OUTCOMES = {
    "accepted": "Accepted",
    "missing": "Missing",
    "duplicate": "Duplicates",
    "conflicting": "Conflicting",
    "replaced": "Replaced",
    "implausible": "Implausible",
    "unreadable": "Unreadable",
    "other_channel": "Other channels",
    "left_out": "Left out",
}
REJECTED = ("duplicate", "conflicting", "implausible", "unreadable")
EXAMPLES = 5


def places(pieces: Array | int, lines: Array) -> Array:
    """Pack each reading's piece and line into one number, which sorts in the files' order."""
    where: Array = (np.asarray(pieces, np.int64) << 32) + lines
    return where


@dataclass
class Ledger:
    readings: Counter[int] = field(default_factory=Counter)
    kwh: dict[int, float] = field(default_factory=dict)
    # By status, where its first readings stand in the files.
    places: dict[int, Array] = field(default_factory=dict)

    def enter(self, statuses: Array, where: Array, kwh: Array | None = None) -> None:
        for status in np.flatnonzero(np.bincount(statuses)).tolist():
            chosen = statuses == status
            energy = 0.0 if kwh is None else float(np.nansum(kwh[chosen]))
            self._add(status, int(chosen.sum()), energy, where[chosen])

    def merge(self, other: "Ledger") -> None:
        for status, where in other.places.items():
            self._add(status, other.readings[status], other.kwh[status], where)

    def revise(self, before: "Ledger", after: "Ledger") -> None:
        """Enter some readings as `after` has them, where they were entered as in `before`."""
        none = np.zeros(0, np.int64)
        for status in before.places.keys() | after.places.keys():
            old, new = (ledger.places.get(status, none) for ledger in (before, after))
            self.places[status] = np.setdiff1d(
                self.places.get(status, none), np.setdiff1d(old, new)
            )
            kwh = after.kwh.get(status, 0.0) - before.kwh.get(status, 0.0)
            readings = after.readings[status] - before.readings[status]
            self._add(status, readings, kwh, np.setdiff1d(new, old))
            if not self.readings[status]:
                del self.readings[status], self.kwh[status], self.places[status]

    def _add(self, status: int, readings: int, kwh: float, where: Array) -> None:
        self.readings[status] += readings
        self.kwh[status] = self.kwh.get(status, 0.0) + kwh
        kept = limits.MAX_LISTED_ROWS if REASONS[status][0] in REJECTED else EXAMPLES
        where = np.sort(np.concatenate((self.places.get(status, where[:0]), where)))
        self.places[status] = where[np.diff(where, prepend=-1) != 0][:kept]
