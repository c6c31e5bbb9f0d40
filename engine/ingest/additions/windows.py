"""Choose the readings that an addition looks at again, and survey them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset import files
from engine.dataset.slabs import BUCKET, Layer, buckets_of, by_bucket, slabs_in
from engine.ingest import ledger
from engine.ingest.kept.meters import IS_QUIET, describe_meters
from engine.ingest.kept.readings import NEVER, joined, unpacked
from engine.ingest.parsing.timestamps import DAY, period_bounds
from engine.ingest.readings import spill
from engine.ingest.readings.curves import CurveSettings, Intervals, make_intervals
from engine.ingest.readings.spill import Partition, Readings, arrange
from engine.ingest.readings.survey import ReadingStats, SurveyPartitions, add_known_meters
from engine.jit import Array

# A new reading changes the one before it, which for a register may be a day earlier, and that one
# changes a curve. The curve has readings from a period before, on a clock that may be a day off.
MARGIN_DAYS = 3
# On either side of the new readings, each series needs more stamps than it takes to show a step.
MARGIN_STAMPS = 13
LARGEST = ("highest_kw", "plausible_kw", "code_kw", "series")
IS_WHOLE = (pl.col("low") == -NEVER) & (pl.col("high") == NEVER)


@dataclass(frozen=True)
class Change:
    """The dataset's readings and meters, and what is new about them."""

    earlier: tuple[Layer, ...]
    meters: tuple[Layer, ...]
    added: Layer
    # The number of the first piece that is new.
    first_piece: int
    # The meters that are newly left out, or brought back.
    toggled: tuple[str, ...]

    def meters_in(self, part: Partition) -> pl.DataFrame:
        # Even a range without meters needs the table's columns.
        slabs = slabs_in(self.meters, part.first, part.end) or self.meters[0][:1]
        rows = pa.concat_tables(slab.rows_in(part.first, part.end) for slab in slabs)
        return pl.DataFrame(rows.combine_chunks()).drop(BUCKET)

    def readings(self, runs: pa.Table, with_new: bool) -> Readings | None:
        if not with_new:
            runs = runs.filter(runs["piece"].to_numpy() < self.first_piece)
        sections = unpacked(runs) if len(runs) else None
        return arrange(*sections) if sections and len(sections[0]["value"]) else None


@dataclass
class WindowSurvey:
    before: ReadingStats
    after: ReadingStats
    # By partition, the scratch file of the runs that its windows reach, with `low` and `high`.
    runs: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SurveyWindows:
    change: Change
    # As the dataset was made, and as it will be.
    before: SurveyPartitions
    after: SurveyPartitions
    # Near enough to the final ones to tell which windows are too narrow.
    settings: CurveSettings
    scratch: str
    stage = SurveyPartitions.stage

    def start(self) -> WindowSurvey:
        return WindowSurvey(self.before.start(), self.after.start())

    def add(self, found: WindowSurvey, part: Partition, /) -> None:
        slabs = slabs_in([self.change.added], part.first, part.end)
        added = [slab.rows_in(part.first, part.end) for slab in slabs]
        known = self.change.meters_in(part)
        windows = self._windows(known, added)
        if (runs := self._runs(part, windows, added)) is None:
            return
        if narrow := self._too_narrow(runs, known.join(windows, "meter").filter(~IS_WHOLE)):
            runs = self._runs(part, _widened(windows, pl.col("meter").is_in(narrow)), added)
        for batch, _ in in_batches_of_meters(runs):
            if readings := self.change.readings(batch, with_new=False):
                self.before.add_readings(found.before, readings)
            if readings := self.change.readings(batch, with_new=True):
                self.after.add_readings(found.after, readings)
        found.runs[part.number] = files.new_table(self.scratch)
        files.write_table(found.runs[part.number], runs)

    def merge(self, found: WindowSurvey, other: WindowSurvey, /) -> WindowSurvey:
        before = self.before.merge(found.before, other.before)
        after = self.after.merge(found.after, other.after)
        return WindowSurvey(before, after, found.runs | other.runs)

    def _windows(self, known: pl.DataFrame, added: list[pa.Table]) -> pl.DataFrame:
        """The stamps from `low` up to `high`, for each meter that changes."""
        toggled = pl.col("meter").is_in(list(self.change.toggled))
        spans = [known.filter(toggled).select("meter", "start", "stop")]
        spans += [pl.DataFrame(rows.select(["meter", "start", "stop"])) for rows in added]
        start, stop = pl.col("start"), pl.col("stop")
        new = pl.concat(spans).group_by("meter").agg(first=start.min(), last=stop.max())
        margin = MARGIN_DAYS * DAY + period_bounds(self.settings.mapping.period)[1]
        # After a silence, the window reaches back to the meter's last readings.
        low = pl.min_horizontal("first", stop) // DAY * DAY - margin
        high = pl.max_horizontal("last", start) // DAY * DAY + DAY + margin
        windows = new.join(known, "meter", "left").with_columns(
            low=pl.when(start < low).then(low).otherwise(pl.lit(-NEVER, pl.Int64)),
            high=pl.when(stop >= high).then(high).otherwise(pl.lit(NEVER, pl.Int64)),
        )
        is_steady = is_steady_for(self.settings).fill_null(False)
        return _widened(windows, toggled | ~is_steady).select("meter", "low", "high")

    def _runs(self, part: Partition, windows: pl.DataFrame, added: list[pa.Table]) -> Any:
        """The runs that reach into the windows, each with its meter's. None if there are none."""
        if windows.is_empty():
            return None
        buckets = buckets_of(windows["meter"].to_arrow())
        # Most slabs, and most runs of the others, are ruled out by their buckets' windows.
        lows, highs = np.full(spill.BUCKETS, NEVER), np.full(spill.BUCKETS, -NEVER)
        np.minimum.at(lows, buckets, windows["low"].to_numpy())
        np.maximum.at(highs, buckets, windows["high"].to_numpy())
        tables = []
        for slab in slabs_in(self.change.earlier, part.first, part.end):
            start, stop = slab.span or (-NEVER, NEVER)
            if ((lows <= stop) & (highs > start))[slab.first : slab.end].any():
                rows = slab.rows_in(part.first, part.end)
                own = rows[BUCKET].to_numpy()
                tables.append(rows.take(_reaching(rows, lows[own], highs[own])))
        runs = joined([*tables, *added])
        ends = pl.DataFrame(runs.select(["meter"])).join(
            windows, "meter", "left", maintain_order="left"
        )
        low, high = (
            ends["low"].fill_null(NEVER).to_numpy(),
            ends["high"].fill_null(-NEVER).to_numpy(),
        )
        runs = runs.append_column("low", [low]).append_column("high", [high])
        return by_bucket(runs.take(_reaching(runs, low, high)))

    def _too_narrow(self, runs: pa.Table, known: pl.DataFrame) -> list[str]:
        """Those of the `known` meters whose window, now that it is read, cannot stand for all."""
        narrow: list[str] = []

        def judge(found: Intervals) -> None:
            evidence = window_evidence(found, self.change.first_piece, self.settings)
            seen = describe_meters(found).hstack(evidence)
            narrow.extend(with_window(known, seen, self.settings).filter(~pl.col("fits"))["meter"])

        for batch, is_whole in in_batches_of_meters(runs):
            if not is_whole and (readings := self.change.readings(batch, with_new=True)):
                make_intervals(readings, for_windows(self.settings), judge)
        return narrow


def _reaching(runs: pa.Table, lows: Array, highs: Array) -> Array:
    return np.flatnonzero((runs["stop"].to_numpy() >= lows) & (runs["start"].to_numpy() < highs))


def _widened(windows: pl.DataFrame, chosen: pl.Expr) -> pl.DataFrame:
    return windows.with_columns(
        low=pl.when(chosen).then(-NEVER).otherwise("low"),
        high=pl.when(chosen).then(NEVER).otherwise("high"),
    )


def in_batches_of_meters(runs: pa.Table) -> Iterator[tuple[pa.Table, bool]]:
    """Parts that fit in memory when they are unpacked, and whether each is of whole histories."""
    whole = (runs["low"].to_numpy() == -NEVER) & (runs["high"].to_numpy() == NEVER)
    for is_whole in np.unique(whole).tolist():
        alike = runs if (whole == is_whole).all() else runs.filter(whole == is_whole)
        yield from ((batch, is_whole) for batch in _cut_between_buckets(alike))


def _cut_between_buckets(runs: pa.Table) -> Iterator[pa.Table]:
    start, stop, low, high = (runs[name].to_numpy() for name in ("start", "stop", "low", "high"))
    share = (np.minimum(stop, high) - np.maximum(start, low) + 1) / (stop - start + 1)
    sizes, buckets = (runs["count"].to_numpy() * share).cumsum(), runs[BUCKET].to_numpy()
    most = 2 * spill.PARTITION_READINGS
    cuts = np.searchsorted(
        buckets, buckets[np.searchsorted(sizes, np.arange(most, sizes[-1], most))]
    )
    for first, end in pairwise(np.unique([0, *cuts, len(runs)]).tolist()):
        yield runs.slice(first, end - first)


def for_windows(settings: CurveSettings) -> CurveSettings:
    """A steady meter has no spikes, though a few days by themselves might seem to."""
    return replace(settings, mapping=replace(settings.mapping, keep_implausible=True))


def is_steady_for(settings: CurveSettings) -> pl.Expr:
    return (pl.col("step") > 0) & (IS_QUIET | settings.mapping.keep_implausible)


def window_evidence(found: Intervals, first_piece: int, settings: CurveSettings) -> pl.DataFrame:
    """By meter: its new readings, old ones that they may replace, and the stamps around them."""
    line, readings = found.line, found.line.readings
    firsts, ends = readings.starts[:-1], readings.starts[1:]
    is_new = readings.of("piece") >= first_piece
    new = np.flatnonzero(is_new)
    first, end = np.searchsorted(new, firsts), np.searchsorted(new, ends)
    has_new, new = end > first, np.append(new, 0)
    first, end, added = new[first], new[end - 1] + 1, end - first
    is_stamp = (line.status == ledger.ACCEPTED) & ~is_new
    is_stamp[1:] &= line.instant[1:] != line.instant[:-1]
    stamps = np.append(0, is_stamp.cumsum())
    is_odd = np.zeros(len(firsts), bool)
    if settings.cumulative:
        # What a register's falls and zeros mean depends on readings that may be far off.
        zeros = np.logical_or.reduceat(readings.value == 0, firsts)
        is_odd = zeros & np.logical_or.reduceat(np.abs(readings.value) > 0, firsts)
        falls = (line.status == ledger.GLITCH) | (line.status == ledger.NEW_REGISTER)
        is_odd |= np.logical_or.reduceat(falls, firsts)
    # Old readings among the new ones, and the one before these unless it was the series' last.
    follows = (end < ends) | (line.instant[first] == line.instant[np.maximum(first - 1, 0)])
    meters = np.flatnonzero(np.diff(readings.of_series("meter"), prepend=-1))

    def by_meter(join: np.ufunc, values: Array, idle: int) -> Array:
        return join.reduceat(np.where(has_new, values, idle), meters)

    return pl.DataFrame(
        {
            "added": by_meter(np.add, added, 0),
            "passed": by_meter(np.add, end - first - added + follows, 0),
            "stamps_before": by_meter(np.minimum, stamps[first] - stamps[firsts], MARGIN_STAMPS),
            "stamps_after": by_meter(np.minimum, stamps[ends] - stamps[end], MARGIN_STAMPS),
            "is_odd": by_meter(np.maximum, is_odd, 0) > 0,
        }
    )


def with_window(known: pl.DataFrame, seen: pl.DataFrame, settings: CurveSettings) -> pl.DataFrame:
    """The meters' rows brought up to date, with whether each window `fits`: stands for all."""

    def new(name: str) -> pl.Expr:
        return pl.col(f"{name} now")

    seen = seen.rename(lambda name: name if name == "meter" else f"{name} now")
    rows = known.join(seen, "meter").with_columns(
        *(pl.max_horizontal(name, new(name)) for name in LARGEST),
        replaced=pl.col("replaced") + new("passed"),
        # More than a quarter of the readings stay above the old median for so long.
        room=pl.col("room") - new("added") - 4 * new("passed"),
    )
    fits = (
        is_steady_for(settings)
        & (new("step") == pl.col("step"))
        & ~new("is_odd")
        & ((new("stamps_before") >= MARGIN_STAMPS) | (pl.col("low") == -NEVER))
        & ((new("stamps_after") >= MARGIN_STAMPS) | (pl.col("high") == NEVER))
    )
    return rows.with_columns(fits=fits)


def revised_survey(
    job: SurveyPartitions, stored: ReadingStats, found: WindowSurvey
) -> ReadingStats:
    """The dataset's survey with the windows' difference. Its parts are used up."""
    old = set(stored.meters)
    meters, peaks = list(stored.meters), Counter(stored.peaks)
    add_known_meters(meters, (meter for meter in found.after.meters if meter not in old))
    revised = job.merge(stored, found.after)
    _subtract(revised, found.before)
    # A window does not show a meter's usual peak. `SpikeBounds` tells when that matters.
    revised.meters, revised.peaks = meters, peaks
    return revised


def _subtract(total: Any, part: Any) -> Any:
    """Counts are subtracted. Sets and flags stay, since an addition takes no reading away."""
    if isinstance(total, Counter) or type(total) is int:
        return total - part
    if is_dataclass(total):
        for name in (each.name for each in fields(total)):
            setattr(total, name, _subtract(getattr(total, name), getattr(part, name)))
    elif isinstance(total, dict):
        return {
            key: _subtract(own, part[key]) if key in part else own for key, own in total.items()
        }
    return total
