"""The effect of a trial or of events: a difference in differences, with an interval by meter.

The trial's meters are expected to have changed in the same ratio as other meters of their size.
Those who join are often larger, and large users follow the seasons differently.
"""

from dataclasses import dataclass

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.confidence import t_95
from engine.analysis.decisions.whole_meters import MeterReader, Meters
from engine.analysis.segmented import KeyedSums, TreeData, keeps_meters_whole, ratio
from engine.backends.base import MergingPass
from engine.dataset import Attribute, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.intrinsics import zeros
from engine.jit import Array, check_indices, check_shape, frozen, kernel
from engine.tree.storage import curve_to_list

TRIAL, OTHERS, NEITHER = 0, 1, -1
# The days before are EARLY or LATE. The check for drift takes LATE for the days after.
EARLY, LATE, AFTER, UNUSED = 0, 1, 2, -1
DAYS_BEFORE_AN_EVENT = 28
# Sizes go in steps of 19%, which are joined until a class has enough of the other meters.
STEPS_AN_OCTAVE, SIZES, LEAST_IN_A_CLASS = 4, 256, 10
# The jackknife leaves out one of these random parts of the meters at a time.
PARTS = 100
# An interval or a drift is told from zero only beyond the rounding of the readings.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Trial:
    attribute: Attribute
    # The position of the trial's level, or its value if the attribute is a number.
    value: float
    since: np.datetime64 | None
    events: Array
    # The share of each slot that is in the hours.
    hours: Array

    def groups(self, meters: Meters) -> Array:
        """A list of those who joined leaves the others blank. Otherwise a blank is in neither."""
        values = meters.firsts.column(self.attribute)
        is_blank = np.isnan(values) if self.attribute.kind == "numeric" else values < 0
        rest = np.where(is_blank & (len(self.attribute.levels) != 1), NEITHER, OTHERS)
        return np.where(meters.weights > 0, np.where(values == self.value, TRIAL, rest), NEITHER)

    def periods(self, dates: Array, is_compared: Array) -> Array:
        if self.since is not None:
            after, before = dates >= self.since, dates < self.since
            late = before & (is_compared.cumsum() > (before & is_compared).sum() / 2)
        else:
            ahead, after = (self.events[:, None] - dates).astype(int), np.isin(dates, self.events)
            alike = (weekday_numbers(self.events) < 5)[:, None] == (weekday_numbers(dates) < 5)
            before = (alike & (ahead > 0) & (ahead <= DAYS_BEFORE_AN_EVENT)).any(axis=0) & ~after
            late = before & (ahead == 7).any(axis=0)
        return np.select([~is_compared, after, late, before], [UNUSED, AFTER, LATE, EARLY], UNUSED)


class Estimate(TypedDict):
    """A share of the load that was expected, and kW a meter, each with its 95% interval."""

    effect: float | None
    low: float | None
    high: float | None
    kw: float | None
    low_kw: float | None
    high_kw: float | None


class SegmentEffect(Estimate):
    node: int
    meters: list[int]


class Effect(Estimate):
    # Here and below, the trial comes first and the others second.
    meters: list[int]
    meters_left_out: int
    days_before: int
    days_after: int
    # The false effect within the days before, if there are enough of them.
    drift: Estimate | None
    slots: list[Estimate]
    segments: list[SegmentEffect]
    # Mean kW a meter: by slot, and in the hours of each date.
    before_kw: list[list[float | None]]
    after_kw: list[list[float | None]]
    dates: list[str]
    daily_kw: list[list[float | None]]


@dataclass(frozen=True, eq=False)
class TrialPass(MergingPass):
    reader: MeterReader
    trial: Trial
    # Every day from the dataset's first to its last.
    dates: Array

    def read(self, source: ShardSource) -> tuple[Meters, Array, Array, Array]:
        """The meters, their groups, the curves, and the positions of their dates."""
        meters = self.reader.read(source)
        shard = meters.shard
        assert shard.dates is not None
        assert shard.curves is not None
        days = (shard.dates - self.dates[0]).astype(np.int64)
        check_indices("dates", days, len(self.dates))
        check_shape("curves", shard.curves, len(days), len(self.trial.hours))
        return meters, self.trial.groups(meters), frozen(shard.curves), days


@dataclass(frozen=True, eq=False)
class DailyPass(TrialPass):
    """The sums of `_add_days`, and the meters of each group and of neither."""

    stage = "Following both groups date by date"

    def start(self) -> tuple[Array, Array]:
        return np.zeros((2, len(self.dates), 5, len(self.trial.hours))), np.zeros(3, int)

    def add(self, sums: tuple[Array, Array], source: ShardSource) -> None:
        meters, groups, curves, days = self.read(source)
        _add_days(sums[0], curves, days, meters.starts, groups, meters.weights)
        np.add.at(sums[1], groups, 1)


@dataclass(frozen=True, eq=False)
class BeforeAndAfterPass(TrialPass):
    """Sums by scope, group, size and part, of meters, weight, load before and load after.

    The first sums have a column for each slot. The second have one for the hours, and their scopes
    are the whole tree, the check for drift, and then each segment.
    """

    periods: Array
    # (dates, points): how high the other meters' load is. It is 0 where nothing is compared.
    index: Array
    stage = "Comparing each meter with its own past"

    def start(self) -> tuple[KeyedSums, KeyedSums]:
        return KeyedSums(), KeyedSums()

    def add(self, sums: tuple[KeyedSums, KeyedSums], source: ShardSource) -> None:
        meters, groups, curves, days = self.read(source)
        own = _period_sums(curves, days, meters.starts, self.periods, self.index)
        parts = (meters.firsts.meter_keys() % np.uint64(PARTS)).astype(np.int64)

        def mean_kw(periods: list[int], slots: Array) -> Array:
            """A meter's gaps are taken to follow the other meters' load."""
            index = self.index[np.isin(self.periods, periods)]
            usual = ratio(index.sum(axis=0) @ slots, (index > 0).sum(axis=0) @ slots)
            kw, expected = own[:, periods].sum(axis=1).transpose(1, 0, 2) @ slots
            loads: Array = ratio(kw, expected) * usual
            return loads

        def add(to: KeyedSums, scope: Array | int, first: list[int], then: int, at: Array) -> None:
            before, after = mean_kw(first, at), mean_kw([then], at)
            size = np.abs(np.nan_to_num(mean_kw(first, np.ones_like(hours))[:, 0])).clip(min=1e-9)
            steps = (np.log2(size) * STEPS_AN_OCTAVE + SIZES // 2).clip(0, SIZES - 1).astype(int)
            known = np.isfinite(before + after) & (groups != NEITHER)[:, None]
            weights, chosen = known * meters.weights[:, None], known.any(axis=1)
            values = known, weights, *(weights * np.nan_to_num(kw) for kw in (before, after))
            all_keys = ((scope * 2 + groups) * SIZES + steps) * PARTS + parts
            keys, cells = np.unique(all_keys[chosen], return_inverse=True)
            totals = np.zeros((len(keys), 4, at.shape[1]))
            np.add.at(totals, cells, np.stack(values, axis=1)[chosen])
            to.add(keys, totals)

        hours = self.trial.hours[:, None]
        add(sums[0], 0, [EARLY, LATE], AFTER, np.eye(len(hours)))
        add(sums[1], 0, [EARLY, LATE], AFTER, hours)
        add(sums[1], 1, [EARLY], LATE, hours)
        add(sums[1], 2 + meters.segments.astype(np.int64), [EARLY, LATE], AFTER, hours)


def find_effect(data: TreeData, trial: Trial, dates: Array, runner: Runner) -> Effect:
    """Groups below the tree's `min_meters` are refused, as are the times at which they are."""
    reader, shards = MeterReader.of(data), runner.reachable(data.shards)
    floor = data.tree.settings.min_meters or 1
    daily, n_meters = runner.run(DailyPass(reader, trial, dates), shards, 0.5)
    _refuse_small(n_meters[:2], floor, "")
    readings, weights, kw, absolute, sizes = np.moveaxis(daily, 2, 0)
    compared = (readings >= floor).all(axis=0)
    is_compared = compared @ trial.hours > 0
    periods = trial.periods(dates, is_compared)
    before, after = np.isin(periods, (EARLY, LATE)), periods == AFTER
    _refuse_missing_days(trial, dates[is_compared], before, after)
    index = np.where(compared, np.nan_to_num(ratio(absolute, sizes)[OTHERS]).clip(min=1e-9), 0)
    by_slot, in_hours = runner.run(
        BeforeAndAfterPass(reader, trial, dates, periods, index), shards, 1
    )

    (whole,), meters = _estimates(in_hours, 0, floor)
    _refuse_small(meters, floor, " with readings both before and after")
    if whole["effect"] is None:
        raise InputError("The groups draw no load in these hours, so there is no share to give.")
    (drift,), _ = _estimates(in_hours, 1, floor)
    leaves = data.tree.leaves if keeps_meters_whole(data.tree) else []
    segments: list[SegmentEffect] = []
    for at, leaf in enumerate(leaves if len(leaves) > 1 else []):
        (own,), counts = _estimates(in_hours, 2 + at, floor)
        segments.append({**own, "node": leaf.id, "meters": counts.tolist()})
    means = np.where(compared, np.nan_to_num(ratio(kw, weights)), 0)

    def curves(days: Array) -> list[list[float | None]]:
        return list(map(curve_to_list, ratio(means[:, days].sum(1), compared[days].sum(0))))

    first, last = np.flatnonzero(periods != UNUSED)[[0, -1]]
    by_date = ratio(means @ trial.hours, compared @ trial.hours)[:, first : last + 1]
    return {
        **whole,
        "meters": meters.tolist(),
        "meters_left_out": int(n_meters.sum() - meters.sum()),
        "days_before": int(before.sum()),
        "days_after": int(after.sum()),
        "drift": None if drift["low"] is None else drift,
        "slots": _estimates(by_slot, 0, floor)[0],
        "segments": segments,
        "before_kw": curves(before),
        "after_kw": curves(after),
        "dates": dates[first : last + 1].astype(str).tolist(),
        "daily_kw": list(map(curve_to_list, by_date)),
    }


def is_clear(estimate: Estimate) -> bool:
    """Whether its interval leaves out zero."""
    low, high = estimate["low"], estimate["high"]
    return low is not None and high is not None and (low > ROUNDING or high < -ROUNDING)


def _refuse_small(meters: Array, floor: int, which: str) -> None:
    for name, count in zip(("trial group", "group of others"), meters, strict=True):
        if count < floor:
            size = f"fewer than {floor} meters" if count else "no meters"
            why = ", the least that this tree shows" * bool(count)
            raise InputError(f"The {name} has {size}{which}{why}.")


def _refuse_missing_days(trial: Trial, dates: Array, before: Array, after: Array) -> None:
    if not len(dates):
        raise InputError("There is no date on which both groups have readings in these hours.")
    span = f"Both groups have readings from {dates[0]} to {dates[-1]}."
    if len(unread := np.setdiff1d(trial.events, dates)):
        raise InputError(f"There are no readings to compare on the event day {unread[0]}. {span}")
    start = "the events" if trial.since is None else trial.since
    if not before.any():
        raise InputError(f"There are no days before {start} to compare with. {span}")
    if not after.any():
        raise InputError(f"There are no days from {start} on. {span}")


def _estimates(found: KeyedSums, scope: int, floor: int) -> tuple[list[Estimate], Array]:
    """For each column of one scope, and the meters of its two groups."""
    rest, parts = np.divmod(found.keys, PARTS)
    own = rest // (2 * SIZES) == scope
    groups, sizes = np.divmod(rest[own] % (2 * SIZES), SIZES)
    n_columns = found.sums.shape[-1] or 1
    values = found.sums.reshape(-1, 4, n_columns)[own]
    others = np.bincount(sizes, values[:, 0].max(axis=1) * (groups == OTHERS), SIZES)
    classes = _size_classes(others)
    sums = np.zeros((PARTS, 2, classes[-1] + 1, 4, n_columns))
    np.add.at(sums, (parts[own], groups, classes[sizes]), values)
    total = sums.sum(axis=0)
    meters = total[:, :, 0].sum(axis=1)
    # (parts, groups, columns): whether leaving the part out takes any meter from the group.
    holds = sums[:, :, :, 0].sum(axis=2) > 0
    used, degrees = holds.any(axis=1), holds.sum(axis=0).min(axis=0) - 1
    n_parts = used.sum(axis=0).clip(min=1)
    middle, without = _contrast(total), np.where(used, _contrast(total - sums), 0)
    deviations = used * (without - without.sum(axis=1, keepdims=True) / n_parts)
    margin = t_95(degrees) * np.sqrt((deviations**2).sum(axis=1) * (n_parts - 1) / n_parts)
    middle[:, meters.min(axis=0) < floor] = np.nan
    rows = np.stack((middle, middle - margin, middle + margin), axis=1).reshape(6, -1).T
    estimates: list[Estimate] = [
        {"effect": a, "low": b, "high": c, "kw": d, "low_kw": e, "high_kw": f}
        for a, b, c, d, e, f in map(curve_to_list, rows)
    ]
    return estimates, meters.max(axis=1).astype(int)


def _size_classes(others: Array) -> Array:
    """Each size's class. They are filled from the largest size down, where most of the load is."""
    classes, number, held = np.zeros(SIZES, int), 0, 0
    for size in range(SIZES - 1, -1, -1):
        classes[size], held = number, held + others[size]
        if held >= LEAST_IN_A_CLASS and others[:size].sum() >= LEAST_IN_A_CLASS:
            number, held = number + 1, 0
    return number - classes


def _contrast(sums: Array) -> Array:
    """The share and the kW, from (..., groups, classes, sums, columns)."""
    _, weights, before, after = np.moveaxis(sums, (-2, -4), (0, 1))
    pooled = ratio(after[OTHERS].sum(-2, keepdims=True), before[OTHERS].sum(-2, keepdims=True))
    # A class whose other meters drew next to nothing gives no ratio of its own.
    has_ratio = before[OTHERS] > np.abs(before[TRIAL]) / 100
    change = np.where(has_ratio, ratio(after[OTHERS], before[OTHERS]), pooled)
    expected, metered = (before[TRIAL] * change).sum(axis=-2), after[TRIAL].sum(axis=-2)
    kw = ratio(metered - expected, weights[TRIAL].sum(axis=-2))
    return np.array([ratio(metered, expected) - 1, kw])


@kernel
def _add_days(
    sums: Array, curves: Array, days: Array, starts: Array, groups: Array, weights: Array
) -> None:
    """By group, date and slot: readings, weight, kW, absolute kW, and the sizes of those read."""
    points = curves.shape[1]
    for meter in range(len(groups)):
        if groups[meter] == NEITHER:
            continue
        totals, counts, weight = (
            zeros(points, np.float64),
            zeros(points, np.float64),
            weights[meter],
        )
        for row in range(starts[meter], starts[meter + 1]):
            curve = curves[row]
            for slot in range(points):
                is_read = curve[slot] == curve[slot]
                totals[slot] += abs(curve[slot]) if is_read else 0.0
                counts[slot] += 1.0 if is_read else 0.0
        size = weight * totals.sum() / max(counts.sum(), 1.0)
        for row in range(starts[meter], starts[meter + 1]):
            curve, own = curves[row], sums[groups[meter], days[row]]
            for slot in range(points):
                read = 1.0 if curve[slot] == curve[slot] else 0.0
                kw = weight * curve[slot] if read else 0.0
                own[0, slot] += read
                own[1, slot] += read * weight
                own[2, slot] += kw
                own[3, slot] += abs(kw)
                own[4, slot] += read * size


@kernel
def _period_sums(curves: Array, days: Array, starts: Array, periods: Array, index: Array) -> Array:
    """(meters, periods, 2, points): its kW, and the index at the times of its readings."""
    sums = zeros((len(starts) - 1, 3, 2, curves.shape[1]), np.float64)
    for meter in range(len(sums)):
        for row in range(starts[meter], starts[meter + 1]):
            if periods[days[row]] != UNUSED:
                curve, usual = curves[row], index[days[row]]
                own = sums[meter, periods[days[row]]]
                for slot in range(len(curve)):
                    counts = (curve[slot] == curve[slot]) & (usual[slot] > 0)
                    own[0, slot] += curve[slot] if counts else 0.0
                    own[1, slot] += usual[slot] if counts else 0.0
    return sums
