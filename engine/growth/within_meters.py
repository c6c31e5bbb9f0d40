"""How much each meter's curves vary about its own mean, which kinds of customer cannot explain."""

from dataclasses import dataclass

import numpy as np

from engine.backends.base import MergingPass
from engine.growth.compute import curve_bytes
from engine.growth.histogram.binned import BinnedSource
from engine.growth.node_stats import SQUARES, SUMS, WEIGHTS, add_moments
from engine.growth.prepare import TrainingData
from engine.jit import Array
from engine.tree.routing import NO_NODE

METERS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class WithinMetersPass(MergingPass):
    centre: Array
    stage = "Measuring how much the meters differ"

    def start(self) -> Array:
        return np.zeros(len(self.centre))

    def add(self, inertia: Array, source: BinnedSource) -> None:
        shard = source.load()
        keys = shard.meter_keys
        bounds = np.r_[0, np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys)]
        for first in range(0, len(bounds) - 1, METERS_AT_ONCE):
            starts = bounds[first : first + METERS_AT_ONCE + 1]
            rows, moments = slice(starts[0], starts[-1]), np.zeros((len(starts), 3, len(inertia)))
            meters = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
            meters[~shard.in_training[rows]] = NO_NODE
            curves, weights, factors = shard.curves[rows], shard.weights[rows], shard.factors[rows]
            add_moments(moments, meters, curves, weights, factors, self.centre)
            means = moments[:, SUMS] / np.where(moments[:, WEIGHTS] > 0, moments[:, WEIGHTS], 1)
            inertia += (moments[:, SQUARES] - means * moments[:, SUMS]).sum(axis=0)


def inertia_within_meters(data: TrainingData, near: Array) -> Array:
    """By slot for kinds of customer, and else empty. Sums are taken about the curve `near`."""
    settings = data.weighter.settings
    if data.readings and not settings.predicts_classes:
        return data.readings.within_meters
    if not settings.by_customer or settings.predicts_classes or not data.schema.has_meters:
        return np.empty(0)
    job, n_bytes = WithinMetersPass(np.nan_to_num(near)), curve_bytes(data.schema, data.shards)
    inertia: Array = data.runner.run(job, data.binned, 0.1, n_bytes)
    return inertia.clip(min=0)
