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

from engine.analysis.reshaping import LONGEST_NAME, LONGEST_NOTE, find_node
from engine.errors import InputError
from engine.tree.rules import rule
from webapp.ownership import SignedInRequest, without_folders
from webapp.sharing.access import CHOOSING_GROUPS
from webapp.sharing.models import Role
from webapp.trees import drawing
from webapp.trees.editors import editor_for
from webapp.trees.edits import apply_edit
from webapp.trees.readers import query_for, view_tree
from webapp.trees.revisions import Conflict, step
from webapp.trees.viewing import TreeView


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
        except (InputError, Conflict) as refusal:
            cause = without_folders(str(refusal))
            return JsonResponse({"refused": cause, "conflict": isinstance(refusal, Conflict)})

    return respond


@about_a_node
def full_rule(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    return {"rule": rule(view.tree, node_id, in_full=True)}


@about_a_node
def other_splits(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    if view.policy:
        raise InputError(CHOOSING_GROUPS)
    others = editor_for(view).other_splits(view.tree, node_id)
    return drawing.ways_to_split(view.tree, node_id, others)


@require_POST
@about_a_node
def edit(request: SignedInRequest, view: TreeView, node_id: int) -> dict[str, Any]:
    try:
        asked = dict(json.loads(request.body))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError("The edit is not a JSON object.") from error
    if view.policy and asked.get("action") == "split":
        raise InputError(CHOOSING_GROUPS)
    return {"query": query_for(view, apply_edit(view.unfolded, node_id, asked))}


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
