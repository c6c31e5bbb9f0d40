"""The Export and Apply pages, a finished file's page, and the import of a tree file."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import redirect, render

from engine.apply.matching import Matcher, used_attributes
from engine.errors import InputError, MissingOption
from engine.ingest import REJECTED_FILE
from engine.reports.analyses.privacy import FileOutlook, PrivacyCheck
from engine.reports.figures import DARK
from webapp.accounts.models import SignedInRequest
from webapp.core import cache
from webapp.core.blocks import ShownBlock
from webapp.core.ownership import Role, without_folders
from webapp.datasets.access import may_see_customer_data, require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.exports import downloads
from webapp.exports.forms import ApplyForm, ExportForm, TreeFileForm
from webapp.exports.importing import submit_tree_file
from webapp.exports.models import KEPT_FOR, SUMMARY, SUMMARY_FILE, Export
from webapp.exports.work import start_export
from webapp.jobs.models import Job
from webapp.site.policy import site_privacy
from webapp.trees.explorer_views import open_study, pending_card
from webapp.trees.studies import LiveStudy, Pending

RECENT = 5


def _outlook(request: SignedInRequest, study: LiveStudy) -> dict[str, Any]:
    """What the privacy rules do to this person's files, for `exports/outlook.html`."""
    privacy = site_privacy(study.view.dataset.personal)
    context = {"view": study.view, "study": study, "privacy": privacy.for_tree(study.tree)}
    try:
        outlook = study.result(PrivacyCheck(privacy.floor, privacy.max_share))
    except Pending as pending:
        return context | {"card": pending_card(request, study, pending)}
    except InputError as refusal:
        return context | {"refusal": without_folders(str(refusal))}
    is_open = study.sees_meters or not outlook.customer_data
    return context | {"outlook": outlook, "is_open": is_open, "charts": _charts(study, outlook)}


def _charts(study: LiveStudy, outlook: FileOutlook) -> dict[str, str]:
    """The titles of the report's charts, by name."""
    charts = {"tree": "The tree", "validation": "The score, by the number of segments"}
    if study.tree.schema.points:
        charts["segments"] = "Each segment’s mean curve"
        for segment in outlook.segments:
            views = {"-shape": "mean shape"} if study.tree.settings.scale != "none" else {}
            views |= {"": "mean load"} | (
                {"-seasons": "by season"} if segment in outlook.with_seasons else {}
            )
            name = study.style.names[segment]
            charts |= {
                f"segment-{segment}{end}": f"{name}: {title}" for end, title in views.items()
            }
    return charts


def _onwards(export: Export) -> HttpResponse:
    return redirect(export.job.follow_url if export.job else export)


def choose(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, study, refusal = request.user, open_study(request, pk), ""
    view = study.view
    datasets = StoredDataset.visible_to(user)
    form = ExportForm(datasets, request.POST or None)
    if form.is_valid():
        try:
            return _onwards(start_export(user, view, form.request(), form.cleaned_data["dataset"]))
        except InputError as error:
            refusal = without_folders(str(error))
    elif form.errors:
        refusal = "That choice is no longer there. Choose again."
    context = {"refusal": refusal, **_outlook(request, study)} | {
        "calendar": Matcher(study.tree, view.dataset.mapping.get("holidays")).taken_from_dates(),
        "per_meter": study.tree.schema.has_meters and study.tree.settings.question != "days",
        "others": study.other_datasets(),
        "with_rows": [each for each in datasets if may_see_customer_data(user, each)],
        "recent": Export.visible_to(user).filter(tree=view.stored, ready=True)[:RECENT],
    }
    return render(request, "exports/choose.html", context)


def apply(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, study = request.user, open_study(request, pk)
    view = study.view
    form = ApplyForm(may_see_customer_data(user, None), request.POST or None, request.FILES or None)
    if "job" in request.GET:
        for earlier in Export.visible_to(user).filter(job=Job.find(user, request.GET["job"])):
            form.start_from(earlier.request)
    if form.is_valid():
        try:
            return _onwards(start_export(user, view, form.request(), tables=form.tables()))
        except InputError as error:
            field = error.option if isinstance(error, MissingOption) else None
            form.add_error(field, without_folders(str(error)))
    context = _outlook(request, study) | {"form": form, "needed": used_attributes(view.tree)}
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
    with suppress(cache.NotKept):
        blocks = cache.read(export.folder / SUMMARY_FILE, SUMMARY).blocks()
        context |= {"parts": list(map(ShownBlock, blocks)), "dark": DARK}
    return render(request, "exports/detail.html", context)


def download(request: SignedInRequest, pk: UUID) -> FileResponse:
    return downloads.download(request, Export.find(request.user, pk))


def import_tree(request: SignedInRequest) -> HttpResponse:
    datasets = StoredDataset.visible_to(request.user, Role.EDITOR)
    form = TreeFileForm(datasets, request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            return redirect(submit_tree_file(request.user, **form.cleaned_data).follow_url)
        except InputError as error:
            form.add_error(None, without_folders(str(error)))
    return render(request, "exports/import.html", {"form": form, "datasets": datasets})


def rejected(request: SignedInRequest, pk: UUID) -> FileResponse:
    dataset = StoredDataset.find(request.user, pk)
    require_customer_data(request.user, dataset)
    path = Path(dataset.data.location, REJECTED_FILE)
    if not path.exists():
        raise Http404
    return downloads.send_file(
        request, path, path.name, dataset.personal, dataset=dataset.description
    )
