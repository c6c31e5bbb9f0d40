"""Reach folders on a local disk or in an object store through one interface."""

import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from engine.dataset.columns import contiguous
from engine.jit import Array


def absolute(location: str | Path) -> str:
    """A URI as it is; a local path in a form that other processes can open."""
    return str(location).rstrip("/") if is_remote(location) else str(Path(location).absolute())


def is_remote(location: str | Path) -> bool:
    return "://" in str(location)


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    if is_remote(location):
        filesystem, path = fs.FileSystem.from_uri(location)
        return filesystem, path
    return fs.LocalFileSystem(use_mmap=True), location


def make_folder(location: str) -> str:
    """Open to its owner alone. Object stores need no folders."""
    if not is_remote(location):
        Path(location).mkdir(mode=0o700, parents=True)
    return location


def remove_folder(location: str) -> None:
    filesystem, path = resolve(location)
    with suppress(FileNotFoundError):
        filesystem.delete_dir(path)


def new_table(folder: str) -> str:
    """A name that no other process, and no rerun of this task, will write to."""
    return f"{folder}/{uuid.uuid4().hex}.arrow"


def read_table(location: str) -> pa.Table:
    """An Arrow IPC file, mapped into memory where it is local."""
    filesystem, path = resolve(location)
    with filesystem.open_input_file(path) as source:
        return pa.ipc.open_file(source).read_all()


def write_table(location: str, table: pa.Table) -> None:
    filesystem, path = resolve(location)
    with filesystem.open_output_stream(path) as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def matrix_column(matrix: Array) -> pa.Array:
    """A NumPy matrix as a fixed-size list a row, which maps back as one contiguous block."""
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> Array:
    matrix: Array = contiguous(column).flatten().to_numpy().reshape(-1, column.type.list_size)
    return matrix
