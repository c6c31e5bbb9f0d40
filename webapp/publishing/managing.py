"""Draft a copy, publish it to groups, and withdraw it. Each step that readers notice is logged."""

import shutil
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.core.forms import Checks
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.exports.downloads import log
from webapp.publishing.drafting import MOST_SEGMENTS, DraftCopy
from webapp.publishing.models import CONTENT_FOLDER, PublishedCopy
from webapp.site.policy import site_privacy
from webapp.trees.tree_view import TreeView


class ReadersForm(forms.Form):
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"), label="Readers", widget=Checks
    )


def of_tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    view = TreeView.find(request, pk, Role.OWNER)
    if request.method == "POST" and view.size <= MOST_SEGMENTS:
        job = DraftCopy.on(view).submit(request.user, f"Draft a copy of {view.stored.name}", pk)
        return redirect(job.follow_url)
    context = {
        "view": view,
        "privacy": site_privacy().for_tree(view.tree),
        "most_segments": MOST_SEGMENTS,
        "copies": PublishedCopy.objects.filter(tree=view.stored),
    }
    return render(request, "publishing/of_tree.html", context)


def readers(request: SignedInRequest, pk: UUID) -> HttpResponse:
    copy = PublishedCopy.find(request.user, pk, Role.OWNER)
    form = ReadersForm(request.POST or None, initial={"groups": copy.groups.all()})
    if form.is_valid():
        try:
            publish(request, copy, list(form.cleaned_data["groups"]))
        except InputError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Published. Its readers find it under Published.")
            return redirect(copy)
    context = {"copy": copy, "form": form, "has_groups": Group.objects.exists()}
    return render(request, "publishing/readers.html", context)


@transaction.atomic
def publish(request: SignedInRequest, copy: PublishedCopy, groups: list[Group]) -> None:
    # Two drafts that were never compared with each other must not both be published.
    list(StoredDataset.objects.select_for_update().filter(series=copy.series))
    if not copy.published:
        if copy.personal and PublishedCopy.ever_published(copy.series).count() != copy.n_compared:
            raise InputError(
                "Another copy from this dataset has been published since this draft was made. "
                "Make a new draft, which will be compared with it."
            )
        copy.published = timezone.now()
        copy.save(update_fields=["published"])
    if copy.state != "Published":
        raise InputError("The privacy rules have become stricter since then. Make a new draft.")
    copy.groups.set(groups)
    _log(request, copy, "Published", f"To {', '.join(group.name for group in groups)}.")


@require_POST
def withdraw(request: SignedInRequest, pk: UUID) -> HttpResponse:
    copy = PublishedCopy.find(request.user, pk, Role.OWNER)
    messages.success(request, f"“{copy.name}” is {'withdrawn' if copy.published else 'discarded'}.")
    end(request, copy)
    return redirect("publishing:index")


def end(request: SignedInRequest, copy: PublishedCopy) -> None:
    """A draft is deleted. A published copy keeps its row and its fingerprint."""
    if not copy.published:
        copy.delete()
        return
    PublishedCopy.objects.filter(pk=copy.pk).update(withdrawn=timezone.now())
    _log(request, copy, "Withdrawn", "")
    shutil.rmtree(copy.folder / CONTENT_FOLDER, ignore_errors=True)


def _log(request: SignedInRequest, copy: PublishedCopy, event: str, remark: str) -> None:
    notes = "\n".join([f"The copy {copy.pk}. {remark}".strip(), *copy.notes])
    log(
        request,
        file=f"{event}: {copy.name}"[:200],
        size=0,
        customer_data=False,
        notes=notes,
        **copy.source,
    )
