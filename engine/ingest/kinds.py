"""Give a dataset's attributes other kinds and orders, from its own rows and without its files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from engine.backends import ThreadBackend
from engine.dataset import Attribute, Dataset, DatasetWriter, Shard
from engine.dataset.restating import restated
from engine.dataset.slabs import StoredFile
from engine.ingest import limits
from engine.ingest.attributes.columns import (
    TEXT_AMONG_NUMBERS,
    AttributeColumn,
    ColumnStats,
    as_chosen,
    make_column,
)
from engine.ingest.building.whole import calendar_of
from engine.ingest.kept.history import DATES
from engine.ingest.mapping import Mapping
from engine.ingest.results import REJECTED_FILE
from engine.ingest.summary import MAX_NOTES
from engine.progress import Progress, silent

# The names of what an import makes of a column that changes within a curve.
_CONDENSED = re.compile(r".* \((mean|min|max|hours .*)\)")


def change_kinds(
    dataset: Dataset, out: str | Path, wanted: Mapping, progress: Progress = silent
) -> Dataset | None:
    """Write a version with the mapping's kinds and orders, which shares the dataset's curves.

    None means that only the files can give the new values, as for text that was taken as missing.
    """
    if not dataset.schema.points:
        return None
    before = Mapping.from_dict(dataset.origin["mapping"])
    after = replace(before, kinds=wanted.kinds, orders=wanted.orders)
    notes = list(dataset.origin["summary"]["notes"])
    attributes = dict(dataset.schema.by_name)
    converted: list[AttributeColumn] = []
    for name in {**before.kinds, **after.kinds, **before.orders, **after.orders}:
        if all(
            old.get(name) == new.get(name)
            for old, new in ((before.kinds, after.kinds), (before.orders, after.orders))
        ):
            continue
        old = attributes.get(name)
        if not old or not (column := _column(dataset, old, before, after, notes)):
            return None
        new = replace(column.attribute, varies_by=old.varies_by, has_missing=old.has_missing)
        if (new.kind == "numeric") != (old.kind == "numeric"):
            converted.append(column)
        if (
            new.kind == "numeric"
            and column.clean(pl.Series(old.levels, dtype=pl.String)).has_nulls()
        ):
            new = replace(new, has_missing=True)
        attributes[name] = new

    def convert(rows: Shard) -> Shard:
        table = rows.attributes
        for column in converted:
            values = column.clean(_as_cells(pl.Series(table[column.name]))).to_arrow()
            table = table.set_column(table.column_names.index(column.name), column.name, values)
        return replace(rows, attributes=table)

    with DatasetWriter(out) as writer:
        storage, kept = dataset.storage, dict(dataset.storage.kept)
        if converted:
            storage = restated(storage, convert, writer.staging, ThreadBackend(), progress)
            kept.pop(DATES, None)
        rejected = kept.get(REJECTED_FILE) or StoredFile(f"{dataset.location}/{REJECTED_FILE}")
        kept[REJECTED_FILE] = writer.keep(REJECTED_FILE, rejected.content(), rejected)
        summary = dataset.origin["summary"] | {"notes": notes[:MAX_NOTES]}
        changed = replace(
            dataset,
            schema=replace(dataset.schema, attributes=tuple(attributes.values())),
            origin={"mapping": after.to_dict(), "summary": summary},
            storage=replace(storage, kept=kept),
        )
        return writer.publish_like(changed)


def _column(
    dataset: Dataset, old: Attribute, before: Mapping, after: Mapping, notes: list[str]
) -> AttributeColumn | None:
    """What an import would make of the attribute, if the stored values are enough to tell."""
    if old.uncertainty or _CONDENSED.fullmatch(old.name):
        return None
    if dataset.schema.has_dates:
        others = [a for a in dataset.schema.attributes if _displaced_calendar(a, dataset)]
        for made in calendar_of(after, dataset.schema.southern, others).values():
            if made.name == old.name:
                return AttributeColumn(as_chosen(made, after))
    cells: Sequence[str] = old.levels
    if old.kind == "numeric":
        # Numbers do not keep their spelling, such as `007` or `1,5`, nor any text among them.
        lost_text = TEXT_AMONG_NUMBERS.format(name=old.name)
        if old.name in before.kinds or old.unit or old.missing_codes or len(notes) >= MAX_NOTES:
            return None
        if any(note.startswith(lost_text) for note in notes):
            return None
        numbers = _distinct_numbers(dataset, old)
        if (numbers % 1).any():
            return None
        cells = _as_cells(pl.Series(numbers)).to_list()
    stats = ColumnStats()
    stats.add(pl.Series(cells, dtype=pl.String))
    return make_column(old.name, stats, after, notes)


def _displaced_calendar(attribute: Attribute, dataset: Dataset) -> bool:
    """Whether it is the user's own column, with a name that the calendar also uses."""
    return f"{attribute.name.casefold()} (calendar)" in dataset.schema.by_name


def _distinct_numbers(dataset: Dataset, attribute: Attribute) -> np.ndarray:
    """All of them, or else enough to show that they are too many to be levels."""
    found = np.empty(0)
    for file in dataset.shards:
        values = file.load().column(attribute)
        found = np.union1d(found, values[np.isfinite(values)])[: limits.MAX_LEVELS + 1]
    return found


def _as_cells(values: pl.Series) -> pl.Series:
    """Levels, or whole numbers, as the text that a file would hold."""
    if values.dtype.is_float():
        values = values.fill_nan(None).cast(pl.Int128)
    return values.cast(pl.String)
