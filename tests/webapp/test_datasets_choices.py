"""The import page's choices: whom they are for, and that what would fail shows at once."""

import io
import zipfile

import pytest

from engine.ingest import rehearsal
from engine.ingest.formats import containers
from tests.engine.ingest.samples import stamps, table, wavy
from tests.webapp.helpers import file
from tests.webapp.test_datasets import asked, choose, readings, send, start_import
from webapp.datasets.models import StoredDataset, Upload
from webapp.jobs.models import Job, State

pytestmark = pytest.mark.usefixtures("owner")
APRIL, UNNAMED = "2024-04-01", "meter,time,value"
HOMES = ("homes.csv", "meter,heating\nA,gas\nB,oil")


@pytest.fixture
def finish(client, work):
    def finish(url, **choices):
        start_import(client, url, **choices)
        work()
        assert not Job.objects.exclude(state=State.DONE)
        return StoredDataset.objects.first()

    return finish


def upload(client, *files):
    return send(client, *files)["Location"]


def add(client, dataset, *files):
    return send(client, *files, to=f"{dataset.get_absolute_url()}files/")["Location"]


def names(dataset):
    return [attribute.name for attribute in dataset.data.schema.attributes]


def test_an_archive_brings_its_attribute_table_unless_it_is_passed_over(client, finish):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("march.csv", readings())
        archive.writestr(*HOMES)
    url = client.post("/datasets/uploads/", {"files": file("all.zip", packed.getvalue())})[
        "Location"
    ]
    assert "all.zip/homes.csv is joined on 'meter'." in client.get(url).context["proposal"].outcome
    first = finish(url)
    url = client.post(f"{first.get_absolute_url()}reopen/").url
    client.post(url, {client.get(url).context["form"].cards[1].fields[0].name: "nothing"})
    assert ("heating" in names(first), "heating" in names(finish(url))) == (True, False)


@pytest.mark.parametrize("stored_by_0_1_0", [False, True])
def test_a_corrected_unit_is_not_lost_to_a_file_without_one(client, finish, stored_by_0_1_0):
    first = finish(upload(client, ("march.csv", readings(value=1000))), unit="Wh")
    if stored_by_0_1_0:
        StoredDataset.objects.update(mapping={"unit": "Wh"})
    url = add(client, first, ("april.csv", readings(UNNAMED, day=APRIL)))
    assert asked(client, url) == ["unit"]
    second = finish(url, unit="kWh")
    assert (first.data.energy_kwh, second.data.energy_kwh) == (24, 24 + 48)


def test_a_stored_unit_that_had_no_effect_gets_none_in_the_next_version(client, finish, work):
    first = finish(upload(client, ("a.csv", readings("meter,time,value,unit", value="1000,Wh"))))
    StoredDataset.objects.update(mapping={"unit": "kWh"})
    path = f"{first.get_absolute_url()}attributes/{names(first).index('weekday')}/"
    client.post(path, {"kind": "category"})
    work()
    assert StoredDataset.objects.get(version=2).data.energy_kwh == 24


def test_files_that_each_have_their_own_header_share_one_answer(client, finish):
    day = stamps("2024-03-01", 24, 60)
    files = [(f"{n}.csv", "\n".join(table(f"time,home {n}", day, wavy(24)))) for n in range(30)]
    url = upload(client, *files)
    choose(client, url, meter_per_file="yes")
    assert (asked(client, url), "Show 18 more tables" in client.get(url).text) == (["unit"], True)
    assert finish(url, unit="kWh").data.energy_kwh == 30 * sum(wavy(24))


def test_a_unit_may_be_a_multiple(client, finish):
    url = upload(client, ("march.csv", readings(UNNAMED)))
    assert finish(url, multiple_at_unit="10000 kW").data.energy_kwh == 480_000


def test_the_sign_of_negative_readings_can_be_turned(client, finish):
    lines = table("time,kWh", stamps("2024-03-01", 24, 60), [-n for n in wavy(24)])
    url = upload(client, ("march.csv", "\n".join(lines)))
    assert "Yes, turn the sign" in client.get(url).text
    assert finish(url, unit="-1 kWh").data.energy_kwh == sum(wavy(24))


def test_an_answer_does_not_correct_the_files_that_are_left(client, finish):
    url = upload(client, ("a.csv", readings(UNNAMED)), ("b.csv", readings(meter="B")))
    choose(client, url, unit="W")
    client.post(f"{url}remove/", {"file": "a.csv"})
    assert finish(url).data.energy_kwh == 48


def test_a_new_file_is_read_as_those_like_it_until_it_gets_choices_of_its_own(client, finish):
    first = finish(upload(client, ("march.csv", readings(value=1000))), unit="Wh")
    url = add(client, first, ("april.csv", readings(day=APRIL)))
    assert "As before: Wh" in client.get(url).text
    second = finish(url, unit="kWh")
    assert (second.data.energy_kwh, second.change) == (
        72,
        "Added april.csv. Changed the mapping: unit.",
    )


def test_a_corrected_copy_of_the_same_name_replaces_only_what_it_was_asked_about(client, finish):
    first = finish(upload(client, ("march.csv", readings(value=3))))
    url = add(client, first, ("march.csv", readings()))
    assert "march.csv (2) replaces march.csv" in client.get(url).text
    second = finish(url, copies="last")
    assert second.data.energy_kwh == 48
    url = client.post(f"{second.get_absolute_url()}reopen/").url
    client.post(f"{url}remove/", {"file": "2/march.csv"})
    send(client, ("march.csv", readings(value=5)), to=f"{url}files/")
    assert asked(client, url) == ["copies"]


def test_another_quantity_under_the_same_header_is_kept_beside_the_first(client, finish):
    tables = [(f"{name}.csv", f"date,level\n2024-03-01,{n}") for name, n in (("t", 3), ("w", 20))]
    dataset = finish(upload(client, ("march.csv", readings()), *tables), copies="both")
    found = dataset.overview["distributions"]
    assert (found["level"]["mean"], found["level (w.csv)"]["mean"]) == (3, 20)


def test_a_role_is_changed_above_its_column_and_can_be_reset(client, finish):
    lines = table("meter,time,kWh,owner", "A", stamps("2024-03-01", 24, 60), wavy(24), "Z")
    url = upload(client, ("march.csv", "\n".join(lines)))
    choose(client, url, role_at_0="meter")
    page = choose(client, url, role_at_3="meter")
    assert page.context["preview_meters"] == {"Z"}
    client.post(f"{url}remove/", {"table": page.context["form"].cards[0].group.key})
    assert "owner" not in names(finish(url, role_at_3="ignored"))


def test_a_column_of_an_attribute_table_can_be_its_key_or_be_ignored(client, finish):
    url = upload(client, ("a.csv", readings()), ("t.csv", "old,new,size,note\nA,B,1,x\nB,A,2,y"))
    roles = [role.name for _, role, _ in client.get(url).context["form"].cards[1].columns]
    client.post(url, {roles[1]: "meter", roles[3]: "ignored"})
    dataset = finish(url)
    assert (dataset.overview["distributions"]["size"]["mean"], "note" in names(dataset)) == (
        2,
        False,
    )


@pytest.mark.parametrize("sample_bytes", [containers.SAMPLE_BYTES, 500])
@pytest.mark.parametrize(
    ("homes", "stored", "message"),
    [
        (HOMES[1], {"holidays": "England"}, "No public holidays"),
        ("code,heating\nX,gas", {}, "cannot be joined"),
        ("meter,heating\nX,gas", {}, "matches no curve"),
        (HOMES[1], {"kinds": {"heating": "numeric"}}, "cannot be numeric"),
        (HOMES[1], {"kinds": {"floors": "category"}}, "no attribute"),
    ],
)
def test_what_would_fail_in_the_job_fails_on_the_page(
    client, monkeypatch, sample_bytes, homes, stored, message
):
    monkeypatch.setattr(containers, "SAMPLE_BYTES", sample_bytes)
    url = upload(client, ("march.csv", readings()), ("homes.csv", homes))
    Upload.objects.update(mapping=stored)
    page = start_import(client, url)
    assert message in page.context["proposal"].problem
    assert (len(page.context["form"].cards), Job.objects.count()) == (2, 0)


def test_a_table_of_only_the_later_meters_is_not_refused(client, finish, monkeypatch):
    monkeypatch.setattr(containers, "SAMPLE_BYTES", 500)
    both = readings() + readings("", meter="B")
    url = upload(client, ("march.csv", both), ("homes.csv", "meter,heating\nB,oil"))
    assert "Ready to import" in client.get(url).text
    monkeypatch.setattr(rehearsal, "WHOLE_BYTES", 0)
    assert "unless the rest of the files" in client.get(url).text
    assert "heating" in names(finish(url))


def test_a_change_that_the_import_would_refuse_starts_no_job(client, finish):
    first = finish(upload(client, ("march.csv", readings())))
    StoredDataset.objects.update(mapping={"holidays": "England", "leave_out": ["Z"]})
    path = f"{first.get_absolute_url()}bring-back/"
    assert "No public holidays" in client.post(path, follow=True).text
    assert Job.objects.count() == 1


@pytest.mark.parametrize("sample_bytes", [containers.SAMPLE_BYTES, 300])
def test_a_change_to_a_dataset_whose_copies_were_averaged_leads_to_the_question(
    client, finish, work, monkeypatch, sample_bytes
):
    fixed = readings().replace("23:00,2", "23:00,4")
    first = finish(upload(client, ("a.csv", readings()), ("b.csv", fixed)), copies="both")
    StoredDataset.objects.update(mapping={"leave_out": ["Z"], "kinds": {"weekday": "category"}})
    monkeypatch.setattr(containers, "SAMPLE_BYTES", sample_bytes)
    answer = client.post(f"{first.get_absolute_url()}bring-back/")
    work()
    url = Upload.objects.get().get_absolute_url()
    assert url in (answer.url, Job.objects.first().origin_url)
    start_import(client, url, copies="last")
    work()
    second = StoredDataset.objects.get(version=2)
    assert (second.data.energy_kwh, second.mapping["kinds"]) == (50, {"weekday": "category"})
    assert "leave_out" not in second.mapping


def test_a_change_from_an_outdated_page_is_refused(client):
    url = upload(client, ("march.csv", readings()))
    page = client.post(url, {"timezone": "UTC", "00000000-unit": "W"})
    assert ("another window" in page.text, Upload.objects.get().mapping) == (True, {})
