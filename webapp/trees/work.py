"""Jobs that make trees."""

from typing import Any

from django.urls import reverse

from engine.analysis.profiles import profile_tree
from engine.errors import InputError
from engine.formatting import count_of
from engine.growth import fit_tree
from engine.growth.compute import Compute, Runner
from engine.progress import part
from engine.simulate.households import simulate_households
from engine.tree import Tree, TreeSettings
from engine.tree.storage import save_tree, settings_from_dict, settings_to_dict
from webapp.accounts.models import User
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER, StoredDataset
from webapp.datasets.work import record_dataset, save_overview
from webapp.jobs.compute import compute_for
from webapp.jobs.models import Job
from webapp.jobs.queue import submit
from webapp.jobs.runner import Attempt, Publish
from webapp.site.policy import with_privacy_floor
from webapp.trees.class_fields import target_name
from webapp.trees.models import TREE_FILE, StoredTree, Where, figures_of
from webapp.trees.viewing import cache_folder, save_profiles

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
    arguments = {
        "dataset": str(dataset.pk),
        "name": name,
        "settings": settings_to_dict(tree_settings),
        "where": where,
    }
    return submit(owner, "fit", f"Grow {name}", arguments, reverse("trees:new", args=[dataset.pk]))


def default_name(dataset: StoredDataset, tree_settings: TreeSettings) -> str:
    if target := tree_settings.target:
        return f"{dataset.name[:130]}: {target_name(dataset.data.schema, target)[:60]}"
    kind = "customer" if tree_settings.question == "customers" else dataset.data.schema.period
    return f"{dataset.name[:170]}: kinds of {kind}"


def fit(attempt: Attempt) -> Publish:
    job, arguments = attempt.job, attempt.job.arguments
    data = find_dataset(job).data
    compute = compute_for(attempt, data, arguments["where"])
    backend = compute.backend
    attempt.log(f"{Where(backend.name).label}: reading {count_of(len(data.shards), 'shard')}")
    tree_settings = with_privacy_floor(settings_from_dict(arguments["settings"]), data.schema)
    fitting = part(attempt.progress, 0, 0.9)
    fitted = fit_tree(data.schema, data.shards, tree_settings, compute, fitting)
    attempt.record_usage(fitted.usage, fitted.schedule)
    return keep_tree(attempt, fitted.tree, arguments["settings"], compute)


def keep_tree(attempt: Attempt, tree: Tree, settings: dict[str, Any], compute: Compute) -> Publish:
    """The last tenth of a job whose arguments give a `dataset` and a `name`."""
    job, data = attempt.job, find_dataset(attempt.job).data
    save_tree(tree, attempt.output / TREE_FILE)
    # So that the tree's page opens at once.
    with Runner(compute, part(attempt.progress, 0.9, 1)) as runner:
        save_profiles(cache_folder(attempt.output), profile_tree(tree, data.shards, runner))

    def publish() -> str:
        return StoredTree.objects.create(
            owner=job.owner,
            name=job.arguments["name"],
            location=job.output_location,
            dataset=find_dataset(job),
            settings=settings,
            backend=compute.backend.name,
            **figures_of(tree),
        ).get_absolute_url()

    return publish


def find_dataset(job: Job) -> StoredDataset:
    editable = StoredDataset.visible_to(job.owner, Role.EDITOR)
    dataset = editable.filter(pk=job.arguments["dataset"]).first()
    if dataset is None:
        raise InputError("The dataset was deleted, or is no longer shared with you.")
    return dataset


def submit_demo(owner: User) -> Job:
    # The job of the first start may still be making the dataset. It now leads on to a tree.
    Job.objects.filter(owner=owner, kind="demo", state__in=Job.ACTIVE).update(arguments={})
    demos = StoredDataset.visible_to(owner, Role.OWNER).filter(simulated=True, name=DEMO_NAME)
    if dataset := demos.first():
        return submit_fit(owner, dataset, DEMO_SETTINGS)
    return submit(owner, "demo", "Simulate households", {})


def start_demo(attempt: Attempt) -> Publish:
    """Make the demo's dataset, and lead on to the job that grows its tree if that is wanted."""
    out = attempt.output / DATASET_FOLDER
    data = simulate_households(out, progress=part(attempt.progress, 0, 0.9))
    save_overview(attempt, data, part(attempt.progress, 0.9, 1))

    def publish() -> str:
        dataset = record_dataset(attempt.job, data, DEMO_NAME)
        if Job.objects.select_for_update().get(pk=attempt.job.pk).arguments.get("dataset_only"):
            return dataset.get_absolute_url()
        return submit_fit(attempt.job.owner, dataset, DEMO_SETTINGS).follow_url

    return publish
