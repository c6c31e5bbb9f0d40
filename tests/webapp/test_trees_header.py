"""What every tab says of a tree: its score, dates and filter, and the base of its shares."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from engine.analysis.classification import class_base
from engine.dataset import Attribute
from engine.reports.analyses.segments import ClassMixes
from engine.reports.analyses.study import Study
from engine.reports.analyses.validation import Scores
from engine.reports.document import Table
from engine.tree import RowFilter
from engine.tree.scores import headline_score
from tests.engine.analysis.tiny import KIND, tiny
from tests.webapp.helpers import METER, browser_of, grow, publish, simulate
from tests.webapp.test_insights import PAGES, text
from webapp.trees import studies
from webapp.trees.models import StoredTree


def test_every_tab_and_a_copy_give_the_filter_and_the_datas_dates(
    client, owner, dataset, work, stranger
):
    first, last = dataset.data.first_date, dataset.data.first_date + timedelta(days=20)
    days = {"weekday": ("Wed", "Thu")}
    tree = grow(owner, dataset, work, rows=RowFilter(date(1999, 1, 1), last, days, (), (METER,)))
    kept = [day for n in range(21) if (day := first + timedelta(days=n)).weekday() in (2, 3)]
    dates = " – ".join(f"{day.day} {day:%b %Y}" for day in (kept[0], kept[-1]))
    words = f"weekday is Wed or Thu; from 1 Jan 1999 until {last.day} {last:%b %Y}; "
    for path in ("", *PAGES):
        shown = text(client, tree, path)
        assert dates in shown
        assert words + "without 1 listed meter<" in shown
    copy = publish(owner, tree, work, stranger)
    shown = browser_of(stranger).get(copy.get_absolute_url()).text
    assert dates in shown
    assert words + "a selection of meters<" in shown
    assert METER not in shown


def test_kinds_of_customer_lead_with_the_same_score_everywhere(client, owner, dataset, work):
    tree = grow(owner, dataset, work, question="customers", folds=3)
    share = headline_score(tree.fitted).share
    assert share > tree.explained_heldout > 0
    page = client.get(tree.get_absolute_url())
    assert f'id="score">{share:.0%}<' in page.text
    assert "of the differences between customers explained" in page.text
    assert page.context["view"].sizes()[-1]["score"] == share
    assert f"<strong>{share:.0%}</strong>" in client.get("/trees/").text
    assert f"{share:.1%}" in text(client, tree, "validation/")
    StoredTree.objects.update(score=None)
    assert f"<strong>{tree.explained_heldout:.0%}</strong>" in client.get("/trees/").text


@pytest.mark.parametrize("format_1", [False, True])
def test_shares_of_classes_come_with_their_base(format_1):
    heating = Attribute("heating", "category", ("gas", "oil"), "meter", has_missing=True)
    columns = {"heating": ["gas", "gas", None, None, "oil", "oil"]}
    tree = tiny(columns=columns, attributes=(KIND, heating), target="heating", scale=None).tree
    if format_1:
        unknown = {"classed_rows": None, "classed_meters": None}
        tree = replace(tree, nodes={at: replace(n, **unknown) for at, n in tree.nodes.items()})
    homes, shops = sorted(tree.leaves, key=lambda leaf: -leaf.curves)
    assert class_base(tree, homes) == f"of the 2 curves{' (1 meter)' * (not format_1)} with a class"
    assert class_base(tree, shops) == ""

    def counts(analysis, title):
        table = next(b for b in Study(tree=tree).blocks(analysis) if isinstance(b, Table))
        return [cell.value for cell in next(c for c in table.columns if c.title == title).cells]

    assert counts(ClassMixes(), "With a class") == [2, 2, 4]
    assert counts(Scores(), "Curves") == [2, 2]


def test_a_filter_on_ids_names_them_only_to_those_who_may_see_customer_data(
    client, owner, home, work, monkeypatch
):
    dataset = simulate(owner, home)
    tree = grow(owner, dataset, work, rows=RowFilter(levels={"weekday": ("Wed", "Thu")}))
    monkeypatch.setattr(studies, "id_attributes", lambda *_: {"weekday"})
    assert "weekday is Wed or Thu<" in text(client, tree, "drivers/")
    owner.user_permissions.clear()
    shown = text(client, tree, "drivers/")
    assert "a selection of meters<" in shown
    assert "Wed or Thu" not in shown
