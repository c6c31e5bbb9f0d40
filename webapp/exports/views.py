"""The Export and Apply pages, a finished file's page, and the import of a tree file."""

from dataclasses import replace
from pathlib import Path
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import redirect, render

from engine.analysis.privacy.policy import Privacy, Protected, protect
from engine.apply.matching import used_attributes
from engine.errors import InputError, MissingOption
from engine.ingest import REJECTED_FILE
from engine.reports.document import Chart
from engine.reports.findings import Findings
from engine.reports.sections.summary import describe_report
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role, without_folders
from webapp.datasets.access import may_see_customer_data, require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.exports import downloads
from webapp.exports.forms import ApplyForm, ExportForm, TreeFileForm
from webapp.exports.importing import submit_tree_file
from webapp.exports.log import send_file
from webapp.exports.models import KEPT_FOR, Export
from webapp.exports.work import start_export
from webapp.site.policy import site_privacy
from webapp.trees.readers import find_view
from webapp.trees.viewing import TreeView

RECENT = 5


def _view(request: SignedInRequest, pk: UUID) -> TreeView:
    """Even a tree that is closed to this user on screen can be exported, since that folds it."""
    return find_view(request, pk)[0]


def _folded_by_floor(view: TreeView) -> Protected:
    """As much as can be told without reading the rows."""
    return protect(view.unfolded.tree, Privacy(site_privacy(view.data.schema).floor))


def _onwards(export: Export) -> HttpResponse:
    return redirect(export.job.follow_url if export.job else export)


def choose(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, view, refusal = request.user, _view(request, pk), ""
    datasets = StoredDataset.visible_to(user)
    form = ExportForm(datasets, request.POST or None)
    if form.is_valid():
        try:
            return _onwards(start_export(user, view, form.order(), form.cleaned_data["dataset"]))
        except InputError as error:
            refusal = without_folders(str(error))
    elif form.errors:
        refusal = "That choice is no longer there. Choose again."
    safe = _folded_by_floor(view)
    context = {
        "view": view,
        "refusal": refusal,
        "safe": safe,
        "is_barred": safe.customer_data and not may_see_customer_data(user, view.dataset),
        "max_share": site_privacy(view.data.schema).max_share,
        "charts": _charts(view, Findings(safe)),
        "others": datasets.exclude(pk=view.dataset.pk),
        "with_rows": [each for each in datasets if _has_open_rows(request, each)],
        "recent": Export.visible_to(user).filter(tree=view.stored, ready=True)[:RECENT],
    }
    return render(request, "exports/choose.html", context)


def _has_open_rows(request: SignedInRequest, dataset: StoredDataset) -> bool:
    try:
        return may_see_customer_data(request.user, dataset)
    except InputError:
        # One damaged dataset must not close this page.
        return False


def _charts(view: TreeView, findings: Findings) -> dict[str, str]:
    """The report's own, by name. The cached profiles tell which segments have seasons."""
    has_seasons = view.settings.question == "customers" and not view.settings.predicts_classes
    if has_seasons and not site_privacy(view.data.schema).max_share:
        findings = replace(findings, profiles=view.unfolded.profiles.nodes)
    charts = {"tree": "The tree"}
    for section in describe_report(findings, "").sections:
        lead = "" if section.segment is None else f"{section.title}: "
        charts |= {c.name: lead + c.title for c in section.blocks if isinstance(c, Chart)}
    return charts


def apply(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, view = request.user, _view(request, pk)
    form = ApplyForm(may_see_customer_data(user, None), request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            return _onwards(start_export(user, view, form.order(), tables=form.tables()))
        except InputError as error:
            field = error.option if isinstance(error, MissingOption) else None
            form.add_error(field, without_folders(str(error)))
    context = {"view": view, "form": form, "needed": used_attributes(_folded_by_floor(view).tree)}
    return render(request, "exports/apply.html", context)


def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    export = Export.find(request.user, pk)
    if export.job and not export.ready:
        return redirect(export.job)
    context = {
        "export": export,
        "bytes": export.path.stat().st_size if export.path.exists() else 0,
        "until": export.created + KEPT_FOR,
    }
    return render(request, "exports/detail.html", context)


def download(request: SignedInRequest, pk: UUID) -> FileResponse:
    return downloads.download(request, Export.find(request.user, pk))


def import_tree(request: SignedInRequest) -> HttpResponse:
    datasets = StoredDataset.visible_to(request.user, Role.EDITOR)
    form = TreeFileForm(datasets, request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            return redirect(submit_tree_file(request.user, **form.cleaned_data).follow_url)
        except (InputError, PermissionDenied) as error:
            form.add_error(None, without_folders(str(error)))
    return render(request, "exports/import.html", {"form": form, "datasets": datasets})


def rejected(request: SignedInRequest, pk: UUID) -> FileResponse:
    dataset = StoredDataset.find(request.user, pk)
    require_customer_data(request.user, dataset)
    path = Path(dataset.data.location, REJECTED_FILE)
    if not path.exists():
        raise Http404
    return send_file(request, path, path.name, [dataset], dataset.data.schema.personal)
