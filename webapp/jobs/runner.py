"""Claims a job, runs its task, and records how it ended."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models.functions import Now

from engine.errors import BackendError, Cancelled, InputError
from webapp.core.ownership import without_folders
from webapp.jobs.locks import wait_for_lock
from webapp.jobs.models import Job, State, ended, requeued
from webapp.jobs.scheduling import claim_next
from webapp.jobs.tasks import Attempt, Task, stopping
from webapp.site import disk
from webapp.site.policy import check_storage

logger = logging.getLogger(__name__)

SUBJECT_GONE = (
    "The dataset or tree was deleted while this job ran, or is no longer shared with you."
)


def run_job(job_id: str) -> None:
    """Run waiting jobs until none is left. The scheduler picks the order, not the message."""
    logger.debug("job %s: message received", job_id)
    with connection.execute_wrapper(wait_for_lock):
        while not stopping.is_set() and (job := claim_next()):
            with thread_named(f"job {job.pk}"):
                run_attempt(Attempt(job))


@contextmanager
def thread_named(name: str) -> Iterator[None]:
    """Rename this thread, so that the log lines of every library name the job."""
    thread = threading.current_thread()
    before, thread.name = thread.name, name
    try:
        yield
    finally:
        thread.name = before


def run_attempt(attempt: Attempt) -> None:
    job = attempt.job
    logger.info("%s started, attempt %d", job.kind, job.attempt)
    had_subject = job.has_subject
    try:
        task = Task.of(job)
        attempt.output.mkdir(parents=True)
        attempt.scratch.mkdir(parents=True)
        with heartbeat(job):
            publish = task.run(attempt)
            job.discard_scratch()
            check_storage(job.owner, disk.unshared_bytes(attempt.output))
            disk.flush(*attempt.output.rglob("*"), attempt.output, attempt.output.parent)
        with transaction.atomic():
            attempt.update(progress=1, **ended(State.DONE))
            job.record_result(publish())
    # A panic in native code, such as Polars, is a BaseException and not an Exception.
    except BaseException as error:
        # If the connection broke during the commit, the results may have been published.
        if not Job.objects.filter(pk=job.pk, attempt=job.attempt, state=State.DONE).exists():
            job.discard_attempt()
            close_unfinished(job, error, had_subject and not job.has_subject)
    else:
        # A job that wrote no files leaves an empty folder, which no row would ever remove.
        with suppress(OSError):
            attempt.output.rmdir()
        logger.info("done")


def close_unfinished(job: Job, error: BaseException, lost_subject: bool) -> None:
    row = job.this_attempt()
    if row.filter(cancel_requested=True).update(**ended(State.CANCELLED)):
        logger.info("cancelled")
    elif isinstance(error, Cancelled):
        row.update(**requeued("The worker was stopped; the job will start again"))
    elif lost_subject:
        # Whatever the error says, such as that a shard is damaged, this is its cause.
        logger.info("lost its subject")
        row.update(**ended(State.FAILED, SUBJECT_GONE))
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
                with connection.execute_wrapper(wait_for_lock):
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
