"""A real `loadtree serve` process for tests."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.processes import wait_for

LOADTREE = str(Path(sys.executable).with_name("loadtree"))
PASSWORD = "a long test passphrase"


def environment(home, **variables):
    """Never the database, broker or cluster that the developer's shell may name."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DATABASE_URL", "REDIS_URL") and not name.startswith("LOADTREE_")
    }
    return {**inherited, "LOADTREE_HOME": str(home), "LOADTREE_DEMO": "0", **variables}


class Server:
    def __init__(self, folder, port=0, **variables):
        self.port = port
        self.home = folder / "served"
        self.environment = environment(self.home, **variables)
        self.log = folder / "serve.log"

    def __enter__(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [LOADTREE, "serve", "--port", str(self.port)],
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = wait_for(self._announced)[1]
        except BaseException:
            self.process.kill()
            raise
        link = re.search(r"https?://\S+/link/\S+", self.log.read_text())
        self.link = link and link[0]
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(20)

    def _announced(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"running at (\S+)/ ", self.log.read_text())

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def worker(self):
        """The Celery process, or None while there is none."""
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if "celery" in process.cmdline()[:4]:
                    return process
        return None
