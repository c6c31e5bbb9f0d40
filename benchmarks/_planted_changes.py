"""Changes of known cause, planted in the last days of some meters' load."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.dataset import Dataset, DatasetWriter, Schema, Shard
from engine.jit import Array

DAYS, EACH = 21, 10
# The sizes are for homes of this mean load. In larger buildings they grow with each one's own.
HOME_KW = 1.6


@dataclass(frozen=True)
class Planting:
    car_kw: float = 7
    car_from: float = 0.5
    car_hours: float = 3
    car_days: int = 9
    car_cause: str = "new night block"
    solar_kw: float = 4
    solar_from: float = 8
    reads: float = 0.4
    zero_from: int = 7

    def plant(
        self, kw: Array, seed: int, in_proportion: bool = False
    ) -> tuple[Array, dict[str, str]]:
        """`kw` is by meter, day and slot. Gives a changed copy, and the cause of each meter."""
        random, kw, means = np.random.default_rng(seed), kw.copy(), np.nanmean(kw, axis=(1, 2))
        large = np.flatnonzero(means > np.median(means) / 4)
        cars, roofs, low, stopped = chosen = random.choice(large, (4, EACH), replace=False)
        sizes = means / HOME_KW if in_proportion else np.ones(len(kw))
        hours, late = (np.arange(kw.shape[2]) + 0.5) * 24 / kw.shape[2], kw[:, -DAYS:]
        for meter in cars:
            block = self.car_kw * ((hours - self.car_from) % 24 < self.car_hours)
            late[meter, random.choice(DAYS, self.car_days, replace=False)] += sizes[meter] * block
        for meter in roofs:
            sun = self.solar_kw * np.sin(np.pi * ((hours - self.solar_from) / 8).clip(0, 1))
            late[meter] -= sizes[meter] * sun * random.uniform(0.3, 1, (DAYS, 1))
            late[meter] = late[meter].clip(min=0)
        late[low] *= self.reads
        late[stopped, self.zero_from :] = 0
        causes = self.car_cause, "midday dip", "reads low", "stopped"
        return kw, {f"m{m}": cause for cause, own in zip(causes, chosen, strict=True) for m in own}


def by_meter_and_day(dataset: Dataset) -> Array:
    """Without dates, each meter's rows are taken to be the same days, in order."""
    parts = []
    for shard in (source.load() for source in dataset.shards):
        assert shard.curves is not None
        meters = shard.meter_numbers()
        if shard.dates is None:
            week, day = (shard.attributes[name].to_numpy() for name in ("week", "day_of_week"))
            days = (7 * (week - week.min()) + day - 1).astype(int)
            n_days = days.max() + 1
        else:
            ends = np.array([dataset.first_date, dataset.last_date], "datetime64[D]")
            days, n_days = (shard.dates - ends[0]).astype(int), np.ptp(ends).astype(int) + 1
        parts.append(np.full((meters[-1] + 1, n_days, dataset.schema.points), np.nan, np.float32))
        parts[-1][meters, days] = shard.curves
    return np.concatenate(parts)


def write_meters(out: Path, kw: Array, first: str | np.datetime64) -> Dataset:
    """The meters are named m0, m1 and so on. A day without a reading has no row."""
    with DatasetWriter(out) as writer:
        meters, days = np.nonzero(~np.isnan(kw).all(axis=2))
        ids = pa.DictionaryArray.from_arrays(
            meters.astype(np.int32), [f"m{m}" for m in range(len(kw))]
        )
        writer.add(
            Shard(len(days), pa.table({}), kw[meters, days], ids, np.datetime64(first) + days)
        )
        points = kw.shape[2]
        return writer.publish(Schema((), points, 1440 / points, has_meters=True, has_dates=True))
