"""What a user does, in steps that several journeys share."""

import json
import re

from tests.browser.server import PASSWORD


def sign_in_by_link(page, link):
    page.goto(link)
    for field in ("new_password1", "new_password2"):
        page.locator(f"[name={field}]").fill(PASSWORD)
    page.get_by_role("button", name="Save password").click()


def wait_for_result(page, section):
    """Watch a job until it leads to a page under /datasets/ or /trees/, or says why not."""
    arrived = rf"/^\/{section}\/[0-9a-f-]{{36}}\/$/.test(location.pathname)"
    page.wait_for_function(
        f"() => {arrived} || document.querySelector('.alert.error:not([hidden])')"
    )
    page.wait_for_load_state()
    assert re.search(rf"/{section}/[0-9a-f-]{{36}}/$", page.url), page.inner_text("main")


def upload(page, files):
    page.goto("/datasets/")
    page.get_by_label("Files to import").set_input_files(files)
    page.locator("#mapping, .alert.error:visible").first.wait_for()
    page.wait_for_load_state()
    assert "/uploads/" in page.url, page.inner_text("main")


def choose(page, name, option):
    """Change the import's mapping, and wait until the page has taken the answer."""
    named = f'[name="{name}"], [name$="-{name}"]'
    radio = page.locator(f':is({named})[value="{option}"]')
    field = (radio if radio.count() else page.locator(named)).first.element_handle()
    field.click() if radio.count() else field.select_option(option)
    page.wait_for_function("field => !field.isConnected", arg=field)


def grow(page, dataset_url, where):
    page.goto(dataset_url)
    page.get_by_role("link", name="New tree").click()
    page.get_by_text("More options").click()
    page.get_by_role("radio", name=re.compile(f"^{where}")).check()
    page.get_by_role("button", name="Grow the tree").click()
    wait_for_result(page, "trees")


def read_segments(page):
    """Each card's rule and figures, and the mean curve that the page holds for it."""
    page.locator(".segment").first.wait_for()
    cards = page.locator(".segment > button").evaluate_all(
        "all => all.map(card => [card.dataset.node, card.querySelector('.numbers').textContent])"
    )
    drawing = json.loads(page.locator("#drawing").text_content())
    nodes = {str(node["id"]): node for node in drawing["nodes"]}
    words = [[nodes[node]["rule"], figures] for node, figures in cards]
    return words, [nodes[node].get("shape", nodes[node]["kw"])["mean"] for node, _ in cards]


def reload_until(page, text):
    page.wait_for_load_state()
    for _ in range(120):
        page.reload()
        if page.get_by_text(text).count():
            return
        page.wait_for_timeout(1000)
    raise AssertionError(f"No {text!r} in:\n{page.inner_text('main')}")
