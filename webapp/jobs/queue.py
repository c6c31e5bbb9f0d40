"""What a page or an API can do with a job: submit, cancel and retry."""

import logging
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from engine.errors import InputError
from engine.formatting import count_of
from webapp.accounts.models import User
from webapp.celery import RUN_JOB, app, open_broker
from webapp.jobs.models import Job, State, ended, requeued
from webapp.site.models import SiteSettings

logger = logging.getLogger(__name__)


def submit(
    owner: User,
    kind: str,
    name: str,
    arguments: dict[str, Any],
    origin_url: str = "",
    subject_id: UUID | None = None,
) -> Job:
    """Queue a job, or return the same one if it is under way, as after a double click."""
    with transaction.atomic():
        User.objects.select_for_update(no_key=True).get(pk=owner.pk)
        for job in Job.objects.filter(
            owner=owner, kind=kind, state__in=Job.ACTIVE, cancel_requested=False
        ):
            if (job.arguments, job.subject_id) == (arguments, subject_id):
                return job
        most = SiteSettings.current().waiting_jobs
        if Job.objects.filter(owner=owner, state=State.QUEUED).count() >= most:
            raise InputError(
                f"You may have {count_of(most, 'job')} waiting. Let one start, or cancel one."
            )
        job = Job.objects.create(
            owner=owner,
            kind=kind,
            name=name[:200],
            arguments=arguments,
            origin_url=origin_url,
            subject_id=subject_id,
        )
        transaction.on_commit(lambda: send(job.pk))
    return job


def send(job_id: UUID) -> None:
    try:
        with open_broker() as broker:
            app.send_task(RUN_JOB, [str(job_id)], connection=broker)
    except Exception as error:  # Each transport has errors of its own.
        logger.warning("job %s: not sent, so left for the sweep: %s", job_id, error)
    else:
        Job.objects.filter(pk=job_id).update(sent=Now())


def cancel(job: Job) -> None:
    """A waiting job ends at once, a running one when it next reports progress."""
    row = Job.objects.filter(pk=job.pk)
    row.filter(state__in=Job.ACTIVE).update(cancel_requested=True)
    row.filter(state=State.QUEUED).update(**ended(State.CANCELLED))


def retry(job: Job) -> None:
    fresh = {"cancel_requested": False, "crashed": False, "error": "", "workers_lost": 0}
    stopped = Job.objects.filter(pk=job.pk, state__in=(State.FAILED, State.CANCELLED))
    if stopped.update(**fresh, **requeued("Asked to try again")):
        transaction.on_commit(lambda: send(job.pk))
