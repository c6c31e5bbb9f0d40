"""SQLite has one lock for all writers, and a worker can wait for it longer than a page can."""

import logging
import sqlite3
from collections.abc import Callable
from typing import Any

from django.db import OperationalError

from webapp.jobs.tasks import stopping

logger = logging.getLogger(__name__)


def wait_for_lock(execute: Callable[..., Any], *statement: Any) -> Any:
    """For `connection.execute_wrapper`. A statement that timed out did nothing and can repeat."""
    while True:
        try:
            return execute(*statement)
        except OperationalError as error:
            code = getattr(error.__cause__, "sqlite_errorcode", None)
            if code != sqlite3.SQLITE_BUSY or stopping.is_set():
                raise
            logger.warning("the database is locked: still waiting")
