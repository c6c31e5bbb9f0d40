"""The status page: whether each part that LoadTree needs is working."""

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
class Part:
    name: str
    works: bool
    detail: str


def database() -> Part:
    version = ".".join(map(str, connection.get_database_version()))
    return Part("Database", True, f"{connection.display_name} {version}")


def broker() -> Part:
    kind = "Redis" if settings.REDIS_URL else "SQLite"
    try:
        with open_broker() as link:
            _ = link.default_channel
    except Exception as error:  # Each transport has errors of its own.
        return Part("Broker", False, f"{kind} does not answer: {error}")
    return Part("Broker", True, kind)


def workers() -> Part:
    alive = [f"{worker.host} ({count_of(worker.slots, 'slot')})" for worker in Worker.alive()]
    running, waiting = (Job.objects.filter(state=s).count() for s in (State.RUNNING, State.QUEUED))
    who = ", ".join(alive) or "None has been heard from lately"
    return Part("Workers", bool(alive), f"{who}. Jobs running: {running}, waiting: {waiting}.")


def spark(profile: ComputeProfile) -> Part:
    """Only the worker starts Spark. From here, a standalone master can at least be reached."""
    name = f"Spark: {profile.name}"
    try:
        profile.spark_profile().driver_address()
    except BackendError as error:
        return Part(name, False, str(error))
    tested = f"Last test, {profile.last_test}" if profile.last_test else "Not tested yet."
    return Part(name, not profile.last_test_failed, f"{profile.master}. {tested}")


def disk() -> Part:
    total, _, free = shutil.disk_usage(settings.HOME)
    detail = f"{filesizeformat(free)} free of {filesizeformat(total)} at {settings.HOME}"
    return Part("Disk", free >= LOW_DISK_BYTES, detail)


def status(request: SignedInRequest) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied
    sparks = [spark(row) for row in ComputeProfile.objects.filter(enabled=True).exclude(master="")]
    no_cluster = Part("Spark", True, "No profile is set: jobs that ask for Spark get local[*].")
    parts = [database(), broker(), workers(), *(sparks or [no_cluster]), disk()]
    context = {**admin.site.each_context(request), "title": "Status", "parts": parts}
    return render(request, "operations/status.html", context)
