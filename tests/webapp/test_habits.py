"""Every page of a tree on habits, live and published."""

import pytest
from django.urls import reverse

from engine.reports.analyses import PAGES
from engine.tree import TreeSettings
from webapp.trees.forms import TreeForm
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit


@pytest.mark.parametrize("target", ["", "heating"])
def test_every_tab_opens(client, owner, dataset, work, target):
    submit_fit(owner, dataset, TreeSettings(question="habits", target=target, leaves=3, folds=2))
    work()
    tree = StoredTree.objects.get()
    for page in ("trees:detail", "exports:choose", *(f"insights:{slug}" for slug in PAGES)):
        assert client.get(reverse(page, args=[tree.pk])).status_code == 200, page


@pytest.mark.parametrize(
    ("purpose", "target", "asked"),
    [
        ("habits", "heating", ("habits", "")),
        ("profiles", "heating", ("profiles", "")),
        ("class", "heating", ("habits", "heating")),
        ("class", "energy", ("days", "energy")),
    ],
)
def test_a_purpose_sets_the_question(dataset, purpose, target, asked):
    schema = dataset.data.schema
    shown = TreeForm(schema, TreeSettings()).initial
    given = {name: shown[name] for name in ("attributes", "evidence", "scale")}
    chosen = {"purpose": purpose, "target": target, "where": "auto"}
    form = TreeForm(schema, TreeSettings(), given | chosen)
    assert form.is_valid(), form.errors
    assert (form.tree_settings().question, form.tree_settings().target) == asked


def test_one_meter_is_offered_no_kinds_of_customer(dataset):
    form = TreeForm(dataset.data.schema, TreeSettings(question="habits"), is_one_meter=True)
    offered = [card.data["value"] for card in form["purpose"] if not card.data["lack"]]
    assert (offered, form.initial["purpose"]) == (["days", "class"], "days")
