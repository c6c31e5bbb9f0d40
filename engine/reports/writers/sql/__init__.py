"""A tree as one SQL `CASE` expression that gives each row the segment that `apply` gives it."""

from engine.reports.writers.sql.dialects import Dialect
from engine.reports.writers.sql.expression import SqlOptions, case_expression, sql_notes

__all__ = ["Dialect", "SqlOptions", "case_expression", "sql_notes"]
