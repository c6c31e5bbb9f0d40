"""Shards with their attributes binned: a cache that lasts for one piece of work."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, Shard, ShardSource, files
from engine.dataset.hashing import hash_integers
from engine.dataset.masses import masses
from engine.growth.histogram.columns import BY_DATE, BY_METER, BY_ROW
from engine.growth.histogram.layout import HistogramLayout
from engine.growth.rows.folds import Folds
from engine.growth.rows.scan import week_numbers
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array, check_shape, frozen, or_empty

HALVES_SEED = 0x68616C66
BYTES_A_ROW_BESIDE_CODES = 19
# Adding up a meter's or a date's rows first pays where it has this many, on average.
ROWS_WORTH_A_TOTAL = 4
# The fields of a binned shard that have rows along their last axis.
ROW_FIELDS = (
    "weights",
    "factors",
    "in_training",
    "counted",
    "codes",
    "meter_keys",
    "folds",
    "weeks",
    "days",
)


@dataclass(frozen=True, eq=False)
class BinnedShard:
    """A shard as kernels take it. Arrays that do not apply are empty, so that types never vary."""

    # In a class tree these are one-hot classes, and in boosting they are residuals.
    curves: Array
    weights: Array
    factors: Array
    in_training: Array
    # Whether each row counts towards `min_meters`. It is empty where all training rows do.
    counted: Array
    # (bytes a row, rows) uint8, laid out by `first_bytes` of the layout.
    codes: Array
    meter_keys: Array
    # (2, rows) uint8: the fold of each row's meter, and of its week.
    folds: Array
    # For each attribute, what its code follows in this shard: BY_ROW, BY_METER or BY_DATE.
    follows: Array
    # (rows, bins of uncertain attributes) float32 probabilities; see the layout's `uncertain`.
    masses: Array
    # Each row's week, if the meters are so few that resampling draws weeks instead.
    weeks: Array
    # Each row's position among the shard's distinct dates, and each date's bit in a set of dates.
    days: Array
    day_bits: Array

    def load(self) -> "BinnedShard":
        return self

    def check(self, layout: HistogramLayout) -> None:
        """Refuse a shard that was not binned for this layout, before a kernel trusts it."""
        n_rows = len(self.in_training)
        check_shape("curves", self.curves, n_rows, layout.points)
        check_shape("codes", self.codes, int(layout.first_bytes[-1]), n_rows)
        check_shape("probabilities", self.masses, n_rows, layout.n_masses)
        check_shape("dates", self.days, n_rows if layout.date_words or len(self.days) else 0)
        check_shape("attributes", self.follows, len(layout.binnings))
        for by_row in (self.weights, self.factors, self.meter_keys):
            if len(by_row):
                check_shape("weights and meters", by_row, n_rows)

    def select(self, rows: Array) -> "BinnedShard":
        def taken(values: Array) -> Array:
            return frozen(values.take(rows, axis=-1) if values.size else values)

        columns = {name: taken(getattr(self, name)) for name in ROW_FIELDS}
        curves, masses = (frozen(each.take(rows, axis=0)) for each in (self.curves, self.masses))
        return replace(self, curves=curves, masses=masses, **columns)

    def explained(self, rows: Array) -> tuple[Array, Array]:
        """These rows' scaled vectors in float64, and their weights."""
        vectors = self.curves.take(rows, axis=0).astype(np.float64)
        if len(self.factors):
            vectors *= self.factors.take(rows)[:, None]
        return vectors, self.weights.take(rows) if len(self.weights) else np.ones(len(rows))


class BinnedSource(Protocol):
    def load(self) -> BinnedShard: ...


@dataclass(frozen=True, eq=False)
class BinnedFile:
    """A binned shard in a scratch file."""

    location: str
    # The shape and dtype of each array in the file.
    forms: dict[str, tuple[tuple[int, ...], str]]
    # The shard that holds the curves, if they were not worth copying.
    source: ShardSource | None

    @property
    def n_rows(self) -> int:
        return self.forms["in_training"][0][0]

    @classmethod
    def write(cls, folder: str, shard: BinnedShard, source: ShardSource | None) -> "BinnedFile":
        location = files.new_table(folder)
        arrays = {
            name: array for name, array in vars(shard).items() if name != "curves" or not source
        }
        cells = {
            name: pa.LargeListArray.from_arrays([0, array.nbytes], array.reshape(-1).view(np.uint8))
            for name, array in arrays.items()
        }
        files.write_table(location, pa.table(cells))
        forms = {name: (array.shape, array.dtype.str) for name, array in arrays.items()}
        return cls(location, forms, source)

    def load(self) -> BinnedShard:
        table = files.read_table(self.location)
        arrays = {
            name: frozen(table[name].chunk(0).values.to_numpy().view(dtype).reshape(shape))
            for name, (shape, dtype) in self.forms.items()
        }
        if self.source and (curves := self.source.load().curves) is not None:
            arrays["curves"] = frozen(curves)
        return BinnedShard(**arrays)


def keep(shard: BinnedShard, folder: str | None, source: ShardSource | None = None) -> BinnedSource:
    """Write the shard to a file in the folder or, without a folder, keep it in memory."""
    return shard if folder is None else BinnedFile.write(folder, shard, source)


@dataclass(frozen=True)
class ShardBinner:
    layout: HistogramLayout
    weighter: RowWeighter
    folds: Folds | None
    few_meters: bool
    # Where to write the binned shards; None keeps them in memory.
    folder: str | None

    def __call__(self, source: ShardSource) -> BinnedSource:
        with_curves = None if self.weighter.settings.predicts_classes else source
        return keep(self._bin(source.load()), self.folder, with_curves)

    def _bin(self, shard: Shard) -> BinnedShard:
        rows, keys = self.weighter.weigh(shard), frozen(shard.meter_keys())
        first_bytes = self.layout.first_bytes
        codes = np.empty((first_bytes[-1], shard.n_rows), np.uint8)
        all_masses = np.empty((shard.n_rows, self.layout.n_masses), np.float32)
        halves: dict[str, Array] = {}
        for index, binning in enumerate(self.layout.binnings):
            column = binning.bins(shard.attributes)
            if binning.cross_fitted:
                kind = binning.attribute.varies_by
                if kind not in halves:
                    halves[kind] = self._halves(shard, keys, binning.attribute)
                column = 2 * column + halves[kind]
            self.layout.write(codes, index, column)
            if index in self.layout.uncertain:
                cells = masses(shard.attributes, binning.attribute, binning.thresholds)
                all_masses[:, self.layout.uncertain[index]] = cells[:, : binning.n_bins]
        weeks = week_numbers(shard.dates) if self.few_meters and shard.dates is not None else None
        days, dates = _distinct_dates(shard.dates)
        counted = (
            self.weighter.counted(shard, rows) if self.layout.sketch_size else rows.in_training
        )
        return BinnedShard(
            counted=frozen(counted if (counted != rows.in_training).any() else counted[:0]),
            curves=frozen(rows.vectors),
            weights=or_empty(rows.fit_weights, np.float64),
            factors=or_empty(rows.factors, np.float32),
            in_training=rows.in_training,
            codes=frozen(codes),
            meter_keys=keys,
            folds=np.empty((2, 0), np.uint8) if self.folds is None else self.folds.of_rows(shard),
            follows=frozen(self._what_codes_follow(codes, keys, days, len(dates))),
            masses=frozen(all_masses),
            weeks=or_empty(weeks, np.int64),
            days=frozen(days),
            day_bits=frozen(dates % (64 * self.layout.date_words or 1)),
        )

    def _what_codes_follow(self, codes: Array, keys: Array, days: Array, n_days: int) -> Array:
        """It is read from the codes, so that no sum rests on what the schema says."""
        follows = np.full(len(self.layout.binnings), BY_ROW, np.uint8)
        same_meter = keys[1:] == keys[:-1]
        has_meters = len(keys) >= ROWS_WORTH_A_TOTAL * (len(keys) - np.count_nonzero(same_meter))
        has_dates = len(days) >= ROWS_WORTH_A_TOTAL * n_days > 0
        positions, row_of_day = days.astype(np.intp), np.empty(n_days, np.intp)
        row_of_day[positions] = np.arange(len(days))
        for attribute in range(len(follows)):
            own = self.layout.codes_of(codes, attribute)
            if has_meters and not ((own[:, 1:] != own[:, :-1]) & same_meter).any():
                follows[attribute] = BY_METER
            elif has_dates and all((one[row_of_day].take(positions) == one).all() for one in own):
                follows[attribute] = BY_DATE
        return follows

    def _halves(self, shard: Shard, keys: Array, attribute: Attribute) -> Array:
        """Each row's half for cross-fitting: by meter, or by week for what follows dates."""
        units = keys
        if attribute.varies_by == "date" or (attribute.varies_by == "row" and self.few_meters):
            units = keys if shard.dates is None else week_numbers(shard.dates)
        seed = HALVES_SEED + self.weighter.settings.seed
        return (hash_integers(frozen(units), seed) >> np.uint64(63)).astype(np.uint8)


def _distinct_dates(dates: Array | None) -> tuple[Array, Array]:
    """Each row's position among the distinct dates, and those as days since 1970."""
    if dates is None or not len(dates):
        return np.empty(0, np.uint32), np.empty(0, np.int64)
    first = dates.view(np.int64).min()
    offsets = dates.view(np.int64) - first
    is_present = np.bincount(offsets) > 0
    positions = (is_present.cumsum() - 1).astype(np.uint32)
    return positions.take(offsets), first + np.flatnonzero(is_present)
