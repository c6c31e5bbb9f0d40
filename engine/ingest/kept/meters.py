"""A row for each meter, which tells whether a few days of its readings can stand for them all.

An import judges a reading by its meter's whole history in two ways: it finds the step from runs of
stamps, and spikes from the meter's usual peak. A meter is *steady* if it has kept one step, and
nothing that it has read comes near to a spike. Its history then changes no verdict.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import polars as pl

from engine.dataset.slabs import BUCKET, Slab, StoredFile, buckets_of, by_bucket
from engine.ingest.ledger import ACCEPTED, IMPLAUSIBLE, REPLACED
from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.ingest.readings import plausibility
from engine.ingest.readings.curves import Curves, Intervals
from engine.ingest.readings.plausibility import is_code
from engine.ingest.readings.spill import Readings
from engine.ingest.readings.steps import SHORT_RUN, SURE_RUN
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# The usual peak is one of the largest MAX_OUTLIERS + 1 values. So it stays above the value of this
# rank, `rare_kw`, until as many readings again have been replaced.
RARE_RANK = 2 * plausibility.MAX_OUTLIERS + 1
# Sizes are counted in cells, each the first bits of a float32: 512 an octave from 1 W up.
CELL_SHIFT, FIRST_CELL, N_CELLS = 14, 117 * 512, 32 * 512
# These add up over a meter's curves.
SUMS = ("curves", "loaded_curves", "slots", "sum_kw")

# The usual peak is at least this. It is also at least `middle_kw`, the median, while `room` lasts.
LEAST_PEAK = pl.max_horizontal(
    pl.col("rare_kw") * (pl.col("replaced") < plausibility.MAX_OUTLIERS),
    pl.col("middle_kw") * (pl.col("room") > 0),
)
IS_QUIET = (pl.col("code_kw") <= plausibility.CODE_TIMES_OWN_PEAK * LEAST_PEAK) & (
    pl.col("highest_kw")
    <= pl.max_horizontal(plausibility.HOUSEHOLD_KW, plausibility.TIMES_OWN_PEAK * LEAST_PEAK)
)


def describe_meters(found: Intervals) -> pl.DataFrame:
    """What these readings show of each meter, as they are about to be judged."""
    line, readings = found.line, found.line.readings
    starts = readings.starts
    steps = _steps(starts, line.instant) * ~_depend_on_row_order(readings)
    measure = partial(_sizes, starts, readings.value, found.kwh, found.seconds, _near_codes())
    sizes = measure(line.status)
    # Any later reading may show whether these are codes.
    sizes[1, plausibility.series_with_stand_ins(readings)] = np.inf
    meters = readings.of_series("meter")
    firsts = np.flatnonzero(np.diff(meters, prepend=-1))
    highest, code, rare = (np.maximum.reduceat(each, firsts) for each in sizes[:3])
    main = np.lexsort((sizes[3], meters))[np.append(firsts[1:], len(meters)) - 1]
    step = np.minimum.reduceat(steps, firsts)
    least, most, usual = np.full(len(firsts), np.inf), np.zeros(len(firsts)), highest
    if highest.max() > plausibility.HOUSEHOLD_KW:
        # Whether these are spikes depends on the other meters.
        trial = replace(line, status=line.status.copy())
        plausibility.mark_implausible(trial, found.seconds, found.kwh, 0.0)
        at = np.flatnonzero(trial.status == IMPLAUSIBLE)
        kw = np.abs(found.kwh[at] * HOUR / found.seconds[at])
        at, kw = at[kw > plausibility.HOUSEHOLD_KW], kw[kw > plausibility.HOUSEHOLD_KW]
        np.minimum.at(least, readings.of("meter", at), kw)
        np.maximum.at(most, readings.of("meter", at), kw)
        usual = np.maximum.reduceat(measure(trial.status)[0], firsts) if len(at) else usual
    columns = {
        "meter": readings.meters,
        "series": np.diff(firsts, append=len(meters)),
        "step": step * (step == np.maximum.reduceat(steps, firsts)),
        # The largest that is no spike, which the usual peak cannot exceed.
        "plausible_kw": usual,
        **{"highest_kw": highest, "code_kw": code, "rare_kw": rare},
        **{"middle_kw": sizes[3][main], "room": sizes[4][main].astype(np.int64)},
        **{"replaced": np.zeros(len(firsts), np.int64), "least_spike": least, "most_spike": most},
    }
    return pl.DataFrame(columns)


def stamps_of(readings: Readings) -> dict[str, Array]:
    """Each meter's first and last stamp as written, which placing the readings may overwrite."""
    firsts = readings.starts[np.flatnonzero(np.diff(readings.of_series("meter"), prepend=-1))]
    ends = (("start", np.minimum), ("stop", np.maximum))
    return {name: end.reduceat(readings.seconds, firsts) for name, end in ends}


def sums_of(curves: Curves) -> dict[str, Array]:
    sizes = np.abs(curves.kw)
    filled = sizes >= 0
    totals = sizes.sum(axis=1, where=filled).astype(np.float64)
    parts = (np.ones(len(totals)), totals > 0, filled.sum(axis=1), totals)
    n_meters = len(curves.readings.meters)
    return {
        name: np.bincount(curves.meter, part, n_meters).astype(np.float64)
        for name, part in zip(SUMS, parts, strict=True)
    }


def keep_meters(folder: str, meters: pl.DataFrame, first: int, end: int) -> Slab:
    table = meters.to_arrow()
    table = table.append_column(BUCKET, [buckets_of(meters["meter"].to_arrow())])
    return Slab(StoredFile.of_table(folder, "meters", by_bucket(table), packed=True), first, end)


def _depend_on_row_order(readings: Readings) -> Array:
    """Which series are newest first, or have a midnight that was moved to the end of its day."""
    starts = readings.starts
    found: Array = readings.places(starts[:-1]) > readings.places(starts[1:] - 1)
    found[_moved(starts, readings.seconds)] = True
    return found


@kernel
def _moved(starts: Array, stamps: Array) -> Array:
    found = zeros(len(starts) - 1, np.bool_)
    for series in range(len(found)):
        own, falls = stamps[starts[series] : starts[series + 1]], 0
        for at in range(len(own) - 1):
            falls += own[np.uint64(at)] - own[np.uint64(at + 1)] > DAY // 2
        found[series] = falls > 0
    return found


@kernel
def _steps(starts: Array, instant: Array) -> Array:
    """Each series' one step, or 0 if some of its stamps could be taken for another."""
    steps = zeros(len(starts) - 1, np.int64)
    for series in range(len(steps)):
        times = instant[starts[series] : starts[series + 1]]
        step, lead = times[min(1, len(times) - 1)] - times[0], 0
        for at in range(len(times) - 1):
            lead += times[np.uint64(at + 1)] - times[np.uint64(at)] == step
        if lead == len(times) - 1:
            steps[series] = step if step and DAY % step == 0 else 0
            continue
        # Boyer and Moore's vote finds a distance that most have.
        lead = 0
        for at in range(1, len(times)):
            distance = times[at] - times[at - 1]
            if distance:
                step = step if lead else distance
                lead += 1 if distance == step else -1
        last = run = usual = others = 0
        for at in range(1, len(times)):
            distance = times[at] - times[at - 1]
            if distance == step:
                usual, last = usual + 1, step
            elif distance:
                run, last, others = run * (distance == last) + 1, distance, others + 1
                if run >= (SURE_RUN if distance > step else SHORT_RUN):
                    others = len(times)
        steps[series] = step if step and usual > 2 * others and DAY % step == 0 else 0
    return steps


@cache
def _near_codes() -> Array:
    """By cell, whether a number may be an error code. Few need the exact test."""
    codes = np.outer([*plausibility.CODES, 999], [1, 0.1, 0.01, 0.001]).ravel()
    near = np.zeros(2 ** (32 - CELL_SHIFT), bool)
    for slack in (1 - 1e-6, 1 + 1e-6):
        near[(codes * slack).astype(np.float32).view(np.int32) >> CELL_SHIFT] = True
    return near


@kernel
def _sizes(
    starts: Array, written: Array, kwh: Array, seconds: Array, near_codes: Array, status: Array
) -> Array:
    """By series: the largest kW, that of a code, the rare and the middle one, and the readings."""
    found = zeros((5, len(starts) - 1), np.float64)
    counts, floats = zeros(N_CELLS, np.int32), zeros(2, np.float32)
    bits = floats.view(np.int32)
    for series in range(len(starts) - 1):
        highest, present, top, bottom = 0.0, 0, 0, N_CELLS
        for position in range(starts[series], starts[series + 1]):
            at = np.uint64(position)
            if not seconds[at] or (status[at] != ACCEPTED and status[at] != REPLACED):
                continue
            kw = kwh[at] * HOUR / abs(seconds[at])
            highest = max(highest, abs(kw))
            if status[at] == REPLACED:
                continue
            floats[0], floats[1], present = abs(kw), abs(written[at]), present + 1
            if near_codes[np.uint32(bits[1]) >> CELL_SHIFT] and is_code(written[at]):
                found[1, series] = max(found[1, series], kw if kw >= 0 else np.inf)
                continue
            cell = min((bits[0] >> CELL_SHIFT) - FIRST_CELL, N_CELLS - 1)
            if cell > 0:
                counts[np.uint64(cell)] += 1
                top, bottom = max(top, cell), min(bottom, cell)
        distinct = above = 0
        for cell in range(top, bottom - 1, -1):
            if counts[cell]:
                # The cell's lower edge, less what a float32 may have been rounded up by.
                bits[0] = ((cell + FIRST_CELL) << CELL_SHIFT) - 1
                distinct += 1
                if distinct == RARE_RANK:
                    found[2, series] = floats[0]
                if 2 * above <= present < 2 * (above + counts[cell]):
                    found[3, series] = floats[0]
                above, counts[cell] = above + counts[cell], 0
        found[0, series], found[4, series] = highest, present
    return found


@dataclass
class SpikeBounds:
    """Enough of all meters to tell whether the median meter's peak can have changed a verdict."""

    least_spike: float = np.inf
    most_spike: float = 0.0
    # By power of two: the meters whose usual peak is at least it; those that have such a peak,
    # and no reading beyond it; and the series of all that have no reading beyond it.
    above: Counter[float] = field(default_factory=Counter)
    below: Counter[float] = field(default_factory=Counter)
    series: Counter[float] = field(default_factory=Counter)

    def add(self, meters: pl.DataFrame) -> None:
        meters = meters.filter(pl.col("plausible_kw") > 0)
        least = meters.select(LEAST_PEAK).to_series().to_numpy()
        tops = np.exp2(np.ceil(np.log2(meters["plausible_kw"].to_numpy())))
        own = SpikeBounds(
            meters["least_spike"].to_numpy().min(initial=np.inf),
            meters["most_spike"].to_numpy().max(initial=0.0),
            Counter(np.exp2(np.floor(np.log2(least[least > 0]))).tolist()),
            Counter(tops[least > 0].tolist()),
            Counter(tops.repeat(meters["series"].to_numpy()).tolist()),
        )
        self.merge(own)

    def merge(self, other: "SpikeBounds") -> None:
        self.least_spike = min(self.least_spike, other.least_spike)
        self.most_spike = max(self.most_spike, other.most_spike)
        self.above += other.above
        self.below += other.below
        self.series += other.series

    def median_peaks(self) -> tuple[float, float]:
        """The least and the most that the median meter's peak can be."""

        def count(counts: Counter[float], low: float, high: float) -> int:
            return sum(n for kw, n in counts.items() if low <= kw <= high)

        lows = [kw for kw in self.above if 2 * count(self.above, kw, np.inf) > self.series.total()]
        highs = [
            kw for kw in self.below if count(self.below, 0, kw) > count(self.series, 2 * kw, np.inf)
        ]
        return max(lows, default=0), min(highs, default=np.inf)

    def agree(self, *median_peaks: float) -> bool:
        """Whether these median peaks, and all between them, make spikes of the same readings."""
        low, high = (plausibility.TIMES_MEDIAN_PEAK * end(median_peaks) for end in (min, max))
        return low == high or self.most_spike <= low or self.least_spike > high
