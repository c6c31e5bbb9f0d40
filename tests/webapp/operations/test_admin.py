import re
import shutil
from uuid import uuid4

import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from engine.tree import TreeSettings
from tests.webapp.helpers import browser_of, grow, simulate
from webapp.datasets.models import StoredDataset
from webapp.exports.models import Download
from webapp.jobs import queue, sweep
from webapp.jobs.models import Job
from webapp.site.models import SiteSettings
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit

RESERVED = [
    "/admin/status/",
    "/admin/operations/sitesettings/1/change/",
    "/admin/operations/computeprofile/",
    "/admin/operations/computeprofile/add/",
    "/admin/accounts/user/",
    "/admin/accounts/user/add/",
    "/admin/auth/group/",
]


def act(admin_client, model, action, *rows):
    choice = {"action": action, "_selected_action": [row.pk for row in rows]}
    return admin_client.post(f"/admin/{model}/", choice, follow=True)


def test_no_permission_gives_staff_what_is_the_administrators(client, owner, admin_client):
    owner.is_staff = True
    owner.save()
    owner.user_permissions.set(Permission.objects.all())
    assert {client.get(url).status_code for url in RESERVED} == {403}
    assert {admin_client.get(url).status_code for url in RESERVED} == {200}


def test_the_site_settings_are_saved_from_their_page(admin_client):
    page = admin_client.get("/admin/operations/sitesettings/", follow=True)
    shown = {k: v for k, v in page.context["adminform"].form.initial.items() if v is not None}
    form = {**shown, "windows-TOTAL_FORMS": 0, "windows-INITIAL_FORMS": 0, "min_meters": 15}
    assert "at least 2 folds" in admin_client.post(RESERVED[1], {**form, "folds": 1}).text
    admin_client.post(RESERVED[1], form)
    assert SiteSettings.current().min_meters == 15


def test_a_reset_ends_the_session_and_gives_a_link(client, owner, admin_client, admin_user):
    page = act(admin_client, "accounts/user", "reset", owner, admin_user).text
    (link,) = re.findall(r"<code>(\S+)</code>", page)
    assert client.get("/").url.startswith("/accounts/sign-in/")
    assert "Choose a password" in Client().get(link, follow=True).text


def test_the_administrator_cancels_and_retries_anyones_job(owner, admin_client):
    job = queue.submit(owner, "fit", "A job", {})
    for action, state in (("cancel", "cancelled"), ("retry", "queued")):
        assert "1 job" in act(admin_client, "jobs/job", action, job).text
        assert Job.objects.get().state == state


def test_the_status_page_notices_a_worker_and_its_silence(admin_client, settings):
    def working():
        parts = admin_client.get("/admin/status/").context["parts"]
        return {part.name for part in parts if part.works} - {"Disk"}

    sweep.report_alive()
    assert working() == {"Database", "Broker", "Workers", "Spark"}
    settings.JOB_STALE_SECONDS = 0
    assert working() == {"Database", "Broker", "Spark"}


@pytest.mark.parametrize(
    ("pattern", "harm", "message"),
    [
        ("*.arrow", lambda content: content[:1000], "000000.arrow is damaged"),
        ("manifest.json", lambda text: text.replace(b'"version": ', b'"version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_dataset_fails_its_own_job_only(
    owner, dataset, work, home, pattern, harm, message
):
    location = "results/copy"
    shutil.copytree(dataset.folder, home / location)
    copy = StoredDataset.objects.create(owner=owner, location=location, n_meters=0, n_curves=0)
    for stored in (copy, dataset):
        submit_fit(owner, stored, TreeSettings(leaves=2, folds=0), "A tree")
    file = min(copy.folder.rglob(pattern))
    file.write_bytes(harm(file.read_bytes()))
    work()
    failed = Job.objects.get(state="failed", crashed=False)
    assert message in failed.error
    assert str(home) not in failed.error
    assert StoredTree.objects.get().dataset == dataset


def test_a_datasets_new_owner_gets_its_versions_and_trees(
    client, owner, stranger, dataset, home, work, admin_client
):
    second = simulate(owner, home)
    StoredDataset.objects.filter(pk=second.pk).update(series=dataset.series, version=2)
    unrelated = simulate(owner, home, "Other homes")
    tree, kept = grow(owner, dataset, work), grow(owner, unrelated, work)
    form = {"name": "Homes", "owner": stranger.pk}
    admin_client.post(f"/admin/datasets/storeddataset/{second.pk}/change/", form)
    for thing in (dataset, second, tree):
        assert browser_of(stranger).get(thing.get_absolute_url()).status_code == 200
        assert client.get(thing.get_absolute_url()).status_code == 404
    assert list(StoredTree.visible_to(owner)) == [kept]

    refused = admin_client.post(f"/admin/trees/storedtree/{kept.pk}/change/", form)
    assert "could not open it" in refused.text
    assert list(StoredTree.visible_to(owner)) == [kept]


def test_the_export_log_names_customer_data_in_words(client, django_user_model, sent):
    client.force_login(django_user_model.objects.create_superuser("auditor"))
    dataset = f"<Homes>, version 1 ({uuid4()})"
    Download.objects.create(file="a.csv", size=1, customer_data=True, dataset=dataset)
    page = client.get("/admin/exports/download/").text
    assert "<b>Customer&nbsp;data</b>" in page
    assert ">&lt;Homes&gt;, version 1<" in page
    assert "icon-yes" not in page
