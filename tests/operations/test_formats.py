import json
import tarfile
from uuid import UUID

import pytest

from engine.errors import InputError
from tests.browser.server import environment
from tests.operations.inside import inside
from tests.operations.make_format_fixture import FORMATS


@pytest.mark.parametrize("name", ["format-1"])
def test_a_stored_installation_opens_and_grows_trees(name, tmp_path):
    backup = FORMATS / name / "backup.tar.gz"
    (stored,) = json.loads((FORMATS / name / "trees.json").read_text())
    with inside(environment(tmp_path / "restored")) as do:
        (tmp_path / "cut.tar.gz").write_bytes(backup.read_bytes()[:-2000])
        with pytest.raises(InputError, match="not a whole backup"):
            do("restore", tmp_path / "cut.tar.gz")

        (tmp_path / "backup.json").write_text('{"format": "loadtree-backup", "version": 99}')
        with tarfile.open(tmp_path / "newer.tar", "w") as newer:
            newer.add(tmp_path / "backup.json", "backup.json")
        with pytest.raises(InputError, match="Upgrade LoadTree"):
            do("restore", tmp_path / "newer.tar")

        do("restore", backup)
        assert do("trees") == [stored]
        old, again = do("rerun", "fit")
        assert old["result_url"] == f"/trees/{old['result_id']}/"
        assert old["subject_id"] == UUID(old["arguments"]["dataset"])
        assert (again["state"], do("trees")[1]["rules"]) == ("done", stored["rules"])
        old, again = do("rerun", "import")
        assert old["subject_id"] == UUID(old["arguments"]["upload"])
        assert "another job has imported them" in again["error"]

        do("start_fit", "Again", len(stored["rules"]))
        do("run_jobs")
        assert do("trees")[2]["rules"] == stored["rules"]

        with pytest.raises(InputError, match="in use"):
            do("restore", backup)
