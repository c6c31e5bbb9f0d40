"""Every URL, as nobody, a stranger, a reader, a viewer and the owner.

A new route needs a row in ROUTES, unless it follows from the declaration of an analysis.
"""

import re
import shutil
from dataclasses import dataclass
from html import unescape
from urllib.parse import urljoin
from uuid import uuid4

import pytest
from django.contrib import admin
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from engine.ingest import REJECTED_FILE
from engine.reports.analyses import ANALYSES, PAGES
from tests.webapp.helpers import (
    METER,
    READINGS,
    api_of,
    browser_of,
    draft,
    file,
    grow,
    publish,
    simulate,
)
from webapp.api.models import Token
from webapp.api.root import api
from webapp.core.ownership import Role
from webapp.datasets.uploads import store_upload
from webapp.exports.models import Download, ExportRequest
from webapp.exports.work import start_export
from webapp.jobs.models import Job
from webapp.places.models import DataRoot
from webapp.trees.tree_view import TreeView

IN = "sent to sign in"

# What nobody, a stranger, a reader and a viewer get. The dataset and the tree are shared with both
# of the last two, and a copy is published for both, but only the viewer has the permission.
PUBLIC = (None, None, None, None)
ANYONE = (IN, None, None, None)
PUBLISHED = (IN, 404, None, None)
NOT_TO_READ = (IN, 404, 403, 403)
SHARED = (IN, 404, 404, None)
NOT_TO_VIEW = (IN, 404, 404, 403)
PRIVATE = (IN, 404, 404, 404)


@dataclass(frozen=True)
class Route:
    method: str
    # The key in `things` whose id goes into the path.
    thing: str | None
    others: tuple
    # What the owner gets, and anyone for whom `others` says None.
    allowed: int = 200
    query: str = ""
    json: dict | None = None


def get(thing, others, allowed=200, query=""):
    return Route("get", thing, others, allowed, query)


def post(thing, others, allowed=302, json=None):
    return Route("post", thing, others, allowed, json=json)


def delete(thing, others, query=""):
    return Route("delete", thing, others, 204, query)


def page(thing, others):
    """A form: sent empty, it comes back."""
    return [get(thing, others), post(thing, others, 200)]


def confirmed(thing, others):
    return [get(thing, others), post(thing, others)]


PUBLISHED_PAGES = [
    slug for slug, shown in PAGES.items() if any(kind.can_be_published() for kind in shown.analyses)
]
# The copy here is of kinds of day, and this page is for kinds of customer.
PUBLISHED_PAGES.remove("makeup")
ROUTES = {
    "home": [get(None, ANYONE)],
    "health": [get(None, PUBLIC)],
    "accounts:sign-in": [get(None, PUBLIC)],
    "accounts:provider": [get(None, PUBLIC, 404)],
    "accounts:provider-return": [get(None, PUBLIC, 404)],
    "accounts:sign-out": [post(None, ANYONE)],
    "accounts:password": page(None, ANYONE),
    "accounts:link": [get(None, PUBLIC, 403)],
    "tokens": page(None, ANYONE),
    "revoke-token": [post("token", PRIVATE)],
    "datasets:index": [get(None, ANYONE)],
    "datasets:detail": [get("dataset", SHARED)],
    "exports:rejected": [get("dataset", SHARED)],
    "datasets:attribute": page("dataset", NOT_TO_VIEW),
    "datasets:leave-out": [post("dataset", NOT_TO_VIEW)],
    "datasets:bring-back": [post("dataset", NOT_TO_VIEW)],
    "datasets:add": [post("dataset", NOT_TO_VIEW, 400)],
    "datasets:reopen": [post("dataset", NOT_TO_VIEW, 422)],
    "datasets:delete": confirmed("dataset", NOT_TO_VIEW),
    "datasets:upload": [post(None, ANYONE, 400)],
    "datasets:import": page("upload", PRIVATE),
    "datasets:add-to-upload": [post("upload", PRIVATE, 400)],
    "datasets:remove": [post("upload", PRIVATE)],
    "datasets:discard": confirmed("upload", PRIVATE),
    "datasets:browse": page("root", PRIVATE),
    "changes:list": [get("dataset", SHARED)],
    "changes:mark": [post("dataset", NOT_TO_VIEW, 422)],
    "changes:leave-out": [post("dataset", NOT_TO_VIEW)],
    "following:folder": [post("dataset", NOT_TO_VIEW)],
    "following:tree": [post("tree", NOT_TO_VIEW)],
    "trees:index": [get(None, ANYONE)],
    "trees:demo": [post(None, ANYONE)],
    "trees:new": page("dataset", NOT_TO_VIEW),
    "trees:detail": [get("tree", SHARED)],
    "trees:rule": [get("tree", SHARED)],
    "trees:curves": [get("tree", SHARED)],
    "trees:splits": [get("tree", SHARED)],
    "trees:edit": [post("tree", NOT_TO_VIEW, 200, {"action": "collapse"})],
    "trees:go": [post("tree", NOT_TO_VIEW)],
    "trees:analyse": [post("tree", SHARED, 404)],
    "trees:progress": [get("tree", SHARED, 404)],
    "trees:delete": confirmed("tree", NOT_TO_VIEW),
    **{f"insights:{slug}": [get("tree", SHARED, query=f"id={METER}")] for slug in PAGES},
    "insights:tariffs": page("tree", NOT_TO_VIEW),
    "insights:prices": page("tree", NOT_TO_VIEW),
    "api:add_prices": [post("tree", NOT_TO_VIEW, 422)],
    "publishing:index": [get(None, ANYONE)],
    "publishing:of-tree": confirmed("tree", NOT_TO_VIEW),
    **{
        f"publishing:{name}": [get("copy", PUBLISHED)]
        for name in ("tree", "rule", "curves", "files", "download", *PUBLISHED_PAGES)
    },
    "publishing:makeup": [get("copy", PUBLISHED, 404)],
    "publishing:readers": page("copy", NOT_TO_READ),
    "publishing:withdraw": [post("draft", PRIVATE)],
    "jobs:index": [get(None, ANYONE)],
    "jobs:detail": [get("job", PRIVATE)],
    "jobs:follow": [get("job", PRIVATE, 302)],
    "jobs:cancel": [post("job", PRIVATE)],
    "jobs:retry": [post("job", PRIVATE)],
    "sharing:dataset": page("dataset", NOT_TO_VIEW),
    "sharing:tree": page("tree", NOT_TO_VIEW),
    "exports:import": page(None, ANYONE),
    "exports:choose": page("tree", SHARED),
    "exports:apply": page("tree", SHARED),
    "exports:detail": [get("export", PRIVATE)],
    "exports:download": [get("export", PRIVATE)],
    "api:api-root": [get(None, PUBLIC, 404)],
    "api:openapi-json": [get(None, PUBLIC)],
    "api:openapi-view": [get(None, PUBLIC)],
    "api:list_uploads": [get(None, ANYONE)],
    "api:upload_files": [post(None, ANYONE, 422)],
    "api:get_upload": [get("upload", PRIVATE)],
    "api:delete_upload": [delete("upload", PRIVATE)],
    "api:import_upload": [post("upload", PRIVATE, 202, {})],
    "api:list_datasets": [get(None, ANYONE)],
    "api:get_dataset": [get("dataset", SHARED)],
    "api:delete_dataset": [delete("dataset", NOT_TO_VIEW, "with_trees=true")],
    "api:list_data_folders": [get(None, ANYONE)],
    "api:take_in_place": [post("root", PRIVATE, 422, {"paths": []})],
    "api:get_following": [get("dataset", NOT_TO_VIEW)],
    "api:follow_folder": [Route("put", "dataset", NOT_TO_VIEW, json={"minutes": None})],
    "api:pass_over_file": [post("dataset", NOT_TO_VIEW, 422, {"file": "none"})],
    "api:get_tree_following": [get("tree", NOT_TO_VIEW)],
    "api:follow_latest": [Route("put", "tree", NOT_TO_VIEW, json={"follows": True})],
    "api:list_changes": [get("dataset", SHARED, 422)],
    "api:fit_tree": [post("dataset", NOT_TO_VIEW, 202, {})],
    "api:import_tree": [post("dataset", NOT_TO_VIEW, 422)],
    "api:list_trees": [get(None, ANYONE)],
    "api:get_tree": [get("tree", SHARED)],
    "api:delete_tree": [delete("tree", NOT_TO_VIEW)],
    "api:export_tree": [post("tree", SHARED, 201, {"format": "sql"})],
    "api:assign_segments": [post("tree", SHARED, 201)],
    **{
        f"api:analyse_{name}": [post("tree", SHARED, 422, {"format": "svg", "chart": "none"})]
        for name in ANALYSES
    },
    "api:list_copies": [get(None, ANYONE)],
    "api:get_copy": [get("copy", PUBLISHED)],
    "api:download_from_copy": [get("copy", PUBLISHED)],
    "api:make_profiles": [post("tree", SHARED, 422)],
    "api:list_exports": [get(None, ANYONE)],
    "api:get_export": [get("export", PRIVATE)],
    "api:delete_export": [delete("export", PRIVATE)],
    "api:download_export": [get("export", PRIVATE)],
    "api:list_jobs": [get(None, ANYONE)],
    "api:get_job": [get("job", PRIVATE)],
    "api:cancel_job": [post("job", PRIVATE, 200)],
    "api:retry_job": [post("job", PRIVATE, 200)],
}


def all_routes(resolver=None, path="/", namespace=""):
    """Each as its name and its path, with the parameters still in it."""
    for entry in (resolver or get_resolver()).url_patterns:
        whole = path + str(entry.pattern)
        if isinstance(entry, URLResolver):
            inner = f"{namespace}{entry.namespace}:" if entry.namespace else namespace
            yield from all_routes(entry, whole, inner)
        else:
            yield f"{namespace}{entry.name}", whole


def filled(path, pk):
    path = re.sub(r"<(\w+:)?name>", "rules.sql", re.sub(r"<\w+:(\w*pk|id|job_id)>", str(pk), path))
    return re.sub(r"<[^>]+>", "0", path)


def ask(client, route, path):
    """Nothing that a request does is kept, so that all meet the same things."""
    send, url = getattr(client, route.method), f"{path}?{route.query}"
    with transaction.atomic():
        if route.json is not None:
            response = send(url, route.json, "application/json")
        elif route.method == "post" and path.startswith("/api/") and "/segments" not in path:
            # The API looks for the files before it looks for the thing.
            response = send(url, {name: file("x.csv", "x") for name in ("file", "customers")})
        else:
            response = send(url)
        transaction.set_rollback(True)
    is_sent_away = "/sign-in/?next=" in response.get("Location", "") or response.status_code == 401
    return IN if is_sent_away else response.status_code, response.getvalue().decode()


@pytest.fixture
def reader(sent, django_user_model):
    return django_user_model.objects.create_user("reader", password="a fourth passphrase")


@pytest.fixture
def things(owner, home, work, tmp_path, reader):
    (tmp_path / "files").mkdir()
    root = DataRoot.objects.create(name="Private folder", location=tmp_path / "files")
    owner.groups.add(root.groups.create(name="Readers"))
    dataset = simulate(owner, home, "Private homes")
    (dataset.folder / "dataset" / REJECTED_FILE).write_text(METER)
    tree = grow(owner, dataset, work, "Private tree")
    Token.issue(owner, "Private token")
    return {
        None: None,
        "dataset": dataset.pk,
        "tree": tree.pk,
        "root": root.pk,
        "job": Job.objects.get().pk,
        "copy": publish(owner, tree, work, reader).pk,
        "draft": draft(owner, tree, work).result_id,
        "upload": store_upload(owner, [file("Private.csv", READINGS)]).pk,
        "export": start_export(owner, TreeView.of(tree), ExportRequest("tree", "sql")).pk,
        "token": Token.objects.get().pk,
        "shared": (dataset, tree),
    }


def test_every_route_has_its_row():
    names = {name for name, path in all_routes() if not path.startswith("/admin/")}
    assert names == set(ROUTES)
    paths = api.get_openapi_schema()["paths"].values()
    in_api = [name for name in names if name.startswith("api:")]
    assert sum(map(len, paths)) == len(in_api) - len(["root", "schema", "reference"])


def test_every_route_answers_each_person_as_its_row_says(
    things, owner, stranger, reader, share, django_user_model, customer_data
):
    viewer = django_user_model.objects.create_user("viewer", password="a third passphrase")
    viewer.user_permissions.add(customer_data)
    viewer.groups.set(reader.groups.all())
    for thing in things["shared"]:
        share(thing, viewer)
        share(thing, reader, Role.EDITOR)
    people = {
        "nobody": None,
        "stranger": stranger,
        "reader": reader,
        "viewer": viewer,
        "owner": owner,
    }
    browsers = {who: browser_of(user) if user else Client() for who, user in people.items()}
    programs = {who: api_of(user) if user else Client() for who, user in people.items()}
    wrong = []
    # Signing out drops the cookie, so it comes last.
    for name, path in sorted(all_routes(), key=lambda route: route[0] == "accounts:sign-out"):
        clients = programs if name.startswith("api:") else browsers
        for route in ROUTES.get(name, ()):
            for who, expected in zip(people, (*route.others, None), strict=True):
                answer, body = ask(clients[who], route, filled(path, things[route.thing]))
                if answer != (expected or route.allowed):
                    wrong.append(f"{route.method} {name} gives {who} {answer}")
                if who not in ("viewer", "owner") and "home-0" in body:
                    wrong.append(f"{route.method} {name} shows {who} a meter")
                if who in ("nobody", "stranger") and "Private" in body:
                    wrong.append(f"{route.method} {name} shows {who} a name")
    assert not wrong, "\n".join(wrong)


def test_a_reader_gets_all_of_a_copy_and_nothing_else_without_the_datasets_files(
    things, reader, share
):
    dataset, tree = things["shared"]
    for thing in (dataset, tree):
        share(thing, reader, Role.EDITOR)
        shutil.rmtree(thing.folder)
    browser, program = browser_of(reader), api_of(reader)
    for name, path in all_routes():
        for route in ROUTES.get(name, ()) if name != "accounts:sign-out" else ():
            client = program if name.startswith("api:") else browser
            answer, _ = ask(client, route, filled(path, things[route.thing]))
            assert answer == (route.others[2] or route.allowed), name
            assert answer in (403, 404) or route.thing in (None, "copy"), name

    # Every link that the copy's pages hold leads to a page or a file of the copy.
    start = f"/copies/{things['copy']}/"
    waiting, seen = [start], {}
    while waiting:
        url = waiting.pop()
        response = seen[url] = browser.get(url)
        assert response.status_code == 200, url
        links = [] if response.streaming else re.findall(r'<a [^>]*href="([^"]*)"', response.text)
        found = {urljoin(url, unescape(link)) for link in links} - {"/", "/jobs/", "/trees/"}
        assert not [link for link in found if str(dataset.pk) in link or str(tree.pk) in link]
        waiting += {link for link in found if link.startswith(start)} - {*seen, *waiting}
    endings = {each.filename.rpartition(".")[2] for each in seen.values() if each.streaming}
    assert endings == {"html", "pdf", "xlsx", "csv", "sql", "json", "svg", "png"}
    assert {f"{start}{PAGES[slug].path}/" for slug in PUBLISHED_PAGES} <= seen.keys()
    assert Download.objects.filter(user="reader").count() == sum(
        each.streaming for each in seen.values()
    )


def test_every_admin_route_is_closed_to_all_but_staff(owner, client):
    paths = {filled(path, uuid4()) for _, path in all_routes() if path.startswith("/admin/")}
    paths = {re.sub(r"\^?\(.*", "exports/", path) for path in paths} - {"/admin/login/"}
    assert len(paths) > 5 * len(admin.site._registry)
    for visitor in (Client(), client):
        for path in paths:
            assert re.search(r"/(login|sign-in)/\?next=|^/admin/$", visitor.get(path).url), path


def test_a_session_does_not_open_the_api_nor_a_token_the_pages(owner, client):
    assert client.get("/api/v1/trees").status_code == 401
    assert api_of(owner).get("/trees/").url.startswith("/accounts/sign-in/")
