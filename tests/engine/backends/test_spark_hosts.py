"""A driver, a master, two workers and an S3 server, each on a host of its own.

The driver is neither root nor the workers' user. It has one folder in common with them.
The tests share the cluster, and the last one leaves it a worker short.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from engine.apply.assign import Assignment
from engine.apply.parts import publish_parts
from engine.backends import SparkBackend, ThreadBackend
from engine.dataset import files
from engine.errors import BackendError, InputError
from engine.growth import Compute
from engine.growth.compute import Runner, check_scratch
from engine.ingest import Mapping, import_dataset
from engine.simulate.sample_files import write_sample_files
from tests.engine.backends.fits import StallsInMidFit, assert_same_tree, fit, simulate
from tests.engine.backends.passes import Tally, Whereabouts
from tests.engine.estimators.spark_frames import check_frames
from tests.hosts import SHARED, network
from tests.processes import wait_for
from tests.s3 import s3_environment
from tests.spark_cluster import QUICK_JVM, WORKERS, ClusterOfHosts

ANALYST, SPARK, STORE = 20001, 20002, 20003
BUCKET = "s3://meters"


@pytest.fixture(scope="module")
def on_threads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("on-threads")
    homes = simulate(folder / "homes")
    readings, *tables, _ = map(str, write_sample_files(folder / "files", 20, 14))
    imported = import_dataset([readings], folder / "imported", Mapping(), tables)
    return SimpleNamespace(homes=homes, tree=fit(homes, ThreadBackend()), imported=imported)


@pytest.fixture(scope="module")
def site(on_threads):
    """It comes after the work on threads, so that the hosts are given the compiled kernels."""
    with network() as net:
        store = net.add("store", STORE, shares=False)
        command = [sys.executable, "-m", "moto.server", "-H", store.address, "-p", "9000"]
        store.start(command, {}, stderr=subprocess.DEVNULL)
        environment = s3_environment(f"http://{store.address}:9000")
        hosts = {
            name: net.add(name, SPARK, shares=name in WORKERS) for name in ("master", *WORKERS)
        }
        cluster = ClusterOfHosts(net.folder, cores=2, hosts=hosts, environment=environment)
        cluster.start()
        machine = net.add("driver", ANALYST)
        driver = machine.caller(environment)
        profile = cluster.profile(executor_cores=1)
        # One executor on each worker.
        profile.settings["spark.cores.max"] = "2"
        yield SimpleNamespace(
            shared=net.shared,
            cluster=cluster,
            machine=machine,
            driver=driver,
            backend=SparkBackend(profile),
            homes=driver(simulate, SHARED / "homes"),
        )


def new_folder(site, name, mode=0o1777):
    """The driver's user makes it in the shared folder."""
    site.driver((SHARED / name).mkdir)
    (site.shared / name).chmod(mode)
    return SHARED / name


def use_own_session(master, address, job, scratch):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": address,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.executor.memory": "512m",
        "spark.executor.cores": 2,
        "spark.dynamicAllocation.enabled": True,
        "spark.dynamicAllocation.maxExecutors": 2,
        "spark.ui.enabled": False,
    }
    with SparkSession.builder.master(master).config(map=settings).getOrCreate() as session:
        tasks = SparkBackend(session=session).run(job, range(100))
        check_frames(session, scratch)
    return tasks


def test_a_session_that_starts_cold_grows_to_both_workers_and_takes_frames(site):
    own_file = Path("/tmp/on-the-driver")
    site.driver(own_file.touch)
    job = Whereabouts(own_file, new_folder(site, "meeting"))
    session = site.machine.caller({"PYSPARK_PYTHON": sys.executable})
    scratch = str(new_folder(site, "frames", 0o755))
    tasks = session(use_own_session, site.cluster.url, site.machine.address, job, scratch)
    assert sorted(tasks) == sorted([(name, SPARK, False) for name in WORKERS] * 2)


def test_workers_merge_each_others_large_accumulators(site):
    status = site.driver(site.backend.check_connection)
    assert (status.executors, status.cores) == (2, 2)
    counts = site.driver(site.backend.run, Tally(500_000), range(400))
    assert counts.sum() == counts[:400].sum() == 400


def test_the_connection_test_passes_only_where_a_fit_would(site):
    def check(scratch):
        site.driver(check_scratch, Compute(site.backend, scratch=scratch))

    check(new_folder(site, "open", 0o755).as_uri())
    assert not list((site.shared / "open").iterdir())
    with pytest.raises(BackendError, match=r"cannot share files .*Permission denied, on worker"):
        check(new_folder(site, "private", 0o700))
    with pytest.raises(BackendError, match=r"cannot share files in /tmp: No such file"):
        check("/tmp")
    with pytest.raises(InputError, match=r"dbfs:/x.* cannot be reached"):
        check("dbfs:/x")


@pytest.mark.parametrize("schedule", ["hybrid", "write"])
def test_one_shared_folder_gives_the_tree_that_threads_give(site, on_threads, schedule):
    before = set(site.shared.rglob("*"))
    tree = site.driver(fit, site.homes, site.backend, schedule=schedule)
    assert_same_tree(tree, on_threads.tree)
    assert set(site.shared.rglob("*")) == before


def make_bucket():
    import boto3

    boto3.client("s3").create_bucket(Bucket=BUCKET.removeprefix("s3://"))


def test_s3_alone_gives_the_tree_that_threads_give(site, on_threads):
    site.driver(make_bucket)
    homes = site.driver(simulate, f"{BUCKET}/homes")
    before = site.driver(files.list_files, BUCKET)
    assert_same_tree(site.driver(fit, homes, site.backend), on_threads.tree)
    assert site.driver(files.list_files, BUCKET) == before


def test_workers_import_a_dataset_that_the_driver_can_read_and_delete(site, on_threads):
    folder = new_folder(site, "import")
    readings, *tables, _ = map(str, site.driver(write_sample_files, folder / "files", 20, 14))
    found = site.driver(
        import_dataset, [readings], folder / "out", Mapping(), tables, backend=site.backend
    )
    assert found.schema == on_threads.imported.schema
    assert found.energy_kwh == pytest.approx(on_threads.imported.energy_kwh)
    n_rows = sum(site.driver(shard.load).n_rows for shard in found.shards)
    assert n_rows == sum(shard.n_rows for shard in on_threads.imported.shards)
    site.driver(files.remove_folder, str(folder / "out"))
    assert [path.name for path in (site.shared / "import").iterdir()] == ["files"]


def write_segments(tree, homes, folder, backend):
    with Runner(Compute(backend)) as runner:
        publish_parts(Assignment(tree, homes), str(folder), runner)
    return pl.read_parquet(folder / "*.parquet").sort("meter", "date")


def test_workers_write_the_segments_that_threads_write(site, on_threads, tmp_path):
    folder = new_folder(site, "apply") / "out"
    there = site.driver(write_segments, on_threads.tree, site.homes, folder, site.backend)
    here = write_segments(on_threads.tree, on_threads.homes, tmp_path / "out", ThreadBackend())
    assert there.equals(here)


def test_a_worker_cut_off_in_mid_fit_leaves_the_tree_the_same(site, on_threads):
    backend = StallsInMidFit(site.backend.profile, new_folder(site, "cut", 0o777) / "stalled")
    marker = site.shared / "cut" / "stalled"
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(site.driver, fit, site.homes, backend)
        wait_for(lambda: marker.is_symlink() or fitting.done())
        site.cluster.hosts[marker.readlink().parent.name].cut_off()
        assert not fitting.done()
    assert_same_tree(fitting.result(), on_threads.tree)
    assert "because we got no heartbeat" in (site.cluster.folder / "master.log").read_text()
    assert not list(site.shared.glob("loadtree-*"))
