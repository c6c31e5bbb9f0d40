"""Real servers, workers and brokers, and what is left of jobs when they fail."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import requests

from tests.browser.server import LOADTREE, Server, environment
from tests.operations.compose import ComposedServer
from tests.operations.inside import inside
from tests.processes import wait_for
from tests.services import create_database

METERS, DAYS = 100, 280
# The leaves and folds of a fit that lasts until an import is under way.
SLOW = (200, 10)
STALE = {"LOADTREE_JOB_STALE_SECONDS": "2.5"}


@pytest.fixture(scope="module", params=["sqlite", "redis-and-postgres"])
def site(request, tmp_path_factory):
    """An installation with one dataset and one tree."""
    folder = tmp_path_factory.mktemp("site")
    if request.param == "sqlite":
        redis, server = None, Server(folder, **STALE)
    else:
        redis = request.getfixturevalue("redis")
        database = create_database(request.getfixturevalue("postgres_url"))
        server = ComposedServer(folder, DATABASE_URL=database, REDIS_URL=redis.url, **STALE)
    with server, inside(server.environment) as do:
        site = SimpleNamespace(server=server, redis=redis, do=do)
        assert ended(site, start_import(site))["state"] == "done"
        assert ended(site, do("start_fit", "First"))["state"] == "done"
        if redis:
            wait_for(lambda: server.is_healthy("worker"))
        yield site
        assert do("leftovers") == []


def start_import(site):
    return site.do("start_import", site.do("upload_readings", METERS, DAYS))


def ended(site, pk):
    return wait_for(lambda: (job := site.do("job", pk))["finished"] and job, 90)


def assert_same_tree(site, *names):
    """There is one of each name. Their curves' last bit depends on the order of the shards."""
    one, other = (tree for tree in site.do("trees") if tree["name"] in names)
    assert one["name"] != other["name"]
    assert one["rules"] == other["rules"]
    np.testing.assert_allclose(one["curves"], other["curves"], rtol=1e-12)


def test_jobs_of_a_killed_worker_end_once_with_the_right_result(site):
    do, worker = site.do, site.server.worker()
    before = do("datasets")
    upload = do("upload_readings", METERS, DAYS)
    jobs = []
    for start in (("start_fit", "Killed", *SLOW), ("start_import", upload)):
        jobs.append(do(*start))
        do("wait_for_progress", jobs[-1])
    worker.kill()
    assert [do("job", pk)["state"] for pk in jobs] == ["running", "running"]
    assert do("datasets") == before
    wait_for(lambda: site.server.worker() not in (None, worker))

    for pk in jobs:
        job = ended(site, pk)
        assert (job["state"], job["workers_lost"], job["log"].count("Done")) == ("done", 1, 1)
        assert f"[job {pk}] webapp.jobs.runner: " in site.server.log.read_text()
    assert do("datasets") == [*before, METERS * DAYS]
    ended(site, do("start_fit", "Undisturbed", *SLOW))
    assert_same_tree(site, "Killed", "Undisturbed")


def test_a_message_delivered_twice_runs_once(site):
    pk = site.do("start_fit", "Twice")
    site.do("send", pk)
    ended(site, pk)
    site.do("send", pk)
    ended(site, site.do("start_fit", "Later"))
    assert site.do("job", pk)["attempt"] == 1
    assert_same_tree(site, "Twice", "First")


@contextmanager
def broker_lost(site):
    """Redis is killed and comes back empty. The SQLite broker loses the messages that it holds."""
    if site.redis:
        site.redis.kill()
        assert not site.do("broker_works")
        yield
        site.redis.start()
    else:
        with closing(sqlite3.connect(site.server.home / "broker.sqlite3")) as broker:
            broker.execute(
                "CREATE TRIGGER lose BEFORE INSERT ON kombu_message BEGIN SELECT RAISE(IGNORE); END"
            )
            yield
            broker.execute("DROP TRIGGER lose")


def test_a_job_outlives_its_message(site):
    with broker_lost(site):
        pk = site.do("start_fit", "Resent")
        assert site.do("job", pk)["state"] == "queued"
    assert ended(site, pk)["attempt"] == 1
    assert_same_tree(site, "Resent", "First")
    assert site.do("broker_works")


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_fails_the_job_and_harms_nothing(site):
    """The worker may write no file as large as a shard."""
    worker, before = site.server.worker(), site.do("datasets")
    usual = worker.rlimit(psutil.RLIMIT_FSIZE)
    worker.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, usual[1]))
    pk = start_import(site)
    job = ended(site, pk)
    worker.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert job["state"] == "failed"
    assert "disk is full" in job["error"]
    assert site.do("datasets") == before
    assert site.do("leftovers") == []

    site.do("retry", pk)
    assert ended(site, pk)["state"] == "done"
    assert site.do("datasets") == [*before, METERS * DAYS]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_pages_open_on_a_full_disk(tmp_path):
    """No process of the server may write to any file."""
    with Server(tmp_path) as server:
        assert requests.get(server.link).status_code == 200
        for process in server.descendants():
            process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        assert requests.get(server.link).status_code == 200
        assert requests.get(f"{server.url}/healthz").status_code == 200


def test_a_body_in_chunks_is_refused_and_not_taken_as_empty(site):
    answer = requests.post(
        f"{site.server.url}/api/v1/uploads",
        data=iter([b"{}"]),
        headers={"X-Forwarded-Proto": "https"},
        allow_redirects=False,
    )
    assert answer.status_code == 411
    assert "Content-Length" in answer.json()["detail"]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_backup_lets_others_write_and_delete(database, tmp_path, request):
    live = environment(tmp_path / "live")
    if database == "postgres":
        live["DATABASE_URL"] = create_database(request.getfixturevalue("postgres_url"))
    with inside(live) as do:
        do("back_up_while_deleting", tmp_path / "backup.tar")
    with inside(environment(tmp_path / "restored")) as do:
        do("restore", tmp_path / "backup.tar")
        assert do("uploaded_texts") == ["deleted while the archive is written"]


def test_a_backup_restored_into_the_other_database_shows_the_same_trees(site, tmp_path, request):
    file = tmp_path / "backup.tar"
    subprocess.run([LOADTREE, "backup", file], env=site.server.environment, check=True)
    assert file.stat().st_mode & 0o777 == 0o600
    other = environment(tmp_path / "restored")
    if not site.redis:
        other["DATABASE_URL"] = create_database(request.getfixturevalue("postgres_url"))
    subprocess.run([LOADTREE, "restore", file], env=other, check=True)
    with inside(other) as do:
        assert do("trees") == site.do("trees") != []
        assert do("leftovers") == []
        do("add_person")
