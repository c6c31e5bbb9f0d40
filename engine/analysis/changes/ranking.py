"""The two passes that give the ranked list of changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

from engine.analysis.changes.causes import HOLIDAY, Cause, block_at, cause_of
from engine.analysis.changes.evidence import chance_level, final_runs, first_day, weigh
from engine.analysis.changes.hours import (
    DAYS_BEFORE,
    FEWEST_DAYS_BEFORE,
    HOURS,
    MeterHours,
    Span,
    day_mean,
    days_a_curve,
    read_hours,
)
from engine.analysis.changes.peers import Levels, Peers, mean_kw
from engine.analysis.segmented import keeps_meters_whole
from engine.backends.base import MergingPass
from engine.dataset import Dataset, Schema, Shard, ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.habits.columns import HabitReader, habits_of
from engine.jit import Array
from engine.tree import RowFilter, Tree
from engine.tree.routing import Router, Routes

# The sample has as many meters as these days allow, within these bounds.
SAMPLED_DAYS, SAMPLED_METERS = 80_000, (100, 1000)
# Every change is listed, but only the strongest keep their curves.
MOST_CURVES = 1000
USUAL_DAYS_AFTER = 21


class MeanDays(TypedDict):
    """Mean kW by hour: before the change, what similar meters make of that, and since."""

    before: list[float | None]
    expected: list[float | None]
    after: list[float | None]


class MeterChange(TypedDict):
    meter: str
    score: float
    since: str
    cause: Cause
    before_kw: float
    # What it would have used since, had it changed only as similar meters did.
    expected_kw: float | None
    # None if it has no readings since.
    after_kw: float | None
    curves: MeanDays | None
    # Its segments before and since, if a tree on habits puts it in two.
    segments: list[int] | None


class Changes(TypedDict):
    # The first day of the past, the first after it, and the last.
    first: str
    since: str
    last: str
    # Those that were compared, and those that have readings since but too few before.
    meters: int
    new_meters: int
    has_peers: bool
    # The score at which the list ends.
    chance: float
    changes: list[MeterChange]


@dataclass
class PeerSample:
    """The meters with the smallest hashes, whichever shards they are in."""

    most: int
    meters: MeterHours | None = None

    @property
    def bar(self) -> np.uint64 | None:
        """The hash that a meter must be below to get in."""
        return self.meters.keys[-1] if self.meters and len(self.meters.keys) == self.most else None

    def add(self, batches: list[MeterHours]) -> None:
        if batches := [*batches, self.meters] if self.meters else batches:
            joined = MeterHours.joined(batches)
            self.meters = joined.select(joined.keys.argsort()[: self.most])

    def merge(self, other: "PeerSample") -> None:
        self.add([other.meters] if other.meters else [])


@dataclass(frozen=True)
class PeerSamplePass(MergingPass):
    schema: Schema
    span: Span
    stage = "Finding similar meters"

    def start(self) -> PeerSample:
        return PeerSample(int(np.clip(SAMPLED_DAYS // self.span.n_days, *SAMPLED_METERS)))

    def add(self, sample: PeerSample, source: ShardSource) -> None:
        waiting: list[MeterHours] = []
        for batch in read_hours(source.load(), self.schema, self.span, sample.bar):
            waiting.append(batch.select(batch.has_past(self.span)))
            if sum(len(each.keys) for each in waiting) >= sample.most:
                sample.add(waiting)
                waiting = []
        sample.add(waiting)


@dataclass
class ChangeList:
    meters: int = 0
    new_meters: int = 0
    changes: list[MeterChange] = field(default_factory=list)

    def rank(self) -> None:
        self.changes.sort(key=lambda change: (-change["score"], change["meter"]))
        for change in self.changes[MOST_CURVES:]:
            change["curves"] = None


@dataclass(frozen=True, eq=False)
class ChangePass(MergingPass):
    schema: Schema
    peers: Peers
    chance: float
    # A tree on habits, whose meters can change segment.
    tree: Tree | None
    stage = "Comparing each meter with its own past"

    def start(self) -> ChangeList:
        return ChangeList()

    def add(self, found: ChangeList, source: ShardSource) -> None:
        shard, span, listed = source.load(), self.peers.span, dict[int, MeterChange]()
        assert shard.meters is not None
        for batch in read_hours(shard, self.schema, span):
            has_past = batch.has_past(span)
            found.meters += int(has_past.sum())
            found.new_meters += int(batch.has_readings[~has_past, span.before :].any(axis=1).sum())
            if has_past.any():
                listed.update(self.judge(batch.select(has_past), shard.meters))
        if self.tree and listed:
            _add_segments(self.tree, self.schema, shard, listed, span)
        found.changes += listed.values()
        found.rank()

    def judge(self, meters: MeterHours, ids: pa.Array) -> Iterator[tuple[int, MeterChange]]:
        """Those beyond chance, each with its first row."""
        peers, span = self.peers, self.peers.span
        own = Levels.of(meters.kw, span, peers.least_kw)
        like = peers.like(own)
        shift, blocks = weigh(own, peers, like)
        is_read, daily = meters.has_readings, mean_kw(meters.kw.reshape(-1, HOURS))
        is_off = (daily.reshape(is_read.shape) < own.sizes[:, None] / 100) | ~is_read
        silent, silent_since = self.ended(~is_read, peers.usual_gap)
        off, off_since = self.ended(is_off, 0)
        # Zeros may have gaps among them, but a gap alone is judged as one.
        off *= (own.sizes > peers.least_kw) & (off_since < silent_since)
        scores = np.max([np.abs(shift.scores), blocks.scores, silent, off], axis=0)
        for at in np.flatnonzero(scores >= self.chance):
            cause: Cause | None = None
            if silent[at]:
                day, cause = silent_since[at], "stopped reporting"
            elif off[at]:
                day, cause = off_since[at], "stopped"
            elif blocks.scores[at] > abs(shift.scores[at]):
                day, cause = (
                    first_day(blocks.days[at], 1, span.before),
                    block_at(blocks.windows[at] + 1),
                )
            else:
                day = first_day(shift.days[at], np.sign(shift.scores[at]), span.before)
            curves = _mean_days(meters.kw[at], peers.moves[like[at]], span, day)
            expected, after = np.where(np.isnan(curves[1:]).any(axis=0), 0, curves[1:])
            if cause := cause or cause_of(expected, after, shift.scores[at] > 0, span.n_days - day):
                row = int(meters.rows[at])
                yield row, _change(ids[row].as_py(), scores[at], span.first + day, cause, curves)

    def ended(self, flags: Array, usual: int) -> tuple[Array, Array]:
        """The score of each meter's last run of flagged days, and the day on which it began."""
        days, span = np.flatnonzero(self.peers.is_read), self.peers.span
        if not len(days):
            return np.zeros(len(flags)), np.full(len(flags), span.n_days)
        length, longest = final_runs(flags[:, days])
        needed = np.maximum(2 * longest, usual + 1).clip(2, HOLIDAY)
        # What was long enough already in the past is not news.
        is_news = (length >= needed) & (length - (days >= span.before).sum() < needed)
        scores = is_news * self.chance * np.sqrt(1 + length / needed)
        return scores, np.append(days, span.n_days)[len(days) - length]


def _mean_days(kw: Array, peer_moves: Array, span: Span, day: int) -> Array:
    """(3, hours), as in `MeanDays`."""
    past = replace(span, before=max(1, min(day, span.before)))
    moves = peer_moves[:, :HOURS] - peer_moves[: past.before, :HOURS].mean(axis=0)
    # Each hour is in two of the short windows.
    expected = past.usual(kw[None])[0] * np.exp((moves + np.roll(moves, 1, axis=1)) / 2)
    parts = kw[: past.before], expected[day:], kw[day:]
    return np.vstack([day_mean(part[None])[0] for part in parts])


def _change(meter: str, score: float, since: np.datetime64, cause: Cause, kw: Array) -> MeterChange:
    before, expected, after = map(_rounded, kw)
    before_kw, expected_kw, after_kw = _rounded(day_mean(kw)[:, 0])
    return {
        "meter": meter,
        "score": round(float(score), 2),
        "since": str(since),
        "cause": cause,
        "before_kw": before_kw or 0.0,
        "expected_kw": expected_kw,
        "after_kw": after_kw,
        "curves": {"before": before, "expected": expected, "after": after},
        "segments": None,
    }


def _rounded(values: Array) -> list[float | None]:
    return [float(f"{value:.4g}") if value == value else None for value in values.tolist()]


def _add_segments(
    tree: Tree, schema: Schema, shard: Shard, listed: dict[int, MeterChange], span: Span
) -> None:
    """Work the habits out before and since each change, and send both down the tree."""
    assert shard.dates is not None
    numbers, habits = shard.meter_numbers(), habits_of(tree)
    onsets = np.full(numbers[-1] + 1, "NaT", "datetime64[D]")
    onsets[numbers[list(listed)]] = [change["since"] for change in listed.values()]
    since, leaves = onsets[numbers], np.full((2, len(onsets)), -1)
    periods = (shard.dates >= span.first) & (shard.dates < since), shard.dates >= since
    for own, rows in zip(leaves, map(np.flatnonzero, periods), strict=True):
        if len(rows):
            part = HabitReader(schema, RowFilter(), habits).added(shard.select(rows))
            routed = Router(tree.attributes, part).leaf_of_rows(Routes(tree.attributes, tree.nodes))
            lacking = np.isnan([part.column(tree.attributes[name]) for name in habits]).any(axis=0)
            assert part.has_habits is not None
            own[numbers[rows]] = np.where(part.has_habits & ~lacking, routed, -1)
    for row, change in listed.items():
        was, now = leaves[:, numbers[row]].tolist()
        if was != now and min(was, now) >= 0:
            change["segments"] = [was, now]
            if change["cause"] in ("uses more", "uses less"):
                change["cause"] = "moved to another segment"


def days_of(dataset: Dataset) -> tuple[date, date]:
    """The first and the last day that its curves cover."""
    assert dataset.first_date
    assert dataset.last_date
    return dataset.first_date, dataset.last_date + timedelta(days_a_curve(dataset.schema) - 1)


def usual_since(dataset: Dataset) -> date:
    """The last three weeks, or fewer days where those would leave too short a past."""
    first, last = days_of(dataset)
    return max(last - timedelta(USUAL_DAYS_AFTER - 1), first + timedelta(FEWEST_DAYS_BEFORE))


def find_changes(
    dataset: Dataset, since: date, runner: Runner, tree: Tree | None = None
) -> Changes:
    """All of the dataset's meters, whatever the tree's filter is."""
    first, last = days_of(dataset)
    if not (earliest := first + timedelta(FEWEST_DAYS_BEFORE)) <= since <= last:
        raise InputError(
            f"Choose a date from {earliest} to {last}, not {since}. Meters are compared with at "
            f"least {FEWEST_DAYS_BEFORE} days before it."
        )
    first = max(first, since - timedelta(DAYS_BEFORE))
    span = Span(np.datetime64(first), (since - first).days, (last - first).days + 1)
    shards, schema = runner.reachable(dataset.shards), dataset.schema
    sample = runner.run(PeerSamplePass(schema, span), shards, 0.2).meters
    if sample is None or not len(sample.keys):
        raise InputError(
            f"No meter has enough readings in the weeks before {since} to compare with."
        )
    peers, chance = Peers.of(sample, span), chance_level(dataset.n_meters)
    can_move = tree and habits_of(tree) and keeps_meters_whole(tree)
    rules = replace(tree, grown=None, validation=None) if tree and can_move else None
    found = runner.run(ChangePass(schema, peers, chance, rules), shards, 1)
    found.rank()
    return {
        "first": str(first),
        "since": str(since),
        "last": str(last),
        "meters": found.meters,
        "new_meters": found.new_meters,
        "has_peers": peers.are_enough,
        "chance": round(chance, 2),
        "changes": found.changes,
    }
