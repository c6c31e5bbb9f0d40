"""Attributes of meters and dates are added through totals, and all others row by row."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from engine.dataset import Attribute, Schema, Shard
from engine.growth.compute import Runner
from engine.growth.histogram.build import HistogramPass, HistogramRequest
from engine.growth.histogram.columns import BY_DATE, BY_METER, BY_ROW
from engine.growth.histogram.node_rows import BranchRows, Resampled, TrainingRows, by_tree
from engine.growth.prepare import prepare
from engine.tree import TreeSettings

METERS, DAYS = 40, 30


def prepared(points, outlier=1.0):
    random = np.random.default_rng(points)
    meter, day = np.divmod(np.flatnonzero(random.random(METERS * DAYS) < 0.8), DAYS)
    curves = random.random((len(meter), points), np.float32)
    curves[random.random(curves.shape) < 0.05] = np.nan
    curves[0] *= outlier
    levels = tuple(map(str, range(300)))
    columns = {
        "size": random.random(METERS)[meter],
        "street": random.choice(levels, METERS)[meter],
        "weather": random.random(DAYS)[day],
        "noise": random.random(len(meter)),
    }
    # The schema is wrong about the noise, which must change no sum.
    attributes = (
        Attribute("size"),
        Attribute("street", "category", levels),
        Attribute("weather"),
        Attribute("noise", varies_by="date"),
    )
    schema = Schema(attributes, points, has_meters=True, has_dates=True, has_weights=True)
    meters, dates = (
        pa.array(meter.astype(str)).dictionary_encode(),
        np.datetime64("2025-01-01") + day,
    )
    rows = Shard(len(meter), pa.table(columns), curves, meters, dates, 1 + random.random(len(day)))
    return prepare(schema, rows.cut(400), TreeSettings(scale="none", min_meters=3), Runner())


def halves(data, parent, attribute):
    is_low = np.arange(data.layout.binnings[attribute].n_codes) < 15
    return [BranchRows(parent, attribute, wanted, 2) for wanted in (is_low, ~is_low)]


@pytest.mark.parametrize(("points", "outlier"), [(1, 1), (23, 1), (48, 1), (67, 1), (23, 1e8)])
def test_both_ways_give_the_same_histograms(points, outlier):
    data = prepared(points, outlier)
    assert data.layout.fixed_point.wide == (outlier > 1)
    assert data.binned[0].follows.tolist() == [BY_METER, BY_METER, BY_DATE, BY_ROW]
    small, large = halves(data, TrainingRows(1), 0)
    nodes = [small, *halves(data, large, 2), Resampled(TrainingRows(), 0, 0)]
    job = HistogramPass(data.layout, list(map(HistogramRequest, nodes)), range(4), "")
    shared, plain = job.start(), job.start()
    for shard in data.binned:
        job.add(shared, shard)
        job.add(plain, replace(shard, follows=np.full(4, BY_ROW, np.uint8)))

    def dates(found):
        return np.bitwise_count(found.date_sets).sum(axis=1).clip(max=data.layout.min_dates)

    for one, other in zip(shared, plain, strict=True):
        assert one.sums.any()
        np.testing.assert_array_equal(one.sums, other.sums)
        np.testing.assert_array_equal(one.meter_sketch, other.meter_sketch)
        np.testing.assert_array_equal(dates(one), dates(other))


def test_nodes_that_share_rows_are_refused():
    data, root = prepared(1), TrainingRows()
    for pair in ([root, halves(data, root, 0)[0]], [halves(data, root, at)[0] for at in (0, 2)]):
        with pytest.raises(AssertionError):
            by_tree(data.layout, dict(enumerate(pair)))


def test_no_kernel_reads_memory_that_it_has_freed_or_never_written():
    """Such a fault seldom shows, unless the C library fills that memory with rubbish."""
    fit = (
        "from tests.engine.samples import homes, splits;"
        "data = homes(0, 60, points=53, postcodes=30); data.X['noise'] = data.X.index % 7.3;"
        "data.Y[:] += data.X[['noise']].to_numpy();"
        "print(splits(data.fit(max_leaves=8, min_meters=3, min_dates=2).tree_))"
    )
    plain, poisoned = (
        subprocess.check_output([sys.executable, "-c", fit], env=os.environ | extra)
        for extra in ({}, {"MALLOC_PERTURB_": "165"})
    )
    assert b"noise" in plain
    assert poisoned == plain
