"""The pages and files of a copy. They read its folder, and never the dataset."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from django.http import FileResponse, Http404, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import render

from engine.reports import file_name
from engine.reports.exporting import write_picture
from engine.tree.rules import rule
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.exports.downloads import send_file
from webapp.insights.pages import chart_to_save, render_page
from webapp.publishing.content import FILES, CopyStudy, file_of
from webapp.publishing.models import PublishedCopy
from webapp.trees import drawing
from webapp.trees.studies import display_of


def _open(request: SignedInRequest, pk: UUID) -> CopyStudy:
    return CopyStudy.of(PublishedCopy.find(request.user, pk), display_of(request.GET))


def _frame(request: SignedInRequest, study: CopyStudy) -> dict[str, Any]:
    """The context of `trees/explorer_base.html`."""
    manages = study.copy.allows(request.user, Role.OWNER)
    named = {"frame": "publishing/frame.html", "name": study.copy.name}
    return named | {"study": study, "copy": study.copy, "manages": manages}


def index(request: SignedInRequest) -> HttpResponse:
    copies = PublishedCopy.visible_to(request.user).select_related("author")
    return render(request, "publishing/index.html", {"copies": copies})


def tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    study = _open(request, pk)
    context = {"tab": "Tree", "drawing": drawing.drawing(study, 0, study.target)}
    return render(request, "trees/detail.html", _frame(request, study) | context)


def about_a_node(request: SignedInRequest, pk: UUID, node_id: int, topic: str) -> JsonResponse:
    study = _open(request, pk)
    if node_id not in study.tree.nodes:
        raise Http404
    if topic == "rule":
        return JsonResponse({"rule": rule(study.tree, node_id, in_full=True)})
    return JsonResponse({"curves": drawing.full_curves(study, node_id)})


def page(request: SignedInRequest, pk: UUID, slug: str) -> HttpResponseBase:
    study = _open(request, pk)
    if not study.link(slug):
        raise Http404
    if "save" not in request.GET:
        return render_page(request, study, slug, _frame(request, study))
    analysis, chart, format = chart_to_save(request, study, slug)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, file_name(f"{study.copy.name[:35]} {analysis.name} {chart}", format))
        write_picture(study.blocks(analysis), chart, path)
        return send(request, study.copy, path, path.name)


def files(request: SignedInRequest, pk: UUID) -> HttpResponse:
    context = _frame(request, _open(request, pk)) | {"files": FILES}
    return render(request, "publishing/files.html", context)


def download(request: SignedInRequest, pk: UUID, name: str) -> FileResponse:
    copy = PublishedCopy.find(request.user, pk)
    return send(request, copy, *file_of(copy, name))


def send(request: SignedInRequest, copy: PublishedCopy, path: Path, name: str) -> FileResponse:
    notes = "\n".join([f"From the copy {copy.pk}.", *copy.notes])
    return send_file(request, path, name, customer_data=False, notes=notes, **copy.source)
