"""The page on which an owner shares a dataset or a tree."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.models import SignedInRequest, User
from webapp.core.forms import card_field
from webapp.core.ownership import Owned, Role
from webapp.datasets.models import StoredDataset
from webapp.sharing.models import CUSTOMER_DATA, Share
from webapp.trees.models import StoredTree

DATASET_ROLES = {
    Role.VIEWER: "Open it, and compare and apply their own trees on it.",
    Role.EDITOR: "Also grow trees on it, and set its tariff windows.",
}
TREE_ROLES = {
    Role.VIEWER: "Explore every tab at every size, and export reports and rules.",
    Role.EDITOR: "Also grow, collapse, split and name segments.",
}


class ShareForm(forms.Form):
    group = forms.ModelChoiceField(Group.objects.order_by("name"), empty_label="Choose a group")

    def __init__(self, hints: dict[Role, str], data: Any) -> None:
        super().__init__(data)
        options = {str(role.value): (str(role.label), hint) for role, hint in hints.items()}
        self.fields["role"] = card_field("Its members", options)


def dataset(request: SignedInRequest, pk: UUID) -> HttpResponse:
    found = StoredDataset.find(request.user, pk, Role.OWNER)
    return _manage(request, found, found, {"series": found.series}, DATASET_ROLES)


def tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    found = StoredTree.find(request.user, pk, Role.OWNER)
    return _manage(request, found, found.dataset, {"tree": found}, TREE_ROLES)


def _members(share: Share, thing: Owned, data: StoredDataset) -> dict[str, list[str]]:
    """The group's members, by whether they get in and, if not, by what they lack."""
    members = defaultdict[str, list[str]](list)
    for user in User.objects.filter(groups=share.group, is_active=True).order_by("username"):
        lacks = "a share of the dataset"
        if data.personal and not user.has_perm(CUSTOMER_DATA):
            lacks = "the permission for customer data"
        members["Get in" if thing.allows(user) else f"Kept out, lacking {lacks}"].append(
            user.username
        )
    return dict(sorted(members.items()))


def _manage(
    request: SignedInRequest,
    thing: Owned,
    data: StoredDataset,
    target: dict[str, Any],
    hints: dict[Role, str],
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
    context = {
        "thing": thing,
        "dataset": data,
        "is_tree": thing is not data,
        "form": form,
        "shares": [(share, _members(share, thing, data)) for share in shares],
        "has_groups": Group.objects.exists(),
    }
    return render(request, "trees/share.html", context)
