"""docker/compose.yaml, and its services as plain processes on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.browser.server import environment
from tests.processes import free_port, wait_for

DOCKER = Path(__file__).parents[2] / "docker"
VARIABLES = {
    "LOADTREE_URL": "https://loadtree.example",
    "POSTGRES_PASSWORD": "given-for-postgres",
    "REDIS_PASSWORD": "given-for-redis",
}


def compose_config(variables=VARIABLES):
    """Reading the file needs no Docker engine."""
    for command in (["docker-compose"], ["docker", "compose"]):
        found = shutil.which(command[0])
        if found and not subprocess.run([*command, "version"], capture_output=True).returncode:
            options = ["--env-file", os.devnull, "--profile", "spark", "config", "--format", "json"]
            given = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
            return subprocess.run(
                [*command, *options], cwd=DOCKER, env=given, capture_output=True, text=True
            )
    return pytest.skip("Docker Compose is not installed")


def compose_services():
    result = compose_config()
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


class ComposedServer:
    """The `web` and `worker` services. It stands in for `tests.browser.server.Server`."""

    def __init__(self, folder, **variables):
        self.services, self.port, self.processes = compose_services(), free_port(), {}
        self.url = f"http://127.0.0.1:{self.port}"
        self.home, self.log = folder / "served", folder / "serve.log"
        variables = self.services["web"]["environment"] | variables
        self.environment = environment(self.home, **variables)

    def __enter__(self):
        try:
            self.start("web")
            wait_for(lambda: "running at" in self.log.read_text() or self.processes["web"].poll())
            wait_for(lambda: self.is_healthy("web"))
            self.start("worker")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait(30)

    def on_loopback(self, command):
        program, *words = command
        words = [w.replace("0.0.0.0", "127.0.0.1").replace("8000", str(self.port)) for w in words]
        return [Path(sys.executable).with_name(program), *words]

    def start(self, name):
        command = self.on_loopback(self.services[name]["command"])
        with self.log.open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self.environment, stdout=log, stderr=log
            )

    def is_healthy(self, name):
        assert self.processes[name].poll() is None, self.log.read_text()
        command = self.on_loopback(self.services[name]["healthcheck"]["test"][1:])
        return not subprocess.run(command, env=self.environment, capture_output=True).returncode

    def worker(self):
        """Restarts it if it has ended, as Docker would."""
        if self.processes["worker"].poll() is not None:
            self.start("worker")
        return psutil.Process(self.processes["worker"].pid)
