from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from ninja import Field, File, Form, Router, Status, UploadedFile
from ninja.pagination import paginate
from pydantic import field_validator

from engine.growth import check_settings
from engine.tree import TreeSettings
from engine.tree.storage import settings_to_dict
from webapp.accounts.models import SignedInRequest
from webapp.api.common import Body, Pages, ShortText, Thing
from webapp.api.jobs import JobOut
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.exports.importing import submit_tree_file
from webapp.jobs.models import Job
from webapp.site.policy import default_tree_settings
from webapp.trees.models import StoredTree, Where
from webapp.trees.work import submit_fit

router = Router(tags=["Trees"])


class FitIn(Body):
    name: ShortText = ""
    where: Where = Where.AUTOMATIC
    settings: TreeSettings = Field(
        default_factory=default_tree_settings,
        description="What is left out takes the site's default. A `target` makes a class tree.",
        examples=[{"leaves": 8, "question": "days"}],
    )

    @field_validator("settings", mode="before")
    @classmethod
    def over_the_defaults(cls, given: Any) -> Any:
        return (
            settings_to_dict(default_tree_settings()) | given if isinstance(given, dict) else given
        )


class TreeOut(Thing):
    """Rules and curves come only as exports, which are folded for privacy and logged."""

    dataset: UUID = Field(alias="dataset_id", description="The version that it grew on.")
    measured_on: UUID = Field(description="The version that its figures describe.")
    revision: int = Field(alias="head", description="The latest. 0 is the tree as it was fitted.")
    n_segments: int
    explained: float = Field(description="From 0 to 1, on the fitted rows.")
    explained_heldout: float | None
    accuracy_heldout: float | None = Field(description="Of a class tree that was validated.")

    @staticmethod
    def resolve_measured_on(stored: StoredTree) -> UUID:
        return stored.dataset_at(stored.head).pk


@router.post("/datasets/{uuid:id}/trees", response={202: JobOut})
def fit_tree(request: SignedInRequest, id: UUID, asked: FitIn) -> Status[Job]:
    """Grow a tree, which is the job's result. The privacy floor raises a lower `min_meters`."""
    dataset = StoredDataset.find(request.user, id, Role.EDITOR)
    check_settings(dataset.data.schema, asked.settings)
    return Status(202, submit_fit(request.user, dataset, asked.settings, asked.name, asked.where))


@router.post("/datasets/{uuid:id}/tree-files", response={202: JobOut})
def import_tree(
    request: SignedInRequest,
    id: UUID,
    file: File[UploadedFile],
    name: Form[ShortText | None] = None,
) -> Status[Job]:
    """Import a tree's JSON. On a dataset other than its own, its figures are measured again."""
    dataset = StoredDataset.find(request.user, id, Role.EDITOR)
    return Status(202, submit_tree_file(request.user, dataset, file, name or ""))


@router.get("/trees", response=list[TreeOut])
@paginate(Pages)
def list_trees(request: SignedInRequest) -> QuerySet[StoredTree]:
    return StoredTree.visible_to(request.user).select_related("owner")


@router.get("/trees/{uuid:id}", response=TreeOut)
def get_tree(request: SignedInRequest, id: UUID) -> StoredTree:
    return StoredTree.find(request.user, id)


@router.delete("/trees/{uuid:id}", response={204: None})
def delete_tree(request: SignedInRequest, id: UUID) -> None:
    StoredTree.find(request.user, id, Role.OWNER).delete()
