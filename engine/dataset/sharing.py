"""Give a new version the files of an earlier one, so that deleting either leaves the other whole.

On a disk, the new version's folder gets a hard link. An object store has no links, so there the
file goes into POOL, a folder beside the versions, the first time that it is shared.
"""

import hashlib
import os
import posixpath
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from pyarrow import fs

from engine.dataset import files
from engine.dataset.slabs import StoredFile, naming_damage

POOL = "loadtree-shared"
# A file in the pool that is younger may belong to a version that is still being written.
SPARED_SECONDS = 24 * 3600


def shared(file: StoredFile, folder: str) -> StoredFile:
    """The file where the version in `folder` can count on it."""
    parent, name = file.location.rsplit("/", 1)
    pool = f"{posixpath.dirname(folder)}/{POOL}"
    if parent == folder or (parent == pool and files.is_remote(folder)):
        return file
    with naming_damage(file.location):
        size = file.n_bytes or files.info(file.location).size
        checksum = files.checksum_of(file.location) if file.checksum is None else file.checksum
    if files.is_remote(folder) and folder.count("/") > 2:
        mark = hashlib.sha256(f"{file.location} {checksum} {size}".encode()).hexdigest()[:20]
        target = f"{pool}/{mark}-{name}"
    else:
        target = f"{folder}/{name}"
    _link_or_copy(file, target)
    return replace(file, location=target, checksum=checksum, n_bytes=size)


def _link_or_copy(file: StoredFile, target: str) -> None:
    (source_system, source), (system, path) = map(files.resolve, (file.location, target))
    # This fails on another disk, or on one without links. A file that is gone is named below.
    with suppress(OSError):
        if not (files.is_remote(file.location) or files.is_remote(target)):
            os.link(source, path)
            return
        if source_system.equals(system):
            system.copy_file(source, path)
            return
    StoredFile.write(target, file.content())


def remove_unused(parent: str, used: Collection[str]) -> tuple[int, int]:
    """Delete the files in the pool, other than those `used`. Returns their number and bytes."""
    filesystem, path = files.resolve(f"{parent}/{POOL}")
    unused = [
        each
        for each in filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        if each.is_file
        and f"{parent}/{POOL}/{each.base_name}" not in used
        and time.time() - each.mtime_ns / 1e9 > SPARED_SECONDS
    ]
    for each in unused:
        filesystem.delete_file(each.path)
    return len(unused), sum(each.size for each in unused)
