"""Take files that lie in a data folder into an upload."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from django.core.files.uploadedfile import SimpleUploadedFile

from engine.errors import InputError
from webapp.accounts.models import User
from webapp.datasets.models import Upload
from webapp.datasets.uploads import Files, add_files, store_upload
from webapp.places.models import DataRoot
from webapp.places.pointers import Pointer, pointers_among


def start_in_place(owner: User, root: DataRoot, paths: Sequence[str]) -> Upload:
    """The start of a new dataset, as after an upload."""
    return store_upload(owner, _as_files(_checked(root, paths)))


def add_in_place(upload: Upload, root: DataRoot, paths: Sequence[str]) -> Upload:
    """What lies in a folder that the upload reads already is added to that folder's files."""
    others = [each for each in _checked(root, paths) if not _join_its_folder(upload, each)]
    return add_files(upload, _as_files(others)) if others else upload


def _checked(root: DataRoot, paths: Sequence[str]) -> list[Pointer]:
    if not paths:
        raise InputError("Choose at least one file.")
    ticked = [Pointer(root, path) for path in paths]
    for pointer in ticked:
        pointer.checked()
    return ticked


def _as_files(pointers: Sequence[Pointer]) -> Files:
    return [SimpleUploadedFile(pointer.name, pointer.content) for pointer in pointers]


def _join_its_folder(upload: Upload, ticked: Pointer) -> bool:
    path = PurePosixPath(ticked.path)
    for name, held in pointers_among(upload.owner, upload.folder, upload.files).items():
        if held.root == ticked.root and path.is_relative_to(held.path):
            read_before = upload.base.in_place.get(name) if upload.base else None
            if (members := held.only or read_before) is not None:
                inner = path.relative_to(held.path)
                added = {str(inner / member) for member in ticked.listing()}
                present = replace(held, only=frozenset({*members, *added})).listing()
                replace(held, only=frozenset(present)).write(upload.folder / name)
            return True
    return False
