"""A whole curve tree on Spark, beside MLlib's tree for one number a row, in one warm session.

`python -m benchmarks.spark ROWS` runs another size. 4M rows need 3 GB of free disk.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks._timing import best_of, verdict
from engine.backends import SparkBackend, SparkProfile
from engine.backends.spark.java import java_home
from engine.dataset import Dataset
from engine.growth import Compute, fit_tree
from engine.simulate.planted import Plant, generate
from engine.tree import TreeSettings

ROWS, DEPTH, BINS = 4_000_000, 4, 64
# The first run of each warms it up.
REPEATS = 3


def start_session(folder: Path) -> Any:
    from pyspark.sql import SparkSession

    os.environ |= {
        "JAVA_HOME": str(java_home(folder)),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    settings: dict[str, Any] = {**SparkProfile().spark_settings(), "spark.local.dir": str(folder)}
    # These hold the JVM's compiler back, and MLlib does its work in the JVM.
    del settings["spark.driver.defaultJavaOptions"]
    return SparkSession.builder.config(map=settings | {"spark.log.level": "ERROR"}).getOrCreate()


def cached_for_mllib(session: Any, dataset: Dataset, folder: Path) -> Any:
    """The same attributes as vectors, with the categories marked, and each curve's mean."""
    from pyspark.ml.feature import VectorAssembler

    attributes = dataset.schema.attributes
    folder.mkdir()
    for number, source in enumerate(dataset.shards):
        shard = source.load()
        assert shard.curves is not None
        columns = {each.name: shard.column(each).astype(float) for each in attributes}
        label = shard.curves.mean(axis=1, dtype=float)
        pq.write_table(pa.table({**columns, "label": label}), folder / f"{number}.parquet")
    rows = session.read.parquet(str(folder))
    for each in filter(lambda each: each.levels, attributes):
        nominal = {"type": "nominal", "num_vals": len(each.levels)}
        rows = rows.withMetadata(each.name, {"ml_attr": nominal})
    assembler = VectorAssembler(inputCols=[each.name for each in attributes], outputCol="features")
    rows = assembler.transform(rows).select("features", "label").cache()
    assert rows.count() == dataset.n_curves
    assert rows.schema["features"].metadata["ml_attr"]["attrs"]["nominal"]
    return rows


def main() -> None:
    from pyspark.ml.regression import DecisionTreeRegressor

    n_rows = int(sys.argv[1]) if sys.argv[1:] else ROWS
    with tempfile.TemporaryDirectory() as scratch, start_session(Path(scratch)) as session:
        dataset = generate(Path(scratch, "curves"), n_rows, Plant.random(depth=DEPTH))
        rows = cached_for_mllib(session, dataset, Path(scratch, "means"))
        peer = DecisionTreeRegressor(maxDepth=DEPTH, maxBins=BINS)
        theirs, model = best_of(REPEATS, lambda: peer.fit(rows))
        compute = Compute(SparkBackend(session=session), scratch=scratch)
        settings = TreeSettings(depth=DEPTH, bins=BINS, folds=0)
        ours, fit = best_of(
            REPEATS, lambda: fit_tree(dataset.schema, dataset.shards, settings, compute)
        )
        cores, ratio = compute.backend.workers, theirs / ours
        judged = (
            verdict(ratio >= 2, "at least 2x") if n_rows == ROWS else "(no target at this size)"
        )
        print(
            f"{n_rows:,} rows, {len(dataset.schema.attributes)} attributes, {cores} cores",
            f"  MLlib, one number a row: {theirs:.2f} s, {(model.numNodes + 1) // 2} leaves",
            f"  LoadTree, {dataset.schema.points} points a row: {ours:.2f} s, "
            f"{len(fit.tree.leaves)} leaves in {fit.usage.passes} passes, "
            f"{n_rows / ours / cores:,.0f} curves a core-second",
            f"  {ratio:.2f}x as fast {judged}",
            sep="\n",
        )


if __name__ == "__main__":
    main()
