"""A year of half-hourly readings from homes, as the files that a utility would hand over.

`python -m benchmarks._homes FOLDER [HOMES]` writes one copy.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from engine.jit import Array

HOMES, DAYS, SLOTS = 3000, 365, 48
HOMES_A_BATCH = 100
FIRST_DAY = np.datetime64("2023-01-01")


def meters(homes: int) -> pl.DataFrame:
    """A row for each home. A home is the same however many there are."""
    heating, tariff, people, area = np.random.default_rng(1).random((homes, 4)).T
    kinds = pl.Series(["gas", "gas", "gas", "heat pump", "storage heaters"])
    return pl.DataFrame(
        {
            "meter": [f"MAC{number:06}" for number in range(homes)],
            "heating": kinds.gather((heating * len(kinds)).astype(int)),
            "tariff": np.where(tariff < 0.3, "time of use", "flat"),
            "occupants": 1 + (5 * people**1.5).astype(int),
            "floor_area": (40 + 30 * people + 150 * area**2).round(),
        }
    )


def weather() -> pl.DataFrame:
    day = np.arange(DAYS)
    spells = np.convolve(np.random.default_rng(2).normal(0, 1.5, DAYS), np.ones(4), "same")
    temperature = 10 - 8 * np.cos(2 * np.pi * (day - 15) / DAYS) + spells
    return pl.DataFrame({"date": FIRST_DAY + day, "temperature": temperature.round(1)})


def _around(hour: float | Array, width: float) -> Array:
    return np.exp(-(((np.arange(SLOTS) / 2 - hour) / width) ** 2))


def _kwh(number: int, home: dict, cold: Array, is_weekend: Array) -> Array:
    """One home's days by slots: habits that follow its attributes, its own quirks, and noise."""
    random = np.random.default_rng([3, number])
    late = random.normal(0, 0.7)
    evening = _around(18.5 + late + 3 * (home["tariff"] == "time of use"), 2.5)
    mornings = 0.5 * _around(7.5 + late, 1.2), 0.7 * _around(11 + late, 3.5)
    living = (0.25 + 0.13 * home["occupants"]) * (evening + np.take(mornings, is_weekend, axis=0))
    heating = {
        "gas": 0.02 * evening,
        "heat pump": 0.5 + 0.5 * _around(7, 3) + 0.5 * _around(18, 4),
        "storage heaters": 3.5 * _around(3, 2.5),
    }[home["heating"]]
    kw = 0.12 + living * random.gamma(2, 0.5, (DAYS, SLOTS))
    kw += cold[:, None] * home["floor_area"] / 1200 * heating
    return (kw * random.lognormal(0, 0.25) * random.lognormal(0, 0.15, (DAYS, 1)) / 2).round(3)


def readings(homes: int, batch: int = HOMES_A_BATCH) -> Iterator[pl.DataFrame]:
    """A row for each reading, by meter and then by time, so many homes at a time."""
    days = weather()
    cold = (15 - days["temperature"].to_numpy()).clip(0)
    is_weekend = (days["date"].dt.weekday() > 5).to_numpy().astype(int)
    times = FIRST_DAY.astype("datetime64[us]") + np.arange(DAYS * SLOTS) * np.timedelta64(30, "m")
    for first, some in zip(range(0, homes, batch), meters(homes).iter_slices(batch), strict=True):
        rows = enumerate(some.iter_rows(named=True), first)
        yield pl.DataFrame(
            {
                "meter": some["meter"].gather(np.arange(len(some)).repeat(len(times))),
                "time": np.tile(times, len(some)),
                "kwh": np.ravel([_kwh(number, home, cold, is_weekend) for number, home in rows]),
            }
        )


def write_readings(path: Path, batches: Iterator[pl.DataFrame]) -> float:
    """Write Parquet or CSV, as the name says. Return the kWh."""
    kwh, writer = 0.0, None
    with path.open("wb") as file:
        for batch in batches:
            if path.suffix == ".csv":
                batch.write_csv(file, include_header=not kwh, datetime_format="%F %T")
            else:
                table = batch.to_arrow()
                writer = writer or pq.ParquetWriter(file, table.schema, store_schema=False)
                writer.write_table(table)
            kwh += batch["kwh"].sum()
        if writer:
            writer.close()
    return kwh


def write_tables(folder: Path, homes: int) -> list[str]:
    """Write the two tables of attributes. Return the options that import them."""
    meters(homes).write_csv(folder / "meters.csv")
    weather().write_csv(folder / "weather.csv")
    return [f"--attributes={folder / name}" for name in ("meters.csv", "weather.csv")]


def main(folder: str, homes: int | str = HOMES) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_tables(Path(folder), int(homes))
    for name in ("readings.parquet", "readings.csv"):
        write_readings(Path(folder, name), readings(int(homes)))


if __name__ == "__main__":
    main(*sys.argv[1:])
