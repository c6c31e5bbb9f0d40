"""Reach folders on a local disk or in an object store through one interface."""

import io
import os
import re
import stat
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow import fs

from engine.dataset.columns import contiguous
from engine.errors import InputError
from engine.jit import Array

# Reads from an object store are buffered, since each one is a request.
REMOTE_BUFFER = 2**16


def absolute(location: str | Path) -> str:
    """A URI as it is; a local path in a form that other processes can open."""
    if str(location).startswith("file:/"):
        location = resolve(str(location))[1]
    return str(location).rstrip("/") if is_remote(location) else str(Path(location).absolute())


def is_remote(location: str | Path) -> bool:
    """Hadoop also writes URIs with one slash, as in `hdfs:/x`. One letter is a Windows drive."""
    return "://" in str(location) or bool(re.match(r"[a-z][a-z0-9+]+:/", str(location)))


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    if not is_remote(location):
        return fs.LocalFileSystem(use_mmap=True), location
    scheme, _, path = location.partition("://")
    try:
        if scheme in ("s3", "s3a"):
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            # A key is taken as it is written: it may hold spaces, `?` and `%`.
            return _s3(path.partition("/")[0], s3_endpoint(), region), path
        filesystem, path = fs.FileSystem.from_uri(location)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{location} cannot be reached: {error}") from error
    return filesystem, path


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@lru_cache(maxsize=32)
def _s3(bucket: str, endpoint: str | None, region: str | None) -> fs.FileSystem:
    """Cached, since a new client looks for credentials and connects all over again."""
    if not endpoint:
        return fs.S3FileSystem(region=fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(region=region or "us-east-1", endpoint_override=endpoint)


def info(location: str) -> fs.FileInfo:
    filesystem, path = resolve(location)
    return filesystem.get_file_info(path)


def is_folder(location: str) -> bool:
    return bool(info(location).type == fs.FileType.Directory)


def list_files(folder: str) -> dict[str, int]:
    """The sizes of all files below a folder, by their path within it, in order."""
    filesystem, path = resolve(folder)
    found = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
    sizes = {each.path[len(path) :].lstrip("/"): each.size for each in found if each.is_file}
    return dict(sorted(sizes.items()))


def open_file(location: str) -> io.BufferedReader:
    if not is_remote(location):
        return Path(location).open("rb")
    return io.BufferedReader(open_for_arrow(location), REMOTE_BUFFER)


def open_for_arrow(location: str) -> pa.NativeFile:
    """Open without mapping into memory, since a user's file may be cut short while it is read."""
    filesystem, path = resolve(location)
    return filesystem.open_input_file(path) if is_remote(location) else pa.OSFile(location)


def create_file(location: str) -> BinaryIO:
    if not is_remote(location):
        return Path(location).open("wb")
    filesystem, path = resolve(location)
    stream: BinaryIO = filesystem.open_output_stream(path, compression=None)
    return stream


@contextmanager
def published(out: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `out` unless the block fails."""
    aside = out.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield aside
        aside.replace(out)
    finally:
        aside.unlink(missing_ok=True)


def make_private_folder(within: str, for_executors: bool = False) -> str:
    """Make a folder with a random name, which others cannot look up in `within`.

    Executors may run as any user, so for them the name is all that guards it.
    """
    location = f"{within}/{uuid.uuid4().hex}"
    if is_remote(within):
        # Object stores need no folders, but one that cannot be used should be refused now.
        resolve(within)
        return location
    Path(within).mkdir(mode=0o700, parents=True, exist_ok=True)
    Path(location).mkdir(mode=0o700)
    if for_executors:
        for folder, others in ((Path(within), 0o011), (Path(location), 0o033)):
            folder.chmod(folder.stat().st_mode | others)
    return location


def open_like_parent(folder: Path) -> None:
    """Let whoever may write beside the folder add files to it, but not replace anyone else's."""
    folder.chmod(folder.stat().st_mode | folder.parent.stat().st_mode & 0o033 | stat.S_ISVTX)


def remove_folder(location: str) -> None:
    filesystem, path = resolve(absolute(location))
    with suppress(FileNotFoundError):
        filesystem.delete_dir(path)


def new_table(folder: str) -> str:
    """A name that no other process, and no rerun of this task, will write to."""
    return f"{folder}/{uuid.uuid4().hex}.arrow"


def read_table(location: str, checksum: int | None = None) -> pa.Table:
    """An Arrow IPC file, mapped into memory where it is local."""
    return pa.ipc.open_file(checked_content(location, checksum)).read_all()


def checked_content(location: str, checksum: int | None) -> pa.Buffer:
    content = _content(location)
    if checksum is not None:
        if is_remote(location):
            found = zlib.crc32(content)
        else:
            status = Path(location).stat()
            found = _local_checksum(location, status.st_size, status.st_mtime_ns, checksum)
        if found != checksum:
            raise pa.ArrowInvalid("its content is not what was written")
    return content


def checksum_of(location: str) -> int:
    return zlib.crc32(_content(location))


@lru_cache(maxsize=2**16)
def _local_checksum(location: str, *version: int) -> int:
    """A fit makes many passes, and only the first need pay for this while the file is unchanged."""
    return checksum_of(location)


def _content(location: str) -> pa.Buffer:
    filesystem, path = resolve(location)
    with filesystem.open_input_file(path) as source:
        return source.read_buffer()


def read_rows(location: str, rows: range, batch_rows: int) -> pa.Table:
    """Some rows of a table that was written with `batch_rows`, without fetching the others."""
    filesystem, path = resolve(location)
    numbers = range(rows.start // batch_rows, (rows.stop - 1) // batch_rows + 1)
    with filesystem.open_input_file(path) as source:
        table = pa.Table.from_batches(map(pa.ipc.open_file(source).get_batch, numbers))
    return table.slice(rows.start % batch_rows, len(rows))


def write_table(location: str, table: pa.Table, batch_rows: int | None = None) -> None:
    filesystem, path = resolve(location)
    with filesystem.open_output_stream(path) as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks(), batch_rows)


def matrix_column(matrix: Array) -> pa.Array:
    """A NumPy matrix as a fixed-size list a row, which maps back as one contiguous block."""
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> Array:
    matrix: Array = contiguous(column).flatten().to_numpy().reshape(-1, column.type.list_size)
    return matrix
