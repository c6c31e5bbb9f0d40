import os
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from django.utils import timezone

from tests.webapp.following.feed import day
from tests.webapp.helpers import api_of, browser_of, post_json
from tests.webapp.test_datasets import asked, start_import
from webapp.datasets import changes
from webapp.datasets.models import StoredDataset, Upload
from webapp.datasets.work import start_change
from webapp.following.models import Following
from webapp.jobs.models import Job
from webapp.jobs.sweep import sweep

DAY_KWH = 12 * 26


@pytest.mark.parametrize(
    "feed", ["disk", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)
def test_a_new_file_becomes_a_version(feed, client, stranger):
    feed.check()
    assert "nothing was new" in feed.page
    assert feed.following.next_check > timezone.now() + timedelta(minutes=59)
    assert "What is new" not in client.get("/").text

    second = feed.deliver("02.csv", day(2))
    assert (second.version, second.data.energy_kwh) == (2, 2 * DAY_KWH)
    assert "Added 02.csv." in client.get("/").text
    assert "What is new" not in browser_of(stranger).get("/").text
    feed.check()
    assert (feed.latest, Job.objects.count(), Upload.objects.count()) == (second, 2, 0)

    feed.send(minutes="")
    assert not Following.objects.exists()


def test_no_check_comes_before_its_time(feed):
    feed.check()
    feed.put("02.csv", day(2))
    sweep()
    assert not feed.following.new_files
    feed.send(minutes=60)
    sweep()
    assert list(feed.following.new_files) == ["Warehouse/daily/02.csv"]
    # Asking again at once does not cut the wait short.
    feed.send(minutes=60)
    feed.catch_up()
    assert feed.latest.version == 1
    assert feed.following.next_check < timezone.now() + timedelta(seconds=61)


def test_files_that_are_being_written_wait_while_whole_ones_go_in(feed):
    feed.put("02.csv", day(2))
    feed.put("03.csv", day(3)[:500])
    feed.put("04.csv.part", day(4))
    feed.put("05.csv", "")
    feed.check()
    feed.put("03.csv", day(3)[:900])
    feed.check()
    assert (feed.latest.version, feed.latest.data.energy_kwh) == (2, 2 * DAY_KWH)
    assert "may still be being written" in feed.page
    # Nor do they get in the way of a change by hand.
    start_change(feed.latest, changes.leaving_out(feed.latest, ["M0"]))
    feed.work()
    assert feed.deliver("03.csv", day(3)).data.energy_kwh == 3 * 11 * 26


def test_a_file_that_changes_during_its_import_makes_no_version(feed):
    feed.put("02.csv", day(2, meters=range(3)))
    feed.check()
    feed.check(work=False)
    feed.put("02.csv", day(2, meters=range(6)))
    feed.work()
    assert feed.latest.version == 1
    assert feed.deliver("02.csv", day(2)).data.energy_kwh == 2 * DAY_KWH
    assert not Upload.objects.exists()


def test_a_question_waits_for_the_owner(feed, client, stranger, share, customer_data):
    assert feed.deliver("02.csv", day(2, column="value")).version == 1
    assert "does not say what unit" in feed.page
    assert "Needs you" in client.get("/").text
    share(feed.first, stranger)
    stranger.user_permissions.add(customer_data)
    assert "Needs you" not in browser_of(stranger).get("/").text
    feed.check()
    assert Job.objects.count() == 2

    url = feed.following.upload.get_absolute_url()
    assert asked(client, url) == ["unit"]
    start_import(client, url, unit="kWh")
    feed.work()
    # The answer holds for the next file of that kind.
    assert feed.deliver("03.csv", day(3, column="value")).data.energy_kwh == 3 * DAY_KWH


@pytest.mark.parametrize("remedy", ["mend", "remove", "pass over"])
def test_a_bad_file_holds_up_later_ones_until_it_is_dealt_with(feed, remedy):
    feed.deliver("02.csv", day(2, column="value"))
    assert feed.deliver("03.csv", day(3)).version == 1
    if remedy == "mend":
        feed.put("02.csv", day(2))
    elif remedy == "remove":
        Path(feed.root.location, "daily", "02.csv").unlink()
    else:
        assert "Passed over" in feed.send(pass_over="Warehouse/daily/02.csv").text
    feed.check()
    feed.check()
    assert feed.latest.data.energy_kwh == (3 if remedy == "mend" else 2) * DAY_KWH
    assert not Upload.objects.exists()


def test_a_question_about_one_of_very_many_files_can_be_answered(feed, client):
    for number in range(2, 28):
        feed.put(f"{number:02}.csv", day(number))
    assert feed.deliver("28.csv", day(28, column="value")).version == 1
    start_import(client, feed.following.upload.get_absolute_url(), unit="kWh")
    feed.work()
    assert feed.latest.data.energy_kwh == 28 * DAY_KWH


@pytest.mark.parametrize("features", [{}, {"delta.columnMapping.mode": "name"}], ids=str)
def test_a_delta_table_is_followed_through_appends_and_compaction(feed, features):
    table = Path(feed.root.location, "daily", "table")
    for number in (2, 3):
        rows = pl.read_csv(day(number).encode()).to_arrow()
        write_deltalake(table, rows, mode="append", configuration=features)
        feed.check()
        feed.check()
        assert feed.latest.data.energy_kwh == number * DAY_KWH
    if not features:
        DeltaTable(table).optimize.compact()
        assert feed.deliver("04.csv", day(4)).data.energy_kwh == 4 * DAY_KWH


def test_the_earlier_files_are_not_read_again(feed):
    first = Path(feed.root.location, "daily", "01.csv")
    was = first.stat()
    first.write_text(day(1, peak=9))
    os.utime(first, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert feed.deliver("02.csv", day(2)).data.energy_kwh == 2 * DAY_KWH


def test_a_corrected_file_is_read_again(feed):
    assert feed.deliver("01.csv", day(1, peak=4)).data.energy_kwh == DAY_KWH + 12


@pytest.mark.parametrize(
    ("name", "text", "lost"),
    [
        ("01.csv", day(2), "curves of 2024-03-01"),
        ("homes.csv", "meter,kind\nM0,a\nM1,b", "values of 'kind'"),
    ],
    ids=["readings", "table"],
)
def test_a_replaced_file_loses_nothing_unless_the_owner_agrees(feed, client, name, text, lost):
    assert feed.deliver(name, text).version == 1
    assert lost in feed.following.question
    start_import(client, feed.following.upload.get_absolute_url())
    feed.work()
    assert feed.latest.version == 2


def test_a_change_by_hand_during_the_import_is_not_undone(feed):
    start_change(feed.first, changes.with_kind(feed.first, "kind", "ordered"))
    feed.put("02.csv", day(2))
    feed.check(work=False)
    feed.check()
    assert feed.latest.version == 2
    feed.check()
    assert feed.latest.data.energy_kwh == 2 * DAY_KWH
    assert feed.latest.data.schema.by_name["kind"].kind == "ordered"


@pytest.mark.parametrize("change", ["team", "account", "link"])
def test_access_is_checked_each_time(feed, owner, tmp_path, change):
    feed.put("02.csv", day(2))
    feed.check()
    if change == "team":
        owner.groups.clear()
    elif change == "account":
        type(owner).objects.update(is_active=False)
    else:
        (tmp_path / "private.csv").write_text(day(3))
        Path(feed.root.location, "daily", "03.csv").symlink_to(tmp_path / "private.csv")
    feed.check()
    cause = {"team": "that you may read", "account": "not active", "link": "leads out"}[change]
    assert cause in feed.following.problem
    assert (feed.latest.version, feed.following.new_files) == (1, {})


def test_files_of_the_folder_are_added_by_hand(feed, client):
    feed.send(minutes="")
    feed.put("02.csv", day(2))
    feed.put("03.csv", day(3))
    Path(feed.root.location, "04.csv").write_text(day(4))
    page = client.post(f"/datasets/{feed.first.pk}/reopen/", follow=True)
    browse = f"/datasets/in-place/{feed.root.pk}/?to={page.context['upload'].pk}"
    assert browse in page.text
    assert "&amp;path=daily" in client.get(browse).text
    start_import(client, client.post(browse, {"paths": ["daily/02.csv", "04.csv"]}).url)
    feed.work()
    assert feed.latest.overview["coverage"]["whole"] == [12, 12, 0, 12]


def test_the_api_does_the_same(feed, owner):
    api = api_of(owner)
    StoredDataset.objects.all().delete()
    assert not Following.objects.exists()
    (folder,) = api.get("/api/v1/data-folders").json()["items"]
    take = f"data-folders/{folder['id']}/uploads"
    post_json(api, f"uploads/{post_json(api, take, paths=['daily']).json()['id']}/import")
    feed.work()
    path = f"datasets/{feed.latest.pk}/following"
    assert api.put(f"/api/v1/{path}", {"minutes": 0}, "application/json").status_code == 422
    assert api.put(f"/api/v1/{path}", {"minutes": 30}, "application/json").json()["minutes"] == 30
    assert "Every 30 minutes" in feed.page

    feed.deliver("02.csv", day(2, column="value"))
    state = api.get(f"/api/v1/{path}").json()
    assert "unit" in state["question"]
    post_json(api, f"uploads/{state['upload']}/import", mapping={"unit": "kWh"})
    feed.work()
    assert api.get(f"/api/v1/{path}").json()["latest"] == str(feed.latest.pk)
    assert feed.latest.data.energy_kwh == 2 * DAY_KWH

    feed.put("03.csv", day(3))
    feed.check()
    state = post_json(api, f"{path}/pass-over", file="Warehouse/daily/03.csv").json()
    assert (state["new_files"], state["passed_over"]) == ([], ["Warehouse/daily/03.csv"])
    added = post_json(api, take, paths=["daily/03.csv"], dataset=str(feed.latest.pk)).json()
    post_json(api, f"uploads/{added['id']}/import")
    feed.work()
    assert feed.latest.data.energy_kwh == 3 * DAY_KWH
