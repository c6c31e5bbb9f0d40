"""Loads Django, migrates and checks the settings, for the commands that need them."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import BackendError, InputError
from webapp.home import prepare_environment


@contextmanager
def django_loaded() -> Iterator[None]:
    import django
    from django.db import OperationalError, connections

    prepare_environment()
    django.setup()
    try:
        yield
    except OperationalError as error:
        raise BackendError(f"Cannot use the database: {error}") from error
    finally:
        connections.close_all()


def is_up_to_date(alias: str = "default") -> bool:
    """Whether a database has every migration. One with any that are unknown here is refused."""
    from django.db import connections
    from django.db.migrations.loader import MigrationLoader

    loader = MigrationLoader(connections[alias])
    applied, known = set(loader.applied_migrations), set(loader.disk_migrations)
    if unknown := sorted(applied - known):
        raise InputError(
            f"The database comes from a newer LoadTree (it has the migration "
            f"{'.'.join(unknown[0])}). Upgrade LoadTree to open it."
        )
    return applied == known


def migrate(alias: str = "default") -> None:
    from django.core.management import call_command

    if not is_up_to_date(alias):
        call_command("migrate", database=alias, verbosity=0)


def refuse_unsafe_settings(host: str) -> None:
    """Others can reach this address, so Django's deployment checks must find nothing."""
    from django.conf import settings
    from django.core import checks

    if not settings.BEHIND_TLS:
        raise InputError(
            f"On {host}, passwords and load curves would cross the network unencrypted. Put a TLS "
            "proxy in front and set LOADTREE_URL to its address, such as https://loadtree.example."
        )
    found = checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True)
    if problems := [problem.msg for problem in found if problem.level >= checks.WARNING]:
        raise InputError(f"These settings are unsafe on {host}: {' '.join(problems)}")
