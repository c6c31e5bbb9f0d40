"""Data that is imported where it lies."""

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError

from engine.dataset import files
from engine.errors import InputError
from tests.webapp.test_datasets import readings, send, start_import
from webapp.datasets import changes
from webapp.datasets.models import StoredDataset, Upload
from webapp.datasets.uploads import reopen
from webapp.datasets.work import start_change
from webapp.jobs.models import Job, State
from webapp.places.models import DataRoot
from webapp.site.models import ComputeProfile

CONTENTS = {
    "raw/a.csv": readings(),
    "raw/b.csv": readings(meter="B"),
    "homes.csv": "meter,heating\nA,gas\nB,oil",
}


@pytest.fixture
def root(owner, tmp_path):
    (tmp_path / "share" / "raw").mkdir(parents=True)
    (tmp_path / "share-too").mkdir()
    (tmp_path / "share-too" / "private.csv").write_text(readings(meter="Private"))
    for name, text in CONTENTS.items():
        (tmp_path / "share" / name).write_text(text)
    root = DataRoot.objects.create(name="Warehouse", location=str(tmp_path / "share"))
    root.groups.add(team := Group.objects.create(name="Analysts"))
    owner.groups.add(team)
    root.url = f"/datasets/in-place/{root.pk}/"
    return root


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_folder_becomes_a_dataset_without_a_copy(client, root, work, home, where, request):
    if where == "s3":
        root.location = f"{request.getfixturevalue('bucket')}/share"
        for name, text in CONTENTS.items():
            with files.create_file(f"{root.location}/{name}") as file:
                file.write(text.encode())
    root.full_clean()
    root.save()
    assert root.url in client.get("/datasets/").text
    assert "?path=raw" in client.get(root.url).text
    assert "b.csv" in client.get(root.url, {"path": "raw"}).text
    url = client.post(root.url, {"paths": ["raw", "homes.csv"]}).url
    upload = Upload.objects.get()
    assert (upload.name, upload.attribute_files) == ("raw", ["homes.csv (in place)"])
    start_import(client, url)
    work()
    dataset = StoredDataset.objects.get()
    assert (dataset.n_meters, dataset.data.energy_kwh) == (2, 96)
    assert "heating" in client.get(dataset.get_absolute_url()).text
    assert not any(b"2024-03-01 05:00" in f.read_bytes() for f in home.rglob("*") if f.is_file())
    dataset.delete()
    assert set(files.list_files(root.location)) == set(CONTENTS)


def test_an_import_uses_the_compute_profile(client, root, work):
    ComputeProfile.objects.create(name="Threads", scratch=f"{root.location}/homes.csv/scratch")
    start_import(client, client.post(f"{root.url}?path=raw", {"whole": ""}).url)
    work()
    assert "scratch folder" in Job.objects.get().error


def test_paths_that_leave_the_root_are_refused(client, root, tmp_path):
    outside = tmp_path / "share-too"
    (tmp_path / "share" / "shortcut").symlink_to(outside)
    (tmp_path / "share" / "raw" / "c.csv").symlink_to(outside / "private.csv")
    for path in ("../share-too", str(outside), "shortcut", "shortcut/private.csv", "raw", "."):
        assert "leads out of Warehouse" in client.post(root.url, {"paths": [path]}).text
    for path in ("..", "shortcut", "gone"):
        assert client.get(root.url, {"path": path}).status_code == 422
    assert "shortcut" not in client.get(root.url).text
    assert not Upload.objects.exists()


@pytest.mark.parametrize("change", ["link", "team"])
def test_the_job_checks_again(client, root, work, owner, tmp_path, change):
    url = client.post(root.url, {"paths": ["raw"]}).url
    start_import(client, url)
    if change == "link":
        (tmp_path / "share" / "raw" / "c.csv").symlink_to(tmp_path / "share-too" / "private.csv")
    else:
        owner.groups.clear()
    work()
    job, cause = Job.objects.get(), "leads out" if change == "link" else "that you may read"
    assert job.state == State.FAILED
    assert cause in job.error
    assert cause in client.get(url).text


def test_a_root_is_closed_to_other_teams(client, root, stranger):
    client.force_login(stranger)
    assert "Warehouse" not in client.get("/datasets/").text
    assert client.get(root.url).status_code == client.post(root.url).status_code == 404
    url = send(client, ("raw (in place)", f'[{root.pk}, "raw"]'))["Location"]
    assert "no folder that you may read" in start_import(client, url).text


def test_a_root_must_be_a_folder_apart_from_the_home(root, home, tmp_path):
    for location in (home, home / "uploads", tmp_path, tmp_path / "gone", "share"):
        with pytest.raises(ValidationError):
            DataRoot(name="Other", location=str(location)).full_clean()


def test_a_replaced_file_enters_a_dataset_only_when_it_is_asked_for(client, root, work, tmp_path):
    (tmp_path / "share" / "homes.csv").write_text("meter,floors,area\nA,1,50.5\nB,2,60")
    start_import(client, client.post(root.url, {"paths": ["raw", "homes.csv"]}).url)
    work()
    first = StoredDataset.objects.get()
    for name in ("a.csv", "b.csv"):
        file = tmp_path / "share" / "raw" / name
        file.write_text(file.read_text().replace("2024-03", "2024-04"))

    start_change(first, changes.with_kind(first, "floors", "category"))
    work()
    second = first.versions()[0]
    assert (second.change, second.first_date) == ("Made floors category.", first.first_date)
    assert second.data.schema.by_name["floors"].levels == ("1", "2")
    # The dataset has kept the readings and the table that it was made of.
    start_change(second, changes.with_kind(second, "area", "category"))
    work()
    kept = first.versions()[0]
    assert kept.data.schema.by_name["area"].levels == ("50.5", "60")
    start_change(kept, changes.leaving_out(kept, ["A"]))
    work()
    assert (first.versions()[0].n_meters, first.versions()[0].first_date) == (1, first.first_date)
    with pytest.raises(InputError, match=r"raw \(in place\), which may have changed"):
        start_change(second, second.import_request.choosing(stamps="end"))

    start_import(client, reopen(first.versions()[0]).get_absolute_url())
    work()
    third = first.versions()[0]
    assert (third.change, third.first_date.month) == ("Read the changed a.csv, b.csv.", 4)
    start_change(third, third.import_request.choosing(leave_out=()))
    work()
    assert first.versions()[0].change == "Brought back 1 meter."
