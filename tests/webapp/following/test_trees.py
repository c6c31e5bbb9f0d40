import pytest

from engine.analysis.tariffs import TariffWindow
from engine.tree.rules import rule
from tests.webapp.following.feed import day
from tests.webapp.helpers import api_of, browser_of, edit, grow, publish
from webapp.datasets import changes
from webapp.datasets.models import StoredDataset
from webapp.datasets.tariffs import save_tariff_windows, tariff_windows
from webapp.datasets.uploads import reopen
from webapp.datasets.work import start_change
from webapp.exports.models import Export, ExportRequest
from webapp.exports.work import start_export
from webapp.following import pruning
from webapp.jobs.models import Job
from webapp.trees.tree_view import TreeView
from webapp.trees.work import DEMO_SETTINGS, submit_fit


@pytest.fixture
def tree(feed, owner, client):
    stored = grow(owner, feed.first, feed.work, leaves=2, scale="none")
    client.post(f"{stored.get_absolute_url()}follow/", {"follows": ""})
    return stored


def shown(stored):
    stored.refresh_from_db()
    return TreeView.of(stored)


def next_day(feed, number, **options):
    version = feed.deliver(f"{number:02}.csv", day(number, **options))
    feed.catch_up()
    return version


def test_a_tree_keeps_its_rules_and_gets_new_figures(feed, tree, owner, client, stranger):
    edit(owner, tree, 1, action="annotate", name="Larks", note="")
    copy = publish(owner, tree, feed.work, stranger)
    published = browser_of(stranger).get(copy.get_absolute_url()).context["drawing"]
    before = shown(tree).tree
    client.get(tree.get_absolute_url())

    second = next_day(feed, 2, peak=5)
    view = shown(tree)
    assert (view.dataset, view.tree.root.curves, view.tree.nodes[1].name) == (second, 24, "Larks")
    assert [rule(view.tree, at) for at in (1, 2)] == [rule(before, at) for at in (1, 2)]
    assert (before.nodes[1].mean_kw.max(), view.tree.nodes[1].mean_kw.max()) == (3, 4)
    page = client.get(tree.get_absolute_url())
    assert "figures of version 2" in page.text
    assert page.context["drawing"] != client.get(f"{view.url}&rev=1").context["drawing"]
    drift = client.get(page.context["drift"])
    assert (drift.context["view"].dataset, "moved" in drift.text) == (feed.first, True)
    assert tree.name in feed.page
    assert api_of(owner).get(f"/api/v1/trees/{tree.pk}").json()["measured_on"] == str(second.pk)
    assert start_export(owner, view, ExportRequest("tree", "sql")).datasets == [second]
    assert browser_of(stranger).get(copy.get_absolute_url()).context["drawing"] == published

    n_jobs = Job.objects.count()
    feed.catch_up()
    assert Job.objects.count() == n_jobs
    api_of(owner).put(f"/api/v1/trees/{tree.pk}/following", {"follows": False}, "application/json")
    next_day(feed, 3)
    assert shown(tree).dataset == second


def test_undo_and_redo_move_between_rules_and_stay_on_the_latest_data(feed, tree, owner, client):
    def go(direction):
        client.post(f"{tree.get_absolute_url()}go/", {"direction": direction})
        feed.catch_up()
        return shown(tree).size, shown(tree).tree.root.curves

    next_day(feed, 2)
    assert go("undo") == (2, 24)
    edit(owner, tree, 0, action="collapse")
    assert shown(tree).dataset.version == 2
    next_day(feed, 3)
    assert [go("undo"), go("redo"), go("redo")] == [(2, 36), (1, 36), (1, 36)]


def test_a_tree_stays_behind_a_version_that_its_rules_do_not_fit(feed, tree, client):
    start_change(feed.first, changes.leaving_out(feed.first, ["M0", "M2"]))
    feed.work()
    feed.catch_up()
    feed.catch_up()
    assert shown(tree).dataset == feed.first
    assert "would have 4 meters" in client.get(tree.get_absolute_url()).text
    assert Job.objects.filter(kind="remeasure").count() == 1


def test_deleting_the_latest_version_takes_the_tree_back(feed, tree, owner, client):
    second, third = next_day(feed, 2), next_day(feed, 3)
    start_export(owner, view := shown(tree), ExportRequest("tree", "sql"))
    assert view.folder.exists()
    client.post(f"{third.get_absolute_url()}delete/")
    assert (shown(tree).dataset, tree.explained) == (second, shown(tree).tree.explained)
    assert not view.folder.exists()
    assert not Export.objects.exists()
    client.post(f"{second.get_absolute_url()}delete/", {"all": ""})
    assert not StoredDataset.objects.exists()


def test_only_old_automatic_versions_that_nothing_needs_are_pruned(
    feed, tree, owner, stranger, client, monkeypatch
):
    monkeypatch.setattr(pruning, "KEPT_VERSIONS", 100)
    windows = [TariffWindow("Peak", 960, 1200)]
    save_tariff_windows(feed.first, windows)
    next_day(feed, 2)
    bookmark = shown(tree).url
    grow(owner, next_day(feed, 3), feed.work)
    next_day(feed, 4)
    publish(owner, shown(tree).stored, feed.work, stranger)
    next_day(feed, 5)
    edit(owner, tree, 1, action="annotate", name="Larks", note="")
    reopen(next_day(feed, 6))
    next_day(feed, 7)
    start_export(owner, shown(tree), ExportRequest("tree", "sql"))
    start_change(feed.latest, changes.with_kind(feed.latest, "kind", "ordered"))
    feed.work()
    client.post(f"{tree.get_absolute_url()}follow/")
    with_job, _, latest = (next_day(feed, number) for number in (9, 10, 11))
    submit_fit(owner, with_job, DEMO_SETTINGS)

    monkeypatch.setattr(pruning, "KEPT_VERSIONS", 1)
    feed.check(work=False)
    left = sorted(StoredDataset.objects.values_list("version", flat=True))
    assert left == [1, 3, 4, 5, 6, 7, 8, 9, 11]
    assert client.get(bookmark).context["view"].is_latest
    feed.first.delete()
    assert tariff_windows(latest) == tuple(windows)
    assert sum(shard.load().n_rows for shard in latest.data.shards) == 10 * 12
