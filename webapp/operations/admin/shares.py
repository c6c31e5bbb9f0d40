from django.contrib import admin
from django.http import HttpRequest

from webapp.core.admin import ForAdministrators
from webapp.datasets.models import StoredDataset
from webapp.sharing.models import Share


@admin.register(Share)
class ShareAdmin(ForAdministrators):
    """Owners share. Administrators can see what is shared, and end it."""

    list_display = ("shared", "group", "role")
    list_filter = ("group", "role")
    fields = readonly_fields = ("shared", "group", "role")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def shared(self, share: Share) -> str:
        if share.series is None:
            return f"Tree: {share.tree}"
        return f"Dataset: {StoredDataset.objects.filter(series=share.series).first()}"
