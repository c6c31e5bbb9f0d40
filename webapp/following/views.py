from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.following import folders
from webapp.following.trees import set_following
from webapp.trees.models import StoredTree


class ScheduleForm(forms.Form):
    minutes = forms.IntegerField(required=False, min_value=1, max_value=folders.MOST_MINUTES)


@require_POST
def folder(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Set how often to check, check now, or pass over a file."""
    dataset = StoredDataset.find(request.user, pk, Role.OWNER)
    form = ScheduleForm(request.POST)
    try:
        if "pass_over" in request.POST:
            folders.pass_over(dataset, request.POST["pass_over"])
        elif form.is_valid():
            folders.follow(dataset, form.cleaned_data["minutes"])
        else:
            raise InputError("Choose how often to check.")
    except InputError as error:
        messages.warning(request, str(error))
    return redirect(dataset.versions()[0])


@require_POST
def tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    stored = StoredTree.find(request.user, pk, Role.OWNER)
    job = set_following(stored, "follows" in request.POST)
    return redirect(job.follow_url if job else stored)
