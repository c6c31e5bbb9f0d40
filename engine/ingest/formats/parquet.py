"""Read Parquet's rows in the types that the import expects."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from engine.dataset import files

# Arrow can neither take nor filter the rows of a view.
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


@contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    # In nanoseconds, an INT96 stamp in the year 9999 would wrap around to a plausible date.
    with (
        files.open_for_arrow(path) as stream,
        pq.ParquetFile(stream, coerce_int96_timestamp_unit="us") as file,
    ):
        yield file


def read_batches(file: pq.ParquetFile, rows: int, group: int | None = None) -> Iterator[pa.Table]:
    """Read one row group, or all, so many rows at a time."""
    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}

    def plain(name: str, column: pa.Array) -> pa.Array:
        if name in int96:
            # Spark, Hive and Impala write instants this way, and record no zone.
            return column.cast(pa.timestamp("us", column.type.tz or "UTC"))
        return column.cast(_UNVIEWED[column.type.id]) if column.type.id in _UNVIEWED else column

    for batch in file.iter_batches(rows, None if group is None else [group], use_threads=False):
        names = batch.schema.names
        yield pa.table(list(map(plain, names, batch.columns)), names)
