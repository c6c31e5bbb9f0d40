"""An import from end to end: read, survey, decide, build and account."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.backends import Backend, ThreadBackend
from engine.dataset import Dataset, DatasetWriter, files
from engine.errors import InputError
from engine.ingest.allocator import reusing_memory
from engine.ingest.building.whole import build_all, calendar_of
from engine.ingest.detection.contents import Contents, inspect_files
from engine.ingest.detection.sources import Paths, resolve_across_files
from engine.ingest.formats.containers import Unpacker
from engine.ingest.kept.history import History
from engine.ingest.mapping import Mapping
from engine.ingest.plain_table.build import write_table
from engine.ingest.plain_table.rows import stage_rows
from engine.ingest.publishing import publish_curves
from engine.ingest.surveying import read_and_survey
from engine.progress import Progress, part, silent


@reusing_memory()
def import_dataset(
    files: Paths,
    out: str | Path,
    mapping: Mapping | None = None,
    attribute_files: Paths = (),
    progress: Progress = silent,
    backend: Backend | None = None,
    scratch: str | Path | None = None,
) -> Dataset:
    """Write the dataset `out`, with `origin["mapping"]` and `origin["summary"]`.

    Each of `files` is a file or a folder of them, by its path or URI.
    Raises `OpenQuestion` if the files leave something open. Nothing is left after any failure.
    """
    mapping, backend = mapping or Mapping(), backend or ThreadBackend()
    check_holidays(mapping)
    with (
        DatasetWriter(out, for_executors=not backend.on_this_machine) as writer,
        scratch_for(writer, backend, scratch) as scratch,
    ):
        notes: list[str] = []
        unpacker = Unpacker(scratch, progress=part(progress, 0, 0), encoding=mapping.encoding)
        contents = inspect_files(
            files, attribute_files, unpacker, mapping, notes, backend, part(progress, 0, 0.05)
        )
        if not (plans := contents.plans()):
            return publish_table(contents, writer, scratch, notes, backend, part(progress, 0.05, 1))
        plans = resolve_across_files(plans, mapping, part(progress, 0.05, 0.05), backend)
        surveyed = read_and_survey(plans, mapping, scratch, backend, part(progress, 0.05, 0.7))
        tables, rest = contents.attribute_tables, part(progress, 0.7, 0.97)
        built = build_all(surveyed, tables, writer.staging, backend, rest)
        history = History(notes=notes)
        return publish_curves(built, contents, history, writer, backend, part(progress, 0.97, 1))


def check_holidays(mapping: Mapping) -> None:
    """Refuse an unknown country, which need not wait until the files are read."""
    calendar_of(mapping, None, [])


def publish_table(
    contents: Contents,
    writer: DatasetWriter,
    scratch: str,
    notes: list[str],
    backend: Backend,
    progress: Progress,
) -> Dataset:
    parts, tables = contents.holding("readings"), contents.attribute_tables
    rows = stage_rows(parts, contents.mapping, scratch, notes, backend, part(progress, 0, 0.4))
    return write_table(rows, tables, writer, notes, backend, part(progress, 0.4, 1))


@contextmanager
def scratch_for(
    writer: DatasetWriter, backend: Backend, parent: str | Path | None
) -> Iterator[str]:
    """Make the scratch folder, by default beside the dataset, where executors can reach it."""
    if not parent and files.is_remote(writer.staging):
        parent = tempfile.gettempdir() if backend.on_this_machine else writer.staging
    parent = files.absolute(parent or Path(writer.staging).parent)
    outer = f"{parent}/.import-{uuid.uuid4().hex}.partial"
    try:
        folder = files.make_private_folder(outer, for_executors=not backend.on_this_machine)
    except OSError as error:
        raise InputError(f"The scratch folder {parent} cannot be written: {error}") from error
    try:
        yield folder
    finally:
        files.remove_folder(outer)
