"""On a large dataset, whatever reads the rows is a job."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
from django.db import connection

from engine.backends import ThreadBackend
from engine.reports.analyses.drivers import WhatDrives
from engine.tree import TreeSettings
from tests.webapp.helpers import browser_of, grow
from webapp.exports.models import Download
from webapp.jobs import queue, tasks
from webapp.jobs.models import Job, State
from webapp.site.models import ComputeProfile
from webapp.trees.models import StoredTree
from webapp.trees.tree_view import TreeView
from webapp.trees.work import submit_fit


@pytest.fixture
def stored(owner, dataset, work, settings, monkeypatch):
    submit_fit(owner, dataset, TreeSettings(leaves=4, folds=2))
    work()
    settings.QUICK_VALUES = 0
    run = ThreadBackend.run

    def only_in_jobs(*arguments):
        assert threading.current_thread().name.startswith("job ")
        return run(*arguments)

    monkeypatch.setattr(ThreadBackend, "run", only_in_jobs)
    return StoredTree.objects.get()


def start(client, stored, work, analysis, parameters="{}"):
    client.post(
        f"{stored.get_absolute_url()}analyse/", {"analysis": analysis, "parameters": parameters}
    )
    work()


def edit(client, stored, **asked):
    url = f"{stored.get_absolute_url()}nodes/0/edit/"
    return client.post(url, asked, content_type="application/json").json()


def test_each_page_shows_its_jobs_progress_and_then_opens(client, stored, work):
    shutil.rmtree(stored.folder / "cache")
    for tab in (
        "",
        "segments/metrics/",
        "meters/",
        "meter/?id=home-0001",
        "calendar/?size=3",
        "validation/",
    ):
        waiting = client.get(stored.get_absolute_url() + tab)
        [poll] = re.findall(r'hx-get="([^"]*)"', waiting.text)
        assert "Cancel" in waiting.text
        assert "Waiting for a free worker" in client.get(poll).text
        work()
        assert client.get(poll).headers["HX-Refresh"]
        assert "<progress" not in client.get(stored.get_absolute_url() + tab).text
    assert "Test the splits" in client.get(f"{stored.get_absolute_url()}validation/").text


def test_people_who_ask_for_the_same_result_share_one_job(client, stored, work, stranger, share):
    share(stored, stranger)
    page, other = f"{stored.get_absolute_url()}drivers/", browser_of(stranger)
    assert ["Cancel" in each.get(page).text for each in (client, other, client)] == [
        True,
        False,
        True,
    ]
    job = Job.objects.get(kind="analysis")
    assert other.post(f"{stored.get_absolute_url()}analyse/", {"cancel": job.pk}).status_code == 404

    client.post(f"{stored.get_absolute_url()}analyse/", {"cancel": job.pk})
    assert "It was cancelled" in client.get(page).text
    assert "Cancel" in other.get(page).text
    work()
    assert "What drives the load" in client.get(page).text
    assert Job.objects.filter(kind="analysis").count() == 2


def test_a_jobs_refusal_is_shown_in_the_page(client, stored, work):
    page = f"{stored.get_absolute_url()}compare/?attribute=occupants&threshold=99"
    client.get(page)
    work()
    assert "The second group has no meters" in client.get(page).text


@pytest.mark.parametrize(("room_for", "waiting"), [(100, 4), (2, 2), (1, 1)])
def test_identical_quick_work_runs_once_and_leaves_threads_free(
    client, owner, dataset, work, settings, monkeypatch, room_for, waiting
):
    page = f"{grow(owner, dataset, work).get_absolute_url()}drivers/"
    settings.QUICK_VALUES = room_for * WhatDrives.passes * dataset.data.n_values
    run, runs, may_end = WhatDrives.run, [], threading.Event()

    def slowly(analysis, study):
        runs.append(analysis)
        assert may_end.wait(60)
        return run(analysis, study)

    def visit(browser):
        try:
            return "<progress" in browser.get(page).text
        finally:
            connection.close()

    monkeypatch.setattr(WhatDrives, "run", slowly)
    with ThreadPoolExecutor(10) as pool:
        visits = [pool.submit(visit, browser_of(owner)) for _ in range(10)]
        # A few wait for the result, and the others are answered at once.
        answered = [done.result() for done in islice(as_completed(visits, 60), 10 - waiting)]
        may_end.set()
    work()
    assert answered == [True] * (10 - waiting)
    assert sum(not each.result() for each in visits) == waiting
    assert len(runs) == Job.objects.filter(kind="analysis").count() == 1


def test_a_saved_chart_is_logged_once(client, stored, work):
    follow = client.get(f"{stored.get_absolute_url()}drivers/?save=drivers.grid.svg").url
    work()
    assert b"<svg" in client.get(client.get(follow).url + "file/").getvalue()
    assert Download.objects.count() == 1


def test_other_splits_and_edits_give_what_they_give_at_once(client, stored, work):
    splits = f"{stored.get_absolute_url()}nodes/0/splits/"
    assert "Read the dataset to find them" in client.get(splits).json()["pending"]
    start(client, stored, work, "splits")
    best, second, *_ = client.get(splits).json()["others"]
    assert best["isCurrent"]
    follow = edit(client, stored, action="split", split=second["split"])["job"]
    assert not stored.revisions.exists()
    work()
    view = client.get(follow, follow=True).context["view"]
    assert (view.number, view.size) == (1, 4)
    assert view.tree.root.gain / view.tree.root.inertia == pytest.approx(second["explains"], 1e-5)


def test_a_cancelled_refused_or_overtaken_edit_saves_nothing(client, stored, work, monkeypatch):
    by_area = {"attribute": "floor area (m²)", "missing_child": 1, "threshold": 1}
    edit(client, stored, action="split", split=by_area)
    work()
    assert "That would leave" in Job.objects.get(kind="edit", state=State.FAILED).error

    progress = tasks.Attempt.progress

    def cancel_while_growing(attempt, stage, done):
        if stage == "Growing the tree":
            queue.cancel(attempt.job)
        progress(attempt, stage, done)

    with monkeypatch.context() as patch:
        patch.setattr(tasks.Attempt, "progress", cancel_while_growing)
        edit(client, stored, action="grow")
        work()
    assert "Describing" not in Job.objects.get(state=State.CANCELLED).log
    assert not stored.revisions.exists()

    edit(client, stored, action="grow")
    assert edit(client, stored, action="annotate", name="All", note="") == {"query": "rev=1&size=4"}
    work()
    assert Job.objects.filter(error__contains="another tab").count() == 1
    assert TreeView.of(StoredTree.objects.get()).size == 4
    assert "job" in edit(client, stored, action="collapse")
    work()
    assert TreeView.of(StoredTree.objects.get()).size == 1


def test_a_job_works_only_on_what_its_owner_may_still_open(client, stored, work, stranger, share):
    here = stored.get_absolute_url()
    for page in ("/admin/", "//elsewhere/"):
        assert client.post(f"{here}analyse/", {"from": page}).status_code == 400
    grant = share(stored, stranger)
    browser_of(stranger).get(f"{here}drivers/")
    grant.delete()
    work()
    assert "no longer shared" in Job.objects.get(kind="analysis").error


def test_a_spark_profile_takes_over_edits(client, stored, work, monkeypatch):
    ComputeProfile.objects.create(name="Cluster", master="local[2]", automatic_from_mb=0)
    monkeypatch.delattr(ThreadBackend, "run")
    follow = edit(client, stored, action="grow")["job"]
    work()
    assert "Compute profile: Cluster" in Job.objects.get(kind="edit").log
    assert client.get(follow, follow=True).context["view"].size == 5
