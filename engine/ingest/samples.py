"""Rows of a plain table that are samples of one case."""

import polars as pl

from engine.errors import InputError
from engine.ingest.cells import BAR
from engine.ingest.column_facts import Facts
from engine.ingest.join_keys import FILE, LINE
from engine.ingest.mapping import Mapping


def gather_samples(
    cells: pl.DataFrame, key: str, meter: str | None, mapping: Mapping, notes: list[str]
) -> pl.DataFrame:
    """One row a key. Numbers that differ among its rows become samples; nothing else may differ."""
    gathered = [pl.col(FILE, LINE).first()]
    for name in cells.drop(FILE, LINE, key).columns:
        cell, facts = pl.col(name), Facts()
        others = cells.filter(cell != cell.drop_nulls().first().over(key))
        if others.is_empty():
            gathered.append(cell.drop_nulls().first())
            continue
        facts.add(cells[name])
        first = cell.cast(pl.Int64, strict=False) - pl.int_range(pl.len()).over(key)
        if set(cells.select(first.unique().head(2)).to_series()) in ({0}, {1}):
            notes.append(f"Not kept: {name!r} only numbers the samples.")
        elif facts.looks_numeric and name not in (meter, mapping.weight, *mapping.kinds):
            gathered.append(pl.when(cell.count() > 0).then(cell.str.join(BAR)))
        else:
            file, line, value = others.select(FILE, LINE, key).row(0)
            raise InputError(
                f"{file}, line {line}: {name!r} differs from an earlier row whose {key!r} is "
                f"{value!r}. Only measured numbers may differ among the samples of one case."
            )
    return cells.group_by(key, maintain_order=True).agg(gathered)
