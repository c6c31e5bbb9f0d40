"""Work out weekday, month, season and holiday from a column of dates, in SQL."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.apply.matching import Matcher, level_key, levels_by_key, used_attributes
from engine.dataset.calendar import weekday_numbers
from engine.ingest.parsing.cells import MISSING_WORDS
from engine.jit import Array
from engine.reports.writers.sql.dialects import Standard
from engine.reports.writers.sql.levels import SqlLevels
from engine.tree import Tree

# Holidays are listed for these years.
FIRST_YEAR, LAST_YEAR = 2000, 2049


@dataclass(frozen=True)
class SqlCalendar:
    tree: Tree
    sql: Standard
    column: str
    holidays: str | None

    @cached_property
    def levels(self) -> dict[str, SqlLevels]:
        """For each attribute that the tree splits on and that `apply` would take from a date."""
        days = np.arange(f"{FIRST_YEAR}", f"{LAST_YEAR + 1}", dtype="datetime64[D]")
        if self._is_weekly:
            days = days[weekday_numbers(days) == 3]
        columns = Matcher(self.tree, self.holidays).calendar(days - 3 * self._is_weekly)
        found = {}
        for attribute in used_attributes(self.tree):
            if attribute.name in columns:
                labels = columns[attribute.name].to_numpy(zero_copy_only=False)
                expression, codes = self._coded(attribute.name, days, labels)
                by_key = levels_by_key(attribute)
                meanings = {
                    str(code): by_key[level_key(label)]
                    for code, label in sorted(set(zip(codes.tolist(), labels, strict=True)))
                    if level_key(label) in by_key
                }
                found[attribute.name] = SqlLevels(
                    f"COALESCE({expression}, -1)", meanings | {"-1": None}
                )
        return found

    @property
    def is_unreadable(self) -> str:
        """True for a date in another form than 2025-01-31, or beyond the list of holidays."""
        missing = ", ".join(map(self.sql.literal, MISSING_WORDS))
        test = f"{self._day} IS NULL AND LOWER({self._text}) NOT IN ({missing})"
        if "holiday" in self.levels:
            test += f" OR {self._day} NOT BETWEEN '{FIRST_YEAR}-01-01' AND '{LAST_YEAR}-12-31'"
        return test

    def _coded(self, name: str, days: Array, labels: Array) -> tuple[str, Array]:
        """A number that settles the attribute's level: in SQL, and for each of the days."""
        if name == "weekday":
            return self.sql.weekday(self._day), weekday_numbers(days) + 1
        if name == "holiday":
            listed = ", ".join(f"'{day}'" for day in days[labels == "yes"]) or "'0001-01-01'"
            return f"CAST({self._day} IN ({listed}) AS INTEGER)", (labels == "yes").astype(int)
        return self.sql.month(self._day), days.astype("datetime64[M]").astype(int) % 12 + 1

    @property
    def _is_weekly(self) -> bool:
        return self.tree.schema.period == "week"

    @property
    def _text(self) -> str:
        return f"TRIM({self.sql.text(self.sql.identifier(self.column))})"

    @property
    def _day(self) -> str:
        """The row's date, or the Thursday of its week. A database would guess at `03/04/2025`."""
        start = f"SUBSTR({self._text}, 1, 10)"
        day = f"CASE WHEN {start} LIKE '____-__-__' THEN {self.sql.date(start)} END"
        return self.sql.thursday(day) if self._is_weekly else day
