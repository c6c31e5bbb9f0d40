from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.http import FileResponse
from ninja import Field, Router
from ninja.pagination import paginate

from webapp.accounts.models import SignedInRequest
from webapp.api.common import Pages, Thing
from webapp.api.exports import SENDS_A_FILE
from webapp.publishing import reading
from webapp.publishing.content import FILES
from webapp.publishing.models import PublishedCopy

router = Router(tags=["Published copies"])


class CopyOut(Thing):
    dataset_name: str
    n_segments: int
    published: datetime | None = Field(description="None for a draft.")
    notes: list[str] = Field(description="What privacy folded or hid.")
    files: list[str] = Field(list(FILES))


@router.get("/copies", response=list[CopyOut])
@paginate(Pages)
def list_copies(request: SignedInRequest) -> QuerySet[PublishedCopy]:
    return PublishedCopy.visible_to(request.user).select_related("owner")


@router.get("/copies/{uuid:id}", response=CopyOut)
def get_copy(request: SignedInRequest, id: UUID) -> PublishedCopy:
    return PublishedCopy.find(request.user, id)


@router.get("/copies/{uuid:id}/files/{name}", openapi_extra=SENDS_A_FILE)
def download_from_copy(request: SignedInRequest, id: UUID, name: str) -> FileResponse:
    """One of the copy's `files`. Each download is logged."""
    return reading.download(request, id, name)
