"""Find the columns that say whose reading a row is, and of what: meter, register, unit, quality."""

import re
from collections.abc import Callable, Sequence

from engine.ingest.detection.flows import proposed_flow
from engine.ingest.detection.head import Head
from engine.ingest.detection.ids import are_ids, is_numbered
from engine.ingest.mapping import Mapping, OpenQuestion, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.timestamps import looks_like_date
from engine.ingest.parsing.zones import zone_number

# Labels stand among the first columns, however many meters or slots follow.
SEARCHED = 40
MAX_LABELS = 24
# The rank of headers such as `id` and `name`, which may be those of anything.
VAGUE = len(vocabulary.METER) - 1


def find_units(head: Head, columns: Sequence[str]) -> list[str]:
    return [column for column in columns[:SEARCHED] if _holds_units(head, column)]


def _holds_units(head: Head, column: str) -> bool:
    labels = head.labels(column)
    is_id = vocabulary.meter_rank(column) is not None and not vocabulary.UNIT(column)
    if not 0 < len(labels) <= 12 or is_id or head.holds_numbers(column):
        return False
    named = [label for label in labels if not re.search(r"\d", label)]
    stated = [label for label in named if vocabulary.measure_in(label)]
    # A lone letter is more often a grade or a flag than watts or amperes.
    symbols = [label for label in labels if len(label) > 1 and vocabulary.is_unit(label)]
    if any(map(vocabulary.measure_in, symbols)) or len(symbols) == len(labels):
        return True
    bracketed = len(stated) == len(labels) and all(label.endswith((")", "]")) for label in labels)
    return bracketed or bool((stated or symbols) and vocabulary.UNIT(column))


def find_quality(head: Head, columns: Sequence[str]) -> str | None:
    for column in columns[:SEARCHED]:
        if vocabulary.QUALITY(column) and not vocabulary.measure_in(column):
            most = 2 if head.holds_numbers(column) else 12
            if len(head.labels(column)) <= most and not _names_exports(head.labels(column)):
                return column
    return None


def find_zone(head: Head, columns: Sequence[str]) -> str | None:
    """The column whose cells are all names of time zones, such as Europe/Paris."""
    for column in columns[:SEARCHED]:
        labels = [] if head.holds_numbers(column) else head.labels(column)
        if any("/" in label for label in labels[:50]) and all(map(zone_number, labels)):
            return column
    return None


def find_revisions(head: Head, columns: Sequence[str]) -> list[str]:
    """Columns whose headers propose that they number or date the versions of a reading."""
    return [
        column
        for column in columns[:SEARCHED]
        if vocabulary.VERSION(column)
        and not _may_be_readings(column)
        and all(label.isdecimal() or looks_like_date(label) for label in head.labels(column)[:20])
    ]


def find_meter_and_labels(
    head: Head,
    columns: Sequence[str],
    times: Sequence[str],
    meter: str | None,
    labels: Sequence[str],
    mapping: Mapping,
    by_day: bool,
) -> tuple[str | None, list[str]]:
    """Complete the given meter column and label columns, so that no two rows are of one reading.

    `meter` is "" where there is known to be none.
    """
    columns = columns[:SEARCHED]
    listed = {label.casefold() for label in mapping.imports}
    named = [column for column in columns if _is_named_label(head, column, listed)]
    labels, columns = [*labels, *named], [column for column in columns if column not in named]
    is_open = meter is None
    if is_open:
        meter = _named_meter(head, columns, [*times, *labels] if times else [], by_day)
    if not times:
        return meter or None, labels
    # A channel's number that only changes from meter to meter describes the meter.
    labels = [c for c in labels if c not in named or not _describes(head, c, meter, listed)]
    columns = [column for column in columns if column != meter]
    while splitter := _best_splitter(head, columns, [*times, *filter(None, [meter]), *labels]):
        columns.remove(splitter)
        cells = head.labels(splitter)
        if is_open and not _mostly(cells, _names_quantity) and (are_ids(cells) or not meter):
            if meter or not are_ids(cells):
                raise _which_meter(head, splitter, meter, columns, times)
            meter, is_open = splitter, False
        elif len(cells) <= MAX_LABELS:
            labels.append(splitter)
    return meter or None, labels


def _which_meter(
    head: Head, splitter: str, meter: str | None, others: Sequence[str], times: Sequence[str]
) -> OpenQuestion:
    # The first rows may all be of one meter.
    rivals = [c for c in others if _splits(head, c, times) or len(head.labels(c)) == 1]
    shown = ", ".join(map(repr, head.labels(splitter)[:4]))
    text = (
        f"{head.name} has several rows for one time, which differ in {splitter!r} ({shown}). "
        "These may be meters, or channels of one meter. Which column holds the meters' ids?"
    )
    return open_question("meter", text, (splitter, *rivals, meter or ""), splitter)


def _mostly(labels: Sequence[str], test: Callable[[str], bool]) -> bool:
    return len(labels) <= MAX_LABELS and 2 * sum(map(test, labels)) > len(labels)


def _names_flow(label: str) -> bool:
    # Short codes, such as E1 or T2, may as well be the names of meters.
    return len(label) > 2 and proposed_flow(label) is not None


def _names_quantity(label: str) -> bool:
    return _names_flow(label) or vocabulary.is_load(label) or vocabulary.is_other_quantity(label)


def _names_exports(labels: Sequence[str]) -> bool:
    return any(map(vocabulary.EXPORTED, labels)) and _mostly(labels, _names_flow)


def _is_named_label(head: Head, column: str, listed: set[str]) -> bool:
    """Whether its header, its cells or the mapping's `imports` say that it names channels."""
    labels = head.labels(column)
    if not 0 < len(labels) <= MAX_LABELS or _may_be_readings(column):
        return False
    if head.holds_numbers(column) and not all(map(str.isdecimal, labels)):
        return False
    if vocabulary.CHANNEL(column) or _names_exports(labels):
        return True
    if not listed.isdisjoint(map(str.casefold, labels)):
        return not head.holds_numbers(column) or (set(labels) >= listed and len(labels) <= 8)
    # One direction may come after the other. But a customer of the type `Solar` still imports.
    directed = _mostly(labels, _names_flow) and not any(map(vocabulary.GENERATED, labels))
    return directed and vocabulary.SORT.is_all_of(column)


def _describes(head: Head, column: str, meter: str | None, listed: set[str]) -> bool:
    labels = head.labels(column)
    if not meter or len(labels) == 1 or listed or any(map(proposed_flow, labels)):
        return False
    return head.distinct([meter, column]) == head.distinct([meter])


def _named_meter(
    head: Head, columns: Sequence[str], keys: Sequence[str], by_day: bool
) -> str | None:
    """The column that its header proposes, unless its cells cannot be ids."""
    ranks = {c: rank for c in columns if (rank := vocabulary.meter_rank(c)) is not None}
    named = [
        column
        for column in sorted(ranks, key=ranks.__getitem__)
        if head.labels(column)
        and (by_day or _holds_ids(head, column, columns, keys))
        and not (keys and _names_other_things(head, column, keys, ranks[column]))
    ]
    if not keys:
        texts = (column for column in columns if not head.holds_numbers(column))
        return next(iter(named), None) or next(texts, None)
    # `meter` may be the kind of meter, beside the building that tells the rows apart.
    better = (
        name
        for name in named
        if head.distinct([*keys, name]) >= 1.3 * head.distinct([*keys, named[0]])
    )
    return next(better, next(iter(named), None))


def _names_other_things(head: Head, column: str, keys: Sequence[str], rank: int) -> bool:
    """Whether it holds the rows' own keys, or the names of what was measured."""
    labels = head.labels(column)
    if _is_row_key(head, column, keys):
        return rank == VAGUE or (head.cells.num_rows > 20 and head.distinct(keys) > 3)
    if rank == 0 or len(labels) == 1 or are_ids(labels):
        return False
    if rank == 1:
        return all(label.isalpha() and _names_quantity(label) for label in labels)
    is_bare = vocabulary.LABEL.is_all_of(column) and len(labels) <= 4 and not is_numbered(labels)
    return is_bare or _mostly(labels, _names_quantity)


def _is_row_key(head: Head, column: str, keys: Sequence[str]) -> bool:
    """A meter's id comes back at another time."""
    return len(head.labels(column)) == head.cells.num_rows and head.distinct(keys) > 1


def _holds_ids(head: Head, column: str, columns: Sequence[str], keys: Sequence[str]) -> bool:
    """Whether numbers under a header such as `Meter 1` are ids, and not that meter's readings."""
    labels, rows = head.labels(column), head.cells.num_rows
    if not head.holds_numbers(column):
        return True
    if _has_fractions(labels):
        return False
    if head.tells_apart(column, keys):
        return True
    stem = vocabulary.plain(column).split()[0]
    others = [other for other in columns if other != column]
    alike = any(vocabulary.plain(other).startswith(stem) for other in others)
    said = any(map(_may_be_readings, others))
    steady = len(labels) == 1 or (said and len(labels) <= max(3, rows // 2))
    return steady and (said or not (alike or re.search(r"\d", column)))


def _best_splitter(head: Head, columns: Sequence[str], keys: Sequence[str]) -> str | None:
    """The column that best tells apart the rows with the same keys, if many share them."""
    if head.cells.num_rows < 1.3 * head.distinct(keys):
        return None
    # A meter's id goes before its name or its floor area, which tell the same rows apart.
    return max(
        (column for column in columns if _splits(head, column, keys)),
        key=lambda column: (
            head.distinct([*keys, column]),
            -len(head.labels(column)),
            are_ids(head.labels(column)) and not head.holds_numbers(column),
        ),
        default=None,
    )


def _splits(head: Head, column: str, keys: Sequence[str]) -> bool:
    labels, rows = head.labels(column), head.cells.num_rows
    if not head.tells_apart(column, keys) or _is_row_key(head, column, keys):
        return False
    if not head.holds_numbers(column):
        return True
    # Readings tell rows apart too, but the same few do not come back at every time.
    recurs = len(labels) * head.distinct(keys) <= 2 * rows and rows >= 2 * len(labels)
    return recurs and not _has_fractions(labels) and not _may_be_readings(column)


def _may_be_readings(column: str) -> bool:
    named = vocabulary.is_load(column) or vocabulary.VALUE(column)
    kind = vocabulary.CHANNEL(column) or vocabulary.SORT(column)
    return named and bool(vocabulary.measure_in(column) or not kind)


def _has_fractions(labels: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d+", label) for label in labels[:50])
