"""`loadtree worker`, `backup` and `restore`. Django is loaded late, to keep others quick."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import BackendError
from webapp.home import home_folder
from webapp.operations.startup import django_loaded

WORKER = ("celery", "--quiet", "--app=webapp.worker", "worker")


def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Only say whether this machine's worker is alive.")
    ] = False,
) -> None:
    """Run jobs for a web server that was started with --no-worker."""
    if not check:
        os.execv(sys.executable, [sys.executable, "-P", "-m", *WORKER])
    with django_loaded():
        from webapp.jobs.models import Worker

        if not Worker.alive().filter(host=socket.gethostname()).exists():
            raise BackendError("No worker on this machine has been heard from lately.")
    print("The worker is alive.")


def backup(file: Annotated[Path, typer.Argument(help="A new .tar or .tar.gz file.")]) -> None:
    """Save the database, uploads, datasets and trees. The server may be running."""
    with django_loaded():
        from webapp.operations.backups import write_backup

        write_backup(file)
    print(f"Saved {home_folder()} and its database in {file} ({file.stat().st_size:,} bytes).")


def restore(file: Annotated[Path, typer.Argument(help="A file from `loadtree backup`.")]) -> None:
    """Fill an empty $LOADTREE_HOME and an empty database from a backup."""
    with django_loaded():
        from webapp.operations.backups import restore_backup

        restore_backup(file)
    print(f"Restored {file} into {home_folder()}.")
