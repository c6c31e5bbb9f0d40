"""What a user does, in steps that several journeys share."""

import re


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
    field = page.locator(f"[name={name}]").element_handle()
    field.select_option(option)
    page.wait_for_function("field => !field.isConnected", arg=field)


def grow(page, dataset_url, where):
    page.goto(dataset_url)
    page.get_by_role("link", name="New tree").click()
    page.get_by_text("More options").click()
    page.get_by_role("radio", name=re.compile(f"^{where}")).check()
    page.get_by_role("button", name="Grow the tree").click()
    wait_for_result(page, "trees")


def read_segments(page):
    """Each card's words, and the curve that Plotly has drawn on it."""
    cards = page.locator(".segment").all()
    for card in cards:
        card.locator(".js-line").wait_for(state="attached")
    words = [card.locator(".rule, .hint").all_inner_texts() for card in cards]
    curves = [card.locator(".curve").evaluate("chart => chart.data[0].y") for card in cards]
    return words, curves
