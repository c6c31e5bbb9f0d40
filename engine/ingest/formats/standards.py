"""The table that files in a metering standard are converted to, with a row for each reading."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pyarrow.parquet as pq

from engine.dataset import files
from engine.ingest.parsing import vocabulary

ROWS_A_GROUP = 500_000
# A register's name starts with one of these words.
DIRECTIONS = {
    "import": vocabulary.IMPORT,
    "export": vocabulary.EXPORT,
    "net": vocabulary.NET,
    "other": vocabulary.REACTIVE,
}
COLUMNS = {
    "meter": pl.String,
    # The interval's start as text, with its offset from UTC if the file gives one.
    "start": pl.String,
    "seconds": pl.Int64,
    # A meter's registers of one direction are added up.
    "register": pl.String,
    "unit": pl.String,
    # An estimate has a letter that `vocabulary.ESTIMATED` knows, such as E.
    "quality": pl.String,
    # Where a register has several readings of one time, the highest rank and then version wins.
    "rank": pl.Int16,
    "version": pl.Int64,
    "value": pl.String,
    # The place in the original file, for messages.
    "line": pl.Int64,
}


def write_readings(frames: Iterable[pl.DataFrame], path: str) -> None:
    schema = pl.DataFrame(schema=COLUMNS).to_arrow().schema
    with files.create_file(path) as file, pq.ParquetWriter(file, schema) as writer:
        for frame in frames:
            columns = (pl.col(name).cast(kind) for name, kind in COLUMNS.items())
            writer.write_table(frame.select(columns).to_arrow(), ROWS_A_GROUP)


def without_restated(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep each meter's best `tier` in each direction, and make the others another channel.

    A meter's energy may come again as power, as register readings, or split by phase or tariff.
    """
    register, tier = pl.col("register"), pl.col("tier")
    is_best = tier == tier.max().over("meter", register.str.extract(r"^(\w+)"))
    return frame.with_columns(
        register=pl.when(is_best).then(register).otherwise("other " + register)
    )


def version_at(text: str) -> int:
    """Turn an ISO time of revision into a version, which is 0 if there is none."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
    return 0
