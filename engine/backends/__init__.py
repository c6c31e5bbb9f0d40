"""Run a pass over shards and merge what it accumulates. Backends know nothing of trees."""

from engine.backends.base import Backend, Pass
from engine.backends.threads import ThreadBackend
from engine.errors import InputError

__all__ = ["Backend", "Pass", "ThreadBackend", "open_backend"]


def open_backend(name: str = "local", master: str | None = None) -> Backend:
    """The backend that users call `local` or `spark`."""
    if name == "local":
        return ThreadBackend()
    raise InputError(f"Unknown backend {name!r}: choose local or spark.")
