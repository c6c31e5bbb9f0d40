"""Mend the ways in which exports write a stamp that is not the reading's time."""

import numpy as np
import polars as pl

from engine.ingest.parsing.timestamps import DAY, HOUR
from engine.ingest.parsing.zones import Zone
from engine.ingest.readings.spill import Readings
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# A day with fewer readings could be in such an order by chance.
MIN_READINGS_A_DAY = 8


def closing_midnights(readings: Readings) -> Array:
    """Find each 00:00 that closes its day yet keeps that day's date, in readings sorted by time.

    Only the order of the rows shows it: such a row stands beside the day's last, not its first.
    """
    at_midnight = np.flatnonzero(readings.seconds % DAY == 0)
    places = readings.places(np.arange(len(readings)))
    fits = _stand_at_the_end(at_midnight, readings.seconds, places)
    # Days with gaps cannot show it, so each series follows the majority of its midnights.
    series = readings.of("series", at_midnight)
    closing: Array = at_midnight[(2 * np.bincount(series, fits) > np.bincount(series))[series]]
    return closing


@kernel
def _stand_at_the_end(midnights: Array, walls: Array, places: Array) -> Array:
    fits = zeros(len(midnights), np.bool_)
    for number, at in enumerate(midnights):
        last = at + 1
        if last + MIN_READINGS_A_DAY > len(walls):
            continue
        forward = np.sign(places[last + 1] - places[last])
        while (
            last + 1 < len(walls)
            and walls[last] <= walls[last + 1] < walls[at] + DAY
            and forward * (places[last + 1] - places[last]) > 0
        ):
            last += 1
        is_whole = walls[at] + DAY - walls[last] == walls[at + 1] - walls[at]
        is_long = last - at >= MIN_READINGS_A_DAY
        beyond = forward * (places[at] - places[last])
        # Where whole days come in another order, a true midnight stands by the day before.
        is_apart = at == 0 or beyond < abs(places[at] - places[at - 1])
        fits[number] = is_whole and is_long and beyond > 0 and is_apart
    return fits


def misnumbered_hours(readings: Readings, at: Array, walls: Array, zone: Zone) -> Array:
    """The seconds by which hours must move that are numbered by their end on the new clock.

    Where 02:00 is skipped or repeated, such days run 1, 3, 4 or 1, 2, 2, 3. The hours are those
    `at` the readings of days on which the clocks change, and `walls` are their supposed starts.
    """
    change = np.searchsorted(zone.windows[0], walls // DAY * DAY)
    hours = pl.DataFrame(
        {
            "series": readings.of("series", at),
            "source": readings.of("source", at),
            "change": change,
            "forward": zone.after[change] > zone.before[change],
            "late": walls - zone.windows[0][change],
            "place": readings.places(at),
        }
    )
    forward, place, day = pl.col("forward"), pl.col("place"), ("series", "source", "change")
    before, within = pl.col("late") == -HOUR, pl.col("late") == 0
    apart = (place - place.filter(within).first()).abs()
    is_second = (before.sum() == 2) & (within.sum() == 1) & (apart == apart.filter(before).min())
    moves = (
        pl.when(forward & within & ~before.any().over(day))
        .then(-HOUR)
        .when(~forward & before & is_second.over(day))
        .then(HOUR)
        .otherwise(0)
    )
    return hours.select(moves).to_series().to_numpy()


def misplaced_hours(readings: Readings, instant: Array, offset: Array) -> tuple[Array, Array]:
    """Find the readings of a repeated hour whose two passes were written with one offset.

    The clocks then go back across an empty hour, beside an hour in which every stamp comes twice.
    Returns those that belong in the empty hour, and the seconds by which each must move.
    """
    found, moves = [np.zeros(0, np.intp)], [np.zeros(0, np.int32)]
    after = np.flatnonzero(offset[:-1] - offset[1:] == HOUR) + 1
    after = after[(instant[after] - instant[after - 1] > HOUR) & ~np.isin(after, readings.starts)]
    for at in after.tolist():
        step = int(instant[at] - instant[at - 1]) - HOUR
        rows = 2 * (HOUR // step)
        for first, move in ((at, -HOUR), (at - rows, HOUR)):
            if not 0 < first < first + rows < len(instant):
                continue
            hour = np.arange(first, first + rows)
            doubled = instant[first] + step * (np.arange(rows) // 2)
            is_alone = instant[first + rows] != doubled[-1] and instant[first - 1] != doubled[0]
            if is_alone and np.array_equal(instant[hour], doubled):
                # Ties keep the file's order, which may be newest first.
                before, beyond = readings.places(np.array([first - 1, first + rows]))
                found.append(hour[int((move > 0) == (before < beyond)) :: 2])
                moves.append(np.full(rows // 2, move, np.int32))
                break
    return np.concatenate(found), np.concatenate(moves)
