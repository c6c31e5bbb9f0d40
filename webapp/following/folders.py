"""Look for a followed dataset's new files, and start their import once they are whole."""

import re
import time
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import PurePosixPath

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from engine.errors import InputError
from webapp.datasets.models import StoredDataset
from webapp.datasets.uploads import reopen
from webapp.following.importing import ImportNewFiles
from webapp.following.models import Following
from webapp.jobs.models import storable
from webapp.places.pointers import ENDING, Fingerprints, Pointer, pointers_among

MOST_MINUTES = 7 * 24 * 60
# The names under which programs write a file that they will rename once it is whole.
UNFINISHED = re.compile(r"(?i)\.(part|partial|filepart|tmp|temp|crdownload|_COPYING_)$|(^|/)~\$")


@dataclass(frozen=True)
class NewFile:
    pointer: str
    member: str
    # Its entry in a `Listing`, and when a check first saw it like that.
    state: str
    since: float
    # False if it takes the place of a file that the dataset has read.
    is_added: bool

    @property
    def is_whole(self) -> bool:
        """Its own time of change cannot tell: that is from another clock, and copies keep it."""
        is_empty = self.state.startswith("0 ")
        return not is_empty and time.time() - self.since >= settings.SETTLE_SECONDS


def new_files_of(following: Following) -> dict[str, NewFile]:
    return {path: NewFile(**fields) for path, fields in following.new_files.items()}


def has_sources(dataset: StoredDataset) -> bool:
    return any(name.endswith(ENDING) for name in dataset.files)


def sources_of(dataset: StoredDataset) -> dict[str, Pointer]:
    """Raises InputError unless the owner may read them today."""
    if not dataset.owner.is_active:
        raise InputError("The account of the dataset’s owner is not active.")
    return pointers_among(dataset.owner, dataset.files_folder, dataset.files)


def follow(dataset: StoredDataset, minutes: int | None) -> None:
    """Check at once, and then every so many minutes. None stops it."""
    if minutes is None:
        Following.objects.filter(series=dataset.series).delete()
        return
    if not sources_of(dataset.versions()[0]):
        raise InputError("This dataset reads nothing from a data folder. Add a folder to it first.")
    fields = {"minutes": minutes, "next_check": timezone.now()}
    Following.objects.update_or_create(fields, series=dataset.series)


@transaction.atomic
def pass_over(dataset: StoredDataset, path: str) -> None:
    """Leave a new file out, unless it changes."""
    following = Following.objects.select_for_update().filter(series=dataset.series).first()
    file = new_files_of(following).get(path) if following else None
    if not (following and file and file.is_added):
        raise InputError(f"{path} is not a new file that waits.")
    if waiting := following.upload:
        waiting.delete()
    del following.new_files[path]
    following.passed_over[path] = file.state
    following.next_check = timezone.now()
    following.save()


def check(following: Following) -> None:
    now, later = timezone.now(), timedelta(minutes=following.minutes)
    soon = min(later, timedelta(seconds=settings.SETTLE_SECONDS))
    if following.is_importing:
        following.row.update(next_check=now + soon)
        return
    dataset = following.latest
    try:
        sources = sources_of(dataset)
        found = {name: replace(each, only=None).listing() for name, each in sources.items()}
        new = _new_files(following, dataset, sources, found)
        _start_import(following, dataset, sources, _to_read(dataset, found, new))
    except InputError as error:
        failed = {"problem": storable(str(error)), "new_files": {}}
        following.row.update(checked=now, next_check=now + later, **failed)
        return
    is_busy = following.is_importing or not all(file.is_whole for file in new.values())
    following.row.update(
        checked=now,
        next_check=timezone.now() + (soon if is_busy else later),
        problem="",
        new_files={path: asdict(file) for path, file in new.items()},
    )


def _new_files(
    following: Following, dataset: StoredDataset, sources: dict[str, Pointer], found: Fingerprints
) -> dict[str, NewFile]:
    earlier, known, new = new_files_of(following), dataset.in_place, {}
    for name, listing in found.items():
        read = known.get(name, {})
        for member, state in listing.items():
            path = str(PurePosixPath(str(sources[name]), member))
            is_unwanted = UNFINISHED.search(member) or following.passed_over.get(path) == state
            if read.get(member) != state and (member in read or not is_unwanted):
                seen = earlier.get(path)
                since = seen.since if seen and seen.state == state else time.time()
                new[path] = NewFile(name, member, state, since, member not in read)
    return new


def _to_read(
    dataset: StoredDataset, found: Fingerprints, new: dict[str, NewFile]
) -> Fingerprints | None:
    """The files of the next version, or None if it is not yet time for one."""
    whole = {(file.pointer, file.member) for file in new.values() if file.is_whole}
    # A file that the dataset has read cannot be left out while it is rewritten.
    if not whole or any(not (file.is_added or file.is_whole) for file in new.values()):
        return None
    known = dataset.in_place
    return {
        name: {
            member: state
            for member, state in listing.items()
            if member in known.get(name, ()) or (name, member) in whole
        }
        for name, listing in found.items()
    }


def _start_import(
    following: Following,
    dataset: StoredDataset,
    sources: dict[str, Pointer],
    wanted: Fingerprints | None,
) -> None:
    """Files that wait for the owner are tried again only when the folder or the dataset changes."""
    if following.job and (waiting := following.upload):
        tried = ImportNewFiles.of(following.job)
        has_answers = waiting.import_request != tried.recipe
        if has_answers or (waiting.base == dataset and tried.expected == wanted):
            return
        waiting.delete()
    if wanted is None:
        return
    upload = reopen(dataset, reuse=False)
    try:
        for name, pointer in sources.items():
            replace(pointer, only=frozenset(wanted[name])).write(upload.folder / name)
        task = ImportNewFiles(recipe=upload.import_request, expected=wanted)
        name, page = f"Add new files to {dataset.name}", upload.get_absolute_url()
        with transaction.atomic():
            # Of two checks that run together, only the first starts an import.
            if following.row.select_for_update().filter(job=following.job).exists():
                following.job = task.submit(dataset.owner, name, upload.pk, page)
                following.row.update(job=following.job)
                return
    except BaseException:
        upload.delete()
        raise
    upload.delete()
