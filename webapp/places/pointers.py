"""A pointer is a small file in an upload that stands for a file or folder read in place.

It grants no access: every import checks that the user may read the data root that it names.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import NamedFile
from engine.ingest.formats.folders import DELTA_LOG, data_files
from webapp.accounts.models import User
from webapp.places.models import DataRoot

ENDING = " (in place)"
LONGEST_POINTER = 2**24
LONGEST_NAME = 50

# The size and time of change of each file, by its path within a folder. A single file's is "".
Listing = dict[str, str]
# A listing for each pointer, by its name.
Fingerprints = dict[str, Listing]


@dataclass(frozen=True)
class Pointer:
    root: DataRoot
    path: str
    # Of a folder, the files to read. None stands for whatever it holds at the time.
    only: frozenset[str] | None = None

    @classmethod
    def read(cls, user: User, file: Path) -> Self:
        try:
            with file.open("rb") as stream:
                pk, path, *only = json.loads(stream.read(LONGEST_POINTER))
            root = DataRoot.open_to(user).get(pk=pk)
            return cls(root, str(path), frozenset(only[0]) if only else None)
        except (DataRoot.DoesNotExist, OSError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{file.name} is in no folder that you may read. Ask an administrator."
            ) from error

    def __str__(self) -> str:
        return str(PurePosixPath(self.root.name, self.path))

    @property
    def name(self) -> str:
        name = PurePosixPath(self.path).name or self.root.name.replace("/", " ")
        return name[:LONGEST_NAME] + ENDING

    @property
    def content(self) -> bytes:
        only = [] if self.only is None else [sorted(self.only)]
        return json.dumps([self.root.pk, self.path, *only]).encode()

    def write(self, file: Path) -> None:
        """It takes the place of the old file, which other versions may share by hard links."""
        with files.published(file) as aside:
            aside.write_bytes(self.content)

    def checked(self) -> tuple[NamedFile, int]:
        """The file or folder, and its size. Any link that leaves the root is refused."""
        location = self.root.locate(self.path)
        sizes = self._sizes(location)
        if gone := (self.only or frozenset()) - sizes.keys():
            raise InputError(
                f"{self} no longer holds {min(gone)}. To read what it holds, add it again."
            )
        return NamedFile(PurePosixPath(location).name, location, self.only), sum(sizes.values())

    def listing(self) -> Listing:
        location = self.root.locate(self.path)
        filesystem, path = files.resolve(location)
        sizes, listing = self._sizes(location), {}
        with reading(self.root, self.path):
            found = filesystem.get_file_info([f"{path}/{name}".rstrip("/") for name in sizes])
            for (name, size), each in zip(sizes.items(), found, strict=True):
                # A Delta table that needs its log is one entry, which changes as the log grows.
                log = files.list_files(f"{location}/{name}") if name.endswith(DELTA_LOG) else ()
                commits = (entry for entry in log if entry[0].isdecimal())
                listing[name] = f"{size} {max(commits, default=each.mtime_ns)}"
        return listing

    def _sizes(self, location: str) -> dict[str, int]:
        with reading(self.root, self.path):
            if (found := files.info(location)).is_file:
                return {"": found.size}
            sizes = data_files(location, by_table=True)
            sizes = {name: n for name, n in sizes.items() if self.only is None or name in self.only}
            has_logs = any(name.endswith(DELTA_LOG) for name in sizes)
            read = data_files(location) if has_logs else sizes
        for name in read:
            self.root.locate(str(PurePosixPath(self.path, name)))
        return sizes


def located(user: User, paths: Sequence[Path]) -> tuple[list[NamedFile], int]:
    """The files, with pointers followed, and their total size in bytes."""
    found = [
        Pointer.read(user, path).checked()
        if path.name.endswith(ENDING)
        else (NamedFile(path.name, str(path)), max(0, files.info(str(path)).size or 0))
        for path in paths
    ]
    return [file for file, _ in found], sum(size for _, size in found)


def pointers_among(user: User, folder: Path, names: Sequence[str]) -> dict[str, Pointer]:
    return {name: Pointer.read(user, folder / name) for name in names if name.endswith(ENDING)}


def fingerprints(user: User, folder: Path, names: Sequence[str]) -> Fingerprints:
    """For each pointer among the names, something that changes whenever its files do."""
    return {name: each.listing() for name, each in pointers_among(user, folder, names).items()}


@contextmanager
def reading(root: DataRoot, path: str) -> Iterator[None]:
    """Turn an OSError into a message that names the path as the user knows it."""
    try:
        yield
    except OSError as error:
        problem = "is not there" if isinstance(error, FileNotFoundError) else "cannot be read"
        raise InputError(f"{PurePosixPath(root.name, path)} {problem}.") from error
