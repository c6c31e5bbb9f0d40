"""Recognise headers that name the slots of a day: `00:30`, `00:00-00:15`, `H1`, `kwh_0030`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.timestamps import DAY, HOUR, LAST_REPEATED_HOUR, parse_clock

SLOTS_A_DAY = (24, 48, 96, 144, 288, 1440)
_TIME = r"\d{1,2}[:h.]\d\d(?::\d\d)?(?:\s*[AaPp][Mm])?|\d{1,2}\s*[AaPp][Mm]"
_CLOCK_LABEL = re.compile(
    rf"(?P<before>\D*?)(?:(?P<excel>1899-12-3[01]|1900-01-01) )?(?P<start>{_TIME})"
    rf"(?:(?:\s*(?:-|–|to)\s*|[ _])(?P<end>{_TIME}))?(?P<after>\D*?)(?: \(\d+\))?"
)
_NUMBERED_LABEL = re.compile(r"(?P<before>\D*)(?P<number>\d{1,4})(?P<after>\D*)")
_MARK = re.compile(rf"^(\D*0?[0-{LAST_REPEATED_HOUR}](?::00)?) ?(?:[A-Za-z*]|\(\d+\))$")


@dataclass(frozen=True)
class Slots:
    positions: tuple[int, ...]
    # Seconds since midnight, or the numbers of periods.
    times: tuple[int, ...]
    counted: bool = False
    # Whether the labels are the slots' ends; None if they could be either.
    ending: bool | None = None
    # Whether each label gives both ends.
    ranged: bool = False


def periods_a_day(highest: int) -> int | None:
    """How many periods a usual day has, if the highest is that of a whole day, short or long."""
    return next((n for n in SLOTS_A_DAY if abs(highest - n) <= n // 24), None)


def find_slots(names: Sequence[str]) -> list[Slots]:
    """Each run of headers that names a day's slots. A row may have imports, exports and flags."""
    if len(names) < 4:
        return []
    for pattern, read in ((_CLOCK_LABEL, _clock_slots), (_NUMBERED_LABEL, _numbered_slots)):
        families: dict[tuple[str, str], dict[int, re.Match[str]]] = defaultdict(dict)
        for position, name in enumerate(_without_marks(names)):
            if found := pattern.fullmatch(name):
                families[found["before"], found["after"]][position] = found
        runs = {
            " ".join(around): slots
            for around, labels in families.items()
            if len(labels) >= 4 and (slots := read(labels, " ".join(around)))
        }
        readings = [runs[around] for around in runs if not vocabulary.QUALITY(around)]
        if found_runs := readings or list(runs.values()):
            longest = max(len(run.times) for run in found_runs)
            return [run for run in found_runs if len(run.times) == longest]
    return []


def _without_marks(names: Sequence[str]) -> list[str]:
    """The columns of a repeated hour may be told apart as `3A` and `3B`, or as `H2` and `H2*`."""
    bare = [_MARK.sub(r"\1", name) for name in names]
    twins = [at for at in range(1, len(names)) if bare[at - 1] == bare[at]]
    # Several pairs are two series that take turns.
    pair = (twins[0] - 1, twins[0]) if len(twins) == 1 else ()
    return [bare[at] if at in pair else name for at, name in enumerate(names)]


def joined(runs: Sequence[Slots]) -> Slots:
    positions = tuple(position for run in runs for position in run.positions)
    return replace(runs[0], positions=positions, times=tuple(t for run in runs for t in run.times))


def _clock_slots(labels: dict[int, re.Match[str]], around: str) -> Slots | None:
    clocks = [parse_clock(found["start"]) for found in labels.values()]
    if min(clocks) < 0:
        return None
    times = _running(clocks)
    if times is None:
        return None
    ranged = any(found["end"] for found in labels.values())
    ending = (times[-1] == DAY and 0 < times[0] <= times[1] - times[0]) or vocabulary.END(around)
    return Slots(tuple(labels), times, ending=ending or None, ranged=ranged)


def _running(clocks: list[int]) -> tuple[int, ...] | None:
    """Times that run on past midnight, if they keep a step. Sorted another way, they stay."""
    step = min((b - a for a, b in pairwise(sorted(set(clocks)))), default=0)
    if step < 60 or DAY % step or any((clock - clocks[0]) % step for clock in clocks):
        return None
    falls = [at for at in range(1, len(clocks)) if clocks[at] < clocks[at - 1] - 12 * HOUR]
    in_order = sum(b - a == step for a, b in pairwise(clocks)) >= len(clocks) - 3
    if len(falls) == 1 and in_order and clocks[falls[0]] == 0:
        return tuple(clock + DAY * (at >= falls[0]) for at, clock in enumerate(clocks))
    return tuple(clocks)


def _numbered_slots(labels: dict[int, re.Match[str]], around: str) -> Slots | None:
    numbers = [int(found["number"]) for found in labels.values()]
    if vocabulary.meter_rank(around) is not None:
        return None
    if min(numbers) <= 1 and set(numbers) == set(range(min(numbers), max(numbers) + 1)):
        fits = len(numbers) - len(set(numbers)) <= 1 and periods_a_day(len(numbers))
        return Slots(tuple(labels), tuple(numbers), counted=True) if fits else None
    # As HHMM, the ends of the long day's spare periods run on past 2400.
    minutes = [n // 100 * 60 + n % 100 for n in numbers]
    periods = range(1, len(numbers) + 1)
    if numbers[-1] == 2500 and minutes == [minutes[0] * period for period in periods]:
        return Slots(tuple(labels), tuple(periods), counted=True)
    if len(numbers) in SLOTS_A_DAY and all(n % 100 < 60 and n <= 2400 for n in numbers):
        times = _running([n // 100 * HOUR + n % 100 * 60 for n in numbers])
        if times and max(times) - min(times) == DAY - DAY // len(times):
            return Slots(tuple(labels), times, ending=max(times) == DAY or None)
    return None
