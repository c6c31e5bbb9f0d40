"""The third pass: partitions become shards of curves with their attributes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset.calendar import calendar_attributes
from engine.dataset.schema import Attribute
from engine.dataset.shard import Shard
from engine.dataset.store import WrittenShard, rows_a_shard
from engine.errors import InputError
from engine.ingest import ledger
from engine.ingest.attributes import CURVE, DATE, HOURS, METER, Column
from engine.ingest.curves import Curves, Recipe, choose_readings, make_curves, make_intervals
from engine.ingest.joins import AttributeTable
from engine.ingest.ledger import EXAMPLES, Ledger
from engine.ingest.partitions import load
from engine.ingest.spill import Partition, Spills
from engine.ingest.spread import Spread
from engine.ingest.stamps import HOUR
from engine.jit import Array


@dataclass
class Built:
    shards: dict[tuple[int, int], WrittenShard] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    # accepted, estimated and incomplete
    counts: Counter[str] = field(default_factory=Counter)
    channels_kwh: dict[str, float] = field(default_factory=dict)
    # A row a meter: its id, its filled slots, and its mean absolute kW.
    meters: list[pl.DataFrame] = field(default_factory=list)
    spreads: dict[str, Spread] = field(default_factory=dict)
    # By table of attributes: the curves that it lacks, and some of their keys.
    unmatched: Counter[int] = field(default_factory=Counter)
    unmatched_keys: dict[int, list[str]] = field(default_factory=dict)

    def add_channels(self, channels_kwh: dict[str, float]) -> None:
        for name, kwh in channels_kwh.items():
            self.channels_kwh[name] = self.channels_kwh.get(name, 0.0) + kwh

    def add_unmatched(self, table: int, curves: int, keys: list[str]) -> None:
        self.unmatched[table] += curves
        self.unmatched_keys[table] = sorted({*self.unmatched_keys.get(table, []), *keys})[:EXAMPLES]


@dataclass(frozen=True)
class BuildShards:
    spills: Spills
    folder: str
    recipe: Recipe
    columns: tuple[Column, ...]
    tables: tuple[AttributeTable, ...]
    # By their name in the calendar; none where rows have no date.
    calendar: dict[str, Attribute]
    has_meters: bool
    stage = "Making the curves"

    def start(self) -> Built:
        return Built()

    def add(self, built: Built, part: Partition, /) -> None:
        found = make_intervals(load(self.spills, part), self.recipe)
        built.add_channels(choose_readings(found, self.recipe.mapping))
        curves, found = make_curves(found, self.recipe)
        readings, status = curves.readings, found.line.status
        others = np.flatnonzero(status)
        built.ledger.enter(status[others], readings.places(others), found.kwh[others])
        built.counts["accepted"] += len(status) - len(others)
        built.counts["incomplete"] += int(curves.incomplete.sum())
        if readings.groups["estimated"].any():
            kept = np.isin(status, (ledger.ACCEPTED, ledger.ESTIMATED))
            built.counts["estimated"] += int((readings.of("estimated") & kept).sum())
        if not len(curves.kw):
            return
        built.meters.append(_meter_sizes(curves))
        rows = self._rows(built, curves)
        size = rows_a_shard(self.recipe.points, rows.attributes.num_columns)
        for number, shard in enumerate(rows.cut(size)):
            location = f"{self.folder}/{part.number:04}-{number:04}.arrow"
            built.shards[part.number, number] = WrittenShard.write(location, shard)

    def merge(self, built: Built, other: Built, /) -> Built:
        built.shards |= other.shards
        built.ledger.merge(other.ledger)
        built.counts += other.counts
        built.add_channels(other.channels_kwh)
        built.meters += other.meters
        for name, spread in other.spreads.items():
            built.spreads.setdefault(name, Spread()).merge(spread)
        for table, keys in other.unmatched_keys.items():
            built.add_unmatched(table, other.unmatched[table], keys)
        return built

    def _rows(self, built: Built, curves: Curves) -> Shard:
        mapping, ids = self.recipe.mapping, curves.readings.meters
        frame = pl.DataFrame({METER: ids.gather(curves.meter)})
        if self.calendar:
            frame = frame.with_columns(pl.Series(DATE, curves.dates))
        frame = frame.hstack(list(_own_attributes(curves, self.columns)))
        for number, table in enumerate(self.tables):
            frame, unmatched = table.join(frame)
            built.add_unmatched(number, len(unmatched), table.examples(unmatched))
        weights = self._weights(frame) if mapping.weight else None
        names = [name for name in frame.columns if name not in (METER, DATE, mapping.weight)]
        for name in names:
            built.spreads.setdefault(name, Spread()).add(frame, name)
        columns = {name: frame[name].to_arrow() for name in names}
        if self.calendar:
            made, _ = calendar_attributes(
                curves.dates, mapping.holidays, self.recipe.clocks.southern, mapping.period
            )
            columns |= {attribute.name: made[name] for name, attribute in self.calendar.items()}
        meters = pa.DictionaryArray.from_arrays(curves.meter.astype(np.int32), ids.to_arrow())
        return Shard(
            n_rows=len(curves.kw),
            attributes=pa.table(columns),
            curves=curves.kw,
            meters=meters if self.has_meters else None,
            dates=curves.dates if self.calendar else None,
            weights=weights,
            energy_kwh=curves.energy_kwh,
        )

    def _weights(self, frame: pl.DataFrame) -> Array:
        name = self.recipe.mapping.weight or ""
        weights = frame[name].to_numpy()
        if len(bad := np.flatnonzero(~(weights >= 0))):
            meter = frame[METER][int(bad[0])]
            raise InputError(f"The weight {name!r} of meter {meter!r} is missing or negative.")
        return weights


def _own_attributes(curves: Curves, columns: Sequence[Column]) -> Iterator[pl.Series]:
    """The other columns of the readings, for each curve."""
    if not columns:
        return
    used = np.flatnonzero(curves.curve >= 0)
    curve, seconds = curves.curve[used], curves.seconds[used]
    opens_curve = np.diff(curve, prepend=-1) != 0
    every = pl.DataFrame({CURVE: np.arange(len(curves.kw), dtype=np.int32)})
    for column in columns:
        cells = curves.readings.extra(column.name)
        firsts = np.flatnonzero(opens_curve | (np.diff(cells.codes[used], prepend=-1) != 0))
        cleaned = column.clean(cells.at(used[firsts]))
        if not column.varies and np.array_equal(curve[firsts], every[CURVE]):
            yield cleaned
            continue
        hours = np.add.reduceat(seconds, firsts) / HOUR
        runs = pl.DataFrame({CURVE: curve[firsts], HOURS: hours}).with_columns(cleaned)
        condensed = column.condense(runs, [CURVE])
        yield from every.join(condensed, CURVE, "left", maintain_order="left").drop(CURVE)


def _meter_sizes(curves: Curves) -> pl.DataFrame:
    firsts = np.flatnonzero(np.diff(curves.meter, prepend=-1))
    sizes = np.abs(curves.kw)
    filled = sizes >= 0
    slots = np.add.reduceat(filled.sum(axis=1), firsts)
    total = np.add.reduceat(sizes.sum(axis=1, where=filled), firsts, dtype=np.float64)
    ids = curves.readings.meters.gather(curves.meter[firsts])
    return pl.DataFrame({"meter": ids, "slots": slots, "kw": total / slots})
