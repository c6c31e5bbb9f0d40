"""Build the windows' curves without the new readings and with them, and keep the difference."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa

from engine.backends.base import MergingPass
from engine.dataset import ShardSource, files
from engine.dataset.patches import as_patch
from engine.dataset.shard import as_table
from engine.dataset.slabs import BUCKETS, Slab, StoredFile, buckets_of, by_bucket
from engine.ingest.additions.windows import (
    MARGIN_DAYS,
    Change,
    for_windows,
    in_batches_of_meters,
    window_evidence,
    with_window,
)
from engine.ingest.attributes.columns import DATE, METER
from engine.ingest.building.flags import MeterFlagger
from engine.ingest.building.rows import RowAttributes
from engine.ingest.building.shards import build_curves
from engine.ingest.kept.history import Tally
from engine.ingest.kept.meters import SUMS, SpikeBounds, keep_meters
from engine.ingest.output import ShardOutput
from engine.ingest.parsing.timestamps import DAY, period_bounds
from engine.ingest.readings.curves import Curves, CurveSettings, Intervals, Watcher
from engine.ingest.readings.spill import Partition
from engine.jit import Array

ROW = "\0row"


@dataclass
class Patched:
    before: Tally = field(default_factory=Tally)
    after: Tally = field(default_factory=Tally)
    energy_kwh: float = 0.0
    # What the tables lack of the rows that are new, and how attributes vary in the windows.
    output: ShardOutput = field(default_factory=ShardOutput)
    dates: set[date] = field(default_factory=set)
    # Whether that is not enough to describe the dataset, as when rows have gone.
    needs_describing: bool = False
    # Whether a window has turned out too narrow under the final settings.
    is_unsure: bool = False
    # The rest is of all meters, changed or not. The arrays count rows and meters by bucket.
    rows: Array = field(default_factory=lambda: np.zeros(BUCKETS))
    meters: Array = field(default_factory=lambda: np.zeros(BUCKETS))
    flagger: MeterFlagger = field(default_factory=MeterFlagger)
    spikes: SpikeBounds = field(default_factory=SpikeBounds)
    # By partition.
    patch_slabs: dict[int, Slab] = field(default_factory=dict)
    meter_slabs: dict[int, Slab] = field(default_factory=dict)


@dataclass(frozen=True)
class BuildPatches(MergingPass):
    change: Change
    runs: dict[int, str]
    earlier: CurveSettings
    attributes: RowAttributes
    folder: str
    check: Watcher | None
    stage = "Making the curves"

    def start(self) -> Patched:
        return Patched()

    def add(self, result: Patched, part: Partition, /) -> None:
        meters = self.change.meters_in(part)
        if part.number in self.runs:
            batches = in_batches_of_meters(files.read_table(self.runs[part.number]))
            patches, changed = zip(*(self._build(result, meters, *b) for b in batches), strict=True)
            newer = pl.concat(changed)
            meters = pl.concat([meters.join(newer, "meter", "anti"), newer])
            if tables := [table for own in patches for table in own]:
                rows = by_bucket(pa.concat_tables(tables))
                file = StoredFile.of_table(self.folder, "patch", rows, packed=False)
                result.patch_slabs[part.number] = Slab(file, part.first, part.end)
        if meters.is_empty():
            return
        result.meter_slabs[part.number] = keep_meters(self.folder, meters, part.first, part.end)
        result.flagger.add(meters)
        result.spikes.add(meters)
        buckets, curves = buckets_of(meters["meter"].to_arrow()), meters["curves"].to_numpy()
        result.rows += np.bincount(buckets, curves, BUCKETS)
        result.meters += np.bincount(buckets, curves > 0, BUCKETS)

    def _build(
        self, result: Patched, known: pl.DataFrame, runs: pa.Table, is_whole: bool
    ) -> tuple[list[pa.Table], pl.DataFrame]:
        """The rows of the patch, and the meters' new rows."""
        settings, evidence = self.attributes.settings, []

        def watch(found: Intervals) -> None:
            if not is_whole:
                evidence.append(window_evidence(found, self.change.first_piece, settings))
            if self.check:
                self.check(found)

        then, now = (each if is_whole else for_windows(each) for each in (self.earlier, settings))
        readings = self.change.readings(runs, with_new=True)
        assert readings
        after, meters = build_curves(readings, now, result.after, watch)
        before, had = None, meters.clear()
        if readings := self.change.readings(runs, with_new=False):
            before, had = build_curves(readings, then, result.before)
        result.energy_kwh += after.energy_kwh.sum() - (before.energy_kwh.sum() if before else 0)
        if is_whole:
            return self._patch(result, before, after, None), meters

        windows = pl.DataFrame(runs.select(["meter", "low", "high"])).unique("meter")
        revised = with_window(known.join(windows, "meter"), meters.hstack(evidence[0]), settings)
        result.is_unsure |= not revised["fits"].all()
        revised = revised.join(had.select("meter", *SUMS), "meter", "left", suffix=" had")
        revised = revised.with_columns(
            *(pl.col(n) + (pl.col(f"{n} now") - pl.col(f"{n} had").fill_null(0)) for n in SUMS),
            start=pl.min_horizontal("start", "start now"),
            stop=pl.max_horizontal("stop", "stop now"),
        )
        return self._patch(result, before, after, windows), revised.select(meters.columns)

    def _patch(
        self, result: Patched, before: Curves | None, after: Curves, windows: pl.DataFrame | None
    ) -> list[pa.Table]:
        maker, tables = self.attributes, []
        old = maker.own(before) if before and len(before.kw) else None
        new = maker.own(after) if len(after.kw) else None
        matched = np.zeros(0, np.int64)
        if new is not None:
            at = _positions(new, old)
            is_old = at >= 0
            matched, same = at[is_old], is_old.copy()
            if before and old is not None:
                pairs = zip(new.filter(is_old), old[matched], strict=True)
                alike = np.all([a.eq_missing(b).to_numpy() for a, b in pairs], axis=0)
                result.needs_describing |= not alike.all()
                bits = after.kw[is_old].view(np.int32) == before.kw[matched].view(np.int32)
                alike &= after.energy_kwh[is_old] == before.energy_kwh[matched]
                same[is_old] = alike & bits.all(axis=1)
            self._note(result, new, is_old, windows)
            tables += self._rows(after, new, np.flatnonzero(~same), gone=False)
        if before and old is not None and len(matched) < len(old):
            result.needs_describing = True
            tables += self._rows(before, old, np.setdiff1d(np.arange(len(old)), matched), gone=True)
        return tables

    def _note(
        self, result: Patched, own: pl.DataFrame, is_old: Array, windows: pl.DataFrame | None
    ) -> None:
        """Describe the new rows, with an old one of each meter to tell whether it has changed."""
        fresh = own.filter(~is_old)
        result.dates |= {*fresh[DATE].sort().gather([0, -1])} if len(fresh) else set()
        if not (self.attributes.columns or self.attributes.tables):
            return
        is_true = is_old
        if windows is not None:
            # A curve at the window's edge lacks readings, and so may have other attributes.
            ends = pl.DataFrame({"meter": own[METER]})
            ends = ends.join(windows, "meter", "left", maintain_order="left")
            days = own[DATE].to_physical().to_numpy().astype(np.int64) * DAY
            edge, length = (MARGIN_DAYS - 1) * DAY, period_bounds(self.earlier.mapping.period)[1]
            is_true = is_old & (days - edge >= ends["low"].to_numpy())
            is_true &= days + length + edge <= ends["high"].to_numpy()
            witnessed = fresh[METER].is_in(own[METER].filter(is_true).implode())
            result.needs_describing |= not witnessed.all()
        chosen, seen = ~is_old, ShardOutput()
        chosen[
            np.flatnonzero(is_true)[own[METER].filter(is_true).is_first_distinct().to_numpy()]
        ] = True
        if len(fresh):
            self.attributes.noted(own.filter(chosen), seen)
            result.output.merge(ShardOutput(variations=seen.variations))
            result.output.join(fresh, self.attributes.tables)

    def _rows(self, curves: Curves, own: pl.DataFrame, at: Array, gone: bool) -> list[pa.Table]:
        if not len(at):
            return []
        rows = self.attributes.rows(curves, self.attributes.joined(own[at]), at)
        return [as_patch(as_table(rows), np.full(len(at), gone))]


def _positions(rows: pl.DataFrame, among: pl.DataFrame | None) -> Array:
    """Where each row's meter and date are among the others, or -1."""
    if among is None:
        return np.full(len(rows), -1)
    keys = [METER, DATE]
    found = rows[keys].join(among[keys].with_row_index(ROW), keys, "left", maintain_order="left")
    return found[ROW].cast(pl.Int64).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class DescribeRows(MergingPass):
    """Looks at every row's attributes and date, but at no reading."""

    attributes: RowAttributes
    stage = "Checking the attributes"

    def start(self) -> tuple[ShardOutput, set[date]]:
        return ShardOutput(), set()

    def add(self, found: tuple[ShardOutput, set[date]], source: ShardSource, /) -> None:
        rows = source.load()
        assert rows.dates is not None
        self.attributes.noted(self.attributes.own_stored(rows), found[0])
        found[1].update((rows.dates.min().item(), rows.dates.max().item()))
