"""The one wrapper that claims, runs and closes every job."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models.functions import Now
from django.utils.module_loading import import_string

from engine.errors import BackendError, Cancelled, InputError
from engine.growth.compute import Usage
from webapp.core.ownership import without_folders
from webapp.jobs.models import Job, State, ended, logged, requeued
from webapp.jobs.scheduling import claim_next
from webapp.site import disk
from webapp.site.policy import check_storage

logger = logging.getLogger(__name__)

REPORT_SECONDS = 0.25

# Set when the worker is told to stop. Its jobs then go back to the queue.
stopping = threading.Event()


class Attempt:
    """One run of a job: its folders, and its line to the job's row."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.output: Path = settings.HOME / job.output_location
        self.scratch = job.scratch
        self._reported = float("-inf")
        self._stages: set[str] = set()

    def progress(self, stage: str, done: float) -> None:
        """The engine's callback. Raises once the job is cancelled or has passed to another."""
        if stopping.is_set():
            raise Cancelled
        is_new = stage not in self._stages
        if is_new or time.monotonic() - self._reported >= REPORT_SECONDS:
            self.update(stage=stage, progress=done, **(logged(stage) if is_new else {}))
            self._stages.add(stage)
            self._reported = time.monotonic()

    def log(self, line: str) -> None:
        self.update(**logged(line))

    def record_usage(self, usage: Usage, schedule: str) -> None:
        self.update(usage={**asdict(usage), "schedule": schedule})

    def scratch_under(self, parent: str) -> str:
        """A working folder elsewhere, which is removed like `scratch`, however the job ends."""
        self.job.other_scratch = f"{parent.rstrip('/')}/{self.scratch.name}"
        self.update(other_scratch=self.job.other_scratch)
        return self.job.other_scratch

    def update(self, **changes: object) -> None:
        if not self.job.this_attempt().filter(cancel_requested=False).update(**changes):
            raise Cancelled


# A handler writes files under `attempt.output` and returns a function that creates their rows and
# gives the URL of the result. That function runs in the transaction that ends the job, so results
# appear once or not at all. InputError and BackendError are expected, and shown as they are.
Publish = Callable[[], str]
Handler = Callable[[Attempt], Publish]

# For code that pages and jobs share.
current_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def run_job(job_id: str) -> None:
    """A message wakes a slot, which runs jobs in their turn: not always this one first."""
    logger.debug("job %s: message received", job_id)
    while not stopping.is_set() and (job := claim_next()):
        with thread_named(f"job {job.pk}"):
            run_attempt(Attempt(job))


@contextmanager
def thread_named(name: str) -> Iterator[None]:
    """Every line of the log carries its thread's name, whichever library wrote it."""
    thread = threading.current_thread()
    before, thread.name = thread.name, name
    try:
        yield
    finally:
        thread.name = before


def run_attempt(attempt: Attempt) -> None:
    job = attempt.job
    logger.info("%s started, attempt %d", job.kind, job.attempt)
    before = current_attempt.set(attempt)
    try:
        handler: Handler = import_string(settings.JOB_HANDLERS[job.kind])
        attempt.output.mkdir(parents=True)
        attempt.scratch.mkdir(parents=True)
        with heartbeat(job):
            publish = handler(attempt)
            job.discard_scratch()
            check_storage(job.owner, disk.unshared_bytes(attempt.output))
            disk.flush(*attempt.output.rglob("*"), attempt.output, attempt.output.parent)
        with transaction.atomic():
            attempt.update(progress=1, **ended(State.DONE))
            Job.objects.filter(pk=job.pk).update(result_url=publish())
    # Not only Exception: a panic in native code, such as Polars, is a BaseException.
    except BaseException as error:
        # If the connection broke during the commit, the results may have been published.
        if not Job.objects.filter(pk=job.pk, attempt=job.attempt, state=State.DONE).exists():
            job.discard_attempt()
            close_unfinished(job, error)
    else:
        # Where the results live elsewhere, no row would ever remove the empty folder.
        with suppress(OSError):
            attempt.output.rmdir()
        logger.info("done")
    finally:
        current_attempt.reset(before)


def close_unfinished(job: Job, error: BaseException) -> None:
    row = job.this_attempt()
    if row.filter(cancel_requested=True).update(**ended(State.CANCELLED)):
        logger.info("cancelled")
    elif isinstance(error, Cancelled):
        row.update(**requeued("The worker was stopped; the job will start again"))
    elif disk.is_disk_full(error):
        logger.error("the disk is full: %s", error)
        row.update(crashed=True, **ended(State.FAILED, disk.FULL))
    elif isinstance(error, InputError | BackendError):
        logger.info("failed with %s", type(error).__name__)
        row.update(**ended(State.FAILED, without_folders(str(error))))
    else:
        logger.error("crashed", exc_info=error)
        row.update(crashed=True, **ended(State.FAILED, describe_crash(error)))


def describe_crash(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "The server ran out of memory."
    cause = without_folders(str(error)).partition("\n")[0][:300]
    return f"LoadTree met an unexpected error. {type(error).__name__}: {cause}"


@contextmanager
def heartbeat(job: Job) -> Iterator[None]:
    """Show that the worker lives, even through a step that reports no progress."""
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(settings.JOB_STALE_SECONDS / 6):
            try:
                job.this_attempt().update(heartbeat=Now())
            except DatabaseError as error:
                logger.warning("job %s: missed a heartbeat: %s", job.pk, error)
            finally:
                connection.close()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
