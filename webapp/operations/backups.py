"""A backup is a tar file: the stored folders, the rows as a SQLite file, and a manifest last.

The rows are SQLite whichever database they came from. Migrations can thus bring an old backup up
to date, and it can be restored into either kind of database.
"""

import json
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from engine.dataset.documents import check_format
from engine.errors import InputError
from webapp.accounts.models import User
from webapp.home import INCOMING
from webapp.jobs.models import Job, State, Worker
from webapp.operations.startup import is_up_to_date, migrate
from webapp.site.disk import flush
from webapp.site.policy import stored_locations

FORMAT = "loadtree-backup"
VERSION = 1
MANIFEST = "backup.json"
ROWS = "database.sqlite3"
FILES = "files"
SNAPSHOT = "snapshot"
SNAPSHOT_TRIES = 10
LEFT_OUT = (Session, Worker)


def write_backup(file: Path) -> None:
    if file.exists():
        raise InputError(f"{file} already exists. Choose a new name for the backup.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}.")
    if not is_up_to_date():
        raise InputError(
            f"This version of LoadTree has not yet run on {settings.HOME} and its database. "
            "Check LOADTREE_HOME and DATABASE_URL, or back up with the version that made them."
        )
    with (
        tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as name,
        tempfile.TemporaryDirectory(dir=settings.HOME / INCOMING, prefix="backup-") as links,
    ):
        staging, kept = Path(name), Path(links, FILES)
        with snapshot_database(staging / ROWS):
            if not any(take_snapshot(kept) for _ in range(SNAPSHOT_TRIES)):
                raise InputError("Datasets or trees kept being deleted. Run the backup again.")
        (staging / MANIFEST).write_text(json.dumps({"format": FORMAT, "version": VERSION}))
        with tarfile.open(staging / "tar", "w:gz" if file.suffix == ".gz" else "w") as archive:
            archive.add(kept, FILES, filter=without_owner)
            archive.add(staging / ROWS, ROWS, filter=without_owner)
            archive.add(staging / MANIFEST, MANIFEST, filter=without_owner)
        flush(staging / "tar")
        (staging / "tar").rename(file)


def take_snapshot(kept: Path) -> bool:
    """Copy the rows, and hold their files by hard links, so that people may go on deleting them.

    False means that a folder went before it was linked, as an upload's does when it is imported.
    """
    with one_moment():
        copy_rows(DEFAULT_DB_ALIAS, SNAPSHOT)
        stored = stored_locations()
        done = Job.objects.filter(state=State.DONE).only("attempt")
        locations = stored | {job.output_location for job in done}
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir()
    for location in locations:
        link_folder(settings.HOME / location, kept / location)
    return stored <= stored_locations()


@contextmanager
def one_moment() -> Iterator[None]:
    """Read the database as it is now, without making any writer wait."""
    with connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        # On SQLite, `transaction.atomic` would take the one lock for writing.
        cursor.execute("BEGIN DEFERRED" if is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def link_folder(source: Path, target: Path) -> None:
    for parent, _, names in os.walk(source):
        folder = target / Path(parent).relative_to(source)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            # A cache file may be deleted while the backup runs.
            with suppress(FileNotFoundError):
                os.link(Path(parent, name), folder / name)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def restore_backup(file: Path) -> None:
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    in_use = User._meta.db_table in connection.introspection.table_names() and User.objects.exists()
    if in_use or any(settings.HOME.glob("*/*/")):
        raise InputError(
            f"{settings.HOME} or its database is in use. Restore into a new LOADTREE_HOME and an "
            "empty database, before LoadTree first starts on them."
        )
    with tempfile.TemporaryDirectory(dir=settings.HOME / INCOMING) as name:
        staging = Path(name)
        try:
            with tarfile.open(file) as archive:
                archive.extractall(staging, filter="data")
            manifest = json.loads((staging / MANIFEST).read_bytes())
        except (tarfile.TarError, zlib.error, EOFError, FileNotFoundError, ValueError) as error:
            raise InputError(f"{file} is not a whole backup of LoadTree.") from error
        check_format(manifest, FORMAT, VERSION, str(file))
        with snapshot_database(staging / ROWS):
            migrate()
            with transaction.atomic():
                copy_rows(SNAPSHOT, DEFAULT_DB_ALIAS)
                for folder in (staging / FILES).glob("*"):
                    folder.rename(settings.HOME / folder.name)


@contextmanager
def snapshot_database(path: Path) -> Iterator[None]:
    """Open a SQLite file, migrated to this version, under the alias `SNAPSHOT`."""
    sqlite = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "OPTIONS": {"init_command": "PRAGMA synchronous=OFF"},
    }
    connections.settings[SNAPSHOT] = connections.settings[DEFAULT_DB_ALIAS] | sqlite
    try:
        migrate(SNAPSHOT)
        yield
    finally:
        connections[SNAPSHOT].close()
        del connections[SNAPSHOT], connections.settings[SNAPSHOT]


def copy_rows(source: str, target: str) -> None:
    models = [
        model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy
    ]
    with transaction.atomic(target), connections[target].cursor() as cursor:
        # Migrating made permissions and content types, under other ids than the source's.
        for model in models:
            cursor.execute(f'DELETE FROM "{model._meta.db_table}"')
        for model in models:
            if model not in LEFT_OUT:
                for row in model._base_manager.using(source).iterator(chunk_size=100):
                    # A raw save keeps the dates of creation, which an ordinary one would reset.
                    row.save_base(raw=True, force_insert=True, using=target)
        for statement in connections[target].ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
