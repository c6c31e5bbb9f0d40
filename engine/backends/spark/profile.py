"""Which Spark to use, and with what resources."""

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from engine.backends.cores import available_cores
from engine.errors import BackendError, InputError

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 5
LOCAL = re.compile(r"local(?:\[(\*|[1-9]\d*)(?:, *[1-9]\d*)?\])?")
HOST_AND_PORT = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}"
CLUSTER = re.compile(rf"spark://{HOST_AND_PORT}(?:,{HOST_AND_PORT})*|yarn|k8s://\S+")

DEFAULT_SETTINGS = {
    "spark.app.name": "LoadTree",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # A driver lives for thousands of passes, so it must not keep the history of them all.
    "spark.ui.retainedJobs": "100",
    "spark.ui.retainedStages": "100",
    # Otherwise the end of a task goes unreported when the next one has just begun.
    "spark.ui.liveUpdate.period": "0",
    "spark.log.level": "WARN",
    "spark.locality.wait": "0",
    # Only a few merged accumulators reach the driver, but each may be large.
    "spark.driver.memory": "4g",
    "spark.driver.maxResultSize": "0",
    "spark.python.task.killTimeout": "100ms",
}
LOCAL_SETTINGS = {
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    # Keeps the machine's other users off the driver's ports.
    "spark.authenticate": "true",
    # This JVM only schedules: it should start quickly and leave the cores to the kernels.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms128m",
}


@dataclass(frozen=True)
class SparkProfile:
    """How to reach Spark. Equal profiles share one warm driver."""

    master: str = "local[*]"
    executor_cores: int | None = None
    # The memory of each executor's JVM, such as `2g`. Accumulators live outside it, in Python.
    executor_memory: str | None = None
    # Any other Spark settings, which win over LoadTree's own. They may hold secrets.
    settings: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    # How long a pass may be without any executor before it fails.
    wait_seconds: float = 60
    # How long an unused driver stays; by default an hour, or half a minute on a cluster, where
    # it keeps the executors from others.
    idle_seconds: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", dict(self.settings))
        if not (self.is_local or CLUSTER.fullmatch(self.master)):
            raise InputError(
                f"{self.master!r} is not a Spark master. "
                "Use local[*], local[4], spark://HOST:7077, yarn or k8s://URL."
            )
        if self.executor_cores is not None and self.executor_cores < 1:
            raise InputError("An executor needs at least one core.")
        if self.executor_memory and not re.fullmatch(r"(?i)\d+[mgt]b?", self.executor_memory):
            raise InputError(
                f"{self.executor_memory!r} is not a size of executor memory, such as 512m or 4g."
            )
        for name in self.settings:
            if not name.startswith("spark."):
                raise InputError(f"{name!r} is not a Spark setting: their names begin with spark.")
            if name == "spark.master":
                raise InputError("Give the master as the profile's master, not among its settings.")

    @property
    def is_local(self) -> bool:
        return LOCAL.fullmatch(self.master) is not None

    @property
    def local_cores(self) -> int | None:
        if not (match := LOCAL.fullmatch(self.master)):
            return None
        return available_cores() if match[1] == "*" else int(match[1] or 1)

    @property
    def keep_seconds(self) -> float:
        if self.idle_seconds is not None:
            return self.idle_seconds
        return 3600 if self.is_local else 30

    def spark_settings(self) -> dict[str, str]:
        """Everything that Spark is told, but for the driver's address on a cluster."""
        settings = DEFAULT_SETTINGS | (LOCAL_SETTINGS if self.is_local else {})
        if self.executor_cores and not self.is_local:
            settings["spark.executor.cores"] = str(self.executor_cores)
        if self.executor_memory:
            settings["spark.executor.memory"] = self.executor_memory
        for name, value in self.settings.items():
            settings[name] = str(value).lower() if isinstance(value, bool) else str(value)
        return settings | {"spark.master": self.master}

    def driver_address(self) -> str | None:
        """This machine's address as a standalone master sees it, which executors can reach too.

        It also fails at once where Spark would retry for a minute.
        """
        if not self.master.startswith("spark://"):
            return LOOPBACK if self.is_local else None
        for master in self.master.removeprefix("spark://").split(","):
            parts = urlsplit(f"//{master}")
            try:
                with socket.create_connection(
                    (parts.hostname, parts.port or 0), CONNECT_SECONDS
                ) as link:
                    return str(link.getsockname()[0])
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or str(error)
        raise BackendError(
            f"The Spark master at {self.master} cannot be reached ({cause}). "
            "Check its address and that it is running."
        )
