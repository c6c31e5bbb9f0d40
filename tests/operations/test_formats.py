import json
import sqlite3
import tarfile
from contextlib import closing
from uuid import UUID

import pytest

from engine import Boosting
from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest import add_to_dataset
from tests.browser.server import environment
from tests.operations.inside import inside
from tests.operations.make_format_fixture import ENSEMBLE_CURVES, ENSEMBLE_ROWS, FORMATS


def released(name):
    return FORMATS / name / "backup.tar.gz", json.loads((FORMATS / name / "trees.json").read_text())


def test_a_stored_installation_opens_and_grows_trees(tmp_path):
    backup, (stored,) = released("format-1")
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

        new, first = do("import_next_version")
        assert (new[0], new[1], new[2]) == (2, pytest.approx(first[1]), first[2])

        with pytest.raises(InputError, match="in use"):
            do("restore", backup)


def test_a_dataset_that_the_first_release_wrote_can_be_added_to(tmp_path):
    with tarfile.open(released("format-1")[0]) as archive:
        archive.extractall(tmp_path / "backup", filter="data")
    (manifest,) = (tmp_path / "backup").rglob("dataset/manifest.json")
    lines = ["meter,time,kwh", *(f"M0,2024-01-15 {hour:02}:00,1" for hour in range(24))]
    (tmp_path / "day.csv").write_text("\n".join(lines))
    before = Dataset.open(manifest.parent)
    after = add_to_dataset(before, [tmp_path / "day.csv"], tmp_path / "next")
    assert (after.n_curves, after.n_meters) == (before.n_curves + 1, before.n_meters)
    assert after.energy_kwh == pytest.approx(before.energy_kwh + 24)


def test_format_2_opens_with_its_versions_and_its_copy_and_takes_another_day(tmp_path):
    backup, stored = released("format-2")
    with inside(environment(tmp_path / "restored")) as do:
        do("restore", backup)
        assert do("trees") == stored
        assert set(do("read_copy").values()) == {(200, True)}
        do("add_24_kwh", "2024-01-16")
        assert do("datasets") == [140, 141, 142]
        (first, _), *_ = energies = do("energies")
        assert energies == [pytest.approx((first + more,) * 2) for more in (0, 24, 48)]


def test_an_ensemble_of_format_2_predicts_its_curves():
    ensemble = Boosting.load(FORMATS / "format-2" / "ensemble.json")
    assert ensemble.predict(ENSEMBLE_ROWS) == pytest.approx(ENSEMBLE_CURVES, abs=1e-5)


# What people could add to the released backup's database: a group that may edit its dataset and
# its tree, of which one member has the permission for customer data, and a tariff window.
SHARES = """
INSERT INTO auth_group (id, name) VALUES (1, 'Team');
INSERT INTO accounts_user (id, username, password, is_superuser, first_name, last_name, email,
    is_staff, is_active, date_joined)
  SELECT 90 + n, name, 'x', 0, '', '', '', 0, 1, '2025-01-01 00:00:00'
  FROM (SELECT 1 AS n, 'analyst' AS name UNION SELECT 2, 'manager');
INSERT INTO accounts_user_groups (user_id, group_id) VALUES (91, 1), (92, 1);
INSERT INTO accounts_user_user_permissions (user_id, permission_id)
  SELECT 91, id FROM auth_permission WHERE codename = 'see_customer_data';
INSERT INTO sharing_share (group_id, role, series) SELECT 1, 2, series FROM datasets_storeddataset;
INSERT INTO sharing_share (group_id, role, tree_id) SELECT 1, 2, id FROM trees_storedtree;
INSERT INTO insights_tariff (dataset_id, windows)
  SELECT id, '[{"name": "Cheap", "start": 0, "end": 360, "days": "all"}]'
  FROM datasets_storeddataset;
"""
NOT_PERSONAL = (
    "UPDATE datasets_storeddataset SET mapping = json_set(mapping, '$.personal', json('false'));"
)


@pytest.mark.parametrize(
    ("more", "manager_gets"), [("", 404), (NOT_PERSONAL, 200)], ids=["personal", "public"]
)
def test_released_shares_of_personal_data_let_in_only_those_with_the_permission(
    more, manager_gets, tmp_path
):
    with tarfile.open(FORMATS / "format-1" / "backup.tar.gz") as archive:
        archive.extractall(tmp_path / "backup", filter="data")
    with closing(sqlite3.connect(tmp_path / "backup" / "database.sqlite3")) as database:
        database.executescript(SHARES + more)
    with tarfile.open(tmp_path / "shared.tar", "w") as backup:
        backup.add(tmp_path / "backup", ".")
    with inside(environment(tmp_path / "restored")) as do:
        do("restore", tmp_path / "shared.tar")
        answers = {"owner": [200] * 2, "analyst": [200] * 2, "manager": [manager_gets] * 2}
        assert do("who_gets_in") == answers
        assert do("tariff_names") == ["Cheap"]


def test_a_backup_keeps_what_versions_share(tmp_path):
    with inside(environment(tmp_path / "live")) as do:
        do("migrate")
        do("add_a_day", do("upload_readings", 20, 30))
        shared = do("shared_files")
        do("backup", tmp_path / "backup.tar")
    assert shared["dataset/0000-0000.arrow"]
    assert shared["files/simulated.parquet"]
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert sum(member.islnk() for member in archive) == sum(shared.values())
    with inside(environment(tmp_path / "restored")) as do:
        do("restore", tmp_path / "backup.tar")
        assert do("shared_files") == shared
