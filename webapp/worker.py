"""The worker's entry point: `celery --app webapp.worker worker`."""

import os
import threading

import django
from celery import signals

from webapp.home import prepare_environment

# Fits use every core, and pages must stay quick beside them.
os.nice(5)
prepare_environment()
django.setup()

from webapp.celery import RUN_JOB, app  # noqa: E402
from webapp.following import schedule  # noqa: E402
from webapp.jobs import runner, sweep, tasks  # noqa: E402
from webapp.jobs.capacity import job_slots  # noqa: E402
from webapp.warm_up import warm_up  # noqa: E402

app.conf.worker_concurrency = job_slots()
app.task(name=RUN_JOB)(runner.run_job)
app.task(name=schedule.CHECK_FOLDER)(schedule.check_folder)


def start_sweeping(**_: object) -> None:
    threading.Thread(target=sweep.sweep_until, args=[tasks.stopping], daemon=True).start()


def start_warming_up(**_: object) -> None:
    if os.environ.get("LOADTREE_DEMO") != "0":
        threading.Thread(target=warm_up, args=[tasks.stopping], daemon=True).start()


def hand_back_jobs(**_: object) -> None:
    tasks.stopping.set()


def keep_django_logging(**_: object) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


signals.worker_ready.connect(start_sweeping)
signals.worker_ready.connect(start_warming_up)
signals.worker_shutting_down.connect(hand_back_jobs)
signals.setup_logging.connect(keep_django_logging)
