"""The second pass: what only whole series show, such as their step and what their stamps mean."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from engine.ingest import ledger, limits
from engine.ingest.attributes.columns import ColumnStats
from engine.ingest.detection.ids import LEAST_NUMBERED
from engine.ingest.detection.series import follows_sun
from engine.ingest.mapping import Mapping
from engine.ingest.parsing.timestamps import DAY, period_bounds
from engine.ingest.readings.clocks import (
    Clocks,
    ClockSigns,
    Timeline,
    local_offsets,
    note_skipped_hours,
    place,
    spring_hours,
)
from engine.ingest.readings.copies import Overlaps
from engine.ingest.readings.curves import CHANNELS, energy_of
from engine.ingest.readings.intervals import classify_series
from engine.ingest.readings.plausibility import count_peaks
from engine.ingest.readings.precedence import replace_superseded
from engine.ingest.readings.spill import Partition, Readings, Spills, load
from engine.ingest.readings.steps import steps_of
from engine.jit import Array

KNOWN_METERS = 100_000


@dataclass
class ReadingStats:
    # Runs of readings by their step in seconds, which is negative where it is a guess.
    steps: Counter[int] = field(default_factory=Counter)
    # Meters by where their readings start: at midnight, a step after it, or elsewhere.
    openings: Counter[str] = field(default_factory=Counter)
    # Series by what their values look like.
    looks: Counter[int] = field(default_factory=Counter)
    # Series by their usual peak in kW.
    peaks: Counter[float] = field(default_factory=Counter)
    signs: ClockSigns = field(default_factory=ClockSigns)
    directions: set[int] = field(default_factory=set)
    readings: int = 0
    # Those that keep no step, and last from one stamp to the next.
    uneven: int = 0
    # Readings that differ from another of their meter and time in the same file.
    clashes: int = 0
    overlaps: Overlaps = field(default_factory=Overlaps)
    # The meters' ids, or enough of them to recognise an attribute table's column of ids.
    meters: list[str] = field(default_factory=list)
    # Whether a meter counts only by day, for each answer that occurs. Only a few are looked at.
    sunlit: set[bool] = field(default_factory=set)
    facts: dict[str, ColumnStats] = field(default_factory=dict)


@dataclass(frozen=True)
class SurveyPartitions:
    spills: Spills
    mapping: Mapping
    clocks: Clocks
    extras: tuple[str, ...]
    stage = "Checking the readings"

    def start(self) -> ReadingStats:
        return ReadingStats(facts={name: ColumnStats() for name in self.extras})

    def add(self, stats: ReadingStats, part: Partition, /) -> None:
        self.add_readings(stats, load(self.spills, part))

    def add_readings(self, stats: ReadingStats, readings: Readings) -> None:
        line = place(readings, self.clocks, stats.signs)
        readings, (steps, uneven) = line.readings, steps_of(line)
        if not (zone := self.clocks.source_zone):
            note_skipped_hours(line, steps, stats.signs)
        if not all(zone and change.fits(zone, ending=True) for change in stats.signs.changes):
            stats.signs.spring_hours |= spring_hours(line)
        replace_superseded(line)
        kwh = energy_of(readings, np.abs(steps))
        stats.peaks += count_peaks(line, steps, kwh)
        stats.overlaps.add(line, kwh)
        starts, present = readings.starts, line.status == ledger.ACCEPTED
        used = np.logical_or.reduceat(present, starts[:-1])
        used &= ~readings.meters.is_in(list(self.mapping.leave_out)).to_numpy()[
            readings.of_series("meter")
        ]
        direction = readings.of_series("direction")
        stats.directions.update(np.unique(direction[used]).tolist())
        if self.mapping.channel != "net":
            used &= direction == CHANNELS[self.mapping.channel or "import"]

        if len(readings.meters) < LEAST_NUMBERED:
            self._note_sunshine(stats, line, used)

        stats.uneven += int((present[uneven] & used[readings.of("series", uneven)]).sum())
        # Their distances are by chance, and tell neither the slots nor where a series opens.
        steps[uneven] = 0
        runs = np.union1d(np.flatnonzero(steps[1:] != steps[:-1]) + 1, starts[:-1])
        # A step that only one row states may be a slip, which must not coarsen every curve.
        shown = np.where(np.diff(runs, append=len(steps)) > 1, steps[runs], -np.abs(steps[runs]))
        counted = used[readings.of("series", runs)] & np.logical_or.reduceat(present, runs)
        stats.steps.update(shown[counted].tolist())
        self._note_openings(stats, line, steps)
        again = np.flatnonzero(line.instant[1:] == line.instant[:-1])
        again = again[present[again] & present[again + 1]]
        again = again[readings.of("series", again) == readings.of("series", again + 1)]
        is_copy = readings.of("source", again) != readings.of("source", again + 1)
        values = readings.value.copy() if is_copy.any() else readings.value
        # Two copies of a register would rise and fall by turns.
        values[again[is_copy] + 1] = np.nan
        if (readings.groups["factor"] < 0).any():
            values = values * np.sign(readings.of("factor"))
        looks = classify_series(starts, line.instant, values)
        stats.looks.update(looks[~readings.of_series("is_power")].tolist())
        again = again[~is_copy]
        stats.clashes += int((np.abs(readings.value[again] - readings.value[again + 1]) > 0).sum())
        stats.readings += int(present.sum())
        add_known_meters(stats.meters, readings.meters)
        if self.extras:
            self._note_extras(stats, line)

    def merge(self, stats: ReadingStats, other: ReadingStats, /) -> ReadingStats:
        stats.steps += other.steps
        stats.openings += other.openings
        stats.looks += other.looks
        stats.peaks += other.peaks
        stats.signs.merge(other.signs)
        stats.directions |= other.directions
        stats.sunlit |= other.sunlit
        stats.readings += other.readings
        stats.uneven += other.uneven
        stats.clashes += other.clashes
        stats.overlaps.merge(other.overlaps)
        add_known_meters(stats.meters, other.meters)
        for name, facts in other.facts.items():
            stats.facts[name].merge(facts)
        return stats

    def _note_sunshine(self, stats: ReadingStats, line: Timeline, used: Array) -> None:
        readings, clock = line.readings, (line.instant + local_offsets(line, self.clocks)) % DAY
        meters = readings.of_series("meter")
        for meter in np.unique(meters[used]):
            own = np.repeat(used & (meters == meter), np.diff(readings.starts))
            stats.sunlit.add(follows_sun(readings.value[own], clock[own]))

    def _note_openings(self, stats: ReadingStats, line: Timeline, steps: Array) -> None:
        firsts = line.readings.starts[:-1]
        meters = line.readings.of_series("meter")
        order = np.lexsort((line.instant[firsts], meters))
        firsts = firsts[order[np.diff(meters[order], prepend=-1) > 0]]
        firsts = firsts[line.readings.of("duration", firsts) == 0]
        opening = Timeline(
            line.readings.reordered(firsts), line.instant[firsts], line.offset[firsts], firsts
        )
        # Stamps in UTC may cover whole days there, or whole local days.
        clocks = (
            opening.instant + np.array([opening.offset, local_offsets(opening, self.clocks)])
        ) % DAY
        at_midnight = (clocks == 0).any(axis=0)
        after = (clocks == np.abs(steps[firsts])).any(axis=0)
        stats.openings.update(np.select([at_midnight, after], ["start", "end"], "other").tolist())

    def _note_extras(self, stats: ReadingStats, line: Timeline) -> None:
        origin, length = period_bounds(self.mapping.period)
        wall = line.instant + local_offsets(line, self.clocks) - origin
        # Midnight may belong to either day, so it shows nothing.
        inside, readings = wall % DAY != 0, line.readings
        for name, facts in stats.facts.items():
            cells = readings.extra(name)
            # A cell counts once for as long as its meter keeps it, as in a table.
            fresh = np.append(True, cells.codes[1:] != cells.codes[:-1])
            fresh[readings.starts[:-1]] = True
            facts.add(cells.at(np.flatnonzero(fresh)))
            if facts.varies or fresh.sum() < len(readings.starts):
                continue
            at = np.flatnonzero(cells.labels.is_not_null().to_numpy()[cells.codes] & inside)
            changes = np.flatnonzero(np.diff(cells.codes[at]))
            now, before = at[changes + 1], at[changes]
            within = wall[now] // length == wall[before] // length
            within &= readings.of("series", now) == readings.of("series", before)
            new, old = (cells.at(rows[within]).str.to_lowercase() for rows in (now, before))
            facts.varies = bool((new != old).any())


def add_known_meters(known: list[str], more: Iterable[str]) -> None:
    known += islice(more, KNOWN_METERS - len(known))


def is_mostly_uneven(stats: ReadingStats) -> bool:
    """Whether too few readings keep a step for it to be that of the curves."""
    return 2 * stats.uneven > stats.readings or (stats.uneven > 0 and not usable_steps(stats))


def usable_steps(stats: ReadingStats) -> Counter[int]:
    """The steps that series have shown for sure or, failing those, the guesses."""
    short = {
        step: n
        for step, n in stats.steps.items()
        if 0 < abs(step) <= limits.MAX_STEP_SECONDS and DAY % step == 0
    }
    sure = Counter({step: n for step, n in short.items() if step > 0})
    return sure or Counter({-step: n for step, n in short.items() if step < 0})
