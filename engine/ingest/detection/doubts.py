"""Find the columns that pass for attributes or meters' ids, but may label a meter's channels.

Where rows share a time, the column that tells them apart is plain to see. These columns are not.
Whether they are asked about depends on how many labels they have in the whole file.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from engine.ingest.detection.flows import are_tariffs, proposed_flow
from engine.ingest.detection.head import Head
from engine.ingest.detection.ids import LEAST_NUMBERED, are_ids
from engine.ingest.detection.label_columns import VAGUE
from engine.ingest.detection.series import agree, follows_sun, is_night, take_turns
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.timestamps import DAY
from engine.jit import Array


def are_few(labels: Collection[str]) -> bool:
    """Whether they are as many as one meter has channels."""
    return 1 < len(labels) < LEAST_NUMBERED


def may_name_directions(column: str, labels: Collection[str], sunlit: bool) -> bool:
    """Whether they are a few words or codes that neither they nor their header explain.

    Where a label is `sunlit`, the other may be a blank, and a vague header explains nothing.
    """
    if len(labels) >= LEAST_NUMBERED or vocabulary.is_other_quantity(column):
        return False
    if not sunlit and (len(labels) < 2 or vocabulary.QUALITY(column) or vocabulary.LABEL(column)):
        return False
    are_amounts = any(re.fullmatch(r"-?\d*[.,]\d+", label) for label in labels)
    return not are_amounts and (not are_tariffs(labels) or "export" in map(proposed_flow, labels))


def may_name_commodities(column: str, labels: Collection[str], meters: Sequence[str]) -> bool:
    """Whether it may tell one customer's meter of electricity from those of gas or heat."""
    is_name = vocabulary.LABEL(column) or vocabulary.meter_rank(column) is not None
    are_words = all(label.isalpha() for label in labels)
    return are_few(meters) and are_ids(meters) and are_words and not is_name


@dataclass(frozen=True)
class LabelEvidence:
    """What the first rows show of the readings that each label of a column has."""

    head: Head
    values: Sequence[str]
    # The time of each row, and the second of the day at which each of its values was read.
    seconds: Array
    clock: Array

    def keeps_a_timetable(self, column: str) -> bool:
        """Whether the clock alone sets it, after dark too, as with tariffs and never exports."""
        if not are_few(self.head.labels(column)):
            return False
        is_weekend = ~np.is_busday((self.seconds // DAY).astype("datetime64[D]"))
        slots = 2 * (self.seconds % DAY) + is_weekend
        rows = self._rows(column)
        # A timetable shows only once its hours have come round again.
        recurs = 3 * len(np.unique(slots)) <= 2 * len(np.unique(self.seconds))
        apart = not any(np.isin(slots[a], slots[b]).any() for a, b in combinations(rows, 2))
        return recurs and apart and all(is_night(self.clock[own]).any() for own in rows)

    def marks_sunshine(self, column: str) -> bool:
        """Whether the readings of some of its labels, and not of all, count only by day."""
        if not 0 < len(self.head.labels(column)) < LEAST_NUMBERED:
            return False
        numbers, rows = self._numbers(), self._rows(column)

        def is_sunlit(own: Array) -> bool:
            # Its rows may be absent at night. That says something only from the second day on.
            recurs = len(np.unique(self.seconds[own] // DAY)) > 1
            return follows_sun(np.where(own[:, None], numbers, 0 if recurs else np.nan), self.clock)

        blank = ~np.any(rows, axis=0)
        return len({is_sunlit(own) for own in (*rows, blank) if own.any()}) > 1

    def may_be_channels(self, meter: str) -> bool:
        """Whether its header does not say what it identifies, or its series are of one meter."""
        is_vague = vocabulary.meter_rank(meter) == VAGUE
        if is_vague and vocabulary.meter_rank(vocabulary.LABEL.removed_from(meter)) is None:
            return True
        if not are_few(self.head.labels(meter)):
            return False
        moments, at = np.unique(self.seconds, return_inverse=True)
        numbers, series = np.nan_to_num(self._numbers()), []
        for own in self._rows(meter):
            spread = np.zeros((len(moments), len(self.values)))
            spread[at[own]] = numbers[own]
            series.append(spread.ravel())
        active = [each != 0 for each in series]
        # A meter that starts when another stops takes a turn too, but only once.
        alternate = any(np.count_nonzero(np.diff(each)) > 2 for each in active)
        has_sum = any(
            agree(total, a + b) and not agree(a * b.sum(), b * a.sum()) and a.any() and b.any()
            for total, a, b in permutations(series, 3)
        )
        return has_sum or (alternate and take_turns(active))

    def _rows(self, column: str) -> list[Array]:
        return [self.head.has(column, [label]) for label in self.head.labels(column)]

    def _numbers(self) -> Array:
        return np.column_stack([self.head.numbers(column) for column in self.values])
