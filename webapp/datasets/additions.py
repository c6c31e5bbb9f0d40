"""Tell whether a dataset's next version needs only some new files, and which those are."""

from dataclasses import dataclass
from pathlib import Path

from engine.ingest import NamedFile
from engine.ingest.additions.choices import is_read_alike
from engine.ingest.formats.folders import DELTA_LOG
from webapp.datasets.models import ImportRequest, StoredDataset
from webapp.datasets.uploads import named_files
from webapp.places.pointers import ENDING, Fingerprints


@dataclass(frozen=True)
class NewFiles:
    readings: list[NamedFile]
    tables: list[NamedFile]
    n_bytes: int


def can_follow(base: StoredDataset, wanted: ImportRequest) -> bool:
    """Whether the request starts with the version's files, and reads them as it did."""
    earlier = wanted.files[: len(base.files)]
    return (
        earlier == base.files
        and {*wanted.attribute_files} & {*earlier} == {*base.attribute_files}
        and is_read_alike(base.data, wanted.mapping)
    )


def new_files(
    base: StoredDataset, wanted: ImportRequest, folder: Path, in_place: Fingerprints
) -> NewFiles | None:
    """What the request's files in `folder` add to the version. None if they take anything away."""
    if not can_follow(base, wanted):
        return None
    known, members = base.in_place, dict[Path, frozenset[str]]()
    for name in base.files:
        if not name.endswith(ENDING):
            # A file may have been removed, and another added under its name.
            if not (folder / name).samefile(base.files_folder / name):
                return None
        elif name not in known or known[name].items() - in_place[name].items():
            return None
        elif more := frozenset(in_place[name].keys() - known[name].keys()):
            # A Delta table's later files may take the place of earlier ones.
            if any(DELTA_LOG in member for member in in_place[name]):
                return None
            members[folder / name] = more
    earlier, found, n_bytes = {folder / name for name in base.files}, [], 0
    for paths in wanted.paths(folder):
        chosen = [path for path in paths if path in members or path not in earlier]
        named, size = named_files(base.owner, chosen, folder)
        pairs = zip(named, chosen, strict=True)
        found.append([file._replace(only=members.get(path, file.only)) for file, path in pairs])
        n_bytes += size
    is_idle = not any(found) and wanted.mapping == base.import_request.mapping
    return None if is_idle else NewFiles(found[0], found[1], n_bytes)
