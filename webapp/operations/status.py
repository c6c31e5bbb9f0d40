"""The status page: whether each service that LoadTree needs is working."""

import shutil
from dataclasses import dataclass

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat

from engine.errors import BackendError
from engine.formatting import count_of
from webapp.accounts.models import SignedInRequest
from webapp.celery import open_broker
from webapp.jobs.models import Job, State, Worker
from webapp.site.models import ComputeProfile

LOW_DISK_BYTES = 10**9


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    works: bool
    detail: str


def database() -> ServiceStatus:
    version = ".".join(map(str, connection.get_database_version()))
    return ServiceStatus("Database", True, f"{connection.display_name} {version}")


def broker() -> ServiceStatus:
    kind = "Redis" if settings.REDIS_URL else "SQLite"
    try:
        with open_broker() as link:
            _ = link.default_channel
    except Exception as error:  # Each transport has errors of its own.
        return ServiceStatus("Broker", False, f"{kind} does not answer: {error}")
    return ServiceStatus("Broker", True, kind)


def workers() -> ServiceStatus:
    alive = [f"{worker.host} ({count_of(worker.slots, 'slot')})" for worker in Worker.alive()]
    running, waiting = (Job.objects.filter(state=s).count() for s in (State.RUNNING, State.QUEUED))
    who = ", ".join(alive) or "None has been heard from lately"
    return ServiceStatus(
        "Workers", bool(alive), f"{who}. Jobs running: {running}, waiting: {waiting}."
    )


def spark(profile: ComputeProfile) -> ServiceStatus:
    """Only workers start Spark, so this checks no more than that a standalone master answers."""
    name = f"Spark: {profile.name}"
    try:
        profile.spark_profile().driver_address()
    except BackendError as error:
        return ServiceStatus(name, False, str(error))
    tested = f"Last test, {profile.last_test}" if profile.last_test else "Not tested yet."
    return ServiceStatus(name, not profile.last_test_failed, f"{profile.master}. {tested}")


def disk() -> ServiceStatus:
    total, _, free = shutil.disk_usage(settings.HOME)
    detail = f"{filesizeformat(free)} free of {filesizeformat(total)} at {settings.HOME}"
    return ServiceStatus("Disk", free >= LOW_DISK_BYTES, detail)


def status(request: SignedInRequest) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied
    sparks = [spark(row) for row in ComputeProfile.objects.filter(enabled=True).exclude(master="")]
    no_cluster = ServiceStatus(
        "Spark", True, "No profile is set: jobs that ask for Spark get local[*]."
    )
    parts = [database(), broker(), workers(), *(sparks or [no_cluster]), disk()]
    context = {**admin.site.each_context(request), "title": "Status", "parts": parts}
    return render(request, "operations/status.html", context)
