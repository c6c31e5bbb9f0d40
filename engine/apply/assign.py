"""Each row's segment, for a dataset or a table. One shard or block is in memory at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from engine.apply.counts import UnmatchedCounts
from engine.apply.habits import habit_reader
from engine.apply.matching import Matcher, find_columns, used_attributes
from engine.apply.per_meter import MeterTally, SegmentedRows
from engine.apply.row_keys import RowKeys
from engine.apply.tables import TableBlock, TableReader, opened_tables
from engine.dataset import Dataset, Shard
from engine.dataset.columns import contiguous
from engine.errors import InputError, MissingOption
from engine.growth.compute import Runner
from engine.growth.habits.columns import habits_of
from engine.ingest import Mapping
from engine.progress import Progress, silent
from engine.tree import Tree
from engine.tree.routing import NO_NODE
from engine.tree.uncertain_routing import likeliest, predict

STAGE = "Assigning segments"


@dataclass
class Assignment:
    """Assigns rows to a tree's segments. The counts are complete once `frames` is exhausted."""

    tree: Tree
    source: Dataset | str | Path
    # For a table: its `meter`, `time`, `dates`, `decimal` and `encoding`. For both: `holidays`.
    mapping: Mapping = field(default_factory=Mapping)
    # One row for each meter, instead of one for each of the source's rows.
    per_meter: bool = False
    # Whether to add the number by which screens and reports know each segment.
    numbers: bool = False
    # Whether to add the habits: those that the tree splits on, and the general figures.
    habits: bool = False
    counts: UnmatchedCounts = field(default_factory=UnmatchedCounts)
    # A part of a dataset is given these two by the whole. `first_row` is for rows without keys.
    keys: RowKeys | None = None
    first_row: int = 1

    def __post_init__(self) -> None:
        if self.habits and not self.tree.settings.uses_habits:
            raise InputError("Only a tree on habits has habits to add.")
        if self.tree.settings.uses_habits and not isinstance(self.source, Dataset):
            raise InputError(
                "This tree splits on habits, which are worked out from each meter's readings, and "
                "a table gives only attributes. Import the readings, and apply it to that dataset."
            )

    def frames(self, progress: Progress = silent) -> Iterator[pl.DataFrame]:
        """Yield the rows in order, as their keys (or else `row`) and `segment`.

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
            found = self._by_meter(found) if self.per_meter else found
        first = self.first_row
        for rows in found:
            end = first + len(rows.segments)
            keys = rows.keys or [pl.Series("row", np.arange(first, end))]
            is_placed = pl.Series(rows.segments != NO_NODE)
            results = [each.set(~is_placed, None) for each in self._results(rows)] + rows.habits
            taken = {result.name for result in results}
            keys = [key.rename(f"{key.name} (key)") if key.name in taken else key for key in keys]
            yield pl.DataFrame([*keys, *results])
            first = end

    def dataset_keys(self, dataset: Dataset, runner: Runner) -> RowKeys:
        if not self.per_meter:
            return RowKeys.of(dataset, runner)
        if not dataset.schema.has_meters:
            raise InputError("The dataset names no meters, so it cannot have a row for each.")
        return RowKeys()

    def _results(self, rows: SegmentedRows) -> Iterator[pl.Series]:
        segments = pl.Series("segment", rows.segments)
        yield segments
        if self.tree.predicts_classes:
            yield pl.Series("class", self.tree.settings.classes).gather(rows.mixes.argmax(axis=1))
            yield pl.Series("probability", rows.mixes.max(axis=1).round(6))
        if rows.shares is not None and self._divides_meters:
            yield pl.Series("share", rows.shares.round(6))
        if self.numbers:
            yield segments.replace_strict(
                self.tree.numbers, default=None, return_dtype=pl.Int32
            ).rename("number")

    def _segmented(self, keys: list[pl.Series], rows: Shard) -> SegmentedRows:
        """Classes come from the blend of all segments that a row reaches, not its likeliest."""
        has_classes = self.tree.predicts_classes
        mixes = predict(self.tree, rows) if has_classes else np.empty((rows.n_rows, 0))
        return SegmentedRows(keys, likeliest(self.tree, rows), mixes)

    def _by_meter(self, blocks: Iterable[SegmentedRows]) -> Iterator[SegmentedRows]:
        tally = MeterTally()
        for rows in blocks:
            tally.add(rows)
        if tally.name:
            meters = tally.meters()
            self.counts.divided_meters += int(np.count_nonzero(meters.shares != 1))
            yield meters

    @property
    def _divides_meters(self) -> bool:
        return any(item.varies_by != "meter" for item in used_attributes(self.tree))

    def _of_dataset(self, dataset: Dataset, progress: Progress) -> Iterator[SegmentedRows]:
        matcher = Matcher(self.tree, self.mapping.holidays, self.counts)
        reader = habit_reader(self.tree, dataset, self.habits)
        columns = find_columns(self.tree, [item.name for item in dataset.schema.attributes])
        columns |= {name: name for name in habits_of(self.tree)}
        matcher.require(columns, dataset.schema.has_dates, "The dataset")
        if self.keys is None:
            with Runner() as runner:
                self.keys = self.dataset_keys(dataset, runner)
        for index, source in enumerate(dataset.shards):
            progress(STAGE, index / len(dataset.shards))
            shard = reader.added(source.load()) if reader else source.load()
            cells = {name: contiguous(shard.attributes[own]) for name, own in columns.items()}
            matched = matcher.matched(shard.n_rows, cells, shard.dates, shard.has_habits)
            rows = self._segmented(self.keys.columns(shard), matched)
            firsts = shard.meter_starts()[:-1]
            if shard.has_habits is not None:
                rows.segments[~shard.has_habits] = NO_NODE
                self.counts.with_habits += int(shard.has_habits[firsts].sum())
                self.counts.without_habits += int((~shard.has_habits[firsts]).sum())
            if self.per_meter:
                # All of a meter's rows are in one shard.
                (rows,) = self._by_meter([rows])
            if reader and self.habits:
                table = shard.attributes.select(reader.names)
                habits = pl.DataFrame(table.take(firsts) if self.per_meter else table)
                rows = replace(rows, habits=habits.fill_nan(None).get_columns())
            yield rows

    def _of_table(self, file: str | Path, progress: Progress) -> Iterator[SegmentedRows]:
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
                    if self.per_meter:
                        _require_meters(reader, rows)
                    yield self._segmented([rows.text(name) for name in names], matched)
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


def _require_meters(reader: TableReader, rows: TableBlock) -> None:
    name = reader.table.name
    if reader.meter is None:
        raise MissingOption(f"For a row for each meter, {name} needs a column of ids.", "meter")
    for row in rows.text(reader.meter).is_null().arg_true():
        raise InputError(f"{name}, line {rows.lines[row]}: {reader.meter!r} is empty.")
