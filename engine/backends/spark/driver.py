"""The child process that holds one profile's SparkContext.

Standard input is a socket to the parent, which sends one more socket for each request. On that go
the request, then progress as floats, then the answer or an exception. Anything more from the
parent cancels the request. When standard input closes, however the parent ended, so does Spark.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway

from engine.backends.spark.java import java_home
from engine.backends.spark.jobs import JobRunner
from engine.backends.spark.profile import SparkProfile
from engine.backends.spark.tasks import SparkLost
from engine.errors import BackendError, Cancelled, InputError

SECRET = re.compile(r"(?i)secret|password|token|credential|key\b")
EXIT_SECONDS = 3
LONGEST_SOCKET_FOLDER = 60


class SparkDriver:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runner: Future[JobRunner] = Future()
        self.jvm: subprocess.Popen[bytes] | None = None

    def start(self, profile: SparkProfile, address: str | None) -> None:
        try:
            self.runner.set_result(JobRunner(self._context(profile, address), profile.wait_seconds))
        except Exception as error:
            cause = str(getattr(error, "java_exception", error)).partition("\n")[0]
            if self.jvm is None:
                cause = _launcher_complaint() or cause
            traceback.print_exc()
            self.runner.set_exception(SparkLost(f"Spark could not start: {cause}"))
        else:
            # Ending with the JVM tells the parent to start a new driver for the next pass.
            if self.jvm:
                self.jvm.wait()
                self.end()

    def _context(self, profile: SparkProfile, address: str | None) -> SparkContext:
        settings = profile.spark_settings()
        if address:
            settings.setdefault("spark.driver.host", address)
            settings.setdefault("spark.driver.bindAddress", address)
            os.environ.setdefault("SPARK_LOCAL_IP", settings["spark.driver.bindAddress"])
            settings.setdefault("spark.local.dir", str(self.folder))
            # These halve the fixed cost of a task, compared with TCP on loopback.
            settings.setdefault("spark.python.unix.domain.socket.enabled", "true")
        if len(str(self.folder)) <= LONGEST_SOCKET_FOLDER:
            # Sockets and other temporary files are then private, and removed with the folder.
            options = os.environ.get("SPARK_SUBMIT_OPTS", "")
            os.environ["SPARK_SUBMIT_OPTS"] = f'"-Djava.io.tmpdir={self.folder}" {options}'
        os.environ["JAVA_HOME"] = str(java_home(self.folder))
        os.environ["PYSPARK_PYTHON"] = settings.get("spark.pyspark.python", sys.executable)
        # Secrets are passed later, since the JVM's arguments show in the list of processes.
        public = [pair for pair in settings.items() if not SECRET.search(pair[0])]
        gateway: Any = launch_gateway(SparkConf(loadDefaults=False).setAll(public))  # type: ignore[no-untyped-call]
        self.jvm = gateway.proc
        conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
        return SparkContext(conf=conf, gateway=gateway)

    def serve(self, link: Connection) -> None:
        def report(done: float) -> None:
            if link.poll():
                raise Cancelled
            link.send(done)

        with link, suppress(EOFError, OSError):
            request = link.recv()
            try:
                while not self.runner.done():
                    if link.poll(0.02):
                        raise Cancelled
                link.send(self.runner.result().answer(request, report))
            except (InputError, BackendError, Cancelled) as error:
                link.send(error)
            except Exception as error:
                traceback.print_exc()
                link.send(SparkLost(f"The Spark driver failed: {error!r}"))

    def end(self) -> None:
        if self.jvm and self.jvm.stdin:
            # The JVM takes this as the sign to leave the cluster in good order.
            self.jvm.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self.jvm.wait(EXIT_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)
        # The parent made this process the leader of a group of its own.
        os.killpg(os.getpid(), signal.SIGKILL)


def _launcher_complaint() -> str:
    """A JVM that never came up says why only in the log, which is this process's output."""
    log = os.pread(sys.stderr.fileno(), 2**16, 0).decode(errors="replace")
    found = re.search(r"^.*(?:Error|Exception|Invalid|Unrecognized).*", log, re.M)
    return found[0] if found else ""


def main() -> None:
    driver = SparkDriver(Path.cwd())
    try:
        control = socket.socket(fileno=os.dup(sys.stdin.fileno()))
        start = Connection(os.dup(control.fileno())).recv()
        threading.Thread(target=driver.start, args=start).start()
        while links := socket.recv_fds(control, 1, 1)[1]:
            threading.Thread(target=driver.serve, args=(Connection(links[0]),)).start()
    except Exception:
        traceback.print_exc()
    finally:
        driver.end()


if __name__ == "__main__":
    main()
