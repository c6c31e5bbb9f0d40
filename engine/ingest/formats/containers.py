"""Open folders, archives and workbooks, down to plain text, Parquet or XML files."""

import gzip
import io
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Literal, NamedTuple

import fastexcel
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileType

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.formats import delta, folders
from engine.ingest.formats.parquet import open_parquet, read_batches
from engine.ingest.formats.swapped_dates import with_dates_unswapped
from engine.progress import Progress, silent

SAMPLE_BYTES = 2 * 2**20
SAMPLE_MEMBERS = 40
SAMPLE_FILES = 12
SAMPLE_CELLS = 200_000
PARQUET, ZIP, GZIP, OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, UnicodeError, NotImplementedError)

# XML, EDIFACT and some text are converted to Parquet, and then have their standard's name.
Form = Literal["text", "parquet", "html", "xml", "edifact", "nem12", "green_button", "mscons"]


class NamedFile(NamedTuple):
    """A file or a folder, with the name that messages and a mapping's choices know it by."""

    name: str
    location: str | Path
    # Of a folder, the only files to read, by their paths within it.
    only: frozenset[str] | None = None


def named_file(file: str | Path | NamedFile) -> NamedFile:
    return file if isinstance(file, NamedFile) else NamedFile(Path(files.absolute(file)).name, file)


class Interchange(NamedTuple):
    """The messages of an MSCONS file, each known by its sender and its document number."""

    # The file as it was before it was converted.
    path: str
    # When each message of readings was sent, and when each cancellation of a message was.
    sent: tuple[tuple[str, int], ...]
    cancels: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class SourceFile:
    # The name is for messages, and cannot be opened as a path.
    name: str
    # The path is a local one or a URI.
    path: str
    form: Form = "text"
    # In a sample, `path` may hold only the start of the file.
    partial: bool = False
    # The folder, archive or workbook that holds it, which may also hold a cover sheet or a read-me.
    within: str | None = None
    # Columns that its folders name, as `site=north` does, with their value.
    constants: tuple[tuple[str, str], ...] = ()
    # The encoding that the user gave for text that is not UTF-8.
    encoding: str | None = None
    interchange: Interchange | None = None


# A file that has not been unpacked yet, with its size in bytes.
ListedFile = tuple[SourceFile, int]


@contextmanager
def damage_as_error(name: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, pa.ArrowException, fastexcel.FastExcelError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cannot be read: {cause}") from error


@dataclass
class Unpacker:
    scratch: str | Path
    # Whether the start of each file is enough.
    sample: bool = False
    progress: Progress = silent
    encoding: str | None = None
    # What each path unpacked to, so that no file is unpacked or rewritten twice.
    done: dict[str, list[SourceFile]] = field(default_factory=dict)
    _allowance: int = 0

    def members(self, file: str | Path | NamedFile) -> list[ListedFile]:
        """List the file, or the data files of the folder, without opening them."""
        name, location, only = named_file(file)
        path = files.absolute(location)
        with damage_as_error(name):
            found = files.info(path)
            sizes = (
                folders.data_files(path, by_table=True) if found.type == FileType.Directory else {}
            )
        if found.type not in (FileType.File, FileType.Directory):
            raise InputError(f"{location} is not there.")
        if found.is_file:
            return [(SourceFile(name, path), found.size)]
        listed = []
        wanted = [each for each in sizes if only is None or each in only]
        for member in wanted[: SAMPLE_FILES if self.sample else None]:
            source = SourceFile(f"{name}/{member}", f"{path}/{member}", within=name)
            listed.append((replace(source, constants=folders.constants(member)), sizes[member]))
        return listed

    def unpack(self, member: ListedFile) -> list[SourceFile]:
        source, size = member
        in_proportion = limits.RATIO_FREE_BYTES + limits.MAX_PACKING_RATIO * size
        self._allowance = min(limits.MAX_UNPACKED_BYTES, in_proportion)
        with damage_as_error(source.name):
            return [replace(inner, constants=source.constants) for inner in self._open(source, 0)]

    def new_path(self) -> str:
        return f"{self.scratch}/{uuid.uuid4().hex}"

    def _open(self, source: SourceFile, depth: int) -> Iterator[SourceFile]:
        if depth > limits.MAX_ARCHIVE_DEPTH:
            raise InputError(f"{source.name} lies in over {limits.MAX_ARCHIVE_DEPTH} archives.")
        if source.within and source.path.endswith(f"/{folders.DELTA_LOG}"):
            name, path = source.name.removesuffix(f"/{folders.DELTA_LOG}"), self.new_path()
            delta.copy_rows(source.path.removesuffix(folders.DELTA_LOG), name, path, self.sample)
            source = replace(source, name=name, path=path, partial=self.sample)
        with files.open_file(source.path) as file:
            start = file.read(2**16)
        if start.startswith(GZIP):
            with files.open_file(source.path) as file, gzip.open(file) as stream:
                yield from self._open(self._extract(source, stream), depth + 1)
        elif start.startswith(ZIP):
            yield from self._open_zip(source, depth)
        elif start.startswith(OLD_EXCEL):
            yield from self._open_workbook(source)
        elif start.startswith(PARQUET):
            yield self._shorten_parquet(replace(source, form="parquet"))
        elif start.strip():
            yield self._open_text(source, start)

    def _open_zip(self, source: SourceFile, depth: int) -> Iterator[SourceFile]:
        with files.open_file(source.path) as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > limits.MAX_ARCHIVE_MEMBERS:
                raise InputError(f"{source.name} holds over {limits.MAX_ARCHIVE_MEMBERS:,} files.")
            self._check_size(source, size)
            if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.namelist()):
                _check_workbook(source.name, archive, size)
                yield from self._open_workbook(source)
                return
            folders.refuse_packed_tables(source.name, archive.namelist())
            members = sorted(members, key=lambda member: member.filename)
            for member in members[: SAMPLE_MEMBERS if self.sample else None]:
                if member.is_dir() or re.search(r"(^|/)(__MACOSX|\.[^./])", member.filename):
                    continue
                if member.flag_bits & 1:
                    raise InputError(f"{source.name} has a password. Unpack it first.")
                inner = SourceFile(
                    f"{source.name}/{member.filename}", source.path, within=source.name
                )
                with archive.open(member) as stream:
                    yield from self._open(self._extract(inner, stream), depth + 1)

    def _extract(self, source: SourceFile, stream: IO[bytes] | io.BufferedIOBase) -> SourceFile:
        path = self.new_path()
        chunk = stream.read(2 * SAMPLE_BYTES)
        enough = self.sample and not chunk.startswith((PARQUET, ZIP, GZIP, OLD_EXCEL))
        with files.create_file(path) as file:
            while chunk:
                self._check_size(source, len(chunk))
                self._allowance -= file.write(chunk)
                self.progress(f"Unpacking {source.name}", 0.0)
                chunk = b"" if enough else stream.read(2**24)
        return replace(source, path=path)

    def _check_size(self, source: SourceFile, size: int) -> None:
        if size > self._allowance:
            raise InputError(
                f"{source.name} unpacks to more than the limit: {limits.MAX_PACKING_RATIO} times "
                f"the archive's size, or {limits.MAX_UNPACKED_BYTES // 2**30} GB."
            )

    def _open_workbook(self, source: SourceFile) -> Iterator[SourceFile]:
        with files.open_file(source.path) as file:
            workbook = fastexcel.read_excel(file.read())
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.height and sheet.visible == "visible":
                path = self.new_path()
                with files.create_file(path) as out:
                    cells = with_dates_unswapped(sheet.to_polars())
                    cells.write_csv(out, include_header=False, separator="\t")
                label = source.name if len(workbook.sheet_names) == 1 else f"{source.name}/{name}"
                yield self._shorten(SourceFile(label, path, within=source.within or source.name))

    def _shorten_parquet(self, source: SourceFile) -> SourceFile:
        if not self.sample:
            return source
        with open_parquet(source.path) as file:
            rows = max(100, SAMPLE_CELLS // max(1, len(file.schema_arrow)))
            if file.metadata.num_rows <= rows:
                return source
            path = self.new_path()
            pq.write_table(pa.table(next(read_batches(file, rows)), file.schema_arrow.names), path)
        return replace(source, path=path, partial=True)

    def _open_text(self, source: SourceFile, start: bytes) -> SourceFile:
        """Rewrite text whose lines do not end in a line feed byte, since pieces are cut there."""
        if re.match(rb"(\xef\xbb\xbf)?\s*<[?!a-zA-Z]", start):
            is_page = re.search(rb"(?i)<(!doctype )?html\b", start[:1000])
            return replace(source, form="html" if is_page else "xml")
        if re.match(rb"(\xef\xbb\xbf)?\s*(UNA[^\w\s]{3}.{3}\s*UN[BH]|UN[BH]\+)", start):
            return self._shorten(replace(source, form="edifact"))
        wide = "utf-16" if start.startswith((b"\xff\xfe", b"\xfe\xff")) else None
        if self.encoding and b"\0" in start and b"\0" in "\n".encode(self.encoding):
            wide = self.encoding
        if wide or (b"\r" in start and b"\n" not in start):
            path = self.new_path()
            # Latin-1 passes bytes through unchanged.
            before, after = (wide, "utf-8") if wide else ("latin-1", "latin-1")
            with (
                io.TextIOWrapper(files.open_file(source.path), before) as old,
                io.TextIOWrapper(files.create_file(path), after) as new,
            ):
                if self.sample:
                    new.write(old.read(SAMPLE_BYTES + 1))
                else:
                    shutil.copyfileobj(old, new)
            source = replace(source, path=path)
        return self._shorten(replace(source, encoding=self.encoding))

    def _shorten(self, source: SourceFile) -> SourceFile:
        if not self.sample or files.info(source.path).size <= SAMPLE_BYTES:
            return source
        path = self.new_path()
        with files.open_file(source.path) as file, files.create_file(path) as out:
            start = file.read(SAMPLE_BYTES)
            out.write(start[: start.rfind(b"\n") + 1] or start)
        return replace(source, path=path, partial=True)


def _check_workbook(name: str, archive: zipfile.ZipFile, size: int) -> None:
    """A sheet is read into memory as one rectangle, however few of its cells are filled."""
    too_large = size > limits.MAX_WORKBOOK_BYTES
    for member in archive.namelist():
        if member.startswith("xl/worksheets/sheet"):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                width = sum((c - 64) * 26**place for place, c in enumerate(corner[1][::-1]))
                too_large |= width * int(corner[2]) > limits.MAX_SHEET_CELLS
    if too_large:
        raise InputError(
            f"{name} is past the limit for workbooks: {limits.MAX_SHEET_CELLS:,} cells a sheet, "
            f"{limits.MAX_WORKBOOK_BYTES // 2**30} GB unpacked. Save it as CSV."
        )
