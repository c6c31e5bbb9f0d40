"""Convert Australia's NEM12 to a table with a row per reading."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import polars as pl

from engine.dataset import files
from engine.dataset.schema import MINUTES_A_DAY
from engine.errors import InputError
from engine.ingest.formats.containers import SourceFile
from engine.ingest.formats.standards import version_at, write_readings
from engine.ingest.formats.table import first_entries

# The market keeps Eastern Standard Time all year.
MARKET_OFFSET = "+10:00"
DAYS_A_BATCH = 4000
# The direction and rank of a stream, by its suffix's first letter. The master meter (E, B) goes
# before its average with a check meter (D, A), and that before the check meter (F, C), since all
# three measure the same energy. Other letters stand for reactive power, volts and the like.
STREAMS = {
    **{letter: ("import", rank) for rank, letter in enumerate("FDE")},
    **{letter: ("export", rank) for rank, letter in enumerate("CAB")},
    "N": ("net", 0),
}
_STREAM = re.compile(rb'(?:\xef\xbb\xbf)?\s*"?200"?\s*([,;\t])(?:[^,;\t]*\1){6}[\s"]*[A-Za-z]')


@dataclass
class _Day:
    meter: str
    register: str
    rank: int
    unit: str
    minutes: int
    date: str = ""
    version: int = 0
    value: list[str] = field(default_factory=list)
    quality: list[str] = field(default_factory=list)
    line: int = 0


def nem12_delimiter(source: SourceFile) -> str | None:
    """The delimiter, if the file is NEM12. Portals often leave out its first record."""
    lines = first_entries(source)
    if re.match(rb"\W*100\W+NEM13", lines[0]):
        raise InputError(f"{source.name} is NEM13, which has no interval readings. Ask for NEM12.")
    stream = next(filter(None, map(_STREAM.match, lines[:20])), None)
    has_days = any(re.match(rb'[ "]*300[ "]*[,;\t]', line) for line in lines)
    return stream[1].decode() if stream and has_days else None


def convert_nem12(source: SourceFile, delimiter: str, path: str) -> SourceFile:
    days = _days(source, delimiter)
    write_readings(map(_readings, iter(lambda: list(islice(days, DAYS_A_BATCH)), [])), path)
    return replace(source, path=path, form="nem12")


def _days(source: SourceFile, delimiter: str) -> Iterator[_Day]:
    stream: _Day | None = None
    day: _Day | None = None
    with io.TextIOWrapper(files.open_file(source.path), "utf-8-sig", "replace") as file:
        for line, text in enumerate(file, 1):
            cells = text.replace('"', "").rstrip().split(delimiter)
            record, place = cells[0].strip(), f"{source.name}, line {line}"
            if record == "200":
                stream = _stream([cell.strip() for cell in cells], place)
            elif record == "300":
                if stream is None:
                    raise InputError(f"{place}: a 300 record comes before any 200 record.")
                if day:
                    yield day
                day = _day(stream, cells, line, place)
            elif record == "400" and day:
                _mark_quality(day, [cell.strip() for cell in cells], place)
    if day:
        yield day


def _stream(cells: list[str], place: str) -> _Day:
    minutes = int(cells[8]) if len(cells) > 8 and cells[8].isdecimal() else 0
    if not minutes or MINUTES_A_DAY % minutes:
        raise InputError(f"{place}: the 200 record has no usable interval length.")
    suffix = cells[4].upper()
    direction, rank = STREAMS.get(suffix[:1], (f"other {suffix[:1]}", 0))
    return _Day(cells[1], f"{direction} {suffix[1:]}", rank, cells[7], minutes)


def _day(stream: _Day, cells: list[str], line: int, place: str) -> _Day:
    points = MINUTES_A_DAY // stream.minutes
    flag = "".join(cells[2 + points : 3 + points]).strip()
    ends_early = re.fullmatch(r"[AEFNSV]\d*", cells[min(len(cells), 2 + points) - 1].strip())
    if (
        len(cells) < 2 + points
        or ends_early
        or re.match(r"[\d.]", flag)
        or (not flag and any(re.fullmatch(r"[AEFNSV]\d*", cell) for cell in cells[2 : 2 + points]))
    ):
        raise InputError(
            f"{place}: the 300 record should hold {points} values of {stream.minutes} minutes."
        )
    # The quality is followed by a reason's code and text, and then by UpdateDateTime. That text
    # may hold the delimiter, so the time is found by its form.
    trailing = map(str.strip, cells[3 + points :])
    updated = next((cell for cell in trailing if re.fullmatch(r"\d{12,14}", cell)), "")
    version = version_at(f"{updated[:8]}T{updated[8:]}")
    values, quality, date = cells[2 : 2 + points], [flag[:1]] * points, cells[1].strip()
    return replace(stream, date=date, version=version, value=values, quality=quality, line=line)


def _mark_quality(day: _Day, cells: list[str], place: str) -> None:
    numbered = len(cells) > 3 and cells[1].isdecimal() and cells[2].isdecimal()
    if not numbered or not 1 <= int(cells[1]) <= int(cells[2]) <= len(day.value):
        raise InputError(f"{place}: the 400 record names intervals that the day does not have.")
    first, last = int(cells[1]) - 1, int(cells[2])
    day.quality[first:last] = [cells[3][:1]] * (last - first)


def _readings(days: list[_Day]) -> pl.DataFrame:
    frame = pl.DataFrame({name: [vars(day)[name] for day in days] for name in vars(days[0])})
    minute = pl.col("slot") * pl.col("minutes")
    hours, minutes = (part.cast(pl.String).str.zfill(2) for part in (minute // 60, minute % 60))
    return (
        frame.with_columns(slot=pl.int_ranges(pl.col("value").list.len()))
        .explode("value", "quality", "slot")
        .with_columns(
            start=pl.concat_str(
                "date", pl.lit(" "), hours, pl.lit(":"), minutes, pl.lit(f":00{MARKET_OFFSET}")
            ),
            seconds=pl.col("minutes") * 60,
            # Null data is written as zeros.
            value=pl.when(pl.col("quality") != "N").then("value"),
        )
    )
