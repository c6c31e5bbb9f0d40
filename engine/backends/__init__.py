"""Run a pass over shards and merge what it accumulates. Backends know nothing of trees."""

from engine.backends.base import Backend, Pass
from engine.backends.spark import SparkBackend, SparkProfile, SparkStatus, active_session
from engine.backends.threads import ThreadBackend
from engine.errors import InputError

__all__ = [
    "Backend",
    "Pass",
    "SparkBackend",
    "SparkProfile",
    "SparkStatus",
    "ThreadBackend",
    "open_backend",
]


def open_backend(name: str = "local", master: str | SparkProfile | None = None) -> Backend:
    """The backend that users call `local` or `spark`.

    Without a master or profile, `spark` is this process's own SparkSession, or else `local[*]`.
    """
    if name == "local":
        if master:
            raise InputError("A Spark master is only of use to the backend spark: choose that.")
        return ThreadBackend()
    if name != "spark":
        raise InputError(f"Unknown backend {name!r}: choose local or spark.")
    if not master:
        return SparkBackend(session=active_session())
    return SparkBackend(SparkProfile(master) if isinstance(master, str) else master)
