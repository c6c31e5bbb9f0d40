"""Keep the files that a user sends."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import UploadedFile

from engine.errors import InputError
from engine.ingest import split_files
from webapp.accounts.models import User
from webapp.datasets.models import Upload
from webapp.operations.policy import check_storage

LONGEST_NAME_BYTES = 200


def store_upload(owner: User, files: Sequence[UploadedFile[bytes]]) -> Upload:
    if not files:
        raise InputError("Choose at least one file.")
    for file in files:
        if not file.size:
            raise InputError(f"{file.name} is empty. Export it again, or leave it out.")
        if len(str(file.name).encode()) > LONGEST_NAME_BYTES:
            raise InputError(f"The name of {file.name} is too long. Give it a shorter one.")
    check_storage(owner, sum(file.size or 0 for file in files))
    upload = Upload(owner=owner)
    upload.location = f"uploads/{upload.pk}"
    storage = FileSystemStorage(upload.folder)
    try:
        upload.files = [storage.save(file.name, file) for file in files]
        paths = [upload.folder / name for name in upload.files]
        readings, tables = split_files(paths)
        upload.attribute_files = [Path(table).name for table in tables]
        upload.name = Path((readings or paths)[0]).stem
        upload.save()
    except BaseException:
        shutil.rmtree(upload.folder, ignore_errors=True)
        raise
    return upload
