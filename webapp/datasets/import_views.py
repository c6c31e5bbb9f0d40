"""From dropped files to an import job."""

from contextlib import suppress
from dataclasses import asdict, replace
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.errors import InputError
from engine.ingest import Mapping, Proposal, Question, propose
from webapp.datasets.forms import ImportForm
from webapp.datasets.models import Upload
from webapp.datasets.uploads import store_upload
from webapp.datasets.work import submit_import
from webapp.ownership import SignedInRequest, without_folders
from webapp.views import confirm_delete


@require_POST
def upload(request: SignedInRequest) -> HttpResponse:
    try:
        stored = store_upload(request.user, request.FILES.getlist("files"))
    except InputError as error:
        return HttpResponse(without_folders(str(error)), status=400, content_type="text/plain")
    return HttpResponse(status=201, headers={"Location": stored.get_absolute_url()})


def look_at(upload: Upload) -> tuple[Proposal | None, str]:
    """The proposal for the upload's files and choices, and what is wrong with them."""
    readings, tables = upload.paths()
    try:
        proposal = propose(readings, tables, Mapping.from_dict(upload.mapping))
        return with_late_question(proposal, upload), ""
    except InputError as error:
        problem = without_folders(str(error))
    # Whatever is at fault, the readings' columns are needed to put it right.
    with suppress(InputError):
        return propose(readings), problem
    return None, problem


def with_late_question(proposal: Proposal, upload: Upload) -> Proposal:
    late = upload.late_question
    if not late or late["field"] in upload.mapping or proposal.questions:
        return proposal
    question = Question(late["field"], late["text"], tuple(late["choices"]))
    return replace(proposal, questions=(question,))


def review(request: SignedInRequest, pk: UUID) -> HttpResponse:
    upload = Upload.find(request.user, pk)
    proposal, problem = look_at(upload)
    form = ImportForm(upload, proposal, request.POST or None)
    if form.is_valid():
        form.save()
        if "import" in request.POST:
            proposal, problem = look_at(upload)
            if proposal and not proposal.questions and not problem:
                return redirect(submit_import(upload).follow_url)
            messages.warning(request, "The import has not started: something below needs you.")
        return redirect(upload)
    preview = proposal.preview if proposal and not problem else None
    context = {
        "upload": upload,
        "form": form,
        "proposal": proposal,
        "problem": problem,
        "preview": asdict(preview) if preview else None,
    }
    return render(request, "datasets/import.html", context)


def discard(request: SignedInRequest, pk: UUID) -> HttpResponse:
    upload = Upload.find(request.user, pk)
    if upload.datasets.exists():
        messages.warning(request, "A dataset was made from these files. They go when it does.")
        return redirect(upload)
    return confirm_delete(request, upload, "datasets:index")
