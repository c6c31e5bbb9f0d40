"""Rewrite a report whose rows are grouped under titles as one table, line for line.

The date may stand once above its times, and blocks of different channels or meters may follow each
other under repeated headers. What the titles say becomes columns, which get roles like any other.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import files
from engine.ingest.formats.containers import SourceFile
from engine.ingest.formats.header import Row, find_delimiter, split_line
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.timestamps import looks_like_date

# Such reports are written for people, so they are small. They are rewritten in memory.
MAX_BYTES = 64 * 2**20
SEARCHED_BYTES = 8 * 2**20
SAMPLED_LINES = 120
_CLOCK = re.compile(r"\d[:h]\d\d")
_NUMBER = re.compile(r"[+-]?[\d.,' ]*\d")
_DATE = re.compile(r"(?<![\d:])\d{1,4}[./-]\w{1,9}[./-]\d{1,4}(?![\d:])|\d\d? \w{3,9} \d{4}")
_WORD = re.compile(r"""[^ \t\r,;:|()\[\]"=]+""")
# A line that has words but no time of day, between lines that have one.
_INTERRUPTION = r"\d:\d\d[^\n]*\n(?:[^\n]*\n){0,30}[^:\n]*[A-Za-z\x80-\xff][^:\n]*\n[^\n]*\d:\d\d"


@dataclass
class _Section:
    # The numbers of its lines: those of its titles, of which the header is one, and of its rows.
    titles: list[int]
    header: int | None
    rows: list[int] = field(default_factory=list)


def flatten_sections(source: SourceFile, path: str) -> SourceFile:
    """The file as one table at `path`, or the file itself if it already is one."""
    if files.info(source.path).size > MAX_BYTES:
        return source
    with files.open_file(source.path) as file:
        data = file.read(SEARCHED_BYTES)
        if not _may_have_sections(data):
            return source
        # Latin-1 passes the bytes of any encoding through unchanged.
        lines = (data + file.read()).decode("latin-1").split("\n")
    flat = _Report(lines).flattened()
    if flat is None:
        return source
    with files.create_file(path) as out:
        out.write("\n".join(flat).encode("latin-1"))
    return replace(source, path=path)


def _may_have_sections(data: bytes) -> bool:
    start = data[: 2**15].decode("latin-1").split("\n")[:SAMPLED_LINES]
    timed = [line for line in start if _CLOCK.search(line)]
    if 2 * len(timed) < len(start) or len(timed) < 4:
        return False
    if 2 * sum(bool(_DATE.search(line)) for line in timed) < len(timed):
        return any(map(_DATE.search, start))
    body = data[data.find(timed[len(timed) // 4].encode("latin-1")) :]
    return bool(pc.match_substring_regex(pa.array([body]), _INTERRUPTION)[0].as_py())


class _Report:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.delimiter = find_delimiter(lines[:SAMPLED_LINES])
        self.cells = [[c.strip() for c in split_line(line, self.delimiter)] for line in lines]
        timed = {at: _first_clock(row) for at, row in enumerate(self.cells)}
        read = [at for at, row in enumerate(self.cells) if any(map(_NUMBER.fullmatch, row))]
        places = Counter(timed[at] for at in read if timed[at] is not None)
        self.clock = places.most_common(1)[0][0] or 0 if places else 0
        # A title may hold a time too, but not in the form that the rows have.
        forms = {_form(self.cells[at][self.clock]) for at in read if timed[at] == self.clock}
        self.rows = [
            at
            for at, row in enumerate(self.cells)
            if timed[at] == self.clock and _form(row[self.clock]) in forms
        ]

    def flattened(self) -> list[str] | None:
        sections = self._sections() if self.rows else []
        if not sections:
            return None
        dates = self._dates()
        name, labels = self._labels(sections, dates)
        if not dates and not labels:
            return None
        names = [*["date"] * bool(dates), *[name] * bool(labels)]
        flat, header = list(self.lines), sections[0].header
        for at in range(self.rows[0] if header is None else header + 1, len(flat)):
            flat[at] = self._joined([""] * len(names), flat[at]) if flat[at].strip() else ""
        for number, section in enumerate(sections):
            for at in section.rows:
                added = [*([dates.get(at, "")] if dates else []), *labels[number : number + 1]]
                flat[at] = self._joined(added, self.lines[at])
            for at in section.titles:
                flat[at] = flat[at] if header is not None and at <= header else ""
        if header is not None:
            headers = [self.cells[each.header] for each in sections if each.header is not None]
            shared = map(_shared_words, zip(*headers, strict=False))
            flat[header] = self._joined([*names, *shared], "").removesuffix(self.delimiter)
        return flat

    def _joined(self, cells: Sequence[str], rest: str) -> str:
        quoted = (f'"{cell}"' if self.delimiter in cell else cell for cell in cells)
        return self.delimiter.join([*quoted, rest])

    def _sections(self) -> list[_Section]:
        """Lines between rows are titles if they bring a header or a date, and else stray text."""
        width = Counter(len(_filled(self.cells[at])) for at in self.rows).most_common(1)[0][0]
        sections: list[_Section] = []
        first: set[str] = set()
        for before, at in zip([-1, *self.rows], self.rows, strict=False):
            between = list(range(before + 1, at))
            headers = [line for line in between if _may_be_header(self.cells[line], width)]
            if sections:
                headers = [line for line in headers if first & _words(self.lines[line])]
            elif headers:
                first = _words(self.lines[headers[-1]])
            if headers or not sections:
                sections.append(_Section(between, headers[-1] if headers else None))
            elif any(_only_date(self.cells[line]) for line in between):
                sections[-1].titles += between
            sections[-1].rows.append(at)
        return sections

    def _dates(self) -> dict[int, str]:
        """For rows that mostly lack a date, the last one above each of them."""
        rows = set(self.rows)
        if 2 * sum(any(map(looks_like_date, self.cells[at])) for at in rows) > len(rows):
            return {}
        dates, last = {}, ""
        for at, line in enumerate(self.lines):
            found = [text for text in _DATE.findall(line) if looks_like_date(text)]
            # The date on which a report was made is not that of its readings.
            is_heading = at > self.rows[0] or _only_date(self.cells[at]) or vocabulary.DATE(line)
            if len(set(found)) == 1 and (
                at in rows or (is_heading and not vocabulary.RECORDED(line))
            ):
                last = found[0]
            if at in rows and last:
                dates[at] = last
        # Times that come round again under one title have their dates in some other form.
        moments = {(date, self.cells[at][self.clock]) for at, date in dates.items()}
        return dates if len(set(dates.values())) > 1 or len(moments) > 0.9 * len(dates) else {}

    def _labels(self, sections: list[_Section], dates: dict[int, str]) -> tuple[str, list[str]]:
        """The name of a column that tells the sections apart, and its cell for each, if any."""
        headers = ["" if each.header is None else self.lines[each.header] for each in sections]
        labels = _differences(headers)
        if not self._clashes(sections, labels, dates):
            return "channel", labels if any(labels) else []
        titles = [self._titles(section) for section in sections]
        for key in (key for key in titles[0] if all(key in own for own in titles)):
            more = _differences([own[key] for own in titles])
            longer = [f"{label} {word}".strip() for label, word in zip(labels, more, strict=True)]
            if not self._clashes(sections, longer, dates):
                is_id = vocabulary.meter_rank(key) is not None and not any(labels)
                return "meter" if is_id else "channel", longer
        counts: Counter[tuple[str, ...]] = Counter()
        for number, section in enumerate(sections):
            start = (labels[number], *self._moment(section.rows[0], dates))
            counts[start] += 1
            labels[number] = f"{labels[number]} block {counts[start]}".strip()
        return "channel", labels

    def _titles(self, section: _Section) -> dict[str, str]:
        """Its titles without their dates, by their first word."""
        lines = (_DATE.sub("", self.lines[at]) for at in section.titles if at != section.header)
        return {words[0]: line for line in lines if (words := _WORD.findall(line))}

    def _moment(self, row: int, dates: dict[int, str]) -> tuple[str, ...]:
        """The cells that say when a row is, and whose: all up to its time of day."""
        return dates.get(row, ""), *self.cells[row][: self.clock + 1]

    def _clashes(self, sections: list[_Section], labels: list[str], dates: dict[int, str]) -> bool:
        """Whether sections with one label often have different rows for the same time."""
        seen: dict[tuple[str, ...], dict[int, Row]] = defaultdict(dict)
        for number, section in enumerate(sections):
            for at in section.rows:
                seen[labels[number], *self._moment(at, dates)][number] = self.cells[at]
        differing = sum(len(set(map(_numbers, rows.values()))) > 1 for rows in seen.values())
        return differing > 0.1 * len(seen)


def _first_clock(row: Row) -> int | None:
    return next((at for at, cell in enumerate(row) if _CLOCK.search(cell)), None)


def _form(cell: str) -> int:
    return len(re.findall(r"[^\W\d]+", cell))


def _numbers(row: Row) -> tuple[str, ...]:
    return tuple(filter(_NUMBER.fullmatch, row))


def _filled(row: Row) -> Row:
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def _only_date(row: Row) -> bool:
    return len(cells := [cell for cell in row if cell]) <= 2 and any(map(_DATE.search, cells))


def _may_be_header(row: Row, width: int) -> bool:
    has_data = any(_CLOCK.search(c) or _DATE.search(c) or _NUMBER.fullmatch(c) for c in row)
    return sum(map(bool, row)) >= max(2, width - 1) and not has_data


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _differences(texts: Sequence[str]) -> list[str]:
    """Each text's words that not all the others have."""
    shared = set.intersection(*map(_words, texts))
    words = ([word for word in _WORD.findall(text) if word.lower() not in shared] for text in texts)
    return [" ".join(dict.fromkeys(own)) for own in words]


def _shared_words(names: Sequence[str]) -> str:
    """A column's header, without the words that went into the sections' labels."""
    if len(set(map(str.lower, names))) == 1:
        return names[0]
    shared = set.intersection(*map(_words, names))
    return " ".join(word for word in _WORD.findall(names[0]) if word.lower() in shared) or "value"
