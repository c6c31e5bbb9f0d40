"""What someone without access to the customer data is shown, and may choose."""

import json
import re

import numpy as np
import pytest

from engine.tree.storage import tree_from_dict, tree_to_dict
from tests.engine.gappy_homes import EXPOSED, LONE_OIL, OIL_AND_WOOD_KW, write_homes
from tests.webapp.helpers import api_of, browser_of, file, grow, post_json, set_site
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.jobs.models import Job

TABS = ("", "segments/", "segments/metrics/", "calendar/", "drivers/", "validation/", "compare/")
BY_AREA = {"attribute": "area", "threshold": 11.5, "missing_child": 0}


@pytest.fixture
def tree(owner, home, work):
    job = Job(owner=owner)
    homes = record_dataset(job, write_homes(home / job.output_location / DATASET_FOLDER), "Homes")
    return grow(owner, homes, work, question="customers")


@pytest.fixture
def editor(tree, stranger, share):
    share(tree, stranger, Role.EDITOR)
    share(tree.dataset, stranger, Role.EDITOR)
    return browser_of(stranger)


def drawn(client, tree, query=""):
    """The nodes, by their numbers of meters and then by load."""
    nodes = client.get(f"{tree.get_absolute_url()}?{query}").context["drawing"]["nodes"]
    return sorted(nodes, key=lambda node: (node["meters"], node["kw"]["mean"][-1]))


def edit(client, tree, node, query="", **asked):
    url = f"{tree.get_absolute_url()}nodes/{node}/edit/?{query}"
    return client.post(url, asked, "application/json").json()


def exported(client, tree, query=""):
    url = f"{tree.get_absolute_url()}export/?{query}"
    page = client.post(url, {"kind": "tree", "format": "json"}).url
    return tree_from_dict(json.loads(client.get(f"{page}file/").getvalue()))


def test_the_screen_hides_thin_slots_and_small_groups_bands(client, editor, tree):
    own, shown = drawn(client, tree), drawn(editor, tree)
    assert own[0]["kw"]["mean"][LONE_OIL] == own[0]["kw"]["p90"][LONE_OIL] == 9.375
    for node in shown[:2]:
        assert node["kw"]["mean"][:2] == [None, pytest.approx(OIL_AND_WOOD_KW, abs=1e-4)]
        assert node["kw"]["p90"] == [None] * 4
    assert shown[3]["kw"]["p90"] == [None, 1, None, 1]
    for tab in TABS:
        # The owner goes first, so that what is kept for them is there to be leaked.
        own, shown = (each.get(tree.get_absolute_url() + tab) for each in (client, editor))
        assert own.status_code == shown.status_code == 200
        assert bool(re.search(EXPOSED, own.text)) == (tab in TABS[:3])
        assert not re.search(EXPOSED, shown.text)
    assert "In 2 time slots" in editor.get(tree.get_absolute_url()).text


def test_the_cap_folds_the_screen_as_it_does_an_export(client, editor, tree):
    set_site(max_meter_percent=25)
    assert [node["meters"] for node in drawn(editor, tree)] == [12, 24, 36]
    assert len(drawn(client, tree)) == 5
    in_file = exported(editor, tree, "size=2").nodes
    for node in drawn(editor, tree):
        mean = np.array(node["kw"]["mean"], float)
        np.testing.assert_allclose(mean, in_file[node["id"]].mean_kw, atol=1e-4)
    assert len(exported(editor, tree, "size=1").nodes) == 1
    assert {editor.get(tree.get_absolute_url() + tab).status_code for tab in TABS} == {200}

    assert edit(editor, tree, 0, action="annotate", name="Everyone", note="") == {
        "query": "rev=1&size=2"
    }
    assert len(drawn(client, tree, "rev=1")) == 5
    set_site(max_meter_percent=5)
    assert editor.get(tree.get_absolute_url()).status_code == 403
    assert not editor.get(tree.dataset.get_absolute_url()).context["charts"]["groupings"]


def test_splits_by_hand_and_their_previews_need_the_customer_data(
    editor, tree, stranger, customer_data
):
    previews = f"{tree.get_absolute_url()}nodes/0/splits/"
    assert "access to the customer data" in editor.get(previews).json()["refused"]
    assert "customer data" in edit(editor, tree, 0, action="split", split=BY_AREA)["refused"]
    assert edit(editor, tree, 0, action="collapse") == {"query": "rev=1&size=1"}
    assert edit(editor, tree, 0, action="grow") == {"query": "rev=2&size=2"}
    stranger.user_permissions.add(customer_data)
    assert editor.get(previews).json()["others"]
    assert "query" in edit(editor, tree, 0, action="split", split=BY_AREA)


def test_whoever_may_grow_a_tree_may_use_every_setting(editor, tree, stranger):
    api, path = api_of(stranger), f"datasets/{tree.dataset_id}"
    for settings in (
        {"rows": {"levels": {"heating": ["oil"]}}},
        {"rows": {"last_date": "2024-01-03"}},
        {"bands": {"area": [{"name": "small", "low": None, "high": 12}]}},
        {"uncertain": {"area": {"kind": "uniform", "spread": 1}}},
        {"min_meters": 13},
        {"bins": 3},
    ):
        assert post_json(api, f"{path}/trees", settings=settings).status_code == 202, settings
    assert post_json(api, f"{path}/trees", settings={"classes": ["a", "b"]}).status_code == 422
    sent = {"file": file("tree.json", json.dumps(tree_to_dict(tree.fitted)))}
    assert api.post(f"/api/v1/{path}/tree-files", sent).status_code == 403
    assert "Only some groups" in editor.get(f"/trees/new/{tree.dataset_id}/").text


def test_comparisons_take_only_whole_levels_that_pass(client, editor, tree):
    url = f"{tree.get_absolute_url()}compare/"
    by_area = {"attribute": "area", "threshold": 11}
    assert client.get(url, by_area).context["comparison"]["meters"] == [12, 24]
    # It falls back on heating, where gas and oil each have a slot of one meter.
    page = editor.get(url, by_area).context
    assert page["form"].grouping.name == "heating"
    assert "no two groups" in page["refusal"]
