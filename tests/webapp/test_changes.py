"""A dataset's Changes page: its date, its marks and its job."""

from datetime import date, timedelta

import numpy as np
import pytest

from tests.webapp.helpers import api_of, browser_of, file, grow
from webapp.core.ownership import Role
from webapp.datasets import uploads
from webapp.datasets.models import StoredDataset
from webapp.datasets.work import submit_import
from webapp.exports.models import Download
from webapp.insights.changes import FindChanges, count_unseen
from webapp.insights.models import SeenChange
from webapp.jobs.models import Job

FIRST = date(2024, 1, 1)
ODD = "=<b>M0</b>"


def readings(first, end, **factors):
    """Eight meters on the days from `first` to `end`. `factors` multiply some of them."""
    random, lines = np.random.default_rng(first), ["meter,time,kWh"]
    for meter in range(8):
        for day in range(first, end):
            kwh = (
                (1 + np.arange(24) / 12)
                * random.uniform(0.8, 1.2, 24)
                * factors.get(f"M{meter}", 1)
            )
            start = f"{f'M{meter}' if meter else ODD},{FIRST + timedelta(day)}"
            lines += [f"{start} {hour:02}:00,{value:.3f}" for hour, value in enumerate(kwh)]
    return file(f"from-{first}.csv", "\n".join(lines))


@pytest.fixture
def add(owner, work):
    """Imports a file as the first or the next version."""

    def add(sent):
        base = StoredDataset.objects.order_by("version").last()
        upload = uploads.reopen(base) if base else uploads.store_upload(owner, [sent])
        if base:
            page = f"{upload.get_absolute_url()}files/"
            assert browser_of(owner).post(page, {"files": sent}).status_code < 400
            upload.refresh_from_db()
        submit_import(upload)
        work()
        assert not Job.objects.latest("created").error
        return StoredDataset.objects.latest("version")

    return add


@pytest.fixture
def changed(add):
    add(readings(0, 35))
    return add(readings(35, 49, M0=0.4, M1=0))


def url(dataset, rest=""):
    return f"{dataset.get_absolute_url()}changes/{rest}"


def listed(client, dataset, query=""):
    return {row["meter"]: row["cause"] for row in client.get(url(dataset, query)).context["rows"]}


def test_the_page_starts_from_the_first_day_that_was_added(client, changed):
    assert url(changed) in client.get(changed.get_absolute_url()).text
    page = client.get(url(changed))
    assert page.context["since"] == "2024-02-05"
    assert [row["since"] for row in page.context["rows"]] == ["2024-02-05"] * 2
    assert listed(client, changed) == {ODD: "reads low", "M1": "stopped"}
    assert ODD not in page.text
    first = changed.versions().last()
    assert client.get(url(first)).context["since"] == "2024-01-15"
    assert listed(client, first) == {}
    for since, cause in ("2024-01-03", "from 2024-01-15 to 2024-02-18"), ("soon", "Cannot read"):
        assert cause in client.get(url(changed, f"?since={since}")).context["refusal"]

    saved = client.get(url(changed, "?save=csv"))
    assert saved.filename.startswith("CUSTOMER-DATA-")
    assert saved.getvalue().decode("utf-8-sig").startswith("meter,score,since,cause")
    assert Download.objects.get().customer_data


def test_a_row_stays_seen_until_its_meter_changes_again(client, changed, add):
    client.post(url(changed, "seen/"), {"meter": [ODD, "M1", "M5"]})
    assert (listed(client, changed), SeenChange.objects.count()) == ({}, 2)
    client.post(url(changed, "seen/?seen=1"), {"meter": "M1"})
    assert listed(client, changed) == {"M1": "stopped"}

    # One day is too little to judge, so the list is of the last three weeks.
    daily = add(readings(49, 50, M0=0.4, M1=0))
    assert client.get(url(daily)).context["since"] == "2024-01-30"
    assert listed(client, daily, "?seen=1") == {ODD: "reads low"}
    weekly = add(readings(50, 57, M0=0.4, M1=0))
    assert ODD not in listed(client, weekly)
    assert listed(client, add(readings(57, 64, M0=0, M1=0))) == {ODD: "stopped"}

    changed.delete()
    assert SeenChange.objects.exists()
    StoredDataset.objects.all().delete()
    assert not SeenChange.objects.exists()


def test_leaving_a_meter_out_makes_a_version_with_the_same_date(client, changed, work):
    client.post(url(changed, "leave-out/"), {"meter": "M1"})
    work()
    latest = StoredDataset.objects.latest("version")
    assert (latest.change, latest.n_meters) == ("Left out 1 meter.", 7)
    assert client.get(url(latest)).context["since"] == "2024-02-05"
    assert listed(client, latest) == {ODD: "reads low"}


def test_a_large_dataset_gets_a_job_and_keeps_its_list(client, changed, work, settings, owner):
    settings.QUICK_VALUES = 0
    assert count_unseen(changed) is None
    assert client.get(url(changed)).url.startswith("/jobs/")
    work()
    assert Job.objects.get(kind=FindChanges.kind).result_url == url(changed, "?since=2024-02-05")
    assert count_unseen(changed) == len(listed(client, changed)) == 2


def test_the_list_is_customer_data(client, changed, owner, stranger, share, customer_data, work):
    tree = grow(owner, changed, work)
    page = f"{tree.get_absolute_url()}compare/changes/"
    assert url(changed) in client.get(page).text
    share(changed, stranger, Role.EDITOR)
    assert browser_of(stranger).get(url(changed)).status_code == 404
    owner.user_permissions.remove(customer_data)
    assert url(changed) not in client.get(changed.get_absolute_url()).text
    for address in (url(changed), url(changed, "?save=csv"), page):
        assert client.get(address).status_code == 403
    assert api_of(owner).get(f"/api/v1/datasets/{changed.pk}/changes").status_code == 403


def test_the_api_gives_the_list_once_its_job_is_done(client, changed, owner, work, settings):
    settings.QUICK_VALUES = 0
    program, address = api_of(owner), f"/api/v1/datasets/{changed.pk}/changes"
    waiting = program.get(address)
    assert (waiting.status_code, waiting.json()["state"]) == (202, "queued")
    work()
    client.post(url(changed, "seen/"), {"meter": "M1"})
    found = program.get(address).json()
    assert {row["meter"]: row["cause"] for row in found["changes"]} == {
        ODD: "reads low",
        "M1": "stopped",
    }
    assert (found["since"], found["seen"]) == ("2024-02-05", ["M1"])
    assert Download.objects.get().through == "API token Script"
    assert program.get(f"{address}?since=2030-01-01").status_code == 422
