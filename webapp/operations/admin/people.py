from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html

from webapp.accounts.links import reset_password
from webapp.accounts.models import User
from webapp.core.admin import ForAdministrators
from webapp.site.policy import stored_bytes

admin.site.unregister(Group)


@admin.register(Group)
class TeamAdmin(ForAdministrators, GroupAdmin):
    pass


@admin.register(User)
class PersonAdmin(ForAdministrators, UserAdmin[User]):
    list_display = ("username", "email", "is_active", "is_superuser", "last_login", "storage")
    actions = ("reset",)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Nobody deletes their own account, so an administrator always remains."""
        return obj != request.user and super().has_delete_permission(request, obj)

    def user_change_password(
        self, request: HttpRequest, id: str, form_url: str = ""
    ) -> HttpResponse:
        """On this page, administrators could switch their own password off."""
        if self.get_object(request, id) == request.user:
            return redirect("accounts:password")
        return super().user_change_password(request, id, form_url)

    def storage(self, user: User) -> str:
        return filesizeformat(stored_bytes(user))

    @admin.action(description="Reset password and make a sign-in link", permissions=["change"])
    def reset(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            if user == request.user:
                messages.warning(request, "To change your own password, use Change password.")
            else:
                link = request.build_absolute_uri(reset_password(user))
                text = "Give {} this link. It works once, within three days: <code>{}</code>"
                messages.success(request, format_html(text, user, link))
