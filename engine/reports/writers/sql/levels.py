"""Read a column's levels in SQL, in the spellings that `apply` accepts."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from engine.apply.matching import level_key, levels_by_key
from engine.dataset import Attribute
from engine.reports.writers.sql.dialects import Standard
from engine.tree.conditions import Condition

# These are in capitals, which no cell has once it is in lower case.
NO_VALUE, EXACTLY = "NULL", "EXACTLY "
TRUTHS = {"yes": "true", "no": "false"}
NUMBER_KEY = re.compile(r"(-?)(\d+)\.(\d*)")


@dataclass(frozen=True)
class SqlLevels:
    """An expression that is never NULL, and what its values stand for."""

    expression: str
    # The level of each literal, or None if it means missing. Any other value is a new level.
    meanings: dict[str, str | None]

    def test(self, condition: Condition) -> str:
        passing = {*condition.levels, *[None] * condition.missing}
        listed = [
            literal
            for literal, level in self.meanings.items()
            if (level in passing) != condition.unseen
        ]
        if not listed:
            return "1 = 1" if condition.unseen else "1 = 0"
        sign = "NOT IN" if condition.unseen else "IN"
        return f"{self.expression}\n       {sign} ({', '.join(listed)})"


def column_levels(attribute: Attribute, sql: Standard) -> SqlLevels:
    """SQL tidies case and spacing itself. All other spellings are listed."""
    by_key = levels_by_key(attribute)
    text = sql.text(sql.identifier(attribute.name), max(map(len, attribute.levels), default=0))
    expression = f"COALESCE(LOWER(TRIM({sql.single_spaced(text)})), '{NO_VALUE}')"
    width = max([2, *(len(level) for level in attribute.levels if level.isdigit())])
    meanings: dict[str, str | None] = {}
    for written in (*attribute.levels, *by_key):
        if (key := level_key(written)) in by_key:
            meanings |= dict.fromkeys(_spellings(written, key, width), by_key[key])
    meanings[NO_VALUE] = None
    # A tree from Python may have both `Gas` and `gas`, which then match only as they are written.
    if exact := [level for level in attribute.levels if by_key.get(level_key(level)) != level]:
        is_exact = f"{text} IN ({', '.join(map(sql.literal, exact))})"
        expression = f"CASE WHEN {is_exact} THEN '{EXACTLY}' || {text} ELSE {expression} END"
        meanings |= {EXACTLY + level: level for level in exact}
    return SqlLevels(expression, {sql.literal(text): level for text, level in meanings.items()})


def _spellings(written: str, key: str, width: int) -> Iterator[str]:
    """What the tidied cells that hold a level can look like."""
    written = " ".join(written.split())
    if number := NUMBER_KEY.fullmatch(key):
        yield from _number_spellings(*number.groups(), width=width)
    elif key in TRUTHS:
        yield from (key, TRUTHS[key])
    # LOWER may know only the letters A to Z, so the usual capitals of other letters are listed.
    cases = (written, written.lower(), written.upper(), written.title(), written.capitalize())
    for case in cases:
        for form in (case, unicodedata.normalize("NFD", case)):
            yield form.lower()
            yield form.encode().lower().decode()


def _number_spellings(*parts: str, width: int) -> Iterator[str]:
    """With zeros in front up to `width`, or behind up to two decimals, and as Spark writes it."""
    sign, whole, fraction = parts
    for digits in range(len(whole), max(width, len(whole)) + 1):
        yield f"{sign}{whole.zfill(digits)}.{fraction}".removesuffix(".")
    for mark in ".,":
        yield from (f"{sign}{whole}{mark}{fraction.ljust(places, '0')}" for places in (1, 2))
    value = Decimal(f"{sign}{whole}.{fraction}")
    if value and not Decimal("0.001") <= abs(value) < 10**7:
        mantissa, exponent = f"{value.normalize():e}".split("e")
        yield f"{mantissa}{'' if '.' in mantissa else '.0'}e{int(exponent)}"
