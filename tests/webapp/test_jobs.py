import errno
import sqlite3
import threading
import time
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from engine.errors import InputError
from engine.tree import TreeSettings
from tests.processes import wait_for
from tests.webapp.helpers import READINGS, file, grow
from webapp.datasets.uploads import store_upload
from webapp.datasets.work import submit_import
from webapp.jobs import queue, runner, scheduling, tasks
from webapp.jobs.compute import CheckProfile
from webapp.jobs.models import MAX_WORKERS_LOST, Job, State
from webapp.jobs.sweep import sweep, sweep_until
from webapp.trees.work import submit_fit


@pytest.fixture
def scripted(owner, monkeypatch):
    """Submits a job that writes a file, takes the given step and publishes."""

    def submit(step=lambda attempt: None):
        def run(task, attempt):
            (attempt.output / "result").write_text("x")
            step(attempt)
            return lambda: published.append(attempt.job.attempt) or "/result/"

        monkeypatch.setattr(CheckProfile, "run", run)
        return CheckProfile(profile=1).submit(owner, "A job")

    published = submit.published = []
    return submit


def stored(home):
    return [path.name for path in home.glob("*/*")]


def fresh(job):
    return Job.objects.get(pk=job.pk)


def fall_silent(job):
    Job.objects.filter(pk=job.pk).update(heartbeat=timezone.now() - timedelta(hours=1))


def test_the_message_is_sent_only_after_commit(scripted, sent):
    with transaction.atomic():
        job = scripted()
        assert not sent
    assert sent == [job.pk]


def test_a_double_click_makes_one_job(scripted):
    assert scripted() == scripted()


def test_a_message_delivered_to_many_workers_runs_once(scripted, home):
    job = scripted()

    def deliver():
        runner.run_job(str(job.pk))
        connection.close()

    workers = [threading.Thread(target=deliver) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert scripted.published == [1]
    assert (fresh(job).state, fresh(job).result_url) == (State.DONE, "/result/")
    assert stored(home) == [f"{job.pk}.1"]


@pytest.mark.parametrize(
    ("error", "crashed", "message"),
    [
        (InputError("Line 3 holds <text>."), False, "Line 3 holds &lt;text&gt;."),
        (KeyError("slot"), True, "unexpected error. KeyError"),
        (OSError(errno.ENOSPC, "No space"), True, "disk is full"),
        (MemoryError(), True, "out of memory"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_nothing(
    scripted, work, home, client, error, crashed, message
):
    def fail(attempt):
        raise error

    job = scripted(fail)
    work()
    assert (fresh(job).state, fresh(job).crashed) == (State.FAILED, crashed)
    assert message in client.get(job.get_absolute_url()).text
    assert not scripted.published
    assert not stored(home)


def test_a_cancelled_job_never_starts_until_it_is_retried(scripted, work, client):
    job = scripted()
    client.post(f"/jobs/{job.pk}/cancel/")
    work()
    assert (fresh(job).state, fresh(job).attempt) == (State.CANCELLED, 0)
    client.post(f"/jobs/{job.pk}/retry/")
    work()
    assert fresh(job).state == State.DONE


@pytest.mark.parametrize("reports_again", [True, False])
def test_a_running_job_stops_when_cancelled(scripted, work, home, reports_again):
    def cancel(attempt):
        attempt.progress("Summing", 0.5)
        assert fresh(attempt.job).progress == 0.5
        queue.cancel(attempt.job)
        if reports_again:
            attempt.progress("Splitting", 0.6)

    job = scripted(cancel)
    work()
    assert (fresh(job).state, fresh(job).stage) == (State.CANCELLED, "Summing")
    assert not scripted.published
    assert not stored(home)


def test_a_stalled_worker_that_wakes_cannot_harm_its_successor(scripted, work, home):
    def stall(attempt):
        if attempt.job.attempt == 1:
            fall_silent(attempt.job)
            sweep()
            work()

    job = scripted(stall)
    work()
    assert scripted.published == [2]
    assert fresh(job).state == State.DONE
    assert stored(home) == [f"{job.pk}.2"]


def test_the_heartbeat_keeps_a_quiet_job_from_the_sweep(scripted, work, settings):
    settings.JOB_STALE_SECONDS = 1

    def be_quiet(attempt):
        fall_silent(attempt.job)
        wait_for(lambda: fresh(attempt.job).heartbeat > attempt.job.started, 5)
        sweep()

    scripted(be_quiet)
    work()
    assert scripted.published == [1]


def test_a_job_that_keeps_killing_its_worker_is_given_up(scripted):
    job = scripted()
    for _ in range(MAX_WORKERS_LOST):
        assert scheduling.claim(job.pk)
        fall_silent(job)
        sweep()
    assert fresh(job).state == State.FAILED
    assert "worker died" in fresh(job).error


def test_a_lost_message_is_sent_again(scripted, sent, settings):
    job = scripted()
    Job.objects.update(sent=timezone.now())
    sent.clear()
    sweep()
    assert not sent
    settings.JOB_STALE_SECONDS = 0.01
    time.sleep(0.02)
    sweep()
    assert sent == [job.pk]


def test_a_worker_that_is_told_to_stop_hands_its_job_back(scripted, work, request):
    request.addfinalizer(tasks.stopping.clear)

    def interrupt(attempt):
        tasks.stopping.set()
        attempt.progress("Summing", 0.5)

    job = scripted(interrupt)
    work()
    assert (fresh(job).state, fresh(job).workers_lost) == (State.QUEUED, 0)


@pytest.mark.parametrize("outdated", [{"kind": "retired"}, {"arguments": {"name": 1}}])
def test_a_job_that_this_version_cannot_read_fails_with_the_cause(scripted, work, outdated):
    job = scripted()
    Job.objects.update(**outdated)
    work()
    assert (fresh(job).error, fresh(job).crashed) == (tasks.OUTDATED, False)


def test_no_reply_to_a_poll_may_be_cached(scripted, work, client):
    job = scripted()
    work()
    reply = client.get(job.get_absolute_url(), headers={"HX-Request": "true"})
    assert (reply.text, reply["HX-Redirect"]) == ("", job.follow_url)
    assert "no-store" in reply["Cache-Control"]


def test_a_deleted_result_is_explained_instead_of_linked(owner, dataset, work, client):
    tree = grow(owner, dataset, work)
    job = Job.objects.get()
    assert job.result_id == tree.pk
    assert "Open the result" in client.get(job.get_absolute_url()).text
    tree.delete()
    page = client.get(job.follow_url, follow=True).text
    assert "Its result has been deleted" in page
    assert job.result_url not in page


@pytest.mark.parametrize("has_started", [False, True])
def test_discarding_an_upload_cancels_its_import(owner, work, client, home, has_started):
    upload = store_upload(owner, [file("readings.csv", READINGS)])
    job = submit_import(upload)
    running = has_started and scheduling.claim(job.pk)
    client.post(f"{upload.get_absolute_url()}delete/")
    if running:
        runner.run_attempt(tasks.Attempt(running))
    work()
    assert (fresh(job).state, fresh(job).error) == (State.CANCELLED, "")
    assert job.origin_url not in client.get(job.get_absolute_url()).text
    assert not stored(home)


def test_uploads_that_look_alike_get_a_job_each(owner):
    uploads = [store_upload(owner, [file("readings.csv", READINGS)]) for _ in range(2)]
    assert submit_import(uploads[0]) != submit_import(uploads[1])


def submit_many(user, count):
    return [CheckProfile(profile=number).submit(user, "A job") for number in range(count)]


def test_a_long_queue_does_not_keep_a_latecomer_waiting(owner, stranger):
    first, second, third, *_ = submit_many(owner, 5)
    assert scheduling.claim_next() == first
    first.refresh_from_db()
    first.this_attempt().update(state=State.DONE)
    late, later = submit_many(stranger, 2)
    assert [scheduling.claim_next() for _ in range(4)] == [late, second, later, third]


def test_one_person_cannot_fill_every_slot(owner, stranger, settings):
    submit_many(owner, settings.JOB_SLOTS)
    assert [scheduling.claim_next() for _ in range(settings.JOB_SLOTS)][-1] is None
    assert submit_many(stranger, 1) == [scheduling.claim_next()]


def test_jobs_on_their_last_chance_run_apart(owner):
    first, _ = submit_many(owner, 2)
    Job.objects.update(workers_lost=MAX_WORKERS_LOST - 1)
    assert [scheduling.claim_next(), scheduling.claim_next()] == [first, None]


def test_a_job_outwaits_a_lock_on_sqlite(scripted, work, caplog):
    if connection.vendor != "sqlite":
        pytest.skip("Only SQLite has one lock for all writers.")

    def report_while_locked(attempt):
        connection.cursor().execute("PRAGMA busy_timeout=20")
        other = sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.close).start()
        attempt.progress("Growing", 0.5)

    job = scripted(report_while_locked)
    work()
    connection.close()
    assert fresh(job).state == State.DONE
    assert "still waiting" in caplog.text


def test_a_fit_whose_dataset_is_deleted_says_so(owner, dataset, work, monkeypatch):
    def delete(attempt, stage, done):
        type(dataset).objects.all().delete()

    monkeypatch.setattr(tasks.Attempt, "progress", delete)
    job = submit_fit(owner, dataset, TreeSettings(leaves=2))
    work()
    assert fresh(job).error == runner.SUBJECT_GONE


def test_old_jobs_go_unless_their_results_are_stored(scripted, work, home):
    jobs = []
    for _ in range(3):
        jobs.append(scripted())
        work()
    with_result, old, recent = map(fresh, jobs)
    for job in (old, recent):
        job.discard_attempt()
    Job.objects.exclude(pk=recent.pk).update(finished=timezone.now() - timedelta(days=91))
    sweep()
    assert set(Job.objects.all()) == {with_result, recent}


@pytest.mark.parametrize(("wait", "state"), [(0, State.QUEUED), (1.1, State.RUNNING)])
def test_heartbeats_that_a_lock_held_up_are_not_taken_for_death(
    scripted, settings, monkeypatch, wait, state
):
    settings.JOB_STALE_SECONDS = 6
    job, stopping = scheduling.claim(scripted().pk), threading.Event()
    fall_silent(job)
    monkeypatch.setattr("webapp.jobs.sweep.prune_broker", stopping.set)
    monkeypatch.setattr("webapp.jobs.sweep.report_alive", lambda: time.sleep(wait))
    sweep_until(stopping)
    assert fresh(job).state == state
