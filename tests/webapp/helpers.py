"""Steps that the tests of exports, sharing and the API share."""

import json

from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from engine.dataset import Dataset
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from webapp.api.models import Token
from webapp.datasets.models import DATASET_FOLDER
from webapp.datasets.work import record_dataset
from webapp.jobs.models import Job
from webapp.publishing.models import PublishedCopy
from webapp.site.models import SiteSettings
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit

METER = "home-0001"
READINGS = "meter,time,kWh\n" + "".join(
    f"M{meter},2024-01-{day} {hour:02}:00,{meter + hour / 10}\n"
    for meter in range(1, 7)
    for day in (13, 14, 15)
    for hour in range(24)
)


def file(name, content):
    return SimpleUploadedFile(name, content if isinstance(content, bytes) else content.encode())


def grow(user, dataset, work, name="Homes tree", **settings):
    job = submit_fit(user, dataset, TreeSettings(**{"leaves": 3, "folds": 0, **settings}), name)
    work()
    job.refresh_from_db()
    assert not job.error
    return StoredTree.objects.latest("created")


def simulate(user, home, name="Homes", n_homes=30, seed=0):
    """Households that count as real ones."""
    job = Job(owner=user)
    out = home / job.output_location / DATASET_FOLDER
    simulate_households(out, n_homes=n_homes, n_days=14, seed=seed)
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["crc32"]
    manifest["schema"] |= {"personal": True, "simulated": False}
    (out / "manifest.json").write_text(json.dumps(manifest))
    return record_dataset(job, Dataset.open(out), name)


def edit(user, tree, node, **asked):
    url = f"{tree.get_absolute_url()}nodes/{node}/edit/"
    answer = browser_of(user).post(url, asked, "application/json").json()
    tree.refresh_from_db()
    return answer


def draft(user, tree, work, query=""):
    """The job that made a draft copy, or failed to."""
    browser_of(user).post(f"{tree.get_absolute_url()}publish/?{query}")
    work()
    return Job.objects.latest("created")


def publish(user, tree, work, reader, query=""):
    job = draft(user, tree, work, query)
    assert not job.error
    group, _ = Group.objects.get_or_create(name=f"Readers like {reader}")
    reader.groups.add(group)
    assert (
        browser_of(user).post(f"{job.result_url}readers/", {"groups": group.pk}).status_code == 302
    )
    return PublishedCopy.objects.get(pk=job.result_id)


def blocks(response, kind):
    """The blocks of one type on a page of analyses."""
    shown = (getattr(part, "block", None) for part in response.context["parts"])
    return [block for block in shown if isinstance(block, kind)]


def set_site(**values):
    site = SiteSettings.current()
    vars(site).update(values)
    site.save()


def browser_of(user):
    client = Client()
    client.force_login(user)
    return client


def api_of(user):
    """It checks CSRF, as a server does, and has no session."""
    headers = {"Authorization": f"Bearer {Token.issue(user, 'Script')}"}
    return Client(enforce_csrf_checks=True, headers=headers)


def post_json(client, path, **body):
    return client.post(f"/api/v1/{path}", body, "application/json")
