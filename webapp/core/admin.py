from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from webapp.core.ownership import Owned

admin.site.site_header = admin.site.site_title = "LoadTree administration"


class ForAdministrators(admin.ModelAdmin[Any]):
    """No permission opens these to other staff: with them, one could take over the server."""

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


class OwnedAdmin(admin.ModelAdmin[Owned]):
    """These rows describe files and work, so only their name and owner can be changed."""

    list_display: tuple[str, ...] = ("name", "owner", "created")
    search_fields = ("name", "owner__username")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Owned | None = None) -> list[str]:
        return [field.name for field in self.opts.fields if field.name not in ("name", "owner")]
