"""Periodically requeues the jobs of dead workers and resends lost messages."""

import logging
import os
import socket
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import F, Q
from django.db.models.functions import Now

from webapp.celery import prune_broker
from webapp.jobs.capacity import job_slots
from webapp.jobs.locks import wait_for_lock
from webapp.jobs.models import (
    MAX_WORKERS_LOST,
    Job,
    State,
    Worker,
    ended,
    requeued,
    stale_before,
    sweeping,
)
from webapp.jobs.queue import send

logger = logging.getLogger(__name__)

JOBS_KEPT_FOR = timedelta(days=90)
GAVE_UP = (
    f"The worker died {MAX_WORKERS_LOST} times while running this job. "
    "The usual cause is too little memory."
)


def sweep(resend_all: bool = False) -> None:
    """Several workers may sweep at once, since every change is conditional."""
    for job in Job.objects.filter(state=State.RUNNING, heartbeat__lt=stale_before()):
        if job.cancel_requested:
            changes = ended(State.CANCELLED)
        elif job.workers_lost + 1 >= MAX_WORKERS_LOST:
            changes = {"crashed": True, **ended(State.FAILED, GAVE_UP)}
        else:
            changes = requeued("The worker stopped answering; the job will start again")
        still_silent = job.this_attempt().filter(heartbeat__lt=stale_before())
        if still_silent.update(workers_lost=F("workers_lost") + 1, **changes):
            logger.warning("job %s: attempt %d lost its worker", job.pk, job.attempt)
            job.discard_attempt()

    waiting = Job.objects.filter(state=State.QUEUED).order_by("created")
    if not resend_all:
        waiting = waiting.filter(Q(sent=None) | Q(sent__lt=stale_before()))
    # A slot that is woken works through the whole queue, so more messages would only pile up.
    for job_id in waiting.values_list("pk", flat=True)[: settings.JOB_SLOTS]:
        send(job_id)
    remove_old_jobs()
    sweeping.send(Job)


def remove_old_jobs() -> None:
    """A job stays as long as the files that it made, since its log tells how they came about."""
    old = Job.objects.filter(finished__lt=Now() - JOBS_KEPT_FOR)
    for job in old.only("attempt"):
        if not (settings.HOME / job.output_location).exists():
            old.filter(pk=job.pk).delete()


def report_alive() -> None:
    Worker.objects.filter(seen__lt=stale_before()).delete()
    facts = {"slots": job_slots(), "seen": Now()}
    Worker.objects.update_or_create(facts, host=socket.gethostname(), process=os.getpid())


def sweep_until(stopping: threading.Event) -> None:
    # The previous worker may have received messages and died before it ran their jobs.
    resend_all = True
    interval = settings.JOB_STALE_SECONDS / 6
    while not stopping.is_set():
        try:
            began = time.monotonic()
            with connection.execute_wrapper(wait_for_lock):
                report_alive()
            # Whatever kept this write waiting has held up the heartbeats of live jobs too.
            if time.monotonic() - began < interval:
                sweep(resend_all)
                resend_all = False
            prune_broker()
        except Exception:
            logger.exception("The sweep failed, and will run again")
        finally:
            connection.close()
        stopping.wait(interval)
