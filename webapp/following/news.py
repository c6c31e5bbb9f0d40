"""What the home page says is new."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset
from webapp.following.models import Following

NEW_FOR = timedelta(days=7)


@dataclass(frozen=True)
class News:
    dataset: StoredDataset
    # Why new files are not being added. Only the owner is told.
    obstacle: str = ""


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
    return [*waiting, *map(News, recent[:most])]
