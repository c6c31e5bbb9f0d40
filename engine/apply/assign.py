"""Each row's segment, for a dataset or a table. One shard or block is in memory at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from engine.apply.counts import ValueCounts
from engine.apply.matching import Matcher, find_columns
from engine.apply.tables import TableReader, opened_tables
from engine.dataset import Dataset, Shard
from engine.dataset.columns import contiguous
from engine.ingest import Mapping
from engine.progress import Progress, silent
from engine.tree import Tree
from engine.tree.uncertain_routing import likeliest, predict

STAGE = "Assigning segments"


@dataclass
class Assignment:
    """Assigns rows to a tree's segments. The counts are complete once `frames` is exhausted."""

    tree: Tree
    source: Dataset | str | Path
    # For a table: its `meter`, `time`, `dates`, `decimal` and `encoding`. For both: `holidays`.
    mapping: Mapping = field(default_factory=Mapping)
    rows_by_segment: Counter[int] = field(default_factory=Counter)
    counts: ValueCounts = field(default_factory=ValueCounts)
    # The number of the first row, where rows have no keys.
    first_row: int = 1

    def frames(self, progress: Progress = silent) -> Iterator[pl.DataFrame]:
        """Yield the rows in order, as their keys (meter and date, or else `row`) and `segment`.

        A class tree adds the predicted `class` and its `probability`.
        """
        yield from self.unchecked_frames(progress)
        if isinstance(self.source, Dataset):
            self.counts.refuse_gaps("The dataset")

    def unchecked_frames(self, progress: Progress = silent) -> Iterator[pl.DataFrame]:
        """Yield the same rows for one part of a dataset, whose gaps only the whole can judge."""
        if isinstance(self.source, Dataset):
            found = self._of_dataset(self.source, progress)
        else:
            found = self._of_table(self.source, progress)
        for keys, rows in found:
            segments = likeliest(self.tree, rows)
            first = self.rows_by_segment.total() + self.first_row
            ids, counts = np.unique(segments, return_counts=True)
            self.rows_by_segment.update(dict(zip(ids.tolist(), counts.tolist(), strict=True)))
            keys = keys or [pl.Series("row", np.arange(first, first + len(segments)))]
            results = [pl.Series("segment", segments), *self._classes(rows)]
            taken = {result.name for result in results}
            keys = [key.rename(f"{key.name} (key)") if key.name in taken else key for key in keys]
            yield pl.DataFrame([*keys, *results])

    def _classes(self, rows: Shard) -> list[pl.Series]:
        """Predict from the blend of all segments that a row reaches, not its likeliest alone."""
        if not self.tree.predicts_classes:
            return []
        mixes, names = predict(self.tree, rows), pl.Series("class", self.tree.settings.classes)
        chances = pl.Series("probability", mixes.max(axis=1).round(6))
        return [names.gather(mixes.argmax(axis=1)), chances]

    def _of_dataset(
        self, dataset: Dataset, progress: Progress
    ) -> Iterator[tuple[list[pl.Series], Shard]]:
        matcher = Matcher(self.tree, self.mapping.holidays, self.counts)
        columns = find_columns(self.tree, [item.name for item in dataset.schema.attributes])
        matcher.require(columns, dataset.schema.has_dates, "The dataset")
        for index, source in enumerate(dataset.shards):
            progress(STAGE, index / len(dataset.shards))
            shard = source.load()
            keys = []
            if shard.meters is not None:
                keys.append(pl.Series("meter", shard.meters.dictionary_decode()))
            if shard.dates is not None:
                keys.append(pl.Series("date", shard.dates))
            cells = {name: contiguous(shard.attributes[own]) for name, own in columns.items()}
            yield keys, matcher.matched(shard.n_rows, cells, shard.dates)

    def _of_table(
        self, file: str | Path, progress: Progress
    ) -> Iterator[tuple[list[pl.Series], Shard]]:
        matcher = Matcher(self.tree, self.mapping.holidays, self.counts)
        with opened_tables([file], self.mapping) as tables:
            readers = TableReader.best_of(self.tree, tables, self.mapping)
            for index, reader in enumerate(readers):
                matcher.require(reader.columns, reader.time is not None, reader.table.name)
                needs_dates = matcher.needs_dates(reader.columns)
                names = [*filter(None, [reader.meter]), *(reader.time.names if reader.time else ())]
                for rows in reader.blocks():
                    progress(STAGE, index / len(readers))
                    dates = reader.dates(rows) if needs_dates else None
                    matched = matcher.matched(len(rows.lines), reader.attributes(rows), dates)
                    yield [rows.text(name) for name in names], matched
                self.counts.unreadable += reader.unreadable
            self.counts.refuse_gaps(readers[0].table.name, self._weather if readers[0].time else ())

    @property
    def _weather(self) -> list[str]:
        """Find the numbers that change by the day, and that the tree has always had."""
        return [
            item.name
            for item in self.tree.schema.attributes
            if item.kind == "numeric" and item.varies_by != "meter" and not item.has_missing
        ]

    def notes(self) -> list[str]:
        return self.counts.notes()
