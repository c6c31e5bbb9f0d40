"""Check a page with axe."""

from axe_playwright_python.sync_playwright import Axe

SERIOUS = ("serious", "critical")


def assert_accessible(page):
    """Fails on any serious finding in the page as it is now."""
    findings = [
        f"{found['id']}: {node['html'][:160]} {node.get('failureSummary', '')}"
        for found in Axe().run(page).response["violations"]
        if found["impact"] in SERIOUS
        for node in found["nodes"]
    ]
    assert not findings, "\n".join(findings[:8])
