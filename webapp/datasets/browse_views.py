"""Look through an allowed folder, and start an import from what is in it."""

from pathlib import PurePosixPath
from typing import Any

from django.contrib import messages
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from pyarrow import fs

from engine.dataset import files
from engine.errors import InputError
from engine.ingest import split_files
from webapp.accounts.models import SignedInRequest, User
from webapp.core.ownership import saved_if_filled
from webapp.datasets.models import Upload
from webapp.datasets.uploads import save_files
from webapp.places import pointers
from webapp.places.models import DataRoot

ENTRIES_SHOWN = 500


def browse(request: SignedInRequest, pk: int) -> HttpResponse:
    root = get_object_or_404(DataRoot.open_to(request.user), pk=pk)
    path = PurePosixPath(request.GET.get("path", ""))
    if request.method == "POST":
        ticked = [str(path)] if "whole" in request.POST else request.POST.getlist("paths")
        try:
            return redirect(register(request.user, root, ticked))
        except InputError as error:
            messages.warning(request, str(error))
    entries = _entries(root, path)
    context = {
        "root": root,
        "steps": [step for step in (*reversed(path.parents), path) if step.name],
        "entries": entries[:ENTRIES_SHOWN],
        "more": max(0, len(entries) - ENTRIES_SHOWN),
    }
    return render(request, "datasets/browse.html", context)


def register(owner: User, root: DataRoot, paths: list[str]) -> Upload:
    """The start of a new dataset, as after an upload."""
    ticked = [pointers.Pointer(root, path) for path in paths]
    locations = [str(each.checked()[0].location) for each in ticked]
    made = [SimpleUploadedFile(each.name, each.content) for each in ticked]
    upload = Upload(owner=owner)
    with saved_if_filled(upload, "uploads"):
        upload.files = save_files(owner, upload.folder, made)
        readings, tables = split_files(locations)
        names = dict(zip(locations, upload.files, strict=True))
        upload.attribute_files = [names[table] for table in tables if readings]
        upload.name = PurePosixPath(
            names[(readings or tables)[0]].removesuffix(pointers.ENDING)
        ).stem
    return upload


def _entries(root: DataRoot, path: PurePosixPath) -> list[dict[str, Any]]:
    """Folders first."""
    location = root.locate(str(path))
    filesystem, own = files.resolve(location)
    with pointers.reading(root, str(path)):
        found = filesystem.get_file_info(fs.FileSelector(own))
    return [
        {"name": each.base_name, "path": path / each.base_name, "bytes": each.size}
        for each in sorted(found, key=lambda each: (each.is_file, each.base_name))
        if not each.base_name.startswith(".") and root.holds(f"{location}/{each.base_name}")
    ]
