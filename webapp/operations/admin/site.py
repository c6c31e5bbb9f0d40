from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from webapp.accounts.models import SignedInRequest
from webapp.core.admin import ForAdministrators
from webapp.jobs.compute import CheckProfile
from webapp.site.models import TREE_DEFAULTS, ComputeProfile, DefaultWindow, SiteSettings


class WindowInline(admin.TabularInline[DefaultWindow, SiteSettings]):
    model = DefaultWindow
    extra = 0


@admin.register(SiteSettings)
class SiteSettingsAdmin(ForAdministrators):
    inlines = (WindowInline,)
    fieldsets = (
        ("Limits", {"fields": ("max_upload_mb", "storage_mb", "running_jobs", "waiting_jobs")}),
        (
            "Privacy",
            {
                "fields": ("min_meters", "max_meter_percent"),
                "description": "These hold for every dataset that is personal data.",
            },
        ),
        ("A new tree starts with", {"fields": TREE_DEFAULTS}),
    )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> SiteSettings:
        return SiteSettings.objects.get_or_create(pk=1)[0]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:operations_sitesettings_change", 1)


@admin.register(ComputeProfile)
class ComputeProfileAdmin(ForAdministrators):
    list_display = ("name", "enabled", "master", "automatic_from_mb", "memory", "last_test")
    readonly_fields = ("last_test",)
    actions = ("test_connection",)
    fieldsets = (
        (None, {"fields": ("name", "enabled", "master", "last_test")}),
        ("Memory", {"fields": ("memory", "schedule", "scratch")}),
        (
            "With a Spark master",
            {
                "fields": (
                    "automatic_from_mb",
                    "executor_cores",
                    "executor_memory",
                    "spark_settings",
                )
            },
        ),
    )

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if form.has_changed():
            obj.last_test, obj.last_test_failed = "", False
        obj.save()

    @admin.action(description="Test connection", permissions=["change"])
    def test_connection(
        self, request: SignedInRequest, profiles: QuerySet[ComputeProfile]
    ) -> HttpResponse:
        jobs = [
            CheckProfile(profile=profile.pk).submit(request.user, f"Test {profile}")
            for profile in profiles
        ]
        return redirect(jobs[0].follow_url if len(jobs) == 1 else "jobs:index")
