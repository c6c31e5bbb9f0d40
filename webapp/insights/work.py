"""The job that resamples a tree that is too large to do it while a page loads."""

import json

from django.urls import reverse

from engine.analysis.stability import Stability, find_stability
from engine.errors import InputError
from engine.growth.compute import Runner
from webapp.accounts.models import User
from webapp.insights.pages import cache_file, tree_data
from webapp.jobs.models import Job
from webapp.jobs.queue import submit
from webapp.jobs.runner import Attempt, Publish
from webapp.operations.compute import compute_for
from webapp.trees.models import StoredTree
from webapp.trees.viewing import TreeView, cached_json

STABILITY = "stability"


def saved_stability(view: TreeView) -> Stability | None:
    """The sizes are nested, so the result for a larger one holds this one's."""
    for path in view.cache.glob(f"{STABILITY}-*.json"):
        found: Stability = json.loads(path.read_bytes())
        if len(found["splits"]) >= len(view.tree.order):
            return {**found, "splits": found["splits"][: len(view.tree.order)]}
    return None


def submit_stability(user: User, view: TreeView) -> Job:
    arguments = {"tree": str(view.stored.pk), "revision": view.number, "size": view.size}
    return submit(user, STABILITY, f"Resample {view.stored.name}", arguments)


def stability(attempt: Attempt) -> Publish:
    arguments = attempt.job.arguments

    def find_view() -> TreeView:
        stored = StoredTree.visible_to(attempt.job.owner).filter(pk=arguments["tree"]).first()
        if stored is None:
            raise InputError("The tree was deleted.")
        return TreeView.of(stored, arguments["revision"], arguments["size"])

    view = find_view()
    with Runner(compute_for(attempt, view.data), attempt.progress) as runner:
        found = find_stability(tree_data(view), runner)

    def publish() -> str:
        cached_json(cache_file(find_view(), STABILITY), lambda: found)
        # The result lives with the tree, so nothing would ever remove this folder.
        attempt.output.rmdir()
        return f"{reverse('insights:validation', args=[view.stored.pk])}?{view.query}#stability"

    return publish
