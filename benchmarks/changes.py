"""Planted changes in real load, the length of the list without any, and time on many meters."""

import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from benchmarks._planted_changes import DAYS, Planting, by_meter_and_day, write_meters
from benchmarks._real_data import import_real
from benchmarks._timing import best_of, verdict
from engine.analysis.changes.ranking import MeterChange
from engine.dataset import Dataset, DatasetWriter
from engine.jit import Array
from engine.reports.analyses import ChangedMeters
from engine.reports.analyses.study import Study
from engine.simulate import household_load
from engine.simulate.households import FIRST_DATE, simulate_households

SEEDS, TOP, SPAN, MANY = range(10), 60, 56 + DAYS, 100_000
# Week 44 of the Swiss homes, and the first day of the buildings.
SWISS_FIRST, UK_FIRST = np.datetime64("2018-10-29"), np.datetime64("2014-12-01")
PLANTINGS = {
    "7 kW at night, 4 kW of solar, 40%": Planting(),
    "5 kW at 19:15, 3 kW, 50%": Planting(5, 19.25, 2.5, 8, "new evening block", 3, 9, 0.5, 12),
    "3 kW at 13:00, 1.5 kW, 70%": Planting(3, 13, 3, 12, "new daytime block", 1.5, 7.5, 0.7, 17),
}


def changes_in(kw: Array, first: np.datetime64) -> list[MeterChange]:
    """In the last three weeks."""
    with tempfile.TemporaryDirectory() as folder:
        study = Study.without_tree(write_meters(Path(folder, "data"), kw, first))
        return study.result(ChangedMeters())["changes"]


def planted(name: str, kw: Array, first: np.datetime64, in_proportion: bool) -> None:
    print(f"{name}: 40 planted among {len(kw)}, mean of {len(SEEDS)} seeds")
    for label, planting in PLANTINGS.items():
        found = right = 0
        for seed in SEEDS:
            changed, causes = planting.plant(kw, seed, in_proportion)
            top = changes_in(changed, first)[:TOP]
            found += sum(row["meter"] in causes for row in top)
            right += sum(causes.get(row["meter"]) == row["cause"] for row in top)
        mean, share = found / len(SEEDS), right / found
        has_target = planting == Planting() and not in_proportion
        target = verdict(mean >= 35 and share >= 0.75, "35 and 75%") * has_target
        print(f"  {label:36}{mean:.1f} in the top {TOP}, {share:.0%} with the right cause {target}")


def unplanted(name: str, kw: Array, first: np.datetime64) -> None:
    starts = range(0, max(1, kw.shape[1] - SPAN), 56)
    lengths = [len(changes_in(kw[:, day : day + SPAN], first + day)) for day in starts]
    print(f"  {name:36}{', '.join(map(str, lengths))} of {len(kw)}")


def many_meters(out: Path, homes: Dataset, n_meters: int) -> Dataset:
    """The homes over and over, each time under other ids and with other noise."""
    random = np.random.default_rng(0)
    with DatasetWriter(out) as writer:
        for copy in range(n_meters // homes.n_meters):
            for shard in (source.load() for source in homes.shards):
                assert shard.curves is not None
                assert shard.meters is not None
                names = [f"{copy}-{name}" for name in shard.meters.dictionary.to_pylist()]
                ids = pa.DictionaryArray.from_arrays(shard.meters.indices, names)
                noise = 0.9 + 0.2 * random.random(shard.curves.shape, np.float32)
                writer.add(replace(shard, meters=ids, curves=shard.curves * noise))
        return writer.publish(homes.schema)


def timed(folder: Path) -> None:
    simulated = simulate_households(folder / "few", n_homes=1000, n_days=SPAN)
    homes = write_meters(folder / "homes", by_meter_and_day(simulated), str(FIRST_DATE))
    print(f"Time and memory, on {SPAN} days of 48 points")
    for n_meters in (MANY // 10, MANY):
        study = Study.without_tree(many_meters(folder / str(n_meters), homes, n_meters))
        seconds, found = best_of(1, lambda: ChangedMeters().run(study))  # noqa: B023
        tracemalloc.start()
        ChangedMeters().run(study)
        megabytes = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        listed = len(found["changes"])
        print(f"  {n_meters:,} meters: {seconds:.1f} s, {megabytes:.0f} MB, {listed:,} listed")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, first = Path(name), np.datetime64(FIRST_DATE)
        swiss, uk = (
            by_meter_and_day(import_real(each, folder / each))
            for each in ("swiss-homes", "uk-buildings")
        )
        planted("swiss-homes", swiss, SWISS_FIRST, in_proportion=False)
        planted("uk-buildings, in autumn", uk[:, 266 : 266 + SPAN], UK_FIRST + 266, True)
        print("The length of the list with nothing planted, at dates eight weeks apart")
        unplanted("swiss-homes", swiss, SWISS_FIRST)
        unplanted("uk-buildings", uk, UK_FIRST)
        homes = simulate_households(folder / "away", seed=2)
        unplanted("simulated, with absences and gaps", by_meter_and_day(homes), first)
        with patch.object(household_load, "random_runs", lambda n, **_: np.zeros(n, bool)):
            homes = simulate_households(folder / "steady", seed=2)
        unplanted("simulated, with no change at all", by_meter_and_day(homes), first)
        timed(folder)


if __name__ == "__main__":
    main()
