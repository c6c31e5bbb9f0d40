"""Peaks, bills and effects in the application: their forms, jobs and files."""

import json
import re
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from engine.reports.document import Facts, Table
from tests.webapp.helpers import api_of, blocks, grow, post_json, simulate
from webapp.exports.models import Download
from webapp.jobs.models import Job

BILLS = (
    "bills/?tariff.price=0.2&against.price=0.2&tariff.windows.0.start=16:00"
    "&tariff.windows.0.end=19:00&tariff.windows.0.price=0.6&tariff.windows.1.name="
)


@pytest.fixture
def tree(owner, home, work):
    return grow(owner, simulate(owner, home), work, question="customers").get_absolute_url()


def test_each_is_answered_by_a_job_that_leads_back_to_the_same_question(
    client, tree, work, settings
):
    settings.QUICK_VALUES = 0
    for page in ("peaks/?meters.0=20", BILLS, "compare/effect/?group=heating=gas&since=2025-01-08"):
        assert not blocks(client.get(tree + page), Facts)
        work()
        job = Job.objects.latest("created")
        assert not job.error
        assert blocks(client.get(job.follow_url, follow=True), Facts)


def test_a_page_is_saved_as_a_report(client, tree):
    link = re.search(r'href="([^"]*report\.pdf)"', client.get(tree + "peaks/?meters.0=20").text)[1]
    assert client.get(unescape(link), follow=True).getvalue().startswith(b"%PDF")
    assert Download.objects.get().customer_data


def test_a_refusal_keeps_what_was_typed(client, tree):
    for page, cause, typed in (
        ("peaks/?meters.0=-4", "whole number from 0", 'name="meters.0" value="-4"'),
        (BILLS.replace("0.6", "dear"), "should be a valid number", 'value="dear"'),
        (BILLS + "&tariff.windows.2.name=Late", "Field required", 'value="Late"'),
        ("bills/?tariff.table=prices.csv&against.price=1", "No table of prices", 'value="1.0"'),
    ):
        text = client.get(tree + page).text
        assert cause in text
        assert typed in text


def test_a_decimal_comma_is_read_unless_it_may_part_the_thousands(client, tree):
    for page in (BILLS.replace("0.6", "0.625"), "peaks/?meters.0=20&rating=12.5"):
        with_comma = re.sub(r"(=\d+)\.", r"\1,", page)
        facts = blocks(client.get(tree + page), Facts)
        assert facts
        assert blocks(client.get(tree + with_comma), Facts) == facts
    assert "written like 1234.5" in client.get(tree + "peaks/?meters.0=20&rating=1,250").text


def test_each_meters_bill_is_logged_as_customer_data(client, owner, tree):
    link = unescape(re.search(r'href="([^"]*each\.csv)"', client.get(tree + BILLS).text)[1])
    lines = client.get(link, follow=True).getvalue().decode().splitlines()
    assert (lines[0], len(lines)) == ("meter,segment,bill,old_bill", 31)
    assert Download.objects.get().customer_data
    owner.user_permissions.clear()
    assert client.get(link).status_code == 403


def test_a_table_of_prices_is_added_and_used(client, tree):
    def add(year):
        rows = (f"{year}-01-{1 + hour // 24:02} {hour % 24}:00,0.3" for hour in range(14 * 24))
        file = SimpleUploadedFile("Spot prices.csv", "\n".join(["time,price", *rows]).encode())
        return client.post(f"{tree}bills/prices/", {"file": file})

    assert "no price from 2025-01-01" in add(2019).text
    table = blocks(client.get(add(2025).url + "&against.price=0.2"), Table)[0]
    assert table.columns[4].values[-1] == pytest.approx(0.5)


def test_segments_whose_members_change_have_no_figures_of_whole_meters(client, owner, home, work):
    days = grow(owner, simulate(owner, home), work, use=("weekday",)).get_absolute_url()
    assert "change segment from day to day" in client.get(days + "peaks/?meters.1=5").text
    assert len(blocks(client.get(days + BILLS), Table)[0].rows) == 1
    columns = blocks(client.get(days + "segments/metrics/"), Table)[0].columns
    *segments, together = next(each for each in columns if each.title == "Base load").values
    assert set(segments) == {None}
    assert together is not None


def test_the_api_answers_on_a_tree_of_habits(owner, home, work):
    tree, api = grow(owner, simulate(owner, home), work, question="habits"), api_of(owner)

    def ask(name, **parameters):
        made = post_json(api, f"trees/{tree.pk}/analyses/{name}", parameters=parameters)
        assert made.status_code == 201, made.text
        assert made.json()["customer_data"]
        return json.loads(api.get(f"/api/v1/exports/{made.json()['id']}/file").getvalue())

    tariff = {"windows": [{"from": "00:00", "to": "24:00", "price": 2}]}
    bills = ask("bills", tariff=tariff, against={"price": 1})
    assert bills["change"] == pytest.approx(1)
    first, *others = bills["segments"]
    assert others
    assert ask("peaks", meters={first["node"]: 5})["pools"][0]["meters"] == first["meters"]
    assert sum(ask("effect", group="heating=gas", since="2025-01-08")["meters"]) == 30
