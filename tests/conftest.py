import os
from pathlib import Path

import pytest

pytest_plugins = [
    "tests.oidc",
    "tests.postgres",
    "tests.s3",
    "tests.services",
    "tests.spark_cluster",
]

SERVICES = {"postgres_url", "redis", "s3"}
LONG_GROUPS = {"browser": 0, "spark": 1, "services": 2}


@pytest.fixture(scope="session")
def real_data():
    """The folder of public meter data with known answers."""
    folder = os.environ.get("LOADTREE_REAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LOADTREE_REAL_DATA does not name a folder of real data")
    return Path(folder)


def fail_if_skipped_in_ci(report):
    """CI has every program and all the data, so a skip there would hide a broken set-up."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def group_of(item):
    """Tests of one group run in one process, so what they share starts only once."""
    if item.nodeid.startswith("tests/browser/"):
        return "browser"
    uses_spark = "spark" in item.nodeid or "cluster" in item.nodeid.partition("[")[2]
    if uses_spark or item.get_closest_marker("spark") or "spark_cluster" in item.fixturenames:
        return "spark"
    if item.nodeid.startswith("tests/operations/") or SERVICES & set(item.fixturenames):
        return "services"
    return item.nodeid.partition("::")[0]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long groups go first, and single files then fill whichever process is free."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        if group_of(item) in LONG_GROUPS or "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    yield
    items.sort(key=lambda item: LONG_GROUPS.get(group_of(item), len(LONG_GROUPS)))
