from datetime import date
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from ninja import Field, File, Router, Schema, Status, UploadedFile
from ninja.pagination import paginate

from engine.errors import InputError
from engine.ingest import Mapping, Question
from webapp.accounts.models import SignedInRequest
from webapp.api.common import Body, Pages, ShortText, Thing
from webapp.api.jobs import JobOut
from webapp.core.ownership import Role
from webapp.datasets import uploads
from webapp.datasets.in_place import add_in_place, start_in_place
from webapp.datasets.models import StoredDataset, Upload
from webapp.datasets.work import submit_import
from webapp.jobs.models import Job
from webapp.places.models import DataRoot

router = Router(tags=["Datasets"])


class UploadOut(Thing):
    files: list[str]
    attribute_files: list[str] = Field(description="Those that describe meters or dates.")


class ProposalOut(Schema):
    id: UUID
    files: list[str]
    attribute_files: list[str]
    mapping: Mapping | None = Field(description="How the files would be read.")
    questions: list[Question] = Field(description="Answer each in the import's mapping.")
    problem: str
    outcome: list[str] = Field(description="What the import would give, once nothing is open.")


class DataFolderOut(Schema):
    id: int
    name: str


class InPlaceIn(Body):
    paths: list[str] = Field(description='Files or folders within it. "." is all of it.')
    dataset: UUID | None = Field(None, description="To add them to this version.")


class ImportIn(Body):
    name: ShortText = ""
    mapping: Mapping = Field(Mapping(), description="Only what the files do not settle.")
    attribute_files: list[str] | None = Field(None, description="To overrule the proposal.")


class DatasetOut(Thing):
    series: UUID = Field(description="The same for all versions of a dataset.")
    version: int
    change: str = Field(description="How it differs from the version before.")
    simulated: bool
    n_meters: int
    n_curves: int
    first_date: date | None
    last_date: date | None


class AttributeOut(Schema):
    name: str
    kind: str
    levels: list[str]
    varies_by: str
    left_out: str = Field(description="Why trees do not use it unless asked.")


class DatasetDetail(DatasetOut):
    energy_kwh: float | None = Field(alias="data.energy_kwh")
    points: int = Field(alias="data.schema.points")
    personal: bool = Field(alias="data.schema.personal")
    attributes: list[AttributeOut] = Field(alias="data.schema.attributes")


def _proposal(upload: Upload) -> dict[str, Any]:
    proposal = uploads.look_at(upload)
    return upload.import_request.to_dict() | {
        "id": upload.pk,
        "mapping": proposal.mapping if proposal.files else None,
        "questions": proposal.questions,
        "problem": proposal.problem,
        "outcome": proposal.outcome,
    }


@router.get("/uploads", response=list[UploadOut])
@paginate(Pages)
def list_uploads(request: SignedInRequest) -> QuerySet[Upload]:
    """Those that are not yet imported."""
    return Upload.visible_to(request.user).select_related("owner")


@router.post("/uploads", response={201: ProposalOut})
def upload_files(request: SignedInRequest, files: File[list[UploadedFile]]) -> Status[Any]:
    """Send readings, and any tables that describe the meters or the dates."""
    return Status(201, _proposal(uploads.store_upload(request.user, files)))


@router.get("/data-folders", response=list[DataFolderOut])
@paginate(Pages)
def list_data_folders(request: SignedInRequest) -> QuerySet[DataRoot]:
    """Those from which you may import without uploading."""
    return DataRoot.open_to(request.user)


@router.post("/data-folders/{int:id}/uploads", response={201: ProposalOut})
def take_in_place(request: SignedInRequest, id: int, asked: InPlaceIn) -> Status[Any]:
    """Make an upload of files that are read where they lie."""
    root = get_object_or_404(DataRoot.open_to(request.user), pk=id)
    if asked.dataset is None:
        return Status(201, _proposal(start_in_place(request.user, root, asked.paths)))
    dataset = StoredDataset.find(request.user, asked.dataset, Role.OWNER)
    upload = uploads.reopen(dataset, reuse=False)
    try:
        return Status(201, _proposal(add_in_place(upload, root, asked.paths)))
    except InputError:
        upload.delete()
        raise


@router.get("/uploads/{uuid:id}", response=ProposalOut)
def get_upload(request: SignedInRequest, id: UUID) -> dict[str, Any]:
    return _proposal(Upload.find(request.user, id))


@router.delete("/uploads/{uuid:id}", response={204: None})
def delete_upload(request: SignedInRequest, id: UUID) -> None:
    Upload.find(request.user, id).delete()


@router.post("/uploads/{uuid:id}/import", response={202: JobOut})
def import_upload(request: SignedInRequest, id: UUID, asked: ImportIn) -> Status[Job]:
    """The job's result is the dataset. While a question is open, the answer is 422."""
    upload = Upload.find(request.user, id)
    given = asked.mapping.chosen()
    by_file = [*upload.mapping.get("by_file", []), *given.get("by_file", [])]
    upload.mapping = Mapping.from_dict(upload.mapping | given | {"by_file": by_file}).chosen()
    if upload.late_question and given.keys() & {upload.late_question["field"], "by_file"}:
        upload.late_question = None
    upload.name = asked.name or upload.name
    if asked.attribute_files is not None:
        if unknown := set(asked.attribute_files) - set(upload.files):
            raise InputError(f"The upload has no file {min(unknown)!r}.")
        upload.attribute_files = asked.attribute_files
    proposal = uploads.look_at(upload)
    if proposal.problem:
        raise InputError(proposal.problem)
    for question in proposal.questions:
        choices = f": {' or '.join(question.choices[:12])}" if question.choices else ""
        raise InputError(f"{question.text} Give mapping.{question.field}{choices}.")
    upload.save(update_fields=["name", "mapping", "attribute_files", "late_question"])
    return Status(202, submit_import(upload))


@router.get("/datasets", response=list[DatasetOut])
@paginate(Pages)
def list_datasets(request: SignedInRequest) -> QuerySet[StoredDataset]:
    """Yours and those shared with you. Each version has an id of its own."""
    return StoredDataset.visible_to(request.user).select_related("owner")


@router.get("/datasets/{uuid:id}", response=DatasetDetail)
def get_dataset(request: SignedInRequest, id: UUID) -> StoredDataset:
    dataset = StoredDataset.find(request.user, id)
    # A damaged file is to give its own error, not one of the schema.
    assert dataset.data
    return dataset


@router.delete("/datasets/{uuid:id}", response={204: None})
def delete_dataset(request: SignedInRequest, id: UUID, with_trees: bool = False) -> None:
    """Delete this version. If it has trees, anyone's, `with_trees` must say that they go too."""
    dataset = StoredDataset.find(request.user, id, Role.OWNER)
    if not with_trees and dataset.trees.exists():
        raise InputError("Its trees would be deleted too. If they should be, give with_trees=true.")
    if not with_trees and dataset.revisions.filter(original=None).exists():
        raise InputError("Trees would lose edits made on it. If they may, give with_trees=true.")
    dataset.delete()
