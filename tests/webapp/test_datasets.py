import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from webapp.datasets.models import StoredDataset, Upload
from webapp.jobs.models import Job, State

pytestmark = pytest.mark.usefixtures("owner")


def readings(header="meter,time,kWh", meter="A", value=2, day="2024-03-01"):
    rows = [f"{meter},{day} {hour:02}:00,{value}" for hour in range(24)]
    return "\n".join([header, *rows])


def send(client, *files, to="/datasets/uploads/"):
    uploads = [SimpleUploadedFile(name, text.encode()) for name, text in files]
    return client.post(to, {"files": uploads})


def asked(client, url):
    return [question.field for question in client.get(url).context["proposal"].questions]


def choose(client, url, **choices):
    """Send each choice in turn, to the first field of the page whose name ends in its own."""
    for name, value in choices.items():
        fields = client.get(url).context["form"].fields
        field = next(
            each for each in fields if f"-{each}".endswith(f"-{name.replace('_at_', '-')}")
        )
        page = client.post(url, {field: value}, follow=True)
        assert not page.context["refused"]
    return client.get(url)


def start_import(client, url, **choices):
    choose(client, url, **choices)
    return client.post(url, {"name": "March", "import": ""}, follow=True)


def test_readings_and_a_table_become_a_dataset(client, work):
    files = [("homes.csv", "meter,heating\nA,gas\nB,oil"), ("march.csv", readings())]
    url = send(client, *files, ("march.csv", readings(meter="B")))["Location"]
    assert Upload.objects.get().attribute_files == ["homes.csv"]
    assert "Ready to import" in client.get(url).text
    start_import(client, url)
    work()
    dataset = StoredDataset.objects.get()
    assert (dataset.name, dataset.n_meters, dataset.data.energy_kwh) == ("March", 2, 96)
    assert "heating" in client.get(dataset.get_absolute_url()).text


def test_nothing_is_imported_while_a_question_is_open(client, work):
    url = send(client, ("march.csv", readings("meter,time,value")))["Location"]
    assert "The files leave this open" in start_import(client, url).text
    assert not Job.objects.exists()
    start_import(client, url, unit="W")
    work()
    assert StoredDataset.objects.get().data.energy_kwh == pytest.approx(0.048)


def test_a_wrong_column_is_named_and_can_be_put_right(client, work, home):
    url = send(client, ("march.csv", readings()))["Location"]
    page = start_import(client, url, role_at_0="time", role_at_1="attribute").text
    assert "has not started" in page
    assert str(home) not in page
    start_import(client, url, role_at_0="meter", role_at_1="time")
    work()
    assert StoredDataset.objects.get().n_curves == 1


def test_a_failed_import_keeps_the_upload(client, work, home):
    url = send(client, ("march.csv", readings()))["Location"]
    start_import(client, url)
    file = Upload.objects.get().folder / "march.csv"
    file.write_text(readings() + "\nA,2024-03-02 00:00,2,surplus" * 100)
    work()
    job = Job.objects.get()
    assert (job.state, job.crashed, job.origin_url) == (State.FAILED, False, url)
    assert "march.csv" in job.error
    assert str(home) not in job.error
    assert file.exists()
    file.write_text(readings())
    assert "The last import failed" in client.get(url).text
    assert not StoredDataset.objects.exists()
    assert not list(home.glob("results/*"))


def test_a_question_that_only_the_whole_file_raises_is_asked_afterwards(client, work):
    url = send(client, ("march.csv", readings()))["Location"]
    start_import(client, url)
    file = Upload.objects.get().folder / "march.csv"
    file.write_text(readings().replace("2024-03-01", "03/01/2024"))
    work()
    file.write_text(readings())
    assert asked(client, url) == ["dates"]
    start_import(client, url, dates="mdy")
    work()
    assert StoredDataset.objects.exists()


def test_an_empty_file_is_refused_by_name(client, home):
    response = send(client, ("march.csv", readings()), ("april.csv", ""))
    assert response.status_code == 400
    assert "april.csv is empty" in response.text
    assert not list(home.glob("*/*"))


def test_files_are_added_and_removed_before_the_import(client, work, home):
    url = send(client, ("homes.csv", "meter,heating\nA,gas\nB,oil"))["Location"]
    assert "Is it a plain table" in client.get(url).text
    assert "only file" in client.post(f"{url}remove/", {"file": "homes.csv"}, follow=True).text
    send(client, ("a.csv", readings()), ("b.csv", readings(meter="B")), to=f"{url}files/")
    client.post(f"{url}remove/", {"file": "b.csv"})
    client.post(f"{url}remove/", {"file": "../../secret-key"})
    assert sorted(path.name for path in home.glob("uploads/*/*")) == ["a.csv", "homes.csv"]
    assert (home / "secret-key").exists()
    start_import(client, url)
    work()
    dataset = StoredDataset.objects.get()
    assert dataset.n_meters == 1
    assert not list(home.glob("uploads/*"))
    assert client.get(url).url == dataset.get_absolute_url()


def test_a_file_that_is_added_during_the_import_is_not_lost(client, work):
    url = send(client, ("a.csv", readings()))["Location"]
    start_import(client, url)
    send(client, ("b.csv", readings(meter="B")), to=f"{url}files/")
    work()
    start_import(client, url)
    work()
    assert list(StoredDataset.objects.values_list("version", "n_meters")) == [(2, 2), (1, 1)]


def test_the_summary_adds_up_and_rejected_rows_can_be_downloaded(client, work):
    odd = ["A,2024-03-01 00:00,2", "A,2024-03-01 01:00,4", "A,2024-03-02 00:00,=broken"]
    start_import(client, send(client, ("a.csv", "\n".join([readings(), *odd])))["Location"])
    work()
    url = StoredDataset.objects.get().get_absolute_url()
    page = client.get(url)
    assert (page.context["summary"]["readings"], page.context["total_kwh"]) == (27, 54)
    assert "Download 3 rejected rows" in page.text
    rows = client.get(f"{url}rejected.csv").getvalue().decode("utf-8-sig").splitlines()
    assert [row.split(",")[1] for row in rows[1:]] == ["26", "27", "28"]


def test_a_question_with_several_answers_takes_them_all(client, work):
    rows = [
        f"A,2024-03-01 {hour:02}:00,{label},{kwh}"
        for hour in range(24)
        for label, kwh in (("alpha", 1), ("beta", 2), ("gamma", 4))
    ]
    url = send(client, ("a.csv", "\n".join(["meter,time,flow,kWh", *rows])))["Location"]
    assert asked(client, url) == ["imports"]
    start_import(client, url, imports=["alpha", "beta"])
    work()
    assert StoredDataset.objects.get().data.energy_kwh == 72


@pytest.mark.parametrize(
    ("name", "answers", "curves", "kwh"),
    [
        ("fluvius_english.csv", {"timezone": "Europe/Brussels"}, 12, 245.121),
        ("edistribuzione_wide.csv", {"unit": "kWh"}, 30, 269.281),
        ("homewizard_cumulative.csv", {}, 30, 1_356.427),
        ("nem12_multiple_meters.csv", {}, 2, 21.12),
        ("green_button_espi.xml", {}, 9, 199.563),
    ],
)
def test_a_real_export_is_asked_only_what_it_leaves_open(
    client, work, real_data, name, answers, curves, kwh
):
    with (real_data / "exports" / name).open("rb") as file:
        url = client.post("/datasets/uploads/", {"files": [file]})["Location"]
    assert asked(client, url) == list(answers)
    start_import(client, url, **answers)
    work()
    data = client.get(url, follow=True).context["data"]
    assert (data.n_curves, data.energy_kwh) == (curves, pytest.approx(kwh, abs=1e-3))
