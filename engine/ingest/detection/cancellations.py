"""Find the MSCONS messages that other messages cancel, which may be in other files."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.formatting import count_of
from engine.ingest.formats.containers import SourceFile


class Cancellation(NamedTuple):
    # The file that holds it, the name of the message that it cancels, and when it was sent.
    file: str
    message: str
    sent: int


def cancellations_in(sources: Sequence[SourceFile]) -> list[Cancellation]:
    return [
        Cancellation(source.name, *each)
        for source in sources
        if source.interchange
        for each in source.interchange.cancels
    ]


def cancelled_messages(
    sources: Sequence[SourceFile], cancellations: Sequence[Cancellation], notes: list[str]
) -> set[tuple[str, int]]:
    """A message that comes after a cancellation, under the same number, stands."""
    latest = {each.message: each for each in sorted(cancellations, key=lambda each: each.sent)}
    cancelled = {
        (message, sent)
        for source in sources
        if source.interchange
        for message, sent in source.interchange.sent
        if message in latest and sent <= latest[message].sent
    }
    if cancelled:
        first = latest[min(cancelled)[0]]
        notes.append(
            f"The readings of {count_of(len(cancelled), 'cancelled message')} are left out: "
            f"{first.file} cancels {first.message}{', among others' * (len(cancelled) > 1)}."
        )
    found = {message for message, _ in cancelled}
    if idle := [each for each in cancellations_in(sources) if each.message not in found]:
        notes.append(
            f"Nothing is removed by {count_of(len(idle), 'cancellation')}: {idle[0].file} "
            f"cancels {idle[0].message}, which none of the files holds."
        )
    return cancelled
