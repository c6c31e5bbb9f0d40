from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from webapp.core.admin import ForAdministrators
from webapp.publishing.managing import end
from webapp.publishing.models import PublishedCopy


@admin.register(PublishedCopy)
class CopyAdmin(ForAdministrators):
    """Analysts publish. Administrators can see what is published, and withdraw it."""

    list_display = ("name", "state", "dataset_name", "author", "published")
    fields = readonly_fields = (*list_display, "groups", "withdrawn", "floor", "max_share", "notes")
    actions = ("withdraw",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A copy goes only along with its dataset or its owner, never by itself."""
        match = request.resolver_match
        is_own_page = match is not None and "publishedcopy" in (match.url_name or "")
        return not is_own_page and super().has_delete_permission(request, obj)

    @admin.action(description="Withdraw the selected copies")
    def withdraw(self, request: Any, copies: QuerySet[PublishedCopy]) -> None:
        for copy in copies.filter(withdrawn=None):
            end(request, copy)
