from django.contrib import admin
from django.http import HttpRequest

from webapp.api.models import Token
from webapp.core.admin import ForAdministrators


@admin.register(Token)
class TokenAdmin(ForAdministrators):
    """Administrators can see tokens' names, and revoke them."""

    list_display = fields = readonly_fields = ("name", "owner", "created", "last_used")
    search_fields = ("name", "owner__username")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
