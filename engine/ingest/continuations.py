"""A table of attributes that comes in parts, such as a month's weather each, is one table."""

from dataclasses import replace

import polars as pl

from engine.ingest.head import Head
from engine.ingest.tables import Table

Loaded = tuple[Table, Head, pl.DataFrame]


def with_continuations(
    table: Table, frame: pl.DataFrame, others: list[Loaded], keys: list[str], line: str
) -> tuple[Table, pl.DataFrame, list[Loaded]]:
    """The table with the rows of those that continue it, and the tables that are left."""
    left = []
    for other, head, rows in others:
        if set(other.columns) == set(table.columns) and not _disagree(frame, rows, keys, line):
            frame = pl.concat([frame, rows], how="diagonal")
            name = f"{table.name} + {other.name}"
            table = replace(table, source=replace(table.source, name=name))
        else:
            left.append((other, head, rows))
    return table, frame, left


def _disagree(frame: pl.DataFrame, rows: pl.DataFrame, keys: list[str], line: str) -> bool:
    """Other values for most of the same keys are of another quantity, under the same header."""
    new = rows.join(frame, frame.drop(line).columns, "anti", nulls_equal=True)
    return 2 * len(new.join(frame, keys, "semi")) > len(rows)
