"""Infer the curves' settings from the readings, and ask about what they leave open."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from engine.dataset.calendar import is_southern
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.detection.plan import Plan
from engine.ingest.mapping import FileScope, Mapping, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.slot_headers import periods_a_day
from engine.ingest.parsing.stated_clocks import StatedClock
from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.ingest.parsing.zones import zone_named, zone_number
from engine.ingest.readings.clock_changes import fitting_zones
from engine.ingest.readings.clocks import Clocks, ClockSigns
from engine.ingest.readings.copies import Overlaps, rank_files
from engine.ingest.readings.curves import CHANNELS, CurveSettings
from engine.ingest.readings.evidence import FileEvidence
from engine.ingest.readings.intervals import INTERVALS, MAYBE_REGISTER, REGISTER
from engine.ingest.readings.meter_checks import check_meters
from engine.ingest.readings.plausibility import median_peak
from engine.ingest.readings.signs import check_signs
from engine.ingest.readings.survey import ReadingStats, is_mostly_uneven, usable_steps
from engine.jit import Array

CHANCE_SHARE = 0.1
# From here eastwards, nearly everyone lives in Australia or New Zealand.
AUSTRALASIA = 9.5 * HOUR
USUAL_STEPS = ("5", "10", "15", "30", "60")


class FarApart(InputError):
    """No meter's readings follow each other closely enough."""


def infer_clocks(plans: Sequence[Plan], seen: Sequence[FileEvidence], mapping: Mapping) -> Clocks:
    zone = mapping.timezone or mapping.source_timezone or _stated_zone(plans)
    source_zone = mapping.source_timezone or zone
    if own := {name for found in seen for name in found.zones}:
        zone = mapping.timezone or (min(own) if len(own) == 1 else None)
    if plans[0].time is None:
        zone = source_zone = None
    in_utc = [found.has_utc and not found.offsets for found in seen]
    zoneless = [plan.name for plan, utc in zip(plans, in_utc, strict=True) if utc and not plan.zone]
    if not zone and plans[0].time and zoneless:
        name = zoneless[0]
        raise open_question(
            "timezone", f"{name} has stamps in UTC. Which time zone are the meters in?"
        )
    places: list[str | None] = [*own] or [zone]
    hemispheres = {_is_southern(mapping.holidays, place, seen) for place in places}
    southern = hemispheres.pop() if len(hemispheres) == 1 else None
    # One of the meters' zones that is given for both stamps and curves only says "local time".
    is_local = source_zone == mapping.timezone and source_zone in own
    chosen = [plan.mapping.source_timezone or "" for plan in plans]
    return Clocks(
        source_zone=source_zone,
        shares_source_zone=bool(mapping.source_timezone) and not is_local,
        file_zones=np.array(
            [zone_number(name) * (name != mapping.source_timezone) for name in chosen]
        ),
        zone=zone,
        converts=np.array(
            [utc or plan.is_standard for utc, plan in zip(in_utc, plans, strict=True)]
        ),
        period_seconds=np.array(
            [_period_seconds(*pair, mapping) for pair in zip(plans, seen, strict=True)]
        ),
        first_period=np.array([0 if 0 in found.periods else 1 for found in seen]),
        ending=np.array([bool(_stated_ending(*pair)) for pair in zip(plans, seen, strict=True)]),
        southern=southern if plans[0].time else False,
    )


def _is_southern(
    country: str | None, zone: str | None, seen: Sequence[FileEvidence]
) -> bool | None:
    """Tell the hemisphere from the place or else from summer time or a far eastern offset."""
    if (known := is_southern(country, zone)) is not None:
        return known
    offsets = {pair for found in seen for pair in found.offsets}
    # Beside a local offset, +00:00 is the winter time of western Europe.
    if any(found.has_utc and found.offsets for found in seen):
        offsets.add((0, 0))
    if zone:
        # Zones such as CET and US/Eastern stand for no one place, but their offsets still tell.
        for month in (0, 6):
            offset = ZoneInfo(zone).utcoffset(datetime(2024, month + 1, 15)) or timedelta()
            offsets.add((int(offset.total_seconds()), month))
    turn = [offset for offset, month in offsets if month in (11, 0, 1)]
    middle = [offset for offset, month in offsets if month in (5, 6, 7)]
    if turn and middle and max(turn) != max(middle):
        return max(turn) > max(middle)
    return True if offsets and min(offsets)[0] >= AUSTRALASIA else None


def _stated_zone(plans: Sequence[Plan]) -> str | None:
    stated = (StatedClock.of(plan.time.header) for plan in plans if plan.time)
    named = {clock.name for clock in stated if clock and clock.is_regional}
    return named.pop() if len(named) == 1 else None


def _stated_ending(plan: Plan, seen: FileEvidence) -> bool | None:
    if plan.slots and plan.slots.ranged:
        return False
    if plan.mapping.stamps:
        return plan.mapping.stamps == "end"
    return (seen.has_2400 or None) if plan.ending is None else plan.ending


def _period_seconds(plan: Plan, seen: FileEvidence, mapping: Mapping) -> int:
    if not seen.periods:
        return 0
    # A stray number is not the length of the day.
    highest = max((n for n in seen.periods if n - 1 in seen.periods), default=max(seen.periods))
    periods = periods_a_day(highest + (0 in seen.periods))
    header = plan.time.header if plan.time else ""
    if periods:
        return DAY // periods
    if highest < 24 and vocabulary.HOUR(header) and not vocabulary.PERIOD(header):
        return HOUR
    if mapping.step:
        return 60 * mapping.step
    problem = f"{plan.name} counts periods up to {highest}, which is not a whole day"
    raise open_question("step", f"{problem}. How many minutes is each?", USUAL_STEPS)


def infer_curve_settings(
    plans: Sequence[Plan],
    seen: Sequence[FileEvidence],
    clocks: Clocks,
    survey: ReadingStats,
    mapping: Mapping,
) -> CurveSettings:
    check_meters(plans, survey, mapping)
    _check_channel(plans, survey, mapping)
    check_signs(plans, seen, mapping)
    cumulative = _is_cumulative(plans, survey)
    # A register's stamp is a moment, which closes the time before it.
    ending = np.array(_endings(plans, seen, clocks, survey)) | cumulative
    clocks = replace(clocks, ending=ending)
    _check_zone(plans, survey, clocks)
    _check_clock(plans, survey.signs, clocks)
    for plan, found in zip(plans, seen, strict=True):
        _check_stated_clock(plan, found, survey.signs, clocks.source_zone)
    ranks = rank_files(plans, _true_overlaps(survey.overlaps, seen, ending))
    # The survey took a register's values for energy, so its peaks mean nothing.
    peak = 0.0 if cumulative else median_peak(survey.peaks)
    settings = CurveSettings(
        mapping, clocks, cumulative, *_steps(plans, survey, mapping), peak, ranks
    )
    if settings.points > limits.MAX_POINTS:
        raise open_question(
            "step",
            f"Curves would have {settings.points:,} points; the limit is {limits.MAX_POINTS:,}. "
            "Choose a longer step.",
            USUAL_STEPS,
        )
    return settings


def _endings(
    plans: Sequence[Plan], seen: Sequence[FileEvidence], clocks: Clocks, survey: ReadingStats
) -> list[bool]:
    """Whether each file's stamps are ends. Where nothing states it, the meters' first ones tell.

    If some files cover whole days as starts and others as ends, each is read as it would be
    alone. One that goes on where another stops is still read like that one.
    """
    openings, steps = survey.openings, usable_steps(survey)
    late = openings["end"] > openings["start"] and 3 * openings["end"] >= openings.total()
    stated = [_stated_ending(*pair) for pair in zip(plans, seen, strict=True)]
    ending = [late if said is None else said for said in stated]
    zones = (clocks.zone if converts else None for converts in clocks.converts)
    frames = [found.frame(steps, zone) for found, zone in zip(seen, zones, strict=True)]
    if True not in frames or False not in frames:
        return ending
    following: dict[int, bool] = {}
    for first, at in sorted((min(found.edges), at) for at, found in enumerate(seen) if found.edges):
        shown = (stated[at], following.get(first), frames[at], late)
        ending[at] = next(each for each in shown if each is not None)
        following |= {max(seen[at].edges) + step: ending[at] for step in steps}
    return ending


def _true_overlaps(overlaps: Overlaps, seen: Sequence[FileEvidence], ending: Array) -> Overlaps:
    """One file's last end may be another's first start, which is no reading that they share."""

    def meet(ends: int, starts: int) -> bool:
        last, first = max(seen[ends].edges, default=0), min(seen[starts].edges, default=1)
        return bool(ending[ends] and not ending[starts] and last == first)

    differing = overlaps.differing.items()
    kept = {pair: n for pair, n in differing if not (meet(*pair) or meet(*pair[::-1]))}
    return replace(overlaps, differing=Counter(kept))


def _check_channel(plans: Sequence[Plan], survey: ReadingStats, mapping: Mapping) -> None:
    held = [name for name, direction in CHANNELS.items() if direction in survey.directions]
    if held and (mapping.channel or "import") not in (*held, "net"):
        problem = f"{plans[0].name} has only {' and '.join(held)} readings."
        raise open_question("channel", problem, tuple(dict.fromkeys([*held, "net"])))


def _check_zone(plans: Sequence[Plan], survey: ReadingStats, clocks: Clocks) -> None:
    """Ask for a zone until one explains the changes of the clock that the stamps show."""
    changes = survey.signs.changes.copy() if plans[0].time else Counter()
    # A skipped hour moves no start, and a few meters among many may lack an hour by chance.
    skipped = [change for change in changes if change.sign == "a skipped hour"]
    is_chance = sum(changes[change] for change in skipped) < CHANCE_SHARE * len(survey.meters)
    for change in skipped:
        at = change.source
        are_ends = clocks.first_period[at] if clocks.period_seconds[at] else clocks.ending[at]
        if is_chance or not are_ends:
            del changes[change]
    ending = {c: c.sign == "a skipped hour" or bool(clocks.ending[c.source]) for c in changes}
    stated = {change: plans[change.source].mapping.source_timezone for change in changes}
    zones = {change: stated[change] or clocks.source_zone for change in changes}
    unexplained = [c for c, zone in zones.items() if not (zone and c.fits(zone, ending[c]))]
    # A few meters among many may repeat or lack an hour by chance. A user who names the stamps'
    # own zone, though it fits none of the changes, has said that all of them are by chance.
    if len(unexplained) == len(changes):
        unexplained = [change for change in unexplained if not stated[change]]
    series = sum(changes[change] for change in unexplained)
    if not series or (clocks.source_zone and series < CHANCE_SHARE * len(survey.meters)):
        return
    first = min(unexplained)
    day = np.datetime64(first.wall // DAY, "D")
    problem = f"{plans[first.source].name} has {first.sign} on {day}, as when the clocks change."
    if zones[first]:
        problem += f" That does not fit {zones[first]}."
    raise open_question(
        "timezone",
        f"{problem} Which time zone are the meters in?",
        fitting_zones(ending.items(), survey.signs.spring_hours),
    )


def _check_clock(plans: Sequence[Plan], signs: ClockSigns, clocks: Clocks) -> None:
    for sign in ("through spring", "through autumn"):
        outweighed = sign == "through autumn" and signs.counts["follows"]
        first, source = signs.examples.get(sign, (0, 0))
        if signs.counts[sign] and not outweighed and not plans[source].mapping.source_timezone:
            name, day = plans[source].name, np.datetime64(first, "D")
            raise open_question(
                "source_timezone",
                f"The stamps of {name} run straight through {day}, when the clocks change in "
                f"{clocks.zone or 'a zone of its meters'}. Which zone are they written in? For GMT "
                "all year that is UTC, and for an hour ahead of it Etc/GMT-1.",
                _fixed_zones(clocks.zone or "UTC", first),
            ).about(FileScope(plans[source].table.header_key))


def _check_stated_clock(
    plan: Plan, seen: FileEvidence, signs: ClockSigns, zone: str | None
) -> None:
    """A header's `UTC+1` or `EST` may be meant exactly, or only as a name for local time."""
    clock = StatedClock.of(plan.time.header) if plan.time else None
    if not (clock and zone) or plan.mapping.source_timezone or seen.has_utc or seen.offsets:
        return
    is_local = signs.counts["follows"] and not clock.is_regional
    if not is_local and clock.differs_from(zone, np.array([*seen.edges], np.int64)):
        raise open_question(
            "source_timezone",
            f"The header of {plan.name} says {clock.name}, which on its dates is not the time in "
            f"{zone}. Which zone are the stamps written in?",
            tuple(filter(None, (clock.zone, zone))),
        ).about(FileScope(plan.table.header_key))


def _fixed_zones(zone: str, day: int) -> tuple[str, ...]:
    """The zones that keep this one's winter time all year, and UTC."""
    offset = int(zone_named(zone).offset_at((day + np.array([-7, 7])) * DAY).min())
    return ("UTC", f"Etc/GMT{-offset // HOUR:+}") if offset and not offset % HOUR else ("UTC",)


def _is_cumulative(plans: Sequence[Plan], survey: ReadingStats) -> bool:
    chosen = {plan.mapping.cumulative: plan for plan in plans}
    if True in chosen and False in chosen:
        names = f"{chosen[True].name} has running totals and {chosen[False].name} has not"
        raise InputError(f"{names}. Import them apart.")
    if True in chosen and survey.directions and not survey.looks:
        raise InputError(f"{plans[0].name}: a cumulative register counts energy, not power.")
    looks = survey.looks
    if None not in chosen or (True in chosen and not looks[INTERVALS]):
        return True in chosen
    if True in chosen:
        text = f"{chosen[True].name} has running totals. Has {chosen[None].name} too?"
        raise open_question("cumulative", text).about(FileScope(chosen[None].table.header_key))
    named = all(any(map(vocabulary.CUMULATIVE, plan.values)) for plan in plans)
    rising = looks[REGISTER] + looks[MAYBE_REGISTER]
    if not looks[INTERVALS] and (looks[REGISTER] or (named and looks)) and False not in chosen:
        return True
    if (named and looks) or looks[REGISTER] or rising > looks[INTERVALS]:
        raise open_question(
            "cumulative",
            f"The values of {plans[0].name} look like a register that counts up. "
            "Are they cumulative?",
        )
    return False


def _steps(plans: Sequence[Plan], survey: ReadingStats, mapping: Mapping) -> tuple[int, int]:
    """Return the seconds of a slot, and the usual seconds of a reading."""
    steps = usable_steps(survey)
    if is_mostly_uneven(survey):
        if mapping.step:
            return 60 * mapping.step, max([60 * mapping.step, *steps])
        text = (
            f"The readings of {plans[0].name} come at uneven times, so each lasts until the next. "
            "How many minutes is a slot of the curves?"
        )
        raise open_question("step", text, USUAL_STEPS)
    if steps:
        commonest = min(steps, key=lambda step: (-steps[step], step))
        # Where no step is sure, each series keeps its own guess.
        usual = commonest if max(survey.steps) > 0 else max(steps)
        return 60 * mapping.step if mapping.step else math.lcm(60, *steps), usual
    if any(abs(step) > limits.MAX_STEP_SECONDS for step in survey.steps):
        hours = limits.MAX_STEP_SECONDS // HOUR
        raise FarApart(
            f"The readings of {plans[0].name} are over {hours} hours apart, "
            "so they do not show the shape of a day."
        )
    if mapping.step or not survey.steps:
        return 60 * (mapping.step or 60), 60 * (mapping.step or 60)
    problem = f"The stamps of {plans[0].name} keep no step"
    raise open_question("step", f"{problem}. How many minutes does a reading last?", USUAL_STEPS)
