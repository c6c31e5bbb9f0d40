"""The third pass: partitions become shards of curves with their attributes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset.calendar import calendar_attributes
from engine.dataset.hashing import hash_text
from engine.dataset.schema import Attribute
from engine.dataset.shard import Shard
from engine.errors import InputError
from engine.ingest import ledger
from engine.ingest.attributes.columns import CURVE, DATE, HOURS, METER, AttributeColumn
from engine.ingest.attributes.joins import AttributeTable
from engine.ingest.attributes.variation import add_variations
from engine.ingest.ledger import Ledger
from engine.ingest.output import ShardOutput
from engine.ingest.parsing.timestamps import HOUR
from engine.ingest.readings.curves import (
    Curves,
    CurveSettings,
    choose_readings,
    make_curves,
    make_intervals,
)
from engine.ingest.readings.spill import Partition, Spills, load
from engine.ingest.results import MeterFlag
from engine.jit import Array

# So many meters are listed for each flag. A sample of as many, by hash, tells what is usual.
MAX_FLAGGED = 100_000


@dataclass
class MeterFlagger:
    # A row a meter: its id and that id's hash, its filled slots, and its mean absolute kW.
    frames: list[pl.DataFrame] = field(default_factory=list)

    def add(self, curves: Curves) -> None:
        firsts = np.flatnonzero(np.diff(curves.meter, prepend=-1))
        sizes = np.abs(curves.kw)
        filled = sizes >= 0
        slots = np.add.reduceat(filled.sum(axis=1), firsts)
        total = np.add.reduceat(sizes.sum(axis=1, where=filled), firsts, dtype=np.float64)
        ids = curves.readings.meters.gather(curves.meter[firsts])
        own = {"meter": ids, "hash": hash_text(ids.to_arrow()), "slots": slots, "kw": total / slots}
        self.merge(MeterFlagger([pl.DataFrame(own)]))

    def merge(self, other: "MeterFlagger") -> None:
        self.frames += other.frames
        if sum(map(len, self.frames)) > 5 * MAX_FLAGGED:
            self.frames = [self._telling()]

    def flags(self) -> list[MeterFlag]:
        meters = self._telling()
        kw, slots = meters["kw"].to_numpy(), meters["slots"].to_numpy()
        usual, fence = kw[:MAX_FLAGGED][kw[:MAX_FLAGGED] > 0], np.inf
        if len(usual) >= 5:
            low, high = np.quantile(usual, (0.25, 0.75))
            # Sizes are judged by their ratios, so that a mix of homes and factories raises no flag.
            fence = high * max(10, (high / low) ** 3)
        few = 0.1 * np.median(slots[:MAX_FLAGGED])
        flags = (
            ("all_zero", "Read zero throughout", kw == 0),
            ("near_empty", "Have under a tenth of the usual readings", slots < few),
            ("extreme", "Use far more than the others", kw > fence),
        )
        return [
            MeterFlag(flag=flag, label=label, meters=ids.sort().head(MAX_FLAGGED).to_list())
            for flag, label, chosen in flags
            if len(ids := meters["meter"].filter(chosen))
        ]

    def _telling(self) -> pl.DataFrame:
        """Keep the sample, followed by the other meters that are most extreme on each scale."""
        scales = (pl.col("hash"), pl.col("slots"), pl.col("kw"), -pl.col("kw"))
        at_an_end = pl.any_horizontal(scale.rank("ordinal") <= MAX_FLAGGED for scale in scales)
        return pl.concat(self.frames).sort("hash").filter(at_an_end)


@dataclass
class BuildResult:
    output: ShardOutput = field(default_factory=ShardOutput)
    ledger: Ledger = field(default_factory=Ledger)
    # The numbers of accepted and estimated readings, and of incomplete curves.
    counts: Counter[str] = field(default_factory=Counter)
    channels_kwh: dict[str, float] = field(default_factory=dict)
    meters: MeterFlagger = field(default_factory=MeterFlagger)

    def add_channels(self, channels_kwh: dict[str, float]) -> None:
        for name, kwh in channels_kwh.items():
            self.channels_kwh[name] = self.channels_kwh.get(name, 0.0) + kwh


@dataclass(frozen=True)
class BuildShards:
    spills: Spills
    folder: str
    settings: CurveSettings
    columns: tuple[AttributeColumn, ...]
    tables: tuple[AttributeTable, ...]
    # The calendar's attributes by their own names. There are none where rows have no date.
    calendar: dict[str, Attribute]
    has_meters: bool
    stage = "Making the curves"

    def start(self) -> BuildResult:
        return BuildResult()

    def add(self, result: BuildResult, part: Partition, /) -> None:
        found = make_intervals(load(self.spills, part), self.settings)
        result.add_channels(choose_readings(found, self.settings.mapping))
        curves, found = make_curves(found, self.settings)
        readings, status = curves.readings, found.line.status
        others = np.flatnonzero(status)
        result.ledger.enter(status[others], readings.places(others), found.kwh[others])
        result.counts["accepted"] += len(status) - len(others)
        result.counts["incomplete"] += int(curves.incomplete.sum())
        if readings.groups["estimated"].any():
            kept = np.isin(status, (ledger.ACCEPTED, ledger.ESTIMATED))
            result.counts["estimated"] += int((readings.of("estimated") & kept).sum())
        if not len(curves.kw):
            return
        result.meters.add(curves)
        result.output.write(self.folder, part.number, self._rows(result.output, curves))

    def merge(self, result: BuildResult, other: BuildResult, /) -> BuildResult:
        result.output.merge(other.output)
        result.ledger.merge(other.ledger)
        result.counts += other.counts
        result.add_channels(other.channels_kwh)
        result.meters.merge(other.meters)
        return result

    def _rows(self, output: ShardOutput, curves: Curves) -> Shard:
        mapping, ids = self.settings.mapping, curves.readings.meters
        frame = pl.DataFrame({METER: ids.gather(curves.meter)})
        if self.calendar:
            frame = frame.with_columns(pl.Series(DATE, curves.dates))
        frame = frame.hstack(list(_own_attributes(curves, self.columns)))
        frame = output.join(frame, self.tables)
        weights = self._weights(frame) if mapping.weight else None
        names = [name for name in frame.columns if name not in (METER, DATE, mapping.weight)]
        add_variations(output.variations, frame, names)
        columns = {name: frame[name].to_arrow() for name in names}
        if self.calendar:
            made, _ = calendar_attributes(
                curves.dates, self.settings.holidays, self.settings.clocks.southern, mapping.period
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
        name = self.settings.mapping.weight or ""
        weights = frame[name].to_numpy()
        if len(bad := np.flatnonzero(~(weights >= 0))):
            meter = frame[METER][int(bad[0])]
            raise InputError(f"The weight {name!r} of meter {meter!r} is missing or negative.")
        return weights


def _own_attributes(curves: Curves, columns: Sequence[AttributeColumn]) -> Iterator[pl.Series]:
    """Condense the other columns of the readings to one value for each curve."""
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
