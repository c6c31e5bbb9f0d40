"""From dropped files to an import job."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from engine.errors import InputError
from engine.ingest import Proposal
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import without_folders
from webapp.core.views import confirm_delete
from webapp.datasets import changes, display, uploads
from webapp.datasets.forms import ImportForm
from webapp.datasets.models import StoredDataset, Upload
from webapp.datasets.table_groups import short_key
from webapp.datasets.views import find_own
from webapp.datasets.work import ImportFiles, submit_import
from webapp.jobs.models import Job, State
from webapp.places.models import DataRoot


def receive(request: SignedInRequest, store: Callable[[uploads.Files], Upload]) -> HttpResponse:
    """The answer to a drop zone: where to go next, or why the files were refused."""
    try:
        stored = store(request.FILES.getlist("files"))
    except InputError as error:
        return HttpResponse(without_folders(str(error)), status=400, content_type="text/plain")
    return HttpResponse(status=201, headers={"Location": stored.get_absolute_url()})


@require_POST
def upload(request: SignedInRequest) -> HttpResponse:
    return receive(request, partial(uploads.store_upload, request.user))


@require_POST
def add_to_upload(request: SignedInRequest, pk: UUID) -> HttpResponse:
    return receive(request, partial(uploads.add_files, Upload.find(request.user, pk)))


@require_POST
def add_to_dataset(request: SignedInRequest, pk: UUID) -> HttpResponse:
    return receive(request, partial(uploads.reopen, find_own(request, pk)))


@require_POST
def reopen(request: SignedInRequest, pk: UUID) -> HttpResponse:
    return redirect(uploads.reopen(find_own(request, pk)))


@require_POST
def remove(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Take out a file, the choices for some tables, or a choice from an earlier version."""
    upload, undone = Upload.find(request.user, pk), request.POST
    if "file" in undone:
        try:
            uploads.remove_file(upload, undone["file"])
        except InputError as error:
            messages.warning(request, str(error))
        return redirect(upload)
    wanted = changes.with_usual_kind(upload.import_request, undone.get("kind", ""))
    wanted = changes.without_uncertainty(wanted, undone.get("uncertain", ""))
    wanted = wanted.choosing(leave_out=()) if "left_out" in undone else wanted
    kept = (own for own in wanted.mapping.by_file if short_key(own.scope) != undone.get("table"))
    upload.mapping = wanted.choosing(by_file=tuple(kept)).mapping.chosen()
    upload.save(update_fields=["mapping"])
    return redirect(upload)


@never_cache
def review(request: SignedInRequest, pk: UUID) -> HttpResponse:
    made = StoredDataset.visible_to(request.user).filter(upload_id=pk).first()
    if made and not Upload.objects.filter(pk=pk).exists():
        return redirect(made)
    upload, refused = Upload.find(request.user, pk), ""
    proposal = uploads.look_at(upload)
    form = ImportForm(upload, proposal, "all" in request.GET)
    if request.POST:
        try:
            return _save(request, form, proposal)
        except InputError as error:
            refused = str(error)
    job = Job.visible_to(request.user).filter(subject_id=upload.pk).first()
    preview = proposal.preview
    context = {
        "upload": upload,
        "form": form,
        "proposal": proposal,
        "refused": refused,
        "job": job if job and (job.is_active or is_failure_of(job, upload)) else None,
        "files": display.file_rows(upload),
        "roots": DataRoot.open_to(request.user),
        "kept": changes.kept_choices(upload.import_request.mapping),
        "preview": asdict(preview) if preview else None,
        "preview_meters": {curve.meter for curve in preview.curves} if preview else (),
    }
    return render(request, "datasets/import.html", context)


def _save(request: SignedInRequest, form: ImportForm, proposal: Proposal) -> HttpResponse:
    upload, before = form.upload, form.upload.import_request
    form.save(request.POST)
    if "import" not in request.POST:
        return redirect(request.get_full_path())
    proposal = proposal if upload.import_request == before else uploads.look_at(upload)
    if not proposal.questions and not proposal.problem:
        return redirect(submit_import(upload).follow_url)
    messages.warning(request, "The import has not started: something below needs you.")
    return redirect(upload)


def is_failure_of(job: Job, upload: Upload) -> bool:
    """Whether these very choices have failed, for a reason other than a question."""
    same = ImportFiles.of(job).recipe == upload.import_request
    return same and job.state == State.FAILED and not upload.late_question


def discard(request: SignedInRequest, pk: UUID) -> HttpResponse:
    upload = Upload.find(request.user, pk)
    if not upload.base:
        return confirm_delete(request, upload, "datasets:index")
    warning = "Only the changes that are not yet imported go. The dataset stays as it is."
    return confirm_delete(request, upload, upload.base.get_absolute_url(), warning)
