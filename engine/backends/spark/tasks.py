"""What is sent to Spark for a pass, and what the executors do with it."""

import gc
import hashlib
import pickle
import platform
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any, Protocol

from engine.backends.base import Pass
from engine.errors import BackendError, InputError

ENGINE = Path(__file__).parents[2]
JVM_DIED = "Spark's Java process stopped unexpectedly. Try again."

# An accumulator on its way: pickled, or the path of the file that it is pickled in.
Parcel = bytes | str


class Failures(Protocol):
    def add(self, errors: list[Exception], /) -> None: ...


@dataclass(frozen=True)
class Work:
    """What every task of a pass is told."""

    pickled_pass: bytes
    # The code that executors must have; None where they run the caller's own files.
    fingerprint: str | None
    # A private folder that the caller shares with the executors when all are on one machine.
    # Large accumulators pass through it several times as fast as through the JVM. Removing
    # it stops the tasks after their current shard, where Spark takes two seconds to kill them.
    spool: str | None = None


@dataclass(frozen=True)
class Request:
    stage: str
    work: Work
    # Shards are pickled one by one, so that the driver can deal them out without reading them.
    shards: list[bytes]


@dataclass(frozen=True)
class Cluster:
    executors: int
    cores_by_host: dict[str, int]
    spark_version: str
    java_version: str


class SparkLost(BackendError):
    """The context is of no more use; the next pass needs a new one."""


@cache
def engine_fingerprint() -> str:
    digest = hashlib.sha256()
    for path in sorted(ENGINE.rglob("*.py")):
        # It is read as text, since a checkout on Windows may end its lines differently.
        digest.update((path.relative_to(ENGINE).as_posix() + path.read_text("utf-8")).encode())
    return digest.hexdigest()[:12]


def add_shards(work: Work, failures: Failures, groups: Iterable[list[bytes]]) -> Iterator[Parcel]:
    """Add one task's shards to one accumulator."""
    # Read to the end first: Spark only reuses a Python worker that has done so.
    shards = [shard for group in groups for shard in group]
    try:
        job = _open(work)
        accumulator = job.start()
        for shard in shards:
            if work.spool and not Path(work.spool).exists():
                return
            job.add(accumulator, pickle.loads(shard))
    except (InputError, BackendError) as error:
        # If it were raised, Spark would retry in vain and then hand over only its text.
        failures.add([error])
    else:
        yield _pack(accumulator, work.spool)


def merge_parcels(work: Work, failures: Failures, parcels: Iterable[Parcel]) -> Iterator[Parcel]:
    accumulators = map(unpack, parcels)
    try:
        job = _open(work)
        for first in accumulators:
            yield _pack(reduce(job.merge, accumulators, first), work.spool)
    except (InputError, BackendError) as error:
        failures.add([error])


def unpack(parcel: Parcel) -> Any:
    if isinstance(parcel, bytes):
        return pickle.loads(parcel)
    with Path(parcel).open("rb") as file:
        return pickle.load(file)


def _pack(accumulator: Any, spool: str | None) -> Parcel:
    if spool is None:
        return pickle.dumps(accumulator, pickle.HIGHEST_PROTOCOL)
    path = Path(spool, uuid.uuid4().hex)
    with path.open("wb") as file:
        pickle.dump(accumulator, file, pickle.HIGHEST_PROTOCOL)
    return str(path)


def require_engine(fingerprint: str) -> None:
    """On an executor, refuse work from a caller whose code differs."""
    if fingerprint != engine_fingerprint():
        raise BackendError(
            f"The executor on {platform.node()} has another version of LoadTree "
            f"({engine_fingerprint()}, and this is {fingerprint}). "
            "Install the same version on every machine, then restart LoadTree."
        )


def _open(work: Work) -> Pass[Any, Any]:
    if work.fingerprint:
        require_engine(work.fingerprint)
    job: Pass[Any, Any] = pickle.loads(work.pickled_pass)
    _freeze_imports()
    return job


@cache
def _freeze_imports() -> None:
    """PySpark collects garbage after each task; it need not walk through the libraries again."""
    gc.freeze()
