"""One segment for each meter: the one that holds most of its rows."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.jit import Array

# So many blocks' sums are kept before they are added up, which bounds memory by the meters.
WAITING_BLOCKS = 16


@dataclass(frozen=True, eq=False)
class SegmentedRows:
    keys: list[pl.Series]
    segments: Array
    # (rows, classes): the probability of each class. It has no columns for a curve tree.
    mixes: Array
    # Where a row stands for a meter: the share of the meter's rows that are in its segment.
    shares: Array | None = None
    habits: list[pl.Series] = field(default_factory=list)


@dataclass
class MeterTally:
    """Adds up rows whose first key is the meter, wherever in a table they stand."""

    name: str = ""
    _sums: list[pl.DataFrame] = field(default_factory=list)

    def add(self, rows: SegmentedRows) -> None:
        self.name = rows.keys[0].name
        columns = {"meter": rows.keys[0], "segment": rows.segments}
        columns["rows"] = np.ones(len(rows.segments), np.int64)
        columns |= {f"class {at}": mix for at, mix in enumerate(rows.mixes.T)}
        self._sums.append(_summed([pl.DataFrame(columns)]))
        if len(self._sums) > WAITING_BLOCKS:
            self._sums = [_summed(self._sums)]

    def meters(self) -> SegmentedRows:
        """In the order in which they first appear. In a tie, a meter's earlier segment wins."""
        rows = pl.col("rows")
        found = (
            _summed(self._sums)
            .group_by("meter", maintain_order=True)
            .agg(
                pl.col("segment").get(rows.arg_max()),
                (rows.max() / rows.sum()).alias("share"),
                pl.col("^class .*$").sum() / rows.sum(),
            )
        )
        mixes = found.drop("meter", "segment", "share").to_numpy()
        return SegmentedRows(
            [found["meter"].rename(self.name)],
            found["segment"].to_numpy(),
            mixes.reshape(len(found), mixes.shape[1]),
            found["share"].to_numpy(),
        )


def _summed(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames).group_by("meter", "segment", maintain_order=True).sum()
