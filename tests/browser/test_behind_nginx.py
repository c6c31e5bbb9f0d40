"""A team's server as the manual sets it up: nginx with TLS, PostgreSQL, Redis, S3 and sign-in."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
import requests
from playwright.sync_api import expect

from engine.tree.storage import load_tree
from tests.browser.server import Server
from tests.browser.steps import grow, reload_until, sign_in_by_link, upload, wait_for_result
from tests.nginx import Nginx
from tests.oidc import CLIENT_ID, CLIENT_SECRET
from tests.services import create_database
from tests.webapp.following.feed import day

MB = 10**6


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with Nginx(tmp_path_factory.mktemp("nginx")) as running:
        yield running


@pytest.fixture(scope="module")
def team_server(proxy, postgres_url, redis, s3, provider, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("team"),
        proxy.upstream_port,
        LOADTREE_URL=proxy.url,
        DATABASE_URL=create_database(postgres_url),
        REDIS_URL=redis.url,
        LOADTREE_OIDC_ISSUER=provider.issuer,
        LOADTREE_OIDC_CLIENT_ID=CLIENT_ID,
        LOADTREE_OIDC_CLIENT_SECRET=CLIENT_SECRET,
        LOADTREE_SETTLE_SECONDS="1",
    ) as running:
        yield running


@pytest.fixture(scope="module")
def visit(browser, team_server):
    """Opens the site in a browser of its own."""
    contexts = []

    def visit():
        contexts.append(browser.new_context(base_url=team_server.url, ignore_https_errors=True))
        contexts[-1].set_default_timeout(120_000)
        return contexts[-1].new_page()

    yield visit
    for context in contexts:
        context.close()


@pytest.fixture(scope="module")
def admin(visit, team_server):
    sign_in_by_link(page := visit(), team_server.link)
    expect(page.get_by_text("Password saved")).to_be_visible()
    return page


@pytest.fixture(scope="module")
def api(admin, proxy):
    """Unlike the browser, it verifies the certificate."""
    admin.goto("/accounts/tokens/")
    admin.get_by_label("What is it for?").fill("Script")
    admin.get_by_role("button", name="Make a token").click()
    headers = {"Authorization": f"Bearer {admin.get_by_label('Your new token').input_value()}"}

    def api(method, path, **options):
        options = {"headers": headers, "verify": proxy.certificate, "timeout": 120} | options
        return requests.request(method, f"{proxy.url}/api/v1/{path}", **options)

    return api


def peak_memory(server):
    web = [each for each in server.descendants() if "granian" in " ".join(each.cmdline())]
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in web)
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses)


def test_only_tls_is_spoken(admin, proxy):
    plain = requests.get(f"http://localhost:{proxy.plain_port}/trees/", allow_redirects=False)
    assert plain.headers["Location"] == f"{proxy.url}/trees/"
    assert "max-age=31536000" in admin.goto("/").headers["strict-transport-security"]
    assert {cookie["secure"] for cookie in admin.context.cookies()} == {True}


def test_a_large_upload_streams_through(admin, api, team_server, tmp_path):
    first = datetime(2024, 1, 1)
    times = pl.datetime_range(first, first + timedelta(100), "30m", closed="left", eager=True)
    meters = pl.DataFrame({"meter": [f"meter-{number:012}" for number in range(1000)]})
    readings = meters.join(times.to_frame("time"), how="cross").with_columns(kWh=0.25)
    readings.write_csv(file := tmp_path / "large.csv")
    assert file.stat().st_size > 200 * MB

    before = peak_memory(team_server)
    with file.open("rb") as stream:
        sent = api("post", "uploads", files={"files": stream})
    assert sent.status_code == 201
    api("delete", f"uploads/{sent.json()['id']}")
    upload(admin, [file])
    assert peak_memory(team_server) - before < file.stat().st_size
    admin.get_by_role("button", name="Import").click()
    wait_for_result(admin, "datasets")
    shown = admin.locator(".stats dd").all_inner_texts()[:4]
    assert shown == ["1,000", "100,000", "48", "1,200,000.00"]
    file.unlink()


def test_refusals_of_an_upload_reach_whoever_sent_it(admin, api, proxy):
    body = {"files": ("large.csv", b"0" * 30 * MB)}
    assert api("post", "uploads", files=body, headers={}).status_code == 401
    stranger = {"files": body, "verify": proxy.certificate, "allow_redirects": False}
    assert requests.post(f"{proxy.url}/accounts/sign-in/", **stranger).status_code == 413
    # Whether the answer or the closing of the connection comes first is a race.
    for _ in range(20):
        assert requests.post(f"{proxy.url}/datasets/uploads/", **stranger).status_code == 302
    admin.goto("/admin/operations/sitesettings/")
    admin.locator("[name=max_upload_mb]").fill("20")
    admin.get_by_role("button", name="Save", exact=True).click()
    try:
        for _ in range(5):
            refused = api("post", "uploads", files=body)
            assert (refused.status_code, "up to 20 MB" in refused.text) == (413, True)
    finally:
        admin.goto("/admin/operations/sitesettings/")
        admin.locator("[name=max_upload_mb]").fill("20000")
        admin.get_by_role("button", name="Save", exact=True).click()


def test_someone_from_the_provider_follows_a_folder_in_s3(admin, visit, provider, s3, bucket):
    def put(name, text):
        s3.put_object(Bucket=bucket.removeprefix("s3://"), Key=f"feed/{name}", Body=text.encode())

    put("01.csv", day(1))
    put("homes.csv", "meter,kind\n" + "".join(f"M{n},{'ab'[n % 2]}\n" for n in range(12)))
    admin.goto("/admin/auth/group/add/")
    admin.locator("#id_name").fill("Analysts")
    admin.locator("[name$='-0-name']").fill("load-research")
    admin.get_by_role("button", name="Save", exact=True).click()
    admin.goto("/admin/places/dataroot/add/")
    admin.locator("#id_name").fill("Lake")
    admin.locator("#id_location").fill(f"{bucket}/feed")
    admin.locator("#id_groups_add_all").click()
    admin.get_by_role("button", name="Save", exact=True).click()

    provider.is_there(preferred_username="analyst", groups=["load-research"])
    page = visit()
    page.goto("/datasets/")
    page.get_by_role("link", name="Continue with your organisation").click()
    page.get_by_role("link", name="Lake").click()
    page.get_by_role("button", name="Use this whole folder").click()
    page.get_by_role("button", name="Import").click()
    wait_for_result(page, "datasets")
    put("02.csv", day(2))
    page.get_by_role("button", name="Follow", exact=True).click()
    expect(page.get_by_text("Following its data folder")).to_be_visible()
    reload_until(page, "Open the latest, version 2")
    page.get_by_role("link", name="Open the latest").click()
    expect(page.locator(".stats dd").nth(1)).to_have_text("24")

    grow(page, page.url, "This machine")
    page.get_by_role("link", name="Export").click()
    page.get_by_role("button", name="Tree as JSON").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert load_tree(download.value.path()).root.curves == 24
