import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest

from engine.backends import ThreadBackend, open_backend
from engine.dataset import DatasetWriter
from engine.errors import Cancelled, InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import DEFAULT_MEMORY
from engine.simulate.planted import Plant, generate
from engine.tree import TreeSettings
from tests.engine.samples import assert_same_tree, homes

SETTINGS = TreeSettings(leaves=24, folds=0, scale="meter")
# One node's sums take 29 KB here, and each of two threads has a copy.
ALL_NODES, FEW_NODES, ONE_NODE, PART_OF_A_NODE = 2**30, 260_000, 64_000, 32_000


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    schema, rows = homes(0, n_meters=240, n_days=70, postcodes=30).rows()
    with DatasetWriter(tmp_path_factory.mktemp("schedules") / "data") as writer:
        for shard in rows.cut(4200):
            writer.add(shard)
        return writer.publish(schema)


def fit(dataset, settings=SETTINGS, backend=None, progress=lambda *_: None, **compute):
    compute = Compute(backend or ThreadBackend(2), **compute)
    return fit_tree(dataset.schema, dataset.shards, settings, compute, progress)


@pytest.mark.parametrize(
    ("schedule", "memory", "used"),
    [
        ("read", FEW_NODES, "read"),
        ("read", ONE_NODE, "read"),
        ("read", PART_OF_A_NODE, "vertical"),
        ("write", ALL_NODES, "write"),
        ("write", ONE_NODE, "write"),
        ("write", PART_OF_A_NODE, "vertical"),
        ("hybrid", ALL_NODES, "read"),
        ("hybrid", FEW_NODES, "hybrid"),
        ("hybrid", ONE_NODE, "hybrid"),
        ("hybrid", PART_OF_A_NODE, "vertical"),
        ("vertical", ALL_NODES, "vertical"),
    ],
)
def test_every_schedule_and_budget_gives_one_tree(dataset, schedule, memory, used, tmp_path):
    found = fit(dataset, schedule=schedule, memory=memory, scratch=tmp_path)
    assert_same_tree(found.tree, fit(dataset).tree)
    assert found.schedule == used
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("schedule", ["write", "hybrid", "vertical"])
def test_folds_score_alike_under_every_schedule(dataset, schedule):
    settings = replace(SETTINGS, leaves=6, folds=3)
    found = fit(dataset, settings, schedule=schedule, memory=FEW_NODES).tree
    assert found.explained_heldout == pytest.approx(fit(dataset, settings).tree.explained_heldout)


@pytest.mark.parametrize(
    ("schedule", "memory"),
    [("read", ALL_NODES), ("write", ALL_NODES), ("hybrid", ONE_NODE), ("vertical", ALL_NODES)],
)
def test_spark_gives_that_tree_too(dataset, schedule, memory, tmp_path):
    settings, spark = replace(SETTINGS, leaves=8), open_backend("spark", "local[2]")
    memory = memory * spark.workers // 2
    found = fit(dataset, settings, spark, schedule=schedule, memory=memory, scratch=tmp_path)
    assert_same_tree(found.tree, fit(dataset, settings).tree)
    assert found.schedule == schedule
    assert not list(tmp_path.iterdir())


def test_partitioning_reads_less(dataset):
    read, hybrid = (fit(dataset, schedule=name, memory=ONE_NODE) for name in ("read", "hybrid"))
    assert hybrid.usage.bytes_read + hybrid.usage.bytes_written < read.usage.bytes_read / 2


def test_passes_follow_the_depth_and_not_the_leaves(dataset):
    found = fit(dataset, replace(SETTINGS, leaves=None, depth=6, folds=5))
    assert len(found.tree.leaves) > 50
    # Sizing, surveying and binning come before growth, and scoring and describing after.
    # The profiles then take a sample and one more pass.
    assert found.usage.passes == 3 + 6 + 2 + 2


@pytest.mark.parametrize("failure", [Cancelled, InputError])
def test_scratch_files_go_when_a_fit_stops(dataset, failure, tmp_path):
    def stop_once_partitioned(stage, done):
        if list(tmp_path.glob("*/*/*/*.arrow")):
            raise failure

    with pytest.raises(failure):
        fit(dataset, progress=stop_once_partitioned, schedule="write", scratch=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_budget_bounds_memory(tmp_path):
    data = generate(tmp_path / "data", 8000, Plant.random())
    settings = TreeSettings(depth=5, folds=0)
    fit(data, replace(settings, depth=2), memory=2**22)
    peaks = []
    for memory in (2**24, 2**30):
        tracemalloc.start()
        fit(data, settings, memory=memory)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    working_space = 2**22
    assert peaks[0] < 2**24 + working_space < peaks[1]


WIDE_FIT = """
import numpy as np
from engine import CurveTree

random = np.random.default_rng(0)
X = random.normal(size=(20_000, 90))
CurveTree().fit(X, (X[:, :12] > 0) @ random.random((12, 48)) + random.random((len(X), 48)))
# `ru_maxrss` would start from that of the test's own process.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_whole_fit_with_many_attributes_keeps_to_the_default_budget():
    """The first run may compile kernels, which is no part of a fit."""
    command = [sys.executable, "-c", WIDE_FIT]
    assert any(1024 * int(subprocess.check_output(command)) < DEFAULT_MEMORY for _ in range(2))
