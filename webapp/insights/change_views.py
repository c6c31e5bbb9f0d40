"""A dataset's Changes page, and what an analyst does with its rows."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.analysis.changes.ranking import Changes, MeterChange
from engine.errors import InputError
from engine.reports import file_name
from engine.reports.analyses import changes as shown
from engine.reports.figures import DARK
from engine.reports.writers.rows import write_rows
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role, without_folders
from webapp.datasets.access import require_customer_data
from webapp.datasets.changes import leaving_out
from webapp.datasets.models import StoredDataset
from webapp.datasets.views import change
from webapp.exports.downloads import send_file
from webapp.insights.changes import DatasetChanges
from webapp.insights.models import SeenChange
from webapp.jobs.models import Job

ROWS_A_PAGE = 48


def _find(request: SignedInRequest, pk: UUID, role: Role = Role.VIEWER) -> StoredDataset:
    dataset = StoredDataset.find(request.user, pk, role)
    require_customer_data(request.user, dataset)
    return dataset


def page(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    dataset, since = _find(request, pk), request.GET.get("since", "")
    context: dict[str, Any] = {"dataset": dataset, "since": since, "dark": DARK}
    try:
        changes = DatasetChanges.of(dataset, since)
        result = changes.result_or_job(request.user)
    except InputError as refusal:
        context["refusal"] = without_folders(str(refusal))
        return render(request, "insights/changes.html", context)
    if isinstance(result, Job):
        return redirect(result.follow_url)
    if "save" in request.GET:
        return _send_list(request, dataset, result)
    unseen, seen = changes.unseen_and_seen(result)
    shows_seen = "seen" in request.GET
    rows = Paginator(seen if shows_seen else unseen, ROWS_A_PAGE).get_page(request.GET.get("page"))
    is_latest = dataset.versions()[0] == dataset
    context |= {
        "since": result["since"],
        "summary": shown.summary(result),
        "notes": shown.notes(result),
        "legend": {"keys": shown.KEYS},
        "n_unseen": len(unseen),
        "n_seen": len(seen),
        "shows_seen": shows_seen,
        "page": rows,
        "rows": list(map(_row, rows)),
        "can_mark": dataset.allows(request.user, Role.EDITOR),
        "can_leave_out": dataset.owner == request.user and dataset.files and is_latest,
    }
    return render(request, "insights/changes.html", context)


def _row(row: MeterChange) -> dict[str, Any]:
    words = {"what": shown.in_words(row), "loads": shown.loads_in_words(row)}
    return {**row, **words, "charts": shown.charts(row)}


def _send_list(
    request: SignedInRequest, dataset: StoredDataset, result: Changes
) -> HttpResponseBase:
    with TemporaryDirectory() as folder:
        write_rows([shown.changes_frame(result)], path := Path(folder, "changes.csv"))
        name = file_name(f"changes since {result['since']} {dataset.name}", "csv")
        return send_file(request, path, name, dataset.personal, dataset=dataset.description)


@require_POST
def mark(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Mark the rows of some meters as seen, or as not seen, and go back to the same page."""
    dataset = _find(request, pk, Role.EDITOR)
    changes = DatasetChanges.of(dataset, request.GET.get("since", ""))
    result = changes.result_or_job(request.user)
    if isinstance(result, Job):
        return redirect(result.follow_url)
    meters = set(request.POST.getlist("meter"))
    for row in (row for row in result["changes"] if row["meter"] in meters):
        own: dict[str, Any] = {"series": dataset.series, "meter": row["meter"]}
        if "seen" in request.GET:
            SeenChange.objects.filter(**own).delete()
        else:
            SeenChange.objects.update_or_create(
                {"cause": row["cause"], "through": result["last"]}, **own
            )
    return redirect(f"{changes.url.partition('?')[0]}?{request.GET.urlencode()}")


@require_POST
def leave_out(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = _find(request, pk, Role.OWNER)
    return change(request, dataset, leaving_out(dataset, request.POST.getlist("meter")))
