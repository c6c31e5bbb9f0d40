"""Run passes on Spark."""

import pickle
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from engine.backends.base import Accumulator, Item, MergingPass, Pass
from engine.backends.spark.process import borrow_driver, stop_drivers
from engine.backends.spark.profile import LOCAL, SparkProfile
from engine.backends.spark.tasks import Cluster, Request, Work, engine_fingerprint, unpack
from engine.errors import InputError
from engine.progress import Progress, silent

Answer = Callable[[Request | None, Callable[[float], None]], Any]


@dataclass(frozen=True)
class SparkStatus:
    master: str
    executors: int
    cores: int
    spark_version: str
    java_version: str
    # The versions of Python that the executors run.
    python_versions: tuple[str, ...]
    engine_fingerprint: str

    def __str__(self) -> str:
        return (
            f"Connected to {self.master}. Executors: {self.executors}, cores: {self.cores}. "
            f"Spark {self.spark_version}, Java {self.java_version}, "
            f"Python {' and '.join(self.python_versions)}, engine {self.engine_fingerprint}."
        )


class SparkBackend:
    """Cheap to make: Spark starts with the first pass, and stays warm for equal profiles.

    Given a `SparkSession`, it uses that as it is, and never stops it.
    """

    name = "spark"
    shares_memory = False

    def __init__(self, profile: SparkProfile | None = None, session: Any = None) -> None:
        self.profile = profile or SparkProfile()
        self._runner = None
        self.master = self.profile.master
        if session is not None:
            from engine.backends.spark.jobs import JobRunner

            if not hasattr(session, "sparkContext"):
                raise InputError(
                    "LoadTree needs a classic SparkSession, not one of Spark Connect. "
                    "Name a master, or choose the backend local."
                )
            self._runner = JobRunner(session.sparkContext, self.profile.wait_seconds)
            self.master = session.sparkContext.master

    @property
    def on_this_machine(self) -> bool:
        return self.master.startswith("local")

    @cached_property
    def workers(self) -> int:
        if not self._runner and self.profile.local_cores:
            return self.profile.local_cores
        cores_by_host = self._describe(silent).cores_by_host
        return max(cores_by_host.values(), default=self.profile.executor_cores or 1)

    def run(
        self, job: Pass[Item, Accumulator], shards: Sequence[Item], progress: Progress = silent
    ) -> Accumulator:
        progress(job.stage, 0.0)
        if not shards:
            return job.start()
        fingerprint = None if LOCAL.fullmatch(self.master) else engine_fingerprint()
        pickled_pass = pickle.dumps(job, pickle.HIGHEST_PROTOCOL)
        pickled_shards = [pickle.dumps(shard, pickle.HIGHEST_PROTOCOL) for shard in shards]
        with self._spark() as (answer, spool):
            request = Request(job.stage, Work(pickled_pass, fingerprint, spool), pickled_shards)
            parcels = answer(request, lambda done: progress(job.stage, done))
            merged: Accumulator = reduce(job.merge, map(unpack, parcels))
            return merged

    def check_connection(self, progress: Progress = silent) -> SparkStatus:
        """Run a tiny pass across the cores. Raises `BackendError` where a real one would."""
        cores = sum(self._describe(progress).cores_by_host.values())
        pythons = self.run(_PythonVersions(), range(max(1, cores)), progress)
        cluster = self._describe(progress)
        return SparkStatus(
            master=self.master,
            executors=cluster.executors,
            cores=sum(cluster.cores_by_host.values()),
            spark_version=cluster.spark_version,
            java_version=cluster.java_version,
            python_versions=tuple(sorted(pythons)),
            engine_fingerprint=engine_fingerprint(),
        )

    def close(self) -> None:
        """Stop the profile's driver now, instead of once it is idle or this process ends."""
        if not self._runner:
            stop_drivers(self.profile)

    def _describe(self, progress: Progress) -> Cluster:
        with self._spark() as (answer, _):
            cluster: Cluster = answer(None, lambda done: progress(_PythonVersions.stage, done))
            return cluster

    @contextmanager
    def _spark(self) -> Iterator[tuple[Answer, str | None]]:
        """The function that answers requests, and the folder shared with executors, if any."""
        if self._runner:
            yield self._runner.answer, None
            return
        with borrow_driver(self.profile) as driver:
            if not self.profile.is_local:
                yield driver.answer, None
                return
            with tempfile.TemporaryDirectory(
                dir=driver.folder, ignore_cleanup_errors=True
            ) as spool:
                yield driver.answer, spool


def active_session() -> Any:
    """The `SparkSession` that this process already has, if any, be it one of Spark Connect."""
    connect = sys.modules.get("pyspark.sql.connect.session")
    remote = connect and connect.SparkSession._default_session
    if "pyspark" not in sys.modules:
        return None
    from pyspark.sql import SparkSession

    return SparkSession._instantiatedSession or remote


class _PythonVersions(MergingPass):
    stage = "Connecting to Spark"

    def start(self) -> set[str]:
        return set()

    def add(self, versions: set[str], task: int) -> None:
        versions.add(platform.python_version())
