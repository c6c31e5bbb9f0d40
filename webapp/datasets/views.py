"""The list of datasets, a dataset's page, and the changes that make its next version."""

from uuid import UUID

from django.contrib import messages
from django.db.models import Count, F, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.errors import InputError
from engine.ingest.limits import MAX_LISTED_ROWS
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.datasets import changes, display
from webapp.datasets.access import may_see_customer_data
from webapp.datasets.attribute_forms import KindForm, UncertaintyForm
from webapp.datasets.models import ImportRequest, StoredDataset, Upload
from webapp.datasets.work import ImportFiles, start_change
from webapp.jobs.models import Job
from webapp.places.models import DataRoot


def find_own(request: SignedInRequest, pk: UUID) -> StoredDataset:
    """To see a dataset is not enough to change it."""
    return StoredDataset.find(request.user, pk, Role.OWNER)


def index(request: SignedInRequest) -> HttpResponse:
    context = {
        "datasets": StoredDataset.newest_visible_to(request.user),
        "uploads": Upload.visible_to(request.user).select_related("base"),
        "roots": DataRoot.open_to(request.user),
    }
    return render(request, "datasets/index.html", context)


def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = StoredDataset.find(request.user, pk)
    is_own = dataset.owner == request.user
    sees_meters = may_see_customer_data(request.user, dataset)
    summary, overview = dataset.summary, dataset.overview
    versions = StoredDataset.visible_to(request.user) & dataset.versions()
    jobs = Job.visible_to(request.user).filter(kind=ImportFiles.kind, subject_id=dataset.pk)
    opening_here = dataset.revisions.filter(number=F("tree__head"))
    context = {
        "dataset": dataset,
        "data": dataset.data,
        "is_own": is_own,
        "sees_meters": sees_meters,
        "can_change": is_own and bool(dataset.files),
        "summary": summary,
        "total_kwh": summary and sum(outcome["energy_kwh"] for outcome in summary["outcomes"]),
        "max_listed": MAX_LISTED_ROWS,
        "charts": {
            "slots": overview["slots"],
            "coverage": overview["coverage"],
            "groupings": overview["groupings"],
        },
        "attributes": display.attribute_rows(dataset),
        "files": display.file_rows(dataset),
        "versions": list(versions.annotate(n_trees=Count("trees"))),
        "trees": dataset.trees.model.visible_to(request.user).filter(
            Q(dataset=dataset) | Q(pk__in=opening_here.values("tree"))
        ),
        "job": jobs.filter(state__in=Job.ACTIVE).first(),
    }
    return render(request, "datasets/detail.html", context)


def change(request: SignedInRequest, dataset: StoredDataset, wanted: ImportRequest) -> HttpResponse:
    if wanted == dataset.import_request or not dataset.files:
        messages.info(request, "Nothing has changed.")
        return redirect(dataset)
    try:
        return redirect(start_change(dataset, wanted))
    except InputError as error:
        messages.error(request, f"Nothing has changed. {error}")
        return redirect(dataset)


@require_POST
def leave_out(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = find_own(request, pk)
    meters = changes.flagged_meters(dataset, request.POST.get("flag", ""))
    return change(request, dataset, changes.leaving_out(dataset, meters))


@require_POST
def bring_back(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = find_own(request, pk)
    return change(request, dataset, dataset.import_request.choosing(leave_out=()))


def attribute(request: SignedInRequest, pk: UUID, position: int) -> HttpResponse:
    dataset = find_own(request, pk)
    found = dataset.data.schema.attributes[position : position + 1]
    if not found:
        raise Http404
    is_uncertainty = "way" in request.POST
    form = KindForm(dataset, found[0], None if is_uncertainty else request.POST or None)
    uncertainty = UncertaintyForm(dataset, found[0], request.POST if is_uncertainty else None)
    if form.is_valid() or uncertainty.is_valid():
        return change(request, dataset, uncertainty.wanted if is_uncertainty else form.wanted)
    row = display.attribute_rows(dataset)[position]
    context = {"dataset": dataset, "row": row, "form": form, "uncertainty_form": uncertainty}
    return render(request, "datasets/attribute.html", context)


def delete(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Delete this version or, if that is asked for, all of them."""
    dataset = find_own(request, pk)
    versions = dataset.versions().filter(owner=request.user)
    others = versions.exclude(pk=pk)
    if request.method != "POST":
        context = {
            "dataset": dataset,
            "others": others,
            "trees": dataset.trees.all(),
            "n_edits": dataset.revisions.filter(original=None).count(),
            "n_other_trees": others.aggregate(n=Count("trees"))["n"],
            "has_uploads": Upload.objects.filter(base__in=versions).exists(),
        }
        return render(request, "datasets/delete.html", context)
    if "all" in request.POST or not others:
        versions.delete()
        messages.success(request, f"Deleted “{dataset.name}”.")
        return redirect("datasets:index")
    dataset.delete()
    messages.success(request, f"Deleted version {dataset.version}.")
    return redirect(others[0])
