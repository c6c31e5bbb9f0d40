"""The browser's own buttons."""

from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.browser.steps import wait_for_result


def test_back_from_a_result_shows_the_job_and_later_that_the_result_is_gone(page, demo_tree):
    page.goto("/")
    page.get_by_role("button", name="Try the demo").click()
    job = page.url
    assert "/jobs/" in job
    wait_for_result(page, "trees")
    tree = page.url
    page.go_back()
    expect(page.get_by_role("link", name="Open the result")).to_be_visible()

    page.goto(f"{tree}delete/")
    page.get_by_role("button", name="Delete").click()
    page.goto(job)
    expect(page.get_by_text("Its result has been deleted")).to_be_visible()
    assert_accessible(page)


def test_reloading_makes_no_second_token(page):
    page.goto("/accounts/tokens/")
    page.get_by_label("What is it for?").fill("Made once")
    page.get_by_role("button", name="Make a token").click()
    expect(page.get_by_label("Your new token")).to_be_visible()
    page.reload()
    expect(page.get_by_text("That token is already made")).to_be_visible()
    expect(page.get_by_role("button", name="Revoke Made once")).to_have_count(1)
