"""How far each meter has left its own past, in units of what chance would do."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from engine.analysis.changes.hours import HOURS, day_mean, from_each_day, zeroed
from engine.analysis.changes.peers import KNEE, Levels, Peers
from engine.jit import Array

# About how many ways a meter has of seeming to change: windows, first days, and up or down.
WAYS = 10_000
# Levels are taken to vary by at least this from day to day, and by at least this for good.
LEAST_NOISE, LEAST_WANDER = 0.05, 0.02
# A meter's own response to the weather is half believed if that moved its peers by this.
TELLING_WEATHER = 0.25
# A shift must have lasted the first of these days, and counts in full after the second. More days
# add no weight, as the seasons then move meters further than their past can tell.
FEWEST_DAYS, LASTING_DAYS = 5, 21
# A block stands above the windows this many hours on each side, by more than this many deviations.
FLANK, BLOCK_EDGE = 4, 1.5
# Blocks are taken to vary by at least this share of the meter's mean load.
LEAST_BLOCK_NOISE = 0.2
FEWEST_BLOCKS = 3
# How far a whole day's level often is above the expected one.
USUAL_LIFT = 0.35
# The mean and the deviation of a day's excess over that edge, in load that has not changed.
USUAL_EXCESS, EXCESS_NOISE = 0.1, 0.58


def chance_level(n_meters: int) -> float:
    """The score that the luckiest of this many unchanged meters would seldom reach."""
    return sqrt(2 * log(WAYS * n_meters))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The best of one test's windows, for each meter."""

    # Negative for a fall.
    scores: Array
    windows: Array
    # (meters, days): the values in that window, which tell when it began.
    days: Array

    @classmethod
    def best_of(cls, scores: Array, values: Array) -> "Evidence":
        """`scores` are by meter, first day and window."""
        flat, meters = zeroed(scores).reshape(len(scores), -1), np.arange(len(scores))
        best = np.abs(flat).argmax(axis=1)
        windows = best % scores.shape[2]
        return cls(flat[meters, best], windows, values[meters, :, windows])


def weigh(own: Levels, peers: Peers, like: Array) -> tuple[Evidence, Evidence]:
    """For a lasting shift of the load in some window, and for a new block on some of the days."""
    before = peers.span.before
    theirs = peers.moves[like]
    # Some meters follow the weather more than their peers do, which only a varied past can tell.
    past, own_past = theirs[:, :before], zeroed(own.moves[:, :before])
    slopes = ((own_past - past) * past).mean(axis=(1, 2))
    slopes /= (past**2).mean(axis=(1, 2)) + TELLING_WEATHER**2
    residuals = own.moves - theirs * (1 + slopes).clip(0, 2.5)[:, None, None]
    residuals -= day_mean(residuals[:, :before])
    levels, short = own.levels[..., :HOURS], residuals[..., :HOURS]
    # What lifts most of a day is no block.
    lift = (np.sort(zeroed(short))[..., HOURS // 2, None] - USUAL_LIFT).clip(min=0)
    extra = KNEE * (np.sinh(levels - lift * np.sign(levels)) - np.sinh(levels - short))
    shift = _shift(residuals, own.moves[:, before:], peers.spreads[like], before)
    return shift, _blocks(extra, before)


def _shift(residuals: Array, moves: Array, spreads: Array, before: int) -> Evidence:
    past, after = residuals[:, :before], residuals[:, before:]
    variance = day_mean(past**2) + LEAST_NOISE**2
    # Days that follow each other are alike, so they count as fewer.
    alike = zeroed(day_mean(past[:, 1:] * past[:, :-1]) / variance)
    alike = ((alike + alike.mean(axis=2, keepdims=True)) / 2).clip(0.2, 0.8)
    # One wild day must not pass for a shift.
    reach = 6 * np.sqrt(variance)
    tamed, counts = zeroed(reach * np.arcsinh(after / reach)), from_each_day(~np.isnan(after))
    n_days = np.where(counts >= FEWEST_DAYS, counts, np.nan)
    shifts = from_each_day(tamed) / n_days
    n_past = (~np.isnan(past)).sum(axis=1, keepdims=True, dtype=np.float32).clip(min=1)
    own = variance * (1 + alike) / (1 - alike) * (1 / n_days.clip(max=LASTING_DAYS) + 1 / n_past)
    noise = np.sqrt((2 * own + spreads**2) / 3 + LEAST_WANDER**2)
    # A meter that stayed as it was has not changed, whatever its peers did.
    most = 5 * from_each_day(zeroed(moves)) / n_days
    shifts = shifts.clip(np.minimum(most, 0), np.maximum(most, 0))
    # What is over is no change, so the last days must show about half of the shift.
    totals = from_each_day(zeroed(after))
    lately = (zeroed(after) * (counts <= FEWEST_DAYS)).sum(axis=1, keepdims=True) / FEWEST_DAYS
    shifts *= np.square((2 * lately * n_days / np.where(totals, totals, np.nan)).clip(0, 1))
    lasted = np.sqrt(np.minimum(n_days / min(LASTING_DAYS, after.shape[1]), 1))
    return Evidence.best_of(shifts / noise * lasted, residuals)


def _blocks(extra: Array, before: int) -> Evidence:
    """`extra` is the load beyond the expected in each short window, over the meter's mean."""
    flanks = (np.roll(extra, FLANK, axis=2) + np.roll(extra, -FLANK, axis=2)) / 2
    heights = extra - flanks.clip(min=0)
    heights -= day_mean(heights[:, :before])
    variance = day_mean(heights[:, :before] ** 2)
    # A block that it always had, such as a storage heater's, may spread to the hours beside it.
    beside = np.mean([np.roll(variance, hours, axis=2) for hours in range(-2, 3)], axis=0)
    noise = np.sqrt(np.fmax(variance, beside) + LEAST_BLOCK_NOISE**2)
    excess = 10 * np.log1p((heights / noise - BLOCK_EDGE).clip(min=0) / 10)
    usual = day_mean(excess[:, :before]).clip(min=USUAL_EXCESS)
    # A block counts for no more than the third highest of the last days, so it must keep coming.
    recent = zeroed(excess[:, before:][:, -LASTING_DAYS:])
    if recent.shape[1] >= FEWEST_BLOCKS:
        excess = np.minimum(excess, np.sort(recent, axis=1)[:, -FEWEST_BLOCKS, None])
    else:
        excess *= 0
    after = excess[:, before:]
    n_days = from_each_day(~np.isnan(after)).clip(min=LASTING_DAYS)
    rates = from_each_day(zeroed(after - usual)).clip(min=0) / n_days
    return Evidence.best_of(rates * sqrt(LASTING_DAYS) / EXCESS_NOISE, excess)


def first_day(values: Array, sign: float, before: int) -> int:
    """Where one step of this sign fits best. One within the past must fit clearly better."""
    days = np.flatnonzero(~np.isnan(values))
    known, earlier = values[days] - values[days].mean(), np.arange(1, len(days))
    fits = -sign * known.cumsum()[:-1] / np.sqrt(earlier * earlier[::-1])
    return int(days[1:][(fits * np.where(days[1:] < before, 0.95, 1)).argmax()])


def final_runs(flags: Array) -> tuple[Array, Array]:
    """For each meter: how many of the last days are flagged, and the longest run before those."""
    days = np.arange(1, flags.shape[1] + 1)
    runs = days - np.maximum.accumulate(np.where(flags, 0, days), axis=1)
    final = runs[:, -1]
    return final, np.where(days <= len(days) - final[:, None], runs, 0).max(axis=1)
