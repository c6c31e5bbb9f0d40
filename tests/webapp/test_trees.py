from datetime import date
from functools import partial

import pytest

from engine.dataset import Attribute, Schema
from engine.tree import RowFilter, TreeSettings
from engine.tree.rules import rule
from webapp.datasets.models import StoredDataset
from webapp.jobs.models import Job, State
from webapp.trees import work as tree_work
from webapp.trees.forms import TreeForm
from webapp.trees.models import StoredTree


def as_shown(form):
    """What a browser sends when nothing is changed."""
    return {field.name: field.value() for field in form if field.value() not in (None, False)}


@pytest.fixture
def ask(client, dataset):
    def ask(**changes):
        url = f"/trees/new/{dataset.pk}/"
        return client.post(url, {**as_shown(client.get(url).context["form"]), **changes})

    return ask


def test_the_form_gives_back_the_settings_that_it_started_from(dataset):
    rows = RowFilter(date(2025, 1, 3), None, {"electric car": ("no",)}, (), ("a b", "007"))
    start = TreeSettings(4, 3, "none", 2, 3, "customers", ignore=("tariff",), rows=rows)
    schema = dataset.data.schema
    form = TreeForm(schema, TreeSettings(), as_shown(TreeForm(schema, start)))
    assert form.is_valid(), form.errors
    assert form.tree_settings() == start


def test_a_refit_keeps_a_filter_on_an_attribute_with_many_levels():
    streets = Attribute("street", "category", tuple(f"street {number}" for number in range(100)))
    schema = Schema((streets, Attribute("area")), points=4, step_minutes=360)
    start = TreeSettings(scale="none", rows=RowFilter(levels={"street": streets.levels[5:80]}))
    form = TreeForm(schema, start, as_shown(TreeForm(schema, start)))
    assert form.is_valid(), form.errors
    assert form.tree_settings() == start


def test_the_page_shows_every_leaf_of_the_tree_that_was_asked_for(client, ask, work):
    ask(leaves=3, name="<i>Mine</i>", first_date="2025-01-15")
    work()
    stored = StoredTree.objects.get()
    page = client.get(stored.get_absolute_url(), {"unit": "kw"})
    tree = stored.fitted
    assert len(tree.leaves) == 3
    assert tree.root.curves <= 30 * 14
    nodes = {node["id"]: node for node in page.context["drawing"]["nodes"]}
    assert all(nodes[leaf.id]["rule"] == rule(tree, leaf.id) for leaf in tree.leaves)
    assert nodes[0]["kw"]["mean"] == pytest.approx(tree.root.mean_kw, abs=1e-5)
    assert "<i>" not in page.text


@pytest.mark.parametrize("changes", [{"folds": 1}, {"leaves": 0}, {"attributes": []}])
def test_bad_settings_are_refused_before_a_job_is_made(ask, changes):
    assert ask(**changes).context["form"].errors
    assert not Job.objects.exists()


@pytest.mark.parametrize("clicked_meanwhile", [False, True])
def test_the_first_starts_demo_grows_a_tree_only_if_asked(
    client, owner, work, monkeypatch, clicked_meanwhile
):
    small = partial(tree_work.simulate_households, n_homes=12, n_days=14)
    monkeypatch.setattr(tree_work, "simulate_households", small)
    tree_work.Demo(dataset_only=True).submit(owner, "Simulate households")
    if clicked_meanwhile:
        client.post("/trees/demo/")
    work()
    assert (StoredDataset.objects.count(), StoredTree.objects.count()) == (1, clicked_meanwhile)


def test_a_failed_fit_leads_back_to_its_settings(client, ask, work):
    ask(excluded_meters="no such meter")
    work()
    job = Job.objects.get()
    assert (job.state, job.crashed) == (State.FAILED, False)
    assert "no such meter" in job.error
    assert "no such meter" in client.get(job.origin_url, {"job": job.pk}).text


def test_deleting_a_dataset_warns_of_its_trees_and_fails_its_waiting_fit(
    client, dataset, ask, work
):
    ask(leaves=2)
    work()
    ask(leaves=3)
    url = f"{dataset.get_absolute_url()}delete/"
    assert "Its 1 tree will be deleted too" in client.get(url).text
    client.post(url)
    work()
    assert Job.objects.first().error.startswith("The dataset was deleted")
    assert not StoredTree.objects.exists()
