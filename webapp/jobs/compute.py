"""Chooses a job's compute profile, and tests profiles."""

from typing import cast

from django.utils import timezone

from engine.backends import Backend, open_backend
from engine.backends.spark import SparkBackend
from engine.dataset import Dataset
from engine.errors import BackendError, InputError
from engine.growth.compute import Compute, Schedule, check_scratch, curve_bytes, parse_memory
from webapp.jobs.capacity import memory_a_slot
from webapp.jobs.tasks import Attempt, Publish, Task
from webapp.site.models import ComputeProfile
from webapp.site.policy import MB


def choose_profile(where: str, n_bytes: int) -> ComputeProfile:
    """`where` is auto, local or spark. Of the Spark profiles that suit, the largest is taken."""
    profiles = list(ComputeProfile.objects.filter(enabled=True))
    threads = next((profile for profile in profiles if not profile.master), ComputeProfile())
    sparks = [profile for profile in profiles if profile.master]
    suited = [
        profile
        for profile in sparks
        if profile.automatic_from_mb is not None and profile.automatic_from_mb * MB <= n_bytes
    ]
    if where != "local" and suited:
        return max(suited, key=lambda profile: profile.automatic_from_mb or 0)
    if where == "spark":
        fallback = ComputeProfile(
            master="local[*]", memory=threads.memory, schedule=threads.schedule
        )
        return min(sparks, key=lambda profile: profile.automatic_from_mb or 0, default=fallback)
    return threads


def backend_of(profile: ComputeProfile) -> Backend:
    return open_backend("spark", profile.spark_profile()) if profile.master else open_backend()


def compute_for(attempt: Attempt, data: Dataset, where: str = "auto") -> Compute:
    """The backend, memory budget and scratch folder with which a job reads a dataset."""
    return compute_for_size(attempt, curve_bytes(data.schema, data.shards), where)


def compute_for_size(attempt: Attempt, n_bytes: int, where: str = "auto") -> Compute:
    profile = choose_profile(where, n_bytes)
    if profile.name:
        attempt.log(f"Compute profile: {profile.name}")
    memory = parse_memory(profile.memory)
    if memory > memory_a_slot():
        memory = memory_a_slot()
        attempt.log(f"Memory budget: {memory >> 20}MB, which is a slot's share of the worker")
    return Compute(
        backend=backend_of(profile),
        memory=memory,
        schedule=cast(Schedule, profile.schedule),
        scratch=attempt.scratch_under(profile.scratch) if profile.scratch else attempt.scratch,
    )


class CheckProfile(Task):
    """Tests a profile from the worker, since that is the process that must reach Spark."""

    kind = "check-profile"

    profile: int

    def run(self, attempt: Attempt) -> Publish:
        row = ComputeProfile.objects.filter(pk=self.profile)
        if (profile := row.first()) is None:
            raise InputError("The profile was deleted.")

        def record(outcome: str, failed: bool = False) -> None:
            dated = f"{timezone.now():%Y-%m-%d %H:%M} UTC: {outcome}"
            row.update(last_test=dated, last_test_failed=failed)

        try:
            backend = backend_of(profile)
            if isinstance(backend, SparkBackend):
                outcome = str(backend.check_connection(attempt.progress))
            else:
                outcome = f"The worker answers. Cores: {backend.workers}."
            # Datasets lie in the home folder, so the executors need it whatever the scratch is.
            check_scratch(Compute(backend, scratch=attempt.scratch), attempt.progress)
            if profile.scratch:
                scratch = attempt.scratch_under(profile.scratch)
                check_scratch(Compute(backend, scratch=scratch), attempt.progress)
        except (BackendError, InputError, OSError) as error:
            record(str(error), failed=True)
            raise BackendError(str(error)) from error
        attempt.log(outcome)
        record(outcome)
        return profile.get_admin_url
