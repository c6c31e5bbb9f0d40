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
from pydantic import TypeAdapter

from engine.errors import InputError
from engine.ingest import (
    FileDescription,
    Mapping,
    NamedFile,
    Proposal,
    Question,
    bind_choices,
    examine,
    split_files,
)
from webapp.accounts.models import User
from webapp.core.ownership import saved_if_filled, without_folders
from webapp.datasets.models import ImportRequest, ImportSource, StoredDataset, Upload
from webapp.places.pointers import ENDING, located
from webapp.site.policy import check_storage

LONGEST_NAME_BYTES = 200

Files = Sequence[UploadedFile[bytes]]


def store_upload(owner: User, files: Files) -> Upload:
    """Start a new dataset from these files."""
    upload = Upload(owner=owner)
    with saved_if_filled(upload, "uploads"):
        upload.files, upload.attribute_files = _store(upload, files)
        readings, _ = upload.import_request.paths(upload.folder)
        upload.name = Path(readings[0].name.removesuffix(ENDING)).stem
    return upload


def reopen(
    dataset: StoredDataset,
    files: Files = (),
    wanted: ImportRequest | None = None,
    reuse: bool = True,
) -> Upload:
    """Start a new version from the dataset's files and mapping, and any further files.

    With `reuse`, an upload that was begun for the very same is taken up again.
    """
    if not dataset.files:
        raise InputError("This dataset was not made from files, so it cannot be changed.")
    wanted = wanted or dataset.import_request
    wanted = replace(wanted, mapping=bound_mapping(dataset, wanted.mapping))
    for begun in dataset.uploads.all() if reuse and not files else ():
        if begun.import_request == wanted:
            return begun
    upload = Upload(owner=dataset.owner, base=dataset, **wanted.to_dict())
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
        # A later file may get this name, and must not get the choices for it.
        gone = _import_names(upload, [name])
        upload.mapping = upload.import_request.mapping.without_files(gone).chosen()
        upload.files.remove(name)
        upload.attribute_files = [table for table in upload.attribute_files if table != name]
        transaction.on_commit(lambda: (upload.folder / name).unlink(missing_ok=True))


def sort_files(upload: Upload, tables: Sequence[FileDescription], holds: str) -> None:
    """Keep the list of attribute files true to what the user says that these tables hold."""
    chosen = {table.file for table in tables if holds == "readings" or table.name == table.file}
    names = [name for name in upload.files if chosen & {*_import_names(upload, [name])}]
    others = [name for name in upload.attribute_files if name not in names]
    upload.attribute_files = others if holds == "readings" else [*others, *names]


def link_files(names: Sequence[str], source: Path, target: Path) -> None:
    """Versions share a file by hard links: it is stored once, and goes with the last of them."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / name, target / name)
        except FileNotFoundError as error:
            raise InputError(f"{name} has been removed. Add it again.") from error


def named_files(owner: User, paths: Sequence[Path], folder: Path) -> tuple[list[NamedFile], int]:
    """The files as the import takes them, and their bytes in all.

    A second file of one name lies in a numbered folder, and is known by that number for good.
    """
    found, n_bytes = located(owner, paths)
    numbers = ["" if path.parent == folder else f" ({path.parent.name})" for path in paths]
    pairs = zip(found, numbers, strict=True)
    return [file._replace(name=file.name + number) for file, number in pairs], n_bytes


def added_names(upload: Upload) -> list[str]:
    """The import's names for the files that the upload adds to its earlier version."""
    earlier = upload.base.files if upload.base else upload.files
    return _import_names(upload, [name for name in upload.files if name not in earlier])


def bound_mapping(source: ImportSource, mapping: Mapping) -> Mapping:
    """The mapping with its general choices tied to the files that the source has now."""
    # Files that cannot be opened have had no choices made for them.
    with suppress(InputError):
        # Only 0.1.0 stored a general unit with a dataset, and it left columns of units alone.
        corrects_rows = isinstance(source, Upload)
        return bind_choices(*_opened(source, source.import_request), mapping, corrects_rows)
    return mapping


def look_at(source: ImportSource, wanted: ImportRequest | None = None) -> Proposal:
    """What an import would give, ask or fail on. A question from the last import stays open."""
    wanted = wanted or source.import_request
    try:
        proposal = examine(*_opened(source, wanted), wanted.mapping)
    except InputError as error:
        return Proposal((), (), wanted.mapping, (), None, problem=str(error))
    problem, doubt = without_folders(proposal.problem), without_folders(proposal.doubt)
    late = source.late_question if isinstance(source, Upload) else None
    if late and not proposal.questions:
        question = TypeAdapter(Question).validate_python(late)
        proposal = replace(proposal, questions=(question,), outcome=(), preview=None)
    return replace(proposal, problem=problem, doubt=doubt)


def _opened(source: ImportSource, wanted: ImportRequest) -> tuple[list[NamedFile], list[NamedFile]]:
    folder = source.files_folder
    readings, tables = (
        named_files(source.owner, paths, folder)[0] for paths in wanted.paths(folder)
    )
    return readings, tables


def _import_names(upload: Upload, names: Sequence[str]) -> list[str]:
    with suppress(InputError):
        paths = [upload.folder / name for name in names]
        return [file.name for file in named_files(upload.owner, paths, upload.folder)[0]]
    return []


@contextmanager
def _changing_files(upload: Upload) -> Iterator[None]:
    """Hold a lock, as files may arrive from two windows at once."""
    before = upload.import_request
    # This opens the files, which must not keep others waiting for the database.
    bound = bound_mapping(upload, before.mapping)
    with transaction.atomic():
        upload.refresh_from_db(from_queryset=Upload.objects.select_for_update())
        if upload.import_request.mapping == before.mapping:
            upload.mapping = bound.chosen()
        yield
        upload.late_question = None
        upload.save(update_fields=["files", "attribute_files", "mapping", "late_question"])


def _store(upload: Upload, files: Files) -> tuple[list[str], list[str]]:
    """The names of the stored files, and of those among them that look like attribute tables."""
    folder = upload.folder
    names = save_files(upload.owner, folder, files)
    try:
        found, _ = located(upload.owner, [folder / name for name in names])
    except InputError:
        # The import page says what is wrong with them.
        return names, []
    locations = [str(file.location) for file in found]
    _, tables = split_files(locations)
    return names, [name for name, at in zip(names, locations, strict=True) if at in tables]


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
