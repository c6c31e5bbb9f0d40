"""Measure a tree's rules again on the latest version of its dataset."""

from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from django.db.models import F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from engine.analysis.remeasuring import remeasure
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.progress import part
from engine.reports.analyses.compare import CompareDatasets
from engine.reports.analyses.segments import SegmentCurves
from engine.tree import Tree
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.jobs.compute import compute_for
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish, Task
from webapp.trees.models import Revision, StoredTree
from webapp.trees.revisions import Conflict, move_head, save_measured
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeView


def set_following(stored: StoredTree, follows: bool) -> Job | None:
    """The job that brings the tree up to date, if it needs one."""
    StoredTree.objects.filter(pk=stored.pk).update(follows=follows)
    is_behind = trees_behind().filter(pk=stored.pk).exists()
    return Remeasure.due(stored).start(stored) if is_behind else None


def trees_behind() -> QuerySet[StoredTree]:
    head = Revision.objects.filter(tree=OuterRef("pk"), number=OuterRef("head"))
    versions = StoredDataset.objects.filter(series=OuterRef("dataset__series"))
    return (
        StoredTree.objects.filter(follows=True, owner__is_active=True)
        .alias(shown=Coalesce(Subquery(head.values("dataset__version")), "dataset__version"))
        .alias(latest=Subquery(versions.order_by("-version").values("version")[:1]))
        .filter(shown__lt=F("latest"))
    )


def catch_up() -> None:
    """What failed or was cancelled is not tried again until the tree or the dataset changes."""
    for stored in trees_behind():
        task = Remeasure.due(stored)
        job = task.latest_job()
        if not (job and (job.is_active or job.can_retry)):
            # If the owner has too many jobs waiting, a later sweep starts it.
            with suppress(InputError):
                task.start(stored)


def as_first_made(view: TreeView) -> TreeView | None:
    """The same rules on the version that they were made on, from which drift is measured."""
    is_gone = view.rules and not view.stored.revisions.filter(number=view.rules).exists()
    return None if is_gone else TreeView.of(view.stored, view.rules, view.size)


def drift_to(dataset: StoredDataset) -> CompareDatasets:
    return CompareDatasets(dataset=str(dataset.pk))


class Remeasure(Task):
    kind = "remeasure"

    tree: UUID
    revision: int
    dataset: UUID

    @classmethod
    def due(cls, stored: StoredTree) -> "Remeasure":
        return cls(tree=stored.pk, revision=stored.head, dataset=stored.dataset.versions()[0].pk)

    def start(self, stored: StoredTree) -> Job:
        name = f"Bring {stored.name[:170]} up to date"
        return self.submit(stored.owner, name, stored.pk, stored.get_absolute_url())

    def latest_job(self) -> Job | None:
        jobs = Job.objects.filter(kind=self.kind, subject_id=self.tree)
        return jobs.filter(
            arguments__revision=self.revision, arguments__dataset=str(self.dataset)
        ).first()

    def run(self, attempt: Attempt) -> Publish:
        owner = attempt.job.owner
        stored = StoredTree.visible_to(owner, Role.OWNER).filter(pk=self.tree).first()
        dataset = StoredDataset.visible_to(owner).filter(pk=self.dataset).first()
        if not (stored and dataset):
            raise InputError(
                "The tree or the dataset was deleted, or is no longer shared with you."
            )
        # Who may open a tree is decided by the version that it grew on.
        if dataset.personal != stored.dataset.personal:
            raise InputError("Only one of the two versions is personal data. Grow a new tree.")
        view = TreeView.of(stored, self.revision)
        freshest = TreeView.of(stored, stored.freshest(view.rules))
        tree = None if freshest.dataset == dataset else self._measure(attempt, view, dataset)

        def publish() -> str:
            # If the tree was edited meanwhile, the next sweep measures that revision instead.
            with suppress(Conflict):
                if tree:
                    save_measured(view, tree, dataset)
                else:
                    move_head(freshest, view.number)
            return stored.get_absolute_url()

        return publish

    def _measure(self, attempt: Attempt, view: TreeView, dataset: StoredDataset) -> Tree:
        with Runner(compute_for(attempt, dataset.data), part(attempt.progress, 0, 0.7)) as runner:
            tree = remeasure(view.tree, dataset.data, runner)
        # With these cached, the tree's page and its drift open at once.
        unsaved = replace(view, revision=Revision(dataset=dataset), tree=tree)
        with LiveStudy.of(unsaved, attempt.job.owner).working(attempt) as study:
            study.result(SegmentCurves())
        if first := as_first_made(view):
            with LiveStudy.of(first, attempt.job.owner).working(attempt) as study:
                study.result(drift_to(dataset))
        return tree
