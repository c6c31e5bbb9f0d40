"""Look through an allowed folder, and import what is in it."""

from pathlib import PurePosixPath
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from pyarrow import fs

from engine.dataset import files
from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.datasets.in_place import add_in_place, start_in_place
from webapp.datasets.models import Upload
from webapp.places import pointers
from webapp.places.models import DataRoot

ENTRIES_SHOWN = 500


def browse(request: SignedInRequest, pk: int) -> HttpResponse:
    root = get_object_or_404(DataRoot.open_to(request.user), pk=pk)
    path = PurePosixPath(request.GET.get("path", ""))
    upload = Upload.find(request.user, request.GET["to"]) if request.GET.get("to") else None
    if request.method == "POST":
        ticked = [str(path)] if "whole" in request.POST else request.POST.getlist("paths")
        try:
            if upload:
                return redirect(add_in_place(upload, root, ticked))
            return redirect(start_in_place(request.user, root, ticked))
        except InputError as error:
            messages.warning(request, str(error))
    entries = _entries(root, path)
    context = {
        "root": root,
        "upload": upload,
        "steps": [step for step in (*reversed(path.parents), path) if step.name],
        "entries": entries[:ENTRIES_SHOWN],
        "more": max(0, len(entries) - ENTRIES_SHOWN),
    }
    return render(request, "datasets/browse.html", context)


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
