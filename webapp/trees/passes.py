"""Where a page's passes over the rows run: at once if they are quick, and otherwise in a job."""

from django.conf import settings

from engine.dataset import Dataset
from engine.growth.compute import Runner, curve_bytes
from webapp.jobs.compute import compute_for_size
from webapp.jobs.tasks import current_attempt


class NeedsJob(Exception):
    """The page would have to read a large dataset, with no progress to show and no way to stop."""


def is_large(*datasets: Dataset) -> bool:
    return sum(data.n_values for data in datasets) > int(settings.QUICK_VALUES)


def runner_for(*datasets: Dataset) -> Runner:
    if not is_large(*datasets):
        return Runner()
    if (attempt := current_attempt.get()) is None:
        raise NeedsJob
    n_bytes = max(curve_bytes(data.schema, data.shards) for data in datasets)
    return Runner(compute_for_size(attempt, n_bytes), attempt.progress)
