"""How each kind of database quotes names, and reads text, numbers and dates from any column."""

import re
from collections.abc import Sequence
from typing import Literal

from engine.errors import InputError

Dialect = Literal["standard", "sqlite", "spark"]

DIGITS = "0123456789"
# Tabs, a workbook's line breaks and no-break spaces count as spaces.
OTHER_SPACES = "\t\n\xa0"


class Standard:
    """Apart from dates, it keeps to what SQLite and PostgreSQL both understand."""

    quote = '"'

    def identifier(self, name: str) -> str:
        if "\0" in name:
            raise InputError(f"The column name {name!r} cannot be written in SQL. Rename it.")
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def literal(self, text: str) -> str:
        if "\0" in text:
            raise InputError(f"The level {text!r} cannot be written in SQL. Rename it.")
        return "'" + text.replace("'", "''") + "'"

    def require_columns(self, names: Sequence[str]) -> list[str]:
        """Lines that make a missing column an error.

        SQLite reads a name in double quotes as text if it finds no such column, but not one in
        backticks, which other databases refuse. They nest comments and SQLite does not, so only
        SQLite sees the test. It is never true.
        """
        listed = ", ".join(map(SQLite().identifier, names))
        # The comment must outlast any marks of a comment in the names.
        marks = re.findall(r"/\*|\*/", listed)
        return [
            f"/* Only SQLite reads the next line, and stops if a column is missing."
            f"{' /*' * (1 + marks.count('*/'))} */",
            f"WHEN NULL IN ({listed}) THEN NULL",
            f"--{' */' * (1 + marks.count('/*'))}",
        ]

    def text(self, column: str, longest: int = 0) -> str:
        return f"CAST({column} AS VARCHAR({max(255, longest + 1)}))"

    def single_spaced(self, text: str) -> str:
        for space in OTHER_SPACES:
            text = f"REPLACE({text}, '{space}', ' ')"
        # Each of these halves a run of spaces.
        for _ in range(3):
            text = f"REPLACE({text}, '  ', ' ')"
        return text

    def number(self, column: str) -> str:
        """NULL for a word or an empty cell, which SQLite would cast to 0."""
        return f"CASE WHEN {self._is_figure(column)} THEN CAST({column} AS DOUBLE PRECISION) END"

    def is_unreadable_number(self, column: str) -> str:
        """True for a figure such as `80 m2` or `1,5`, of which SQLite would read the start."""
        text = self.text(column)
        rest = f"RTRIM(LTRIM(LTRIM({text}, ' +-'), '.{DIGITS}'), ' .{DIGITS}')"
        points = f"LENGTH({text}) - LENGTH(REPLACE({text}, '.', ''))"
        return (
            f"({self._is_figure(column)} OR RTRIM({text}, '{DIGITS}') <> {text})"
            f" AND (LOWER({rest}) NOT IN ('', 'e', 'e+', 'e-') OR {points} > 1)"
        )

    def _is_figure(self, column: str) -> str:
        return f"SUBSTR(LTRIM({self.text(column)}, ' +-.'), 1, 1) BETWEEN '0' AND '9'"

    def date(self, text: str) -> str:
        return f"CAST({text} AS DATE)"

    def weekday(self, date: str) -> str:
        """1 for Monday to 7 for Sunday."""
        return f"EXTRACT(ISODOW FROM {date})"

    def month(self, date: str) -> str:
        return f"EXTRACT(MONTH FROM {date})"

    def thursday(self, date: str) -> str:
        return self.date(f"DATE_TRUNC('week', {date}) + INTERVAL '3' DAY")


class SQLite(Standard):
    quote = "`"

    def require_columns(self, names: Sequence[str]) -> list[str]:
        return []

    def date(self, text: str) -> str:
        return f"DATE({text})"

    def weekday(self, date: str) -> str:
        return f"(STRFTIME('%w', {date}) + 6) % 7 + 1"

    def month(self, date: str) -> str:
        return f"CAST(STRFTIME('%m', {date}) AS INTEGER)"

    def thursday(self, date: str) -> str:
        return f"DATE({date}, '-3 days', 'weekday 4')"


class Spark(Standard):
    quote = "`"

    def identifier(self, name: str) -> str:
        # Spark fills in ${variables} before it parses, and a name has no way to escape them.
        if "${" in name:
            raise InputError(f"The column name {name!r} cannot be written in SQL. Rename it.")
        return super().identifier(name)

    def literal(self, text: str) -> str:
        return "'" + re.sub(r"[\\']", r"\\\g<0>", text).replace("${", r"\u0024{") + "'"

    def require_columns(self, names: Sequence[str]) -> list[str]:
        return []

    def text(self, column: str, longest: int = 0) -> str:
        return f"CAST({column} AS STRING)"

    def single_spaced(self, text: str) -> str:
        return rf"regexp_replace({text}, '[\\h\\v]+', ' ')"

    def number(self, column: str) -> str:
        # Spark sorts NaN above every number.
        return f"nanvl(try_cast({column} AS DOUBLE), NULL)"

    def is_unreadable_number(self, column: str) -> str:
        figure = r"'^[ +.-]*\\d|\\d$'"
        return f"{self.text(column)} RLIKE {figure} AND try_cast({column} AS DOUBLE) IS NULL"

    def weekday(self, date: str) -> str:
        return f"weekday({date}) + 1"


DIALECTS: dict[str, Standard] = {"standard": Standard(), "sqlite": SQLite(), "spark": Spark()}
