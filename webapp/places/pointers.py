"""A pointer is a small file in an upload that stands for a file or folder read in place.

It grants no access: every import checks that the user may read the data root that it names.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from engine.dataset import files
from engine.errors import InputError
from engine.ingest.formats.folders import data_files
from webapp.accounts.models import User
from webapp.places.models import DataRoot

ENDING = " (in place)"
LONGEST_POINTER = 2**14
LONGEST_NAME = 50


def pointer(root: DataRoot, path: str) -> tuple[str, bytes]:
    """The name and the content of a pointer to this path."""
    name = PurePosixPath(path).name or root.name.replace("/", " ")
    return name[:LONGEST_NAME] + ENDING, json.dumps([root.pk, path]).encode()


def located(user: User, paths: Sequence[Path]) -> tuple[list[str], int]:
    """The files' locations, with pointers followed, and their total size in bytes."""
    found = [
        checked(*_target(user, path))
        if path.name.endswith(ENDING)
        else (str(path), max(0, files.info(str(path)).size or 0))
        for path in paths
    ]
    return [location for location, _ in found], sum(size for _, size in found)


def fingerprints(user: User, folder: Path, names: Sequence[str]) -> dict[str, str]:
    """For each pointer among the names, text that changes whenever its files do."""
    found = {}
    for name in names:
        if name.endswith(ENDING):
            root, path = _target(user, folder / name)
            with reading(root, path):
                found[name] = _fingerprint(root.locate(path))
    return found


def _fingerprint(location: str) -> str:
    filesystem, path = files.resolve(location)
    if files.is_folder(location):
        paths = [f"{path}/{name}" for name in data_files(location)]
    else:
        paths = [path]
    facts = [
        (each.path.removeprefix(path), each.size, each.mtime_ns)
        for each in filesystem.get_file_info(paths)
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def checked(root: DataRoot, path: str) -> tuple[str, int]:
    """The location and size of a file or folder. Any link that leaves the root is refused."""
    location = root.locate(path)
    with reading(root, path):
        if (found := files.info(location)).is_file:
            return location, found.size
        sizes = data_files(location)
    for name in sizes:
        root.locate(str(PurePosixPath(path, name)))
    return location, sum(sizes.values())


@contextmanager
def reading(root: DataRoot, path: str) -> Iterator[None]:
    """Turn an OSError into a message that names the path as the user knows it."""
    try:
        yield
    except OSError as error:
        problem = "is not there" if isinstance(error, FileNotFoundError) else "cannot be read"
        raise InputError(f"{PurePosixPath(root.name, path)} {problem}.") from error


def _target(user: User, pointer: Path) -> tuple[DataRoot, str]:
    try:
        with pointer.open("rb") as file:
            pk, path = json.loads(file.read(LONGEST_POINTER))
        return DataRoot.open_to(user).get(pk=pk), str(path)
    except (DataRoot.DoesNotExist, OSError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{pointer.name} is in no folder that you may read. Ask an administrator."
        ) from error
