"""Jobs for what takes too long to work out while a page loads. The tree keeps their results."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.urls import reverse

from engine.analysis.alternatives import score_approaches, score_ensembles
from engine.analysis.stability import Stability, find_stability
from engine.growth.compute import Runner
from webapp.accounts.models import User
from webapp.insights.pages import cache_file
from webapp.jobs.compute import compute_for
from webapp.jobs.models import Job
from webapp.jobs.queue import submit
from webapp.jobs.tasks import Attempt, Publish
from webapp.trees.models import FITTED
from webapp.trees.viewing import TreeView, cache_folder, cached_json

STABILITY, ENSEMBLES, APPROACHES = "stability", "ensembles", "approaches"
JOB_NAMES = {
    STABILITY: "Resample {}",
    ENSEMBLES: "Compare {} with ensembles",
    APPROACHES: "Fit {} both ways",
}


def saved_stability(view: TreeView) -> Stability | None:
    """The sizes are nested, so the result for a larger one holds this one's."""
    for path in view.cache.glob(f"{STABILITY}-*.json"):
        found: Stability = json.loads(path.read_bytes())
        splits = [split for split in found["splits"] if split["node"] in view.tree.order]
        if len(splits) == len(view.tree.order):
            return {**found, "splits": splits}
    return None


def saved_alternative(view: TreeView, kind: str) -> Any:
    """The result of ENSEMBLES or APPROACHES, or None."""
    path = _alternative_file(view, kind)
    return json.loads(path.read_bytes()) if path.exists() else None


def submit_study(user: User, view: TreeView, kind: str, page: str) -> Job:
    """`page` names the URL that the job leads back to."""
    arguments = view.reference | {"query": view.query, "page": page}
    return submit(user, kind, JOB_NAMES[kind].format(view.stored.name), arguments)


def stability(attempt: Attempt) -> Publish:
    view = TreeView.of_job(attempt.job)
    with Runner(compute_for(attempt, view.data), attempt.progress) as runner:
        found = find_stability(view.tree_data, runner)
    return _keep(attempt, found, cache_file)


def ensembles(attempt: Attempt) -> Publish:
    view = TreeView.of(TreeView.of_job(attempt.job).stored, FITTED)
    with Runner(compute_for(attempt, view.data), attempt.progress) as runner:
        found = score_ensembles(view.tree_data, runner)
    attempt.record_usage(runner.usage, runner.schedule_used)
    return _keep(attempt, found, _alternative_file)


def approaches(attempt: Attempt) -> Publish:
    view = TreeView.of(TreeView.of_job(attempt.job).stored, FITTED)
    found = score_approaches(view.tree_data, compute_for(attempt, view.data), attempt.progress)
    return _keep(attempt, found, _alternative_file)


def _alternative_file(view: TreeView, kind: str) -> Path:
    """It follows from the settings alone, so all sizes and revisions share it."""
    return cache_folder(view.stored.folder) / f"{kind}.json"


def _keep(attempt: Attempt, found: object, file_of: Callable[[TreeView, str], Path]) -> Publish:
    job = attempt.job

    def publish() -> str:
        view = TreeView.of_job(job)
        cached_json(file_of(view, job.kind), lambda: found)
        path = reverse(job.arguments["page"], args=[view.stored.pk])
        return f"{path}?{job.arguments['query']}#{job.kind}"

    return publish
