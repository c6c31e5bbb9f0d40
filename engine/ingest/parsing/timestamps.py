"""Parse dates, clock times, offsets and ranges, as people write them."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset.schema import Period
from engine.ingest import limits
from engine.ingest.mapping import DATE_ORDERS, DateOrder
from engine.ingest.parsing.vocabulary import plain
from engine.jit import Array

HOUR, DAY = 3600, 86400
NONE = -(2**30)
EPOCH = date(1970, 1, 1).toordinal()
FIRST_DAY = date(limits.FIRST_YEAR, 1, 1).toordinal() - EPOCH
LAST_DAY = date(limits.LAST_YEAR, 12, 31).toordinal() - EPOCH
EXCEL_EPOCH = 25569
# The weeks since 1970 began on this Monday.
FIRST_MONDAY = -3 * DAY

MONTH_NAMES = (
    "jan|ene|gen",
    "feb|fev",
    # Finnish `marraskuu` is November.
    "mar(?!ra)|mrz|mrt|maa|maer",
    "apr|avr|abr",
    "may|mai|mag|mei|maj",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aou|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|dic|des",
)
ZONE_HOURS = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    **{"BST": 1, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}

HALF_DAY = r"\s*[AaPp](?:\.\s?)?[Mm]\b\.?"
_CLOCK = rf"\d\d?[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:{HALF_DAY})?|\d\d?{HALF_DAY}"
_DOTTED_CLOCK = r"((?:\d{4}|[./-]\d\d)[\sT]+(?:[^\W\d]+\.? )?\d\d?)\.(\d\d)"
_STAMP = rf"^(?P<date>.*?)(?P<clock>{_CLOCK})(?P<rest>.*)$"
_RANGE_END = rf"(?:\s-\s|\s(?:to|bis|à)\s|[–/~～〜])\D*?(?:\S.*?[\sT])??({_CLOCK})"
# The date, or only its year, may follow the time and its zone.
_LATE_ZONE = r"(?P<zone>[A-Z]{2,3}T|UTC|[+-][\d:]+)"
_LATE_DATE = rf"^(?:{_LATE_ZONE} )?(?P<date>(?:.* )?\d{{4}}|.*\d[./-]\w+[./-]\d+)$"
# The clocks never repeat an hour later than this.
LAST_REPEATED_HOUR = 4
_DIGITS = r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?$"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?|(\d{4})(\d\d)(\d\d)")
DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d{1,2})([./ -])\s?(\d{1,2})\2\s?(\d{4}|\d\d)(?![\d:])")
# Its year has two digits, and so may stand at either end.
SHORT_DATE = re.compile(r"(\d\d)([./-])(\d\d?|[A-Za-z]{3})\2(\d\d?)")
# Each pattern is rewritten, in this order, so that only one spelling of a clock needs parsing.
_RESPELLINGS = (
    (_DIGITS, r"\1-\2-\3 \4:\5\7"),
    # Databases and loggers write 2024-01-15-09.30.00, 15JAN24:09:30 and 15/Jan/2024:09:30.
    (r"^(\d{4}-\d\d-\d\d)[_-](\d\d)[.-](\d\d)[.-](\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d\d?/?[A-Za-z]{3}/?\d{2,4}):", r"\1 "),
    (rf"{_DOTTED_CLOCK}\.(\d\d(?:[.,]\d+)?(?:{HALF_DAY})?)$", r"\1:\2:\3"),
    (rf"{_DOTTED_CLOCK}({HALF_DAY}|)$", r"\1:\2\3"),
    (r"(\d)[時时시] ?(\d\d)[分분](?: ?\d\d[秒초])?", r"\1:\2"),
    (r"(\d)[時时시]$", r"\1:00"),
    # Spreadsheets in these languages keep a clock of twelve hours by default.
    (r"(?:上午|午前|오전) ?(\d+:[\d:]+)|(\d+:[\d:]+) ?(?:π\.?μ\.?|ص)", r" \1\2 AM"),
    (r"(?:下午|午後|오후) ?(\d+:[\d:]+)|(\d+:[\d:]+) ?(?:μ\.?μ\.?|م)", r" \1\2 PM"),
    # The two passes of a repeated hour may be told apart as 2A:00 and 2B:00.
    (r"(\d)[AB]:", r"\1:"),
)
# A spreadsheet exports a bare time of day with one of these dates, and 24:00 with the last.
_EXCEL_DAYS = {"1899-12-30": 0, "1899-12-31": 0, "1900-01-01": DAY}


@dataclass(frozen=True)
class ParsedStamps:
    """The parts of each stamp, with NONE for those that it lacks."""

    # Days since 1970.
    day: Array
    # Seconds since midnight, up to a whole day for `24:00`.
    clock: Array
    offset: Array
    # The clock at the end of a range.
    end: Array


def parse_stamps(text: pl.Series, order: DateOrder) -> ParsedStamps:
    quick = _parse_iso(text) or _parse_counts(text)
    if quick:
        return quick
    parts = respelt(text).str.extract_groups(_STAMP).struct.unnest()
    dates, rest = parts["date"].fill_null(text).str.strip_chars(" T,_-"), parts["rest"]
    end = rest.str.extract(_RANGE_END)
    rest = rest.str.replace(_RANGE_END + ".*", "").str.strip_chars()
    if rest.unique().str.contains(_LATE_DATE).any():
        late = rest.str.extract_groups(_LATE_DATE).struct.unnest()
        zone, day = late["zone"], late["date"]
        dates = (dates + " " + day).str.strip_chars(" ,_-").fill_null(dates)
        rest = zone.fill_null("").zip_with(day.is_not_null(), rest)
    # After a time, `-05:00` is an offset; but offsets are few, and they follow a date.
    dashed = rest.str.extract(rf"^-\s*({_CLOCK})$")
    if dashed.drop_nulls().n_unique() > 3 or not dates.str.len_bytes().sum():
        end, rest = end.fill_null(dashed), rest.set(dashed.is_not_null(), "")
    # Some programs write the first hour of a day as 24:00 to 24:59.
    written = parts["clock"]
    is_late = written.str.contains("^24:(0[1-9]|[1-5])").any()
    if is_late and not written.str.contains("^0?0:").any():
        written = written.str.replace("^24:", "00:")
    days = _each(dates, {text: parse_date(text, order) for text in dates.drop_nulls().unique()})
    clocks, ends = (
        _each(column, {text: parse_clock(text) for text in column.drop_nulls().unique()})
        for column in (written, end)
    )
    offsets = _each(rest, {text: parse_offset(text) for text in rest.drop_nulls().unique()})
    clocks = np.where(clocks == NONE, NONE, clocks + np.maximum(0, _each(dates, _EXCEL_DAYS)))
    # A mark that only a few stamps of the night have, as in `02:00 DST`, is on a repeated hour.
    marked = offsets == -NONE
    if marked.any() and clocks[marked].max() <= LAST_REPEATED_HOUR * HOUR < clocks.max():
        offsets = np.where(marked, NONE, offsets)
    broken = (offsets == -NONE) | ((clocks == NONE) & written.is_not_null().to_numpy())
    return ParsedStamps(np.where(broken, NONE, days), np.where(broken, NONE, clocks), offsets, ends)


def respelt(text: pl.Series) -> pl.Series:
    if not text.str.contains("|".join(pattern for pattern, _ in _RESPELLINGS)).any():
        return text
    for pattern, spelling in _RESPELLINGS:
        text = text.str.replace_all(pattern, spelling.replace("\\", "$"))
    return text


def _each(text: pl.Series, numbers: dict[str, int]) -> Array:
    if not numbers:
        return np.full(len(text), NONE)
    return text.replace_strict(numbers, default=NONE, return_dtype=pl.Int64).to_numpy()


def _parse_iso(text: pl.Series) -> ParsedStamps | None:
    """Parse ISO stamps without an offset, the commonest form, in one quick cast."""
    cells = text.to_arrow()
    first = cells.drop_null()[:1].to_pylist()
    if not first or not re.fullmatch(r"(?!1899)\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?", first[0]):
        return None
    # The cast would give a bare date a clock.
    if (text.str.len_bytes() == len("2024-01-15")).any():
        return None
    try:
        seconds = cells.cast(pa.timestamp("s")).cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return _from_seconds(seconds.fill_null(0).to_numpy(), NONE)


def _parse_counts(text: pl.Series) -> ParsedStamps | None:
    """Parse counts of seconds or finer units since 1970, or a spreadsheet's days since 1900."""
    start = text.drop_nulls().head(50)
    if not len(start) or start.str.contains(r"^\d{5,}([.,]\d+)?$").sum() * 2 <= len(start):
        return None
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(0).fill_null(0)
    counts = np.clip(numbers.to_numpy(), 0, 5e18)
    typical = np.median(counts[counts > 0]) if counts.any() else 0
    if 30_000 < typical < 73_000:
        seconds = np.minimum(counts - EXCEL_EPOCH, 1e6) * DAY
        return _from_seconds(np.round(seconds).astype(np.int64), NONE)
    for unit in (1, 1e3, 1e6, 1e9):
        if 6e8 < typical / unit < 4e9:
            return _from_seconds(np.round(counts / unit).astype(np.int64), 0)
    return None


def _from_seconds(seconds: Array, offset: int) -> ParsedStamps:
    day, clock = np.divmod(seconds, DAY)
    day[(day < FIRST_DAY) | (day > LAST_DAY)] = NONE
    return ParsedStamps(day, clock, np.full(len(day), offset), np.full(len(day), NONE))


@lru_cache(maxsize=65536)
def parse_date(text: str, order: DateOrder) -> int:
    parts = _date_parts(text, order)
    if not parts:
        return NONE
    year, month, day = parts
    try:
        days = date(year + (2000 if year < 70 else 1900 * (year < 100)), month, day).toordinal()
    except ValueError:
        return NONE
    return days - EPOCH if FIRST_DAY <= days - EPOCH <= LAST_DAY else NONE


def _date_parts(text: str, order: DateOrder) -> tuple[int, int, int] | None:
    # A weekday's name may stand at either end.
    core = re.sub(r"^[^\W\d]+\.?,?\s+|,?\s+\(?[^\W\d]+\.?\)?$|^'", "", text)
    if iso := _YEAR_FIRST.fullmatch(core):
        year, month, day = (int(part) for part in iso.groups() if part)
        return year, month, day
    if order == "ymd" and SHORT_DATE.fullmatch(core):
        return _date_parts(("20" if core < "70" else "19") + core, order)
    if found := DAY_AND_MONTH.fullmatch(core):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        return (year, first, second) if order == "mdy" else (year, second, first)
    numbers = re.findall(r"\d+", text)
    months = [
        month
        for word in re.findall(r"[a-z]{3,}", plain(text))
        for month, names in enumerate(MONTH_NAMES, 1)
        if re.match(names, word)
    ]
    if not months or len(numbers) != 2 or max(map(len, numbers)) > 4:
        return None
    day, year = map(int, numbers[::-1] if len(numbers[0]) == 4 else numbers)
    # The last match is the month, since `mardi` and `martes` (Tuesday) also start like March.
    return year, months[-1], day


@lru_cache(maxsize=2**17)
def parse_clock(text: str) -> int:
    hour, minute, second = (*map(int, re.findall(r"\d+", text)), 0, 0)[:3]
    if half := re.search(r"[ap](?=\.?\s?m)", text.lower()):
        hour = hour % 12 + 12 * (half[0] == "p")
    clock = hour * HOUR + minute * 60 + second
    return clock if minute < 60 and second < 60 and clock <= DAY else NONE


def parse_offset(text: str) -> int:
    """Seconds east of UTC; NONE if none is given, and -NONE for text that makes no sense."""
    text = re.sub(r"\[.*\]$|(?<=\d) \(.*\)$", "", text.upper()).strip("() ")
    if found := re.fullmatch(r"(?:UTC|GMT)?\s*([+-])(1[0-4]|0?\d):?([0-5]\d)?(?: \w+)?", text):
        return int(f"{found[1]}1") * (int(found[2]) * HOUR + int(found[3] or 0) * 60)
    if text in ZONE_HOURS:
        return ZONE_HOURS[text] * HOUR
    return NONE if text in ("", "UHR", "H", "HRS", "CET/CEST") else -NONE


@lru_cache(maxsize=65536)
def looks_like_date(text: str) -> bool:
    """Whether a cell starts with a date, in any order."""
    for pattern, spelling in _RESPELLINGS:
        text = re.sub(pattern, spelling, text)
    found = re.match(_STAMP, text)
    day = (found["date"] if found else text).strip(" T,_-")
    return any(parse_date(day, order) != NONE for order in DATE_ORDERS)


def period_bounds(period: Period) -> tuple[int, int]:
    """Return when the curves' periods are counted from, and their length, in seconds."""
    return (FIRST_MONDAY, 7 * DAY) if period == "week" else (0, DAY)
