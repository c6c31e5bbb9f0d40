import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.postgres", "tests.s3", "tests.services", "tests.spark_cluster"]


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two processes share the tests, in halves that each start their own servers only once."""
    for item in items:
        half = "web" if {"browser", "webapp"} & set(item.nodeid.split("/")[:2]) else "engine"
        item.add_marker(pytest.mark.xdist_group(half))
