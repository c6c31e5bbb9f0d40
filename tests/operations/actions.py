"""What the tests do and see as a user of a running installation. See `inside`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from io import BytesIO
from unittest.mock import patch

import numpy as np
import polars as pl
from django.conf import settings
from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.rules import rule
from webapp.accounts.models import User
from webapp.api.models import Token
from webapp.datasets.models import DATASET_FOLDER, StoredDataset, Upload
from webapp.datasets.tariffs import tariff_windows
from webapp.datasets.uploads import reopen, store_upload
from webapp.datasets.work import record_dataset, submit_import
from webapp.jobs import queue, runner
from webapp.jobs.models import Job
from webapp.operations import backups, startup, status
from webapp.publishing.drafting import DraftCopy
from webapp.publishing.models import PublishedCopy
from webapp.sharing.models import Share
from webapp.site.policy import stored_locations
from webapp.trees.models import StoredTree
from webapp.trees.tree_view import TreeView
from webapp.trees.work import submit_demo, submit_fit

migrate = startup.migrate
send = queue.send
backup = backups.write_backup
restore = backups.restore_backup


def owner():
    return User.objects.get_or_create(username="owner")[0]


def upload_readings(n_meters, n_days):
    """Simulated readings: higher in the afternoon, and more so at weekends."""
    hour = np.tile(np.arange(24 * n_days), n_meters)
    meter = np.repeat(np.arange(n_meters), 24 * n_days)
    busy = (hour % 24 >= 12) * (1 + (hour // 24 % 7 >= 5))
    kwh = 1 + busy + np.random.default_rng(0).integers(0, 4, len(hour)) / 4
    times = np.datetime64(datetime(2024, 1, 1)) + hour.astype("timedelta64[h]")
    table = pl.DataFrame({"meter": meter, "time": times, "kwh": kwh})
    table.with_columns(meter=pl.format("M{}", "meter")).write_parquet(content := BytesIO())
    upload = store_upload(owner(), [SimpleUploadedFile("simulated.parquet", content.getvalue())])
    upload.mapping = {"timezone": "UTC"}
    upload.save()
    return upload.pk


def start_import(upload):
    return submit_import(Upload.objects.get(pk=upload)).pk


def import_next_version():
    """Give the only dataset its first file again. Returns each version's energy and curves."""
    dataset = StoredDataset.objects.get()
    name = next(name for name in dataset.files if name not in dataset.attribute_files)
    again = SimpleUploadedFile(name, (dataset.files_folder / name).read_bytes())
    submit_import(reopen(dataset, [again]))
    run_jobs()
    return [(each.version, each.data.energy_kwh, each.n_curves) for each in dataset.versions()]


def wait_for_progress(pk):
    """Looks often, since a small job is over in a fraction of a second."""
    while Job.objects.filter(pk=pk, stage="", finished=None).exists():
        time.sleep(0.002)


def start_fit(name, leaves=4, folds=0):
    dataset = StoredDataset.objects.earliest("created")
    return submit_fit(owner(), dataset, TreeSettings(leaves=leaves, folds=folds), name).pk


def run_jobs():
    runner.run_job("")


def job(pk):
    return Job.objects.values().get(pk=pk)


def datasets():
    return list(StoredDataset.objects.order_by("created").values_list("n_curves", flat=True))


def trees():
    """Each tree with its segments, once its page and its dataset's have opened."""
    browser = Client(headers={"Host": "localhost"})
    browser.force_login(owner())
    found = []
    for stored in StoredTree.objects.order_by("created"):
        for thing in (stored, stored.dataset):
            page = browser.get(thing.get_absolute_url(), secure=True)
            assert page.status_code == 200
            assert thing.name in page.text
        view = TreeView.of(stored)
        found.append(
            {
                "name": stored.name,
                "created": stored.created.isoformat(),
                "rules": [rule(view.tree, leaf.id, in_full=True) for leaf in view.tree.leaves],
                "curves": [leaf.mean.tolist() for leaf in view.tree.leaves],
                "rows": sum(shard.load().n_rows for shard in view.data.shards),
            }
        )
    return found


def leftovers():
    """Folders that no row stands for."""
    folders = {str(path.relative_to(settings.HOME)) for path in settings.HOME.glob("*/*")}
    return sorted(folders - stored_locations())


def broker_works():
    return status.broker().works


def retry(pk):
    queue.retry(Job.objects.get(pk=pk))


def rerun(kind):
    """Runs a finished job again from its stored row, and gives the row before and after."""
    row = Job.objects.filter(kind=kind)
    before = row.values().get()
    row.update(state="failed")
    queue.retry(row.get())
    run_jobs()
    return before, row.values().get()


def add_person():
    User.objects.create_user("newcomer")


def start_demo():
    submit_demo(owner())


def count_jobs(*states):
    return Job.objects.filter(state__in=states).count()


def invite_viewers(count):
    """Their cookies, and the pages that they can now see."""
    tree, team = StoredTree.objects.earliest("created"), Group.objects.create(name="team")
    Share.objects.create(group=team, tree=tree)
    Share.objects.create(group=team, series=tree.dataset.series)
    cookies = [_cookie(team.user_set.create(username=f"viewer-{n}")) for n in range(count)]
    pages = {
        name: reverse(name) for name in ("home", "datasets:index", "trees:index", "jobs:index")
    }
    for tab in ("trees:detail", "insights:segments", "insights:calendar", "insights:validation"):
        pages[tab] = reverse(tab, args=[tree.pk])
    return cookies, pages | {"datasets:detail": tree.dataset.get_absolute_url()}


def admit_owner():
    """A cookie and an API token of the owner, who may see customer data."""
    User.objects.filter(pk=owner().pk).update(is_superuser=True)
    return _cookie(owner()), Token.issue(owner(), "script")


def publish(tree):
    """A reader's cookie, and the address of a copy of this tree that was published for them."""
    team = Group.objects.create(name=tree)
    job = DraftCopy.on(TreeView.of(StoredTree.objects.get(pk=tree))).submit(owner(), "Draft")
    # Unless a worker has claimed the job, it runs here.
    runner.run_job(str(job.pk))
    while Job.objects.get(pk=job.pk).is_active:
        time.sleep(0.02)
    copy = PublishedCopy.objects.filter(tree=tree)
    copy.update(published=timezone.now())
    copy.get().groups.add(team)
    return _cookie(team.user_set.create(username=f"reader-{tree}")), copy.get().get_absolute_url()


def publish_first_tree():
    publish(str(StoredTree.objects.earliest("created").pk))


def read_copy():
    """By the address of each of its pages, the answer that the only copy's reader gets."""
    copy = PublishedCopy.objects.get()
    (browser := Client(headers={"Host": "localhost"})).force_login(copy.groups.get().user_set.get())
    home = copy.get_absolute_url()
    pages = (
        "",
        "segments/",
        "segments/metrics/",
        "calendar/",
        "drivers/",
        "profiles/",
        "validation/",
    )
    answers = {page: browser.get(home + page) for page in pages}
    return {
        page: (each.status_code, "application/json" in each.text) for page, each in answers.items()
    }


def energies():
    """Each version's kWh, by its manifest and by its rows."""
    found = [each.data for each in StoredDataset.objects.order_by("version")]
    return [
        (data.energy_kwh, sum(shard.load().energy_kwh.sum() for shard in data.shards))
        for data in found
    ]


def who_gets_in():
    """By user, the answers to the first dataset's page and the first tree's."""
    things, answers = (
        (StoredDataset.objects.earliest("created"), StoredTree.objects.earliest("created")),
        {},
    )
    for user in User.objects.all():
        (browser := Client(headers={"Host": "localhost"})).force_login(user)
        answers[user.username] = [
            browser.get(each.get_absolute_url()).status_code for each in things
        ]
    return answers


def tariff_names():
    return [window.name for window in tariff_windows(StoredDataset.objects.earliest("created"))]


def simulate(n_homes, leaves):
    """Make a dataset of simulated homes here, and ask the worker for a tree on it."""
    job = Job(owner=owner())
    data = simulate_households(
        settings.HOME / job.output_location / DATASET_FOLDER, n_homes=n_homes
    )
    submit_fit(owner(), record_dataset(job, data, "Homes"), TreeSettings(leaves=leaves, folds=0))


def _cookie(user):
    (browser := Client()).force_login(user)
    name = settings.SESSION_COOKIE_NAME
    return f"{name}={browser.cookies[name].value}"


def back_up_while_deleting(file):
    """Another connection deletes an upload at each of the backup's two steps."""
    texts = ["deleted while the rows are copied", "deleted while the archive is written"]
    migrate()
    person = User.objects.create_user("without a password")
    uploads = [Upload(owner=person, location=f"uploads/{n}") for n in range(2)]
    for upload, text in zip(uploads, texts, strict=True):
        upload.folder.mkdir(parents=True)
        (upload.folder / "note").write_text(text)
        upload.save()

    def then_deleting(step, upload):
        def both(*arguments):
            result = step(*arguments)
            with ThreadPoolExecutor(1) as other:
                other.submit(Upload.objects.filter(pk=upload.pk).delete).result()
            return result

        return both

    with (
        patch.object(backups, "copy_rows", then_deleting(backups.copy_rows, uploads[0])),
        patch.object(backups, "without_owner", then_deleting(backups.without_owner, uploads[1])),
    ):
        backups.write_backup(file)


def uploaded_texts():
    return [
        note.read_text() for upload in Upload.objects.all() for note in upload.folder.glob("note")
    ]


def add_a_day(pk):
    """Import the upload, add a day to its dataset, and run both jobs in this process."""
    runner.run_job(str(submit_import(Upload.objects.get(pk=pk)).pk))
    add_24_kwh("2024-03-01")


def add_24_kwh(day):
    lines = ["meter,time,kwh", *(f"M0,{day} {hour:02}:00,1" for hour in range(24))]
    file = SimpleUploadedFile(f"{day}.csv", "\n".join(lines).encode())
    latest = StoredDataset.objects.latest("version")
    runner.run_job(str(submit_import(reopen(latest, [file])).pk))


def shared_files():
    """For each file of the latest version, whether it is the same file as the first version's."""
    first, second = (each.folder for each in StoredDataset.objects.order_by("version"))
    assert sum(source.load().n_rows for source in StoredDataset.objects.first().data.shards)
    names = (file.relative_to(second) for file in second.glob("*/*"))
    return {str(n): (first / n).exists() and (first / n).samefile(second / n) for n in names}
