import re
from pathlib import Path

import pytest
from django.core.management import call_command
from django.urls import reverse

import webapp
from engine.tree import TreeSettings
from webapp.datasets.models import Upload
from webapp.trees.models import StoredTree
from webapp.trees.work import submit_fit


@pytest.fixture
def things(owner, dataset, work):
    job = submit_fit(owner, dataset, TreeSettings(leaves=2, folds=0), "Private tree")
    work()
    upload = Upload.objects.create(owner=owner, name="Private upload")
    return {
        job: ["jobs:detail", "jobs:follow", "jobs:cancel", "jobs:retry"],
        StoredTree.objects.get(): ["trees:detail", "trees:delete"],
        dataset: ["datasets:detail", "datasets:delete", "trees:new"],
        upload: ["datasets:import", "datasets:discard"],
    }


def test_people_see_only_their_own_things(client, stranger, things):
    urls = [reverse(name, args=[thing.pk]) for thing, names in things.items() for name in names]
    lists = ["/", "/datasets/", "/trees/", "/jobs/"]
    assert all("Private" in client.get(url).text for url in lists)

    client.force_login(stranger)
    assert {client.post(url).status_code for url in urls} == {404}
    assert {client.get(url).status_code for url in urls} == {404, 405}
    assert not any(thing.name in client.get(url).text for url in lists for thing in things)

    client.logout()
    assert all(client.get(url).url.startswith("/accounts/sign-in/") for url in urls + lists)


def test_every_model_opens_in_the_admin(admin_client, things):
    for thing in things:
        page = f"/admin/{thing._meta.app_label}/{thing._meta.model_name}/"
        assert thing.name in admin_client.get(page).text
        assert admin_client.get(f"{page}{thing.pk}/change/").status_code == 200


def test_deleting_a_user_deletes_their_files(owner, things, home):
    assert list(home.glob("results/*"))
    owner.delete()
    assert not list(home.glob("results/*"))


def test_a_damaged_file_is_explained(client, things, home):
    tree = StoredTree.objects.get()
    (tree.folder / "tree.json").write_text("{")
    response = client.get(tree.get_absolute_url())
    assert response.status_code == 422
    assert "tree.json" in response.text
    assert str(home) not in response.text


def test_health_needs_no_account_and_pages_allow_no_inline_script(client, db):
    response = client.get("/healthz")
    assert response.json() == {"status": "ok"}
    assert response["Content-Security-Policy"].startswith("default-src 'self';")
    assert "script-src" not in response["Content-Security-Policy"]


def test_no_migration_is_missing(db):
    call_command("makemigrations", check=True, dry_run=True)


def test_every_variable_is_documented():
    package = Path(webapp.__file__).parent
    source = (package / "settings.py").read_text() + (package / "home.py").read_text()
    manual = (package.parent / "docs" / "configuration.md").read_text()
    variables = re.findall(r'env\w*\.\w+\("(\w+)"', source)
    assert "LOADTREE_HOME" in variables
    assert [name for name in variables if f"`{name}`" not in manual] == []
