import pytest
from kombu import Connection

from webapp.celery import app


@pytest.fixture(autouse=True)
def broker(monkeypatch, home):
    """The status page connects to the broker, which must not be the developer's own."""
    url = f"sqla+sqlite:///{home}/broker.sqlite3"
    monkeypatch.setattr(app, "connection_for_write", lambda **_: Connection(url))
