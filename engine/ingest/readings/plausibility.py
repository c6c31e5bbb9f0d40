"""Find readings that no meter of the population could have measured: error codes and spikes.

A reading is judged against its meter's usual peak. That peak is found among distinct values, so
a code does not become usual by being repeated for hours.
"""

from collections import Counter

import numpy as np

from engine.ingest.ledger import ACCEPTED, IMPLAUSIBLE
from engine.ingest.parsing.timestamps import HOUR
from engine.ingest.readings.clocks import Timeline
from engine.ingest.readings.spill import Readings
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# A spike exceeds all three: so many times its meter's usual peak, so many times the median
# meter's, and more kW than a home's connection delivers. A vacant home's kettle passes the first.
TIMES_OWN_PEAK, TIMES_MEDIAN_PEAK, HOUSEHOLD_KW = 30, 10, 50.0
# A number that meters and databases use as an error code needs only to stand out this much.
CODE_TIMES_OWN_PEAK = 3
# These are all nines, or the ends of integer registers. They may come with up to three decimals.
CODES = (
    *(10**digits - 1 for digits in range(4, 13)),
    *(2**bits - less for bits in (15, 31) for less in (0, 1)),
    *(2**bits - 1 for bits in (16, 24, 32)),
)
# Databases write these for a missing value. They are also ordinary exports, so they count as codes
# only in a series that has no other negative number, and so many distinct fractions.
STAND_INS, MIN_FRACTIONS = (-1, -9), 20
# The usual peak ignores one distinct value for so many readings, within the bounds below.
READINGS_AN_OUTLIER = 500
MIN_OUTLIERS, MAX_OUTLIERS, MAX_OUTLIER_SHARE = 5, 200, 0.25
# Fewer readings do not show what is usual, so none of them is taken for a spike.
MIN_READINGS = 20


def count_peaks(line: Timeline, seconds: Array, kwh: Array) -> Counter[float]:
    """Count the series by their usual peak in kW, rounded so that the counts stay few."""
    readings = line.readings
    peaks = _usual_peaks(readings.starts, readings.value, kwh, seconds, line.status)[0]
    return Counter(np.exp2(np.round(4 * np.log2(peaks[peaks > 0])) / 4).tolist())


def median_peak(peaks: Counter[float]) -> float:
    passed = 0
    for peak, count in sorted(peaks.items()):
        if 2 * (passed := passed + count) > peaks.total():
            return peak
    return 0.0


def mark_implausible(line: Timeline, seconds: Array, kwh: Array, median_peak_kw: float) -> None:
    starts, written = line.readings.starts, line.readings.value
    peaks, lowest, highest = _usual_peaks(starts, written, kwh, seconds, line.status)
    # A register that is seldom used may carry as much as the meter's others.
    meters = line.readings.of_series("meter")
    peaks = np.maximum.reduceat(peaks, np.flatnonzero(np.diff(meters, prepend=-1)))[meters]
    anywhere = max(HOUSEHOLD_KW, TIMES_MEDIAN_PEAK * median_peak_kw)
    spike_kw = np.maximum(anywhere, TIMES_OWN_PEAK * peaks)
    code_kw = np.where(peaks > 0, CODE_TIMES_OWN_PEAK * peaks, anywhere)
    for series in np.flatnonzero(highest > spike_kw).tolist():
        own = slice(starts[series], starts[series + 1])
        limits = (spike_kw[series], CODE_TIMES_OWN_PEAK * lowest[series], code_kw[series])
        _mark(written[own], kwh[own], seconds[own], line.status[own], *limits)
    for series in series_with_stand_ins(line.readings).tolist():
        own = slice(starts[series], starts[series + 1])
        values, status = written[own], line.status[own]
        if len(np.unique(values[(values % 1 > 0) & (status == ACCEPTED)])) >= MIN_FRACTIONS:
            status[(values < 0) & (status == ACCEPTED)] = IMPLAUSIBLE


def series_with_stand_ins(readings: Readings) -> Array:
    """The series that have negative numbers, all of which may stand for a missing value."""
    negative = np.flatnonzero(readings.value < 0)
    series, may_be = readings.of("series", negative), np.isin(readings.value[negative], STAND_INS)
    return np.setdiff1d(series[may_be], series[~may_be])


@kernel
def _mark(
    written: Array, kwh: Array, seconds: Array, status: Array, spike: float, low: float, high: float
) -> None:
    """Mark any reading beyond `spike` kW, and a code outside the range from `low` to `high`."""
    for at in range(len(kwh)):
        if status[at] == ACCEPTED and seconds[at]:
            kw = kwh[at] * HOUR / abs(seconds[at])
            if abs(kw) > spike or (not low <= kw <= high and is_code(written[at])):
                status[at] = IMPLAUSIBLE


@kernel
def _usual_peaks(
    starts: Array, written: Array, kwh: Array, seconds: Array, status: Array
) -> tuple[Array, Array, Array]:
    """Find each series' usual peak in either direction, its lowest kW or 0, and its largest size.

    Codes count only towards the last, which is infinite if one of them stands out.
    """
    n_series = len(starts) - 1
    peaks, lowest, highest = (
        zeros(n_series, np.float64),
        zeros(n_series, np.float64),
        zeros(n_series, np.float64),
    )
    # The largest distinct sizes so far, falling, and how often each has come.
    top, counts = zeros(MAX_OUTLIERS + 1, np.float64), zeros(MAX_OUTLIERS + 1, np.int64)
    for series in range(len(peaks)):
        length = starts[series + 1] - starts[series]
        last = min(MAX_OUTLIERS, max(MIN_OUTLIERS, length // READINGS_AN_OUTLIER))
        top[:], counts[:], filled, present = 0.0, 0, 0, 0
        for at in range(starts[series], starts[series + 1]):
            if status[at] != ACCEPTED or not seconds[at]:
                continue
            kw, present = kwh[at] * HOUR / abs(seconds[at]), present + 1
            if kw < lowest[series]:
                if is_code(written[at]):
                    highest[series] = np.inf
                else:
                    lowest[series] = kw
            if abs(kw) <= top[last]:
                continue
            place = filled
            while place and abs(kw) >= top[place - 1]:
                place -= 1
            if abs(kw) == top[place]:
                counts[place] += 1
            elif is_code(written[at]):
                highest[series] = np.inf
            else:
                for moved in range(min(filled, last), place, -1):
                    top[moved], counts[moved] = top[moved - 1], counts[moved - 1]
                top[place], counts[place], filled = abs(kw), 1, min(filled, last) + 1
        rank, ignored = 0, counts[0]
        while rank < last and present >= MIN_READINGS and ignored <= MAX_OUTLIER_SHARE * present:
            rank += 1
            ignored += counts[rank]
        peaks[series], highest[series] = top[rank], max(highest[series], top[0])
    return peaks, lowest, highest


@kernel
def is_code(written: float) -> bool:
    size = abs(written)
    if size < 9.99:
        return False
    for scale in (1.0, 10.0, 100.0, 1000.0):
        for code in CODES:
            # The tolerance is that of a code which was stored as a 32-bit float.
            if abs(size * scale - code) <= 1e-7 * code:
                return True
    return size == 999
