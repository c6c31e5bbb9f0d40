"""Get a dataset ready for growing trees on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.dataset import Schema, Shard, ShardFile, ShardSource, files
from engine.growth.checks import check_settings
from engine.growth.compute import Runner, curve_bytes
from engine.growth.histogram.binned import BYTES_A_ROW_BESIDE_CODES, BinnedSource, ShardBinner
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.rows.classes import find_classes
from engine.growth.rows.folds import Folds
from engine.growth.rows.scan import ScanPass, TrainingScan, check_scan
from engine.growth.rows.weights import CountLoadLevels, RowWeighter
from engine.settings import DEFAULT_MIN_DATES
from engine.tree import FittedSettings, TreeSettings

# With fewer meters than this, resampling and cross-fitting go by weeks instead.
FEW_METERS = 10

# A shard with its raw values, and the same shard binned.
Sources = tuple[ShardSource, BinnedSource]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The scanned and binned rows, which can be used until their runner is closed."""

    runner: Runner
    # The schema holds only the attributes to split on.
    schema: Schema
    weighter: RowWeighter
    layout: HistogramLayout
    folds: Folds | None
    shards: Sequence[ShardSource]
    # One for each of `shards`, in the same order.
    binned: Sequence[BinnedSource]
    # The memory that `binned` take, which is 0 if they are scratch files.
    held_bytes: int
    scan: TrainingScan

    @property
    def in_memory(self) -> bool:
        return self.held_bytes > 0

    @property
    def sources(self) -> list[Sources]:
        return list(zip(self.shards, self.binned, strict=True))


def prepare(
    schema: Schema,
    shards: Sequence[ShardSource],
    asked: TreeSettings,
    runner: Runner,
    hold_out_weeks: bool = True,
) -> TrainingData:
    """Scan and bin the rows. The settings of a fitted tree bring their classes with them."""
    whole_schema, (schema, settings) = schema, check_settings(schema, asked)
    shares_memory = runner.compute.backend.shares_memory
    shards = runner.reachable(shards)
    n_rows, n_bytes = sum(shard.n_rows for shard in shards), curve_bytes(schema, shards)

    if isinstance(asked, FittedSettings) and asked.classes and asked.predicts_classes:
        settings = replace(settings, classes=asked.classes)
    elif settings.predicts_classes:
        settings = find_classes(whole_schema, shards, settings, runner)
    weighter = RowWeighter(settings)
    # In kW, near-empty meters matter only because they must not count towards a floor on customers.
    has_customers = schema.personal and schema.has_meters and schema.points and schema.step_minutes
    if settings.scale != "none" or (has_customers and (settings.min_meters or 1) > 1):
        levels = runner.run(CountLoadLevels(weighter), shards, 0.04, n_bytes)
        weighter = weighter.with_typical_load(levels)
    scan = runner.run(ScanPass(schema, weighter), shards, 0.06, n_bytes)
    check_scan(scan, settings.rows)
    # With under four weeks, seven dates would rule out even the weekend.
    min_dates = settings.min_dates or min(DEFAULT_MIN_DATES, len(scan.days) // 4)
    settings = replace(settings, min_dates=max(1, min(min_dates, len(scan.days))))
    weighter = replace(weighter, settings=settings, has_blanks=scan.has_blanks)
    layout = HistogramLayout.of(schema, weighter, scan)
    folds = Folds.plan(
        replace(schema, has_dates=schema.has_dates and hold_out_weeks), settings, scan
    )

    size = n_rows * (layout.first_bytes[-1] + BYTES_A_ROW_BESIDE_CODES)
    size += n_rows * 4 * (layout.n_masses + len(settings.classes))
    # Only remote curves take up memory, since local files are mapped.
    if isinstance(shards[0], ShardFile) and files.is_remote(shards[0].location):
        size += n_bytes
    in_memory = shares_memory and (
        isinstance(shards[0], Shard) or size <= runner.compute.room_for_bins
    )
    folder = None if in_memory else runner.scratch()
    binner = ShardBinner(layout, weighter, folds, scan.n_meters < FEW_METERS, folder)
    binned = runner.map("Binning the attributes", binner, shards, 0.08, n_bytes)
    held = int(size) if in_memory else 0
    return TrainingData(runner, schema, weighter, layout, folds, shards, binned, held, scan)
