"""The files that datasets are made of. Each is written once, and versions share it."""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from engine.dataset import files
from engine.dataset.columns import contiguous
from engine.dataset.hashing import hash_text
from engine.errors import InputError
from engine.jit import Array

# Meters are hashed into buckets, and a file holds a range of them. Stored datasets depend on this.
BUCKETS = 4096
BUCKET = "bucket"
# Keeps users' column names apart from a file's own.
ATTRIBUTE_PREFIX = "attribute:"

Content = TypeVar("Content")


def buckets_of(meters: pa.Array) -> Array:
    return (hash_text(meters) % BUCKETS).astype(np.int16)


@contextmanager
def naming_damage(location: str, what: str = "file") -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"The {what} {location} is damaged or gone: {error}") from error


@dataclass(frozen=True)
class StoredFile:
    location: str
    # The file's CRC-32 and size. Datasets that 0.1.0 wrote have neither.
    checksum: int | None = None
    n_bytes: int = 0

    @classmethod
    def write(cls, location: str, content: bytes | pa.Buffer) -> "StoredFile":
        with files.create_file(location) as file:
            file.write(content)
        return cls(location, zlib.crc32(content), len(content))

    @classmethod
    def of_table(cls, folder: str, kind: str, table: pa.Table, packed: bool) -> "StoredFile":
        """A `packed` table is smaller, but does not map into memory."""
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd" if packed else None, use_threads=False)
        with pa.ipc.new_file(sink, table.schema, options=options) as writer:
            writer.write_table(table.combine_chunks())
        return cls.write(new_name(folder, kind, "arrow"), sink.getvalue())

    def content(self) -> pa.Buffer:
        with naming_damage(self.location):
            return files.checked_content(self.location, self.checksum)

    def table(self) -> pa.Table:
        with naming_damage(self.location):
            return pa.ipc.open_file(self.content()).read_all()


def new_name(folder: str, kind: str, ending: str) -> str:
    """A name that no file of another version has, and no rerun of a task will write to."""
    return f"{folder}/{kind}-{uuid.uuid4().hex[:20]}.{ending}"


class Remembering:
    """The base of a dataclass that keeps what it has read, but does not send it to others."""

    def _remembered(self, read: Callable[[], Content]) -> Content:
        # In Python 3.11, `cached_property` would make threads wait for each other's files.
        if "_content" not in self.__dict__:
            self.__dict__["_content"] = read()
        content: Content = self.__dict__["_content"]
        return content

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Slab(Remembering):
    """An Arrow file about the meters in the buckets from `first` up to `end`."""

    file: StoredFile
    first: int = 0
    end: int = BUCKETS
    # Columns that take the place of the file's own attributes, row for row.
    attributes: StoredFile | None = None
    # In a slab of readings, the first and the last stamp.
    span: tuple[int, int] | None = None

    def meets(self, first: int, end: int) -> bool:
        return self.first < end and first < self.end

    def table(self) -> pa.Table:
        return with_attributes(self.file.table(), self.attributes)

    def rows_in(self, first: int, end: int, again: bool = False) -> pa.Table:
        """Of a slab that is sorted by BUCKET. `again` says that other rows will soon be wanted."""
        if files.is_remote(self.file.location):
            table = _fetched(self)
        else:
            table = self._remembered(self.table) if again else self.table()
        start, stop = np.searchsorted(contiguous(table[BUCKET]).to_numpy(), (first, end))
        return table.slice(start, stop - start)


# Slabs that were written together, in the order of their buckets.
Layer = tuple[Slab, ...]


@lru_cache(maxsize=16)
def _fetched(slab: Slab) -> pa.Table:
    """Neighbouring shards want rows of the same slabs, and each fetch is a request."""
    return slab.table()


def as_layer(numbered: Mapping[int, Slab | None]) -> Layer:
    return tuple(slab for _, slab in sorted(numbered.items()) if slab)


def slabs_in(layers: Iterable[Layer], first: int, end: int) -> list[Slab]:
    """The oldest first."""
    return [slab for layer in layers for slab in layer if slab.meets(first, end)]


def size_of(slabs: Iterable[Slab]) -> int:
    return sum(slab.file.n_bytes for slab in slabs)


def by_bucket(table: pa.Table) -> pa.Table:
    """Rows of one bucket keep their order."""
    return table.take(np.argsort(table[BUCKET].to_numpy(), kind="stable"))


def with_attributes(table: pa.Table, attributes: StoredFile | None) -> pa.Table:
    if attributes is None:
        return table
    newer = attributes.table()
    columns = {
        name: table[name] for name in table.schema.names if not name.startswith(ATTRIBUTE_PREFIX)
    }
    return pa.table(columns | dict(zip(newer.schema.names, newer.columns, strict=True)))


def compact_text(column: pa.Array) -> pa.Array:
    """Text as a dictionary of only the values that these rows hold."""
    if pa.types.is_dictionary(column.type):
        used = column.indices.dictionary_encode()
        labels = column.dictionary.cast(pa.string()).take(used.dictionary)
        return pa.DictionaryArray.from_arrays(used.indices, labels)
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string()).dictionary_encode()
    return column
