"""A dataset's list of changes: kept in its folder, and worked out at once or by a job."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

from django.urls import reverse

from engine.analysis.changes.hours import FEWEST_DAYS_BEFORE, days_a_curve
from engine.analysis.changes.ranking import Changes, MeterChange, days_of
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.analyses.changes import ChangedMeters
from engine.reports.analyses.study import Study
from webapp.accounts.models import User
from webapp.core import cache
from webapp.datasets.models import StoredDataset
from webapp.insights.models import SeenChange
from webapp.jobs.compute import compute_for
from webapp.jobs.inline import inline
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish, Task
from webapp.trees.studies import forget_oldest, result_path

# Fewer added days than these show too little, so a dataset that grows daily takes its last weeks.
FEWEST_ADDED_DAYS = 7


@dataclass(frozen=True)
class DatasetChanges:
    dataset: StoredDataset
    analysis: ChangedMeters

    @classmethod
    def of(cls, dataset: StoredDataset, since: str = "") -> Self:
        """Raises InputError, with the cause, if there can be no list for this dataset or date."""
        analysis, study = ChangedMeters(since), Study.without_tree(dataset.data)
        if not analysis.applies(study):
            raise InputError("This dataset has no meters with load curves.")
        analysis.check(study)
        return cls(dataset, ChangedMeters(since or _first_added_day(dataset)).completed(study))

    @cached_property
    def study(self) -> Study:
        return Study.without_tree(self.dataset.data)

    @property
    def url(self) -> str:
        return f"{reverse('changes:list', args=[self.dataset.pk])}?since={self.analysis.since}"

    @property
    def path(self) -> Path:
        return result_path(self.dataset.folder, self.analysis, self.study)

    def kept(self) -> Changes:
        """Raises `NotKept` if it has not been worked out."""
        return cache.read(self.path, self.analysis.result_adapter())

    def work_out(self, attempt: Attempt | None = None) -> Changes:
        def make() -> Changes:
            data = self.dataset.data
            runner = Runner(compute_for(attempt, data), attempt.progress) if attempt else Runner()
            with runner:
                return self.analysis.run(Study.without_tree(data, runner))

        forget_oldest(self.dataset.folder, self.analysis)
        return cache.make_once(self.path, self.analysis.result_adapter(), make)

    def result_or_job(self, user: User) -> Changes | Job:
        with suppress(cache.NotKept):
            return self.kept()
        with inline(self.analysis.cost(self.study)) as at_once:
            if at_once:
                return self.work_out()
        name, origin = f"Changes in {self.dataset.name}", self.dataset.get_absolute_url()
        return FindChanges(since=self.analysis.since).submit(user, name, self.dataset.pk, origin)

    def unseen_and_seen(self, result: Changes) -> tuple[list[MeterChange], list[MeterChange]]:
        marks = {mark.meter: mark for mark in SeenChange.objects.filter(series=self.dataset.series)}
        both: tuple[list[MeterChange], list[MeterChange]] = [], []
        for change in result["changes"]:
            both[change["meter"] in marks and marks[change["meter"]].covers(change)].append(change)
        return both


def _first_added_day(dataset: StoredDataset) -> str:
    """Empty if it does not suit. A version that added no days takes that of the one before."""
    earlier = dataset.versions().filter(
        version__lt=dataset.version, last_date__lt=dataset.last_date
    )
    if not (ended := earlier.values_list("last_date", flat=True).first()):
        return ""
    added, (first, last) = (
        ended + timedelta(days_a_curve(dataset.data.schema)),
        days_of(dataset.data),
    )
    suits = (added - first).days >= FEWEST_DAYS_BEFORE and (
        last - added
    ).days + 1 >= FEWEST_ADDED_DAYS
    return str(added) * suits


def find_default_changes(dataset: StoredDataset, attempt: Attempt) -> int | None:
    """Work a version's own list out and keep it. Gives what `count_unseen` does."""
    with suppress(InputError):
        DatasetChanges.of(dataset).work_out(attempt)
    return count_unseen(dataset)


def count_unseen(dataset: StoredDataset) -> int | None:
    """Of the version's own list. None if it has not been worked out, or cannot be."""
    try:
        changes = DatasetChanges.of(dataset)
        return len(changes.unseen_and_seen(changes.kept())[0])
    except (InputError, cache.NotKept):
        return None


class FindChanges(Task):
    """Works out the list of the job's subject, a dataset."""

    kind = "changes"

    since: str = ""

    def run(self, attempt: Attempt) -> Publish:
        job = attempt.job
        if not (
            dataset := StoredDataset.visible_to(job.owner).filter(pk=str(job.subject_id)).first()
        ):
            raise InputError("The dataset was deleted, or is no longer shared with you.")
        changes = DatasetChanges.of(dataset, self.since)
        changes.work_out(attempt)
        return lambda: changes.url
