"""The Tree page, and the requests that it and the other tabs make."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import Http404, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh
from pydantic_core import from_json, to_json

from engine.errors import InputError
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.splits import OtherSplits
from engine.tree.edits import LONGEST_NAME, LONGEST_NOTE, find_node
from engine.tree.model import ROOT
from engine.tree.rules import rule
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role, without_folders
from webapp.jobs import queue
from webapp.jobs.models import Job
from webapp.trees import drawing
from webapp.trees.class_fields import target_name
from webapp.trees.edits import apply_edit, parse_edit
from webapp.trees.models import StoredTree
from webapp.trees.revisions import Conflict, step
from webapp.trees.studies import LiveStudy, Pending, RunAnalysis, display_of
from webapp.trees.tree_view import TreeView, whole_number


def open_study(request: SignedInRequest, pk: UUID, role: Role = Role.VIEWER) -> LiveStudy:
    return LiveStudy.of(TreeView.find(request, pk, role), request.user, display_of(request.GET))


def frame_of(request: SignedInRequest, study: LiveStudy) -> dict[str, Any]:
    """The context of `trees/explorer_base.html`."""
    view, can_edit = study.view, study.view.stored.allows(study.user, Role.EDITOR)
    named = {"frame": "trees/frame.html", "name": view.stored.name}
    latest = "" if view.is_latest else _in_latest_version(request, view)
    return named | {"study": study, "view": view, "can_edit": can_edit, "latest": latest}


def _in_latest_version(request: SignedInRequest, view: TreeView) -> str:
    """This page's address in the latest version, or the Tree page's if its segment has gone."""
    query, latest = request.GET.copy(), TreeView.of(view.stored)
    for name in ("rev", "size", "fold"):
        query.pop(name, None)
    for name in ("node", "segment"):
        if query.get(name, "").isdecimal():
            node = whole_number(query, name) or ROOT
            if latest.same_node(view, node) is None:
                # It may be there at the size that is in view.
                latest, query["size"] = TreeView.of(view.stored, size=view.size), str(view.size)
            if (same := latest.same_node(view, node)) is None:
                return view.stored.get_absolute_url()
            query[name] = str(same)
    return f"{request.path}?{query.urlencode()}".removesuffix("?")


def pending_card(
    request: SignedInRequest, study: LiveStudy, pending: Pending, page: str = ""
) -> str:
    """The progress of a result's job, or a button that starts it. Its forms lead back to `page`."""
    context = {
        "study": study,
        "analysis": pending.analysis,
        "question": pending.analysis.__doc__,
        "parameters": to_json(pending.analysis).decode(),
        "job": pending.job,
        "page": page or request.get_full_path(),
    }
    return render_to_string("trees/pending.html", context, request)


def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    study = open_study(request, pk)
    context = frame_of(request, study) | {"tab": "Tree"}
    try:
        target = target_name(study.view.data.schema, study.tree.settings.target)
        drawn = drawing.drawing(study, study.view.number, target)
        context["drawing"] = drawn | {"latest": study.view.stored.head}
    except Pending as pending:
        context["card"] = pending_card(request, study, pending)
        return render(request, "trees/explorer_base.html", context)
    context["longest"] = {"name": LONGEST_NAME, "note": LONGEST_NOTE}
    return render(request, "trees/detail.html", context)


def about_a_node(
    answer: Callable[[SignedInRequest, LiveStudy, int], dict[str, Any]],
) -> Callable[..., HttpResponse]:
    """A refusal is an answer like any other, which the page shows where the user asked."""

    @wraps(answer)
    def respond(request: SignedInRequest, pk: UUID, node_id: int) -> HttpResponse:
        study = open_study(request, pk, Role.EDITOR if request.method == "POST" else Role.VIEWER)
        try:
            return JsonResponse(answer(request, study, find_node(study.tree, node_id).id))
        except Pending as pending:
            card = pending_card(request, study, pending, study.link("tree", node=node_id))
            return JsonResponse({"refused": "A job must read the dataset first.", "pending": card})
        except InputError as refusal:
            cause = without_folders(str(refusal))
            return JsonResponse({"refused": cause, "conflict": isinstance(refusal, Conflict)})

    return respond


@about_a_node
def full_rule(request: SignedInRequest, study: LiveStudy, node_id: int) -> dict[str, Any]:
    return {"rule": rule(study.tree, node_id, in_full=True)}


@about_a_node
def full_curves(request: SignedInRequest, study: LiveStudy, node_id: int) -> dict[str, Any]:
    return {"curves": drawing.full_curves(study, node_id)}


@about_a_node
def other_splits(request: SignedInRequest, study: LiveStudy, node_id: int) -> dict[str, Any]:
    return drawing.ways_to_split(study.tree, node_id, study.result(OtherSplits(node_id)))


@require_POST
@about_a_node
def edit(request: SignedInRequest, study: LiveStudy, node_id: int) -> dict[str, Any]:
    made = apply_edit(study, node_id, parse_edit(request.body), whole_number(request.GET, "latest"))
    return {"job": made.follow_url} if isinstance(made, Job) else {"query": made.query}


@require_POST
def go(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Undo or redo from any tab, and come back to it."""
    view = TreeView.find(request, pk, Role.EDITOR)
    page = urlsplit(_page_to_return_to(request, view))
    try:
        view = step(view, request.POST.get("direction", ""))
    except Conflict as conflict:
        messages.error(request, str(conflict))
    query = QueryDict(page.query, mutable=True)
    query["rev"], query["size"] = str(view.number), str(view.size)
    return redirect(f"{page.path}?{query.urlencode()}")


@require_POST
def analyse(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Start an analysis as a job, or cancel one's own, and go back to the page that shows it."""
    study = open_study(request, pk)
    page = _page_to_return_to(request, study.view)
    if "cancel" in request.POST:
        queue.cancel(Job.find(request.user, request.POST["cancel"]))
        return redirect(page)
    try:
        kind, parameters = ANALYSES[request.POST["analysis"]], from_json(request.POST["parameters"])
    except (KeyError, ValueError) as error:
        raise Http404 from error
    analysis = kind.parse(parameters)
    analysis.check(study)
    study.job_for(analysis, start=True)
    return redirect(page)


@never_cache
def progress(request: SignedInRequest, pk: UUID, job_id: UUID) -> HttpResponse:
    """Everyone who can open a tree may watch its analyses, whoever asked for them."""
    StoredTree.find(request.user, pk)
    job = get_object_or_404(Job, pk=job_id, subject_id=pk, kind=RunAnalysis.kind)
    if not job.is_active:
        return HttpResponseClientRefresh()
    return render(request, "trees/progress.html", {"job": job})


def _page_to_return_to(request: SignedInRequest, view: TreeView) -> str:
    page = request.POST.get("from", view.url)
    if not (page.startswith(view.stored.get_absolute_url()) and page.isprintable()):
        raise BadRequest("That is not a page of this tree.")
    return page
