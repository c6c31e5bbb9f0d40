"""The disk that holds the home folder."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

FULL = "The server's disk is full. Try again once your administrator has made room."
# Uploads leave this much free, so that the database can still be written.
RESERVE_BYTES = 50 * 10**6
# Polars and SQLite report a full disk in their message, with no error number.
NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "disk is full")


def has_room_for(n_bytes: int) -> bool:
    return shutil.disk_usage(settings.HOME).free - RESERVE_BYTES >= n_bytes


def is_disk_full(error: BaseException) -> bool:
    """Only the original cause counts, since errors raised from it may quote a user's text."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) in NO_ROOM
    return not isinstance(error, ValueError) and any(words in str(error) for words in NO_ROOM)


def folder_bytes(*folders: Path) -> int:
    """Versions of a dataset share files by hard links, and such a file counts once."""
    return sum({file.st_ino: file.st_size for file in _files(folders)}.values())


def unshared_bytes(folder: Path) -> int:
    """The size of the files that are not hard links to files elsewhere."""
    return sum(file.st_size for file in _files([folder]) if file.st_nlink == 1)


def _files(folders: Iterable[Path]) -> Iterator[os.stat_result]:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    yield Path(parent, name).stat()


def flush(*paths: Path) -> None:
    """Make files and folders safe from a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
