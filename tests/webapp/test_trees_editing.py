import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine.reports.analyses.segments import SegmentCurves
from engine.tree import RowFilter, TreeSettings
from webapp.trees import studies
from webapp.trees.models import TREE_FILE, StoredTree
from webapp.trees.revisions import Conflict, save_revision
from webapp.trees.tree_view import TreeView
from webapp.trees.work import submit_fit


@pytest.fixture
def stored(owner, dataset, work):
    first_meter = dataset.data.shards[0].load().meters[0].as_py()
    rows = RowFilter(excluded_meters=(first_meter,))
    submit_fit(owner, dataset, TreeSettings(leaves=4, folds=2, rows=rows))
    work()
    return StoredTree.objects.get()


@pytest.fixture
def edit(client, stored):
    def edit(query="", node=0, **asked):
        url = f"{stored.get_absolute_url()}nodes/{node}/edit/?{query}"
        return client.post(url, asked, content_type="application/json").json()

    return edit


def go(client, stored, query, direction):
    url = f"{stored.get_absolute_url()}go/?{query}"
    return client.post(url, {"direction": direction}).url


def test_an_edit_keeps_the_file_and_the_filter_and_lists_its_score_as_flattered(
    client, stored, edit
):
    fitted = (stored.folder / TREE_FILE).read_bytes()
    assert edit(action="grow") == {"query": "rev=1&size=5"}
    stored.refresh_from_db()
    tree = TreeView.of(stored).tree
    assert sum(leaf.curves for leaf in tree.leaves) == stored.fitted.root.curves
    assert (stored.n_segments, stored.explained_heldout) == (5, None)
    assert stored.headline.share == tree.validation.explained[-1]
    assert "· flattered" in client.get("/trees/").text
    assert "flattered by the choice" in client.get(f"{stored.get_absolute_url()}validation/").text
    assert (stored.folder / TREE_FILE).read_bytes() == fitted


def test_an_edits_profiles_equal_those_made_afresh_after_the_cache_is_emptied(client, stored, edit):
    edit(node=stored.fitted.order[-1], action="collapse")
    edit(node=stored.fitted.order[1], action="grow")
    assert edit(action="grow") == {"query": "rev=3&size=5"}
    patched = client.get(stored.get_absolute_url()).context["drawing"]["nodes"]
    shutil.rmtree(stored.folder / "cache")
    stored.refresh_from_db()
    fresh = studies.LiveStudy.of(TreeView.of(stored), stored.owner).result(SegmentCurves()).nodes
    assert (stored.folder / "cache").exists()
    for node in patched:
        np.testing.assert_allclose(node["hours"], fresh[node["id"]].split_explains, atol=1e-3)
        for curve in ("p90", "margin"):
            expected = getattr(fresh[node["id"]].kw, curve)
            np.testing.assert_allclose(np.array(node["kw"][curve], float), expected, atol=1e-4)


def test_undo_returns_to_the_size_that_was_edited_and_redo_to_the_newest_edit(client, stored, edit):
    here = stored.get_absolute_url()
    edit("rev=0&size=2", action="grow")
    assert go(client, stored, "rev=1", "undo") == f"{here}?rev=0&size=2"
    edit("rev=0&size=2", action="collapse")
    go(client, stored, "rev=2", "undo")
    assert go(client, stored, "rev=0", "redo") == f"{here}?rev=2&size=1"
    assert edit("rev=1", action="grow")["conflict"]
    go(client, stored, "rev=1", "restore")
    assert edit("rev=1", action="grow") == {"query": "rev=3&size=4"}


def test_undo_comes_back_to_the_same_tab_and_to_no_other_site(client, stored, edit):
    edit(action="grow")
    url, tab = f"{stored.get_absolute_url()}go/?rev=1", f"{stored.get_absolute_url()}compare/"
    assert client.post(url, {"direction": "undo", "from": "//elsewhere/"}).status_code == 400
    back = client.post(url, {"direction": "undo", "from": f"{tab}?attribute=tariff&rev=1"})
    assert back.url == f"{tab}?attribute=tariff&rev=0&size=4"


def test_a_name_leaves_the_saved_size_as_it_was_whatever_the_slider_shows(stored, edit):
    assert edit("size=2", 1, action="annotate", name="Gas", note="") == {"query": "rev=1&size=2"}
    stored.refresh_from_db()
    view = TreeView.of(stored)
    assert (view.size, stored.n_segments, view.tree.nodes[1].name) == (4, 4, "Gas")
    assert (stored.explained_heldout, view.edited) == (stored.fitted.explained_heldout, False)


def test_an_edit_of_an_earlier_version_blames_another_tab_only_if_one_was_at_work(edit):
    edit(action="grow")
    assert "another tab" in edit("rev=0&latest=0", action="grow")["refused"]
    assert "not the latest version" in edit("rev=0&latest=1", action="grow")["refused"]


def test_the_latest_version_opens_on_the_same_meter_or_segment(client, stored, edit):
    def latest(page):
        return client.get(here + page).context["latest"].removeprefix(here)

    here, fitted = stored.get_absolute_url(), stored.fitted
    gone = fitted.nodes[fitted.order[-1]].children[0]
    kept = next(leaf.id for leaf in fitted.leaves if fitted.parents[leaf.id] != fitted.order[-1])
    edit(node=fitted.order[-1], action="collapse")
    # This gives the ids that were freed to other segments.
    edit(node=kept, action="grow")
    stored.refresh_from_db()
    assert TreeView.of(stored).tree.parents[gone] == kept
    assert latest("meter/?id=home-0002&rev=0&size=3&unit=kw") == "meter/?id=home-0002&unit=kw"
    assert latest(f"meters/?node={kept}&order=id&rev=0") == f"meters/?node={kept}&order=id"
    assert latest(f"meters/?node={gone}&rev=0") == ""


def test_of_two_edits_that_began_together_only_one_is_saved(stored):
    one, other = (TreeView.of(StoredTree.objects.get()) for _ in range(2))
    save_revision(one, one.tree, "first", False)
    with pytest.raises(Conflict):
        save_revision(other, replace(other.tree, validation=None), "second", False)
    assert [revision.summary for revision in stored.revisions.all()] == ["first"]


def test_bad_edits_are_refused_and_leave_no_revision(stored, edit):
    by_area = {"attribute": "floor area (m²)", "missing_child": 0}
    by_tariff = {"attribute": "tariff", "missing_child": 0, "default_child": 0}
    for asked in (
        {"action": "burn"},
        {"action": "grow", "node": 999},
        {"action": "annotate", "name": "x" * 81, "note": ""},
        {"action": "annotate", "name": 3, "note": ""},
        {"action": "split", "split": {}},
        {"action": "split", "split": {**by_area, "threshold": "many"}},
        {"action": "split", "split": {**by_area, "threshold": 80, "missing_child": []}},
        {"action": "split", "split": {**by_tariff, "groups": [[[]], 2]}},
    ):
        assert edit(**asked)["refused"], asked
    assert not stored.revisions.exists()


def test_edits_need_no_worker_and_their_cache_stays_small(client, stored, edit, sent, monkeypatch):
    monkeypatch.setattr(studies, "KEPT_RESULTS", 1)
    for _ in range(3):
        assert "query" in edit(action="grow")
    assert not sent
    assert len(list(stored.folder.glob("cache/segments-*.json"))) == 2
    assert len(client.get(stored.get_absolute_url(), {"rev": 1}).context["drawing"]["nodes"]) == 9


def test_a_floor_raised_since_the_fit_holds_for_edits(stored, edit, monkeypatch):
    edit(action="collapse")
    assert "query" in edit(action="grow")
    monkeypatch.setattr(studies, "with_privacy_floor", lambda old, _: replace(old, min_meters=29))
    edit(action="collapse")
    by_area = {"attribute": "floor area (m²)", "missing_child": 0, "threshold": 90}
    assert "at least 29" in edit(action="split", split=by_area)["refused"]


def test_a_stranger_reaches_nothing(client, stored, stranger):
    client.force_login(stranger)
    here = stored.get_absolute_url()
    for path in ("", "nodes/0/rule/", "nodes/0/splits/"):
        assert client.get(here + path).status_code == 404
    for path in ("go/", "nodes/0/edit/"):
        assert client.post(here + path).status_code == 404
