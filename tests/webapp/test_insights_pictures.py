"""Saving a tab's chart is an export: under the privacy rules, and logged."""

import re
from html import unescape
from xml.etree import ElementTree

import pytest

from tests.webapp.helpers import browser_of, grow, set_site, simulate
from webapp.exports.models import Download


@pytest.fixture
def homes(owner, home):
    return simulate(owner, home, n_homes=40)


def words_in(response):
    return " ".join(ElementTree.fromstring(response.getvalue()).itertext())


def offered(client, page):
    found = re.findall(r'href="(\?[^"]*save=[^"]*\.svg)"', client.get(page).text)
    return [page.partition("?")[0] + unescape(query) for query in found]


def test_every_chart_that_is_offered_is_sent_and_logged(client, owner, homes, work):
    tree = grow(owner, homes, work, folds=2).get_absolute_url()
    tabs = {"calendar/": 2, "drivers/": 2, "validation/": 3, "compare/": 2}
    tabs[f"compare/datasets/?dataset={homes.pk}"] = 3
    for tab, n_charts in tabs.items():
        pictures = [words_in(client.get(link)) for link in offered(client, tree + tab)]
        assert len(set(pictures)) == n_charts
    assert client.get(f"{tree}drivers/?save=grid.png").getvalue().startswith(b"\x89PNG")
    marked = [line.customer_data for line in Download.objects.order_by("pk")]
    # The owner's comparisons are not under the rules.
    assert marked == [False] * 7 + [True] * 5 + [False]
    for asked in (
        "drivers/?save=grid.pdf",
        "drivers/?save=view.svg",
        "segments/0/?save=figure.svg",
    ):
        assert client.get(tree + asked).status_code == 422


def test_a_class_trees_bars_are_saved_with_their_key(client, owner, homes, work):
    tree = grow(owner, homes, work, target="heating", use=("tariff",), leaves=2)
    [link] = offered(client, f"{tree.get_absolute_url()}drivers/")
    assert {"gas", "tariff"} <= set(words_in(client.get(link)).split())


def test_a_picture_is_folded_as_an_export_is(client, owner, homes, work):
    page = f"{grow(owner, homes, work, leaves=2, use=('heating',)).get_absolute_url()}calendar/"
    assert "All days" not in words_in(client.get(f"{page}?save=shares.svg"))
    set_site(min_meters=21)
    folded = words_in(client.get(f"{page}?save=shares.svg"))
    assert "All days" in folded
    assert "folded for privacy" in folded


def test_an_unchecked_comparison_needs_the_permission(client, owner, homes, work, stranger, share):
    tree = grow(owner, homes, work)
    link = f"{tree.get_absolute_url()}compare/?save=curves.svg"
    assert client.get(link).filename.startswith("CUSTOMER-DATA-")
    owner.user_permissions.clear()
    assert client.get(link).status_code == 403
    assert browser_of(stranger).get(link).status_code == 404
    share(tree, stranger)
    assert browser_of(stranger).get(link).filename.startswith("Mean-curves")
    assert Download.objects.count() == 2
