import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from webapp.datasets.models import StoredDataset, Upload
from webapp.jobs.models import Job, State

pytestmark = pytest.mark.usefixtures("owner")


def readings(header="meter,time,kWh", meter="A", value=2):
    rows = [f"{meter},2024-03-01 {hour:02}:00,{value}" for hour in range(24)]
    return "\n".join([header, *rows])


def send(client, *files):
    uploads = [SimpleUploadedFile(name, text.encode()) for name, text in files]
    return client.post("/datasets/uploads/", {"files": uploads})


def start_import(client, url, **choices):
    return client.post(url, {"name": "March", "import": "", **choices}, follow=True)


def test_readings_and_a_table_become_a_dataset(client, work):
    files = [("homes.csv", "meter,heating\nA,gas\nB,oil"), ("march.csv", readings())]
    url = send(client, *files, ("march.csv", readings(meter="B")))["Location"]
    assert Upload.objects.get().attribute_files == ["homes.csv"]
    assert "Ready to import" in client.get(url).text
    start_import(client, url, attribute_files=["homes.csv"])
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
    page = start_import(client, url, time=["meter"]).text
    assert "has not started" in page
    assert str(home) not in page
    start_import(client, url, time=["time"])
    work()
    assert StoredDataset.objects.get().n_curves == 1


def test_a_failed_import_keeps_the_upload(client, work, home):
    url = send(client, ("march.csv", readings()))["Location"]
    start_import(client, url)
    file = Upload.objects.get().folder / "march.csv"
    file.write_text(readings(value="broken"))
    work()
    job = Job.objects.get()
    assert (job.state, job.crashed, job.origin_url) == (State.FAILED, False, url)
    assert "march.csv" in job.error
    assert str(home) not in job.error
    assert file.exists()
    assert not StoredDataset.objects.exists()
    assert not list(home.glob("results/*"))


def test_a_question_that_only_the_whole_file_raises_is_asked_afterwards(client, work):
    url = send(client, ("march.csv", readings()))["Location"]
    start_import(client, url)
    file = Upload.objects.get().folder / "march.csv"
    file.write_text(readings().replace("2024-03-01", "03/01/2024"))
    work()
    file.write_text(readings())
    assert list(client.get(url).context["form"].asked) == ["dates"]
    start_import(client, url, dates="mdy")
    work()
    assert StoredDataset.objects.exists()


def test_an_empty_file_is_refused_by_name(client, home):
    response = send(client, ("march.csv", readings()), ("april.csv", ""))
    assert response.status_code == 400
    assert "april.csv is empty" in response.text
    assert not list(home.glob("*/*"))


def test_the_upload_goes_with_the_last_dataset_made_from_it(client, work, home):
    url = send(client, ("march.csv", readings()))["Location"]
    for _ in range(2):
        start_import(client, url)
        work()
    for dataset in StoredDataset.objects.all():
        client.post(f"{url}delete/")
        assert list(home.glob("uploads/*/march.csv"))
        client.post(f"{dataset.get_absolute_url()}delete/")
    assert not list(home.glob("*/*"))
