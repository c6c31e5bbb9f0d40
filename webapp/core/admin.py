from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.http import HttpRequest

from webapp.accounts.models import User
from webapp.core.ownership import Owned

admin.site.site_header = admin.site.site_title = "LoadTree administration"


class ForAdministrators(admin.ModelAdmin[Any]):
    """Pages for superusers alone. Staff who could use them could take over the server."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_superuser


class OwnerForm(forms.ModelForm[Owned]):
    def clean_owner(self) -> User:
        """Try the change and undo it, since each model has its own rule for who can reach it."""
        owner: User = self.cleaned_data["owner"]
        with transaction.atomic():
            type(self.instance)._default_manager.filter(pk=self.instance.pk).update(owner=owner)
            is_reachable = self.instance.allows(owner)
            transaction.set_rollback(True)
        if "owner" in self.changed_data and not is_reachable:
            raise forms.ValidationError(f"{owner} could not open it without access to its dataset.")
        return owner


class OwnedAdmin(admin.ModelAdmin[Owned]):
    """These rows describe files and work, so only their name and owner can be changed."""

    form = OwnerForm
    list_display: tuple[str, ...] = ("name", "owner", "created")
    search_fields = ("name", "owner__username")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Owned | None = None) -> list[str]:
        return [field.name for field in self.opts.fields if field.name not in ("name", "owner")]
