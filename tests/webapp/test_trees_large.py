"""On a large dataset, whatever reads the rows is a job."""

import shutil

import pytest

from engine.backends import ThreadBackend
from engine.tree import TreeSettings
from webapp.exports.models import Download
from webapp.jobs import queue, tasks
from webapp.jobs.models import Job, State
from webapp.site.models import ComputeProfile
from webapp.trees.models import StoredTree
from webapp.trees.viewing import TreeView
from webapp.trees.work import submit_fit


@pytest.fixture
def stored(owner, dataset, work, settings, monkeypatch):
    submit_fit(owner, dataset, TreeSettings(leaves=4, folds=2))
    work()
    settings.QUICK_VALUES = 0
    run = ThreadBackend.run

    def only_in_jobs(*arguments):
        assert tasks.current_attempt.get()
        return run(*arguments)

    monkeypatch.setattr(ThreadBackend, "run", only_in_jobs)
    return StoredTree.objects.get()


def prepare(client, stored, work, page):
    follow = client.post(f"{stored.get_absolute_url()}prepare/", {"page": page}).url
    work()
    return client.get(follow, follow=True)


def edit(client, stored, **asked):
    url = f"{stored.get_absolute_url()}nodes/0/edit/"
    return client.post(url, asked, content_type="application/json").json()


def test_each_page_offers_one_job_and_then_opens(client, stored, work, sent):
    shutil.rmtree(stored.folder / "cache")
    here = stored.get_absolute_url()
    for tab in (
        "",
        "segments/metrics/",
        "segments/0/?search=0001",
        "meter/?id=home-0001",
        "calendar/?size=3",
        "validation/",
    ):
        assert client.get(here + tab).context["page"] == here + tab
        assert not sent
        opened = prepare(client, stored, work, here + tab)
        assert opened.redirect_chain[-1][0] == here + tab
        assert opened.context["view"].stored == stored


def test_a_saved_chart_is_logged_once(client, stored, work):
    picture = prepare(client, stored, work, f"{stored.get_absolute_url()}drivers/?save=grid.svg")
    assert b"<svg" in picture.getvalue()
    assert Download.objects.count() == 1


def test_other_splits_and_edits_give_what_they_give_at_once(client, stored, work):
    splits = f"{stored.get_absolute_url()}nodes/0/splits/"
    assert client.get(splits).json()["slow"] == splits
    best, second, *_ = prepare(client, stored, work, splits).json()["others"]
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
    assert edit(client, stored, action="collapse") == {"query": "rev=1&size=1"}
    work()
    assert Job.objects.filter(error__contains="another tab").count() == 1
    assert TreeView.of(StoredTree.objects.get()).size == 1


def test_a_job_opens_only_what_its_owner_may(client, stored, work, stranger, share):
    here = stored.get_absolute_url()
    for asked in ({"page": "/admin/"}, {"page": here, "next": "//elsewhere/"}):
        assert client.post(f"{here}prepare/", asked).status_code == 400
    share(stored, stranger)
    client.force_login(stranger)
    assert "no longer open" in prepare(client, stored, work, f"{here}nowhere/").text


def test_a_spark_profile_takes_over_edits(client, stored, work, monkeypatch):
    ComputeProfile.objects.create(name="Cluster", master="local[2]", automatic_from_mb=0)
    monkeypatch.delattr(ThreadBackend, "run")
    follow = edit(client, stored, action="grow")["job"]
    work()
    assert "Compute profile: Cluster" in Job.objects.get(kind="edit").log
    assert client.get(follow, follow=True).context["view"].size == 5
