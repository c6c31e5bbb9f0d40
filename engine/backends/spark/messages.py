"""What a backend asks of whatever holds the SparkContext, and what it hears back."""

from dataclasses import dataclass

from engine.backends.spark.tasks import Work
from engine.errors import BackendError

JVM_DIED = "Spark's Java process stopped unexpectedly. Try again."


@dataclass(frozen=True)
class Request:
    stage: str
    work: Work
    # Pickled one by one, so that the driver can deal them out without the code behind them.
    shards: list[bytes]


@dataclass(frozen=True)
class Cluster:
    executors: int
    cores_by_host: dict[str, int]
    spark_version: str
    java_version: str


class SparkLost(BackendError):
    """The context is of no more use; the next pass needs a new one."""
