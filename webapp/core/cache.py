"""Results that are kept in JSON files. A file that is lost or damaged is simply made again."""

import fcntl
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from engine.dataset.files import published

Kept = TypeVar("Kept")


class NotKept(Exception):
    """The file is missing, or does not hold a result of the expected type."""


def read(path: Path, adapter: TypeAdapter[Kept]) -> Kept:
    """Callers share what it returns, so they must not change it."""
    try:
        found: Kept = _parse(path, path.stat().st_mtime_ns, adapter)
    except (FileNotFoundError, ValidationError) as error:
        raise NotKept from error
    return found


@lru_cache(maxsize=8)
def _parse(path: Path, written: int, adapter: TypeAdapter[Any]) -> Any:
    return adapter.validate_json(path.read_bytes())


def write(path: Path, adapter: TypeAdapter[Kept], result: Kept) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with published(path) as aside:
        aside.write_bytes(to_json(adapter.dump_python(result)))


def make_once(path: Path, adapter: TypeAdapter[Kept], make: Callable[[], Kept]) -> Kept:
    """If several threads or processes ask at once, one makes the result and the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_suffix(".lock")
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with suppress(NotKept):
                return read(path, adapter)
            write(path, adapter, make())
            return read(path, adapter)
        finally:
            lock_file.unlink(missing_ok=True)
