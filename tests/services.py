"""What a team's server runs on: Redis, and databases of its own on the tests' PostgreSQL."""

import secrets
import shutil
import subprocess

import psycopg
import pytest

from tests.processes import free_port, wait_for
from webapp.serve import is_listening


def create_database(postgres_url):
    name = f"loadtree_{secrets.token_hex(4)}"
    with psycopg.connect(postgres_url, autocommit=True) as link:
        link.execute(f"CREATE DATABASE {name}")
    return f"{postgres_url.rpartition('/')[0]}/{name}"


class Redis:
    def __init__(self, folder, certificate=None):
        """With a file that holds a certificate and its key, it speaks only TLS."""
        self.certificate = certificate
        self.folder, self.port, self.password = folder, free_port(), secrets.token_hex(8)
        scheme = "rediss" if certificate else "redis"
        self.url = f"{scheme}://:{self.password}@127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        if self.certificate:
            options += ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            options += ["--tls-cert-file", self.certificate, "--tls-key-file", self.certificate]
        self.process = subprocess.Popen(
            ["redis-server", *options, "--requirepass", self.password],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )
        wait_for(lambda: is_listening("127.0.0.1", self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on the PATH")
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server
