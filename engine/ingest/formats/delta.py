"""Read a Delta table by its log, which tells its current rows from deleted and replaced ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from engine.dataset import files
from engine.errors import InputError

if TYPE_CHECKING:
    from deltalake import DeltaTable


def current_files(location: str, name: str) -> tuple[list[str], bool]:
    """List the latest version's files, and say whether they can be read without the log.

    They cannot if the log marks rows in them as deleted, or alone has their columns' names.
    """
    with _opened(location, name) as table:
        paths = [unquote(path) for path in table.get_add_actions()["path"].to_pylist()]
        metadata, features = table.metadata(), table.protocol().reader_features or []
        is_mapped = metadata.configuration.get("delta.columnMapping.mode", "none") != "none"
        has_vectors = "deletionVectors" in features and any(
            batch.num_rows for batch in table.deletion_vectors()
        )
    in_folders = all(
        f"{column}=" in path for column in metadata.partition_columns for path in paths
    )
    return paths, in_folders and not is_mapped and not has_vectors


def copy_rows(location: str, name: str, path: str, sample: bool) -> None:
    """Write the table's current rows, or only a sample's first batch, as one Parquet file."""
    with _opened(location, name) as table, files.create_file(path) as file:
        batches = pa.RecordBatchReader.from_stream(table.scan())
        with pq.ParquetWriter(file, batches.schema) as writer:
            for rows in _gathered(batches, 1 if sample else 500_000):
                writer.write_table(rows)
                if sample:
                    break


def _gathered(batches: pa.RecordBatchReader, rows: int) -> Iterator[pa.Table]:
    """Join small batches, since each becomes a row group and so a piece of work."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= rows:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)


@contextmanager
def _opened(location: str, name: str) -> Iterator["DeltaTable"]:
    # Few imports need this large package.
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    endpoint = files.s3_endpoint() if files.is_remote(location) else None
    options = {"endpoint_url": endpoint, "allow_http": "true"} if endpoint else None
    try:
        yield DeltaTable(location, storage_options=options)
    except DeltaError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The Delta log of {name} cannot be read: {cause}") from error
