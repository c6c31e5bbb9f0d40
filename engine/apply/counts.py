"""Count the values that a tree cannot route as it was fitted to, and stop at too many."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from engine.dataset.habits import FEWEST_DAYS
from engine.errors import InputError

# Weather with more gaps than this leaves out a season.
MAX_MISSING_WEATHER = 0.25


@dataclass
class UnmatchedCounts:
    # By attribute: all rows, and those without a value.
    rows: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    # By attribute and level: the rows of levels that the tree has not seen.
    unseen: dict[str, Counter[str]] = field(default_factory=dict)
    # By column: the words among its numbers, which count as missing.
    unreadable: Counter[str] = field(default_factory=Counter)
    # Where each meter gets one segment: the meters whose rows are in several.
    divided_meters: int = 0
    # For a tree on habits: the meters that have some, and those that have none.
    with_habits: int = 0
    without_habits: int = 0

    def merge(self, other: "UnmatchedCounts") -> None:
        self.rows += other.rows
        self.missing += other.missing
        self.unreadable += other.unreadable
        self.divided_meters += other.divided_meters
        self.with_habits += other.with_habits
        self.without_habits += other.without_habits
        for name, levels in other.unseen.items():
            self.unseen.setdefault(name, Counter()).update(levels)

    def count_once(self, name: str, times: int) -> None:
        """Correct the counts of an attribute whose rows were each counted so many times."""
        self.rows[name] //= times
        self.missing[name] //= times
        for level in self.unseen.get(name, ()):
            self.unseen[name][level] //= times

    def refuse_gaps(self, source: str, weather: Collection[str] = ()) -> None:
        if self.without_habits and not self.with_habits:
            raise InputError(
                f"{source} has no meter with load on {FEWEST_DAYS} days, as habits need."
            )
        for name, missing in (+self.missing).items():
            if missing == self.rows[name]:
                raise InputError(f"{source} has no value of {name!r}, which the tree uses.")
            if name in weather and missing > MAX_MISSING_WEATHER * self.rows[name]:
                raise InputError(
                    f"{source} lacks {name!r}, which the tree uses, on "
                    f"{missing / self.rows[name]:.0%} of the days. Fill in the gaps: at most "
                    f"{MAX_MISSING_WEATHER:.0%} may be missing."
                )

    def notes(self) -> list[str]:
        unseen = [
            f"Rows with a level of {name!r} that the tree has not seen: {levels.total():,} "
            f"({', '.join(repr(level) for level, _ in levels.most_common(5))}"
            f"{' and more' if len(levels) > 5 else ''}). They follow the heavier branch."
            for name, levels in self.unseen.items()
        ]
        unreadable = [
            f"Words among the numbers of {name!r}, taken as missing: {count:,}."
            for name, count in (+self.unreadable).items()
        ]
        missing = [
            f"Rows without a value of {name!r}: {count:,} of {self.rows[name]:,}."
            for name, count in (+self.missing).items()
        ]
        divided = (
            f"Meters with rows in several segments: {self.divided_meters:,}. "
            "Each gets the segment that holds most of its rows."
        )
        short = (
            f"Meters with no load, or too few days for habits: {self.without_habits:,}. "
            "Their segment is left empty."
        )
        of_meters = [divided] * bool(self.divided_meters) + [short] * bool(self.without_habits)
        return unseen + unreadable + missing + of_meters
