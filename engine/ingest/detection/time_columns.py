"""Find the columns that tell a row's time, and read them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset.columns import contiguous
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import DATE_ORDERS, DateOrder
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import Coded
from engine.ingest.parsing.numeric_clocks import ClockForm, clock_form, clock_seconds
from engine.ingest.parsing.timestamps import (
    DAY,
    FIRST_DAY,
    HALF_DAY,
    HOUR,
    LAST_DAY,
    LAST_REPEATED_HOUR,
    NONE,
    ParsedStamps,
    parse_stamps,
    respelt,
)
from engine.ingest.parsing.zones import zone_named, zone_names
from engine.jit import Array

# In place of an offset: a wall clock with none, and a period counted from midnight.
NAIVE, COUNTED = NONE, NONE + 1
NO_TIME = -(2**62)
_HOUR_RANGE = r"^(\d\d?)\s*[-–]\s*(\d\d?)$"
_LOOSE_DATE = (
    r"(?:^|[^\d./:-])"
    r"(\d\d?[./ -] ?\d\d?[./ -] ?\d{2,4}|\d\d[./-](?:\d\d?|[A-Za-z]{3})[./-]\d\d?)"
    r"(?:[^\d:]|$)"
)
_NOT_UTC = r"(?i)(utc|gmt) ?[+-]|local|bst"
_ZONE = r"(?i)time.?zone|zeitzone|tijdzone|fuseau|\btz\b"
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SAMPLE = 60


@dataclass(frozen=True)
class TimeColumns:
    # One column of dates or whole stamps, or three: year, month and day.
    date: tuple[str, ...]
    # At most one of these two. `count` is an hour or a period.
    clock: str | None = None
    count: str | None = None
    minute: str | None = None
    end: str | None = None
    # Whether the time is finer than a day.
    has_clock: bool = True
    # Other columns that only repeat the time.
    unused: tuple[str, ...] = ()
    # Where `minute` numbers the parts of an hour from 1: how many it has, and the first hour.
    parts_an_hour: int = 0
    first_hour: int = 0
    # A column of AM and PM.
    half: str | None = None
    # How `clock` and `end` are written, if they are bare numbers that run through the day.
    clock_form: ClockForm | None = None
    # Whether the file says that stamps without an offset are in UTC.
    in_utc: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        finer = (self.clock, self.count, self.minute, self.half, self.end)
        return (*self.date, *filter(None, finer))

    @property
    def header(self) -> str:
        return self.clock or self.count or self.date[0]


@dataclass(frozen=True)
class Times:
    # As written, since 1970; NO_TIME where unreadable. Where COUNTED, midnight plus the period.
    seconds: Array
    offset: Array
    # Seconds, where the row gives its end; else 0.
    duration: Array
    has_2400: bool = False


def find_time(head: pa.Table, candidates: Sequence[str], chosen: bool) -> TimeColumns | None:
    """With `chosen`, the user has said that the candidates tell the time."""
    dated: dict[str, bool] = {}
    clocks: list[str] = []
    whole: dict[str, float] = {}
    distinct: dict[str, int] = {}
    forms: dict[str | None, ClockForm] = {}
    guessed = None
    for position, name in enumerate(candidates):
        named = chosen or (is_time_word(name) and not vocabulary.measure_in(name))
        if position >= 40 and not named:
            continue
        labels = Coded.of(head[name]).labels.drop_nulls()
        distinct[name] = len(labels)
        labels = labels.sample(min(len(labels), _SAMPLE), seed=0)
        numbers = _numbers(labels).drop_nulls().to_numpy()
        numeric = 2 * len(numbers) > len(labels)
        may_be_epoch = named or not (position or vocabulary.meter_rank(name) is not None)
        if not len(labels) or not (may_be_epoch if numeric else labels.str.contains(r"\d").any()):
            continue
        if numeric and named and (form := _clock_form(head, name)):
            clocks.append(name)
            forms[name] = form
            continue
        if numeric and np.median(numbers) < 3000:
            if named and (numbers == numbers.round()).mean() > 0.9:
                # The highest may be a total under the column.
                whole[name] = float(np.sort(numbers)[-2 if len(numbers) > 4 else -1])
            continue
        guessed = name if numeric and not named else guessed
        for order in DATE_ORDERS:
            parsed = parse_stamps(labels.str.replace(_HOUR_RANGE, "$1:00-$2:00"), order)
            if (parsed.day != NONE).mean() > 0.4:
                dated[name] = bool((parsed.clock > 0).any())
                break
        else:
            if (parsed.clock != NONE).mean() > 0.5:
                clocks.append(name)
    if guessed and guessed in dated and len(dated) > 1:
        # Many ids could be read as a count of days or seconds.
        del dated[guessed]
    if not (time := _choose(dated, clocks, whole, distinct, chosen)):
        return None
    time = replace(time, clock_form=forms.get(time.clock), in_utc=_is_in_utc(head, time))
    return _with_half_days(head, _with_parts_of_hours(head, time, whole))


def _is_in_utc(head: pa.Table, time: TimeColumns) -> bool:
    """The header may say so, or every row of a column of zones."""
    zones = (name for name in head.column_names if re.search(_ZONE, name))
    if any(Coded.of(head[name]).labels.drop_nulls().to_list() == ["UTC"] for name in zones):
        return time.has_clock and not vocabulary.LOCAL(time.header)
    return vocabulary.UTC(time.header) and not re.search(_NOT_UTC, time.header)


def under_titles(time: TimeColumns | None, table: SourceTable) -> TimeColumns | None:
    """A line above the header may say that the stamps are in UTC."""
    titles = (" ".join(row) for row in table.preamble)
    if time and not vocabulary.LOCAL(time.header) and any(map(_says_utc, titles)):
        return replace(time, in_utc=True)
    return time


def _says_utc(title: str) -> bool:
    """A line with figures dates the export or gives an offset. `GMT` often means British time."""
    is_of_times = vocabulary.TIME(title.replace("UTC", "")) or re.search(_ZONE, title)
    return bool(is_of_times and "UTC" in title and not re.search(rf"{_NOT_UTC}|\d", title))


def _clock_form(head: pa.Table, name: str) -> ClockForm | None:
    """Small whole numbers count hours or periods, which a change of the clocks renumbers."""
    numbers = _numbers(Coded.of(head[name]).labels).drop_nulls().to_numpy()
    are_counts = (numbers == numbers.round()).all() and numbers.max() <= 300
    return None if are_counts else clock_form(numbers)


def _with_half_days(head: pa.Table, time: TimeColumns) -> TimeColumns:
    """AM and PM may stand in the column after the time, where a spreadsheet has cut them off."""
    at = head.column_names.index(time.minute or time.header) + 1
    if not time.has_clock or time.parts_an_hour or at == head.num_columns:
        return time
    labels = Coded.of(head[at]).labels.drop_nulls()
    is_half = 2 * labels.str.contains(rf"^{HALF_DAY}$").sum() > len(labels)
    return replace(time, half=head.column_names[at]) if is_half else time


def _numbers(labels: pl.Series) -> pl.Series:
    """The number of a repeated hour may have a mark, as in `2A`, `02X` or `2*`."""
    bare = labels.str.replace(rf"^(0?[0-{LAST_REPEATED_HOUR}])[A-Za-z*]$", "$1")
    return bare.str.replace(",", ".").cast(pl.Float64, strict=False)


def _with_parts_of_hours(head: pa.Table, time: TimeColumns, whole: Collection[str]) -> TimeColumns:
    """Periods that start again in every hour, as from 1 to 4, tell the time with that hour."""
    if not time.count:
        return time
    names = [name for name in whole if name not in time.date]
    seen = {name: set(_numbers(Coded.of(head[name]).labels).drop_nulls()) for name in names}
    for hour, part in permutations(names, 2):
        parts = len(seen[part])
        is_named = vocabulary.HOUR(hour) and vocabulary.PERIOD(part) and time.count in (hour, part)
        if is_named and parts in (2, 4, 6, 12) and seen[part] == set(range(1, parts + 1)):
            first = int(0 not in seen[hour])
            return replace(time, count=hour, minute=part, parts_an_hour=parts, first_hour=first)
    return time


def is_time_word(name: str) -> bool:
    kinds = (
        vocabulary.TIME,
        vocabulary.HOUR,
        vocabulary.PERIOD,
        vocabulary.MINUTE,
        vocabulary.YEAR,
        vocabulary.MONTH,
    )
    return any(kind(name) for kind in kinds)


def _preference(name: str) -> tuple[bool, ...]:
    return (
        _is_end(name),
        not vocabulary.LOCAL(name),
        not vocabulary.START(name),
        not vocabulary.TIME(name),
    )


def _is_end(name: str) -> bool:
    return vocabulary.END(name) and not vocabulary.START(name)


def _choose(
    dated: dict[str, bool],
    clocks: list[str],
    whole: dict[str, float],
    distinct: dict[str, int],
    chosen: bool,
) -> TimeColumns | None:
    def first(kind: vocabulary.Words, highest: int) -> str | None:
        return next((name for name in whole if kind(name) and whole[name] <= highest), None)

    # The export's own start and end, or a date of revision, tell few moments apart.
    a_day = max((distinct[name] for name in (*clocks, *whole)), default=1)
    moments = {name: distinct[name] * (1 if dated[name] else a_day) for name in dated}
    fine = [name for name in dated if 2 * moments[name] >= max(moments.values())]
    fine = [name for name in fine if not vocabulary.RECORDED(name)] or fine
    ranked = sorted(
        fine,
        key=lambda name: (
            not vocabulary.TIME(name),
            not dated[name] and not vocabulary.START(name),
            _preference(name),
        ),
    )
    date = tuple(ranked[:1])
    if not date:
        parts = (
            first(vocabulary.YEAR, 9999),
            first(vocabulary.MONTH, 12),
            first(vocabulary.DATE, 31),
        )
        date = tuple(filter(None, parts))
        if len(date) < 3 and chosen:
            date = _date_by_range(whole)
        if len(date) < 3:
            return None
    whole = {name: highest for name, highest in whole.items() if name not in date}
    clock = count = minute = None
    if not dated.get(date[0]):
        clocks += [name for name in whole if vocabulary.TIME(name) and whole[name] > 300]
        clock = min(clocks, key=_preference, default=None)
        if clock is None:
            count = first(vocabulary.PERIOD, 300) or first(vocabulary.HOUR, 300)
            count = count or next(
                (
                    n
                    for n in whole
                    if vocabulary.TIME(n) and not vocabulary.DATE(n) and not vocabulary.CALENDAR(n)
                ),
                None,
            )
            minute = first(vocabulary.MINUTE, 60) if count and vocabulary.HOUR(count) else None
            if chosen and whole and not count:
                # Whatever their headers, these are what the user has left to tell the time of day.
                count, minute, *_ = (*whole, None)
                clock, count, minute = (
                    (count, None, None) if whole[count] > 300 else (None, count, minute)
                )
    start = clock or date[0]
    ends = (name for name in (clocks if clock else ranked + clocks) if _is_end(name))
    end = None if _is_end(start) or count else next(ends, None)
    has_clock = bool(clock or count or dated.get(date[0]))
    twins = [
        name for name in dated if dated[name] or _is_end(name) or vocabulary.DATE.is_all_of(name)
    ]
    return TimeColumns(date, clock, count, minute, end, has_clock, (*twins, *clocks))


def _date_by_range(highest: dict[str, float]) -> tuple[str, ...]:
    """Year, month and day, from columns that stand in that order or in its reverse."""
    names = list(highest)
    at = next((at for at, name in enumerate(names) if highest[name] > 1970), None)
    if at is None or len(names) < 3:
        return ()
    year, *others = names[at : at + 3] if at < 2 else names[at - 2 : at + 1][::-1]
    return (year, *sorted(others, key=lambda name: highest[name] > 12))


def date_texts(cells: pa.Table, columns: TimeColumns) -> list[str]:
    """The distinct dates whose order of day, month and year needs settling."""
    labels = Coded.of(cells[columns.date[0]]).labels
    if not pc.match_substring_regex(labels.to_arrow(), _LOOSE_DATE).true_count:
        return []
    dates = respelt(labels).str.extract(_LOOSE_DATE)
    return dates.drop_nulls().unique(maintain_order=True).to_list()


def read_times(cells: pa.Table, columns: TimeColumns, order: DateOrder) -> Times:
    if columns.half:
        return read_times(*_with_whole_clocks(cells, columns), order)
    first, *others = (cells[name] for name in columns.names)
    if not others and pa.types.is_timestamp(first.type):
        zone = first.type.tz or ("UTC" if columns.in_utc else "")
        if zone in zone_names():
            return _stored_times(contiguous(first), zone)
    dates = _dates(cells, columns)
    parsed = parse_stamps(dates.labels, order)
    midnights = np.where(parsed.day == NONE, NO_TIME, parsed.day * DAY)
    if columns.count:
        return _counted(cells, columns, midnights[dates.codes])
    coded = dates
    if columns.clock:
        coded, parsed = _clocks(cells, columns.clock, columns.clock_form)
        if (numbers := _periods_up_to_25(coded.labels)) is not None:
            seconds = midnights[dates.codes] + numbers[coded.codes]
            return Times(seconds, np.array([COUNTED]), np.zeros(1, np.int64))
        seconds = (
            midnights[dates.codes]
            + np.where(parsed.clock == NONE, NO_TIME, parsed.clock)[coded.codes]
        )
    else:
        # A bare date is a midnight, unless that is written out too. Then it heads the day's total.
        written = midnights[(parsed.clock == 0) | (parsed.clock == DAY)]
        is_total = (parsed.clock == NONE) & np.isin(midnights, written)
        seconds = np.where(is_total, NO_TIME, midnights + np.maximum(parsed.clock, 0))
        seconds = seconds.take(dates.codes)
    offsets = np.where(parsed.clock == NONE, NAIVE, parsed.offset)
    if columns.in_utc:
        offsets = np.where(offsets == NAIVE, 0, offsets)
    duration = np.zeros(1, np.int64)
    if columns.end or (parsed.end != NONE).any():
        ends = parsed.end[coded.codes]
        if columns.end:
            end_coded, end_parsed = _clocks(cells, columns.end, columns.clock_form)
            ends = np.where(
                end_parsed.day == NONE, end_parsed.clock, np.maximum(end_parsed.clock, 0)
            )[end_coded.codes]
        duration = _durations(np.maximum(parsed.clock, 0)[coded.codes], ends)
    offset = offsets[:1] if (offsets == offsets[:1]).all() else offsets[coded.codes]
    return Times(seconds, offset, duration, bool((parsed.clock == DAY).any()))


def _with_whole_clocks(cells: pa.Table, columns: TimeColumns) -> tuple[pa.Table, TimeColumns]:
    """Put the hour, the minute and AM or PM together in the first of their columns."""
    assert columns.half
    clock = Coded.of(cells[columns.header]).text()
    if columns.minute:
        clock = clock + ":" + Coded.of(cells[columns.minute]).text().str.zfill(2)
    clock = clock + " " + Coded.of(cells[columns.half]).text()
    at = cells.column_names.index(columns.header)
    whole = replace(columns, clock=columns.clock or columns.count, count=None, minute=None)
    return cells.set_column(at, columns.header, clock.to_arrow()), replace(whole, half=None)


def _stored_times(stamps: pa.TimestampArray, zone: str) -> Times:
    """Stamps that the file holds as numbers need no parsing. With a zone, they are in UTC."""
    ticks = stamps.view(pa.int64())
    ticks = ticks.fill_null(0) if ticks.null_count else ticks
    seconds, offset = ticks.to_numpy() // _TICKS_A_SECOND[stamps.type.unit], np.array([NAIVE])
    if zone:
        offset = np.zeros(1, np.int64) if zone == "UTC" else zone_named(zone).offset_at(seconds)
        seconds += offset
    if seconds.min() < FIRST_DAY * DAY or seconds.max() // DAY > LAST_DAY:
        known = (seconds >= FIRST_DAY * DAY) & (seconds // DAY <= LAST_DAY)
        seconds, offset = np.where(known, seconds, NO_TIME), np.where(known, offset, NAIVE)
    return Times(seconds, offset, np.zeros(1, np.int64))


def _dates(cells: pa.Table, columns: TimeColumns) -> Coded:
    parts = [Coded.of(cells[name]) for name in columns.date]
    if len(parts) == 1:
        return parts[0]
    joined = parts[0].text() + "-" + parts[1].text() + "-" + parts[2].text()
    return Coded.of(pa.chunked_array([joined.to_arrow()]))


def _clocks(cells: pa.Table, name: str, form: ClockForm | None) -> tuple[Coded, ParsedStamps]:
    coded = Coded.of(cells[name])
    if form:
        clocks = clock_seconds(_numbers(coded.labels).to_numpy(), form)
        lacking = np.full(len(clocks), NONE)
        return coded, ParsedStamps(lacking, clocks, lacking, lacking)
    text = coded.labels.str.replace(_HOUR_RANGE, "$1:00-$2:00")
    digits = text.str.zfill(4).str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
    text = digits.zip_with(text.str.contains(r"^\d{1,4}$").fill_null(False), text)
    return coded, parse_stamps(text, "dmy")


def _periods_up_to_25(clocks: pl.Series) -> Array | None:
    """Turn clocks that run on to 25:00, on the day when the clocks go back, into period numbers."""
    if not clocks.str.starts_with("25:00").any():
        return None
    parts = clocks.str.extract_groups(r"^([01]?\d|2[0-5]):([0-5]\d)").struct.unnest().cast(pl.Int64)
    minutes = (parts[:, 0] * 60 + parts[:, 1]).fill_null(-1).to_numpy()
    step = np.gcd.reduce(minutes[minutes > 0])
    # A day that starts at 00:00 counts no periods, and its 25:00 is a slip.
    return None if (minutes == 0).any() else np.where(minutes > 0, minutes // step, NO_TIME)


def _counted(cells: pa.Table, columns: TimeColumns, midnights: Array) -> Times:
    def whole(name: str, highest: int, unit: int) -> Array:
        coded = Coded.of(cells[name])
        numbers = _numbers(coded.labels).to_numpy()
        good = (numbers >= 0) & (numbers <= highest) & (numbers == numbers.round())
        seconds: Array = np.where(good, numbers * unit, NO_TIME // 4).astype(np.int64)[coded.codes]
        return seconds

    assert columns.count
    unstated = np.zeros(1, np.int64)
    if columns.minute and not columns.parts_an_hour:
        clock = whole(columns.count, 24, HOUR) + whole(columns.minute, 60, 60)
        return Times(midnights + clock, np.array([NAIVE]), unstated)
    numbers = _in_its_place(whole(columns.count, 1500, 1))
    if columns.minute:
        hours, parts = (numbers - columns.first_hour).clip(-1), columns.parts_an_hour
        numbers = np.where(hours < 0, NO_TIME // 4, hours * parts) + whole(columns.minute, parts, 1)
    return Times(midnights + numbers, np.array([COUNTED]), unstated)


def _in_its_place(hours: Array) -> Array:
    """An hour 25 that stands between two hours of the night repeats the earlier of them."""
    if hours.max(initial=0) != 25:
        return hours
    runs = hours[np.diff(hours, prepend=0) != 0]
    at = np.flatnonzero(runs[1:-1] == 25)
    around = np.unique([runs[at], runs[at + 2]])
    if len(around) == 2 and around[0] + 1 == around[1] <= LAST_REPEATED_HOUR + 1:
        return np.where(hours == 25, around[0], hours)
    return hours


def _durations(starts: Array, ends: Array) -> Array:
    """Whole minutes from start to end, so that 12:00 to 12:59 is an hour."""
    spans = (ends - starts) % DAY
    spans = np.where(spans % 300 == 240, spans + 60, spans + (spans % 60 == 59))
    known = ends != NONE
    if not known.any():
        return np.zeros(1, np.int64)
    usual = np.bincount(spans[known]).argmax()
    # Across a change of the clocks, the end is an hour out.
    shifted = np.isin((spans - usual) % DAY, (HOUR, DAY - HOUR))
    return np.where(known, np.where(shifted, usual, spans), 0)
