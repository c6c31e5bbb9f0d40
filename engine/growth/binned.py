"""Shards with their attributes binned: a cache that lasts for one piece of work."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, Shard, ShardSource, files
from engine.dataset.hashing import hash_integers
from engine.growth.folds import Folds
from engine.growth.layout import Layout
from engine.growth.survey import week_numbers
from engine.growth.weighing import Weighing
from engine.jit import Array, frozen, kernel

HALVES_SEED = 0x68616C66
BYTES_A_ROW_BESIDE_CODES = 15


@dataclass(frozen=True, eq=False)
class BinnedShard:
    """Arrays that do not apply are empty, so that kernels always get the same types."""

    curves: Array
    weights: Array
    factors: Array
    steers: Array
    # (bytes a row, rows) uint8, laid out by `Layout.first_bytes`.
    codes: Array
    meter_keys: Array
    # (2, rows) uint8: the fold of each row's meter, and of its week.
    folds: Array
    # Whether each attribute's code is constant within meters that have many rows.
    by_meter: Array

    def load(self) -> "BinnedShard":
        return self

    def select(self, rows: Array) -> "BinnedShard":
        def taken(values: Array) -> Array:
            return frozen(values.take(rows, axis=-1) if values.size else values)

        by_row = ("weights", "factors", "steers", "codes", "meter_keys", "folds")
        columns = {name: taken(getattr(self, name)) for name in by_row}
        return replace(self, curves=frozen(self.curves.take(rows, axis=0)), **columns)


class BinnedSource(Protocol):
    def load(self) -> BinnedShard: ...


@dataclass(frozen=True, eq=False)
class BinnedFile:
    """The binned columns in a scratch file; curves and weights stay in their own shard."""

    source: ShardSource
    location: str
    weighted: bool
    by_meter: Array

    @classmethod
    def write(cls, folder: str, source: ShardSource, shard: BinnedShard) -> "BinnedFile":
        location = files.new_table(folder)
        arrays = {
            "factors": shard.factors,
            "steers": shard.steers.view(np.uint8),
            "codes": shard.codes,
            "meter_keys": shard.meter_keys,
            "folds": shard.folds,
        }
        cells = {
            name: pa.LargeListArray.from_arrays([0, array.size], array.reshape(-1))
            for name, array in arrays.items()
        }
        files.write_table(location, pa.table(cells))
        return cls(source, location, len(shard.weights) > 0, shard.by_meter)

    def load(self) -> BinnedShard:
        shard, table = self.source.load(), files.read_table(self.location)
        assert shard.curves is not None
        arrays = {name: table[name].chunk(0).values.to_numpy() for name in table.schema.names}
        return BinnedShard(
            curves=frozen(shard.curves),
            weights=_or_empty(shard.weights if self.weighted else None, np.float64),
            factors=frozen(arrays["factors"]),
            steers=arrays["steers"].view(bool),
            codes=frozen(arrays["codes"].reshape(-1, shard.n_rows)),
            meter_keys=frozen(arrays["meter_keys"]),
            folds=arrays["folds"].reshape(2, -1),
            by_meter=self.by_meter,
        )


@dataclass(frozen=True)
class BinPass:
    layout: Layout
    weighing: Weighing
    folds: Folds | None
    few_meters: bool
    # Where to write the binned shards; None keeps them in memory.
    folder: str | None
    stage = "Binning the attributes"

    def start(self) -> list[tuple[int, BinnedSource]]:
        return []

    def add(self, binned: list[tuple[int, BinnedSource]], item: tuple[int, ShardSource]) -> None:
        index, source = item
        shard = self._bin(source.load())
        binned.append(
            (index, shard if self.folder is None else BinnedFile.write(self.folder, source, shard))
        )

    def merge(
        self, binned: list[tuple[int, BinnedSource]], other: list[tuple[int, BinnedSource]]
    ) -> list[tuple[int, BinnedSource]]:
        return binned + other

    def _bin(self, shard: Shard) -> BinnedShard:
        assert shard.curves is not None
        rows, keys = self.weighing.weigh(shard), frozen(shard.meter_keys())
        first_bytes = self.layout.first_bytes
        codes = np.empty((first_bytes[-1], shard.n_rows), np.uint8)
        halves: dict[str, Array] = {}
        for index, binning in enumerate(self.layout.binnings):
            column = binning.bins(shard.column(binning.attribute))
            if binning.cross_fitted:
                kind = binning.attribute.varies_by
                if kind not in halves:
                    halves[kind] = self._halves(shard, keys, binning.attribute)
                column = 2 * column + halves[kind]
            for byte in range(first_bytes[index + 1] - first_bytes[index]):
                codes[first_bytes[index] + byte] = column >> 8 if byte else column
        binned = BinnedShard(
            curves=frozen(shard.curves),
            weights=_or_empty(rows.weights, np.float64),
            factors=_or_empty(rows.factors, np.float32),
            steers=rows.steers,
            codes=frozen(codes),
            meter_keys=keys,
            folds=np.empty((2, 0), np.uint8) if self.folds is None else self.folds.of_rows(shard),
            by_meter=np.zeros(len(self.layout.binnings), bool),
        )
        if shard.n_rows < 4 * (len(shard.meter_starts()) - 1):
            return binned
        constant = _constant_within_meters(binned.codes, keys)
        return replace(binned, by_meter=np.logical_and.reduceat(constant, first_bytes[:-1]))

    def _halves(self, shard: Shard, keys: Array, attribute: Attribute) -> Array:
        """Halves that share no meter; or no week, where chance patterns would follow the date."""
        units = keys
        if attribute.varies_by == "date" or (attribute.varies_by == "row" and self.few_meters):
            units = keys if shard.dates is None else week_numbers(shard.dates)
        seed = HALVES_SEED + self.weighing.settings.seed
        return (hash_integers(frozen(units), seed) >> np.uint64(63)).astype(np.uint8)


def _or_empty(values: Array | None, dtype: type[np.generic]) -> Array:
    return frozen(np.empty(0, dtype) if values is None else values.astype(dtype, copy=False))


@kernel
def _constant_within_meters(codes: Array, meter_keys: Array) -> Array:
    constant = np.ones(len(codes), np.bool_)
    for byte in range(len(codes)):
        changes = 0
        for row in range(codes.shape[1] - 1):
            same_meter = meter_keys[row] == meter_keys[row + 1]
            changes += same_meter & (codes[byte, row] != codes[byte, row + 1])
        constant[byte] = changes == 0
    return constant
