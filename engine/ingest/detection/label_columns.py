"""Find the columns that say whose reading a row is, and of what: meter, register, unit, quality."""

import re
from collections.abc import Sequence

from engine.ingest.detection.head import Head
from engine.ingest.mapping import open_question
from engine.ingest.parsing import vocabulary

# Labels stand among the first columns, however many meters or slots follow.
SEARCHED = 40
MAX_REGISTERS = 24


def find_unit(head: Head, columns: Sequence[str]) -> str | None:
    for column in columns[:SEARCHED]:
        labels = head.labels(column)
        if 0 < len(labels) <= 12 and not head.holds_numbers(column):
            bare = (
                len(label) > 1 and vocabulary.plain(label) in vocabulary.MEASURES
                for label in labels
            )
            stated = [
                vocabulary.measure_in(label) and not re.search(r"\d", label) for label in labels
            ]
            bracketed = all(stated) and all(label.endswith((")", "]")) for label in labels)
            if any(stated) and (vocabulary.UNIT(column) or any(bare) or bracketed):
                return column
    return None


def find_quality(head: Head, columns: Sequence[str]) -> str | None:
    for column in columns[:SEARCHED]:
        if vocabulary.QUALITY(column) and not vocabulary.measure_in(column):
            most = 2 if head.holds_numbers(column) else 12
            if len(head.labels(column)) <= most:
                return column
    return None


def find_registers(
    head: Head, columns: Sequence[str], keys: Sequence[str], has_meter: bool = False
) -> list[str]:
    """Columns that name a row's channel or register. `keys` tell its meter and time."""
    return [column for column in columns[:SEARCHED] if _is_register(head, column, keys, has_meter)]


def _is_register(head: Head, column: str, keys: Sequence[str], has_meter: bool) -> bool:
    labels = head.labels(column)
    if not 0 < len(labels) <= MAX_REGISTERS:
        return False
    if (
        vocabulary.CHANNEL(column)
        and not vocabulary.VALUE(column)
        and not vocabulary.measure_in(column)
    ):
        return all(map(str.isdecimal, labels)) or not head.holds_numbers(column)
    if vocabulary.meter_rank(column) is not None or head.holds_numbers(column):
        return False
    directions = [vocabulary.direction_of(label) for label in labels if len(label) > 2]
    directed = 2 * sum(direction is not None for direction in directions) > len(labels)
    if keys and head.tells_apart(column, keys):
        # Whatever gives a meter several rows a time is a channel, if it is not a meter itself.
        return directed or all(map(vocabulary.REGISTER, labels)) or has_meter
    # One direction may come after the other. But a customer of the type `Solar` still imports.
    return (
        directed
        and not any(map(vocabulary.GENERATED, labels))
        and vocabulary.SORT.is_all_of(column)
    )


def check_channels(head: Head, registers: Sequence[str], keys: Sequence[str]) -> None:
    """Ask about channels whose labels do not say what they are, before adding them up."""
    if not registers or not head.tells_apart(registers[-1], keys):
        return
    for column in registers:
        labels = head.labels(column)
        known = [
            vocabulary.direction_of(label) is not None or vocabulary.REGISTER(label)
            for label in labels
        ]
        if len(labels) > 1 and (all(known) or vocabulary.REGISTER(column)):
            return
    raise open_question(
        "imports",
        f"{head.name} has several rows for a meter and time, which differ in {registers[-1]!r}. "
        "Which of its labels are imported energy? Those are added up.",
        tuple(head.labels(registers[-1])),
    )


def find_meter(
    head: Head, columns: Sequence[str], times: Sequence[str], by_day: bool
) -> str | None:
    columns = columns[:SEARCHED]
    ranks = {
        column: rank for column in columns if (rank := vocabulary.meter_rank(column)) is not None
    }
    named = [
        column
        for column in sorted(ranks, key=ranks.__getitem__)
        if head.labels(column) and (by_day or _holds_ids(head, column, columns, times))
    ]
    if named:
        # `meter` may be the kind of meter, beside the building that tells the rows apart.
        better = (
            name
            for name in named
            if times and head.distinct([*times, name]) >= 1.3 * head.distinct([*times, named[0]])
        )
        return next(better, named[0])
    if not times:
        return next((column for column in columns if not head.holds_numbers(column)), None)
    return next((column for column in columns if _completes_key(head, column, times, by_day)), None)


def _holds_ids(head: Head, column: str, columns: Sequence[str], times: Sequence[str]) -> bool:
    """Not row numbers under `id`, nor a meter's readings under `Meter 1`."""
    labels, rows = head.labels(column), head.cells.num_rows
    if rows > 20 and len(labels) == rows and head.distinct(times) > 3 and _counts(labels):
        return False
    if not head.holds_numbers(column):
        return True
    if _has_fractions(labels):
        return False
    if head.tells_apart(column, times):
        return True
    stem = vocabulary.plain(column).split()[0]
    alike = [
        other for other in columns if other != column and vocabulary.plain(other).startswith(stem)
    ]
    said = any(
        vocabulary.is_load(other) or vocabulary.VALUE(other) for other in columns if other != column
    )
    steady = len(labels) == 1 or (said and len(labels) <= max(3, rows // 2))
    return steady and (said or not (alike or re.search(r"\d", column)))


def _completes_key(head: Head, column: str, times: Sequence[str], by_day: bool) -> bool:
    """Whether times repeat, and this column makes the rows distinct as ids would."""
    labels, rows = head.labels(column), head.cells.num_rows
    if _has_fractions(labels) or vocabulary.is_load(column) or not head.tells_apart(column, times):
        return False
    # Readings would do that too, but they do not come back at every time.
    recurs = len(labels) * head.distinct(times) <= 2 * rows and rows >= 4 * len(labels)
    plausible = by_day or recurs or not head.holds_numbers(column)
    return plausible and head.distinct([*times, column]) > 0.9 * rows


def _counts(labels: list[str]) -> bool:
    """Whether they could be the rows' own numbers or keys."""
    return all(label.isdecimal() or len(label) >= 32 for label in labels[:50])


def _has_fractions(labels: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d+", label) for label in labels[:50])
