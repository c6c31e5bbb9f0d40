"""Delete the old versions that a followed folder made, once nothing needs them."""

import json
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q

from webapp.datasets.models import StoredDataset
from webapp.exports.models import Export
from webapp.following.models import AutomaticVersion
from webapp.jobs.models import Job
from webapp.publishing.models import PublishedCopy

# So many of the latest versions stay in any case, so that a bad file can be taken back.
KEPT_VERSIONS = 7


def prune(series: UUID) -> None:
    versions = StoredDataset.objects.filter(series=series).order_by("-version")
    older = list(versions.values_list("pk", flat=True)[KEPT_VERSIONS:])
    for pk in AutomaticVersion.objects.filter(dataset__in=older).values_list("dataset", flat=True):
        with transaction.atomic():
            # The lock keeps a tree from being saved on it between the question and the deletion.
            dataset = versions.select_for_update().filter(pk=pk).first()
            if dataset and not is_needed(dataset):
                dataset.delete()


def is_needed(dataset: StoredDataset) -> bool:
    revisions = dataset.revisions.values_list("tree", "number")
    exported = Q(dataset=dataset)
    for tree, number in revisions:
        exported |= Q(tree=tree, revision=number)
    copies = PublishedCopy.objects.filter(series=dataset.series, withdrawn=None)
    return (
        dataset.trees.exists()
        or dataset.revisions.filter(Q(original=None) | Q(number=F("tree__head"))).exists()
        or dataset.uploads.exists()
        or Export.objects.filter(exported).exists()
        or any(str(dataset.pk) in copy.source["dataset"] for copy in copies.only("source"))
        or _has_job({dataset.pk, *(tree for tree, _ in revisions)})
    )


def _has_job(things: set[UUID]) -> bool:
    """A job may also name a dataset among its arguments, as a comparison does."""
    active = Job.objects.filter(state__in=Job.ACTIVE).values_list("subject_id", "arguments")
    return any(
        subject in things or any(str(thing) in json.dumps(arguments) for thing in things)
        for subject, arguments in active
    )
