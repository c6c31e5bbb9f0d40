import os
import subprocess
import sys

import pytest

from webapp.jobs import capacity, runner
from webapp.jobs.compute import CheckProfile, compute_for_size
from webapp.jobs.models import Job
from webapp.site.models import ComputeProfile

GB = 2**30
WORKER = """
from engine.backends import cores
cores.memory_limits = lambda: (3 << 30,)
from webapp.worker import app
print(app.WorkController(hostname="test").concurrency)
"""


@pytest.mark.parametrize(
    ("memory", "slots"), [(GB // 2, 1), (2 * GB, 1), (4 * GB, 3), (64 * GB, 4)]
)
def test_a_worker_has_the_slots_that_its_memory_holds(monkeypatch, memory, slots):
    monkeypatch.setattr(capacity, "available_memory", lambda: memory)
    assert capacity.job_slots() == slots


def test_celery_starts_no_more(tmp_path):
    environment = os.environ | {"LOADTREE_HOME": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", WORKER], env=environment)) == 2


@pytest.mark.parametrize(("asked", "given"), [("256MB", GB // 4), ("16GB", 2 * GB)])
def test_no_budget_exceeds_a_slots_share(owner, monkeypatch, asked, given):
    monkeypatch.setattr(capacity, "available_memory", lambda: 8 * GB)
    ComputeProfile.objects.all().delete()
    ComputeProfile.objects.create(name="Threads", memory=asked)
    budgets = []

    def run(task, attempt):
        budgets.append(compute_for_size(attempt, 0).memory)
        return lambda: "/"

    monkeypatch.setattr(CheckProfile, "run", run)
    job = CheckProfile(profile=1).submit(owner, "A job")
    runner.run_job(str(job.pk))
    assert budgets == [given]
    assert ("2048MB" in str(Job.objects.get(pk=job.pk).log)) == (asked == "16GB")
