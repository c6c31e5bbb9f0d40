from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest

from webapp.admin import OwnedAdmin
from webapp.jobs import queue
from webapp.jobs.models import Job


@admin.register(Job)
class JobAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "kind", "state", "attempt")
    list_filter = ("state", "kind", "crashed")
    actions = ("cancel", "retry")

    @admin.action(description="Cancel selected jobs", permissions=["change"])
    def cancel(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        for job in jobs:
            queue.cancel(job)

    @admin.action(description="Retry selected jobs", permissions=["change"])
    def retry(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        for job in jobs:
            queue.retry(job)

    def save_model(
        self, request: HttpRequest, obj: Any, form: ModelForm[Job], change: bool
    ) -> None:
        obj.save(update_fields=form.changed_data)
