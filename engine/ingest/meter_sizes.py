"""Flag the meters that stand out, while keeping figures on only so many of them."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.dataset.hashing import hash_text
from engine.ingest.curves import Curves
from engine.ingest.results import Flag

# Of each flag. What is usual is judged from as many meters, drawn by their ids.
MAX_FLAGGED = 100_000


@dataclass
class MeterSizes:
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
        self.merge(MeterSizes([pl.DataFrame(own)]))

    def merge(self, other: "MeterSizes") -> None:
        self.frames += other.frames
        if sum(map(len, self.frames)) > 5 * MAX_FLAGGED:
            self.frames = [self._telling()]

    def flags(self) -> list[Flag]:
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
            Flag(flag=flag, label=label, meters=ids.sort().head(MAX_FLAGGED).to_list())
            for flag, label, chosen in flags
            if len(ids := meters["meter"].filter(chosen))
        ]

    def _telling(self) -> pl.DataFrame:
        """The sample, and then the other meters at the ends of each scale."""
        scales = (pl.col("hash"), pl.col("slots"), pl.col("kw"), -pl.col("kw"))
        at_an_end = pl.any_horizontal(scale.rank("ordinal") <= MAX_FLAGGED for scale in scales)
        return pl.concat(self.frames).sort("hash").filter(at_an_end)
