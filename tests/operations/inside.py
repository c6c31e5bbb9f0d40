"""Run Django code on another installation's data folder and database, in a process of its own."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import django

from webapp.home import prepare_environment


@contextmanager
def inside(environment):
    """Gives a function that calls those of `tests.operations.actions` by name."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _enter, (environment,)) as process:
        yield lambda name, *arguments: process.submit(_call, name, *arguments).result(120)


def _enter(environment):
    os.environ.clear()
    os.environ.update(environment)
    prepare_environment()
    django.setup()


def _call(name, *arguments):
    from django.conf import settings
    from django.db import connection

    from tests.operations import actions

    try:
        return getattr(actions, name)(*arguments)
    finally:
        # While any connection is open, SQLite's journal keeps growing.
        if not settings.DATABASE_URL:
            connection.close()
