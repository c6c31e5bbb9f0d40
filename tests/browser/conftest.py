"""One server and one browser for all browser tests, and a fresh signed-in page for each."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.server import Server
from tests.browser.steps import sign_in_by_link, wait_for_result

PATIENCE_MS = 120_000
SHARD_BYTES = 400_000
# Just enough for the demo's tabs and edits to need no job.
QUICK_VALUES = 27_000_000


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    sizes = {"LOADTREE_SHARD_BYTES": str(SHARD_BYTES), "LOADTREE_QUICK_VALUES": str(QUICK_VALUES)}
    with Server(tmp_path_factory.mktemp("server"), LOADTREE_SETTLE_SECONDS="1", **sizes) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def open_page(browser, server):
    """Opens a page that fails the test on a console error or a request to another origin."""

    @contextmanager
    def open_page(**options):
        options = {"viewport": {"width": 1440, "height": 900}, **options}
        context = browser.new_context(base_url=server.url, **options)
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        faults = []
        own = (f"{server.url}/", "data:", "blob:")
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        try:
            yield page
        finally:
            context.close()
        assert not faults

    return open_page


@pytest.fixture(scope="package")
def signed_in(open_page, server):
    """The cookies of the first administrator, who has followed the link and chosen a password."""
    with open_page() as page:
        sign_in_by_link(page, server.link)
        expect(page.get_by_text("Password saved")).to_be_visible()
        return page.context.storage_state()


@pytest.fixture
def page(open_page, signed_in):
    with open_page(storage_state=signed_in) as page:
        yield page


@pytest.fixture(scope="package")
def demo_tree(open_page, signed_in):
    """The URL of the tree that one click on the demo gives."""
    with open_page(storage_state=signed_in) as page:
        page.goto("/")
        page.get_by_role("button", name="Try the demo").click()
        wait_for_result(page, "trees")
        return page.url
