"""Each site setting, by its effect."""

import json
from dataclasses import astuple
from datetime import time

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from engine.analysis.tariffs import TariffWindow
from engine.errors import InputError
from engine.tree import TreeSettings
from webapp.datasets.models import DATASET_FOLDER, StoredDataset, Upload
from webapp.exports.models import Export
from webapp.exports.writing import privacy_of
from webapp.jobs.models import Job
from webapp.site import disk, policy
from webapp.site.models import SiteSettings
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit

SMALL = TreeSettings(leaves=4, folds=0)


def set_site(**fields):
    return SiteSettings.objects.create(pk=1, **fields)


def upload(client, n_bytes):
    file = SimpleUploadedFile("march.csv", b"1,2\n" * (n_bytes // 4))
    return client.post(reverse("datasets:upload"), {"files": [file]})


@pytest.fixture
def personal(dataset):
    manifest = dataset.folder / DATASET_FOLDER / "manifest.json"
    content = json.loads(manifest.read_text())
    content["schema"]["personal"] = True
    manifest.write_text(json.dumps(content | {"crc32": None}))
    StoredDataset.objects.update(personal=True)
    return StoredDataset.objects.get()


def test_an_upload_over_the_limit_is_refused(client, owner):
    set_site(max_upload_mb=1)
    assert 'data-max-bytes="1000000"' in client.get("/datasets/").text
    assert upload(client, 1_100_000).status_code == 413
    assert not Upload.objects.exists()


def test_an_upload_that_would_fill_the_disk_is_refused(client, owner, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE_BYTES", 10**18)
    response = upload(client, 1_100_000)
    assert (response.status_code, response.text) == (507, disk.FULL)


def test_the_quota_counts_only_ones_own_files(client, dataset, stranger, home):
    set_site(storage_mb=1)
    assert "of your 1 MB" in upload(client, 900_000).text
    assert not list(home.glob("uploads/*"))
    policy.check_storage(stranger, 900_000)


def test_a_result_over_the_quota_is_not_kept(owner, dataset, work, home):
    set_site(storage_mb=0)
    submit_fit(owner, dataset, SMALL)
    work()
    assert "Delete a dataset" in Job.objects.get().error
    assert list(home.glob("results/*")) == [dataset.folder]


def test_only_so_many_jobs_may_wait(owner, dataset):
    set_site(waiting_jobs=1)
    submit_fit(owner, dataset, SMALL, "One")
    with pytest.raises(InputError, match="1 job waiting"):
        submit_fit(owner, dataset, SMALL, "Two")


def test_a_new_tree_starts_from_the_sites_defaults(client, dataset):
    set_site(question="customers", scale="none", leaves=7, depth=3, folds=2)
    initial = client.get(reverse("trees:new", args=[dataset.pk])).context["form"].initial
    expected = {"purpose": "customers", "scale": "none", "leaves": 7, "depth": 3, "folds": 2}
    assert {name: initial[name] for name in expected} == expected


@pytest.mark.parametrize("asked", [None, 1])
def test_the_floor_holds_in_a_fit_whatever_is_asked(owner, personal, work, asked):
    set_site(min_meters=12)
    submit_fit(owner, personal, TreeSettings(leaves=8, folds=0, min_meters=asked))
    work()
    tree = StoredTree.objects.get().fitted
    assert tree.settings.min_meters == 12
    assert min(node.meters for node in tree.nodes.values()) >= 12


def test_the_form_names_the_floor(client, personal):
    set_site(min_meters=12)
    response = client.post(reverse("trees:new", args=[personal.pk]), {"min_meters": 3})
    assert "at least 12 meters" in response.text


def test_reports_get_the_floor_and_the_cap_on_personal_data_only(dataset, request):
    def rules(stored):
        return astuple(privacy_of(Export(tree=StoredTree(dataset=stored))))[:2]

    set_site(min_meters=15, max_meter_percent=15)
    assert rules(dataset) == (1, 1)
    assert rules(request.getfixturevalue("personal")) == (15, 0.15)


def test_the_sites_tariff_windows_show_in_the_metrics(client, owner, dataset, work):
    set_site().windows.create(name="Teatime", start=time(16, 30), end=time(19), days="weekdays")
    assert policy.default_tariff_windows() == [TariffWindow("Teatime", 990, 1140, "weekdays")]
    submit_fit(owner, dataset, SMALL)
    work()
    url = reverse("insights:metrics", args=[StoredTree.objects.get().pk])
    assert "Teatime" in client.get(url).text
