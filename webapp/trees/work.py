"""Jobs that make trees."""

from typing import Annotated
from uuid import UUID

from django.urls import reverse

from engine.errors import InputError
from engine.formatting import count_of
from engine.growth import fit_tree
from engine.growth.compute import Compute, Runner
from engine.progress import part
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Study
from engine.simulate.households import simulate_households
from engine.tree import Tree, TreeSettings
from engine.tree.storage import save_tree, settings_from_dict, settings_to_dict
from webapp.accounts.models import User
from webapp.core import cache
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER, StoredDataset
from webapp.datasets.work import record_dataset, save_overview
from webapp.jobs.compute import compute_for
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish, Task, as_dict
from webapp.site.policy import with_privacy_floor
from webapp.trees.class_fields import target_name
from webapp.trees.models import TREE_FILE, StoredTree, Where, figures_of
from webapp.trees.studies import result_path

DEMO_NAME = "Demo households"
DEMO_SETTINGS = TreeSettings(leaves=8)


def submit_fit(
    owner: User,
    dataset: StoredDataset,
    tree_settings: TreeSettings,
    name: str = "",
    where: str = Where.AUTOMATIC,
) -> Job:
    name = name or default_name(dataset, tree_settings)
    task = FitTree(dataset=dataset.pk, name=name, settings=tree_settings, where=Where(where))
    return task.submit(owner, f"Grow {name}", dataset.pk, reverse("trees:new", args=[dataset.pk]))


def default_name(dataset: StoredDataset, tree_settings: TreeSettings) -> str:
    if target := tree_settings.target:
        return f"{dataset.name[:130]}: {target_name(dataset.data.schema, target)[:60]}"
    if tree_settings.question == "profiles":
        return f"{dataset.name[:170]}: standard profiles"
    if tree_settings.uses_habits:
        return f"{dataset.name[:170]}: habits"
    kind = "customer" if tree_settings.by_customer else dataset.data.schema.period
    return f"{dataset.name[:170]}: kinds of {kind}"


class TreeTask(Task):
    """What the jobs that make a tree have in common."""

    dataset: UUID
    name: str

    def find_dataset(self, owner: User) -> StoredDataset:
        editable = StoredDataset.visible_to(owner, Role.EDITOR)
        dataset = editable.filter(pk=self.dataset).first()
        if dataset is None:
            raise InputError("The dataset was deleted, or is no longer shared with you.")
        return dataset

    def keep_tree(
        self, attempt: Attempt, tree: Tree, settings: TreeSettings, compute: Compute
    ) -> Publish:
        """Save the tree, as the last tenth of the job. `settings` are those that were asked for."""
        job, data = attempt.job, self.find_dataset(attempt.job.owner).data
        save_tree(tree, attempt.output / TREE_FILE)
        # With its profiles cached, the tree's page opens at once.
        with Runner(compute, part(attempt.progress, 0.9, 1)) as runner:
            study, curves = Study(tree=tree, dataset=data, runner=runner), SegmentCurves()
            path = result_path(attempt.output, curves, study)
            cache.write(path, curves.result_adapter(), study.result(curves))

        def publish() -> StoredTree:
            return StoredTree.objects.create(
                owner=job.owner,
                name=self.name,
                location=job.output_location,
                dataset=self.find_dataset(job.owner),
                settings=settings_to_dict(settings),
                backend=compute.backend.name,
                **figures_of(tree),
            )

        return publish


class FitTree(TreeTask):
    kind = "fit"

    settings: Annotated[TreeSettings, as_dict(settings_to_dict, settings_from_dict)]
    where: Where = Where.AUTOMATIC

    def run(self, attempt: Attempt) -> Publish:
        data = self.find_dataset(attempt.job.owner).data
        compute = compute_for(attempt, data, self.where)
        backend = compute.backend
        attempt.log(f"{Where(backend.name).label}: reading {count_of(len(data.shards), 'shard')}")
        tree_settings = with_privacy_floor(self.settings, data.schema)
        fitting = part(attempt.progress, 0, 0.9)
        fitted = fit_tree(data.schema, data.shards, tree_settings, compute, fitting)
        attempt.record_usage(fitted.usage, fitted.schedule)
        return self.keep_tree(attempt, fitted.tree, self.settings, compute)


def submit_demo(owner: User) -> Job:
    # The job of the first start may still be making the dataset. It now leads on to a tree.
    Job.objects.filter(owner=owner, kind=Demo.kind, state__in=Job.ACTIVE).update(
        arguments=Demo().model_dump()
    )
    demos = StoredDataset.visible_to(owner, Role.OWNER).filter(simulated=True, name=DEMO_NAME)
    if dataset := demos.first():
        return submit_fit(owner, dataset, DEMO_SETTINGS)
    return Demo().submit(owner, "Simulate households")


class Demo(Task):
    """Makes the demo's dataset, and leads on to the job that grows its tree if that is wanted."""

    kind = "demo"

    dataset_only: bool = False

    def run(self, attempt: Attempt) -> Publish:
        out = attempt.output / DATASET_FOLDER
        data = simulate_households(out, progress=part(attempt.progress, 0, 0.9))
        save_overview(attempt, data, part(attempt.progress, 0.9, 1))

        def publish() -> StoredDataset | str:
            dataset = record_dataset(attempt.job, data, DEMO_NAME)
            # `submit_demo` may have changed the arguments while the job ran.
            if Demo.of(Job.objects.select_for_update().get(pk=attempt.job.pk)).dataset_only:
                return dataset
            return submit_fit(attempt.job.owner, dataset, DEMO_SETTINGS).follow_url

        return publish
