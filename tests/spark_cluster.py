"""A standalone Spark master and two workers from the pip package, on loopback or on hosts."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from engine.backends import SparkBackend, SparkProfile
from engine.backends.spark.java import java_home
from tests.hosts import ROOT
from tests.processes import wait_for

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
DAEMON_OPTIONS = f"{QUICK_JVM} -Dspark.master.rest.enabled=false"
WORKERS = ("worker-1", "worker-2")


def descendants(pid, marker=""):
    """The processes below this one whose command line holds the marker."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if marker in " ".join(process.cmdline()):
                found.append(process)
    return found


@dataclass
class StandaloneCluster:
    folder: Path
    cores: int = 1
    url: str = ""
    daemons: list = field(default_factory=list)

    def start(self):
        master = self._launch("master", "master.Master")
        self.url = self._wait_for(master, r"Starting Spark master at (spark://[\d.:]+)")[1]
        resources = ("--cores", str(self.cores), "--memory", "1g")
        workers = [
            self._launch(name, "worker.Worker", *resources, "--work-dir", name, self.url)
            for name in WORKERS
        ]
        for worker in workers:
            self._wait_for(worker, "Successfully registered with master")

    def profile(self, **changes):
        fields = {
            "executor_memory": "512m",
            "idle_seconds": 600,
            "settings": {
                "spark.driver.extraJavaOptions": QUICK_JVM,
                "spark.executor.extraJavaOptions": QUICK_JVM,
            },
        }
        return SparkProfile(self.url, **fields | changes)

    def executors(self):
        marker = "CoarseGrainedExecutorBackend"
        return [found for daemon in self.daemons for found in descendants(daemon.pid, marker)]

    def stop(self):
        for daemon in self.daemons:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()

    def _launch(self, name, role, *arguments):
        import pyspark

        home = Path(pyspark.__file__).parent
        environment = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
        command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
        command += ["--port", "0", "--webui-port", "0", *arguments]
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.daemons.append(self._spawn(name, command, environment, **streams))
        return log

    def _spawn(self, name, command, environment, **streams):
        environment |= {
            "JAVA_HOME": str(java_home(self.folder)),
            "PYTHONPATH": str(ROOT),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(self.folder),
            "SPARK_DAEMON_JAVA_OPTS": f"{DAEMON_OPTIONS} -Djava.io.tmpdir={self.folder}",
        }
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | environment,
            start_new_session=True,
            **streams,
        )

    def _wait_for(self, log, pattern):
        def search():
            assert all(daemon.poll() is None for daemon in self.daemons), log.read_text()
            return re.search(pattern, log.read_text())

        return wait_for(search)


@dataclass
class ClusterOfHosts(StandaloneCluster):
    """Each daemon runs on the host of its name, and ends with the hosts' network."""

    hosts: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)

    def _spawn(self, name, command, environment, **streams):
        environment |= self.environment | {
            "SPARK_LOCAL_IP": self.hosts[name].address,
            "SPARK_LOCAL_HOSTNAME": self.hosts[name].address,
            # By default the master waits a minute for a worker that has gone silent.
            "SPARK_DAEMON_JAVA_OPTS": f"{DAEMON_OPTIONS} -Dspark.worker.timeout=12",
        }
        return self.hosts[name].start(command, environment, **streams)


@pytest.fixture(scope="session")
def spark_cluster(tmp_path_factory, s3_port):
    """Each worker has one core and 1 GB, and inherits the way to the tests' own S3."""
    cluster = StandaloneCluster(tmp_path_factory.mktemp("spark-cluster"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def cluster_backend(spark_cluster):
    """A warm backend that holds both executors. Close it to let another profile have them."""
    backend = SparkBackend(spark_cluster.profile())
    yield backend
    backend.close()
