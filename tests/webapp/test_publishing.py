"""A copy's life: draft, publish, read and withdraw."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from engine.analysis.metrics import load_metrics
from engine.growth.compute import Runner
from engine.reports.document import Chart, Table
from engine.tree import RowFilter
from tests.engine.plain_tables import write_survey
from tests.webapp.helpers import (
    METER,
    api_of,
    blocks,
    browser_of,
    draft,
    edit,
    grow,
    publish,
    set_site,
    simulate,
)
from webapp.core.ownership import Role
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.exports.models import Download
from webapp.jobs.models import Job
from webapp.jobs.sweep import sweep
from webapp.publishing.models import PublishedCopy
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeView

TABS = ("segments/", "segments/metrics/", "profiles/", "calendar/", "drivers/", "validation/")


@pytest.fixture
def tree(owner, home, work):
    return grow(owner, simulate(owner, home), work, use=("heating", "weekday"), leaves=4, folds=2)


def test_where_nothing_is_folded_readers_see_the_analysts_figures(
    client, owner, tree, stranger, work
):
    def is_scaled(column):
        return column.title in ("Full peak", "Base load", "Load factor")

    def figures(browser, url):
        page = browser.get(url)
        tables = [
            [[cell.text for cell in each.cells] for each in table.columns if not is_scaled(each)]
            for table in blocks(page, Table)
        ]
        # A copy has no larger sizes and no dated load, and its duration curves leave out gaps.
        charts = [
            each for each in blocks(page, Chart) if each.name not in ("validation", "duration", "")
        ]
        return tables, [chart.figure for chart in charts]

    copy, reader = publish(owner, tree, work, stranger, "size=2"), browser_of(stranger)
    assert (copy.notes, copy.n_segments) == ([], 2)
    for tab in TABS:
        own = figures(client, f"{tree.get_absolute_url()}{tab}?size=2")
        assert figures(reader, copy.get_absolute_url() + tab) == own, tab
    # A copy takes an absent meter for an average one, so as not to give its own load away.
    by_count = load_metrics(LiveStudy.of(TreeView.of(tree, size=2), owner).data, Runner(), 5)
    table = blocks(reader.get(f"{copy.get_absolute_url()}segments/metrics/"), Table)[0]
    load = by_count["overall"]["load"]
    expected = [load["duration_kw"][0], load["base_kw"], load["load_factor"]]
    shown = [column.cells[-1].value for column in table.columns if is_scaled(column)]
    assert shown == pytest.approx(expected)
    drawing = reader.get(f"{copy.get_absolute_url()}?rev=0&size=4").context["drawing"]
    assert len(drawing["nodes"]) == 3
    assert copy.name in reader.get("/").text


def test_a_draft_is_its_authors_alone_and_says_what_was_folded_and_why(
    client, owner, tree, stranger, work
):
    set_site(max_meter_percent=15)
    url, group = draft(owner, tree, work).result_url, Group.objects.create(name="Sales")
    stranger.groups.add(group)
    PublishedCopy.objects.get().groups.add(group)
    assert browser_of(stranger).get(url).status_code == 404
    assert "exactly what readers will see" in client.get(url).text
    review = client.get(f"{url}readers/").text
    assert "by heating would leave a group with one meter with over 15% of its energy" in review

    PublishedCopy.objects.update(created=timezone.now() - timedelta(days=8))
    sweep()
    assert not PublishedCopy.objects.exists()


def test_a_copy_outlasts_edits_and_its_tree_until_it_is_withdrawn(
    client, owner, tree, stranger, work
):
    copy, reader = publish(owner, tree, work, stranger), browser_of(stranger)
    url = copy.get_absolute_url()
    before = reader.get(url).context["drawing"]
    edit(owner, tree, 0, action="collapse")
    tree.delete()
    assert reader.get(url).context["drawing"] == before
    [listed] = api_of(stranger).get("/api/v1/copies").json()["items"]
    sent = api_of(stranger).get(f"/api/v1/copies/{copy.pk}/files/{listed['files'][1]}")
    assert sent.getvalue().startswith(b"%PDF")
    assert reader.get(f"{url}files/fingerprint.npz").status_code == 404
    assert reader.post(f"{url}withdraw/").status_code == 403

    client.post(f"{url}withdraw/")
    assert reader.get(url).status_code == reader.get(f"{url}files/report.pdf").status_code == 404
    assert [path.name for path in copy.folder.iterdir()] == ["fingerprint.npz"]
    log = list(Download.objects.order_by("pk").values_list("user", "file"))
    assert log == [
        ("owner", "Published: Homes tree"),
        ("stranger", "Homes-tree-report.pdf"),
        ("owner", "Withdrawn: Homes tree"),
    ]
    tree.dataset.delete()
    assert not copy.folder.exists()


def test_stricter_rules_close_a_copy_and_stop_a_draft(client, owner, tree, stranger, work):
    copy = publish(owner, tree, work, stranger)
    waiting = draft(owner, tree, work).result_url
    set_site(max_meter_percent=40)
    assert browser_of(stranger).get(copy.get_absolute_url()).status_code == 404
    assert "closed to its readers" in client.get(copy.get_absolute_url()).text
    assert "stricter" in client.post(f"{waiting}readers/", {"groups": Group.objects.get().pk}).text
    assert PublishedCopy.ever_published(copy.series).count() == 1


def test_two_drafts_that_were_never_compared_are_not_both_published(
    client, owner, tree, stranger, work
):
    first = draft(owner, tree, work, "size=2").result_url
    publish(owner, tree, work, stranger)
    assert (
        "Make a new draft"
        in client.post(f"{first}readers/", {"groups": Group.objects.get().pk}).text
    )


def test_a_tree_of_too_few_meters_is_refused(owner, tree, work):
    one = grow(owner, tree.dataset, work, rows=RowFilter(meters=(METER,)))
    assert "even as a whole it has fewer than 5 meters" in draft(owner, one, work).error


def test_the_datasets_owner_can_withdraw_what_another_analyst_published(
    client, tree, stranger, share, customer_data, work, django_user_model
):
    stranger.user_permissions.add(customer_data)
    grant = share(tree.dataset, stranger, Role.EDITOR)
    reader = django_user_model.objects.create_user("reader")
    url = publish(stranger, grow(stranger, tree.dataset, work), work, reader).get_absolute_url()
    grant.delete()
    assert browser_of(stranger).get(url).status_code == 404
    assert client.post(f"{url}withdraw/").status_code == 302
    assert PublishedCopy.objects.get().state == "Withdrawn"


def test_administrators_withdraw_copies_but_cannot_erase_them(
    admin_client, owner, tree, stranger, work
):
    copy, listing = publish(owner, tree, work, stranger), "/admin/publishing/publishedcopy/"
    assert admin_client.get(f"{listing}{copy.pk}/change/").status_code == 200
    assert admin_client.post(f"{listing}{copy.pk}/delete/", {"post": "yes"}).status_code == 403
    admin_client.post(listing, {"action": "withdraw", "_selected_action": copy.pk})
    assert PublishedCopy.objects.get().withdrawn


def test_a_class_tree_of_a_plain_table_has_the_tabs_that_it_can_fill(owner, home, stranger, work):
    job = Job(owner=owner)
    survey = record_dataset(
        job, write_survey(home / job.output_location / DATASET_FOLDER), "Survey"
    )
    copy = publish(owner, grow(owner, survey, work, target="heating", folds=2), work, stranger)
    tabs = browser_of(stranger).get(copy.get_absolute_url()).context["study"].tabs()
    assert list(tabs) == ["Tree", "Segments", "Validation"]
    assert {browser_of(stranger).get(url).status_code for url in tabs.values()} == {200}
