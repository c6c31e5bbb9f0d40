"""Saving a tab's chart is an export: under the privacy rules, and logged."""

import re
from html import unescape
from xml.etree import ElementTree

import pytest

from tests.webapp.helpers import grow, set_site, simulate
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
    tabs = {
        "segments/": 1,
        "segments/metrics/": 1,
        "calendar/": 2,
        "drivers/": 2,
        "profiles/": 3,
        "validation/": 5,
        "compare/": 2,
    }
    tabs[f"compare/datasets/?dataset={homes.pk}"] = 3
    for tab, n_charts in tabs.items():
        pictures = [words_in(client.get(link, follow=True)) for link in offered(client, tree + tab)]
        assert len(set(pictures)) == n_charts
    picture = client.get(f"{tree}drivers/?save=drivers.grid.png", follow=True)
    assert picture.getvalue().startswith(b"\x89PNG")
    marked = [line.customer_data for line in Download.objects.order_by("pk")]
    # Groups that the analyst chose are not under the rules.
    assert marked == [False] * 14 + [True] * 2 + [False] * 4
    assert client.get(f"{tree}drivers/?save=drivers.grid.pdf").status_code == 404
    assert client.get(f"{tree}drivers/?save=drivers.view.svg").status_code == 422
    assert client.get(f"{tree}meters/?save=meters..svg").status_code == 422


def test_a_class_trees_bars_are_saved_with_their_key(client, owner, homes, work):
    tree = grow(owner, homes, work, target="heating", use=("tariff",), leaves=2)
    [link] = offered(client, f"{tree.get_absolute_url()}drivers/")
    assert {"gas", "tariff"} <= set(words_in(client.get(link, follow=True)).split())


def test_a_picture_is_folded_as_an_export_is(client, owner, homes, work):
    page = f"{grow(owner, homes, work, leaves=2, use=('heating',)).get_absolute_url()}calendar/"
    assert "All days" not in words_in(client.get(f"{page}?save=calendar.shares.svg", follow=True))
    set_site(min_meters=21)
    folded = words_in(client.get(f"{page}?save=calendar.shares.svg", follow=True))
    assert "All days" in folded
    assert "folded for privacy" in folded


def test_a_comparison_needs_the_permission_and_is_not_offered_without(client, owner, homes, work):
    page = f"{grow(owner, homes, work).get_absolute_url()}compare/"
    link, _ = offered(client, page)
    assert client.get(link, follow=True).filename.startswith("CUSTOMER-DATA-")
    owner.user_permissions.clear()
    assert not offered(client, page)
    assert client.get(link).status_code == 403
    assert Download.objects.count() == 1
