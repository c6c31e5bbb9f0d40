"""How following stands, on the pages of a dataset and of a tree."""

from dataclasses import replace
from typing import Any

from django import template
from django.utils import timezone

from engine.formatting import count_of
from webapp.datasets.models import StoredDataset
from webapp.following import folders
from webapp.following.models import Following
from webapp.following.trees import Remeasure, as_first_made, drift_to
from webapp.trees.studies import LiveStudy, page_of

register = template.Library()

SCHEDULES = {5: "Every 5 minutes", 60: "Every hour", 24 * 60: "Every day"}
FILES_SHOWN = 10


@register.inclusion_tag("following/folder.html")
def folder_following(dataset: StoredDataset) -> dict[str, Any]:
    following = Following.of(dataset)
    if not (following or folders.has_sources(dataset)):
        return {}
    context = {"dataset": dataset, "following": following, "schedules": SCHEDULES}
    if not following:
        return context
    own = {following.minutes: f"Every {count_of(following.minutes, 'minute')}"}
    new = list(folders.new_files_of(following).items())
    return context | {
        "schedules": dict(sorted((own | SCHEDULES).items())),
        "is_due": following.next_check <= timezone.now(),
        "files": new[:FILES_SHOWN],
        "n_more": max(0, len(new) - FILES_SHOWN),
    }


@register.inclusion_tag("following/tree.html")
def tree_following(study: LiveStudy) -> dict[str, Any]:
    view, drift = study.view, drift_to(study.view.dataset)
    follows = view.stored.follows and view.is_latest
    job = Remeasure.due(view.stored).latest_job() if follows else None
    context = {"view": view, "follows": follows, "job": job}
    if view.rules != view.number and (first := as_first_made(view)):
        link = replace(study, view=first).link(page_of(drift), dataset=drift.dataset)
        return context | {"first": first, "drift": link}
    return context
