"""The third pass: partitions become shards of curves with their attributes."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.backends.base import MergingPass
from engine.dataset.slabs import Slab
from engine.ingest import ledger
from engine.ingest.building.flags import MeterFlagger
from engine.ingest.building.rows import RowAttributes
from engine.ingest.kept.history import Tally
from engine.ingest.kept.meters import describe_meters, keep_meters, stamps_of, sums_of
from engine.ingest.kept.readings import KeptReadings, keep_readings
from engine.ingest.output import ShardOutput
from engine.ingest.readings.curves import (
    Curves,
    CurveSettings,
    Intervals,
    Watcher,
    choose_readings,
    make_curves,
    make_intervals,
)
from engine.ingest.readings.spill import Partition, Readings, Spills, arrange


@dataclass
class BuildResult:
    output: ShardOutput = field(default_factory=ShardOutput)
    tally: Tally = field(default_factory=Tally)
    flagger: MeterFlagger = field(default_factory=MeterFlagger)
    # The slabs that additions will need, by partition.
    readings: dict[int, Slab] = field(default_factory=dict)
    meters: dict[int, Slab] = field(default_factory=dict)


@dataclass(frozen=True)
class BuildShards(MergingPass):
    spills: Spills
    folder: str
    attributes: RowAttributes
    # Sees each partition's readings, and may refuse them.
    check: Watcher | None = None
    stage = "Making the curves"

    def start(self) -> BuildResult:
        return BuildResult()

    def add(self, result: BuildResult, part: Partition, /) -> None:
        sections = self.spills.read(part)
        if not isinstance(self.spills, KeptReadings):
            result.readings[part.number] = keep_readings(self.folder, part, sections)
        settings = self.attributes.settings
        curves, meters = build_curves(arrange(*sections), settings, result.tally, self.check)
        result.meters[part.number] = keep_meters(self.folder, meters, part.first, part.end)
        result.flagger.add(meters)
        if len(curves.kw):
            frame = self.attributes.noted(self.attributes.own(curves), result.output)
            rows = self.attributes.rows(curves, frame)
            result.output.write(self.folder, part.number, rows, part.first)


def build_curves(
    readings: Readings, settings: CurveSettings, tally: Tally, watch: Watcher | None = None
) -> tuple[Curves, pl.DataFrame]:
    """The curves, and these readings' rows for the dataset's table of meters."""
    stamps, described = stamps_of(readings), []

    def describe(found: Intervals) -> None:
        described.append(describe_meters(found))
        if watch:
            watch(found)

    found = make_intervals(readings, settings, describe)
    tally.add_channels(choose_readings(found, settings.mapping))
    curves, found = make_curves(found, settings)
    readings, status = curves.readings, found.line.status
    others = np.flatnonzero(status)
    tally.ledger.enter(status[others], readings.places(others), found.kwh[others])
    tally.counts["accepted"] += len(status) - len(others)
    tally.counts["incomplete"] += int(curves.incomplete.sum())
    if readings.groups["estimated"].any():
        kept = np.isin(status, (ledger.ACCEPTED, ledger.ESTIMATED))
        tally.counts["estimated"] += int((readings.of("estimated") & kept).sum())
    return curves, described[0].hstack(pl.DataFrame(stamps | sums_of(curves)))
