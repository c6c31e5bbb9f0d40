"""A tree as one SQL `CASE` expression that gives each row its segment's id."""

import re
from decimal import Decimal
from math import inf
from textwrap import wrap
from typing import Literal, get_args

from engine.apply.matching import holds_numbers, used_attributes
from engine.dataset import Attribute
from engine.errors import InputError
from engine.tree import Tree
from engine.tree.conditions import Condition, conditions
from engine.tree.rules import number

Dialect = Literal["standard", "spark"]

BY_MEANS = (
    "These rules route each row by its mean values, and by its likeliest level: give the columns "
    "of uncertain attributes in that form. The tree itself shares such a row between segments, "
    "which SQL cannot do, so the segment that `loadtree apply` finds likeliest can differ."
)
# How databases write a boolean as text.
TRUTHS = {"yes": ("true", "TRUE", "1"), "no": ("false", "FALSE", "0")}
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def case_expression(tree: Tree, dialect: Dialect = "standard") -> str:
    """A `WHEN` for each segment. They are not nested, so no parser's depth limits the tree's."""
    if dialect not in get_args(Dialect):
        raise InputError(f"Unknown SQL dialect {dialect!r}: choose standard or spark.")
    lines = [*(f"-- {line}" for note in sql_notes(tree) for line in wrap(note, 90)), "CASE"]
    for leaf in tree.leaves:
        tests = [_test(condition, dialect) for condition in conditions(tree, leaf.id).values()]
        lines.append("  WHEN " + "\n   AND ".join(tests or ["1 = 1"]) + f"\n  THEN {leaf.id}")
    return "\n".join([*lines, "END"]) + "\n"


def sql_notes(tree: Tree) -> list[str]:
    """They name no column, since a name could end the comment that they stand in."""
    return [BY_MEANS] * any(attribute.uncertainty for attribute in used_attributes(tree))


def _test(condition: Condition, dialect: Dialect) -> str:
    attribute, value = condition.attribute, _value(condition.attribute, dialect)
    if attribute.bands:
        known = _bands(condition, value)
    elif attribute.kind == "numeric":
        known = _range(condition, value)
    else:
        known = _membership(condition, value, dialect)
    if not condition.missing:
        return known or "1 = 0"
    return f"({known} OR {value} IS NULL)" if known else f"{value} IS NULL"


def _range(condition: Condition, value: str) -> str | None:
    """None if no known value passes."""
    if condition.above >= condition.up_to:
        return None
    bounds = [f"{value} > {number(condition.above)}"] if condition.above > -inf else []
    bounds += [f"{value} <= {number(condition.up_to)}"] if condition.up_to < inf else []
    return " AND ".join(bounds) or f"{value} IS NOT NULL"


def _bands(condition: Condition, value: str) -> str | None:
    """The level after the last band takes the numbers that are in none."""
    attribute, tests = condition.attribute, []
    others_pass = not set(condition.levels).isdisjoint(attribute.levels[len(attribute.bands) :])
    for band, level in zip(attribute.bands, attribute.levels, strict=False):
        if (level in condition.levels) != others_pass:
            bounds = {">=": band.low, "<=" if band.low == band.high else "<": band.high}
            ends = [
                f"{value} {sign} {number(end)}" for sign, end in bounds.items() if end is not None
            ]
            tests.append(" AND ".join(ends) or f"{value} IS NOT NULL")
    if not tests:
        return f"{value} IS NOT NULL" if others_pass else None
    listed = f"({' OR '.join(tests)})"
    return f"({value} IS NOT NULL AND NOT {listed})" if others_pass else listed


def _membership(condition: Condition, value: str, dialect: Dialect) -> str | None:
    passing, levels = set(condition.levels), set(condition.attribute.levels)
    listed = [
        _text(spelling, dialect)
        for level in condition.attribute.levels
        if (level in passing) != condition.unseen
        for spelling in (level, *_other_spellings(level, levels, dialect))
    ]
    if not listed:
        return f"{value} IS NOT NULL" if condition.unseen else None
    return f"{value} {'NOT IN' if condition.unseen else 'IN'} ({', '.join(listed)})"


def _value(attribute: Attribute, dialect: Dialect) -> str:
    column, spark = _identifier(attribute.name, dialect), dialect == "spark"
    if holds_numbers(attribute):
        # Spark sorts NaN above every number, and SQLite compares a text column as text.
        return (
            f"nanvl(CAST({column} AS DOUBLE), NULL)"
            if spark
            else f"CAST({column} AS DOUBLE PRECISION)"
        )
    if not any(level in TRUTHS or NUMBER.fullmatch(level) for level in attribute.levels):
        return column
    length = max(255, 1 + max(map(len, attribute.levels)))
    return f"CAST({column} AS {'STRING' if spark else f'VARCHAR({length})'})"


def _other_spellings(level: str, levels: set[str], dialect: Dialect) -> list[str]:
    """What a boolean or floating-point column that holds the level gives when cast to text."""
    spellings: list[str] = []
    if levels <= TRUTHS.keys():
        spellings += TRUTHS[level]
    elif NUMBER.fullmatch(level):
        spellings += [] if "." in level else [f"{level}.0"]
        value = Decimal(level)
        if dialect == "spark" and value and not 0.001 <= abs(float(value)) < 1e7:
            digits, exponent = f"{value.normalize():E}".split("E")
            spellings.append(f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}")
    return [spelling for spelling in spellings if spelling not in levels]


def _identifier(name: str, dialect: Dialect) -> str:
    # Spark fills in ${variables} before it parses, and a name has no way to escape them.
    if "\0" in name or (dialect == "spark" and "${" in name):
        raise InputError(f"The column name {name!r} cannot be written in SQL. Rename it.")
    quote = "`" if dialect == "spark" else '"'
    return quote + name.replace(quote, 2 * quote) + quote


def _text(level: str, dialect: Dialect) -> str:
    if "\0" in level:
        raise InputError(f"The level {level!r} cannot be written in SQL. Rename it.")
    if dialect == "spark":
        return "'" + re.sub(r"[\\']", r"\\\g<0>", level).replace("${", r"\u0024{") + "'"
    return "'" + level.replace("'", "''") + "'"
