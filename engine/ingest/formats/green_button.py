"""Convert Green Button (ESPI) XML to a table with a row per reading."""

import calendar
from array import array
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl, Locator

import numpy as np
import polars as pl
from defusedxml import DefusedXmlException, sax

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.formats.containers import SourceFile
from engine.ingest.formats.standards import version_at, without_restated, write_readings
from engine.ingest.formats.table import EmptyTable
from engine.ingest.parsing.timestamps import DAY, EPOCH, HOUR
from engine.jit import Array

SAMPLE_READINGS = 20_000
# These are the codes of the ESPI schema's enumerations.
UNITS = {"72": "Wh", "38": "W"}
FORWARD, REVERSE, NET, TOTAL = ("0", "1", "8"), ("10", "19"), "4", "20"
ELECTRICITY = ("0", "1", "2", "26")
# Of `accumulationBehaviour`: values that count up. Of `dataQualifier`: values that are no extremes.
REGISTERS, PLAIN_VALUES = ("1", "2", "3", "9", "13", "14"), ("0", "2", "11", "12", "26")
SINGLE_PHASES = ("32", "33", "64", "65", "128", "129", "256", "272", "512", "528")
ESTIMATED = {"7", "8", "9", "10", "11", "12"}
NO_RULE = 0xFFFFFFFF
RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "LocalTimeParameters", "IntervalBlock")

_Fields = dict[str, str]


@dataclass
class _Entry:
    kind: str = ""
    href: str = ""
    related: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    # Each reading in turn: start, seconds, value, whether estimated (NaN if unstated) and line.
    readings: "array[float]" = field(default_factory=lambda: array("d"))


class _EnoughRead(Exception):
    pass


class _Feed(ContentHandler):
    def __init__(self, name: str, sample: bool) -> None:
        super().__init__()
        self.entries = [_Entry()]
        self._name, self._sample = name, sample
        self._depth = self._count = self._line = 0
        self._text: list[str] = []
        self._reading: dict[str, str] | None = None

    def setDocumentLocator(self, locator: Locator) -> None:
        self._place = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._depth += 1
        if self._depth > limits.MAX_XML_DEPTH:
            raise InputError(f"{self._name} nests over {limits.MAX_XML_DEPTH} deep, the limit.")
        tag, entry = name.rpartition(":")[2], self.entries[-1]
        self._text.clear()
        if tag == "entry":
            self.entries.append(_Entry())
        elif tag == "IntervalReading":
            self._reading, self._line = {}, self._place.getLineNumber() or 0
        elif tag == "link" and attrs.get("rel") == "related":
            entry.related.append(attrs.get("href", ""))
        elif tag == "link" and (attrs.get("rel") == "self" or not entry.href):
            entry.href = attrs.get("href", "")
        elif tag in RESOURCES and not entry.kind:
            entry.kind = tag

    def characters(self, content: str) -> None:
        self._text.append(content)

    def endElement(self, name: str) -> None:
        self._depth -= 1
        tag, reading = name.rpartition(":")[2], self._reading
        if tag != "IntervalReading" or reading is None:
            target = self.entries[-1].fields if reading is None else reading
            target.setdefault(tag, "".join(self._text).strip())
            return
        try:
            numbers = [float(reading.get(key) or "nan") for key in ("start", "duration", "value")]
        except ValueError as error:
            raise InputError(f"{self._name}, line {self._line}: {error}.") from error
        estimated = reading["quality"] in ESTIMATED if "quality" in reading else np.nan
        self.entries[-1].readings.extend([*numbers, estimated, self._line])
        self._reading = None
        self._count += 1
        # Some feeds describe their readings only after them.
        if self._sample and self._count % SAMPLE_READINGS == 0 and self.of_kind("ReadingType"):
            raise _EnoughRead

    def of_kind(self, kind: str) -> list[_Entry]:
        return [entry for entry in self.entries if entry.kind == kind]


def convert_green_button(source: SourceFile, path: str, sample: bool) -> SourceFile:
    feed = _Feed(source.name, sample)
    try:
        with files.open_file(source.path) as file:
            sax.parse(file, feed)
    except _EnoughRead:
        source = replace(source, partial=True)
    except SAXParseException as error:
        place = f"{source.name}, line {error.getLineNumber()}"
        raise InputError(f"{place}: the XML is broken ({error.getMessage()}).") from error
    except DefusedXmlException as error:
        raise InputError(f"{source.name} declares XML entities, which are not read.") from error
    if not any(entry.readings for entry in feed.entries):
        raise EmptyTable(f"{source.name} is XML, but has no interval readings of Green Button.")
    try:
        frame = pl.concat(_frames(feed))
    except (ValueError, OverflowError, IndexError) as error:
        raise InputError(f"{source.name} cannot be read as Green Button: {error}") from error
    write_readings([without_restated(frame)], path)
    return replace(source, path=path, form="green_button")


def _frames(feed: _Feed) -> list[pl.DataFrame]:
    """Make a table of each stream. Entries belong together by their links, or else by order."""
    by_href = {entry.href: entry for entry in feed.entries if entry.href}
    owners = {link: entry for entry in feed.entries for link in entry.related}
    latest = {entry.kind: entry for entry in reversed(feed.entries)}

    def parent(entry: _Entry, kind: str) -> _Entry:
        folder = entry.href.rpartition("/")[0]
        found = (owners.get(folder), owners.get(entry.href), by_href.get(folder.rpartition("/")[0]))
        return next(
            (up for up in found if up and up.kind == kind), latest.get(kind, feed.entries[0])
        )

    def linked(entry: _Entry, kind: str) -> dict[str, str]:
        found = (by_href.get(link) for link in entry.related)
        return next(
            (to for to in found if to and to.kind == kind), latest.get(kind, _Entry())
        ).fields

    streams: dict[tuple[int, int], tuple[_Entry, _Fields, _Fields, list[_Entry]]] = {}
    for entry in feed.entries:
        latest[entry.kind] = entry
        if entry.readings:
            stream = parent(entry, "MeterReading")
            point, kind = parent(stream, "UsagePoint"), linked(stream, "ReadingType")
            about = (point, kind, linked(point, "LocalTimeParameters"), list[_Entry]())
            streams.setdefault((id(point), id(kind)), about)[3].append(entry)
    exporting = {id(point) for point, kind, *_ in streams.values() if _flow(kind) in REVERSE}
    return [_frame(*about, id(about[0]) in exporting) for about in streams.values()]


def _flow(kind: _Fields) -> str:
    return kind.get("flowDirection") or FORWARD[0]


def _register(point: _Entry, kind: _Fields, exports: bool) -> tuple[str, int]:
    """Name a stream's register, and give it a tier among the streams that restate each other."""
    flow = _flow(kind)
    directions = {
        **dict.fromkeys(FORWARD, "import"),
        **dict.fromkeys(REVERSE, "export"),
        NET: "net",
    }
    # The total adds exports to imports, so it is the load only where nothing is exported.
    direction = "import" if flow == TOTAL and not exports else directions.get(flow)
    is_active = (
        (point.fields.get("kind") or "0") == "0"
        and (kind.get("commodity") or "0") in ELECTRICITY
        and (kind.get("dataQualifier") or "0") in PLAIN_VALUES
        and kind.get("uom", "72") in UNITS
    )
    if not direction or not is_active:
        return "other", 0
    phase = kind["phase"] if kind.get("phase") in SINGLE_PHASES else ""
    parts = [phase, *(kind.get(key, "").lstrip("0") for key in ("tou", "cpp", "consumptionTier"))]
    is_register, is_power = kind.get("accumulationBehaviour") in REGISTERS, kind.get("uom") == "38"
    tier = 8 * (not is_register) + 4 * (not is_power) + 2 * (flow != TOTAL) + (not any(parts))
    return f"{direction} {'/'.join(parts) if any(parts) else ''}", tier


def _frame(
    point: _Entry, kind: _Fields, clock: _Fields, blocks: list[_Entry], exports: bool
) -> pl.DataFrame:
    readings = [np.frombuffer(block.readings).reshape(-1, 5) for block in blocks]
    starts, seconds, values, estimated, lines = np.concatenate(readings).T
    starts = np.clip(np.nan_to_num(starts), 0, 2**32).astype(np.int64)
    seconds = np.nan_to_num(seconds, nan=float(kind.get("intervalLength") or 0))
    seconds = np.clip(seconds, 0, 2**30).astype(np.int64)
    estimated = np.nan_to_num(estimated, nan=kind.get("defaultQuality") in ESTIMATED)
    versions = [version_at(block.fields.get("updated", "")) for block in blocks]
    offsets = _offsets(starts, clock)
    register, tier = _register(point, kind, exports)
    # A finer stream replaces a coarser one. Days and months restate any stream of a day's shape.
    usual = int(np.median(seconds))
    tier += 16 * (usual <= limits.MAX_STEP_SECONDS)
    suffixes = {
        int(at): f"{'-' if at < 0 else '+'}{abs(at) // HOUR:02}:{abs(at) // 60 % 60:02}"
        for at in np.unique(offsets)
    }
    wall = pl.from_epoch(pl.Series(starts + offsets), "s").dt.strftime("%Y-%m-%d %H:%M:%S")
    return pl.DataFrame().select(
        meter=pl.lit(point.href.rstrip("/") or point.fields.get("title") or "meter"),
        start=wall + pl.Series(offsets).replace_strict(suffixes),
        seconds=pl.Series(seconds),
        register=pl.lit(register),
        unit=pl.lit(UNITS.get(kind.get("uom", ""), "")),
        quality=pl.Series(np.where(estimated > 0, "E", "A")),
        tier=pl.lit(tier),
        rank=pl.lit(1000 * tier - min(usual // 60, 999)),
        version=pl.Series(np.repeat(versions, list(map(len, readings)))),
        value=pl.Series(values * 10.0 ** int(kind.get("powerOfTenMultiplier") or 0)),
        line=pl.Series(lines.astype(np.int64)),
    )


def _offsets(instants: Array, clock: dict[str, str]) -> Array:
    standard, saving = int(clock.get("tzOffset") or 0), int(clock.get("dstOffset") or 0)
    rules = [int(clock.get(key) or "0", 16) for key in ("dstStartRule", "dstEndRule")]
    offsets = np.full(len(instants), standard)
    if saving and not {0, NO_RULE} & set(rules):
        years = (instants + standard).astype("datetime64[s]").astype("datetime64[Y]").astype(int)
        for year in np.unique(years).tolist():
            begun = instants >= _change(rules[0], 1970 + year) - standard
            ended = instants >= _change(rules[1], 1970 + year) - standard - saving
            southern = rules[0] >> 28 > rules[1] >> 28
            offsets[(years == year) & ((begun | ~ended) if southern else (begun & ~ended))] += (
                saving
            )
    return offsets


def _change(rule: int, year: int) -> int:
    """The wall clock, in seconds since 1970, at which a packed rule changes the clocks."""
    month, operator, day, weekday = rule >> 28, rule >> 25 & 7, rule >> 20 & 31, rule >> 17 & 7
    if operator == 7:
        day = calendar.monthrange(year, month)[1] - 6
    elif operator > 1:
        day = 1 + 7 * (operator - 2)
    found = date(year, month, 1) + timedelta(day - 1)
    if operator:
        found += timedelta((weekday - found.isoweekday()) % 7)
    return (found.toordinal() - EPOCH) * DAY + (rule >> 12 & 31) * HOUR + (rule & 4095)
