"""The demo's homes as the files that a utility would hold, for trying an import."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from engine.dataset.shard import Shard
from engine.errors import InputError
from engine.simulate.households import HOME_ATTRIBUTES, SUNSHINE, TEMPERATURE, simulate_households

ZONE = "Europe/London"
NEW_CUSTOMERS = 10


def write_sample_files(folder: Path, n_homes: int, n_days: int = 365) -> list[Path]:
    """Hourly readings, the homes, the weather and some new customers, as CSV in a new folder."""
    if folder.exists():
        raise InputError(f"{folder} exists already. Name a new folder for the sample files.")
    with TemporaryDirectory() as scratch:
        dataset = simulate_households(Path(scratch, "homes"), n_homes=n_homes, n_days=n_days)
        # Nothing may still map the shards at the end, or Windows could not remove them.
        return _write_tables(folder, pl.concat(_days(shard.load()) for shard in dataset.shards))


def _write_tables(folder: Path, days: pl.DataFrame) -> list[Path]:
    described = [attribute.name for attribute in HOME_ATTRIBUTES.values()]
    homes = days.unique("meter", maintain_order=True).select("meter", *described).fill_nan(None)
    weather = days.unique("date").sort("date").select("date", TEMPERATURE.name, SUNSHINE.name)
    tables = {
        "readings.csv": _readings(days),
        "homes.csv": homes,
        "weather.csv": weather,
        "new-customers.csv": homes.head(NEW_CUSTOMERS).with_columns(
            pl.col("meter").str.replace("home", "new"),
            (2500 + 500 * pl.int_range(pl.len())).alias("annual kWh"),
        ),
    }
    folder.mkdir(parents=True)
    for name, table in tables.items():
        table.write_csv(folder / name, datetime_format="%Y-%m-%d %H:%M")
    return [folder / name for name in tables]


def _days(shard: Shard) -> pl.DataFrame:
    assert shard.curves is not None
    hourly = shard.curves.reshape(shard.n_rows, 24, -1).mean(axis=2, dtype=np.float64)
    return pl.DataFrame(shard.attributes).with_columns(
        meter=pl.Series(shard.meters).cast(pl.String),
        date=pl.Series(shard.dates),
        kWh=pl.Series(hourly.round(3)),
    )


def _readings(days: pl.DataFrame) -> pl.DataFrame:
    hours = pl.duration(hours=pl.int_range(pl.len()) % 24)
    time = pl.col("date").cast(pl.Datetime) + hours
    on_the_clock = pl.col("time").dt.replace_time_zone(
        ZONE, ambiguous="earliest", non_existent="null"
    )
    return (
        days.select("meter", "date", "kWh")
        .explode("kWh")
        .select("meter", time.alias("time"), "kWh")
        .filter(pl.col("kWh").is_not_nan(), on_the_clock.is_not_null())
    )
