"""Give curves their attributes: the readings' other columns, the tables' and the calendar's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from engine.dataset.calendar import calendar_attributes
from engine.dataset.schema import Attribute
from engine.dataset.shard import Shard
from engine.errors import InputError
from engine.ingest.attributes.columns import CURVE, DATE, HOURS, METER, AttributeColumn
from engine.ingest.attributes.joins import AttributeTable
from engine.ingest.attributes.variation import add_variations
from engine.ingest.output import ShardOutput
from engine.ingest.parsing.timestamps import HOUR
from engine.ingest.readings.curves import Curves, CurveSettings
from engine.jit import Array


@dataclass(frozen=True)
class RowAttributes:
    """Its frames have a row for each curve: METER, DATE if there is one, and attributes."""

    settings: CurveSettings
    columns: tuple[AttributeColumn, ...]
    tables: tuple[AttributeTable, ...]
    # The calendar's attributes by their own names. There are none where rows have no date.
    calendar: dict[str, Attribute]
    has_meters: bool

    def own(self, curves: Curves) -> pl.DataFrame:
        """The frame of the attributes that come with the readings."""
        frame = pl.DataFrame({METER: curves.readings.meters.gather(curves.meter)})
        if self.calendar:
            frame = frame.with_columns(pl.Series(DATE, curves.dates))
        return frame.hstack(list(self._condensed(curves)))

    def own_stored(self, rows: Shard) -> pl.DataFrame:
        """The same frame, from rows that have been made before."""
        columns = {METER: pl.Series(rows.meters), DATE: pl.Series(rows.dates)}
        for name in (made.name for column in self.columns for made in column.summaries()):
            is_weight = name == self.settings.mapping.weight
            columns[name] = pl.Series(rows.weights if is_weight else rows.attributes[name])
        return pl.DataFrame(columns).with_columns(pl.col(pl.Categorical).cast(pl.String))

    def joined(self, own: pl.DataFrame) -> pl.DataFrame:
        return ShardOutput().join(own, self.tables)

    def noted(self, own: pl.DataFrame, output: ShardOutput) -> pl.DataFrame:
        """Join the tables, and note in `output` what they lack and how the attributes vary."""
        frame = output.join(own, self.tables)
        add_variations(output.variations, frame, self._names(frame))
        name = self.settings.mapping.weight
        if name and len(bad := np.flatnonzero(~(frame[name].to_numpy() >= 0))):
            meter = frame[METER][int(bad[0])]
            raise InputError(f"The weight {name!r} of meter {meter!r} is missing or negative.")
        return frame

    def rows(self, curves: Curves, frame: pl.DataFrame, at: Array | slice = slice(None)) -> Shard:
        """The curves `at` these positions, with the attributes in `frame`."""
        ids = curves.readings.meters.to_arrow()
        meters = pa.DictionaryArray.from_arrays(curves.meter[at].astype(np.int32), ids)
        bare = Shard(
            n_rows=len(frame),
            attributes=pa.table({}),
            curves=curves.kw[at],
            meters=meters if self.has_meters else None,
            dates=curves.dates[at] if self.calendar else None,
            energy_kwh=curves.energy_kwh[at],
        )
        return self._described(bare, frame)

    def restated(self, rows: Shard) -> Shard:
        return self._described(rows, self.joined(self.own_stored(rows)))

    def _names(self, frame: pl.DataFrame) -> list[str]:
        others = (METER, DATE, self.settings.mapping.weight)
        return [name for name in frame.columns if name not in others]

    def _described(self, rows: Shard, frame: pl.DataFrame) -> Shard:
        settings, mapping = self.settings, self.settings.mapping
        columns = {name: frame[name].to_arrow() for name in self._names(frame)}
        if rows.dates is not None:
            made, _ = calendar_attributes(
                rows.dates, settings.holidays, settings.clocks.southern, mapping.period
            )
            columns |= {attribute.name: made[name] for name, attribute in self.calendar.items()}
        weights = frame[mapping.weight].to_numpy() if mapping.weight else None
        return replace(rows, attributes=pa.table(columns), weights=weights)

    def _condensed(self, curves: Curves) -> Iterator[pl.Series]:
        """Condense the other columns of the readings to one value for each curve."""
        if not self.columns:
            return
        used = np.flatnonzero(curves.curve >= 0)
        curve, seconds = curves.curve[used], curves.seconds[used]
        opens_curve = np.diff(curve, prepend=-1) != 0
        every = pl.DataFrame({CURVE: np.arange(len(curves.kw), dtype=np.int32)})
        for column in self.columns:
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
