"""Keep one warm driver process for each profile in use.

A process can hold only one SparkContext, and PySpark takes over its Ctrl-C, environment and
standard output. In a child process it disturbs nothing, and a broken one is simply replaced.
"""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engine.backends.spark.profile import SparkProfile
from engine.backends.spark.tasks import ENGINE, JVM_DIED, Request, SparkLost
from engine.backends.threads import REPORT_SECONDS
from engine.errors import BackendError

# How much longer than the profile's wait a driver may say nothing, as it does while it starts.
SILENCE_SECONDS = 60
CANCEL_SECONDS = 15
EXIT_SECONDS = 5
LOG_TAIL = 4000
# These would point PySpark at another installation, or at a JVM that is not ours.
FOREIGN_VARIABLES = (
    "SPARK_HOME",
    "SPARK_REMOTE",
    "SPARK_CONNECT_MODE_ENABLED",
    "PYSPARK_GATEWAY_PORT",
    "PYSPARK_SUBMIT_ARGS",
)


class DriverProcess:
    """The parent's side of `engine.backends.spark.driver`."""

    def __init__(self, profile: SparkProfile, address: str | None) -> None:
        self.profile = profile
        self.folder = Path(tempfile.mkdtemp(prefix="loadtree-spark-"))
        self.users = 0
        self.idle_timer: threading.Timer | None = None
        self.control, theirs = _blocking_pair()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        environment = {k: v for k, v in os.environ.items() if k not in FOREIGN_VARIABLES}
        paths = (str(ENGINE.parent), os.environ.get("PYTHONPATH"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "engine.backends.spark.driver"],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
        with Connection(os.dup(self.control.fileno())) as link:
            link.send((profile, address))

    def answer(self, request: Request | None, report: Callable[[float], None]) -> Any:
        try:
            with self._submit(request) as link:
                try:
                    answer = self._follow(link, report)
                except SparkLost:
                    raise
                except BaseException:
                    self._cancel(link)
                    raise
            if isinstance(answer, Exception):
                raise answer
            return answer
        except SparkLost as error:
            error.add_note(f"The end of Spark's log:\n{self._log_tail()}")
            self.stop()
            raise

    def _submit(self, request: Request | None) -> Connection:
        ours, theirs = _blocking_pair()
        link = Connection(ours.detach())
        with _lost_if_broken():
            with theirs:
                socket.send_fds(self.control, [b"+"], [theirs.fileno()])
            link.send(request)
        return link

    def _follow(self, link: Connection, report: Callable[[float], None]) -> Any:
        done, heard = 0.0, time.monotonic()
        while True:
            if link.poll(1.5 * REPORT_SECONDS):
                with _lost_if_broken():
                    message = link.recv()
                if not isinstance(message, float):
                    return message
                done, heard = max(done, message), time.monotonic()
            elif time.monotonic() > heard + self.profile.wait_seconds + SILENCE_SECONDS:
                raise SparkLost(f"Spark at {self.profile.master} does not answer. Try again.")
            report(done)

    def _cancel(self, link: Connection) -> None:
        """Return once the tasks have ended, by force if need be."""
        with suppress(EOFError, OSError):
            link.send("cancel")
            while link.poll(CANCEL_SECONDS):
                if not isinstance(link.recv(), float):
                    return
        self.stop()

    @property
    def alive(self) -> bool:
        return self.control.fileno() >= 0 and self.process.poll() is None

    def stop(self) -> None:
        self.control.close()
        try:
            self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._log.close()

    def _log_tail(self) -> str:
        with suppress(OSError, ValueError):
            size = os.fstat(self._log.fileno()).st_size
            tail = os.pread(self._log.fileno(), LOG_TAIL, max(0, size - LOG_TAIL))
            return tail.decode(errors="replace")
        return ""


def _blocking_pair() -> tuple[socket.socket, socket.socket]:
    """A pair of sockets that block, whatever default timeout the program has set."""
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair


@contextmanager
def _lost_if_broken() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise SparkLost(JVM_DIED) from error


_drivers: list[DriverProcess] = []
_lock = threading.Lock()


@contextmanager
def borrow_driver(profile: SparkProfile) -> Iterator[DriverProcess]:
    """The profile's driver, started if need be, and stopped once it has been idle for long."""
    if not hasattr(socket, "send_fds"):
        raise BackendError(
            "On Windows, LoadTree cannot start Spark itself. Start a SparkSession and name no "
            "master, or run LoadTree in WSL."
        )
    driver = _claim(profile, None)
    if driver is None:
        # Outside of the lock: a slow master must not hold up other profiles.
        address = profile.driver_address()
        driver = _claim(profile, lambda: DriverProcess(profile, address))
        assert driver
    try:
        yield driver
    finally:
        with _lock:
            driver.users -= 1
            if not driver.users and driver.alive:
                driver.idle_timer = threading.Timer(profile.keep_seconds, _stop_if_idle, [driver])
                driver.idle_timer.daemon = True
                driver.idle_timer.start()


def _claim(
    profile: SparkProfile, start: Callable[[], DriverProcess] | None
) -> DriverProcess | None:
    with _lock:
        for dead in [driver for driver in _drivers if not driver.alive]:
            _drivers.remove(dead)
            dead.stop()
        driver = next((driver for driver in _drivers if driver.profile == profile), None)
        if driver is None and start:
            _drivers.append(driver := start())
        if driver:
            driver.users += 1
            if driver.idle_timer:
                driver.idle_timer.cancel()
        return driver


def _stop_if_idle(driver: DriverProcess) -> None:
    with _lock:
        if driver.users or driver not in _drivers:
            return
        _drivers.remove(driver)
    driver.stop()


@atexit.register
def stop_drivers(profile: SparkProfile | None = None) -> None:
    """Stop one profile's driver, or all of them. Passes that are running fail."""
    with _lock:
        chosen = [driver for driver in _drivers if profile in (None, driver.profile)]
        _drivers[:] = [driver for driver in _drivers if driver not in chosen]
    for driver in chosen:
        driver.stop()


def _forget_drivers() -> None:
    """A forked child must neither use its parent's drivers nor keep them alive."""
    global _lock
    _lock = threading.Lock()
    for driver in _drivers:
        driver.control.close()
    _drivers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_drivers)
