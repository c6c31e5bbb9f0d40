from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Router, Schema

from webapp.accounts.models import SignedInRequest
from webapp.api.common import Body
from webapp.api.jobs import JobOut
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.following import folders
from webapp.following.models import Following
from webapp.following.trees import Remeasure, set_following
from webapp.trees.models import StoredTree

router = Router(tags=["Following"])


class ScheduleIn(Body):
    minutes: int | None = Field(ge=1, le=folders.MOST_MINUTES, description="null stops following.")


class PassOverIn(Body):
    file: str = Field(description="One of `new_files`.")


class FolderOut(Schema):
    latest: UUID = Field(description="The dataset's latest version.")
    minutes: int | None = Field(None, description="Between checks. null if it is not followed.")
    checked: datetime | None = None
    problem: str = Field("", description="Why the last check could not look at the files.")
    new_files: list[str] = Field([], description="Those that the latest version lacks.")
    passed_over: list[str] = Field([], description="Those left out until they change.")
    question: str = Field("", description="Why the new files wait for you.")
    upload: UUID | None = Field(None, description="Their upload. To answer, import it.")


class FollowsIn(Body):
    follows: bool


class FollowsOut(Schema):
    follows: bool
    job: JobOut | None = Field(description="The one that is to bring it to the latest version.")


def _folder(dataset: StoredDataset) -> dict[str, Any]:
    latest = {"latest": dataset.versions()[0].pk}
    if not (following := Following.of(dataset)):
        return latest
    return latest | {
        "minutes": following.minutes,
        "checked": following.checked,
        "problem": following.problem,
        "new_files": list(following.new_files),
        "passed_over": list(following.passed_over),
        "question": following.question,
        "upload": upload.pk if (upload := following.upload) else None,
    }


def _tree(stored: StoredTree) -> dict[str, Any]:
    stored.refresh_from_db()
    return {"follows": stored.follows, "job": Remeasure.due(stored).latest_job()}


@router.get("/datasets/{uuid:id}/following", response=FolderOut)
def get_following(request: SignedInRequest, id: UUID) -> dict[str, Any]:
    """The id may be that of any version."""
    return _folder(StoredDataset.find(request.user, id, Role.OWNER))


@router.put("/datasets/{uuid:id}/following", response=FolderOut)
def follow_folder(request: SignedInRequest, id: UUID, asked: ScheduleIn) -> dict[str, Any]:
    """Check the files and folders that it reads in place: now, and then every so many minutes."""
    dataset = StoredDataset.find(request.user, id, Role.OWNER)
    folders.follow(dataset, asked.minutes)
    return _folder(dataset)


@router.post("/datasets/{uuid:id}/following/pass-over", response=FolderOut)
def pass_over_file(request: SignedInRequest, id: UUID, asked: PassOverIn) -> dict[str, Any]:
    """Leave a new file out, unless it changes."""
    dataset = StoredDataset.find(request.user, id, Role.OWNER)
    folders.pass_over(dataset, asked.file)
    return _folder(dataset)


@router.get("/trees/{uuid:id}/following", response=FollowsOut)
def get_tree_following(request: SignedInRequest, id: UUID) -> dict[str, Any]:
    return _tree(StoredTree.find(request.user, id, Role.OWNER))


@router.put("/trees/{uuid:id}/following", response=FollowsOut)
def follow_latest(request: SignedInRequest, id: UUID, asked: FollowsIn) -> dict[str, Any]:
    """Its rules stay, and are measured again on each new version of its dataset."""
    stored = StoredTree.find(request.user, id, Role.OWNER)
    set_following(stored, asked.follows)
    return _tree(stored)
