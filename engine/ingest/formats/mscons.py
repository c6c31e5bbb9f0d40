"""Convert MSCONS, the EDIFACT message for load profiles, to a table with a row per reading."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.formats.containers import Interchange, SourceFile
from engine.ingest.formats.standards import version_at, without_restated, write_readings
from engine.ingest.formats.table import EmptyTable
from engine.ingest.parsing.timestamps import HOUR

# Unless a UNA segment names others: between components, between elements, the decimal mark,
# the escape, a spare, and the end of a segment.
DEFAULT_SYNTAX = ":+.? '"
UNITS = {"KWH": "kWh", "MWH": "MWh", "KWT": "kW", "MAW": "MW", "WHR": "Wh", "WTT": "W"}
# By a quantity's qualifier: substitute, estimate, forecast, proposed and provisional values.
ESTIMATED = {"67", "99", "187", "201", "Z18"}
UNUSABLE = {"20", "Z30"}
# In an OBIS code `A-B:C.D.E`, A is the medium, C the direction, D the quantity and E the tariff.
OBIS = re.compile(r"(?:(\d+)-\d+:)?(\d+)\.(\d+)(?:\.(\d+))?")
DIRECTIONS = {"1": "import", "2": "export", "16": "net"}
QUANTITIES = {"29": "kWh", "9": "kWh", "5": "kW"}
# The qualifiers of DTM segments.
START, END, PERIOD, STEP, READ_AT = "163", "164", "324", "672", ("7", "9")
SENT, OFFSET = "137", ("735", "ZZZ")
# A message's function in BGM, and the qualifier of the RFF that names the cancelled message.
CANCELLATION, EARLIER_MESSAGE = "1", "ACW"

# A segment's elements, each split into its components.
Segment = list[list[str]]


class NothingStands(EmptyTable):
    """The file's readings are all cancelled, or it only cancels those of other files."""

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source)
        self.source = source

    def __str__(self) -> str:
        return f"{self.source.name} has only cancellations or cancelled messages."


class _Reading(NamedTuple):
    meter: str
    instant: int
    offset: int | None
    seconds: int
    register: str
    tier: int
    unit: str
    quality: str
    version: int
    value: str | None
    line: int


@dataclass
class _Context:
    """What the segments so far say of the quantities that follow."""

    meter: str = ""
    obis: str = ""
    unit: str = ""
    # By qualifier, the dates of the message and of the location.
    dates: dict[str, str] = field(default_factory=dict)
    # How many quantities the line item has had.
    count: int = 0
    sender: str = ""
    sent: int = 0
    # The message's document number or, in a cancellation, that of the message that it cancels.
    document: str = ""
    cancels: bool = False

    @property
    def message(self) -> tuple[str, int]:
        """The document's name, and when this message was sent."""
        return self.document + f" from {self.sender}" * bool(self.sender), self.sent


def convert_mscons(
    source: SourceFile, path: str, cancelled: Collection[tuple[str, int]] = ()
) -> SourceFile:
    messages: list[_Context] = []
    readings = _readings(source, messages, cancelled)
    frame = pl.DataFrame(readings, _Reading._fields, orient="row", infer_schema_length=None)
    sent = tuple(each.message for each in messages if not each.cancels)
    cancels = tuple(each.message for each in messages if each.cancels)
    source = replace(source, interchange=Interchange(source.path, sent, cancels))
    if frame.is_empty() or frame["register"].str.starts_with("other").all():
        if cancels or cancelled:
            raise NothingStands(source)
        raise EmptyTable(f"{source.name} is MSCONS, but has no load profile of electricity.")
    offset = pl.col("offset").cast(pl.Int64)
    wall = pl.from_epoch(pl.col("instant") + offset.fill_null(0), "s").dt.strftime("%Y-%m-%d %H:%M")
    sign = pl.when(offset < 0).then(pl.lit("-")).otherwise(pl.lit("+"))
    suffix = (sign + (offset.abs() // HOUR).cast(pl.String).str.zfill(2) + ":00").fill_null("")
    write_readings([without_restated(frame).with_columns(start=wall + suffix, rank="tier")], path)
    return replace(source, path=path, form="mscons")


def _segments(source: SourceFile) -> Iterator[Segment]:
    with files.open_file(source.path) as file:
        # The segments that matter are ASCII in every character set that EDIFACT allows.
        text = re.sub(r"^[^U]*|[\r\n]", "", file.read().decode("latin-1"))
    syntax, text = (text[3:9], text[9:]) if text.startswith("UNA") else (DEFAULT_SYNTAX, text)
    component, element, _, escape, _, end = list(syntax)
    # The separators become control characters, so that escaped ones can stay as text.
    separators = str.maketrans(component + element + end, "\x1f\x1e\x1d")
    parts = re.split(re.escape(escape) + "(.)", text) if escape != " " else [text]
    parts[::2] = [part.translate(separators) for part in parts[::2]]
    for segment in "".join(parts).split("\x1d")[:-1]:
        yield [each.split("\x1f") for each in segment.strip().split("\x1e")]


def _readings(
    source: SourceFile, messages: list[_Context], cancelled: Collection[tuple[str, int]]
) -> Iterator[_Reading]:
    """Yield the readings that stand, and list every message in `messages`."""
    context, is_open = _Context(), False
    # A quantity's own dates follow it, so it waits for the next quantity, item or location.
    waiting: tuple[list[str], dict[str, str], int] | None = None
    for number, ([tag, *_], *elements) in enumerate(_segments(source), 1):
        try:
            if waiting and tag in ("QTY", "LIN", "LOC", "NAD", "UNT"):
                if not (context.cancels or (cancelled and context.message in cancelled)):
                    yield _reading(context, *waiting)
                context.count, waiting = context.count + 1, None
            if tag == "QTY":
                waiting = (elements[0], {}, number)
            elif tag == "DTM":
                qualifier, text = elements[0][0], elements[0][1]
                (waiting[1] if waiting else context.dates)[qualifier] = text
                if qualifier == SENT and not waiting:
                    context.sent = _moment(text)[0]
            elif tag == "UNH":
                context, is_open = _Context(), True
                if elements[1][0] != "MSCONS":
                    raise EmptyTable(f"{source.name} is EDIFACT {elements[1][0]}, not MSCONS.")
            elif tag == "UNT":
                is_open = False
                messages.append(context)
            else:
                _note(context, tag, elements)
        except EmptyTable:
            raise
        except (IndexError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else f"{tag} lacks a part"
            place = waiting[2] if waiting and isinstance(error, ValueError) else number
            raise InputError(f"{source.name}, segment {place}: {cause}.") from error
    if is_open and not source.partial:
        raise InputError(f"{source.name} is cut short: its last message has no UNT segment.")


def _note(context: _Context, tag: str, elements: Segment) -> None:
    if tag == "NAD":
        context.meter = ""
        if elements[:1] == [["MS"]]:
            context.sender = elements[1][0]
    elif tag == "BGM":
        _, context.document, function, *_ = (*(each[0] for each in elements), "", "", "")
        context.cancels = function == CANCELLATION
    elif tag == "RFF" and context.cancels and elements[0][0] == EARLIER_MESSAGE:
        context.document = elements[0][1]
    elif tag == "LOC" and (elements[0][0] == "172" or not context.meter):
        # Swiss and older German messages put the id in the fourth component.
        ids = elements[1] if len(elements) > 1 else [""]
        context.meter = ids[0] or "".join(ids[3:4])
    elif tag == "LIN":
        context.obis, context.unit, context.count = "", "", 0
    elif tag == "PIA" and not context.obis:
        context.obis = ":".join(elements[1])
    elif tag == "MEA" and elements[0][0] == "AAZ":
        context.unit = elements[2][0]


def _reading(context: _Context, quantity: list[str], dates: dict[str, str], line: int) -> _Reading:
    qualifier, value, unit = [*quantity, "", ""][:3]
    start, offset, seconds = _interval(context, dates)
    register, tier, unit = _stream(context.obis, unit or context.unit)
    if not 0 < seconds <= limits.MAX_STEP_SECONDS:
        # Register readings and billed amounts restate the profile.
        register, seconds = f"other {context.obis}", 0
    quality = "E" if qualifier in ESTIMATED else "A"
    version = context.sent
    number = None if qualifier in UNUSABLE else value.replace(",", ".")
    return _Reading(
        context.meter, start, offset, seconds, register, tier, unit, quality, version, number, line
    )


@lru_cache(maxsize=256)
def _stream(obis: str, unit: str) -> tuple[str, int, str]:
    """Find a line item's register, its tier among restatements, and its unit."""
    if not (code := OBIS.match(obis)):
        if unit and unit not in UNITS:
            return f"other {obis}", 0, ""
        raise ValueError("no OBIS code in a PIA segment says what the quantity measures")
    medium, direction, quantity, tariff = code.groups("")
    is_active = medium in ("", "1") and direction in DIRECTIONS and quantity in QUANTITIES
    if not is_active or (unit and unit not in UNITS):
        return f"other {code[0]}", 0, ""
    unit, tariff = UNITS.get(unit, QUANTITIES[quantity]), tariff.lstrip("0")
    return f"{DIRECTIONS[direction]} {tariff}", 2 * (not tariff) + unit.endswith("h"), unit


def _interval(context: _Context, own: dict[str, str]) -> tuple[int, int | None, int]:
    """Find a quantity's start, that start's offset from UTC if known, and its seconds or 0."""
    shared = context.dates
    if PERIOD in own:
        own = {START: own[PERIOD][:12], END: own[PERIOD][12:]}
    step = 60 * int(own.get(STEP) or shared.get(STEP) or 0)
    stamp = next((own[key] for key in (START, *READ_AT) if key in own), None)
    if stamp is None and START not in shared:
        return 0, None, 0
    start, offset = _moment(stamp or shared[START])
    if START in own and END in own:
        step = _moment(own[END])[0] - start
    elif stamp is None:
        # The location's start and step date quantities that have no dates of their own.
        start += context.count * step
    if offset is None and (hours := next((shared[key] for key in OFFSET if key in shared), None)):
        offset = int(hours) * HOUR if len(hours) <= 3 else int(hours) // 100 * HOUR
        start -= offset
    return start, offset, step


@lru_cache(maxsize=2**16)
def _moment(text: str) -> tuple[int, int | None]:
    """Parse `202401150000+01` into seconds since 1970 and its offset, if it has one."""
    found = re.fullmatch(r"(\d{8})(\d{4}(?:\d\d)?)?([+-]\d\d)?", text)
    seconds = version_at(f"{found[1]}T{found[2] or '0000'}{found[3] or ''}") if found else 0
    if not found or not seconds:
        raise ValueError(f"{text[:40]!r} is not a date and time")
    return seconds, int(found[3]) * HOUR if found[3] else None
