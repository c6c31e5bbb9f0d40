"""What the numbers in a table's first rows show about its columns, whatever they are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from engine.ingest.detection.head import Head
from engine.jit import Array

# Of more columns than this, no pairs are compared.
MAX_COMPARED = 24
# Of more than this, none is looked for that is the sum of the others. Each takes time to parse.
MAX_SUMMED = 200
# Fewer rows than this may be steady or rising by chance.
LEAST_ROWS = 12
# With fewer distinct values than this, a column may be a flag or a code, or equal a sum by chance.
LEAST_VALUES = 10
# Tariffs may change within an interval, so that now and then two registers both count.
MAX_OVERLAP = 0.1


def agree(numbers: Array, others: Array, tolerance: float = 0.005) -> bool:
    """Whether two series are equal, but for rounding or the given share of their size."""
    both = np.isfinite(numbers + others)
    return bool(np.abs(numbers - others)[both].sum() < tolerance * np.abs(numbers[both]).sum())


def overlap(active: Sequence[Array]) -> bool:
    """Whether any two series often count at the same time. Each array says when one does."""
    pairs = combinations(active, 2)
    return any((a & b).sum() > MAX_OVERLAP * min(a.sum(), b.sum()) for a, b in pairs)


def take_turns(active: Sequence[Array]) -> bool:
    """Whether each series counts at times, and only while the others rest, as tariffs do."""
    return all(each.any() for each in active) and not overlap(active)


def is_night(clock: Array) -> Array:
    """Which seconds of the day are from 21:00 to before 04:00."""
    dark: Array = (clock >= 21 * 3600) | (clock < 4 * 3600)
    return dark


def follows_sun(numbers: Array, clock: Array) -> bool:
    """Whether it counts by day and is read as zero all night, as panels are and loads are not."""
    counts, night = np.abs(numbers) > 0, is_night(clock) & np.isfinite(numbers)
    return bool(night.any() and not counts[night].any() and len(np.unique(numbers[counts])) > 2)


@dataclass(frozen=True)
class SeriesEvidence:
    head: Head
    meter: str | None

    def varies(self, column: str) -> bool:
        """Whether it takes as many values as readings do, unlike a flag or a code."""
        many = len(self.head.labels(column)) >= min(LEAST_VALUES, self.head.cells.num_rows)
        return many and not self.is_constant(column)

    def is_constant(self, column: str) -> bool:
        """Whether each meter keeps one value other than zero, as with a contract or a code."""
        head, keys = self.head, list(filter(None, [self.meter]))
        if head.cells.num_rows < LEAST_ROWS * head.distinct(keys):
            return False
        is_steady = head.distinct([*keys, column]) == head.distinct(keys)
        return is_steady and bool(head.active([column]).any())

    def is_setting(self, column: str) -> bool:
        """Whether it holds each value for long and is never zero, as a contract's limit does."""
        order = np.argsort(self.head.groups(list(filter(None, [self.meter]))), kind="stable")
        numbers = self.head.numbers(column)[order]
        runs = 1 + np.count_nonzero(np.diff(numbers))
        return bool(numbers.all() and len(numbers) >= LEAST_ROWS * runs)

    def is_level(self, column: str) -> bool:
        """Whether it only wavers about one value, as a voltage does and a load does not."""
        numbers = self.head.numbers(column)
        numbers = numbers[np.isfinite(numbers)]
        wavers = len(numbers) >= LEAST_ROWS and 0 < numbers.std() < 0.03 * numbers.mean()
        return bool(wavers and not self.is_running_total(column))

    def is_running_total(self, column: str) -> bool:
        """Whether it goes one way only, but for where the next meter begins."""
        order = np.argsort(self.head.groups(list(filter(None, [self.meter]))), kind="stable")
        changes = np.diff(self.head.numbers(column)[order])
        rises, falls = (changes > 0).sum(), (changes < 0).sum()
        meters = len(self.head.labels(self.meter)) if self.meter else 1
        return bool(min(rises, falls) < meters + 0.02 * max(rises, falls))

    def counting(self, column: str) -> Array:
        """The rows in which it counts energy. A running total does so where it changes."""
        active = self.head.active([column])
        if len(active) < LEAST_ROWS or active.mean() < 0.9 or not self.is_running_total(column):
            return active
        changes = np.abs(np.diff(self.head.numbers(column), prepend=np.nan)) > 0
        return changes if changes.any() else active

    def counts_rows(self, column: str) -> bool:
        labels = self.head.labels(column)[:20]
        counts = any(labels == [str(n + first) for n in range(len(labels))] for first in (0, 1))
        return counts and len(labels) > 1

    def is_sum(self, column: str, parts: Sequence[str]) -> bool:
        """Whether it is the sum of all the other columns, or of two of them."""
        total = np.nan_to_num(self.head.numbers(column))
        series = [np.nan_to_num(self.head.numbers(part)) for part in parts if part != column]
        series = [each for each in series if each.any()]
        sums = [np.sum(series, axis=0)] if len(series) > 1 else []
        if len(series) <= MAX_COMPARED:
            sums += [a + b for a, b in combinations(series, 2)]
        return any(agree(total, each) for each in sums)

    def total_among(self, columns: Sequence[str]) -> str | None:
        """The one that is the sum of all others, as a feeder's meter is of those behind it."""
        if not 2 < len(columns) <= MAX_SUMMED:
            return None
        largest = max(columns, key=lambda column: np.nansum(np.abs(self.head.numbers(column))))
        others = [self.head.numbers(column) for column in columns if column != largest]
        is_sum = agree(self.head.numbers(largest), np.nansum(others, axis=0))
        return largest if is_sum and len(self.head.labels(largest)) >= LEAST_VALUES else None

    def are_related(self, columns: Sequence[str]) -> bool:
        """Whether some are parts of one meter: they take turns, or one holds others."""
        pairs = combinations(map(self.counting, columns), 2)
        series = np.nan_to_num([self.head.numbers(column) for column in columns])
        has_main_meter = (2 * series >= series.sum(axis=0)).all(axis=1).any()
        has_sum = any(self.is_sum(column, columns) for column in columns)
        return bool(has_main_meter) or has_sum or any(map(take_turns, pairs))
