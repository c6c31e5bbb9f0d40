from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest

from engine.formatting import count_of
from webapp.core.admin import OwnedAdmin
from webapp.jobs import queue
from webapp.jobs.models import Job


@admin.register(Job)
class JobAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "kind", "state", "attempt", "duration", "error")
    list_filter = ("state", "kind", "crashed")
    actions = ("cancel", "retry")

    @admin.action(description="Cancel selected jobs", permissions=["change"])
    def cancel(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        active = [job for job in jobs if job.is_active]
        for job in active:
            queue.cancel(job)
        self.message_user(request, f"Asked {count_of(len(active), 'job')} to stop.")

    @admin.action(description="Retry selected jobs", permissions=["change"])
    def retry(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        stopped = [job for job in jobs if job.can_retry]
        for job in stopped:
            queue.retry(job)
        self.message_user(request, f"Queued {count_of(len(stopped), 'job')} again.")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """An active job keeps its row, which the sweep needs to find the job's files."""
        return not (obj and obj.is_active) and super().has_delete_permission(request, obj)

    def save_model(
        self, request: HttpRequest, obj: Any, form: ModelForm[Job], change: bool
    ) -> None:
        obj.save(update_fields=form.changed_data)
