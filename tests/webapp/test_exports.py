import io
import json
import re
from datetime import timedelta
from html import unescape

import polars as pl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from django.utils.html import escape

from tests.webapp.helpers import api_of, browser_of, edit, file, grow, post_json, set_site, simulate
from webapp.exports.models import Download, Export
from webapp.jobs.models import Job
from webapp.jobs.sweep import sweep
from webapp.trees.models import StoredTree

NAME = 'Zoë "x"\r\nSet-Cookie: <i>'
STARTS = {
    "html": b"<!doctype html",
    "pdf": b"%PDF",
    "xlsx": b"PK",
    "csv": b"segment",
    "sql": b"",
    "json": b"{",
    "svg": b"<svg",
    "png": b"\x89PNG",
}
HEATINGS = ("gas", "heat pump", "storage heaters")


@pytest.fixture
def tree(owner, home, work):
    homes = simulate(owner, home)
    return grow(owner, homes, work, NAME, use=("heating", "weekday"), leaves=4, folds=2)


def export(client, tree, query="", page="export", **fields):
    url = f"{tree.get_absolute_url()}{page}/?{query}"
    return client.post(url, {"kind": "tree", **fields}, follow=True)


def fetch(client, shown):
    return client.get(f"{shown.context['export'].get_absolute_url()}file/")


def customers(n):
    rows = (f"C{i},{HEATINGS[i % 3] if i else 'peat'},{1000 + i}\n" for i in range(n))
    return file("new.csv", "id,heating,annual kWh\n" + "".join(rows))


def test_every_format_downloads_under_a_safe_name_and_is_logged(client, admin_client, tree):
    for format, start in STARTS.items():
        sent = fetch(client, export(client, tree, format=format))
        body = sent.getvalue()
        assert body.lower().startswith(start.lower())
        assert b"home-0" not in body
        assert sent["Content-Disposition"].startswith(
            "attachment; filename*=utf-8''Zo%C3%AB-x-Set-"
        )
        line = Download.objects.first()
        assert (line.user, line.through, line.size) == ("owner", "Browser", len(body))
    assert "<i>" not in client.get(f"{tree.get_absolute_url()}export/").text
    tree.dataset.delete()
    assert not Export.objects.exists()
    log = admin_client.get("/admin/exports/download/").text
    assert log.count("Homes, version 1") == len(STARTS)
    assert admin_client.post(f"/admin/exports/download/{line.pk}/delete/").status_code == 403


def test_every_chart_on_offer_is_drawn_and_another_is_refused(client, tree):
    charts = client.get(f"{tree.get_absolute_url()}export/?size=2").context["charts"]
    assert len(charts) >= 5
    for chart in charts:
        assert "export" in export(client, tree, "size=2", format="svg", chart=chart).context
    assert "There is no chart" in export(client, tree, format="svg", chart="other").text
    assert Export.objects.count() == len(charts)


def test_any_revision_and_size_in_either_dialect(client, tree):
    edit(tree.owner, tree, 0, action="collapse")

    def leaves(query):
        return json.loads(fetch(client, export(client, tree, query, format="json")).getvalue())

    assert [leaves(query)["leaves"] for query in ("", "rev=0", "rev=0&size=2")] == [1, 4, 2]
    for dialect, quoted in (("standard", b'"heating"'), ("spark", b"`heating`")):
        sent = fetch(client, export(client, tree, "rev=0", format="sql", dialect=dialect))
        assert quoted in sent.getvalue()


def test_sql_takes_the_calendar_from_a_column_of_dates(client, owner, tree):
    assert "needs weekday." in client.get(f"{tree.get_absolute_url()}export/").text
    options = {"format": "sql", "dialect": "sqlite", "date_column": "local day"}
    rules = fetch(client, export(client, tree, **options)).getvalue()
    assert b"`local day`" in rules
    assert b"`weekday`" not in rules
    made = post_json(api_of(owner), f"trees/{tree.pk}/exports", **options).json()
    assert Export.objects.get(pk=made["id"]).path.read_bytes() == rules


def test_kinds_of_customer_get_a_row_for_each_meter_by_default(client, owner, tree, work):
    kinds = grow(owner, tree.dataset, work, "Kinds", use=("heating",), question="customers")
    for each, is_default in ((tree, False), (kinds, True)):
        page = client.get(f"{each.get_absolute_url()}export/").text
        assert ('value="true" selected>Each meter' in page) == is_default

    def rows(shown):
        return pl.read_csv(fetch(client, shown).getvalue())

    fields = {"kind": "segments", "format": "csv", "numbers": "true"}
    curves = rows(export(client, kinds, **fields, per_meter="false"))
    meters = rows(export(client, kinds, **fields, per_meter="true"))
    assert meters.columns == ["meter", "segment", "number"]
    assert meters.equals(curves.drop("date").unique(maintain_order=True))
    url = f"/api/v1/trees/{kinds.pk}/segments"
    made = api_of(owner).post(url, {"per_meter": True}).json()
    assert pl.read_csv(Export.objects.get(pk=made["id"]).path).equals(meters.drop("number"))

    table = file("new.csv", "id,heating\na,gas\nb,gas\na,gas\n")
    made = api_of(owner).post(url, {"per_meter": True, "table": table}).json()
    assert pl.read_csv(Export.objects.get(pk=made["id"]).path)["id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("rule", [{"min_meters": 16}, {"max_meter_percent": 15}])
def test_the_administrators_rules_fold_every_export(client, owner, tree, rule):
    before = export(client, tree, format="csv")
    set_site(**rule)
    assert "stricter" in fetch(client, before).text

    shown = export(client, tree, format="csv")
    assert "folded" in shown.text
    kept = set(pl.read_csv(fetch(client, shown).getvalue())["segment"])
    assert len(kept) < 4
    rows = fetch(client, export(client, tree, kind="segments", format="parquet")).getvalue()
    assert set(pl.read_parquet(io.BytesIO(rows))["segment"]) == kept
    through_api = post_json(api_of(owner), f"trees/{tree.pk}/exports", format="json").json()
    assert through_api["notes"] == shown.context["export"].notes


def test_the_export_page_says_what_the_file_will_hold_and_why(client, tree):
    def promised_and_made(**fields):
        page = client.get(f"{tree.get_absolute_url()}export/").text
        notes = export(client, tree, **fields).context["export"].notes
        assert notes
        assert all(escape(note) in page for note in notes)
        return page

    assert (
        "Nothing of this tree needs folding" in client.get(f"{tree.get_absolute_url()}export/").text
    )
    set_site(max_meter_percent=15)
    assert "one meter with over 15% of its energy" in promised_and_made(format="pdf")
    assert "Rows get the segments of the folded tree" in promised_and_made(
        kind="segments", format="csv"
    )
    set_site(min_meters=15, max_meter_percent=5)
    page = promised_and_made(format="pdf")
    assert "even the whole tree has one meter with over 5% of its energy" in page
    assert "folded for privacy" not in page


def test_rows_are_marked_and_need_the_permission_until_they_are_fetched(client, owner, tree):
    shown = export(client, tree, kind="segments", format="csv")
    sent = fetch(client, shown)
    assert "Customer data" in shown.text
    assert "CUSTOMER-DATA-" in sent["Content-Disposition"]
    assert len(pl.read_csv(sent.getvalue())) == tree.dataset.n_curves
    assert Download.objects.get().customer_data

    owner.user_permissions.clear()
    assert fetch(client, shown).status_code == 403
    assert export(client, tree, kind="segments", format="csv").status_code == 403
    two = {"page": "apply", "format": "csv", "table": customers(2), "same_pattern": "on"}
    assert export(client, tree, **two).status_code == 403
    set_site(min_meters=31)
    assert export(client, tree, format="pdf").status_code == 403
    assert 'name="format"' not in client.get(f"{tree.get_absolute_url()}export/").text
    assert Download.objects.count() == Export.objects.count() == 1


def test_change_the_settings_comes_back_to_the_revision_size_and_choices(client, tree, work):
    edit(tree.owner, tree, 0, action="grow")
    asked = {"wanted": "each", "format": "parquet", "year": 2026, "energy": "kVA", "dates": "mdy"}
    page = f"{tree.get_absolute_url()}apply/?rev=0&size=2"
    client.post(page, {**asked, "table": customers(2)})
    work()
    failed = client.get(Job.objects.get(kind="export").get_absolute_url()).text
    back = client.get(unescape(re.search('href="([^"]+)">Change the settings', failed)[1]))
    assert (back.context["view"].number, back.context["view"].size) == (0, 2)
    assert {name: back.context["form"][name].value() for name in asked} == asked


def test_a_table_in_another_encoding_is_read_once_that_is_named(client, owner, tree):
    def table():
        return SimpleUploadedFile("new.csv", "id,heating,weekday\n東京、,gas,Mon\n".encode("cp932"))

    assert 'name="encoding"' in client.get(f"{tree.get_absolute_url()}apply/").text
    asked = {"format": "csv", "encoding": "cp932"}
    shown = export(client, tree, page="apply", wanted="segments", table=table(), **asked)
    assert pl.read_csv(fetch(client, shown).getvalue())["id"].to_list() == ["東京、"]
    url = f"/api/v1/trees/{tree.pk}/segments"
    made = api_of(owner).post(url, {**asked, "table": table()}).json()
    assert pl.read_csv(Export.objects.get(pk=made["id"]).path)["id"].to_list() == ["東京、"]
    refused = api_of(owner).post(url, {"encoding": "none", "table": table()})
    assert "is not an encoding" in refused.text


def test_new_customers_get_a_year_that_adds_up(client, tree, work, home):
    asked = {"page": "apply", "format": "csv", "year": 2026}
    refusal = (
        export(client, tree, wanted="total", table=customers(6), **asked).context["form"].errors
    )
    assert "does not know those seasons" in refusal["same_pattern"][0]
    asked["same_pattern"] = "on"
    shown = export(client, tree, wanted="total", table=customers(6), **asked)
    assert "6,015 kWh" in shown.text
    assert "not a design peak" in shown.text
    assert "peat" in shown.text
    assert not shown.context["export"].customer_data
    total = pl.read_csv(fetch(client, shown).getvalue())
    assert (len(total), total["kwh"].sum()) == (365 * 48, pytest.approx(6015))

    waiting = export(client, tree, wanted="each", table=customers(2), **asked)
    work()
    shown = client.get(waiting.context["job"].follow_url, follow=True)
    each = pl.read_csv(fetch(client, shown).getvalue()).group_by("customer").agg(pl.sum("kwh"))
    assert dict(each.rows()) == pytest.approx({"C0": 1000, "C1": 1001})

    lacking = file("new.csv", "id,annual kWh\nA,1\n")
    refusal = export(client, tree, wanted="total", table=lacking, **asked).context["form"].errors
    assert "heating" in str(refusal)
    lacking = file("new.csv", "id,heating\nA,gas\n")
    refusal = export(client, tree, wanted="total", table=lacking, **asked).context["form"].errors
    assert "needs one column of annual energy" in refusal["energy"][0]
    assert not list(home.rglob("new.csv"))


def test_a_slow_export_is_a_job_that_ends_with_the_share(
    tree, stranger, share, work, settings, home, customer_data
):
    settings.QUICK_VALUES = 0
    stranger.user_permissions.add(customer_data)
    share(tree.dataset, stranger)
    grant, viewer = share(tree, stranger), browser_of(stranger)
    job = export(viewer, tree, format="csv").context["job"]
    work()
    assert fetch(viewer, viewer.get(job.follow_url, follow=True)).status_code == 200

    for days, kept in ((6, 1), (8, 0)):
        Export.objects.update(created=timezone.now() - timedelta(days=days))
        sweep()
        assert Export.objects.count() == len(list(home.rglob("export.csv"))) == kept
    job = export(viewer, tree, format="csv").context["job"]
    grant.delete()
    work()
    assert "no longer shared" in Job.objects.get(pk=job.pk).error
    assert not list(home.rglob("export.csv"))


def test_a_tree_file_comes_back_as_it_was_or_is_measured_again(
    client, owner, tree, home, work, stranger, share
):
    leaf = tree.fitted.leaves[0].id
    edit(owner, tree, leaf, action="annotate", name="Mine", note="")
    text = fetch(client, export(client, tree, format="json")).getvalue()

    def imported(client, dataset, text=text):
        client.post("/trees/import/", {"dataset": dataset.pk, "file": file("Again.json", text)})
        work()
        assert not Job.objects.first().error
        return StoredTree.objects.latest("created")

    same = imported(client, tree.dataset)
    assert (same.name, same.explained_heldout) == ("Again", tree.explained_heldout)

    other = simulate(owner, home, "Other", n_homes=45, seed=1)
    moved = imported(client, other).fitted
    assert (moved.root.meters, moved.validation) == (45, None)
    splits = [[each.nodes[n].split.groups for n in each.order] for each in (moved, tree.fitted)]
    assert splits[0] == splits[1]
    assert moved.leaves[0].name == "Mine"

    set_site(min_meters=16)
    stricter = imported(client, other).fitted
    assert min(leaf.meters for leaf in stricter.leaves) >= 16
    assert "do not hold here" in stricter.root.note

    for bad, cause in (
        (b"\xff", "not a tree file"),
        (text.replace(b'"heating"', b'"fuel"'), "fuel"),
        (text.replace(b'"Mine"', b"5"), "damaged"),
    ):
        page = client.post("/trees/import/", {"dataset": other.pk, "file": file("x.json", bad)})
        assert cause in str(page.context["form"].errors)


def test_a_report_says_which_revision_it_is_of(client, tree):
    fitted = fetch(client, export(client, tree, format="html")).getvalue()
    assert b"from the tree as it was fitted" in fitted
    edit = {"action": "annotate", "name": "Everyone", "note": "Ask about these"}
    client.post(f"{tree.get_absolute_url()}nodes/0/edit/?rev=0", edit, "application/json")
    named = fetch(client, export(client, tree, "rev=1", format="html")).getvalue()
    assert b"from revision 1 of the tree" in named
    assert b"Ask about these" in named
