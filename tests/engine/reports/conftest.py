import shutil

import pytest

from tests.engine.reports.homes import fit, import_homes


@pytest.fixture(scope="package")
def homes(tmp_path_factory):
    return import_homes(tmp_path_factory.mktemp("homes"))


@pytest.fixture(scope="package")
def tree(homes):
    return fit(homes, leaves=6, use=("heating", "weekday"))


@pytest.fixture(scope="package")
def poppler():
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
