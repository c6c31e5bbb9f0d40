"""SQLite, PostgreSQL and Spark, behind one way of running expressions on a frame's rows."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import psycopg
import pytest

from engine.backends.spark.java import java_home
from engine.reports.writers.sql import SqlOptions, case_expression
from tests.spark_cluster import QUICK_JVM

TYPES = {
    pl.String: "TEXT",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE PRECISION",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
}
SPARK_SCRIPT = """
import json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").getOrCreate()
spark.conf.set("spark.sql.codegen.wholeStage", False)
spark.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
for line in sys.stdin:
    spark.read.parquet("rows.parquet").createOrReplaceTempView("t")
    try:
        print(json.dumps(spark.sql(json.loads(line)).collect()), flush=True)
    except Exception as error:
        print(json.dumps(str(error)), flush=True)
spark.stop()
"""


class Database:
    def segments(self, rows, trees, **options):
        """For each tree, the segment of each row. RuntimeError has a database's complaint."""
        # SQLite runs the standard dialect too, apart from its dates.
        own = self.dialect if options or self.dialect == "spark" else "standard"
        cases = [case_expression(tree, SqlOptions(own, **options)) for tree in trees]
        numbered = rows.with_columns(n=pl.int_range(len(rows)))
        found = sorted(self.run(numbered, f"SELECT n, {', '.join(cases)} FROM t"))
        return [list(column) for column in zip(*found, strict=True)][1:]


class Connected(Database):
    def __init__(self, connection, dialect):
        self.connection, self.dialect = connection, dialect

    def run(self, rows, query):
        columns = [
            '"{}" {}'.format(name.replace('"', '""'), TYPES[kind.base_type()])
            for name, kind in rows.schema.items()
        ]
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TEMPORARY TABLE t ({', '.join(columns)})")
        if self.dialect == "sqlite":
            values = rows.cast({pl.Date: pl.String}).rows()
            self.connection.executemany(
                f"INSERT INTO t VALUES (?{', ?' * (rows.width - 1)})", values
            )
        else:
            with self.connection.cursor().copy("COPY t FROM STDIN (FORMAT CSV)") as copy:
                copy.write(rows.write_csv(include_header=False))
        try:
            return self.connection.execute(query).fetchall()
        except (sqlite3.Error, psycopg.Error) as error:
            raise RuntimeError(str(error)) from error


class SparkSession(Database):
    dialect = "spark"

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def run(self, rows, query):
        rows.write_parquet(self.folder / "rows.parquet")
        print(json.dumps(query), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if isinstance(answer, str):
            raise RuntimeError(answer)
        return answer


@pytest.fixture(scope="session", params=["sqlite", "postgresql", "spark"])
def database(request, tmp_path_factory):
    if request.param == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield Connected(connection, "sqlite")
    elif request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url, autocommit=True, options="-c jit=off") as connection:
            yield Connected(connection, "standard")
    else:
        folder = tmp_path_factory.mktemp("spark-sql")
        options = f"--conf spark.ui.enabled=false --driver-java-options '{QUICK_JVM}' pyspark-shell"
        environment = os.environ | {
            "JAVA_HOME": str(java_home(folder)),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_SUBMIT_ARGS": options,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", SPARK_SCRIPT]
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
            yield SparkSession(process, folder)
