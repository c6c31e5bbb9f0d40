"""The Celery application, on Redis or else on a SQLite file in the home folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from celery import Celery
from django.conf import settings
from kombu.connection import Connection
from kombu.transport import sqlalchemy

RUN_JOB = "loadtree.run_job"
BROKER_FILE = settings.HOME / "broker.sqlite3"
BROKER_PATIENCE_SECONDS = 3

# Given as a transport option, this would be passed on to SQLAlchemy, which refuses it.
sqlalchemy.Transport.polling_interval = 0.1


def verified(redis_url: str) -> str:
    """Left alone, kombu accepts any certificate over TLS. The URL's own options still win."""
    parts = urlsplit(redis_url)
    if parts.scheme != "rediss":
        return redis_url
    options = f"ssl_cert_reqs=required&ssl_check_hostname=true&{parts.query}"
    return parts._replace(query=options).geturl()


app = Celery("loadtree")
app.conf.update(
    broker_url=verified(settings.REDIS_URL) or f"sqla+sqlite:///{BROKER_FILE}",
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    # The sweep sends again what could not be sent, so a page need not wait for the broker.
    task_publish_retry=False,
    # Threads share one warm Spark context, and the engine's kernels release the GIL.
    worker_pool="threads",
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
)


@contextmanager
def open_broker() -> Iterator[Connection]:
    """Connect to the broker, and fail at once if it is down."""
    limits = dict.fromkeys(("socket_connect_timeout", "socket_timeout"), BROKER_PATIENCE_SECONDS)
    with app.connection_for_write(transport_options=limits if settings.REDIS_URL else {}) as link:
        yield link.ensure_connection(max_retries=0)


def prune_broker() -> None:
    """The SQLite transport hides the messages that it has delivered, but never deletes them."""
    if not settings.REDIS_URL and BROKER_FILE.exists():
        with closing(sqlite3.connect(BROKER_FILE)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
