"""Describe what became of the readings, for the summary and the list of rejected rows."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from engine.ingest.detection.plan import ONE_METER, Plan
from engine.ingest.ledger import EXAMPLES, OUTCOMES, REASONS, REJECTED, Ledger
from engine.ingest.outcome import describe_columns
from engine.ingest.parsing.cells import excel_safe
from engine.ingest.readings.curves import CurveSettings
from engine.ingest.readings.read import Piece
from engine.ingest.readings.survey import ReadingStats, is_mostly_uneven, usable_steps
from engine.ingest.results import Example, Outcome

MAX_NOTES = 200
MAX_TEXT = 500
ENDING_STAMPS = "Stamps mark the end of each interval."
RowTexts = dict[int, tuple[str, int, str]]


@dataclass(frozen=True)
class FetchRows:
    """A pass that goes back to the files for the rows that are listed."""

    # By piece: its first line in the file, and the lines within it that are wanted.
    wanted: dict[int, tuple[int, list[int]]]
    stage = "Listing the rejected rows"

    def start(self) -> RowTexts:
        return {}

    def add(self, found: RowTexts, piece: Piece, /) -> None:
        first_line, lines = self.wanted[piece.number]
        texts = piece.plan.table.text_of(piece.span, lines)
        for line, text in zip(lines, texts, strict=True):
            place = (piece.number << 32) + line
            found[place] = (piece.plan.name, first_line + line, text[:MAX_TEXT])

    def merge(self, found: RowTexts, other: RowTexts, /) -> RowTexts:
        return found | other

    @classmethod
    def of(cls, places: Iterable[int], pieces: Sequence[tuple[int, int]]) -> "FetchRows":
        """`pieces` is as `first_lines` gives it."""
        lines = defaultdict(list)
        for place in sorted(places):
            lines[place >> 32].append(place & 2**32 - 1)
        return cls({number: (pieces[number][1], own) for number, own in lines.items()})


def first_lines(pieces: Sequence[Piece], lengths: dict[int, int]) -> list[tuple[int, int]]:
    """Each piece's file, and its first line there."""
    found, before = [], defaultdict[int, int](int)
    for piece in pieces:
        found.append((piece.source, piece.plan.table.first_line + before[piece.source]))
        # Converted standards number their lines from the start of the original file.
        before[piece.source] += 0 if piece.plan.is_standard else lengths.get(piece.number, 0)
    return found


def listed_rows(ledger: Ledger, found: RowTexts, outcomes: Sequence[str]) -> list[Example]:
    places = sorted(
        (place, status)
        for status, where in ledger.places.items()
        if REASONS[status][0] in outcomes
        for place in where.tolist()
    )
    return [
        Example(file=found[at][0], line=found[at][1], reason=REASONS[status][1], text=found[at][2])
        for at, status in places
    ]


def list_outcomes(ledger: Ledger, found: RowTexts, accepted: int, kwh: float) -> list[Outcome]:
    outcomes = []
    for outcome, label in OUTCOMES.items():
        statuses = [status for status in ledger.places if REASONS[status][0] == outcome]
        count = sum(ledger.readings[status] for status in statuses)
        energy = float(sum(ledger.kwh[status] for status in statuses))
        if outcome == "accepted":
            count, energy = accepted, kwh
        rows = listed_rows(ledger, found, [outcome])[:EXAMPLES]
        outcomes.append(
            Outcome(outcome=outcome, label=label, readings=count, energy_kwh=energy, examples=rows)
        )
    return outcomes


def rejected_csv(
    ledger: Ledger, found: RowTexts, earlier: Sequence[tuple[str, int, str, str]] = ()
) -> tuple[bytes, int]:
    rows, text = listed_rows(ledger, found, REJECTED), io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["file", "line", "reason", "text"])
    writer.writerows(earlier)
    writer.writerows(
        [excel_safe(row["file"]), row["line"], row["reason"], excel_safe(row["text"])]
        for row in rows
    )
    return text.getvalue().encode("utf-8-sig"), len(earlier) + len(rows)


def describe_reading(
    plans: Sequence[Plan], settings: CurveSettings, survey: ReadingStats
) -> list[str]:
    """Say how the readings were understood, so that the user can check it."""
    notes = describe_columns(plans)[:12]
    pairs = zip(settings.clocks.ending.tolist(), plans, strict=True)
    kinds = {ending: plan.name for ending, plan in pairs if not _gives_spans(plan)}
    if settings.cumulative:
        notes.append("Values are cumulative: each interval is the difference of two readings.")
    elif True in kinds and False in kinds:
        notes.append(f"Stamps are ends in {kinds[True]}, but starts in {kinds[False]}.")
    elif True in kinds:
        notes.append(ENDING_STAMPS)
    clocks = settings.clocks
    if zones := sorted({plan.zone for plan in plans if plan.zone}):
        notes.append(f"Each meter keeps the clock of its zone in {zones[0]!r}.")
    elif clocks.zone and (
        clocks.converts.any() or clocks.file_zones.any() or clocks.source_zone != clocks.zone
    ):
        notes.append(f"Times are converted to {clocks.zone}.")
    if settings.holidays and plans[0].time:
        notes.append(f"Public holidays are those of {settings.holidays}.")
    if clocks.southern:
        notes.append("Seasons are those of the southern hemisphere.")
    elif clocks.southern is None:
        notes.append("Seasons are named by their months: no zone or country tells the hemisphere.")
    if survey.uneven:
        notes.append(
            f"{survey.uneven:,} readings come at uneven times, and last from one stamp to the next."
        )
    if len(steps := usable_steps(survey)) > 1 and not is_mostly_uneven(survey):
        minutes = " and ".join(f"{step / 60:g}" for step in sorted(steps))
        notes.append(f"Steps of {minutes} minutes are brought to {settings.step // 60} minutes.")
    return list(dict.fromkeys(notes))[:20]


def describe_meter_ids(plans: Sequence[Plan], meters: Sequence[str]) -> list[str]:
    """Point out where one meter has probably become two, which no total would show."""
    notes = []
    lacking = [plan.name for plan in plans if not plan.has_meter_ids]
    if 0 < len(lacking) < len(plans):
        notes.append(f"{lacking[0]} names no meter, so it is read as a meter called {ONE_METER!r}.")
    ids = pl.DataFrame({"id": meters}, {"id": pl.String}).unique()
    # A spreadsheet drops the zeros before a number, and a script may add `.0` after it.
    bare = pl.col("id").str.to_lowercase().str.strip_chars_start("0").str.strip_suffix(".0")
    if len(twins := ids.with_columns(bare=bare).filter(pl.col("bare").is_duplicated())):
        first, second = twins.sort("bare", "id")["id"][:2]
        notes.append(
            f"{len(twins):,} ids differ from another only in case or in zeros, such as {first!r} "
            f"and {second!r}. Each is a meter of its own: if that is wrong, correct the files."
        )
    return notes


def _gives_spans(plan: Plan) -> bool:
    counted = bool(plan.slots and plan.slots.counted)
    return plan.is_standard or counted or bool(plan.time and (plan.time.end or plan.time.count))
