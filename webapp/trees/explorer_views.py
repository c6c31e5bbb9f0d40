"""The Tree page, and the requests that it makes."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.errors import InputError
from engine.tree.edits import LONGEST_NAME, LONGEST_NOTE, find_node
from engine.tree.rules import rule
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role, without_folders
from webapp.datasets.access import CHOOSING_GROUPS
from webapp.jobs.tasks import current_attempt
from webapp.site.policy import privacy_floor
from webapp.trees import drawing
from webapp.trees.editors import editor_for
from webapp.trees.edits import apply_edit, submit_edit
from webapp.trees.passes import NeedsJob, is_large
from webapp.trees.readers import query_for, view_tree
from webapp.trees.revisions import Conflict, step
from webapp.trees.viewing import TreeView, cached_json


def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    view = view_tree(request, pk)
    context = {
        "view": view,
        "drawing": drawing.drawing(view),
        "longest": {"name": LONGEST_NAME, "note": LONGEST_NOTE},
    }
    return render(request, "trees/detail.html", context)


def about_a_node(
    answer: Callable[[SignedInRequest, TreeView, int], dict[str, Any]],
) -> Callable[..., HttpResponse]:
    """A refusal is an answer like any other, which the page shows where the user asked."""

    @wraps(answer)
    def respond(request: SignedInRequest, pk: UUID, node_id: int) -> HttpResponse:
        try:
            view = view_tree(request, pk, Role.EDITOR if request.method == "POST" else Role.VIEWER)
            return JsonResponse(answer(request, view, find_node(view.tree, node_id).id))
        except NeedsJob:
            slow = {"refused": "The dataset is large.", "slow": request.get_full_path()}
            return JsonResponse(slow)
        except InputError as refusal:
            if current_attempt.get():
                raise
            cause = without_folders(str(refusal))
            return JsonResponse({"refused": cause, "conflict": isinstance(refusal, Conflict)})

    return respond


@about_a_node
def full_rule(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    return {"rule": rule(view.tree, node_id, in_full=True)}


@about_a_node
def full_curves(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    return {"curves": drawing.full_curves(view, node_id)}


@about_a_node
def other_splits(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    if view.policy:
        raise InputError(CHOOSING_GROUPS)

    def find() -> dict[str, Any]:
        with editor_for(view) as editor:
            return drawing.ways_to_split(
                view.tree, node_id, editor.other_splits(view.tree, node_id)
            )

    if not is_large(view.data):
        return find()
    # The answer names the node's own split, which it has at some sizes and not at others.
    kind = "fork" if view.tree.nodes[node_id].split else "leaf"
    name = f"splits-{kind}-{node_id}-{privacy_floor(view.data.schema)}.json"
    return dict(cached_json(view.cache / name, find))


@require_POST
@about_a_node
def edit(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    try:
        asked = dict(json.loads(request.body))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError("The edit is not a JSON object.") from error
    if view.policy and asked.get("action") == "split":
        raise InputError(CHOOSING_GROUPS)
    try:
        edited = apply_edit(view.unfolded, node_id, asked)
    except NeedsJob:
        return {"job": submit_edit(request.user, view, node_id, asked).follow_url}
    try:
        return {"query": query_for(view, edited)}
    except NeedsJob:
        # The edit is saved, and its page will offer the job.
        return {"query": f"rev={edited.number}"}


@require_POST
def go(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Undo or redo from any tab, and come back to it."""
    view = view_tree(request, pk, Role.EDITOR)
    query = view.query
    try:
        query = query_for(view, step(view.unfolded, request.POST.get("direction", "")))
    except Conflict as conflict:
        messages.error(request, str(conflict))
    paths = [tab["path"] for tab in view.tabs()]
    path = next((path for path in paths if request.POST.get("from", "") == path), paths[0])
    return redirect(f"{path}?{query}")
