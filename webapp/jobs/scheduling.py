"""Chooses the waiting job that a free worker slot takes."""

from datetime import UTC, datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, Max, Q
from django.db.models.functions import Now

from webapp.accounts.models import User
from webapp.jobs.models import MAX_WORKERS_LOST, Job, State, logged
from webapp.site.models import SiteSettings

NEVER = datetime.min.replace(tzinfo=UTC)
RUNNING = Q(state=State.RUNNING)
# These run one at a time, so that a job which kills its worker takes no other down with it.
LAST_CHANCE = Q(workers_lost=MAX_WORKERS_LOST - 1)


def claim_next() -> Job | None:
    """Take a job of whoever has the fewest running, or on a tie of whoever has waited longest."""
    most = SiteSettings.current().running_jobs
    waiting = Job.objects.filter(state=State.QUEUED)
    with transaction.atomic():
        # Locking the owners stops two workers from both taking one person's last free slot.
        owners = User.objects.filter(pk__in=waiting.values("owner")).order_by("pk")
        owner_ids = list(owners.select_for_update(no_key=True).values_list("pk", flat=True))
        served = Job.objects.filter(owner__in=owner_ids).order_by().values_list("owner")
        turns = {
            owner: (running, latest or NEVER)
            for owner, running, latest in served.annotate(
                running=Count("pk", filter=RUNNING), latest=Max("started")
            )
            if running < most
        }
        if Job.objects.filter(RUNNING, LAST_CHANCE).exists():
            waiting = waiting.exclude(LAST_CHANCE)
        jobs = waiting.filter(owner__in=turns).order_by("created").values_list("pk", "owner")
        for job_id, _ in sorted(jobs, key=lambda job: turns[job[1]]):
            if job := claim(job_id):
                return job
    return None


def claim(job_id: UUID) -> Job | None:
    """Take a waiting job. Of several workers that try, only one gets it."""
    with transaction.atomic():
        claimed = Job.objects.filter(pk=job_id, state=State.QUEUED).update(
            state=State.RUNNING,
            attempt=F("attempt") + 1,
            started=Now(),
            heartbeat=Now(),
            **logged("Started"),
        )
        return Job.objects.get(pk=job_id) if claimed else None
