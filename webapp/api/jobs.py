from uuid import UUID

from django.db.models import QuerySet
from ninja import Field, Router
from ninja.pagination import paginate

from webapp.accounts.models import SignedInRequest
from webapp.api.common import Pages, Thing
from webapp.jobs import queue
from webapp.jobs.models import Job, State

router = Router(tags=["Jobs"])


class JobOut(Thing):
    kind: str
    state: State
    stage: str
    progress: float = Field(description="From 0 to 1.")
    error: str
    result: UUID | None = Field(
        alias="result_id", description="The id of the dataset, tree or export that it made."
    )


@router.get("/jobs", response=list[JobOut])
@paginate(Pages)
def list_jobs(request: SignedInRequest) -> QuerySet[Job]:
    return Job.visible_to(request.user).select_related("owner").defer("log", "arguments")


@router.get("/jobs/{uuid:id}", response=JobOut)
def get_job(request: SignedInRequest, id: UUID) -> Job:
    return Job.find(request.user, id)


@router.post("/jobs/{uuid:id}/cancel", response=JobOut)
def cancel_job(request: SignedInRequest, id: UUID) -> Job:
    """A waiting job ends at once, and a running one within moments."""
    queue.cancel(Job.find(request.user, id))
    return Job.find(request.user, id)


@router.post("/jobs/{uuid:id}/retry", response=JobOut)
def retry_job(request: SignedInRequest, id: UUID) -> Job:
    """Only a job that failed or was cancelled starts again."""
    queue.retry(Job.find(request.user, id))
    return Job.find(request.user, id)
