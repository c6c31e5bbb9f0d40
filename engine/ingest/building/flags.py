"""Meters that an analyst may want to leave out: empty, nearly empty or extreme."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.dataset.hashing import hash_text
from engine.ingest.results import MeterFlag

# So many meters are listed for each flag. A sample of as many, by hash, tells what is usual.
MAX_FLAGGED = 100_000


@dataclass
class MeterFlagger:
    # A row a meter: its id and that id's hash, its filled slots, and its mean absolute kW.
    frames: list[pl.DataFrame] = field(default_factory=list)

    def add(self, meters: pl.DataFrame) -> None:
        """Takes rows of the dataset's table of meters."""
        meters = meters.filter(pl.col("curves") > 0)
        # What additions have added and taken away again need not leave exactly zero.
        kw = pl.col("sum_kw") / pl.col("slots") * (pl.col("loaded_curves") > 0)
        hashes = pl.Series("hash", hash_text(meters["meter"].to_arrow()))
        self.merge(MeterFlagger([meters.select("meter", "slots", kw=kw).with_columns(hashes)]))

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
