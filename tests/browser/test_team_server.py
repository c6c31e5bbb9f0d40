"""The main journey, on PostgreSQL and Redis."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.server import PASSWORD, Server
from tests.browser.steps import choose, grow, read_segments, upload, wait_for_result
from tests.browser.test_journey import simulated_buildings
from tests.services import create_database


def test_from_the_first_link_to_a_tree(browser, postgres_url, redis, tmp_path):
    folder, zone, totals = simulated_buildings(tmp_path)
    server = Server(tmp_path, DATABASE_URL=create_database(postgres_url), REDIS_URL=redis.url)
    with server, browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.goto(server.link)
        page.locator("[name=new_password1]").fill(PASSWORD)
        page.locator("[name=new_password2]").fill(PASSWORD)
        page.get_by_role("button", name="Save password").click()
        expect(page.get_by_text("Password saved")).to_be_visible()

        upload(page, [folder / name for name in ("buildings.csv", "days.csv", "readings.parquet")])
        choose(page, "timezone", zone)
        page.get_by_role("button", name="Import").click()
        wait_for_result(page, "datasets")
        shown = page.locator(".stats dd").all_inner_texts()[:4]
        assert [float(text.replace(",", "")) for text in shown] == pytest.approx(totals, abs=0.011)

        grow(page, page.url, "This machine")
        words, curves = read_segments(page)
        assert np.shape(curves) == (len(words), 24)
        assert any("shop" in rule for rule, _ in words)

        page.goto("/admin/status/")
        for part, kind in (("Database", "PostgreSQL"), ("Broker", "Redis"), ("Workers", "slots")):
            expect(page.get_by_role("row", name=part)).to_contain_text("Fine")
            expect(page.get_by_role("row", name=part)).to_contain_text(kind)
    assert not list(server.home.glob("*.sqlite3"))
