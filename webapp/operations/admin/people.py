from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html

from webapp.accounts.links import reset_password
from webapp.accounts.models import ProviderAccount, ProviderGroup, User
from webapp.core.admin import ForAdministrators
from webapp.site.policy import stored_bytes

admin.site.unregister(Group)


class ProviderGroups(admin.TabularInline[ProviderGroup, Group]):
    model = ProviderGroup
    extra = 1
    verbose_name_plural = "groups at the sign-in provider whose members belong to this one"


@admin.register(Group)
class TeamAdmin(ForAdministrators, GroupAdmin):
    def get_inlines(self, request: HttpRequest, obj: Any) -> list[Any]:
        return [ProviderGroups] if settings.OIDC_ISSUER else []


@admin.register(ProviderAccount)
class ProviderAccountAdmin(ForAdministrators):
    list_display = ("subject", "user", "issuer")
    search_fields = ("subject", "user__username")

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(settings.OIDC_ISSUER) and super().has_module_permission(request)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"issuer": settings.OIDC_ISSUER}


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
