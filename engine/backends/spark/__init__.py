"""The Spark backend. Importing it does not import PySpark.

`backend` pickles a pass and hands it to a warm child process (`process`, `driver`) or to the
user's own session. There `jobs` plans and watches one Spark job, whose `tasks` read the shards.
"""

from engine.backends.spark.backend import SparkBackend, SparkStatus, active_session
from engine.backends.spark.profile import SparkProfile

__all__ = ["SparkBackend", "SparkProfile", "SparkStatus", "active_session"]
