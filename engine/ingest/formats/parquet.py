"""Read Parquet's rows in the types that the import expects."""

from bisect import bisect_left
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from engine.dataset import files

# A column of text that takes no more than this for each row has few distinct values.
BYTES_A_CODE = 3
# Arrow can neither take nor filter the rows of a view.
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


@contextmanager
def open_parquet(path: str, plain: Container[str] = ()) -> Iterator[pq.ParquetFile]:
    """Given `plain`, other columns of a few texts stay dictionary-encoded, as they are stored."""
    with files.open_for_arrow(path) as stream:
        # In nanoseconds, an INT96 stamp in the year 9999 would wrap around to a plausible date.
        opened = partial(
            pq.ParquetFile,
            stream,
            pre_buffer=files.is_remote(path),
            coerce_int96_timestamp_unit="us",
        )
        file = opened()
        if plain and (coded := list(_of_few_texts(file.metadata, plain))):
            file = opened(metadata=file.metadata, read_dictionary=coded)
        yield file


def _leaves(metadata: pq.FileMetaData) -> pq.ParquetSchema:
    # `metadata.schema` makes a cycle, which would keep each piece's copy of the footer in memory.
    return pq.ParquetSchema(metadata)


def _of_few_texts(metadata: pq.FileMetaData, plain: Container[str]) -> Iterator[int]:
    """Each batch brings its row group's whole dictionary, so that must be small."""
    for at, column in enumerate(_leaves(metadata)):
        is_text = column.physical_type == "BYTE_ARRAY" and column.path == column.name
        if is_text and column.name not in plain:
            chunk = metadata.row_group(0).column(at)
            if chunk.total_uncompressed_size <= BYTES_A_CODE * chunk.num_values:
                yield at


def row_bounds(metadata: pq.FileMetaData) -> list[int]:
    """The first row of each row group, and lastly the number of rows."""
    sizes = (metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
    return list(accumulate(sizes, initial=0))


def read_batches(
    file: pq.ParquetFile, rows: int, span: tuple[int, int] | None = None
) -> Iterator[list[pa.Array]]:
    """Read the columns of a range of whole row groups, or of all, so many rows at a time."""
    int96 = {column.path for column in _leaves(file.metadata) if column.physical_type == "INT96"}

    def plain(name: str, column: pa.Array) -> pa.Array:
        if name in int96:
            # Spark, Hive and Impala write instants this way, and record no zone.
            return column.cast(pa.timestamp("us", column.type.tz or "UTC"))
        return column.cast(_UNVIEWED[column.type.id]) if column.type.id in _UNVIEWED else column

    bounds = row_bounds(file.metadata)
    groups = span and range(*(bisect_left(bounds, row) for row in span))
    for batch in file.iter_batches(rows, groups, use_threads=False):
        yield list(map(plain, batch.schema.names, batch.columns))
