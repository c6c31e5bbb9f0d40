"""Get a dataset ready for growing trees on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from engine.dataset import Schema, Shard, ShardFile, ShardSource
from engine.dataset.habits import FEWEST_DAYS
from engine.errors import InputError
from engine.growth.checks import check_settings
from engine.growth.compute import Compute, Runner, curve_bytes
from engine.growth.habits.columns import without_habits
from engine.growth.habits.meters import COUNTED_KW, MeterSummariser
from engine.growth.histogram.binned import BYTES_A_ROW_BESIDE_CODES, BinnedSource, ShardBinner
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.rows.classes import find_classes
from engine.growth.rows.folds import Folds
from engine.growth.rows.scan import ScanPass, TrainingScan, check_scan
from engine.growth.rows.weights import CountLoadLevels, RowWeighter
from engine.jit import Array
from engine.settings import DEFAULT_MIN_DATES
from engine.tree import FittedSettings, RowFilter, TreeSettings

# With fewer meters than this, resampling and cross-fitting go by weeks instead.
FEW_METERS = 10

# A shard with its raw values, and the same shard binned.
Sources = tuple[ShardSource, BinnedSource]


@dataclass(frozen=True, eq=False)
class UnbinnedData:
    """The dataset's own rows, behind training data that has a row for each meter."""

    shards: Sequence[ShardSource]
    weighter: RowWeighter
    scan: TrainingScan
    # By slot: the inertia of the curves about their own meter's mean.
    within_meters: Array
    n_without_habits: int
    # What the folds of a curve tree are scored on. See `MeterRows.unseen`.
    unseen: Sequence[Sources]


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
    # Only a tree on habits has them.
    readings: UnbinnedData | None = None

    @property
    def rows(self) -> "UnbinnedData | TrainingData":
        """The shards, weighter and scan of the rows that the nodes' figures describe."""
        return self.readings or self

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
    shards, n_bytes = runner.reachable(without_habits(shards)), curve_bytes(schema, shards)
    shards = _kept_open(_put_together(shards, runner), n_bytes, runner.compute)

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
    if settings.uses_habits:
        return _prepare_meters(whole_schema, schema, shards, weighter, runner)
    return _scan_and_bin(schema, shards, weighter, runner, hold_out_weeks)


def _put_together(shards: Sequence[ShardSource], runner: Runner) -> Sequence[ShardSource]:
    """Patched shards too large to hold go to scratch files, or every pass would join them anew."""
    patched = {
        at: each
        for at, each in enumerate(shards)
        if isinstance(each, ShardFile) and each.patches and not each.is_held
    }
    n_bytes = sum(each.n_bytes for each in patched.values())
    if not patched or not runner.can_spare_scratch(n_bytes):
        return shards
    work = partial(ShardFile.put_together, folder=runner.scratch())
    whole = runner.map("Putting the additions in place", work, [*patched.values()], 0.05, n_bytes)
    in_place = dict(zip(patched, whole, strict=True))
    return [in_place.get(at, each) for at, each in enumerate(shards)]


def _kept_open(
    shards: Sequence[ShardSource], n_bytes: int, compute: Compute
) -> Sequence[ShardSource]:
    """A small dataset's files stay mapped, and their meters' loads known, from pass to pass."""
    # Only the dates are copied out of a file, at 8 bytes a row.
    size = n_bytes + 8 * sum(shard.n_rows for shard in shards)
    if not compute.backend.shares_memory or size > compute.room_for_bins:
        return shards
    return [
        replace(each, is_held=True)
        if isinstance(each, ShardFile) and each.is_mapped and not each.attributes
        else each
        for each in shards
    ]


def _scan_and_bin(
    schema: Schema,
    shards: Sequence[ShardSource],
    weighter: RowWeighter,
    runner: Runner,
    hold_out_weeks: bool = False,
) -> TrainingData:
    settings, shares_memory = weighter.settings, runner.compute.backend.shares_memory
    n_rows, n_bytes = sum(shard.n_rows for shard in shards), curve_bytes(schema, shards)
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
    if any(isinstance(shard, ShardFile) and not shard.is_mapped for shard in shards):
        size += n_bytes
    in_memory = shares_memory and (
        isinstance(shards[0], Shard) or size <= runner.compute.room_for_bins
    )
    folder = None if in_memory else runner.scratch()
    binner = ShardBinner(layout, weighter, folds, scan.n_meters < FEW_METERS, folder)
    binned = runner.map("Binning the attributes", binner, shards, 0.08, n_bytes)
    held = int(size) if in_memory else 0
    return TrainingData(runner, schema, weighter, layout, folds, shards, binned, held, scan)


def _prepare_meters(
    whole_schema: Schema,
    schema: Schema,
    shards: Sequence[ShardSource],
    weighter: RowWeighter,
    runner: Runner,
) -> TrainingData:
    """Training data with a row for each meter, which holds its habits."""
    settings, n_bytes = weighter.settings, curve_bytes(schema, shards)
    scan = runner.run(ScanPass(replace(schema, attributes=()), weighter), shards, 0.06, n_bytes)
    check_scan(scan, settings.rows)
    size = 2 * scan.n_meters * (8 * len(schema.attributes) + 4 * schema.points)
    in_memory = runner.compute.backend.shares_memory and size <= runner.compute.memory // 2
    folder = None if in_memory else runner.scratch()
    weighter = replace(weighter, has_blanks=scan.has_blanks)
    summariser = MeterSummariser(whole_schema, weighter, tuple(schema.by_name), folder)
    parts = runner.map("Working out the habits", summariser, shards, 0.15, n_bytes)
    if not (meters := [part.whole for part in parts if part.whole]):
        raise InputError(f"No meter has habits: they need load on at least {FEWEST_DAYS} days.")
    # The meters' curves are filtered, scaled and weighted already.
    plain = replace(settings, scale="none", rows=RowFilter(), use_weights=True, min_dates=1)
    typical_kw = COUNTED_KW * settings.predicts_classes
    of_meters = replace(schema, has_dates=False, has_weights=True)
    data = _scan_and_bin(of_meters, meters, RowWeighter(plain, typical_kw), runner)
    unseen: list[Sources] = []
    if data.folds and not settings.predicts_classes:
        if not (tables := [part.unseen for part in parts if part.unseen]):
            raise InputError(
                "Habits are scored on weeks that they were not worked out from, and no meter has "
                "two. Add more weeks, or ask for a number of segments and 0 validation folds."
            )
        # Scoring routes by the raw values, so no attribute is binned.
        layout = replace(data.layout, binnings=())
        binner = ShardBinner(layout, data.weighter, data.folds, False, folder)
        binned = runner.map("Setting weeks aside", binner, tables, 0.02)
        unseen = list(zip(tables, binned, strict=True))
    within = sum((part.within_meters for part in parts), np.zeros(1))
    n_without = sum(part.n_without_habits for part in parts)
    readings = UnbinnedData(shards, weighter, scan, within, n_without, unseen)
    held = data.held_bytes + size * in_memory
    return replace(data, schema=schema, held_bytes=held, readings=readings)
