"""Write the `CASE` expression: a `WHEN` for each segment."""

import re
from dataclasses import dataclass
from math import inf
from textwrap import wrap

from engine.analysis.segmented import split_on
from engine.apply.matching import holds_numbers, used_attributes
from engine.dataset import Attribute
from engine.errors import InputError
from engine.reports.writers.sql.calendar import SqlCalendar
from engine.reports.writers.sql.dialects import DIALECTS, Dialect, Standard
from engine.reports.writers.sql.levels import SqlLevels, column_levels
from engine.tree import Tree
from engine.tree.conditions import Condition, conditions
from engine.tree.rules import number, rule

ON_HABITS = (
    "These rules need the columns of habits that the export of each meter's segment can add. "
    "Leave out the meters that have no segment there."
)
BY_MEANS = (
    "These rules route each row by its mean values, and by its likeliest level: give the columns "
    "of uncertain attributes in that form. The tree itself shares such a row between segments, "
    "which SQL cannot do, so the segment that `loadtree apply` finds likeliest can differ."
)
UNREADABLE = "A row with a number or a date that cannot be read surely gets no segment."


@dataclass(frozen=True)
class SqlOptions:
    dialect: Dialect = "standard"
    # The table's column of local dates, which then gives the weekday, month and season.
    date_column: str | None = None
    # The country whose public holidays, with the dates, give `holiday`.
    holidays: str | None = None

    @property
    def sql(self) -> Standard:
        if self.dialect not in DIALECTS:
            raise InputError(f"Unknown SQL dialect {self.dialect!r}: choose {', '.join(DIALECTS)}.")
        return DIALECTS[self.dialect]


def case_expression(tree: Tree, options: SqlOptions) -> str:
    """The `WHEN`s are not nested, so no parser's depth limits the tree's."""
    sql, levels, names, unreadable = options.sql, {}, [], []
    if options.date_column:
        calendar = SqlCalendar(tree, sql, options.date_column, options.holidays)
        if levels := dict(calendar.levels):
            names.append(options.date_column)
            unreadable.append(calendar.is_unreadable)
    for attribute in map(tree.attributes.__getitem__, split_on(tree.walk())):
        if attribute.name not in levels:
            names.append(attribute.name)
            if holds_numbers(attribute):
                unreadable += _unreadable_numbers(attribute, sql)
            else:
                levels[attribute.name] = column_levels(attribute, sql)

    lines = sql.require_columns(names) if names else []
    if unreadable:
        lines += [*_comment(UNREADABLE), *(f"WHEN {test}\n  THEN NULL" for test in unreadable)]
    for leaf in tree.leaves:
        tests = [_test(each, levels, sql) for each in conditions(tree, leaf.id).values()]
        lines += _comment(f"Segment {tree.numbers[leaf.id]}: {rule(tree, leaf.id)}")
        lines.append("WHEN " + "\n   AND ".join(tests or ["1 = 1"]) + f"\n  THEN {leaf.id}")
    notes = [line for note in sql_notes(tree) for line in _comment(note)]
    return "\n".join([*notes, "CASE", *(f"  {line}" for line in lines), "END"]) + "\n"


def sql_notes(tree: Tree) -> list[str]:
    is_uncertain = any(attribute.uncertainty for attribute in used_attributes(tree))
    return [BY_MEANS] * is_uncertain + [ON_HABITS] * tree.settings.uses_habits


def _unreadable_numbers(attribute: Attribute, sql: Standard) -> list[str]:
    column, codes = sql.identifier(attribute.name), ", ".join(map(str, attribute.missing_codes))
    is_code = f"{sql.number(column)} IN ({codes})"
    return [sql.is_unreadable_number(column), *[is_code] * bool(codes)]


def _comment(text: str) -> list[str]:
    """Without whatever could end the comment, or be taken by a client for a quote or a variable."""
    plain = re.sub(r"""[\s\0\\;$"`]+""", " ", text).replace("'", "’").replace("%", " percent")
    return [f"-- {line}" for line in wrap(plain, 90)]


def _test(condition: Condition, levels: dict[str, SqlLevels], sql: Standard) -> str:
    attribute = condition.attribute
    if attribute.name in levels:
        return levels[attribute.name].test(condition)
    value = sql.number(sql.identifier(attribute.name))
    known = _bands(condition, value) if attribute.bands else _range(condition, value)
    if not condition.missing:
        return known or "1 = 0"
    return f"({known}\n     OR {value} IS NULL)" if known else f"{value} IS NULL"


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
