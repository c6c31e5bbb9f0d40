from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from webapp.exports.models import Download


@admin.register(Download)
class DownloadAdmin(admin.ModelAdmin[Download]):
    """Nobody can change the log. An auditor needs only the permission to view it."""

    list_display = ("time", "user", "file", "customer_data", "dataset", "through")
    list_filter = ("customer_data", "user")
    search_fields = ("user", "file", "dataset", "tree")
    date_hierarchy = "time"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
