"""Fits and failures on a standalone cluster."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from engine.backends import SparkBackend, ThreadBackend, open_backend
from engine.backends.spark import backend as backend_module
from engine.backends.spark.process import borrow_driver
from engine.errors import BackendError
from tests.engine.backends.fits import StallsInMidFit, assert_same_tree, fit, simulate
from tests.engine.backends.passes import Tally
from tests.processes import wait_for


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("fit") / "homes")


def test_local_spark_grows_the_tree_that_threads_do(homes):
    assert_same_tree(fit(homes, open_backend("spark", "local[2]")), fit(homes, ThreadBackend()))


def test_the_connection_check_reports_the_cluster(cluster_backend, spark_cluster):
    import pyspark

    status = cluster_backend.check_connection()
    assert (status.executors, status.cores, cluster_backend.workers) == (2, 2, 2)
    assert status.spark_version == pyspark.__version__
    assert str(status).startswith(f"Connected to {spark_cluster.url}. Executors: 2, cores: 2.")


def test_executors_with_other_code_are_refused(cluster_backend, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(backend_module, "engine_fingerprint", lambda: "newer")
        with pytest.raises(BackendError, match=r"another version of LoadTree .*this is newer"):
            cluster_backend.check_connection()
    assert cluster_backend.run(Tally(), range(4)).sum() == 4


def test_a_profile_that_gets_no_executor_fails_beside_one_that_works(
    cluster_backend, spark_cluster
):
    greedy = SparkBackend(spark_cluster.profile(executor_cores=64, wait_seconds=0.5))
    started = time.monotonic()
    with pytest.raises(BackendError, match=r"gave no executor in 0\.5 seconds"):
        greedy.run(Tally(), range(4))
    assert time.monotonic() - started < 60
    assert cluster_backend.run(Tally(), range(4)).sum() == 4


def test_an_idle_driver_lets_go(spark_cluster):
    with borrow_driver(spark_cluster.profile(executor_cores=64, idle_seconds=0.1)) as driver:
        time.sleep(0.3)
        assert driver.alive
    wait_for(lambda: not driver.folder.exists(), 20)
    assert driver.process.wait(20) is not None


def test_a_fit_that_loses_an_executor_gives_the_same_tree(
    homes, cluster_backend, spark_cluster, tmp_path
):
    backend = StallsInMidFit(cluster_backend.profile, tmp_path / "stalled")
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit, homes, backend)
        wait_for(backend.marker.is_symlink)
        stalled = psutil.Process(int(backend.marker.readlink().name))
        (executor,) = set(spark_cluster.executors()) & set(stalled.parents())
        executor.kill()
    assert_same_tree(fitting.result(), fit(homes, ThreadBackend()))
    assert backend.passes > 4
