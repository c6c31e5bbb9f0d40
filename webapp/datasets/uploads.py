"""Keep the files that a user sends, and look at what they hold."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from engine.errors import InputError
from engine.ingest import Proposal, Question, propose, split_files
from webapp.accounts.models import User
from webapp.core.ownership import saved_if_filled, without_folders
from webapp.datasets.models import StoredDataset, Upload
from webapp.places.pointers import located
from webapp.site.policy import check_storage

LONGEST_NAME_BYTES = 200

Files = Sequence[UploadedFile[bytes]]


def store_upload(owner: User, files: Files) -> Upload:
    """Start a new dataset from these files."""
    upload = Upload(owner=owner)
    with saved_if_filled(upload, "uploads"):
        upload.files, upload.attribute_files = _store(upload, files)
        readings, _ = upload.import_request.paths(upload.folder)
        upload.name = readings[0].stem
    return upload


def reopen(dataset: StoredDataset, files: Files = ()) -> Upload:
    """Start a new version from the dataset's files and mapping, and any further files."""
    if not dataset.files:
        raise InputError("This dataset was not made from files, so it cannot be changed.")
    for begun in dataset.uploads.all():
        if not files and begun.import_request == dataset.import_request:
            return begun
    upload = Upload(owner=dataset.owner, base=dataset, **dataset.import_request.to_dict())
    with saved_if_filled(upload, "uploads"):
        link_files(dataset.files, dataset.files_folder, upload.folder)
        if files:
            names, tables = _store(upload, files)
            upload.files = [*dataset.files, *names]
            upload.attribute_files = [*dataset.attribute_files, *tables]
    return upload


def add_files(upload: Upload, files: Files) -> Upload:
    names, tables = _store(upload, files)
    with _changing_files(upload):
        upload.files += names
        upload.attribute_files += tables
    return upload


def remove_file(upload: Upload, name: str) -> None:
    with _changing_files(upload):
        if name not in upload.files:
            return
        if len(upload.files) == 1:
            raise InputError("This is the only file. Add another first, or discard the upload.")
        upload.files.remove(name)
        upload.attribute_files = [table for table in upload.attribute_files if table != name]
        transaction.on_commit(lambda: (upload.folder / name).unlink(missing_ok=True))


def link_files(names: Sequence[str], source: Path, target: Path) -> None:
    """Versions share a file by hard links: it is stored once, and goes with the last of them."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / name, target / name)
        except FileNotFoundError as error:
            raise InputError(f"{name} has been removed. Add it again.") from error


def look_at(upload: Upload) -> tuple[Proposal | None, str]:
    """The proposal for the upload's files and choices, and what is wrong with them."""
    wanted = upload.import_request
    try:
        readings, tables = (located(upload.owner, p)[0] for p in wanted.paths(upload.folder))
    except InputError as error:
        return None, str(error)
    try:
        proposal = propose(readings, tables, wanted.mapping)
        return _with_late_question(proposal, upload), ""
    except InputError as error:
        problem = without_folders(str(error))
    # Whatever is at fault, the readings' columns are needed to put it right.
    with suppress(InputError):
        return propose(readings), problem
    return None, problem


def _with_late_question(proposal: Proposal, upload: Upload) -> Proposal:
    late = upload.late_question
    if not late or late["field"] in upload.mapping or proposal.questions:
        return proposal
    question = Question(late["field"], late["text"], tuple(late["choices"]))
    return replace(proposal, questions=(question,))


@contextmanager
def _changing_files(upload: Upload) -> Iterator[None]:
    """Hold a lock, as files may arrive from two windows at once."""
    with transaction.atomic():
        upload.refresh_from_db(from_queryset=Upload.objects.select_for_update())
        yield
        upload.late_question = None
        upload.save(update_fields=["files", "attribute_files", "late_question"])


def _store(upload: Upload, files: Files) -> tuple[list[str], list[str]]:
    """The names of the stored files, and of those among them that look like attribute tables."""
    folder = upload.folder
    names = save_files(upload.owner, folder, files)
    _, tables = split_files([folder / name for name in names])
    return names, [table.relative_to(folder).as_posix() for table in tables]


def save_files(owner: User, folder: Path, files: Files) -> list[str]:
    """Save the files, and return their names within the folder."""
    if not files:
        raise InputError("Choose at least one file.")
    for file in files:
        if not file.size:
            raise InputError(f"{file.name} is empty. Export it again, or leave it out.")
        if len(str(file.name).encode()) > LONGEST_NAME_BYTES:
            raise InputError(f"The name of {file.name} is too long. Give it a shorter one.")
    check_storage(owner, sum(file.size or 0 for file in files))
    storage = FileSystemStorage(folder)
    return [storage.save(_free_name(folder, str(file.name)), file) for file in files]


def _free_name(folder: Path, name: str) -> str:
    """A name may tell the meter, so a second file keeps it and goes in a numbered folder."""
    if not (folder / name).exists():
        return name
    places = (folder / str(number) / name for number in count(2))
    free = next(place for place in places if not place.exists() and not place.parent.is_file())
    return free.relative_to(folder).as_posix()
