"""The page on which an owner shares a dataset or a tree."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.models import SignedInRequest
from webapp.core.forms import card_field
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.sharing.models import Share
from webapp.site.policy import site_privacy
from webapp.trees.models import StoredTree
from webapp.trees.readers import protected_view
from webapp.trees.viewing import TreeView

DATASET_ROLES = {
    Role.VIEWER: "See its overview, and apply their own trees to it.",
    Role.EDITOR: "Also grow trees on it, and set its tariff windows.",
}
TREE_ROLES = {
    Role.VIEWER: "Explore every tab, and export reports and rules.",
    Role.EDITOR: "Also grow, collapse and name segments. Splits by hand need the customer data.",
}


class ShareForm(forms.Form):
    group = forms.ModelChoiceField(Group.objects.order_by("name"), empty_label="Choose a group")

    def __init__(self, hints: dict[Role, str], data: Any) -> None:
        super().__init__(data)
        options = {str(role.value): (str(role.label), hint) for role, hint in hints.items()}
        self.fields["role"] = card_field("Its members", options)


def dataset(request: SignedInRequest, pk: UUID) -> HttpResponse:
    found = StoredDataset.find(request.user, pk, Role.OWNER)
    return _manage(request, {"series": found.series}, DATASET_ROLES, thing=found)


def tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    found = StoredTree.find(request.user, pk, Role.OWNER)
    schema = found.dataset.data.schema
    is_closed = schema.personal and not protected_view(TreeView.of(found), site_privacy(schema))
    return _manage(request, {"tree": found}, TREE_ROLES, thing=found, is_closed=is_closed)


def _manage(
    request: SignedInRequest, target: dict[str, Any], hints: dict[Role, str], **context: Any
) -> HttpResponse:
    shares = Share.objects.filter(**target).select_related("group")
    if "stop" in request.POST:
        for share in shares:
            if str(share.pk) == request.POST["stop"]:
                share.delete()
                messages.success(request, f"No longer shared with {share.group}.")
        return redirect(request.path)
    form = ShareForm(hints, request.POST or None)
    if form.is_valid():
        group, role = form.cleaned_data["group"], int(form.cleaned_data["role"])
        Share.objects.update_or_create({"role": role}, group=group, **target)
        messages.success(request, f"Shared with {group}.")
        return redirect(request.path)
    context |= {"form": form, "shares": shares, "has_groups": Group.objects.exists()}
    return render(request, "trees/share.html", context)
