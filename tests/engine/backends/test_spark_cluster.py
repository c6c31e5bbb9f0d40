"""Fits and failures on a standalone cluster."""

import time
from dataclasses import dataclass, field

import numpy as np
import pytest

from engine.backends import SparkBackend, ThreadBackend, open_backend
from engine.backends.spark import backend as backend_module
from engine.backends.spark.process import borrow_driver
from engine.errors import BackendError
from engine.growth import Compute, fit_tree
from engine.growth.compute import check_scratch
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.engine.backends.passes import Stalling, Tally
from tests.processes import wait_for


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    homes = simulate_households(tmp_path_factory.mktemp("fit") / "homes", n_homes=400, n_days=30)
    settings = TreeSettings(leaves=8, folds=3)
    return lambda backend: fit_tree(homes.schema, homes.shards, settings, Compute(backend)).tree


def assert_same_tree(tree, expected):
    assert tree.order == expected.order
    assert len(tree.order) == 7
    assert tree.nodes.keys() == expected.nodes.keys()
    for node in expected.nodes.values():
        found = tree.nodes[node.id]
        assert (found.split, found.curves, found.meters) == (node.split, node.curves, node.meters)
        np.testing.assert_allclose(found.mean_kw, node.mean_kw, rtol=1e-12)
    np.testing.assert_allclose(
        tree.validation.fold_inertia, expected.validation.fold_inertia, rtol=1e-9
    )


def test_local_spark_grows_the_tree_that_threads_do(fit):
    assert_same_tree(fit(open_backend("spark", "local[2]")), fit(ThreadBackend()))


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


@dataclass
class KillsAnExecutor:
    """The backend, but an executor is killed while it is in the middle of the fourth pass."""

    backend: SparkBackend
    cluster: object
    marker: object
    passes: int = 0
    killed: list = field(default_factory=list)

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def run(self, job, shards, progress):
        self.passes += 1
        if self.passes != 4:
            return self.backend.run(job, shards, progress)
        return self.backend.run(Stalling(job, self.marker), shards, self._kill_the_stalled)

    def _kill_the_stalled(self, stage, done):
        if self.marker.is_symlink() and not self.killed:
            stalled = int(self.marker.readlink().name)
            for executor in self.cluster.executors():
                if stalled in (child.pid for child in executor.children(recursive=True)):
                    executor.kill()
                    self.killed.append(executor)


def test_a_fit_that_loses_an_executor_gives_the_same_tree(
    fit, cluster_backend, spark_cluster, tmp_path
):
    backend = KillsAnExecutor(cluster_backend, spark_cluster, tmp_path / "stalled")
    assert_same_tree(fit(backend), fit(ThreadBackend()))
    assert len(backend.killed) == 1
    assert backend.passes > 4


def test_the_executors_read_and_write_the_scratch_folder(cluster_backend, tmp_path):
    check_scratch(Compute(cluster_backend, scratch=tmp_path.as_uri()))
    assert not list(tmp_path.iterdir())
