"""Read the first lines of a text file: its delimiter, its header and the metadata above it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.slot_headers import find_slots
from engine.ingest.parsing.timestamps import looks_like_date
from engine.ingest.parsing.vocabulary import Measure

Row = list[str]
# So many cells of the first column show whether its rows are the times of a day.
FIRST_CELLS = 12
# Metadata of up to so many lines may outnumber the readings of a short file.
MOST_METADATA = 30
_NUMBER = re.compile(r"[+−-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    # Rows above the header: titles and metadata.
    preamble: tuple[Row, ...]
    first_data_row: int


def split_line(line: str, delimiter: str) -> Row:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return line.split(delimiter)


def find_delimiter(lines: Sequence[str]) -> str:
    """Choose the delimiter that splits most lines. Commas come last, as they also mark decimals."""
    scores = {}
    for delimiter in "\t;|,":
        widths = [len(split_line(line, delimiter)) for line in lines if delimiter in line]
        scores[delimiter] = sum(width > 1 for width in widths)
    if any(_holds_the_bars(lines, delimiter) for delimiter in "\t;,"):
        del scores["|"]
    best = max(scores.values())
    if not best:
        return " " if _parted_by_spaces(lines) else ","
    return next(mark for mark, score in scores.items() if score >= 0.6 * best)


def _parted_by_spaces(lines: Sequence[str]) -> bool:
    """Whether most lines have a stamp among their first words, and end in a number."""
    rows = [line.split() for line in lines if line.strip()]
    fitting = sum(
        bool(_NUMBER.fullmatch(row[-1]))
        and (_count_time([row[:-1]]) or any(map(looks_like_date, row[:-1][:3])))
        for row in rows
    )
    return 2 * fitting > len(rows)


def _holds_the_bars(lines: Sequence[str], delimiter: str) -> bool:
    """Whether bars stand only inside cells, under a header that has none: `a,1.2|1.4`."""
    barred = [at for at, line in enumerate(lines) if "|" in line]
    if not barred or not barred[0]:
        return False
    above = len(split_line(lines[barred[0] - 1], delimiter))
    return above > 1 and all(len(split_line(lines[at], delimiter)) == above for at in barred[:5])


def find_header(rows: Sequence[Row]) -> Header:
    """Find the header among rows that are trimmed of padding and of trailing empty cells."""
    filled = [index for index, row in enumerate(rows) if row]
    body = _body([rows[index] for index in filled])
    width = Counter(sorted(map(len, body), reverse=True)).most_common(1)[0][0]
    wide = [index for index in filled if sum(map(bool, rows[index][1:])) + 1 >= 0.75 * width]
    timed = (at for at in wide[:30] if _names_stamps(rows, at) or _names_slots(rows[at]))
    slotted = next(timed, None)
    if slotted is not None:
        return _header_at(rows, slotted)
    dated = _date_column(body[:20], width)
    first = next((index for index in filled if _is_reading(rows[index], dated, body[0])), None)
    if dated is None or first is None:
        top = (wide or filled)[0]
        if _count_time(rows[top : top + 2]):
            return Header(tuple([""] * width), tuple(rows[:top]), top)
        return _header_at(rows, top)
    # A row with digits where the date belongs is a reading, even if a broken one.
    above = [
        index
        for index in wide
        if index < first and not re.match(r"\d", "".join(rows[index][dated : dated + 1]))
    ]
    if not above:
        return Header(tuple([""] * width), tuple(rows[:first]), first)
    if len(above) > 1 and _holds_units(rows[above[-1]]):
        return _with_units(rows, above[-2], above[-1])
    under = next(index for index in filled if index > above[-1])
    if under < first and _holds_units(rows[under]):
        return _with_units(rows, above[-1], under)
    return _header_at(rows, above[-1])


def _body(rows: Sequence[Row]) -> Sequence[Row]:
    """Rows that are surely under the header: the later half, unless metadata reach into that."""
    half = len(rows) // 2
    readings = list(takewhile(_is_stamped, rows[: -MOST_METADATA - 1 : -1]))[::-1]
    header = len(rows) - len(readings) - 1
    if readings and header >= half and _may_head(rows[header], readings[0]):
        return readings
    return rows[half:]


def _is_stamped(row: Row) -> bool:
    return any(map(looks_like_date, row[:8])) and any(re.search(r"\d:\d\d", c) for c in row[:8])


def _may_head(row: Row, reading: Row) -> bool:
    is_words = not any(map(_NUMBER.fullmatch, row))
    return len(row) >= len(reading) > 1 and is_words and any(map(vocabulary.TIME, row))


def stamp_columns(names: Sequence[str], firsts: Sequence[str]) -> tuple[str, ...]:
    """The headers that tell when the readings under them are, if most do.

    They are dates with a time of day, or dates alone if the rows' `firsts` are the times of day.
    """
    dated = (
        [name for name in names if looks_like_date(name)] if looks_like_date(names[-2:][0]) else []
    )
    if 3 * len(dated) <= 2 * len(names) or 2 * len(set(dated)) <= len(names):
        return ()
    hours = [str(number) for number in range(len(firsts) + 1)]
    are_times = all(re.match(r"\d\d?:\d\d", cell) for cell in firsts)
    are_times |= list(firsts) in (hours[1:], hours[:-1])
    has_clocks = len(dated) >= 12 and all(re.search(r"\d:\d\d", name) for name in dated[:20])
    return tuple(dated) if has_clocks or (len(firsts) == FIRST_CELLS and are_times) else ()


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        # Polars would take `*` or `^...$` for a pattern.
        name = " ".join(given.split()).lstrip("^*#\0 ") or f"column {position}"
        while name in seen:
            name = f"{name} ({position})"
        seen[name] = None
    return tuple(seen)


def is_unnamed(column: str) -> bool:
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+", column))


def _header_at(rows: Sequence[Row], index: int) -> Header:
    return Header(tuple(rows[index]), tuple(rows[:index]), index + 1)


def _with_units(rows: Sequence[Row], index: int, units: int) -> Header:
    padded = rows[units] + [""] * len(rows[index])
    names = (
        f"{name} {unit * bool(vocabulary.plain(unit))}"
        for name, unit in zip(rows[index], padded, strict=False)
    )
    return Header(tuple(names), tuple(rows[:index]), units + 1)


def _holds_units(row: Row) -> bool:
    has_unit = any(vocabulary.plain(cell) in vocabulary.MEASURES for cell in row)
    # Units such as `°C` or `EUR/MWh` could be headers, unless the first column is left without.
    symbols = (vocabulary.is_unit(re.sub(r"^.{1,4}/", "", cell)) for cell in row if cell)
    has_unit |= not row[0] and all(symbols)
    dashes = not any(map(vocabulary.plain, row))
    return dashes or (has_unit and not any(vocabulary.TIME(cell) for cell in row))


def _names_slots(row: Row) -> bool:
    return not any(map(looks_like_date, row[:8])) and bool(find_slots(row))


def _names_stamps(rows: Sequence[Row], index: int) -> bool:
    firsts = [row[0] for row in rows[index + 1 : index + 1 + FIRST_CELLS] if row]
    return bool(stamp_columns(rows[index], firsts))


def _count_time(rows: Sequence[Row]) -> bool:
    """Whether each starts with a count of seconds or days, as no header does."""
    return all(row and re.fullmatch(r"\d{5,}([.,]\d+)?", row[0]) for row in rows)


def _date_column(body: Sequence[Row], width: int) -> int | None:
    for column in range(min(width, 30)):
        dates = sum(looks_like_date(row[column]) for row in body if column < len(row))
        if 2 * dates > len(body):
            return column
    return None


def _is_reading(row: Row, dated: int | None, typical: Row) -> bool:
    """Whether the row has a date, and a number too where a typical row has one."""
    if dated is None or dated >= len(row) or not looks_like_date(row[dated]):
        return False
    numbers = [at for at, cell in enumerate(typical) if at != dated and _NUMBER.fullmatch(cell)]
    if not numbers:
        return len(row) >= len(typical)
    return any(_NUMBER.fullmatch(row[at]) for at in numbers if at < len(row))


def stated_measure(preamble: Sequence[Row]) -> Measure | None:
    """The unit that titles and metadata name, apart from figures such as `Total: 12 kWh`."""
    found = set()
    for row in preamble:
        line = " ".join(row)
        if not vocabulary.UNIT(line) and (vocabulary.CAPACITY(line) or vocabulary.TOTAL(line)):
            continue
        cells = (cell for cell in row if not re.search(r"(?i)\d\s*[kmg]?wh?\b", cell))
        found |= set(map(vocabulary.exact_measure_in, cells)) - {None}
    return found.pop() if len(found) == 1 else None


def stated_meter(preamble: Sequence[Row]) -> str | None:
    """Find a meter's id after, beside or under a label such as `Meter number`."""
    found = []
    for line, row in enumerate(preamble):
        under = preamble[line + 1] if line + 1 < len(preamble) else []
        for at, cell in enumerate(row):
            label, _, after = cell.partition(":")
            rank = vocabulary.meter_rank(label)
            if rank is not None and rank <= 2 and len(label.split()) <= 4:
                near = (
                    after.strip(),
                    *row[at + 1 : at + 2],
                    *(under[at : at + 1] if len(row) > 1 else ()),
                )
                ids = (text for text in near if re.fullmatch(r"(?=.*\d)[\w.-]+(?: \d+)*", text))
                found += [(rank, text) for text in ids][:1]
    return min(found, key=lambda ranked: ranked[0])[1] if found else None
