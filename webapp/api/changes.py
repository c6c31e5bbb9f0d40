from typing import Any
from uuid import UUID

from ninja import Router, Status
from pydantic_core import to_json

from engine.analysis.changes.ranking import Changes
from webapp.accounts.models import SignedInRequest
from webapp.api.jobs import JobOut
from webapp.datasets.access import require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.exports.downloads import log
from webapp.insights.changes import DatasetChanges
from webapp.jobs.models import Job

router = Router(tags=["Analyses"])


class ChangesOut(Changes):
    # The meters whose rows are marked as seen.
    seen: list[str]


@router.get("/datasets/{uuid:id}/changes", response={200: ChangesOut, 202: JobOut})
def list_changes(request: SignedInRequest, id: UUID, since: str = "") -> Status[Any]:
    """The meters that changed, the strongest first. After 202, ask again once that job is done."""
    dataset = StoredDataset.find(request.user, id)
    require_customer_data(request.user, dataset)
    changes = DatasetChanges.of(dataset, since)
    if isinstance(result := changes.result_or_job(request.user), Job):
        return Status(202, result)
    name, size = f"changes since {result['since']}", len(to_json(result))
    log(request, file=name, size=size, customer_data=dataset.personal, dataset=dataset.description)
    seen = [change["meter"] for change in changes.unseen_and_seen(result)[1]]
    return Status(200, {**result, "seen": seen})
