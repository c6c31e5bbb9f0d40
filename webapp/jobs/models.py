import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import models
from django.db.models import F, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Concat, Now
from django.dispatch import Signal
from django.urls import reverse
from django.utils import timezone

from engine.dataset import files
from engine.errors import InputError
from webapp.core.ownership import Owned, OwnedFolder, folder_models

MAX_WORKERS_LOST = 3

# Sent by every sweep, so that other apps can remove what has expired.
sweeping = Signal()


class State(models.TextChoices):
    QUEUED = "queued", "Waiting"
    RUNNING = "running", "Running"
    DONE = "done", "Done"
    FAILED = "failed", "Failed"
    CANCELLED = "cancelled", "Cancelled"


class Job(Owned):
    """Change a job only by a conditional `update`: `save` would undo what others wrote since."""

    ACTIVE = (State.QUEUED, State.RUNNING)

    # The task's kind and fields. Read them with `Task.of`.
    kind = models.CharField(max_length=20)
    arguments = models.JSONField(default=dict)
    # The upload, dataset or tree that the job works on, and the page on which to correct the job.
    subject_id = models.UUIDField(null=True)
    origin_url = models.CharField(max_length=200, blank=True)
    # The dataset, tree or export that the job made, if any, and the page that shows the result.
    result_id = models.UUIDField(null=True)
    result_url = models.TextField(blank=True)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    stage = models.TextField(blank=True)
    progress = models.FloatField(default=0)
    cancel_requested = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    # Set when the cause is a fault of LoadTree or its machine, not of the user's input.
    crashed = models.BooleanField(default=False)
    log = models.TextField(blank=True)
    # What the work cost: the fields of the engine's `Usage`, and the schedule.
    usage = models.JSONField(default=dict, blank=True)
    # The attempt's working folder outside the home folder, if it has one. It may be a URI.
    other_scratch = models.TextField(blank=True)

    # Counts claims, so that a stalled worker that wakes again can tell that it was replaced.
    attempt = models.PositiveIntegerField(default=0)
    workers_lost = models.PositiveIntegerField(default=0)
    # These times come from the database's clock, so machines need not agree on the time.
    sent = models.DateTimeField(null=True)
    heartbeat = models.DateTimeField(null=True)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)

    def get_absolute_url(self) -> str:
        return reverse("jobs:detail", args=[self.pk])

    @property
    def follow_url(self) -> str:
        """Leads to the job's result if there is one by then, and else to its progress."""
        return reverse("jobs:follow", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    @property
    def can_retry(self) -> bool:
        return self.state in (State.FAILED, State.CANCELLED)

    @property
    def has_subject(self) -> bool:
        return self._can_open(self.subject_id)

    @property
    def has_result(self) -> bool:
        """A result that is no row of its own, such as an edit, lasts as long as the subject."""
        return bool(self.result_url) and self._can_open(self.result_id or self.subject_id)

    def _can_open(self, pk: UUID | None) -> bool:
        return pk is None or any(
            model.visible_to(self.owner).filter(pk=pk).exists() for model in folder_models()
        )

    def record_result(self, result: OwnedFolder | str) -> None:
        row = Job.objects.filter(pk=self.pk)
        if isinstance(result, str):
            row.update(result_url=result)
        else:
            row.update(result_url=result.get_absolute_url(), result_id=result.pk)

    @property
    def duration(self) -> timedelta | None:
        if self.started is None:
            return None
        elapsed = (self.finished or timezone.now()) - self.started
        return timedelta(seconds=max(0, round(elapsed.total_seconds())))

    @property
    def output_location(self) -> str:
        """The attempt's results folder, within the home folder. It stays only on success."""
        return f"results/{self.pk}.{self.attempt}"

    @property
    def scratch(self) -> Path:
        return settings.HOME / "scratch" / f"{self.pk}.{self.attempt}"

    def discard_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        if self.other_scratch:
            with suppress(OSError, InputError):
                files.remove_folder(self.other_scratch)

    def discard_attempt(self) -> None:
        self.discard_scratch()
        shutil.rmtree(settings.HOME / self.output_location, ignore_errors=True)

    def this_attempt(self) -> models.QuerySet["Job"]:
        """The job's row, or no row once this attempt has ended or been replaced."""
        return Job.objects.filter(pk=self.pk, state=State.RUNNING, attempt=self.attempt)


class Worker(models.Model):
    """A worker process, as it last reported itself."""

    host = models.CharField(max_length=255)
    process = models.PositiveIntegerField()
    slots = models.PositiveIntegerField()
    seen = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.host}:{self.process}"

    @classmethod
    def alive(cls) -> models.QuerySet["Worker"]:
        return cls.objects.filter(seen__gte=stale_before())


def stale_before() -> Combinable:
    """A worker or a message last heard of before this time counts as lost."""
    return Now() - timedelta(seconds=settings.JOB_STALE_SECONDS)


def storable(text: str) -> str:
    """An error may quote a user's file, and PostgreSQL takes no NUL in text."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def logged(line: str) -> dict[str, object]:
    """The change that adds a line to a job's log."""
    entry = Value(f"{timezone.now():%H:%M:%S}  {storable(line)}\n")
    return {"log": Concat(F("log"), entry, output_field=models.TextField())}


def ended(state: State, error: str = "") -> dict[str, object]:
    """The changes that end a job."""
    error = storable(error)
    return {"state": state, "error": error, "finished": Now(), **logged(error or state.label)}


def requeued(reason: str) -> dict[str, object]:
    """The changes that put a job back in the queue."""
    return {
        "state": State.QUEUED,
        "stage": "",
        "progress": 0,
        "sent": None,
        "started": None,
        "finished": None,
        **logged(reason),
    }
