"""How a kind of job is declared, and what it is given when it runs."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self, cast
from uuid import UUID

from django.conf import settings
from django.utils.module_loading import import_string
from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError
from pydantic_core import core_schema

from engine.errors import Cancelled, InputError
from engine.growth.compute import Usage
from webapp.accounts.models import User
from webapp.core.ownership import OwnedFolder
from webapp.jobs import queue
from webapp.jobs.models import Job, logged

OUTDATED = "This job was made by an earlier version of LoadTree. Ask for it again from its page."
REPORT_SECONDS = 0.25

# Set when the worker is told to stop. Its jobs then go back to the queue.
stopping = threading.Event()


class Attempt:
    """One run of a job: its folders, and its reports to the job's row."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.output: Path = settings.HOME / job.output_location
        self.scratch = job.scratch
        self._reported = float("-inf")
        self._stages: set[str] = set()

    def progress(self, stage: str, done: float) -> None:
        """The engine calls this. It raises Cancelled once the attempt should stop."""
        if stopping.is_set():
            raise Cancelled
        is_new = stage not in self._stages
        if is_new or time.monotonic() - self._reported >= REPORT_SECONDS:
            self.update(stage=stage, progress=done, **(logged(stage) if is_new else {}))
            self._stages.add(stage)
            self._reported = time.monotonic()

    def log(self, line: str) -> None:
        self.update(**logged(line))

    def record_usage(self, usage: Usage, schedule: str) -> None:
        self.update(usage={**asdict(usage), "schedule": schedule})

    def scratch_under(self, parent: str) -> str:
        """A working folder elsewhere, which is removed like `scratch`, however the job ends."""
        self.job.other_scratch = f"{parent.rstrip('/')}/{self.scratch.name}"
        self.update(other_scratch=self.job.other_scratch)
        return self.job.other_scratch

    def update(self, **changes: object) -> None:
        if not self.job.this_attempt().filter(cancel_requested=False).update(**changes):
            raise Cancelled


# Saves a job's rows, and returns the one that it made, or else the URL of the page to open. It is
# called in the transaction that ends the job, so results appear once or not at all.
Publish = Callable[[], OwnedFolder | str]


class Task(BaseModel):
    """A kind of job, whose fields are its arguments. List each one in `settings.JOB_TASKS`.

    Jobs store their arguments as JSON and outlive upgrades, so a new field needs a default.
    """

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]

    @abstractmethod
    def run(self, attempt: Attempt) -> Publish:
        """Write files under `attempt.output`. Users see an InputError or BackendError as it is."""

    def submit(
        self, owner: User, name: str, subject_id: UUID | None = None, origin_url: str = ""
    ) -> Job:
        """Queue a job. `Job` describes `subject_id` and `origin_url`."""
        arguments = self.model_dump(mode="json")
        return queue.submit(owner, self.kind, name, arguments, origin_url, subject_id)

    @classmethod
    def of(cls, job: Job) -> Self:
        """The task that a job stores, which must be of this class."""
        for task in map(import_string, settings.JOB_TASKS):
            if task.kind == job.kind:
                if not issubclass(task, cls):
                    raise InputError(f"“{job.name}” is another kind of job.")
                try:
                    return cast(Self, task.model_validate(job.arguments))
                except ValidationError as error:
                    raise InputError(OUTDATED) from error
        raise InputError(OUTDATED)


def as_dict(write: Callable[[Any], object], read: Callable[[Any], object]) -> GetPydanticSchema:
    """Annotates a task's field whose type has its own way to and from a dict."""
    schema = core_schema.no_info_plain_validator_function(
        lambda given: read(given) if isinstance(given, dict) else given,
        serialization=core_schema.plain_serializer_function_ser_schema(write),
    )
    return GetPydanticSchema(lambda *_: schema)
