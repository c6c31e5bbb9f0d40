"""What the home page says is new."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from engine.errors import InputError
from webapp.accounts.models import User
from webapp.datasets.access import may_see_customer_data
from webapp.datasets.models import StoredDataset
from webapp.following.models import Following
from webapp.insights.changes import DatasetChanges, FindChanges, count_unseen
from webapp.jobs.models import Job

NEW_FOR = timedelta(days=7)


@dataclass(frozen=True)
class News:
    dataset: StoredDataset
    # Why new files are not being added. Only the owner is told.
    obstacle: str = ""
    # The meters that changed and are not marked as seen, for those who may list meters.
    n_changed: int | None = None


def find_changes(dataset: StoredDataset) -> None:
    """Have a new version's changes worked out, once, before anyone asks for them."""
    asked_before = Job.objects.filter(kind=FindChanges.kind, subject_id=dataset.pk).exists()
    if dataset.version > 1 and not asked_before:
        # The dataset may be too short for a list, or its owner may have too many jobs waiting.
        with suppress(InputError):
            task = FindChanges(since=DatasetChanges.of(dataset).analysis.since)
            task.submit(dataset.owner, f"Changes in {dataset.name}", dataset.pk)


def news_for(user: User, most: int) -> list[News]:
    """First the datasets that wait for the user, and then those with a recent version."""
    latest = StoredDataset.newest_visible_to(user)
    own = {each.series: each for each in latest.filter(owner=user)}
    waiting = [
        News(own[following.series], obstacle)
        for following in Following.objects.filter(series__in=own).select_related("job")
        if (obstacle := following.problem or following.question)
    ]
    recent = latest.filter(version__gt=1, created__gt=timezone.now() - NEW_FOR)
    recent = recent.exclude(pk__in=[each.dataset.pk for each in waiting])
    return waiting + [
        News(each, n_changed=count_unseen(each) if may_see_customer_data(user, each) else None)
        for each in recent[:most]
    ]
