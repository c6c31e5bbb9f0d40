"""The exported rules, run in real databases, against the engine's own routing."""

import json
import os
import sqlite3
import subprocess
import sys

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.backends.spark.java import java_home
from engine.dataset import Attribute, Shard
from engine.dataset.bands import banded
from engine.dataset.schema import MONTHS
from engine.errors import InputError
from engine.reports.writers.sql import case_expression
from engine.settings import Band
from engine.tree import LevelSplit, ThresholdSplit
from engine.tree.routing import assign
from tests.engine.trees_by_hand import tree_of
from tests.spark_cluster import QUICK_JVM

AWKWARD = ("O'Neil", 'a "b"', "back\\slash\\", "'); DROP TABLE t; --", "${env:HOME}", "é\n%s", "")
NAME = """it's "a" `name`\\ (m²)"""
THRESHOLDS = (-2.5, 0.0, 0.1, 0.3, 7.0, 1e-7, 1e16)
NEIGHBOURS = [float(np.nextafter(cut, side)) for cut in THRESHOLDS if cut for side in (-1e99, 1e99)]
CODES = ("3", "10", "2.5", "12000000")
BANDS = (Band("low", 0, 20), Band("half", 50, 50), Band("high", 60, None))
# Each attribute, with its column's SQL type and values.
COLUMNS = [
    (Attribute("select"), "DOUBLE PRECISION", [*THRESHOLDS, *NEIGHBOURS]),
    (Attribute("Occupants"), "INTEGER", [-3, 0, 1, 7, 8]),
    (Attribute(NAME, "category", AWKWARD), "TEXT", [*AWKWARD, "new", "o'neil"]),
    (Attribute("month", "cyclic", MONTHS), "TEXT", [*MONTHS, "Smarch"]),
    (Attribute("car", "category", ("no", "yes")), "BOOLEAN", [True, False]),
    (Attribute("pool", "category", ("no", "yes")), "TEXT", ["yes", "no", "maybe"]),
    (Attribute("code", "category", CODES), "DOUBLE PRECISION", [3.0, 10.0, 2.5, 1.2e7, 4.0]),
    (Attribute("band", "ordered", ("1", "2", "3")), "INTEGER", [1, 2, 3, 4]),
    (
        banded(Attribute("cpu"), BANDS),
        "DOUBLE PRECISION",
        [-1.0, 0.0, 19.9, 20.0, 50.0, 60.0, 99.0],
    ),
]
ATTRIBUTES = tuple(attribute for attribute, _, _ in COLUMNS)


def random_split(random):
    attribute = ATTRIBUTES[random.integers(len(ATTRIBUTES))]
    if attribute.kind == "numeric":
        threshold = [*THRESHOLDS, None][random.integers(len(THRESHOLDS) + 1)]
        return ThresholdSplit(attribute.name, threshold, int(random.integers(2)))
    ways, levels = int(random.integers(2, 4)), attribute.levels
    if attribute.kind == "cyclic":
        sides = np.roll(np.sort(random.integers(ways, size=12)), random.integers(12))
    else:
        sides = random.integers(ways + 1, size=len(levels))
    groups = tuple(
        tuple(level for level, side in zip(levels, sides, strict=True) if side == way)
        for way in range(ways)
    )
    return LevelSplit(attribute.name, groups, *random.integers(ways, size=2).tolist())


@pytest.fixture(scope="module")
def cases():
    """Rows, and trees with the engine's segment for each row."""
    random = np.random.default_rng(0)
    rows = pa.table(
        {
            attribute.name: pa.array([*values, None]).take(
                random.integers(len(values) + 1, size=1500)
            )
            for attribute, _, values in COLUMNS
        }
    )
    trees = [
        tree_of([random_split(random) for _ in range(size)], ATTRIBUTES, random.integers)
        for size in (0, *[1] * 6, *[12] * 12)
    ]
    chain = [ThresholdSplit("Occupants", cut / 10, 1) for cut in range(-30, 90)]
    trees.append(tree_of(chain, ATTRIBUTES))
    assert {node.split.attribute for tree in trees for node in tree.walk() if node.split} == set(
        rows.column_names
    )
    return rows, [(tree, assign(tree, Shard(len(rows), rows)).tolist()) for tree in trees]


def check_in(connection, marker, cases):
    rows, trees = cases
    columns = ['"{}" {}'.format(item.name.replace('"', '""'), kind) for item, kind, _ in COLUMNS]
    connection.execute(f"CREATE TEMPORARY TABLE t (n INTEGER, {', '.join(columns)})")
    values = [(n, *row.values()) for n, row in enumerate(rows.to_pylist())]
    markers = ", ".join([marker] * len(values[0]))
    connection.cursor().executemany(f"INSERT INTO t VALUES ({markers})", values)
    for tree, segments in trees:
        found = connection.execute(f"SELECT {case_expression(tree)} FROM t ORDER BY n")
        assert [row[0] for row in found] == segments


def test_sqlite_gives_the_engines_segments(cases):
    check_in(sqlite3.connect(":memory:"), "?", cases)


def test_postgresql_gives_the_engines_segments(cases, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        check_in(connection, "%s", cases)


SPARK_SCRIPT = """
import json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").getOrCreate()
spark.conf.set("spark.sql.codegen.wholeStage", False)
spark.read.parquet("rows.parquet").createTempView("t")
rows = sorted(spark.sql(sys.stdin.read()).collect())
print(json.dumps(list(zip(*rows))[1:]))
spark.stop()
"""


def test_spark_gives_the_engines_segments(cases, tmp_path):
    rows, trees = cases
    # Frames from pandas mark missing numbers with NaN.
    numbers = [np.nan if n % 2 and x is None else x for n, x in enumerate(rows[0].to_pylist())]
    rows = rows.set_column(0, "select", [numbers]).append_column("n", [range(len(rows))])
    pq.write_table(rows, tmp_path / "rows.parquet")
    query = f"SELECT n, {', '.join(case_expression(tree, 'spark') for tree, _ in trees)} FROM t"
    options = f"--conf spark.ui.enabled=false --driver-java-options '{QUICK_JVM}' pyspark-shell"
    environment = {
        "JAVA_HOME": str(java_home(tmp_path)),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_SUBMIT_ARGS": options,
    }
    result = subprocess.run(
        [sys.executable, "-c", SPARK_SCRIPT],
        input=query,
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert json.loads(result.stdout.splitlines()[-1]) == [segments for _, segments in trees]


def test_a_name_that_spark_would_rewrite_is_refused():
    attribute = Attribute("${env:HOME}")
    tree = tree_of([ThresholdSplit(attribute.name, 1, 0)], (attribute,))
    with pytest.raises(InputError, match="cannot be written in SQL"):
        case_expression(tree, "spark")
