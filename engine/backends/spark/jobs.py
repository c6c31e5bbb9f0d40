"""Run one pass as one job of a SparkContext, and watch over it."""

import re
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import RDD, SparkContext, accumulators

from engine.backends.spark import tasks
from engine.backends.spark.tasks import JVM_DIED, Cluster, Request, SparkLost
from engine.backends.threads import REPORT_SECONDS
from engine.errors import BackendError

# One task merges this many accumulators, and no more than this many reach the driver.
FAN_IN = 4
# A long pass runs in a few waves of tasks: it shows progress, and a lost task costs less.
SHARDS_A_WAVE = 64
MOST_WAVES = 8
# Each task returns a whole accumulator, so a cluster with no limit still gets no more than this.
CORES_WITHOUT_A_LIMIT = 128
# Executors register one by one. They count as all there after this long without a new one.
SETTLE_SECONDS = 2
STOP_SECONDS = 10

OnProgress = Callable[[float], None]


def count_tasks(n_shards: int, cores: int) -> int:
    waves = min(MOST_WAVES, ceil(n_shards / (cores * SHARDS_A_WAVE)))
    return max(1, min(n_shards, cores * waves))


def cores_on_demand(settings: Mapping[str, str]) -> int:
    """The cores that dynamic allocation may bring, which it does only for tasks that wait."""
    if settings.get("spark.dynamicAllocation.enabled", "").strip().lower() != "true":
        return 0
    if executors := settings.get("spark.dynamicAllocation.maxExecutors"):
        if cores := settings.get("spark.executor.cores"):
            return int(executors) * int(cores)
        # A standalone executor takes all its machine's cores, however many they are.
        if not settings.get("spark.master", "").startswith("spark://"):
            return int(executors)
    return int(settings.get("spark.cores.max", CORES_WITHOUT_A_LIMIT))


class _Errors(accumulators.AccumulatorParam[list[Exception]]):
    def zero(self, value: list[Exception]) -> list[Exception]:
        return []

    def addInPlace(self, value1: list[Exception], value2: list[Exception]) -> list[Exception]:
        return value1 + value2


@dataclass
class JobRunner:
    """Several threads may use one runner at once. `report` may raise to cancel."""

    context: SparkContext
    wait_seconds: float
    settled: bool = False

    def answer(self, request: Request | None, report: OnProgress) -> list[tasks.Parcel] | Cluster:
        """The accumulators of a pass or, without one, a description of the cluster."""
        try:
            cores = self._wait_for_cores(report)
            return self._run(request, cores, report) if request else self._describe()
        except Py4JJavaError as error:
            self._check_running()
            raise _explain(str(error)) from error
        except (Py4JError, ConnectionError) as error:
            raise SparkLost(JVM_DIED) from error

    def _run(self, request: Request, cores: int, report: OnProgress) -> list[tasks.Parcel]:
        failures = self.context.accumulator([], _Errors())
        group = f"loadtree-{uuid.uuid4().hex}"

        def collect() -> list[tasks.Parcel]:
            # A group belongs to the thread that submits the job.
            self.context.setJobGroup(group, request.stage, interruptOnCancel=False)
            return self._plan(request, cores, failures).collect()

        pool = ThreadPoolExecutor(1)
        job = pool.submit(collect)
        try:
            last_had_executors = time.monotonic()
            while not wait([job], REPORT_SECONDS).done and not failures.value:
                if self._executors():
                    last_had_executors = time.monotonic()
                self._check_patience(last_had_executors)
                stages = self._stages(group)
                report(stages[0].numCompletedTasks / stages[0].numTasks if stages else 0.0)
            if failures.value:
                raise failures.value[0]
            return job.result()
        except BaseException:
            if request.work.spool:
                shutil.rmtree(request.work.spool, ignore_errors=True)
            self._stop(group, job)
            raise
        finally:
            pool.shutdown(wait=False)
            accumulators._accumulatorRegistry.pop(failures.aid, None)

    def _plan(self, request: Request, cores: int, failures: tasks.Failures) -> RDD[tasks.Parcel]:
        n_tasks = count_tasks(len(request.shards), cores)
        groups = [request.shards[task::n_tasks] for task in range(n_tasks)]
        add = partial(tasks.add_shards, request.work, failures)
        merge = partial(tasks.merge_parcels, request.work, failures)
        parcels = self.context.parallelize(groups, n_tasks).mapPartitions(add)
        while n_tasks > FAN_IN:
            n_tasks = ceil(n_tasks / FAN_IN)
            keyed = parcels.mapPartitionsWithIndex(
                lambda task, found: ((task // FAN_IN, parcel) for parcel in found)
            )
            parcels = keyed.partitionBy(n_tasks, int).values().mapPartitions(merge)
        return parcels

    def _stop(self, group: str, job: Future[Any]) -> None:
        """Cancel the job, even if it is still being submitted, and wait for its tasks to end."""
        deadline = time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline:
            self.context.cancelJobGroup(group)
            time.sleep(0.05)
            if job.done() and not any(stage.numActiveTasks for stage in self._stages(group)):
                return

    def _stages(self, group: str) -> list[Any]:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        ids = sorted(stage for job in jobs for stage in job.stageIds)
        return list(filter(None, map(tracker.getStageInfo, ids)))

    def _wait_for_cores(self, report: OnProgress) -> int:
        self._check_running()
        if self._scala().isLocal():
            return self._cores()
        started = changed = time.monotonic()
        executors = self._executors()
        # Under dynamic allocation, executors only come once there are tasks.
        if cores := cores_on_demand(dict(self.context.getConf().getAll())):
            return max(cores, self._cores())
        while not (executors and (self.settled or time.monotonic() > changed + SETTLE_SECONDS)):
            if not executors:
                self._check_patience(started)
            report(0.0)
            time.sleep(REPORT_SECONDS)
            if (now := self._executors()) != executors:
                executors, changed = now, time.monotonic()
        self.settled = True
        return self._cores()

    def _cores(self) -> int:
        return int(self._scala().defaultParallelism())

    def _executors(self) -> list[tuple[str, int]]:
        """The host and the cores of each live executor."""
        found = self._scala().statusStore().executorList(True)
        executors = (found.apply(index) for index in range(found.size()))
        pairs = ((each.hostPort().rpartition(":")[0], each.totalCores()) for each in executors)
        return [(host, cores) for host, cores in pairs if cores]

    def _describe(self) -> Cluster:
        executors = self._executors()
        cores_by_host = Counter[str]()
        for host, cores in executors:
            cores_by_host[host] += cores
        jvm: Any = self.context._jvm
        java = jvm.System.getProperty("java.version")
        return Cluster(len(executors), dict(cores_by_host), self.context.version, java)

    def _scala(self) -> Any:
        if self.context._jsc is None:
            raise SparkLost("The Spark session has been stopped.")
        return self.context._jsc.sc()

    def _check_running(self) -> None:
        if self._scala().isStopped():
            raise SparkLost(f"Spark at {self.context.master} ended the application. Try again.")

    def _check_patience(self, since: float) -> None:
        self._check_running()
        if time.monotonic() > since + self.wait_seconds:
            raise SparkLost(
                f"Spark at {self.context.master} gave no executor in {self.wait_seconds:g} "
                "seconds. Check that it has workers with enough free cores and memory, and that "
                "they can reach this machine."
            )


def _explain(trace: str) -> BackendError:
    """One line of Spark's stack trace for the user, and the whole as a note for the log."""
    causes = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", trace.partition("\n\tat ")[0], re.M)
    cause = causes[-1] if causes else trace.partition("\n")[2].partition("\n")[0].lstrip(": ")
    if "No module named 'engine" in cause or "Cannot run program" in cause:
        error = BackendError(
            "The executors lack this version of LoadTree. Install it on every machine, at the "
            "same path as here or in the Python that the setting spark.pyspark.python names."
        )
    else:
        error = BackendError(f"A Spark task failed: {cause[:400]}")
    error.add_note(trace)
    return error
